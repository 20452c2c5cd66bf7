import numpy as np
import pytest
import pywt

from benchmarks.denoise import anscombe_wavelet, blurred
from benchmarks.phantoms import gain_db
from rltv_fiji.errors import InputError
from rltv_fiji.restore.noise.denoise import denoise_stack, sure_threshold
from rltv_fiji.restore.noise.detector import Detector
from rltv_fiji.restore.noise.wavelets import transform
from tests.restore.test_noise import camera, counts, scene


@pytest.mark.parametrize("size", [4, 5, 16, 37])
@pytest.mark.parametrize("axis", [0, 2])
def test_the_transform_is_pywavelets_and_inverts_at_both_shifts(size, axis):
    array = np.random.default_rng(0).random((size, 3, size), dtype="f4")
    expected = np.concatenate(pywt.dwt(array, "sym4", "symmetric", axis), axis)
    np.testing.assert_allclose(transform(size, 0)[0].apply(array, axis, 1), expected, atol=1e-5)
    for shift in (0, 1):
        analysis, synthesis = transform(size, shift)
        np.testing.assert_allclose(synthesis.apply(analysis.apply(array, axis, 1), axis, 1), array, atol=1e-5)


def test_sure_finds_the_threshold_with_the_least_true_error():
    random = np.random.default_rng(0)
    truth = random.normal(0, 4, 50_000) * (random.random(50_000) < 0.1)
    noisy = truth + random.normal(size=truth.size)

    def error(threshold):
        return np.mean((pywt.threshold(noisy, threshold) - truth) ** 2)

    histogram = np.bincount(np.minimum(np.abs(noisy) * 16, 96).astype(int)).astype(float)
    assert error(sure_threshold(histogram)) < 1.01 * min(map(error, np.linspace(0.1, 4, 40)))


@pytest.mark.parametrize(("kind", "photons"), [("cell", 5), ("filaments", 50), ("shapes", 1000)])
def test_it_beats_scikit_image_and_keeps_the_total(kind, photons):
    mean = blurred(kind, photons, seed=7)[:21, :101, :91]
    image = counts(mean)
    result = denoise_stack(image)
    peer = max(gain_db(anscombe_wavelet(image, wavelet), image, mean) for wavelet in ("db1", "db2"))
    assert gain_db(result, image, mean) > peer + 1
    assert result.dtype == np.float32
    assert result.min() >= 0
    assert result.sum(dtype="f8") == pytest.approx(image.sum(), rel=1e-6)


@pytest.mark.parametrize("planes", [1, 2, 3, 5])
def test_thin_camera_stacks_gain_too(planes):
    mean = 2 + 50 * scene()[8 : 8 + planes, :127, :99]
    image = camera(mean)
    assert gain_db(denoise_stack(image), image, 2.2 * mean + 100) > 6


def test_the_result_follows_the_intensity_scale_and_not_the_threads():
    image = counts(2 + 50 * scene())
    result = denoise_stack(image, Detector(), threads=1)
    np.testing.assert_array_equal(denoise_stack(image, Detector(), threads=3), result)
    np.testing.assert_allclose(denoise_stack(image / 1024, Detector(1 / 1024)) * 1024, result, atol=1e-3)


def test_nothing_wraps_round_the_edges():
    mean = np.full((16, 64, 64), 2.0)
    mean[0] = 500
    assert denoise_stack(counts(mean), Detector())[-1].mean() == pytest.approx(2, abs=0.15)


def test_images_without_noise_stay_as_they_are():
    assert not denoise_stack(np.zeros((3, 8, 8), "u2")).any()
    np.testing.assert_allclose(denoise_stack(100 * scene()), 100 * scene(), atol=0.1)


def test_nan_is_refused():
    with pytest.raises(InputError, match="not finite"):
        denoise_stack(np.full((2, 8, 8), np.nan))
