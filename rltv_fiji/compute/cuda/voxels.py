"""What one GPU thread does between the transforms.

Thread (x, y, slab) takes one pixel through `SLAB` planes. No thread waits for another or writes what another
touches, so the sums come out the same in every run, and the CPU can run these functions in any order.
"""

import math
from typing import Any

from rltv_fiji.compute import voxel
from rltv_fiji.compute.geometry import Box
from rltv_fiji.compute.jit import inlined
from rltv_fiji.compute.voxel import BORDER, ZERO, Levels, Real, Weights, f32

Array = Any  # on the card
Thread = tuple[int, int, int]

SLAB = 16
_BLOCK = (32, 8, 1)
_FEWEST_BLOCKS = 128  # Numba warns of a smaller grid
CHANGE, TOTAL, DIVERGENCE = range(3)  # the first index of `sums[which, slab, y, x]`


@inlined
def compare(
    thread: Thread,
    planes: Array,
    image: Array,
    sums: Array,
    field: Box,
    counted: Box,
    levels: Levels,
    seed: bool,
) -> None:
    """Turn the blurred estimate into its ratio to the image. With `seed`, put the image itself there.

    The field's planes come first in `planes`; the boxes are in the estimate's coordinates.
    """
    x, y, slab = coordinates(thread)
    if x >= planes.shape[2] or y >= planes.shape[1]:
        return
    divergence = ZERO
    for n in range(_planes_in(slab, len(image))):
        z = _plane(slab, n)
        value = misfit = ZERO
        if _holds(field, z + field.front, y, x):
            value = voxel.light(image[z, natural(y - field.top), natural(x - field.left)], levels)
            if not seed:
                value, misfit = voxel.compare(value, planes[z, y, x], levels.background)
        planes[z, y, x] = value
        if _holds(counted, z + field.front, y, x):
            divergence += misfit
    sums[DIVERGENCE, slab, y, x] = divergence


@inlined
def update(
    thread: Thread,
    planes: Array,
    estimate: Array,
    roots: Array,
    next_roots: Array,
    coverage: Array,
    row_of: Array,
    column_of: Array,
    sums: Array,
    counted: Box,
    weights: Weights,
    levels: Levels,
    seed: bool,
) -> None:
    """Turn the back-projection into the point from which the next iteration starts.

    With `seed`, the back-projection is that of the image, and becomes the first estimate.
    """
    x, y, slab = coordinates(thread)
    depth, height, width = estimate.shape
    if x >= planes.shape[2] or y >= planes.shape[1]:
        return
    if x >= width or y >= height:
        for n in range(_planes_in(slab, depth)):
            z = _plane(slab, n)
            planes[z, y, x] = ZERO
        return
    change = total = ZERO
    row, column = natural(row_of[y]), natural(column_of[x])
    for n in range(_planes_in(slab, depth)):
        z = _plane(slab, n)
        projected, seen, old = planes[z, y, x], coverage[z, row, column], estimate[z, y, x]
        if seed:
            new = old = ahead = voxel.first_estimate(projected, seen, levels)
        else:
            root = roots[z + BORDER, y + BORDER, x + BORDER]
            divergence, bending = _penalties(roots, z, y, x, weights)
            new, ahead = voxel.update(projected, seen, root, old, divergence, bending, weights)
        estimate[z, y, x], planes[z, y, x] = new, ahead
        next_roots[z + BORDER, y + BORDER, x + BORDER] = math.sqrt(ahead)
        if _holds(counted, z, y, x):
            change += abs(new - old)
            total += new
        if not math.isfinite(projected):  # the card's max() drops a NaN, and the loop must see it
            change = f32(math.inf)
    sums[CHANGE, slab, y, x], sums[TOTAL, slab, y, x] = change, total


@inlined
def mirror(thread: Thread, roots: Array, plane_of: Array, row_of: Array, column_of: Array) -> None:
    """Fill the border of `roots`. The tables give each index the inner one that it mirrors."""
    x, y, slab = coordinates(thread)
    if x >= roots.shape[2] or y >= roots.shape[1]:
        return
    row, column = natural(row_of[y]), natural(column_of[x])
    if row != y or column != x:
        for n in range(_planes_in(slab, len(roots))):
            z = _plane(slab, n)
            roots[z, y, x] = roots[natural(plane_of[z]), row, column]
    elif slab == 0:
        for n in range(BORDER):
            for z in (n, natural(len(roots) - 1 - n)):
                roots[z, y, x] = roots[natural(plane_of[z]), y, x]


@inlined
def fold(thread: Thread, many: Array, few: Array) -> None:
    """Shorten each row of partial sums."""
    column, row, _ = coordinates(thread)
    if column >= few.shape[1] or row >= len(few):
        return
    total = ZERO
    for index in range(column, many.shape[1], few.shape[1]):
        total += many[row, natural(index)]
    few[row, column] = total


@inlined
def _penalties(roots: Array, z: int, y: int, x: int, weights: Weights) -> tuple[Real, Real]:
    far_below, below, plane, above = roots[z], roots[z + 1], roots[z + 2], roots[z + 3]
    divergence = bending = ZERO
    if weights.tv > ZERO:
        along_z, along_y, along_x = voxel.fluxes(below, plane, above, y, x, weights)
        along_z -= voxel.fluxes(far_below, below, plane, y, x, weights)[0]
        along_y -= voxel.fluxes(below, plane, above, y - 1, x, weights)[1]
        along_x -= voxel.fluxes(below, plane, above, y, x - 1, weights)[2]
        divergence = along_z * weights.per_z + along_y * weights.per_y + along_x
    if weights.roughness > ZERO:
        bending = voxel.bending((far_below, below, plane, above, roots[z + 4]), y, x, weights)
    return divergence, bending


@inlined
def natural(index: int) -> int:
    """The same index, now known not to be negative. Allowing for one that is doubles a kernel's registers."""
    return index & 0x7FFFFFFF


@inlined
def coordinates(thread: Thread) -> Thread:
    return natural(thread[0]), natural(thread[1]), natural(thread[2])


@inlined
def _planes_in(slab: int, depth: int) -> int:
    return min(SLAB, depth - slab * SLAB)


@inlined
def _plane(slab: int, n: int) -> int:
    return natural(slab * SLAB + n)


@inlined
def _holds(box: Box, z: int, y: int, x: int) -> bool:
    return (box.front <= z < box.back) & (box.top <= y < box.bottom) & (box.left <= x < box.right)


def launch_shape(threads: Thread) -> tuple[Thread, Thread]:
    """The grid and its block."""
    x, y, z = (-(-count // size) for count, size in zip(threads, _BLOCK, strict=True))
    return (max(x, -(-_FEWEST_BLOCKS // (y * z))), y, z), _BLOCK
