"""A stand-in for the card: NumPy holds the arrays, SciPy transforms them, the CPU runs each GPU thread."""

import math
from contextlib import nullcontext
from functools import cache

import numba
import numpy as np
import scipy.fft
import scipy.signal

from rltv_fiji.compute.cuda.solver import CudaSolver
from rltv_fiji.compute.cuda.voxels import launch_shape
from rltv_fiji.compute.geometry import Geometry
from rltv_fiji.restore.loop import EVERYTHING
from rltv_fiji.restore.recipe import Recipe
from tests import scenes

SPACING = (0.2, 0.09, 0.08)
ALL_TERMS = Recipe(lambda_=0.002, roughness=0.002, temperature=0.01, offset=20, floor=0.5, iterations=5)

GUARD = 4096  # bytes on either side of each array. They read as NaN or as a huge index.
POISON = 0x7FC07FC0


class OnCard(np.ndarray):
    """So that a host array is not taken for one of these."""


class HostCard:
    def __init__(self, backwards=False):
        self.backwards = backwards
        self.buffers, self.downloads, self.launches = [], [], {}

    def reserved(self):
        return nullcontext()

    def free_bytes(self):
        return 2**30

    def zeros(self, shape, dtype):
        buffer = np.full((math.prod(shape) * np.dtype(dtype).itemsize + 2 * GUARD) // 4, POISON, np.uint32)
        self.buffers.append(buffer.view(np.uint8))
        array = self.buffers[-1][GUARD:-GUARD].view(dtype).reshape(shape)
        array[...] = 0
        return array.view(OnCard)

    def guards_intact(self):
        guards = [part for buffer in self.buffers for part in (buffer[:GUARD], buffer[-GUARD:])]
        return all((guard.view(np.uint32) == POISON).all() for guard in guards)

    def upload(self, values, into=None):
        array = self.zeros(values.shape, values.dtype) if into is None else into
        assert type(values) is np.ndarray  # these are CuPy's own demands
        assert (values.shape, values.dtype) == (array.shape, array.dtype)
        on_host(array)[...] = values
        return array

    def download(self, array):
        self.downloads.append(array.nbytes)
        return on_host(array).copy()

    def forward(self, planes, spectra):
        planes, spectra = for_cufft(planes, spectra)

        def run():
            spectra[...] = scipy.fft.rfft2(planes)

        return run

    def inverse(self, spectra, planes):
        planes, spectra = for_cufft(planes, spectra)

        def run():
            planes[...] = scipy.fft.irfft2(spectra, planes.shape[1:], norm="forward")
            spectra[...] = np.nan  # cuFFT overwrites the input of this transform

        return run

    def kernel(self, function, threads, *arrays):
        extent = tuple(map(int, np.multiply(*launch_shape(threads))))
        arrays = tuple(map(on_host, arrays))

        def launch(*arguments):
            self.launches[function.__name__] = (*arrays, *arguments)
            every_thread(function)(extent, self.backwards, (*arrays, *arguments))

        return launch


def on_host(array):
    assert isinstance(array, OnCard) and array.flags.c_contiguous
    return array.view(np.ndarray)


def for_cufft(planes, spectra):
    assert (planes.dtype, spectra.dtype) == (np.float32, np.complex64)
    assert spectra.shape == (*planes.shape[:2], planes.shape[2] // 2 + 1)
    assert planes.ctypes.data % 8 == 0  # cuFFT wants real data aligned like complex data
    assert not planes.flags.f_contiguous and not spectra.flags.f_contiguous  # CuPy refuses to plan these
    return on_host(planes), on_host(spectra)


@cache
def every_thread(function):
    @numba.njit(nogil=True)
    def run(extent, backwards, arguments):
        width, height, depth = extent
        for z, y, x in np.ndindex((depth, height, width)):
            function((width - 1 - x, height - 1 - y, depth - 1 - z) if backwards else (x, y, z), *arguments)

    return run


def problem(shape=(19, 21, 37), psf_shape=(7, 5, 7), counted=EVERYTHING, seed=0):
    """Noisy spots, under a PSF with no symmetry."""
    rng = np.random.default_rng(seed)
    psf = (rng.random(psf_shape) ** 3 + 0.01).astype(np.float32)
    psf /= psf.sum()
    spots = 40 + 3000 * (rng.random(shape) < 0.03)
    image = (20 + rng.poisson(scipy.signal.fftconvolve(spots, psf, "same"))).astype(np.uint16)
    return scenes.problem(image, psf, SPACING, core=counted)


def solver_on(card, case, recipe=ALL_TERMS):
    solver = CudaSolver(Geometry(case.image.shape, case.psf.kernel, recipe.classic), card)
    solver.start(case.image, recipe.for_solver(case.levels), case.core)
    return solver
