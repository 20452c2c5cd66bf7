"""Estimate a restoration's squared error from the recorded image alone.

This is Stein's unbiased risk estimate. The misfit of `h * o` to the image understates the error by as much as
the estimate follows the noise. That is measured by restoring the image twice, with a little noise added and
with the same noise subtracted. Everything passes through a regularised inverse of the PSF first, so that the
error is that of the object, and not that of its blurred image.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyfftw

from rltv_fiji.compute.solver import Solver
from rltv_fiji.restore.loop import Problem, iterate
from rltv_fiji.restore.noise.detector import Detector
from rltv_fiji.restore.recipe import Recipe, transfer
from rltv_fiji.volume import Stack

_PROBE = 0.3  # the added noise, as a share of the image's own
SIGNS = (1, -1)
# Frequencies that the PSF passes more weakly than this count for little: there the estimate is mostly noise.
_WEAKEST = 0.012


class RegionRisk:
    """One region's part of the estimate. `prepare` is what is done to the image before it is restored."""

    def __init__(
        self, problem: Problem, detector: Detector, recipe: Recipe, prepare: Callable[[Stack], Stack]
    ) -> None:
        self.problem = problem
        zero, scale = problem.levels.zero(recipe), problem.levels.scale(recipe)
        image = problem.image.astype(np.float64)
        light = image - zero
        # Each voxel's own value gives its variance without bias. No more is taken than it has.
        spread = np.minimum(_PROBE * np.sqrt(detector.variance(image)), light.clip(0))
        probe = spread * np.random.default_rng(0).choice(SIGNS, image.shape)
        self._images = {sign: prepare((image + sign * probe).astype(np.float32)) for sign in SIGNS}
        self.noise = float(np.square(probe * scale / _PROBE).sum())  # in the units of `errors`
        self._total = float(light.sum()) * scale
        self.light = float((image - problem.levels.dark(recipe)).sum()) * scale
        passed = transfer(problem.psf.kernel, (np.pi / size * np.arange(size) for size in image.shape))
        self._inverse = (passed / (passed**2 + _WEAKEST**2)).astype(np.float32)
        transform = _CosineTransform(image.shape)
        self._recorded = transform(light * scale) * self._inverse
        self._probe = transform(probe * scale) * self._inverse / np.float32(_PROBE**2)

    def errors(
        self, solver: Solver, recipe: Recipe, sign: int, counts: Sequence[int]
    ) -> Iterator[tuple[float, float]]:
        """After each of `counts` iterations: the error, and the light that the estimate fails to give.

        The mean over both signs is the error, up to a constant.
        """
        problem = replace(self.problem, image=self._images[sign])
        transform = _CosineTransform(problem.image.shape)
        levels = problem.levels.for_solver(recipe)
        light, floor = (
            (problem.image - levels.offset) * levels.scale,
            problem.levels.floor(recipe) * levels.scale,
        )
        # An iterate is blurred by the iteration after it.
        wanted = {count + 1: transform.pixels for count in counts}
        steps = iterate(solver, problem, replace(recipe, iterations=counts[-1] + 1), wanted)
        for iteration, _ in enumerate(steps, 1):
            if iteration in wanted:
                fit = transform.pixels + levels.background
                given = fit.sum(dtype=np.float64)
                if floor:  # it takes the RL factor in the iterate that is returned
                    given += floor * ((light / fit).clip(-1) - 1).sum(dtype=np.float64)
                misfit = transform(fit) * self._inverse - self._recorded
                yield (
                    float((misfit * (misfit + 2 * sign * self._probe)).sum(dtype=np.float64)),
                    self._total - given,
                )


class _CosineTransform:
    """Orthonormal, so sums of squares are kept. Its mirrored edges add no false high frequencies."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.pixels, self._spectrum = (pyfftw.empty_aligned(shape, np.float32) for _ in range(2))
        self._plan = pyfftw.FFTW(
            self.pixels, self._spectrum, (0, 1, 2), ["FFTW_REDFT10"] * 3, flags=("FFTW_ESTIMATE",)
        )
        norms = [np.sqrt(np.where(np.arange(size), 2, 1) / (4 * size)) for size in shape]
        self._norm = np.einsum("i,j,k->ijk", *norms).astype(np.float32)

    def __call__(self, values: Stack) -> Stack:
        self.pixels[:] = values
        self._plan.execute()
        return self._spectrum * self._norm
