"""Estimate a restoration's squared error from the recorded image alone.

This is Stein's unbiased risk estimate. The misfit of `h * o` to the image understates the error by as much as
the estimate follows the noise. That is measured by restoring the image twice, with a little noise added and
with the same noise subtracted. Everything passes through a regularised inverse of the PSF first, so that the
error is that of the object, and not that of its blurred image.

That inverse is blind where the PSF passes next to nothing, and invented speckle lies just there. The
difference between the two restorations shows it, so that is counted too.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyfftw

from rltv_fiji.compute.solver import Solver
from rltv_fiji.restore.loop import Problem, iterate
from rltv_fiji.restore.noise.detector import Detector
from rltv_fiji.restore.recipe import Recipe
from rltv_fiji.restore.step import transfer
from rltv_fiji.volume import Stack

SIGNS = (1, -1)
_PROBE = 0.3  # the added noise, as a share of the image's own
_WEAKEST = 0.012  # frequencies that the PSF passes more weakly than this count for little in the misfit
_FEWEST_FREQUENCIES = 500
_PRICE_OF_VARIANCE = 1.5  # noise that passes for detail is worse than blur of the same size


class Twin(NamedTuple):
    """One of the two restorations of a region, after some iterations. All is in the solver's units."""

    residual: Stack  # the spectrum of the blurred estimate less the recorded image
    estimate: Stack
    lost_light: float


class Terms(NamedTuple):
    """The parts of the error estimate. Those of several regions add up."""

    misfit: float
    followed_noise: float  # what the misfit understates
    variance: float  # of the estimate itself
    unseen: float  # what is charged of that on top
    lost_light: float


class RegionRisk:
    """One region's part of the estimate.

    `influence` weighs each pixel of its planes, and `denoised` is what is done to it before it is restored.
    """

    def __init__(
        self,
        problem: Problem,
        influence: Stack,
        detector: Detector,
        recipe: Recipe,
        denoised: Callable[[Stack], Stack],
    ) -> None:
        self.problem, self._influence, levels = problem, influence, recipe.for_solver(problem.levels)
        image = problem.image.astype(np.float64)
        light = image - levels.offset
        # Each voxel's own value gives its variance without bias. No more is taken than it has.
        spread = np.minimum(_PROBE * np.sqrt(detector.variance(image)), light.clip(0))
        probe = spread * np.random.default_rng(0).choice(SIGNS, image.shape)
        self._images = {sign: denoised((image + sign * probe).astype(np.float32)) for sign in SIGNS}
        self._recorded = (light * levels.scale).astype(np.float32)
        self._probe = _CosineTransform(image.shape)(probe * influence * levels.scale / _PROBE)
        self.noise = _squares(self._probe)
        self.light = float(((image - recipe.dark(problem.levels)) * influence).sum() * levels.scale)
        passed = transfer(problem.psf.kernel, (np.pi / size * np.arange(size) for size in image.shape))
        # A PSF narrower than a voxel leaves little unseen. With haze, most true detail is unseen too, and
        # charging all the noise there would smooth it away.
        self._price = _PRICE_OF_VARIANCE * float(np.mean((1 - passed) ** 2)) * problem.psf.sectioning
        weakest = _WEAKEST / problem.psf.light
        self._inverse = (passed / (passed**2 + weakest**2)).astype(np.float32)
        self._weak = (passed > weakest / 4) & (passed < 3 * weakest)

    def twins(self, solver: Solver, recipe: Recipe, sign: int, counts: Sequence[int]) -> Iterator[Twin]:
        """Restore the region with the probe added or subtracted, and yield after each of `counts`."""
        problem = replace(self.problem, image=self._images[sign])
        transform, levels = _CosineTransform(problem.image.shape), recipe.for_solver(problem.levels)
        even = recipe.even_light(problem.levels) * levels.scale
        # An iterate is blurred by the iteration after it.
        wanted = {count + 1: transform.pixels for count in counts}
        steps = iterate(solver, problem, replace(recipe, iterations=counts[-1] + 1), wanted)
        for iteration, _ in enumerate(steps, 1):
            if iteration in wanted:
                fit = transform.pixels + levels.background
                residual = (fit - self._recorded) * self._influence
                # The even background takes the RL factor in the iterate that is returned.
                lost = -residual * (1 - even / fit) if even else -residual
                estimate = solver.estimate() * self._influence
                yield Twin(transform(residual), estimate, float(lost.sum(dtype=np.float64)))

    def terms(self, added: Twin, subtracted: Twin) -> Terms:
        response = (added.residual - subtracted.residual) / (2 * _PROBE)
        variance = _squares((added.estimate - subtracted.estimate) / (2 * _PROBE))
        return Terms(
            _squares(self._inverse * (added.residual + subtracted.residual) / 2),
            2 * float((self._inverse**2 * self._probe * response).sum(dtype=np.float64)),
            variance,
            self._price * variance,
            (added.lost_light + subtracted.lost_light) / 2,
        )

    def noise_excess(self, added: Twin, subtracted: Twin) -> float:
        """The real noise variance over the modelled one, at the frequencies that decide the choice.

        There the PSF passes so little that a fit leaves mostly noise: the image's own, and the probe's. The
        median ignores what a wrong PSF or a flickering lamp leaves at a few frequencies.
        """
        if np.count_nonzero(self._weak) < _FEWEST_FREQUENCIES:
            return 1.0
        of_probe = (added.residual - subtracted.residual) / (2 * _PROBE) - self._probe
        of_image = (added.residual + subtracted.residual) / 2
        real, modelled = (float(np.median(np.square(left[self._weak]))) for left in (of_image, of_probe))
        return real / modelled if modelled else 1.0


def _squares(values: Stack) -> float:
    return float(np.square(values).sum(dtype=np.float64))


class _CosineTransform:
    """It is orthonormal, so sums of squares are kept. Its mirrored edges add no false high frequencies."""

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
