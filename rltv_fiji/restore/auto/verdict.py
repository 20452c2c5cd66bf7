"""Judge whether an image is a recording that can be restored, and how strong its noise is."""

import math
from dataclasses import replace

import numpy as np

from rltv_fiji.errors import InputError
from rltv_fiji.restore.auto.tuning import Tuning
from rltv_fiji.restore.loop import blurred_estimates
from rltv_fiji.restore.noise.detector import Detector, estimate_detector
from rltv_fiji.restore.recipe import Recipe
from rltv_fiji.volume import Stack

_BINNINGS = (2, 3, 4)
_FEWEST_BINNED = 5000  # voxels; in fewer, structure passes for noise
_FEWEST_JUDGED = 20_000  # voxels; in fewer, finding no noise proves nothing
_ITERATIONS = 40
_MOST_UNEXPLAINED = 0.015  # of the image's detail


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
        if sample.size < _FEWEST_BINNED * math.prod(binning):
            break
        binned = estimate_detector(_binned(sample, binning), dark_level=None)
        if binned.reliable:
            return _widened(binned, math.prod(binning))
    return None


def refuse_if_too_sharp(tuning: Tuning) -> None:
    """Refuse an image without a detector's noise if no object could give its detail through this PSF."""
    problem, settings, plain = tuning.regions[0][0], tuning.treatment.settings, Recipe()
    if problem.image.size < _FEWEST_JUDGED or min(problem.image.shape[1:]) < 8:
        return
    solver, recorded = problem.solver(plain, settings.device, settings.threads), problem.image.astype("f8")
    fits = blurred_estimates(solver, problem, plain, [1, _ITERATIONS], tuning.monitor)
    # Local means of the residual hold little noise, and most of what the PSF cannot explain.
    window = np.minimum(recorded.shape, 3).tolist()
    detail, unexplained = (np.square(_binned(fit - recorded, window)).mean() for fit in fits)
    rounding = (1e-4 * np.abs(recorded).max()) ** 2
    if unexplained - rounding > _MOST_UNEXPLAINED * detail:
        raise InputError(
            f"The image is sharper than this PSF allows, and is no raw recording: {tuning.detector.reason}. "
            "It may be deconvolved already. Start from the raw data, and check the voxel size; or give a "
            "number of iterations to restore it anyway."
        )


def _widened(detector: Detector, voxels: int) -> Detector:
    shared = math.prod(1 + 2 * correlation for correlation in detector.correlation if correlation > 0.05)
    return replace(detector, gain=detector.gain * voxels * shared)


def _binned(stack: Stack, binning: list[int]) -> Stack:
    trimmed = stack[tuple(slice(size - size % b) for size, b in zip(stack.shape, binning, strict=True))]
    blocks = [n for size, b in zip(trimmed.shape, binning, strict=True) for n in (size // b, b)]
    return trimmed.reshape(blocks).mean((1, 3, 5))
