"""How far an image lets its own restoration be checked."""

import math
from dataclasses import replace

import numpy as np

from rltv_fiji.restore.loop import Problem, in_grey_levels, iterate
from rltv_fiji.restore.noise import Detector, estimate_detector
from rltv_fiji.restore.recipe import Recipe
from rltv_fiji.volume import Stack

_BINNINGS = (2, 3, 4)
_FIT_ITERATIONS = 20


def white_noise_like(detector: Detector, sample: Stack) -> Detector | None:
    """A detector whose independent noise is as strong at low frequencies as this image's, or None.

    Smoothing and resampling leave those frequencies as they were, and enough binning hides what they did.
    Such a detector overstates the finer noise, so settings that suit it are cautious.
    """
    if detector.reliable:
        return _widened(detector, 1)
    for factor in _BINNINGS:
        binning = [factor if size >= 8 * factor else 1 for size in sample.shape]
        binning[0] = min(binning[0], 2) if abs(detector.correlation[0]) > 0.15 else 1
        trimmed = sample[tuple(slice(size - size % b) for size, b in zip(sample.shape, binning, strict=True))]
        blocks = [n for size, b in zip(trimmed.shape, binning, strict=True) for n in (size // b, b)]
        binned = estimate_detector(trimmed.reshape(blocks).mean((1, 3, 5), dtype=np.float32))
        if binned.reliable:
            return _widened(binned, math.prod(binning))
    return None


def _widened(detector: Detector, voxels: int) -> Detector:
    shared = math.prod(1 + 2 * correlation for correlation in detector.correlation if correlation > 0.05)
    return replace(detector, gain=detector.gain * voxels * shared)


def unexplained_detail(
    problem: Problem, recipe: Recipe, noise: Detector | None, device: str, threads: int | None
) -> float:
    """Of the detail that the PSF would blur away, the share that no object can produce through that PSF.

    It is near 0 for a recorded image, and large for one that is already sharper than the PSF allows.
    """
    plain = Recipe(offset=recipe.offset, iterations=_FIT_ITERATIONS)
    fits = {count: np.empty(problem.image.shape, np.float32) for count in (1, _FIT_ITERATIONS)}
    for _ in iterate(problem.solver(plain, device, threads), problem, plain, fits):
        pass
    variance = float(noise.variance(problem.image).mean()) if noise else 0.0
    first, last = (
        float(np.square(in_grey_levels(fit, problem, plain) - problem.image, dtype=np.float64).mean())
        for fit in fits.values()
    )
    # The noise estimate may be well off, so only a misfit clearly beyond it counts.
    return max(last - 1.5 * variance, 0) / max(first - variance, 1e-300)
