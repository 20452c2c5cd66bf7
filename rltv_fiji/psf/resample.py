"""Cubic-spline sampling of a stack, as one small matrix for each axis."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rltv_fiji.compute.geometry import Region
from rltv_fiji.volume import Stack

PerAxis = NDArray[np.float64]
"""One number for each of Z, Y and X."""

_MARGIN = 4  # repeated edge samples, so that a spline does not dip towards the border
_ROWS = 16


def spline_matrix(size: int, positions: ArrayLike, width: float = 0.0) -> NDArray[np.float64]:
    """Return weights that give a line's mean over `width` around each position, and 0 beyond its ends."""
    positions = np.atleast_1d(np.asarray(positions, float))
    knots = np.arange(-_MARGIN, size + _MARGIN)
    count = min(math.ceil(4 * width) + 1, 64)
    offsets = ((np.arange(count) + 0.5) / count - 0.5) * width
    basis = sum(_b_spline(positions[:, None] + offset - knots) for offset in offsets) / count
    weights = _banded(np.asarray(basis), _coefficients(size))
    inside = np.abs(positions - (size - 1) / 2) <= size / 2 + 1e-6
    # Vanishing weights would make denormal numbers, on which a processor is ten times slower.
    return weights * (inside[:, None] & (np.abs(weights) > 1e-9))


@lru_cache(maxsize=64)
def _coefficients(size: int) -> NDArray[np.floating]:
    """Return the matrix that turns a line's samples into the coefficients of its spline."""
    knots = np.arange(-_MARGIN, size + _MARGIN, dtype=float)
    repeated = np.pad(np.eye(size), ((_MARGIN, _MARGIN), (0, 0)), "edge")
    return np.linalg.solve(_b_spline(knots[:, None] - knots), repeated)


def _b_spline(distance: NDArray[np.floating]) -> NDArray[np.float64]:
    far, near = (2 - np.abs(distance)).clip(0), (1 - np.abs(distance)).clip(0)
    return (far * far * far - 4 * near * near * near) / 6


def along_axes(stack: Stack, matrices: Sequence[NDArray[np.floating]]) -> Stack:
    """Multiply the stack along Z, Y and X by one matrix each."""
    dtype = np.result_type(stack.dtype, np.float32)
    out = stack.astype(dtype, copy=False)
    for axis, matrix in enumerate(matrices):
        out = np.moveaxis(_banded(matrix.astype(dtype), np.moveaxis(out, axis, 1)), 1, axis)
    return np.ascontiguousarray(out)


def _banded(matrix: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    """Compute `matrix @ values` a few rows at a time and only over their band.

    Such small products also stay on one BLAS thread; its pool is ten times slower when the cores are busy.
    """
    out = np.zeros((*values.shape[:-2], len(matrix), values.shape[-1]), values.dtype)
    for start in range(0, len(matrix), _ROWS):
        rows = slice(start, start + _ROWS)
        if (used := np.flatnonzero(matrix[rows].any(axis=0))).size:
            band = slice(used[0], used[-1] + 1)
            out[..., rows, :] = matrix[rows, band] @ values[..., band, :]
    return out


def box_around(centre: ArrayLike, reach: ArrayLike, shape: Sequence[int]) -> Region:
    """Select the voxels within `reach` of the one nearest to `centre`, inside a stack of this shape."""
    middle, half = np.rint(centre).astype(int), np.ceil(reach).astype(int)
    starts, stops = np.maximum(middle - half, 0), np.minimum(middle + half + 1, shape)
    return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))


def corner(box: Region) -> PerAxis:
    return np.array([side.start for side in box], float)


def bounding_box(mask: NDArray[np.bool_]) -> Region:
    lines = (np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1)))
    return tuple(slice(int(line[0]), int(line[-1]) + 1) for line in lines)


def cut_centred(stack: Stack, voxel: ArrayLike, half: ArrayLike) -> Stack:
    """Copy `2 * half + 1` voxels around one voxel. Nothing wraps: beyond the stack it is 0."""
    out = np.zeros(2 * np.asarray(half, int) + 1, stack.dtype)
    source = box_around(voxel, half, stack.shape)
    out[shifted(source, np.asarray(half) - np.rint(voxel))] = stack[source]
    return out


def shifted(box: Region, offset: ArrayLike) -> Region:
    steps = np.asarray(offset).astype(int)
    return tuple(slice(side.start + step, side.stop + step) for side, step in zip(box, steps, strict=True))


def sample_centred(stack: Stack, centre: PerAxis, half: ArrayLike, step: ArrayLike = (1, 1, 1)) -> Stack:
    """Interpolate `2 * half + 1` samples around `centre`, `step` voxels apart.

    A larger pixel gathers light over its area, so y and x get the blur that the stack's own pixels lack.
    Planes are single focus positions at any spacing.
    """
    halves, steps = np.asarray(half, int), np.asarray(step, float)
    widths = np.sqrt((steps**2 - 1).clip(0)) * (0, 1, 1)
    positions = [c + s * np.arange(-h, h + 1) for c, s, h in zip(centre, steps, halves, strict=True)]
    return along_axes(stack, list(map(spline_matrix, stack.shape, positions, widths)))
