"""Everything that decides the numbers of a restoration, with nothing left to choose."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rltv_fiji.compute.voxel import Levels, f32
from rltv_fiji.restore.levels import StackLevels

WEIGHTS = ("lambda_", "roughness", "temperature")


@dataclass(frozen=True)
class Recipe:
    """The values that are locked across time points, tiles and files. They are named as the options are.

    Its methods read a stack's own grey levels. From dark to bright, these are the `zero` of no light, the
    `dark` level from which light is counted, and the `base` above which structure is restored.
    """

    lambda_: float = 0.0
    roughness: float = 0.0
    temperature: float = 0.0
    offset: float | None = None  # None takes each stack's own from its noise, or with no gain 0
    gain: float | None = None
    floor: float = 0.0
    peak: float | None = None  # None reads the step and the background from each stack's extremes
    aperture: float | None = None  # of a modelled widefield PSF; None is all of it
    iterations: int = 0  # the most, under a τ rule
    stop: str = "count"  # or "tau" or "tau-minimum"
    tau: float = 0.0
    classic: bool = False
    momentum: bool = True

    def scaled(self, weights: Iterable[str], factor: float) -> "Recipe":
        """Multiply these weights by the factor. Two digits are enough, and read well in a paper."""
        changes: dict[str, Any] = {name: float(f"{getattr(self, name) * factor:.2g}") for name in weights}
        return replace(self, **changes)

    def spell(self, names: Collection[str]) -> str:
        """Word these values for the log."""
        return ", ".join(
            f"{name.rstrip('_')} {value:g}" for name, value in vars(self).items() if name in names
        )

    def background(self, levels: StackLevels) -> float:
        """The stack's background. Without a `peak` it is read from the darkest place, as format 1 has it."""
        return levels.background if self.peak else levels.darkest - levels.deepest_dip

    def zero(self, levels: StackLevels) -> float:
        """The grey level of no light. An offset above the background would cut off light."""
        offset = self.offset or 0.0
        if self.offset is None and self.gain:
            offset = levels.dim - levels.dim_variance / self.gain
        return min(
            offset, max(levels.background if self.gain else self.background(levels), levels.lowest, 0.0)
        )

    def dark(self, levels: StackLevels) -> float:
        """The zero, but not below 0 in an image with no negative values."""
        return max(self.zero(levels), min(levels.lowest, 0.0))

    def even_light(self, levels: StackLevels) -> float:
        """The part of the background that is held as it is, and is not estimated."""
        return self.floor * max(self.background(levels) - self.dark(levels), 0.0)

    def base(self, levels: StackLevels) -> float:
        """The grey level of a voxel in which the estimate is 0."""
        return self.dark(levels) + self.even_light(levels)

    def peak_level(self, levels: StackLevels) -> float:
        """The grey level of a typical bright object, or without a `peak` that of the brightest voxel."""
        peak = self.peak or levels.peak
        return levels.background + peak if peak else levels.highest

    def stride(self, levels: StackLevels) -> float:
        """How much to lengthen RL's step, which is short where the estimate is a small part of the light."""
        peak = self.peak_level(levels)
        structure = peak - self.base(levels)
        return (peak - self.zero(levels)) / structure if structure > 0 else 1.0

    def for_solver(self, levels: StackLevels) -> Levels:
        """The levels in the solver's units, in which the mean light is near 1."""
        zero = self.zero(levels)
        mean = max(levels.mean - zero, 0.0)
        scale = 2.0 ** -math.frexp(mean or abs(levels.lowest))[1]  # a power of two, so it rounds nothing
        values = (zero, scale, (self.base(levels) - zero) * scale, mean * scale, 0.05 / self.stride(levels))
        return Levels(*map(f32, values))


@dataclass(frozen=True)
class Trial:
    """A recipe that automatic mode tried. Its errors are in units of the noise variance, up to a constant."""

    recipe: Recipe  # with its best count
    counts: Sequence[int]  # the iterations at which the error was estimated; a hopeless trial ends early
    errors: Sequence[float]
    variance: float  # the noise in its result, at its best count
    chosen: bool = False

    @property
    def error(self) -> float:
        return min(self.errors)
