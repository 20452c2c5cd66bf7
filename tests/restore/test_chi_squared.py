import numpy as np
import pytest

from rltv_fiji.restore.chi_squared import HOTTEST, chi_squared, choose_temperature
from rltv_fiji.restore.noise import Detector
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
    choice = choose_temperature(IMAGE, with_misfit(lambda t: 0.9 + 0.1 * (t / crossing) ** 1.5), Detector())
    assert choice.reached
    assert choice.temperature == pytest.approx(crossing, rel=0.02)
    assert len(choice.tried) <= 7


def test_without_a_crossing_it_says_so():
    never_fits = choose_temperature(IMAGE, with_misfit(lambda t: 1.2 + 2 * t), Detector())
    always_fits = choose_temperature(IMAGE, with_misfit(lambda t: 0.9), Detector())
    assert (never_fits.reached, never_fits.temperature) == (False, 0.0025)
    assert (always_fits.reached, always_fits.temperature) == (False, HOTTEST)
