"""How far an image lets its own restoration be checked."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rltv_fiji.compute.solver import Solver
from rltv_fiji.restore.loop import Problem, in_grey_levels, iterate
from rltv_fiji.restore.noise.detector import Detector, estimate_detector
from rltv_fiji.restore.recipe import Recipe
from rltv_fiji.volume import Stack

_BINNINGS = (2, 3, 4)
_KNOWN_GAIN = 0.1  # its relative error
_FEWEST_BINNED = 5000  # voxels; in fewer, structure passes for noise
# An image whose noise can be measured is a recorded one, and a somewhat wrong PSF still improves it.
_MOST_UNEXPLAINED_IF_NOISY, _MOST_UNEXPLAINED = 0.045, 0.015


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
        binned = estimate_detector(_binned(sample, binning))
        if binned.reliable:
            return _widened(binned, math.prod(binning))
    return None


def _widened(detector: Detector, voxels: int) -> Detector:
    shared = math.prod(1 + 2 * correlation for correlation in detector.correlation if correlation > 0.05)
    return replace(detector, gain=detector.gain * voxels * shared)


@dataclass(frozen=True)
class Misfit:
    """What RL with no penalty cannot fit. These are mean squares of local means of the residual, which hold
    little of the noise and most of what the PSF cannot explain."""

    first: float
    halfway: float
    last: float
    noise: float  # what the noise alone would give; 0 where it is unknown
    detector: Detector | None  # the given one, or one with a gain that the residual shows better

    @property
    def too_sharp(self) -> bool:
        """Whether much of the image's detail is such that no object could produce it through this PSF."""
        most = _MOST_UNEXPLAINED_IF_NOISY if self.noise else _MOST_UNEXPLAINED
        # The noise estimate may be well off, so only a misfit clearly beyond it counts.
        return self.last - 1.5 * self.noise > most * abs(self.first - self.noise)

    @property
    def lasting(self) -> float:
        """What more iterations would not remove, in units of the noise. Far above 1, the PSF is not right."""
        return (self.last - max(self.halfway - self.last, 0)) / self.noise if self.noise else 0.0


def measure_misfit(problem: Problem, solver: Solver, plain: Recipe, noise: Detector | None) -> Misfit:
    fits = {
        count: np.empty(problem.image.shape, np.float32)
        for count in (1, plain.iterations // 2, plain.iterations)
    }
    for _ in iterate(solver, problem, plain, fits):
        pass
    window = [min(3, size) for size in problem.image.shape]
    residuals = [in_grey_levels(fit, problem, plain) - problem.image.astype("f8") for fit in fits.values()]
    rounding = (1e-4 * float(np.abs(problem.image.astype("f8")).max())) ** 2
    first, halfway, last = (max(float(np.square(_binned(r, window)).mean()) - rounding, 0) for r in residuals)
    noise = noise and _with_gain_of(residuals[-1], problem, noise)
    expected = float(noise.variance(problem.image).mean()) / math.prod(window) if noise else 0
    return Misfit(first, halfway, last, expected, noise)


def _with_gain_of(residual: Stack, problem: Problem, noise: Detector) -> Detector:
    """Thin structure on an empty field leaves the gain open: no bright part is flat, but the residual is.

    The fit absorbs some noise, so this can only show that the gain is higher.
    """
    if noise.gain_error < _KNOWN_GAIN or min(residual.shape[1:]) < 8:
        return noise
    dark = problem.levels.darkest
    base, rise = float(noise.variance(dark)), (problem.image + residual - dark)[:, 1:-1, 1:-1].clip(0)
    finest = np.square(np.diff(np.diff(residual, 2, axis=1), 2, axis=2) / 6)
    weight = rise * (rise > 3 * math.sqrt(base)) / np.square(base + noise.gain * (rise + 1e-3 * noise.gain))
    if (weight * finest).sum() <= 1.5 * base * weight.sum():  # too little rise for a slope
        return noise
    gain = float((weight * (finest - base)).sum() / (weight * rise).sum())
    return replace(noise, gain=gain, offset=dark - base / gain) if gain > 1.25 * noise.gain else noise


def _binned(stack: Stack, binning: list[int]) -> Stack:
    trimmed = stack[tuple(slice(size - size % b) for size, b in zip(stack.shape, binning, strict=True))]
    blocks = [n for size, b in zip(trimmed.shape, binning, strict=True) for n in (size // b, b)]
    return trimmed.reshape(blocks).mean((1, 3, 5))
