"""Small versions of the papers' findings that hold for us; benchmarks/papers.py has the full ones."""

import numpy as np
import pytest

from benchmarks import experiments


@pytest.fixture(scope="module")
def runs():
    case = experiments.thesis_case((16, 64, 64))
    return {weight: experiments.tv_history(case, weight, 200) for weight in (0, 0.0002, 0.01, 0.2)}


def test_the_error_of_rl_turns_upward_while_that_of_rl_tv_goes_on_falling(runs):
    plain, regularised = runs[0]["mse"], runs[0.01]["mse"]
    assert 10 < plain.argmin() < 120
    assert plain[-1] > 1.05 * plain.min()
    assert regularised[-1] < regularised[99] < plain.min()


def test_a_tiny_lambda_acts_as_rl_and_a_large_one_blows_up(runs):
    assert runs[0.0002]["mse"].min() == pytest.approx(runs[0]["mse"].min(), rel=0.1)
    assert runs[0.2]["peak"][-1] > 3 * runs[0.01]["peak"][-1]


def test_on_a_dim_cell_tau_has_a_minimum_near_the_least_error():
    run = experiments.tv_history(experiments.biorad_case(2), 0.01, 300)
    assert run["tau"].argmin() < 150
    assert run["mse"][run["tau"].argmin()] < 1.1 * run["mse"].min()


def test_denoising_gains_most_at_low_snr():
    low, middle, high = (experiments.biorad_case(snr).denoising_gain() for snr in (1, 6.2, 29.5))
    assert low > middle > high > 2


def test_denoising_helps_map_and_rl_and_lowers_the_best_temperature():
    case, temperatures = experiments.biorad_case(6.2), (0.004, 0.016, 0.064)
    starts = (case.image, case.denoised)
    bare, denoised = (experiments.map_scan(case, start, case.psf, temperatures)[0] for start in starts)
    rl, denoised_rl = (experiments.rl_q2(case, start, case.psf, 100).max() for start in starts)
    assert rl < bare.max() < min(denoised.max(), denoised_rl) - 0.05
    assert np.argmax(denoised) < np.argmax(bare)
    tilted = experiments.map_scan(case, case.denoised, experiments.tilted(case.psf), temperatures)[0]
    assert tilted.max() < denoised.max() - 0.05
