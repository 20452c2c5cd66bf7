"""The CPU's work on a slab between its inverse and its next forward transform, row by row."""

import math

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute import voxel
from rltv_fiji.compute.geometry import Box, Coverage
from rltv_fiji.compute.jit import inlined, lean_kernel
from rltv_fiji.compute.planes import read_pair, write_pair
from rltv_fiji.compute.rows import Floats
from rltv_fiji.compute.voxel import BORDER, ZERO, Levels, Weights

ROWS = 8  # of scratch, each a little longer than a row of the transform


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
    length, misfit, divergence = rows.shape[1] - BORDER, rows[2], 0.0
    for j in range(len(pairs)):
        read_pair(pairs[j], rows[0, :length], rows[1, :length])
        for y in range(2 * j, 2 * j + 2):
            row = rows[y - 2 * j, :length]
            if not field.top <= y < field.bottom:
                row[:] = 0
                continue
            recorded, values = image[y - field.top], row[field.left : field.right]
            if seed:
                for x in range(len(values)):
                    values[x] = voxel.light(recorded[x], levels)
            else:
                for x in range(len(values)):
                    light = voxel.light(recorded[x], levels)
                    values[x], misfit[x] = voxel.compare(light, values[x], levels.background)
            row[: field.left] = 0
            row[field.right :] = 0
            if counted.top <= y < counted.bottom:
                divergence += _sum(misfit[counted.left - field.left : counted.right - field.left])
        write_pair(rows[0, :length], rows[1, :length], pairs[j])
    return divergence


@inlined
def _update_plane(
    pairs: Floats,
    roots: tuple[Floats, Floats, Floats, Floats, Floats],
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
    (height, width), length = estimate.shape, rows.shape[1] - BORDER
    seen, divergence, bending, moved = rows[2, :width], rows[3, :width], rows[4, :width], rows[5, :width]
    rows[3:] = 0
    change = total = 0.0
    for j in range(len(pairs)):
        read_pair(pairs[j], rows[0, :length], rows[1, :length])
        for y in range(2 * j, 2 * j + 2):
            rows[y - 2 * j, width if y < height else 0 :] = 0
            if y >= height:
                continue
            values, current, root = rows[y - 2 * j, :width], estimate[y], roots[2][y + BORDER, BORDER:]
            if y == 0 or coverage.row_of[y] != coverage.row_of[y - 1]:
                for x in range(width):
                    seen[x] = coverage.table[z, coverage.row_of[y], coverage.column_of[x]]
            if seed:
                for x in range(width):
                    current[x] = values[x] = voxel.first_estimate(values[x], seen[x], levels)
            else:
                _penalties(roots, y, width, weights, rows)
                for x in range(width):
                    old = current[x]
                    new, values[x] = voxel.update(
                        values[x], seen[x], root[x], old, divergence[x], bending[x], weights
                    )
                    current[x], moved[x] = new, abs(new - old)
            _store_roots(values, next_roots[y + BORDER])
            if counted.top <= y < counted.bottom:
                change += _sum(moved[counted.left : counted.right])
                total += _sum(current[counted.left : counted.right])
        write_pair(rows[0, :length], rows[1, :length], pairs[j])
    for y in range(BORDER):
        for x in range(width + 2 * BORDER):
            next_roots[BORDER - 1 - y, x] = next_roots[BORDER + y, x]
            next_roots[height + BORDER + y, x] = next_roots[height + BORDER - 1 - y, x]
    return change, total


@inlined
def _penalties(roots: voxel.Planes, y: int, width: int, weights: Weights, rows: Floats) -> None:
    """Rows 3 and 4 get the divergence and the bending. Row 6 carries the y flux from the row before."""
    divergence, bending, flux_y, flux_x = rows[3], rows[4], rows[6], rows[7]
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
def _store_roots(values: Floats, row: Floats) -> None:
    width = len(values)
    for x in range(width):
        row[x + BORDER] = math.sqrt(values[x])
    for x in range(BORDER):
        row[BORDER - 1 - x] = row[BORDER + x]
        row[width + BORDER + x] = row[width + BORDER - 1 - x]


@inlined
def _sum(values: Floats) -> np.float32:
    total = ZERO
    for x in range(len(values)):
        total += values[x]
    return total
