"""A few small regions that stand for a stack, so that choosing costs about the same on any size."""

import math

import numpy as np

from rltv_fiji.compute.geometry import Region, Shape
from rltv_fiji.psf.psf import Psf
from rltv_fiji.restore.levels import Blocks, Map, spread
from rltv_fiji.volume import Pixels, Stack

_VOXELS = 80_000  # of each region
_BUDGET = 330_000  # voxels of all regions with their margins; a wide PSF leaves room for only one
_SAMPLE_VOXELS = 2**24
_SAMPLE_PIECES = 16
_SURE_OBJECT = 8  # standard deviations of a cell's noise
# Dirt may cover a square of ten PSF widths, or this share of the objects, but never a third of them.
_DIRT_WIDTHS, _DIRT_SHARE = 10, 0.02
_STILL_TYPICAL, _FAR_OUT = 1.5, 3  # times the typical contrast


def typical_contrast(blocks: Blocks, psf: Psf) -> float:
    """How far the sample's bright objects stand above their surroundings. A few aggregates do not count."""
    contrast = _contrast(blocks)
    sure = np.where(contrast > _SURE_OBJECT * blocks.scatter, contrast, 0).max(axis=0)
    objects = np.sort(
        sure[sure > spread(sure) / 2]
    )  # these columns of blocks hold more than an object's tail
    if not len(objects):
        return float(np.quantile(contrast, 0.99))
    column_pixels = blocks.cuts[1][-1] * blocks.cuts[2][-1] / sure.size
    for _ in range(2):  # the second time without what stands far out, which shifts the ranks
        dirt = max((_DIRT_WIDTHS * psf.width) ** 2 / column_pixels, _DIRT_SHARE * len(objects))
        typical = float(objects[-1 - int(min(dirt, len(objects) / 3))])
        objects = objects[objects <= _FAR_OUT * typical]
    return typical


def typical_peak(blocks: Blocks, psf: Psf) -> float:
    """How far a bright object's brightest voxel exceeds the background. Cells dilute it to about half."""
    return float(f"{2 * typical_contrast(blocks, psf):.3g}") or 1.0


def is_negative(blocks: Blocks) -> bool:
    """Whether the sample is dark places in an even dye. Its level is then no background."""
    level, sure = np.median(blocks.means), _SURE_OBJECT * blocks.scatter
    return bool((blocks.troughs < level - sure).any() and not (blocks.crests > level + sure).any())


def influence(blocks: Blocks, psf: Psf) -> Map:
    """For each column of blocks, from 0 to 1, its say in the choice. It has less the more it stands out."""
    limit = _STILL_TYPICAL * typical_contrast(blocks, psf) or 1.0
    return (limit / spread(_contrast(blocks).max(axis=0)).clip(limit)) ** 2


def _contrast(blocks: Blocks) -> Map:
    return blocks.crests + np.array([spread(-layer) for layer in blocks.troughs])


def busiest_voxel(blocks: Blocks, psf: Psf) -> list[int]:
    """The middle of the block that has the most typical detail."""
    block = np.unravel_index((np.sqrt(blocks.detail) * influence(blocks, psf)).argmax(), blocks.detail.shape)
    return [math.ceil(blocks.centres(axis)[index]) for axis, index in enumerate(block)]


def informative_regions(blocks: Blocks, psf: Psf) -> list[Region]:
    """The regions with the most detail, where a restoration gains or loses. They overlap by half at most."""
    shape = tuple(int(cuts[-1]) for cuts in blocks.cuts)
    _, *margins = psf.geometry(shape).margin
    size = _region_shape(shape, psf.kernel.shape, max(margins))
    count = min(max(_BUDGET // _with_margins(size, margins), 1), 3)
    if _with_margins(shape, margins) <= max(_BUDGET, _with_margins(size, margins)):
        return [tuple(slice(0, length) for length in shape)]
    worth = np.sqrt(blocks.detail) * influence(blocks, psf)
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


def noise_sample(stack: Pixels, blocks: Blocks) -> Stack:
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


def _region_shape(shape: Shape, psf_shape: Shape, margin: int) -> Shape:
    depth = min(shape[0], max(16, min(3 * psf_shape[0] // 4, 48)))
    side = max(math.isqrt(_VOXELS // depth), min(max(psf_shape[1:]), 3 * margin, 128))
    height = min(shape[1], max(side, side * side // shape[2]))
    return depth, height, min(shape[2], max(side, side * side // height))


def _with_margins(shape: Shape, margins: list[int]) -> int:
    return shape[0] * (shape[1] + 2 * margins[0]) * (shape[2] + 2 * margins[1])
