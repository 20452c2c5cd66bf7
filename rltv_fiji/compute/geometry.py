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
    """With true edges the estimate reaches half a PSF beyond the field in y and x. In z it reaches a few
    planes beyond, and the outermost repeat as far as the PSF sees. A periodic estimate is the field."""

    field: Shape
    psf: NDArray[np.float32]  # odd sizes, centred
    periodic: bool = False

    @cached_property
    def margin(self) -> Shape:
        if self.periodic:
            return (0, 0, 0)
        half_z, half_y, half_x = (size // 2 for size in self.psf.shape)
        return (int(np.ceil(half_z * _AXIAL_SHARE)), half_y, half_x)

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
        return self.field[1:] if self.periodic else tuple(fast_length(size) for size in self.shape[1:])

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
        table, classes = self.psf[::-1, ::-1, ::-1].astype(np.float64), []
        for axis, (size, taps) in enumerate(zip(self.field, self.psf.shape, strict=True)):
            # Position p is seen through the taps from p - size + 1 to p: a difference of running sums.
            position = np.arange(size + taps - 1)
            windows = np.stack([(position - size + 1).clip(0), (position + 1).clip(max=taps)])
            if axis:
                windows, class_of = np.unique(windows, axis=1, return_inverse=True)
                classes.append(class_of.ravel())
            sums = np.insert(table.cumsum(axis), 0, 0, axis)
            table = sums.take(windows[1], axis) - sums.take(windows[0], axis)
            if not axis:
                table = np.add.reduceat(table, np.unique(self.source_planes, return_index=True)[1])
        return Coverage(table.astype(np.float32), *classes)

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
