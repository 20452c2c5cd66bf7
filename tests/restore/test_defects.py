import numpy as np
import pytest
from scipy import ndimage

from rltv_fiji.restore.noise.detector import Detector, estimate_detector
from rltv_fiji.restore.repair.defects import find_defects
from tests import scenes
from tests.restore.test_noise import DETECTORS, camera, counts, scene


def repair_hot_pixels(image, detector, psf):
    defects = find_defects(image, detector, psf)
    return (defects.apply(image, (0, 0, 0)), len(defects.values)) if defects else (image, 0)


def test_streaks_dead_pixels_and_dead_columns_are_replaced_alike_in_any_part():
    clean = camera(50 + 200 * scene())
    image = clean.copy()
    image[3, 20, 30:35] = image[4, 60:65, 9] = image[5, range(70, 75), range(40, 45)] = 20_000
    image[:, :, 100] = image[:, 50, 50] = image[2, 11, 12] = 0
    defects = find_defects(image, estimate_detector(image), scenes.gaussian())
    repaired = defects.apply(image, (0, 0, 0))
    assert np.array_equal(repaired[image == clean], clean[image == clean])
    assert np.abs(repaired - clean.astype(float)).max() < 200
    part = np.s_[3:6, 19:72, 32:101]
    np.testing.assert_array_equal(defects.apply(image[part], (3, 19, 32)), repaired[part])


def test_hot_voxels_and_a_sensor_s_hot_pixels_are_replaced():
    clean = camera(5 + 200 * scene())
    image = clean.copy()
    image[:, 40, 50] += 600
    image[:, 0, 127] = 65535
    image[7, 90, 20] += 2000
    repaired, count = repair_hot_pixels(image, estimate_detector(image), scenes.gaussian())
    assert count == 2 * len(image) + 1
    assert np.abs(repaired - clean.astype(float)).max() < 80
    assert np.array_equal(repaired[image == clean], clean[image == clean])
    assert image[7, 90, 20] > 2000


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize("background", [0.05, 100])
def test_noise_alone_is_left_and_nothing_is_copied(name, background):
    image = DETECTORS[name][0](background + 300 * scene("spots"))
    repaired, count = repair_hot_pixels(image, estimate_detector(image), scenes.gaussian())
    assert count == 0
    assert repaired is image


@pytest.mark.parametrize("sigma", [0.4, 0.6, 1.2])
@pytest.mark.parametrize("peak", [60, 300, 30000])
def test_undersampled_spots_are_left(sigma, peak):
    """Light is collected over each pixel's area; a sigma of 0.4 is a spot under one pixel wide."""
    points = np.zeros((4, 640, 640))
    points[:, 22::41, 22::41] = 1
    spots = ndimage.gaussian_filter(points, (0, 5 * sigma, 5 * sigma)).reshape(4, 128, 5, 128, 5).sum((2, 4))
    assert repair_hot_pixels(counts(2 + peak * spots / spots.max()), Detector(), scenes.gaussian())[1] == 0


def test_spots_are_kept_where_the_psf_is_as_narrow_as_a_hot_pixel():
    psf, truth = scenes.gaussian((5, 3, 3), (2, 0.25, 0.25)), np.full((9, 96, 96), 5.0)
    truth[4, 8::32, 8::32] = 9000
    image = scenes.recorded(truth, psf)
    assert repair_hot_pixels(image, Detector(), psf)[1] == 0
    image[:, 50, 50] = 4000
    assert repair_hot_pixels(image, Detector(), psf)[1] == 9
