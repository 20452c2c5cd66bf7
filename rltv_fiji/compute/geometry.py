"""Where the estimate lies around the recorded field, and how much of each of its voxels the field sees."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute.lengths import fast_length

Shape = tuple[int, ...]
Region = tuple[slice, ...]

EVERYTHING: Region = (slice(None),) * 3

# Of the planes that the PSF sees beyond the field, the share that is estimated. More restores no better.
_AXIAL_SHARE = 0.2
_SLAB_PIXELS = 200_000  # enough to outweigh the calls from Python, and few enough for the cache


class Coverage(NamedTuple):
    """The field's mask, back-projected, is `table[z, row_of[y], column_of[x]]`: inner rows are alike."""

    table: NDArray[np.float32]
    row_of: NDArray[np.intp]
    column_of: NDArray[np.intp]


class Box(NamedTuple):
    """Part of the estimate."""

    front: int
    back: int
    top: int
    bottom: int
    left: int
    right: int


@dataclass(frozen=True, eq=False)
class Geometry:
    """Where the estimate lies. A periodic one is the field.

    With true edges it reaches half a PSF beyond the field in y and x, or `widest_margin` if that is less. In
    z it reaches a few planes beyond, and the outermost repeat as far as the PSF sees.
    """

    field: Shape
    psf: NDArray[np.float32]  # odd sizes, centred
    periodic: bool = False
    widest_margin: int | None = None  # in y and x

    @cached_property
    def margin(self) -> Shape:
        if self.periodic:
            return (0, 0, 0)
        half_z, half_y, half_x = (size // 2 for size in self.psf.shape)
        widest = self.widest_margin or max(half_y, half_x)
        return (int(np.ceil(half_z * _AXIAL_SHARE)), min(half_y, widest), min(half_x, widest))

    @cached_property
    def shape(self) -> Shape:
        """The estimate's shape."""
        return tuple(size + 2 * margin for size, margin in zip(self.field, self.margin, strict=True))

    @cached_property
    def inside(self) -> Region:
        """The field, within the estimate."""
        return tuple(
            slice(margin, margin + size) for size, margin in zip(self.field, self.margin, strict=True)
        )

    def box(self, part: Region = EVERYTHING) -> Box:
        """Where a part of the field lies in the estimate."""
        axes = [range(n)[i][p] for n, i, p in zip(self.shape, self.inside, part, strict=True)]
        return Box(*(int(bound) for axis in axes for bound in (axis.start, axis.stop)))

    @cached_property
    def lengths(self) -> Shape:
        """The lengths of the transforms along y and x."""
        if self.periodic:
            return self.field[1:]
        # Light from the margin's far side must not wrap around into the field.
        sides = zip(self.field[1:], self.margin[1:], self.psf.shape[1:], strict=True)
        return tuple(fast_length(size + margin + taps // 2) for size, margin, taps in sides)

    @cached_property
    def slab_planes(self) -> int:
        """How many planes the CPU transforms together. The threads have no say, so they change no digit."""
        return min(max(_SLAB_PIXELS // (self.lengths[0] * self.lengths[1]), 1), self.shape[0])

    @cached_property
    def source_planes(self) -> NDArray[np.intp]:
        """The estimate's plane at each depth that the field sees, from half a PSF above it to half below."""
        half = self.psf.shape[0] // 2
        planes = np.arange(-half, self.field[0] + half) + self.margin[0]
        return planes % self.shape[0] if self.periodic else planes.clip(0, self.shape[0] - 1)

    @cached_property
    def coverage(self) -> Coverage:
        if self.periodic:
            rows, columns = (np.zeros(size, np.intp) for size in self.shape[1:])
            return Coverage(np.ones((self.shape[0], 1, 1), np.float32), rows, columns)
        # Position p is seen through the taps from p - size + 1 to p: a difference of running sums.
        windows, classes = [], []
        for size, taps, margin in zip(
            self.field, self.psf.shape, (len(self.psf) // 2, *self.margin[1:]), strict=True
        ):
            position = np.arange(taps // 2 - margin, size + taps // 2 + margin)
            windows.append(np.stack([(position - size + 1).clip(0), (position + 1).clip(max=taps)]))
        for axis in (1, 2):
            windows[axis], class_of = np.unique(windows[axis], axis=1, return_inverse=True)
            classes.append(class_of.ravel())

        def summed(values: NDArray[np.floating], axis: int, window: NDArray[np.intp]) -> NDArray[np.float64]:
            sums = np.insert(values.cumsum(axis, np.float64), 0, 0, axis)
            return sums.take(window[1], axis) - sums.take(window[0], axis)

        # Along z the same sums are taken of the taps' numbers, which needs far less memory.
        firsts = np.unique(self.source_planes, return_index=True)[1]
        counts = np.add.reduceat(summed(np.eye(len(self.psf)), 0, windows[0]), firsts)
        table = np.empty((len(counts), windows[1].shape[1], windows[2].shape[1]), np.float32)
        for z, plane in enumerate(np.tensordot(counts, self.psf[::-1, ::-1, ::-1].astype(np.float64), 1)):
            table[z] = summed(summed(plane, 0, windows[1]), 1, windows[2])
        return Coverage(table, *classes)

    def wrapped_psf(self, plane: int) -> NDArray[np.float32]:
        """One plane of the PSF on the transform's grid, with its centre at the origin."""
        rows, columns = (
            (np.arange(size) - size // 2) % length
            for size, length in zip(self.psf.shape[1:], self.lengths, strict=True)
        )
        wrapped = np.zeros(self.lengths, np.float32)
        np.add.at(wrapped, np.ix_(rows, columns), self.psf[plane])
        return wrapped

    @cached_property
    def symmetric(self) -> bool:
        """Whether each plane of the PSF equals its mirror image, so that its transform is real."""
        return bool(np.abs(self.psf - self.psf[:, ::-1, ::-1]).max() <= 1e-6 * self.psf.max())
