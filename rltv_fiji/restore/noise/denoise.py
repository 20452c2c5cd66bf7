"""Wavelet denoising with soft thresholds chosen by Stein's unbiased risk estimate (SURE).

Coarse scales are cleaned first. The cleaned approximation then gives each finer coefficient its photon noise,
and sorts the coefficients by how much structure is near; each class of each band has its own threshold.
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute.jit import kernel
from rltv_fiji.compute.threads import map_threads
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.noise.detector import Detector, estimate_detector
from rltv_fiji.restore.noise.wavelets import transform
from rltv_fiji.volume import Stack

_LEVELS = 4
_SHORTEST_AXIS = 4
# Each bit shifts one level. Every axis is shifted in half of the passes at every level.
_SHIFTS = ((0, 0, 0), (5, 15, 10), (10, 5, 15), (15, 10, 5), (3, 6, 12), (12, 9, 3))
_CLASSES = 10
_MARGIN = 1.1  # on the noise level: too low a figure costs SURE much, and too high a one little
_BINS, _BINS_PER_SIGMA = 96, 16  # thresholds reach 6 standard deviations
_LEAST_PHOTONS = 0.25  # added to a coefficient's count, since a few photons have longer tails than a Gaussian


def denoise_stack(
    stack: Stack, detector: Detector | None = None, threads: int | None = None, monitor: Monitor | None = None
) -> Stack:
    """A float32 stack with the same total, and no value below the input's least."""
    low, high = float(stack.min()), float(stack.max())
    if not math.isfinite(high - low):
        raise InputError("The image holds values that are not finite (NaN or infinity); replace them first.")
    detector = detector or estimate_detector(stack)
    if low == high or not detector.measured:
        return stack.astype(np.float32)
    photons = np.ascontiguousarray(Detector(detector.gain, low).photons(stack))
    dark = (low - detector.offset) / detector.gain  # kept apart, since it may dwarf the signal
    result = np.zeros(stack.shape, np.float32)
    for done, shifts in enumerate(_SHIFTS, 1):
        result += _clean(photons, (0, 0, 0), stack.shape, shifts, dark, detector, threads)
        if monitor:
            monitor.progress(done / len(_SHIFTS), "Denoising")
    np.maximum(result, 0, out=result)
    result *= np.float32(detector.gain * photons.sum(dtype="f8") / max(result.sum(dtype="f8"), 1e-30))
    result += np.float32(low)
    return result


