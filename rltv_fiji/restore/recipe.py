"""Everything that decides the numbers for one stack, with nothing left to choose."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute.voxel import Levels, Weights, f32
from rltv_fiji.volume import Spacing, Stack

_STIFFEST = 1.2  # with momentum, a step that corrects a ripple by more than 4/3 of it makes it grow
_LONGEST_TV_STEP = 0.04


@dataclass(frozen=True)
class Recipe:
    """What is locked across time points, tiles and files."""

    lambda_: float = 0.0
    roughness: float = 0.0
    temperature: float = 0.0
    offset: float = 0.0  # the grey level of no light
    floor: float = 0.0  # the share of a stack's darkest light that counts as even background
    iterations: int = 0  # the most, under a τ rule
    stop: str = "count"  # or "tau" or "tau-minimum"
    tau: float = 0.0
    classic: bool = False
    momentum: bool = True

    def weights(self, iteration: int, spacing: Spacing, levels: "StackLevels", overlap: float = 1) -> Weights:
        """`overlap` is from `overlap_of`."""
        per_z, per_y = spacing[2] / spacing[0], spacing[2] / spacing[1]
        accelerated = self.momentum and not self.classic
        damping, softness = 1.0, 0.0
        if not self.classic:
            stride = levels.stride(self) if accelerated and not self.temperature else 1.0
            damping, softness = self._stable_step(stride, spacing)
            damping /= overlap if self.lambda_ or self.roughness else 1
        return Weights(
            tv=f32(self.lambda_),
            softness=f32(softness),
            roughness=f32(self.roughness),
            temperature=f32(self.temperature),
            log_unit=f32(math.log(levels.mean_light(self) * levels.scale(self) or 1)),
            damping=f32(damping),
            momentum=f32((iteration - 1) / (iteration + 2) if accelerated else 0),
            floor=f32(levels.floor(self) * levels.scale(self)),
            per_z=f32(per_z),
            per_y=f32(per_y),
        )

    def _stable_step(self, stride: float, spacing: Spacing) -> tuple[float, float]:
        """The step's length and TV's softness at which the two penalties together damp the finest ripple.

        The thesis's TV steps by λ however small a difference is, so flat regions flicker, τ never settles and
        rounding errors grow. Here differences within a few such steps are smoothed in proportion.
        """
        rough = self.roughness / stable_roughness(spacing)
        damping = stride / max(
            1, stride * rough / (0.6 if self.lambda_ else 1), stride * self.lambda_ / _LONGEST_TV_STEP
        )
        room = _STIFFEST * (1 - damping * rough)
        return damping, damping * self.lambda_ * _steepest(spacing) / room if self.lambda_ else 0.0


@dataclass(frozen=True)
class Trial:
    """A recipe that automatic mode tried. Its errors are in units of the noise variance, up to a constant."""

    recipe: Recipe  # with its best count
    counts: Sequence[int]  # the iterations at which the error was estimated; a hopeless trial ends early
    errors: Sequence[float]
    loses_light: bool = False

    @property
    def error(self) -> float:
        return min(self.errors)


@dataclass(frozen=True)
class StackLevels:
    """The grey levels of one whole stack, which its tiles share."""

    darkest: float  # of its local means
    even: float  # the most that an even background could be
    mean: float
    lowest: float  # of its voxels
    highest: float

    def zero(self, recipe: Recipe) -> float:
        """No light. An offset chosen on another stack must not cut into this one, nor lift its blanks."""
        return min(recipe.offset, max(self.even, self.lowest, 0.0))

    def dark(self, recipe: Recipe) -> float:
        """The grey level below which the result does not go. An image with no negative values gets none."""
        return max(self.zero(recipe), min(self.lowest, 0.0))

    def floor(self, recipe: Recipe) -> float:
        return recipe.floor * max(self.even - self.dark(recipe), 0.0)

    def background(self, recipe: Recipe) -> float:
        """The grey level above which structure is restored."""
        return self.dark(recipe) + self.floor(recipe)

    def mean_light(self, recipe: Recipe) -> float:
        return max(self.mean - self.zero(recipe), 0.0)

    def stride(self, recipe: Recipe) -> float:
        """RL's step shrinks with the structure's share of the light. This undoes that at the peak."""
        structure = self.highest - self.background(recipe)
        return (self.highest - self.zero(recipe)) / structure if structure > 0 else 1.0

    def scale(self, recipe: Recipe) -> float:
        """A power of two, so that scaling rounds nothing."""
        return 2.0 ** -math.frexp(self.mean_light(recipe) or abs(self.lowest))[1]

    def for_solver(self, recipe: Recipe) -> Levels:
        zero, scale = self.zero(recipe), self.scale(recipe)
        background, mean = (self.background(recipe) - zero) * scale, self.mean_light(recipe) * scale
        return Levels(f32(zero), f32(scale), f32(background), f32(mean), f32(0.05 / self.stride(recipe)))


def stable_roughness(spacing: Spacing) -> float:
    """The largest weight at which a full step with momentum still damps the finest ripple."""
    return 2 * _STIFFEST / _steepest(spacing) ** 2


def overlap_of(psf: Stack, spacing: Spacing) -> float:
    """How much shorter a step must be where the PSF is so narrow that the data correct the same fine ripples
    as the penalties do. It is 1 for a well sampled PSF."""
    count = 8
    ripples = 4 * np.sin(np.pi / 2 * np.arange(count) / (count - 1)) ** 2
    z, y, x = np.ix_(*(ripples * (spacing[2] / step) ** 2 for step in spacing))
    by_data = transfer(psf, [np.linspace(0, np.pi, count)] * 3) ** 2
    return max(float((by_data / _STIFFEST + (z + y + x) / _steepest(spacing)).max()), 1.0)


def transfer(psf: Stack, frequencies: Iterable[NDArray[Any]]) -> NDArray[np.float64]:
    """The OTF's magnitude on a grid, given along each axis in radians a voxel."""
    otf = psf.astype(np.complex128)
    for along in frequencies:
        otf = np.tensordot(otf, np.exp(-1j * np.outer(np.arange(len(otf)), along)), (0, 0))
    return np.abs(otf)


def _steepest(spacing: Spacing) -> float:
    """The Laplacian's largest eigenvalue."""
    return 4 * sum((spacing[2] / step) ** 2 for step in spacing)
