"""What all corrections have in common. Each is fitted once to a whole stack, and then applies to any part."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rltv_fiji.compute.geometry import EVERYTHING, Region
from rltv_fiji.volume import Pixels, Stack


class Part(NamedTuple):
    """The recorded pixels of a stack, or of a part of it such as a tile with its overlap."""

    pixels: Stack
    corner: Sequence[int] = (0, 0, 0)  # where its first voxel lies in the stack
    core: Region = EVERYTHING  # the part of `pixels` that is measured and returned

    def only_core(self) -> "Part":
        corner = [first + (part.start or 0) for first, part in zip(self.corner, self.core, strict=True)]
        return Part(self.pixels[self.core], corner)


class Correction:
    """A subclass overrides either method, or both."""

    def apply(self, pixels: Stack, corner: Sequence[int]) -> Stack:
        """Return the corrected pixels of the part that begins at `corner`. `pixels` must stay as it is."""
        return pixels

    def put_back(self, result: Stack, recorded: Part) -> None:
        """Change in place the restored pixels of the part `recorded`."""


def corrected(window: Part, corrections: Sequence[Correction]) -> Stack:
    pixels = window.pixels
    for correction in corrections:
        pixels = correction.apply(pixels, window.corner)
    return pixels


@dataclass(frozen=True)
class CorrectedStack:
    """A stack that is read by slices and corrected as it is read."""

    stack: Pixels
    corrections: Sequence[Correction]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stack.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stack.dtype

    def __getitem__(self, key: Any) -> Stack:
        corner = [part.start or 0 for part in np.index_exp[key]]
        return corrected(Part(self.stack[key], (*corner, 0, 0)[:3]), self.corrections)