def _clean(
    array: Stack,
    depths: tuple[int, ...],
    shape: tuple[int, ...],
    shifts: tuple[int, ...],
    dark: float,
    detector: Detector,
    threads: int | None,
) -> Stack:
    """Denoise the approximation left after halving each axis of a stack of `shape` `depths` times."""
    axes = [a for a in range(3) if shape[a] >> depths[a] >= _SHORTEST_AXIS and depths[a] < _LEVELS]
    if not axes:
        return array
    pairs = {axis: transform(array.shape[axis], shifts[axis] >> depths[axis] & 1) for axis in axes}
    for axis in axes:
        array = pairs[axis][0].apply(array, axis, threads)
    depths = tuple(depth + (axis in axes) for axis, depth in enumerate(depths))
    size = [length // 2 if axis in axes else length for axis, length in enumerate(array.shape)]
    smooth = np.ascontiguousarray(array[: size[0], : size[1], : size[2]])
    smooth = _clean(smooth, depths, shape, shifts, dark, detector, threads)
    array[: size[0], : size[1], : size[2]] = smooth

    sigma, classes, voxels = np.empty_like(smooth), np.empty(size, np.uint8), 2 ** sum(depths)
    constants = np.array([voxels**-0.5, dark, _LEAST_PHOTONS / voxels], np.float32)
    planes = np.array_split(np.arange(size[0]), min(size[0], 1 + smooth.size // 200_000))
    map_threads(lambda z: _describe(smooth, constants, sigma, classes, z[0], z[-1] + 1), planes, threads)

    def shrink(band: tuple[int, ...]) -> None:
        scale = _MARGIN * math.prod(map(_band_variance, detector.correlation, depths, band)) ** 0.5
        _shrink(array, np.multiply(band, size), sigma, np.float32(scale), classes)

    bands = list(itertools.product(*((0, 1) if axis in axes else (0,) for axis in range(3))))[1:]
    map_threads(shrink, bands, threads if array.size > 200_000 else 1)
    for axis in reversed(axes):
        array = pairs[axis][1].apply(array, axis, threads)
    return array


def _band_variance(correlation: float, depth: int, detail: int) -> float:
    """The mean over a band's frequencies of the spectrum of noise that is correlated between neighbours."""
    width = math.pi / 2**depth
    mean_cosine = (math.sin((detail + 1) * width) - math.sin(detail * width)) / width
    return max(1 + 2 * correlation * mean_cosine, 0.1)


@kernel
def _describe(smooth: Stack, constants: Stack, sigma: Stack, classes: Stack, start: int, stop: int) -> None:
    """Each place's noise, and its class: the octave of the differences around it, in units of that noise."""
    per_voxel, dark, least = constants[0], constants[1], constants[2]
    depth, height, width = smooth.shape
    for z in range(start, stop):
        for y in range(height):
            row = smooth[z, y]
            above, below = smooth[max(z - 1, 0), y], smooth[min(z + 1, depth - 1), y]
            north, south = smooth[z, max(y - 1, 0)], smooth[z, min(y + 1, height - 1)]
            for x in range(width):
                here, west, east = row[x], row[max(x - 1, 0)], row[min(x + 1, width - 1)]
                around = above[x] + below[x] + north[x] + south[x] + west + east
                level = np.float32(0.7) * here + np.float32(0.05) * around
                variance = max(level * per_voxel + dark, np.float32(0)) + least
                change = (above[x] - here) ** 2 + (below[x] - here) ** 2 + (north[x] - here) ** 2
                change += (south[x] - here) ** 2 + (west - here) ** 2 + (east - here) ** 2
                octave, bound = 0, np.float32(0.3) * variance
                for _ in range(_CLASSES - 1):
                    octave += change > bound
                    bound *= np.float32(2.5)
                sigma[z, y, x], classes[z, y, x] = np.sqrt(variance), octave


@kernel
def _shrink(array: Stack, corner: NDArray[np.intp], sigma: Stack, scale: np.float32, classes: Stack) -> None:
    """Soft-threshold in place the band of `array` that starts at `corner`."""
    depth, height, width = sigma.shape
    counts = np.zeros((_CLASSES, _BINS + 1))
    step, per_bin = 1 + sigma.size // 1_000_000, np.float32(_BINS_PER_SIGMA / scale)
    for z in range(depth):
        for y in range(z % step, height, step):
            row, noise, kind = array[corner[0] + z, corner[1] + y, corner[2] :], sigma[z, y], classes[z, y]
            for x in range(width):
                counts[kind[x], np.uint32(min(abs(row[x]) * per_bin / noise[x], np.float32(_BINS)))] += 1
    thresholds = np.empty(_CLASSES, np.float32)
    for k in range(_CLASSES):
        thresholds[k] = scale * sure_threshold(counts[k])
    for z in range(depth):
        for y in range(height):
            row, noise, kind = array[corner[0] + z, corner[1] + y, corner[2] :], sigma[z, y], classes[z, y]
            for x in range(width):
                limit = thresholds[kind[x]] * noise[x]
                row[x] -= min(max(row[x], -limit), limit)


@kernel
def sure_threshold(counts: NDArray[np.float64]) -> float:
    """The t with the least SURE(t) = Σ min(c², t²) − 2·#{|c| ≤ t}, from a histogram of |c| in units of noise.

    As in SureShrink, coefficients with no more energy than noise would have get the highest threshold.
    """
    total = counts.sum()
    below, energy, best, least_risk = 0.0, 0.0, 0.0, 0.0
    for index in range(_BINS):
        below += counts[index]
        energy += counts[index] * ((index + 0.5) / _BINS_PER_SIGMA) ** 2
        threshold = (index + 1) / _BINS_PER_SIGMA
        risk = energy + (total - below) * threshold**2 - 2 * below
        if risk < least_risk:
            best, least_risk = threshold, risk
    if energy + (total - below) * threshold**2 <= total + 2 * np.sqrt(2 * total):
        return min(np.sqrt(2 * np.log(total + 2)), threshold)
    return best
