"""Where a spot is, how wide it is, and how far it is from symmetric. Positions and widths are in voxels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rltv_fiji.psf.resample import PerAxis, along_axes, box_around, corner, sample_centred, spline_matrix
from rltv_fiji.volume import Stack

FWHM_PER_SIGMA = 2.3548
_FINE = 8  # samples of a profile for each voxel


def fwhm_um(psf: Stack, voxel_size_um: ArrayLike) -> PerAxis:
    """Measure the FWHM in Z, Y and X of a clean kernel; it is NaN where that stays above half its peak."""
    return fwhm(psf, find_peak(psf)) * np.asarray(voxel_size_um, float)


def brightest(stack: Stack) -> PerAxis:
    return np.array(np.unravel_index(np.argmax(stack), stack.shape), float)


def find_peak(stack: Stack) -> PerAxis:
    """Locate the maximum of the interpolated stack next to its brightest voxel."""
    voxel = brightest(stack)
    box = box_around(voxel, (5, 5, 5), stack.shape)
    near = stack[box]
    grids = [
        (middle + np.linspace(-1, 1, 4 * _FINE + 1)).clip(0, size - 1)
        for middle, size in zip(voxel - corner(box), near.shape, strict=True)
    ]
    best = brightest(along_axes(near, list(map(spline_matrix, near.shape, grids)))).astype(int)
    return corner(box) + [grid[index] for grid, index in zip(grids, best, strict=True)]


def profiles(stack: Stack, point: PerAxis) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """Interpolate the lines along Z, Y and X through a point, each as offsets from it and values."""
    lines = []
    for axis, size in enumerate(stack.shape):
        box = box_around(point, np.where(np.arange(3) == axis, size, 4), stack.shape)
        near = stack[box]
        matrices = list(map(spline_matrix, near.shape, point - corner(box)))
        positions = np.arange((size - 1) * _FINE + 1) / _FINE
        matrices[axis] = spline_matrix(size, positions)
        lines.append((positions - point[axis], along_axes(near, matrices).ravel().astype(float)))
    return lines


def fwhm(stack: Stack, peak: PerAxis) -> PerAxis:
    """Measure the FWHM of the interpolated lines through `peak`, or NaN where one stays above half."""
    box = box_around(peak, 3 * rough_fwhm(stack, peak) + 4, stack.shape)
    return np.array([half_widths(*line).sum() for line in profiles(stack[box], peak - corner(box))])


def rough_fwhm(stack: Stack, peak: PerAxis) -> PerAxis:
    """Estimate a finite FWHM without splines. A side that the border cuts off counts as the other does."""
    voxel = np.rint(peak).astype(int)
    widths = np.array(stack.shape, float)
    for axis, size in enumerate(stack.shape):
        line = stack[tuple(slice(None) if other == axis else voxel[other] for other in range(3))]
        halves = half_widths(np.arange(size, dtype=float) - voxel[axis], line.astype(float))
        if np.isfinite(halves).any():
            widths[axis] = 2 * np.nanmean(halves)
    return widths


def half_widths(offsets: NDArray[Any], values: NDArray[Any]) -> NDArray[np.float64]:
    """Return how far to the left and the right a profile first falls to half its value at offset 0."""
    middle = int(np.abs(offsets).argmin())
    half = values[middle] / 2
    widths = np.full(2, np.nan)
    for side, direction in enumerate((-1, 1)):
        where, line = offsets[middle::direction], values[middle::direction]
        if half > 0 and (line < half).any():
            first = int((line < half).argmax())
            widths[side] = abs(np.interp(half, line[[first, first - 1]], where[[first, first - 1]]))
    return widths


def find_centre(stack: Stack, start: PerAxis, widths: PerAxis) -> PerAxis:
    """Find where a Gaussian of these widths best matches the spot, which noise moves less than its peak."""
    sigmas = np.maximum(widths / FWHM_PER_SIGMA, 0.8)
    # A window that the border cuts on one side would push the centre inwards.
    room = np.minimum(start, np.array(stack.shape) - 1 - start)
    sigmas = np.minimum(sigmas, np.maximum(room / 2.5, 0.5))
    box = box_around(start, 4 * sigmas + 1, stack.shape)
    near, centre = stack[box].astype(float), start - corner(box)
    for _ in range(100):
        offsets = [np.arange(size) - middle for size, middle in zip(near.shape, centre, strict=True)]
        windows = [np.exp(-0.5 * (d / sigma) ** 2) for d, sigma in zip(offsets, sigmas, strict=True)]
        moments = along_axes(near, [np.stack([w, w * d]) for w, d in zip(windows, offsets, strict=True)])
        if moments[0, 0, 0] <= 0:
            break
        step = np.array([moments[1, 0, 0], moments[0, 1, 0], moments[0, 0, 1]]) / moments[0, 0, 0]
        centre = (centre + step).clip(0, np.array(near.shape) - 1)
        if np.abs(step).max() < 2e-4:
            break
    return corner(box) + centre


def _core(psf: Stack, reach: float) -> Stack:
    """The PSF within `reach` widths of its centre, as far as it is known on both sides."""
    widths = rough_fwhm(psf, brightest(psf))
    centre = find_centre(psf, brightest(psf), widths)
    room = np.minimum(centre, np.array(psf.shape) - 1 - centre) + 0.5
    return sample_centred(psf, centre, np.minimum(np.ceil(reach * widths), room)).clip(0)


def asymmetry(psf: Stack) -> PerAxis:
    """Return for each axis the share of the light within two widths that the mirror image lacks."""
    core = _core(psf, 2)
    return np.array([np.abs(core - np.flip(core, axis)).sum() / (2 * core.sum()) for axis in range(3)])


def tilt_degrees(psf: Stack, voxel_size_um: ArrayLike) -> NDArray[np.float64]:
    """Return the angles from Z, towards Y and X, of the line through the bright planes' centroids."""
    core = _core(psf, 1.5)
    bright = (core - 0.25 * core.max()).clip(0)
    light = bright.sum(axis=(1, 2))
    planes = np.flatnonzero(light)
    if len(planes) < 2:
        return np.full(2, np.nan)
    dz, dy, dx = np.asarray(voxel_size_um, float)
    slopes = []
    for lines, pixel in ((bright.sum(axis=2), dy), (bright.sum(axis=1), dx)):
        middles = lines[planes] @ np.arange(lines.shape[1]) / light[planes]
        slopes.append(np.polyfit(planes * dz, middles * pixel, 1, w=np.sqrt(light[planes]))[0])
    return np.degrees(np.arctan(slopes))
