import numpy as np
import pytest

import rltv_fiji
from benchmarks.experiments import biorad_case
from rltv_fiji.restore.auto.chi_squared import HOTTEST, chi_squared, search_temperature
from rltv_fiji.restore.noise.detector import Detector
from tests.restore.test_noise import counts, scene

MEAN = 5 + 50 * scene()
IMAGE = counts(MEAN)


def with_misfit(per_voxel):
    """A prediction whose χ² per voxel is the given function of T."""
    unit = (MEAN - IMAGE) / np.sqrt(chi_squared(IMAGE, MEAN, Detector()))
    return lambda temperature: IMAGE + unit * np.sqrt(per_voxel(temperature))


def test_the_true_mean_gives_the_voxel_count_whatever_constant_is_added():
    assert chi_squared(IMAGE, MEAN + 7, Detector()) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("crossing", [0.0004, 0.007, 0.3])
def test_the_crossing_is_found_in_few_runs(crossing):
    choice = search_temperature(IMAGE, with_misfit(lambda t: 0.9 + 0.1 * (t / crossing) ** 1.5), Detector())
    assert choice.reached
    assert choice.temperature == pytest.approx(crossing, rel=0.02)
    assert len(choice.tried) <= 7


def test_without_a_crossing_it_says_so():
    never_fits = search_temperature(IMAGE, with_misfit(lambda t: 1.2 + 2 * t), Detector())
    always_fits = search_temperature(IMAGE, with_misfit(lambda t: 0.9), Detector())
    assert (never_fits.reached, never_fits.temperature) == (False, 0.0025)
    assert (always_fits.reached, always_fits.temperature) == (False, HOTTEST)


def test_on_the_loop_the_rule_is_near_the_best_temperature_at_any_scale():
    case = biorad_case(10.7)

    def run(scale=1, **options):
        options |= {"method": "map", "iterations": 50, "offset": 0, "voxel_size_um": case.voxel}
        return rltv_fiji.deconvolve(case.image * scale, case.psf, **options)

    chosen, scaled = run(), run(100)
    assert scaled.settings.temperature == pytest.approx(chosen.settings.temperature, rel=0.02)
    assert case.q2(chosen.image) > max(case.q2(run(temperature=t).image) for t in (0.002, 0.008, 0.03)) - 0.06
