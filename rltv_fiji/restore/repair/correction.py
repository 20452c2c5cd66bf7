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
    """A subclass overrides what it needs."""

    def apply(self, pixels: Stack, corner: Sequence[int]) -> Stack:
        """Return the corrected pixels of the part that begins at `corner`. `pixels` must stay as it is."""
        return pixels

    def put_back(self, result: Stack, recorded: Part) -> None:
        """Change in place the restored pixels of the part `recorded`."""

    def describe(self) -> dict[str, int]:
        """What was done to the whole stack: words that follow a count, with that count."""
        return {}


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
    area: Region = EVERYTHING  # the part of `stack` that this one shows

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(range(size)[part]) for size, part in zip(self.stack.shape, self.area, strict=True))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stack.dtype

    def __getitem__(self, key: Any) -> Stack:
        parts = zip(self.stack.shape, self.area, (*np.index_exp[key], *EVERYTHING), strict=False)
        spans = [range(size)[area][part] for size, area, part in parts]
        pixels = self.stack[tuple(slice(span.start, span.stop) for span in spans)]
        return corrected(Part(pixels, [span.start for span in spans]), self.corrections)
