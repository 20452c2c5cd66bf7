"""Faults that users have reported of other deconvolution programs, with their right results."""

import numpy as np
import pytest

import rltv_fiji
from benchmarks import phantoms
from tests import scenes

PSF = scenes.gaussian()
B = scenes.recorded(scenes.points_and_sphere(), PSF)
METHODS = pytest.mark.parametrize(
    "options", [{}, {"method": "rltv", "lambda_": 0.005, "iterations": 20}], ids=str
)


def run(image, psf=PSF, **options):
    return rltv_fiji.deconvolve(image, psf, voxel_size_um=scenes.VOXEL, **options).image


@METHODS
def test_zeros(options):
    half = B.copy()
    half[:, :, :32] = 0
    result = run(half, **options)
    assert np.isfinite(result).all() and result.min() >= 0
    assert result[:, :, :24].max() < 1e-4 * result.max()
    assert not run(np.zeros_like(B), **options).any()


@METHODS
def test_range(options):
    image = (B * (60_000 / B.max())).astype("u2")
    result = run(image, **options)
    assert result.dtype == np.float32 and result.max() > 65_535
    assert result.sum() == pytest.approx(image.sum(), rel=0.02)


@pytest.mark.parametrize(
    "psf", [PSF, scenes.lopsided(), phantoms.psf("widefield")], ids=["gauss", "lopsided", "wide"]
)
@pytest.mark.parametrize("options", [{}, {"method": "rltv", "lambda_": 0.01}, {"method": "rl"}], ids=str)
def test_edges_of_a_constant_stay_flat(psf, options):
    np.testing.assert_allclose(
        run(np.full((12, 30, 30), 100), psf, iterations=100, **options), 100, rtol=0.01
    )


@METHODS
def test_edges_leave_no_ghost_of_a_cut_sphere(options):
    z, y, x = np.ogrid[:32, :64, :64]
    truth = np.where((2.5 * z) ** 2 + (y - 32) ** 2 + (x - 32) ** 2 < 150, 1000.0, 10.0)
    result = run(scenes.recorded(truth, PSF), **options)
    assert result[-1, 24:40, 24:40].mean() == pytest.approx(10, rel=0.1)
    assert result[0, 28:36, 28:36].mean() == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize(
    "options", [{"max_iterations": 20}, {"method": "rltv", "lambda_": 0.002, "iterations": 20}]
)
def test_thin_stack(options):
    truth, image, psf = phantoms.case("cell", "widefield", 500, seed=3, shape=(8, 64, 64))
    result = run(image, psf, **options)
    assert result.shape == image.shape and phantoms.gain_db(result, image, truth) > 0.5


@METHODS
def test_channels(options):
    image = np.stack([B[:27], np.zeros_like(B[:27]), B[:27]])
    narrow = scenes.gaussian(sigma=(1, 1, 1))
    result = run(image, [PSF, PSF, narrow], axes="CZYX", **options)
    assert not result[1].any()
    np.testing.assert_array_equal(result[0], run(B[:27], **options))
    np.testing.assert_array_equal(result[2], run(B[:27], narrow, **options))


@METHODS
def test_size(options):
    truth = np.zeros((31, 67, 101))
    truth[11, 40, 77] = 1e5
    result = run(scenes.recorded(truth, PSF), **options)
    assert result.shape == truth.shape
    np.testing.assert_allclose(scenes.centroid(result), (11, 40, 77), atol=0.05)


@pytest.mark.parametrize("shape", [(17, 25, 25), (18, 26, 26)])
def test_psf_centre(shape):
    truth = np.zeros((21, 41, 41))
    truth[10, 20, 20] = 1e6
    result = run(
        scenes.blurred(truth, PSF), scenes.gaussian(shape, shift=(3, 5, 0)), method="rl", iterations=20
    )
    np.testing.assert_allclose(scenes.centroid(result), (10, 20, 20), atol=0.1)


@METHODS
def test_repeats(options):
    first = run(B, **options)
    run(B[:9, :40, :50], **options)
    np.testing.assert_array_equal(run(B, **options), first)


@METHODS
def test_quantities(options):
    spot = 1e4 * scenes.gaussian((21, 41, 41), (1, 1.5, 1.5))
    image = np.stack([scenes.recorded(level * spot, PSF, level) for level in (1, 5)])
    dim, bright = run(image, axes="CZYX", **options).sum((1, 2, 3))
    assert bright / dim == pytest.approx(5, rel=0.03)
    assert dim == pytest.approx(1e4, rel=0.03)
