"""The CPU's work on one plane between its inverse and its next forward transform, row by row."""

import math
from typing import NamedTuple

import numpy as np

from rltv_fiji.compute import voxel
from rltv_fiji.compute.geometry import Coverage
from rltv_fiji.compute.jit import inlined, lean_kernel
from rltv_fiji.compute.planes import Floats, read_pair, write_pair
from rltv_fiji.compute.voxel import BORDER, ZERO, Levels, Weights

ROWS = 8  # of scratch, each a little longer than a row of the transform


class Box(NamedTuple):
    """Rows and columns of the estimate."""

    top: int
    bottom: int
    left: int
    right: int


@lean_kernel
def compare_plane(
    pairs: Floats, image: Floats, field: Box, counted: Box, levels: Levels, seed: bool, rows: Floats
) -> float:
    """Turn the blurred estimate into its ratio to the image, and return the I-divergence.

    With `seed`, put the image itself there.
    """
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


@lean_kernel
def update_plane(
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
    """Turn the back-projection into the point from which the next iteration starts.

    Return the sums of the estimate's change and of its new values. With `seed`, the back-projection is
    that of the image, and becomes the first estimate.
    """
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
                for x in range(width):
                    values[x] = voxel.rl_excess(values[x], seen[x])
                _penalties(roots, y, weights, values, rows)
                for x in range(width):
                    new = voxel.advance(root[x], values[x], divergence[x], bending[x], weights)
                    iterate = voxel.with_floor(new, values[x], weights)
                    moved[x] = abs(iterate - current[x])
                    values[x] = voxel.extrapolate(new, iterate - current[x], weights.momentum)
                    current[x] = iterate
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
def _penalties(roots: voxel.Planes, y: int, weights: Weights, excess: Floats, rows: Floats) -> None:
    """Rows 3 and 4 get the divergence and the bending. Row 6 carries the y flux from the row before."""
    divergence, bending, flux_y, flux_x = rows[3], rows[4], rows[6], rows[7]
    if weights.tv > 0:
        for x in range(len(excess)):
            along_z, along_y, flux_x[x + 1] = voxel.fluxes(roots[1], roots[2], roots[3], y, x, weights)
            divergence[x] = along_z * weights.per_z + (along_y - flux_y[x]) * weights.per_y
            flux_y[x] = along_y
        for x in range(len(excess)):
            from_below = voxel.fluxes(roots[0], roots[1], roots[2], y, x, weights)[0]
            divergence[x] += flux_x[x + 1] - flux_x[x] - from_below * weights.per_z
    if weights.roughness > 0:
        for x in range(len(excess)):
            bending[x] = voxel.bending(roots, y, x, weights)
    if weights.temperature > 0:
        for x in range(len(excess)):
            root = roots[2][y + BORDER, x + BORDER]
            excess[x] = voxel.with_entropy(excess[x], root * root, weights)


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
