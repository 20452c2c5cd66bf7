from functools import cache

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from benchmarks.denoise import blurred
from rltv_fiji.restore.noise.detector import Detector, estimate_detector

SHAPE = (24, 128, 128)


@cache
def scene(kind="cell"):
    image = blurred(kind, 1.0, seed=3, shape=SHAPE)
    return (image - image.min()) / np.ptp(image)


def counts(mean, seed=0):
    return np.random.default_rng(seed).poisson(mean)


def camera(mean):
    return (2.2 * counts(mean) + np.random.default_rng(1).normal(100, 3.5, mean.shape)).round().astype("u2")


def pmt(mean):
    """Each photon gives a pulse of mean 30 and variance 450."""
    return np.random.default_rng(1).gamma(2 * counts(mean), 15)


# How a detector records, and the mean and variance that it gives to p photons.
DETECTORS = {
    "counter": (counts, lambda p: (p, p)),
    "camera": (camera, lambda p: (2.2 * p + 100, 2.2**2 * p + 3.5**2 + 1 / 12)),
    "pmt": (pmt, lambda p: (30 * p, 1350 * p)),
    "averaged": (lambda mean: counts(4 * mean) / 4, lambda p: (p, p / 4)),
    "tiny floats": (lambda mean: (counts(mean) * 1e-9).astype("f4"), lambda p: (p * 1e-9, p * 1e-18)),
}


def assert_variance(detector, law, photons, within=0.1):
    assert detector.reliable, detector.reason
    for level in photons:
        mean, variance = law(level)
        assert detector.variance(mean) == pytest.approx(variance, rel=within)


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize(("kind", "background", "peak"), [("filaments", 0.05, 30), ("cell", 100, 3000)])
def test_variance_is_right_at_dim_and_bright_levels(name, kind, background, peak):
    record, law = DETECTORS[name]
    mean = background + peak * scene(kind)
    assert_variance(estimate_detector(record(mean)), law, (np.median(mean), peak / 2), within=0.12)


@pytest.mark.parametrize("planes", [1, 2, 3])
def test_thin_stacks(planes):
    mean = np.tile(5 + 200 * scene()[10 : 10 + planes], (1, 2, 2))
    assert_variance(estimate_detector(camera(mean)), DETECTORS["camera"][1], (10, 100))


def test_hot_saturated_masked_and_missing_pixels_are_ignored():
    image = camera(5 + 600 * scene()).clip(0, 900).astype("f4")
    random = np.random.default_rng(2)
    image[random.random(SHAPE) < 2e-4] = 900
    image[:, random.random(SHAPE[1:]) < 1e-3] = 800
    image[:, np.hypot(*np.ogrid[:128, :128]) < 60] = 0
    image[3, 100, 100] = np.nan
    assert_variance(estimate_detector(image), DETECTORS["camera"][1], (10, 250))


def test_a_scanner_s_correlation_along_x_is_measured_and_allowed():
    taps = np.array([0.15, 0.7, 0.15])
    detector = estimate_detector(ndimage.convolve1d(counts(5 + 100 * scene()) * 1.0, taps, axis=2))
    assert detector.correlation == pytest.approx((0, 0, taps[1:] @ taps[:-1] / (taps @ taps)), abs=0.04)
    assert_variance(detector, lambda p: (p, p * (taps @ taps)), (6, 60))


def test_noise_that_ignores_the_signal():
    detector = estimate_detector(np.random.default_rng(0).normal(50 * scene(), 3))
    assert_variance(detector, lambda p: (p, 9), (0, 40))
    assert -1e5 < detector.offset < -100


def test_the_skew_of_a_flat_field_gives_its_gain():
    assert estimate_detector(3 * counts(np.full(SHAPE, 10.0)) + 500).gain == pytest.approx(3, rel=0.2)


@pytest.mark.parametrize(
    "process",
    [
        lambda image: 2 + 100 * scene(),
        lambda image: ndimage.gaussian_filter(image, (0, 0.7, 0.7)),
        lambda image: ndimage.gaussian_filter(image, 2).round(),
        lambda image: ndimage.median_filter(image, (1, 3, 3)),
        lambda image: ndimage.zoom(image, (2, 1, 1), order=1),
        lambda image: image.repeat(2, 1).repeat(2, 2),
        lambda image: image * 0,
        lambda image: image[:1, :3, :3],
    ],
)
def test_processed_or_empty_images_are_not_relied_on(process):
    detector = estimate_detector(process(counts(2 + 100 * scene()).astype("f4")))
    assert not detector.reliable
    assert detector.reason
    assert detector.gain > 0
    assert np.isfinite(detector.offset)


def test_any_small_array_gives_a_finite_and_repeatable_answer():
    random = np.random.default_rng(0)
    for _ in range(150):
        mean = 10 ** random.uniform(-3, 3) * random.random(random.integers(1, (7, 30, 30))) ** random.choice(
            [0, 9]
        )
        image = random.poisson(mean).astype(random.choice(["u1", "i2", "f4", "?"]))
        detector = estimate_detector(image)
        assert detector.gain > 0
        assert np.isfinite([detector.gain, detector.offset, *detector.correlation]).all()
        assert detector == estimate_detector(image)


def test_photons_have_a_variance_equal_to_their_mean():
    assert Detector(2, 100).photons(np.array([[[90, 110]]], "u2")).tolist() == [[[-5, 5]]]


def test_a_real_camera_against_differences_between_neighbours(data):
    stack = tifffile.imread(data / "stacks/nucleus_widefield_dapi.tif")
    corner = stack[:, :20, :20].astype("f8")
    detector = estimate_detector(stack)
    assert detector.reliable
    assert detector.variance(corner.mean()) == pytest.approx(np.diff(corner, 2).var() / 6, rel=0.1)
