"""One pass over a stack, a slab at a time, for its grey levels and a coarse map of its structure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute.jit import kernel
from rltv_fiji.errors import InputError
from rltv_fiji.volume import Pixels, Stack

_BLOCK_VOXELS = 512  # enough for a mean of half a photon to be known within about 6%
_MOST_BLOCKS = 2**19
_SLAB_VOXELS = 2**22
_CELLS = 3  # along y and along x of a block
_DARKEST_SHARE = 0.005  # of the blocks
_DARK_DEFECTS = 0.1  # the share of the field that may be darker than the background, as under dust
_SURE_DIP = 5.5  # standard deviations; noise alone takes no cell of a stack this low

Map = NDArray[np.float64]


@dataclass(frozen=True)
class StackLevels:
    """The grey levels of one whole stack, which its tiles share."""

    mean: float
    lowest: float  # of its voxels
    highest: float
    darkest: float  # of its blocks' means, but for the very darkest
    deepest_dip: float  # how far a small dark place may lie below `darkest` once it is restored
    background: float  # like `darkest`, but a dark place in a tenth of the field does not change it
    dim: float  # the mean of the dimmest quarter of the blocks
    dim_variance: float  # of a voxel's noise there
    peak: float | None = None  # the height of its typical objects, if `highest` belongs to dirt


@dataclass(frozen=True)
class Blocks:
    """A coarse map of a stack. Each block has a few planes, and is divided into 3 × 3 cells."""

    cuts: tuple[NDArray[np.intp], ...]  # where the blocks begin and end along each axis
    means: Map
    troughs: Map  # the mean of each block's darkest cell
    crests: Map  # the mean of its brightest cell
    detail: Map  # the variance of its cells' means
    scatter: Map  # the standard deviation that noise gives a cell's mean
    variances: Map  # of a voxel's noise

    def centres(self, axis: int) -> Map:
        return (self.cuts[axis][:-1] + self.cuts[axis][1:] - 1) / 2

    def dips(self, level: float) -> Map:
        """For each column of blocks, how far below this level it lies beyond doubt."""
        noise = np.median(self.scatter[self.means <= np.quantile(self.means, 0.05)])
        return (level - self.troughs.min(axis=0) - _SURE_DIP * noise).clip(0)

    @property
    def lateral_centres(self) -> tuple[Map, Map]:
        return self.centres(1), self.centres(2)


def on_pixels(values: Map, centres: Sequence[Map], corner: Sequence[int], shape: Sequence[int]) -> Stack:
    """Interpolate a map with one value for each column of blocks onto the pixels of part of a plane."""
    for known, first, size in zip(centres, corner, shape, strict=True):
        values = np.array([np.interp(np.arange(first, first + size), known, line) for line in values.T])
    return values.astype(np.float32)


def spread(blocks: Map) -> Map:
    """Give each value of a map the largest among itself and its neighbours along every axis."""
    for axis, size in enumerate(blocks.shape):
        neighbours = [blocks.take((np.arange(size) + step).clip(0, size - 1), axis) for step in (-1, 0, 1)]
        blocks = np.maximum.reduce(neighbours)
    return blocks


def measure(stack: Pixels) -> tuple[StackLevels, Blocks]:
    """Measure a ZYX stack, which may be read on demand. Pixels that are no numbers are refused."""
    depth, height, width = stack.shape
    planes = min(depth, 4)
    side = math.isqrt(max(_BLOCK_VOXELS, depth * height * width // _MOST_BLOCKS) // planes)
    # The cuts are even, so that the last block is no sliver with a noisy mean.
    z_cuts, y_cuts, x_cuts = cuts = tuple(
        np.linspace(0, size, max(size // block, 1) + 1).astype(int)
        for size, block in zip(stack.shape, (planes, side, side), strict=True)
    )
    band = max(1, _SLAB_VOXELS // (planes * side * width))
    maps = np.zeros((6, len(z_cuts) - 1, len(y_cuts) - 1, len(x_cuts) - 1))
    lowest, highest = math.inf, -math.inf
    for z, y in np.ndindex(maps.shape[1], -(-maps.shape[2] // band)):
        rows = y_cuts[y * band : (y + 1) * band + 1]
        slab = stack[z_cuts[z] : z_cuts[z + 1], rows[0] : rows[-1]]
        with np.errstate(invalid="ignore"):
            mean = np.ascontiguousarray(slab.sum(0, dtype=np.float64) / len(slab))
        if not np.isfinite(mean).all():
            raise InputError(
                f"The image has NaN or infinite pixels, the first in or just after plane {z_cuts[z] + 1}; "
                "replace them with numbers, as Fiji's Process > Noise > Remove NaNs does."
            )
        lowest, highest = min(lowest, float(slab.min())), max(highest, float(slab.max()))
        maps[:, z, y * band : (y + 1) * band] = _measure_blocks(mean, rows - rows[0], x_cuts)

    maps[5] *= np.diff(z_cuts)[:, None, None]
    blocks, means, variances = Blocks(cuts, *maps), maps[0], maps[5]
    dim = means <= np.quantile(means, 0.25)
    dim &= variances <= 3 * np.quantile(variances[dim], 0.75)  # the others hold an edge or a defect
    darkest = float(np.quantile(means, _DARKEST_SHARE))
    levels = StackLevels(
        mean=float(np.average(means, weights=np.einsum("i,j,k->ijk", *map(np.diff, cuts)))),
        lowest=lowest,
        highest=highest,
        darkest=darkest,
        deepest_dip=3 * float(blocks.dips(darkest).max()),
        background=float(np.quantile(means.min(axis=0), _DARK_DEFECTS)),
        dim=float(np.median(means[dim])),
        dim_variance=float(variances[dim].mean()),
    )
    return levels, blocks


@kernel
def _measure_blocks(plane: Map, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Map:
    """For a row of blocks averaged along z: the maps of `Blocks`, with the variance of that average."""
    out = np.empty((6, len(rows) - 1, len(columns) - 1))
    for j in range(len(rows) - 1):
        for i in range(len(columns) - 1):
            block = plane[rows[j] : rows[j + 1], columns[i] : columns[i + 1]]
            height, width = block.shape
            down, across = min(height, _CELLS), min(width, _CELLS)
            mean, trough, crest, bends, detail = 0.0, np.inf, -np.inf, 0.0, 0.0
            for y in range(height):
                for x in range(width):
                    mean += block[y, x] / block.size
            # Scanners correlate the noise along x, so it is measured along y. A slope has no bend.
            for y in range(1, height - 1):
                for x in range(width):
                    bends += (block[y - 1, x] - 2 * block[y, x] + block[y + 1, x]) ** 2
            for v in range(down):
                for u in range(across):
                    top, left, cell = v * height // down, u * width // across, 0.0
                    for y in range(top, top + height // down):
                        for x in range(left, left + width // across):
                            cell += block[y, x]
                    cell /= (height // down) * (width // across)
                    trough, crest = min(trough, cell), max(crest, cell)
                    detail += (cell - mean) ** 2 / (down * across)
            variance = bends / (6 * max(height - 2, 1) * width)
            out[0, j, i], out[1, j, i], out[2, j, i], out[3, j, i] = mean, trough, crest, detail
            out[4, j, i], out[5, j, i] = math.sqrt(variance / (height // down) / (width // across)), variance
    return out
