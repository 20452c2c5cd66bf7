"""The CPU's work on a slab between its inverse and its next forward transform, row by row.

Rows are worked in whole vectors, since a remainder costs as much as several. What lies past a row's end is
never counted or transformed.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute import voxel
from rltv_fiji.compute.geometry import Box, Coverage
from rltv_fiji.compute.jit import inlined, lean_kernel
from rltv_fiji.compute.planes import read_pair, write_pair
from rltv_fiji.compute.rows import Floats
from rltv_fiji.compute.voxel import BORDER, ONE, ZERO, Levels, Weights

# The rows of scratch, each a little longer than a row of the transform. The first two hold a pair of rows.
_SEEN, _DIVERGENCE, _BENDING, _FLUX_Y, _FLUX_X, _CHANGES, _TOTALS, ROWS = range(2, 10)


@lean_kernel
def compare_slab(
    pairs: Floats,
    first: int,
    image: Floats,
    field: Box,
    counted: Box,
    levels: Levels,
    seed: bool,
    rows: Floats,
) -> float:
    """Turn the blurred estimate, from plane `first` on, into its ratio to the image. Return the I-divergence.

    With `seed`, put the image itself there.
    """
    divergence = 0.0
    for n in range(len(pairs)):
        of_plane = _compare_plane(pairs[n], image[n], field, counted, levels, seed, rows)
        divergence += of_plane if counted.front <= first + n < counted.back else 0.0
    return divergence


@lean_kernel
def update_slab(
    pairs: Floats,
    first: int,
    estimate: Floats,
    roots: Floats,
    read: NDArray[np.intp],
    written: NDArray[np.intp],
    coverage: Coverage,
    counted: Box,
    weights: Weights,
    levels: Levels,
    seed: bool,
    rows: Floats,
) -> tuple[float, float]:
    """Turn the back-projection, from plane `first` on, into the point from which the next iteration starts.

    `read` names the planes of `roots` from two before the slab to two after it, and `written` the slab's new
    ones. Return the sums of the estimate's change and of its new values. With `seed`, the back-projection is
    that of the image, and becomes the first estimate.
    """
    change = total = 0.0
    for n in range(len(pairs)):
        z = first + n
        around = (
            roots[read[n]],
            roots[read[n + 1]],
            roots[read[n + 2]],
            roots[read[n + 3]],
            roots[read[n + 4]],
        )
        sums = _update_plane(
            pairs[n],
            around,
            estimate[z],
            roots[written[n]],
            coverage,
            z,
            counted,
            weights,
            levels,
            seed,
            rows,
        )
        if counted.front <= z < counted.back:
            change, total = change + sums[0], total + sums[1]
    return change, total


@inlined
def _compare_plane(
    pairs: Floats, image: Floats, field: Box, counted: Box, levels: Levels, seed: bool, rows: Floats
) -> float:
    misfits = rows[_TOTALS]
    _clear(misfits, 0, len(misfits))
    for j in range(len(pairs)):
        read_pair(pairs[j], rows[0], rows[1])
        for y in range(2 * j, 2 * j + 2):
            row = rows[y - 2 * j]
            if not field.top <= y < field.bottom:
                _clear(row, 0, len(row))
                continue
            recorded, values = image[y - field.top], row[field.left :]
            counts = ONE if counted.top <= y < counted.bottom else ZERO
            if seed:
                for x in range(len(recorded)):
                    values[x] = voxel.light(recorded[x], levels)
            else:
                for x in range(len(recorded)):
                    light = voxel.light(recorded[x], levels)
                    values[x], misfit = voxel.compare(light, values[x], levels.background)
                    misfits[x] += counts * misfit
            _clear(row, 0, field.left)
            _clear(row, field.right, len(row))
        write_pair(rows[0], rows[1], pairs[j])
    return _sum(misfits[counted.left - field.left : counted.right - field.left])


@inlined
def _update_plane(
    pairs: Floats,
    roots: voxel.Planes,
    estimate: Floats,
    next_roots: Floats,
    coverage: Coverage,
    z: int,
    counted: Box,
    weights: Weights,
    levels: Levels,
    seed: bool,
    rows: Floats,
) -> tuple[float, float]:
    (height, padded), width = estimate.shape, len(coverage.column_of)
    seen, divergence, bending = rows[_SEEN], rows[_DIVERGENCE], rows[_BENDING]
    changes, totals = rows[_CHANGES], rows[_TOTALS]
    for row in rows:
        _clear(row, 0, len(row))
    for j in range(len(pairs)):
        read_pair(pairs[j], rows[0], rows[1])
        for y in range(2 * j, 2 * j + 2):
            values = rows[y - 2 * j]
            _clear(values, width if y < height else 0, len(values))
            if y >= height:
                continue
            current, root, next_root = estimate[y], roots[2][y + BORDER], next_roots[y + BORDER]
            counts = ONE if counted.top <= y < counted.bottom else ZERO
            if y == 0 or coverage.row_of[y] != coverage.row_of[y - 1]:
                table = coverage.table[z, coverage.row_of[y]]
                for x in range(width):
                    seen[x] = table[np.uintp(coverage.column_of[x])]
            if seed:
                for x in range(padded):
                    current[x] = values[x] = first = voxel.first_estimate(values[x], seen[x], levels)
                    next_root[x + BORDER] = math.sqrt(first)
                    totals[x] += counts * first
            else:
                _penalties(roots, y, padded, weights, rows)
                for x in range(padded):
                    old = current[x]
                    new, ahead = voxel.update(
                        values[x], seen[x], root[x + BORDER], old, divergence[x], bending[x], weights
                    )
                    current[x], values[x], next_root[x + BORDER] = new, ahead, math.sqrt(ahead)
                    changes[x] += counts * abs(new - old)
                    totals[x] += counts * new
            _clear(values, width, padded)
            for x in range(BORDER):
                next_root[BORDER - 1 - x] = next_root[BORDER + x]
                next_root[width + BORDER + x] = next_root[width + BORDER - 1 - x]
        write_pair(rows[0], rows[1], pairs[j])
    for y in range(BORDER):
        for x in range(next_roots.shape[1]):
            next_roots[BORDER - 1 - y, x] = next_roots[BORDER + y, x]
            next_roots[height + BORDER + y, x] = next_roots[height + BORDER - 1 - y, x]
    return _sum(changes[counted.left : counted.right]), _sum(totals[counted.left : counted.right])


@inlined
def _penalties(roots: voxel.Planes, y: int, width: int, weights: Weights, rows: Floats) -> None:
    """The y flux is carried over from the row before."""
    divergence, bending, flux_y, flux_x = rows[_DIVERGENCE], rows[_BENDING], rows[_FLUX_Y], rows[_FLUX_X]
    if weights.tv > 0:
        for x in range(width):
            along_z, along_y, flux_x[x + 1] = voxel.fluxes(roots[1], roots[2], roots[3], y, x, weights)
            divergence[x] = along_z * weights.per_z + (along_y - flux_y[x]) * weights.per_y
            flux_y[x] = along_y
        for x in range(width):
            from_below = voxel.fluxes(roots[0], roots[1], roots[2], y, x, weights)[0]
            divergence[x] += flux_x[x + 1] - flux_x[x] - from_below * weights.per_z
    if weights.roughness > 0:
        for x in range(width):
            bending[x] = voxel.bending(roots, y, x, weights)


@inlined
def _clear(row: Floats, first: int, last: int) -> None:
    for x in range(np.uintp(first), np.uintp(last)):
        row[x] = 0


@inlined
def _sum(values: Floats) -> float:
    total = 0.0
    for x in range(len(values)):
        total += values[x]
    return total
