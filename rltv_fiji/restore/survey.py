"""One pass over a stack, a slab at a time, for its grey levels and a coarse map of where its structure is."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute.jit import kernel
from rltv_fiji.errors import InputError
from rltv_fiji.restore.recipe import StackLevels
from rltv_fiji.restore.repair.correction import CorrectedStack
from rltv_fiji.restore.repair.margins import Margins, find_margins
from rltv_fiji.settings.deconvolve import MethodOptions
from rltv_fiji.volume import Pixels

_BLOCK_VOXELS = 512  # enough for a mean of half a photon to be known within about 6%
_MOST_BLOCKS = 2**19
_SLAB_VOXELS = 2**22
_DARKEST_QUANTILE = 0.005
_CELLS = 3  # along each side of a block

Map = NDArray[np.float64]


@dataclass(frozen=True)
class Survey:
    levels: StackLevels
    margins: Margins | None = None


@dataclass(frozen=True)
class Blocks:
    """A coarse map of a stack."""

    cuts: tuple[NDArray[np.intp], ...]  # where the blocks begin and end along each axis
    means: Map
    detail: Map  # the variance of the structure within each block

    def busiest(self) -> list[int]:
        """The middle voxel of the block with the most detail."""
        block = np.unravel_index(self.detail.argmax(), self.detail.shape)
        return [int(cuts[i] + cuts[i + 1]) // 2 for cuts, i in zip(self.cuts, block, strict=True)]


def survey_stack(stack: Pixels, settings: MethodOptions) -> tuple[Survey, Blocks]:
    """`stack` is ZYX, and may be read on demand."""
    levels, blocks = measure(stack)
    if levels.lowest == 0 and (margins := find_margins(stack)):
        levels, blocks = measure(CorrectedStack(stack, [margins]))
        return Survey(levels, None if settings.classic else margins), blocks
    return Survey(levels), blocks


def measure(stack: Pixels) -> tuple[StackLevels, Blocks]:
    depth, height, width = stack.shape
    planes = min(depth, 4)
    side = math.isqrt(max(_BLOCK_VOXELS, depth * height * width // _MOST_BLOCKS) // planes)
    # Even cuts, so that the last block is no sliver with a noisy mean.
    z_cuts, y_cuts, x_cuts = (
        np.linspace(0, size, max(size // block, 1) + 1).astype(int)
        for size, block in zip(stack.shape, (planes, side, side), strict=True)
    )
    band = max(1, _SLAB_VOXELS // (planes * side * width))
    maps = np.zeros((4, len(z_cuts) - 1, len(y_cuts) - 1, len(x_cuts) - 1))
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
    means, troughs, scatter, detail = maps
    areas = np.einsum("i,j,k->ijk", *map(np.diff, (z_cuts, y_cuts, x_cuts)))
    darkest = float(np.quantile(means, _DARKEST_QUANTILE))
    # A spot that is darker than noise explains is darker still in the object: there is no even background.
    noise = math.sqrt(np.median(scatter[means <= np.quantile(means, 0.05)]))
    hollow = max(darkest - float(troughs.min()) - 5.5 * noise, 0)
    levels = StackLevels(
        darkest, darkest - 3 * hollow, float(np.average(means, weights=areas)), lowest, highest
    )
    return levels, Blocks((z_cuts, y_cuts, x_cuts), means, detail)


@kernel
def _measure_blocks(plane: Map, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Map:
    """Each block's mean; and of its cells, the least mean, its noise variance, and their variance."""
    out = np.empty((4, len(rows) - 1, len(columns) - 1))
    for j in range(len(rows) - 1):
        for i in range(len(columns) - 1):
            block = plane[rows[j] : rows[j + 1], columns[i] : columns[i + 1]]
            height, width = block.shape
            down, across = min(height, _CELLS), min(width, _CELLS)
            mean, trough, steps, detail = 0.0, np.inf, 0.0, 0.0
            for y in range(height):
                for x in range(width):
                    mean += block[y, x] / block.size
                    steps += (block[y, x] - block[y, max(x - 1, 0)]) ** 2
            for v in range(down):
                for u in range(across):
                    top, left, cell = v * height // down, u * width // across, 0.0
                    for y in range(top, top + height // down):
                        for x in range(left, left + width // across):
                            cell += block[y, x]
                    cell /= (height // down) * (width // across)
                    trough = min(trough, cell)
                    detail += (cell - mean) ** 2 / (down * across)
            noise = steps / (2 * block.size) / ((height // down) * (width // across))
            out[0, j, i], out[1, j, i], out[2, j, i], out[3, j, i] = mean, trough, noise, detail
    return out
