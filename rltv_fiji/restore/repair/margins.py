"""The zeros that registration leaves around a stack. They are no record of darkness, and their edge is a step
that no object could make through a PSF, so they are bridged for the restoration and put back after it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.restore.repair.correction import Correction, Part
from rltv_fiji.volume import Pixels, Stack

_MOST_ZEROS = 0.002  # among the recorded pixels; with more, a zero may be a count of no photons
_LEAST_EDGE = 0.02  # of the mean; an object that fades into a noise-free zero makes no step
_LARGEST_PLANE = 2**25  # pixels that are read at once

Rectangle = tuple[range, range]  # rows and columns


@dataclass(frozen=True)
class Margins(Correction):
    recorded: tuple[Rectangle, ...]  # of each plane; empty for a blank one
    level: float  # of the recorded pixels
    blank: int  # how many voxels were not recorded

    def apply(self, window: Stack, corner: Sequence[int]) -> Stack:
        """A copy of the stack's part from `corner` on, with the record mirrored into its margins."""
        boxes = {z: box for z, box in enumerate(self._within(window, corner)) if window[z][box].size}
        if not boxes:
            return np.full_like(window, self.level)
        filled = np.empty_like(window)
        for z in range(len(window)):
            nearest = min(boxes, key=lambda other: abs(other - z)) if z not in boxes else z
            sides = zip(boxes[nearest], window.shape[1:], strict=True)
            padding = [(side.start, size - side.stop) for side, size in sides]
            filled[z] = np.pad(window[nearest][boxes[nearest]], padding, "symmetric")
        return filled

    def put_back(self, result: Stack, recorded: Part) -> None:
        for z, box in enumerate(self._within(result, recorded.corner)):
            restored = result[z][box].copy()
            result[z] = recorded.pixels[z]
            result[z][box] = restored

    def describe(self) -> dict[str, int]:
        return {"voxel(s) of zeros around the image counted as not recorded, and stay zeros": self.blank}

    def _within(self, window: Stack, corner: Sequence[int]) -> Iterator[tuple[slice, ...]]:
        for box in self.recorded[corner[0] : corner[0] + len(window)]:
            yield tuple(
                slice(*np.clip((side.start - first, side.stop - first), 0, size).tolist())
                for side, first, size in zip(box, corner[1:], window.shape[1:], strict=True)
            )


@dataclass(frozen=True)
class Gaps(Correction):
    """Zeros of any shape in a stack whose background lies far above zero, such as a dead patch."""

    level: float  # the background, which stands in for them

    def apply(self, pixels: Stack, corner: Sequence[int]) -> Stack:
        return np.where(pixels == 0, np.array(self.level).astype(pixels.dtype), pixels)

    def put_back(self, result: Stack, recorded: Part) -> None:
        result[recorded.pixels == 0] = 0

    def describe(self) -> dict[str, int]:
        return {"stack(s) had zeros far below the background, which counted as not recorded": 1}


def find_margins(stack: Pixels) -> Margins | None:
    """None unless each plane is a rectangle with next to no zeros, and some have only zeros around it."""
    depth, height, width = stack.shape
    if height * width > _LARGEST_PLANE:
        return None
    boxes, means = [], []
    for z in range(depth):
        plane = stack[z : z + 1][0]
        rows, columns = (_recorded(plane.mean(axis, dtype=np.float64)) for axis in (1, 0))
        boxes.append((rows, columns))
        if (inner := plane[rows.start : rows.stop, columns.start : columns.stop]).size:
            means.append(float(inner.mean(dtype=np.float64)))
            edge = np.median(np.concatenate([inner[0], inner[-1], inner[:, 0], inner[:, -1]]))
            if min(inner.shape) < 8 or np.mean(inner == 0) > _MOST_ZEROS or edge < _LEAST_EDGE * means[-1]:
                return None
    blank = depth * height * width - sum(len(rows) * len(columns) for rows, columns in boxes)
    return Margins(tuple(boxes), float(np.mean(means)), blank) if means and blank else None


def _recorded(means: NDArray[np.float64]) -> range:
    """The lines between the blank ones, less one that interpolation has mixed with them."""
    lit = np.flatnonzero(means)
    if len(lit) < 3:
        return range(lit[0], lit[-1] + 1) if len(lit) else range(0)
    first, last = int(lit[0]), int(lit[-1])
    first += bool(first > 0 and means[first] < 0.9 * means[first + 1])
    last -= bool(last < len(means) - 1 and means[last] < 0.9 * means[last - 1])
    return range(first, last + 1)
