import numba
import numpy as np
import pytest
from scipy import ndimage, signal

from rltv_fiji.compute import voxel
from rltv_fiji.compute.cpu import CpuSolver
from rltv_fiji.compute.geometry import Geometry
from rltv_fiji.compute.rows import RowTransform, aligned_rows
from rltv_fiji.compute.voxel import NO_WEIGHTS, f32


def random_geometry(seed):
    rng = np.random.default_rng(seed)
    psf = rng.random(2 * rng.integers(0, 7, 3) + 1).astype("f4")
    if seed % 3 == 0:
        psf = psf + psf[:, ::-1, ::-1]
    return rng, Geometry(tuple(rng.integers(1, 40, 3).tolist()), psf / psf.sum(), periodic=seed % 2 == 0)


@pytest.mark.parametrize("seed", range(24))
def test_blur_is_scipys_convolution(seed):
    rng, geometry = random_geometry(seed)
    estimate = rng.random(geometry.shape).astype("f4")
    halves = [size // 2 for size in geometry.psf.shape]
    if geometry.periodic:
        world = np.pad(estimate, [(half, half) for half in halves], "wrap")
    else:
        world = np.pad(estimate, [(halves[0] - geometry.margin[0],) * 2, (0, 0), (0, 0)], "edge")
    expected = signal.fftconvolve(world.astype("f8"), geometry.psf, "valid")
    np.testing.assert_allclose(CpuSolver(geometry, 2).forward(estimate), expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(24))
def test_back_projection_is_the_adjoint_and_coverage_that_of_the_field(seed):
    rng, geometry = random_geometry(seed)
    estimate, image, solver = rng.random(geometry.shape), rng.random(geometry.field), CpuSolver(geometry, 2)
    forward, backward = solver.forward(estimate), solver.adjoint(image)
    assert (forward * image).sum() == pytest.approx((estimate * backward).sum(), rel=1e-5)
    table, rows, columns = geometry.coverage
    seen = solver.adjoint(np.ones(geometry.field))
    np.testing.assert_allclose(table[:, rows][:, :, columns], seen, atol=1e-5)


@pytest.mark.parametrize("length", [1, 7, 48, 112, 288, 560, 1000, 1080, 1021])
def test_rows_transform_as_numpys_at_every_radix(length):
    given = np.random.default_rng(length).normal(size=(3, length, 2)) @ [1, 1j]
    values, spectra = aligned_rows(3, length), aligned_rows(3, length)
    transform = RowTransform(values, spectra, length)
    values[:, :length] = given
    transform.forward(spectra)
    order = np.roll(np.arange(length).reshape(-1, transform.radix).T, -1, axis=0).ravel()
    np.testing.assert_allclose(spectra[:, :length], np.fft.fft(given)[:, order], atol=1e-4)
    transform.inverse(spectra)
    np.testing.assert_allclose(values[:, :length] / length, given, atol=1e-5)


@pytest.mark.parametrize("shape", [(48, 112), (560, 1080), (1000, 360), (3, 1021)])
def test_long_rows_of_every_radix_convolve_as_scipy_does(shape):
    rng = np.random.default_rng(0)
    stack, psf = rng.random((2, *shape)).astype("f4"), rng.random((3, 3, 5)).astype("f4") / 20
    found = CpuSolver(Geometry(stack.shape, psf, periodic=True), 2).forward(stack)
    np.testing.assert_allclose(found, ndimage.convolve(stack, psf, mode="wrap"), atol=1e-5)


def test_log_is_numpys():
    values = np.geomspace(1e-12, 1e12, 997).astype("f4")
    log = numba.njit(lambda value: voxel.log(value))
    np.testing.assert_allclose([log(value) for value in values], np.log(values), rtol=3e-7, atol=2e-7)


def test_bending_is_the_laplacian_twice():
    roots = np.random.default_rng(0).random((5, 5, 5)).astype("f4")
    weights = NO_WEIGHTS._replace(per_z=f32(0.4), per_y=f32(0.9))

    def laplacian(values):
        return sum(w**2 * ndimage.convolve1d(values, [1, -2, 1], a) for a, w in enumerate((0.4, 0.9, 1)))

    expected = laplacian(laplacian(roots.astype("f8")))[2, 2, 2]
    bending = numba.njit(lambda planes, weights: voxel.bending(planes, 0, 0, weights))
    assert bending(tuple(roots), weights) == pytest.approx(expected, rel=1e-4)
