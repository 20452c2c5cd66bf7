"""A few small regions that stand for a stack, so that tuning costs about the same on any size."""

import math

import numpy as np

from rltv_fiji.compute.geometry import Region, Shape
from rltv_fiji.restore.survey import Blocks
from rltv_fiji.volume import Pixels, Stack

_VOXELS = 80_000  # of each region
_BUDGET = 330_000  # voxels of all regions with their margins; a wide PSF leaves room for only one
_SAMPLE_VOXELS = 2**24
_SAMPLE_PIECES = 16


def informative_regions(blocks: Blocks, psf_shape: Shape) -> list[Region]:
    """The most detailed, since a restoration gains or loses there. They overlap by half at most."""
    shape = tuple(int(cuts[-1]) for cuts in blocks.cuts)
    size = _region_shape(shape, psf_shape)
    count = min(max(_BUDGET // _with_margins(size, psf_shape), 1), 3)
    if _with_margins(shape, psf_shape) <= max(_BUDGET, _with_margins(size, psf_shape)):
        return [tuple(slice(0, length) for length in shape)]
    # The root keeps one hot pixel or one bright speck from outweighing a region full of structure.
    worth = np.sqrt(blocks.detail)
    starts = []
    for axis, (cuts, length) in enumerate(zip(blocks.cuts, size, strict=True)):
        starts.append(np.unique(cuts.clip(max=cuts[-1] - length)))
        sums = np.insert(worth.cumsum(axis), 0, 0, axis)
        places = [
            np.interp(starts[-1] + end, cuts, np.arange(len(cuts))).round().astype(int) for end in (0, length)
        ]
        worth = sums.take(places[1], axis) - sums.take(places[0], axis)
    regions: list[Region] = []
    while len(regions) < count and worth.max() >= 0:
        best = np.unravel_index(worth.argmax(), worth.shape)
        corner = [int(start[index]) for start, index in zip(starts, best, strict=True)]
        regions.append(
            tuple(slice(first, first + length) for first, length in zip(corner, size, strict=True))
        )
        worth[np.ix_(*(abs(s - c) < n / 2 for s, c, n in zip(starts, corner, size, strict=True)))] = -1
    return regions


def sample_of(stack: Pixels, blocks: Blocks) -> Stack:
    """The stack, or if it is large, pieces of it from its dimmest to its brightest, side by side."""
    if math.prod(stack.shape) <= _SAMPLE_VOXELS:
        return stack[:]
    size = np.minimum(stack.shape, (16, 256, 256))
    ranked = blocks.means.argsort(axis=None)
    ranks = ((len(ranked) - 1) * (1 - np.linspace(0, 1, _SAMPLE_PIECES) ** 3)).astype(int)
    pieces = []
    for block in zip(*np.unravel_index(ranked[ranks], blocks.means.shape), strict=True):
        middle = [cuts[index] for cuts, index in zip(blocks.cuts, block, strict=True)]
        corner = np.clip(middle - size // 2, 0, stack.shape - size)
        pieces.append(stack[tuple(map(slice, corner.tolist(), (corner + size).tolist()))])
    return np.concatenate(pieces, axis=1)


def _region_shape(shape: Shape, psf_shape: Shape) -> Shape:
    depth = min(shape[0], max(16, min(3 * psf_shape[0] // 4, 48)))
    side = max(math.isqrt(_VOXELS // depth), min(max(psf_shape[1:]), 128))
    height = min(shape[1], max(side, side * side // shape[2]))
    return depth, height, min(shape[2], max(side, side * side // height))


def _with_margins(shape: Shape, psf_shape: Shape) -> int:
    return shape[0] * (shape[1] + psf_shape[1]) * (shape[2] + psf_shape[2])
