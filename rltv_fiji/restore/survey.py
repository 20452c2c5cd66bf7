"""One pass over a stack, a slab at a time, for its grey levels and a coarse map of where its structure is."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.errors import InputError
from rltv_fiji.restore.recipe import Exposure
from rltv_fiji.volume import Pixels

_BLOCK_VOXELS = 512  # enough for a mean of half a photon to be known within about 6%
_SLAB_VOXELS = 2**22
_DARKEST_QUANTILE = 0.005


@dataclass(frozen=True)
class Survey:
    exposure: Exposure
    highest: float
    block: tuple[int, int, int]
    means: NDArray[np.float64]  # of each block
    peaks: NDArray[np.float64]


def survey(stack: Pixels) -> Survey:
    """`stack` is ZYX, and may be read on demand."""
    depth, height, width = stack.shape
    planes = min(depth, 4)
    side = math.isqrt(_BLOCK_VOXELS // planes)
    block = (planes, min(side, height), min(side, width))
    # Even cuts, so that the last block is no sliver with a noisy mean.
    cuts = [np.linspace(0, n, n // b + 1).astype(int) for n, b in zip(stack.shape, block, strict=True)]
    sums, peaks = np.zeros((2, *(len(cut) - 1 for cut in cuts)))
    lowest = math.inf
    band = max(1, _SLAB_VOXELS // (planes * side * width))
    for z, y in np.ndindex(len(sums), -(-sums.shape[1] // band)):
        rows = cuts[1][y * band : (y + 1) * band + 1]
        slab = stack[cuts[0][z] : cuts[0][z + 1], rows[0] : rows[-1]]
        where, starts = (z, slice(y * band, (y + 1) * band)), (rows[:-1] - rows[0], cuts[2][:-1])
        with np.errstate(invalid="ignore", over="ignore"):
            sums[where] = _reduce_blocks(np.add, slab.sum(0, dtype=np.float64), *starts)
        peaks[where] = _reduce_blocks(np.maximum, slab.max(0), *starts)
        lowest = min(lowest, float(slab.min()))
        if not np.isfinite(sums[where]).all():
            raise InputError(
                f"The image has NaN or infinite pixels, the first in or just after plane {cuts[0][z] + 1}; "
                "replace them with numbers, as Fiji's Process > Noise > Remove NaNs does."
            )
    means = sums / np.einsum("i,j,k->ijk", *map(np.diff, cuts))
    darkest = float(np.quantile(means, _DARKEST_QUANTILE))
    exposure = Exposure(darkest, float(sums.sum()) / (depth * height * width), lowest)
    return Survey(exposure, float(peaks.max()), block, means, peaks)


def _reduce_blocks(
    operation: np.ufunc, plane: NDArray[Any], rows: NDArray[Any], columns: NDArray[Any]
) -> Any:
    return operation.reduceat(operation.reduceat(plane, columns, 1), rows, 0)
