"""Replace single bright pixels that neither noise nor any spot seen through a lens could make."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute.jit import kernel
from rltv_fiji.compute.threads import map_threads
from rltv_fiji.restore.noise.detector import Detector
from rltv_fiji.restore.repair.correction import Correction
from rltv_fiji.volume import Stack

_DEVIATIONS = 7.0
_LEAST_PHOTONS = 15.0  # above the surroundings; a PMT turns one photon into several photons' worth at times
_SPILL = 0.08  # even a spot one pixel wide at half height gives each side more of its peak than this
_LEAST_PSF_SPILL = 0.2  # a well sampled PSF has about 0.4
_FEWEST_PLANES = 5
_CROWD = 1e-3  # outliers in more than this share of the voxels are the sample, or a misjudged noise level


@dataclass(frozen=True)
class HotPixels(Correction):
    detector: Detector
    psf: Stack
    threads: int | None

    def apply(self, pixels: Stack, corner: Sequence[int]) -> Stack:
        return repair_hot_pixels(pixels, self.detector, self.psf, self.threads)[0]


def repair_hot_pixels(
    stack: Stack, detector: Detector, psf: Stack, threads: int | None = None
) -> tuple[Stack, int]:
    """The stack with each hot voxel set to the mean of its neighbours in the plane, and their number.

    A fainter one, which could be a coarsely sampled spot, counts only if it recurs in half of the planes.
    """
    if not detector.reliable:
        return stack, 0
    room = int(_CROWD * stack.size / len(stack)) + 8

    def find(z: int) -> NDArray[np.float64]:
        found = np.empty((4 * room, 3))
        plane = np.array(stack[z], np.float32, order="C")  # so that one compiled kernel serves every image
        return found[: _find(plane, float(detector.gain), float(detector.offset), found)].copy()

    planes = map_threads(find, range(len(stack)), threads)
    z = np.repeat(np.arange(len(stack)), [len(found) for found in planes])
    place, value, certain = np.concatenate(planes).T
    _, which, repeats = np.unique(place, return_inverse=True, return_counts=True)
    recurring = repeats[which] >= max(_FEWEST_PLANES, len(stack) / 2)
    # Under a narrow PSF a real spot looks hot, but in no more planes than the PSF has.
    hot = recurring | (certain > 0) if _spills(psf) else recurring & (repeats[which] > len(psf))
    if not 0 < hot.sum() <= 2 * room * len(stack):
        return stack, 0
    repaired = stack.copy()
    y, x = np.divmod(place[hot].astype(int), stack.shape[2])
    repaired[z[hot], y, x] = value[hot] if stack.dtype.kind == "f" else value[hot].round()
    return repaired, int(hot.sum())


def _spills(psf: Stack) -> bool:
    """Whether a point lights a pixel's sides clearly more than its corners, as a hot pixel does not."""
    z, y, x = np.unravel_index(psf.argmax(), psf.shape)
    near = np.pad(psf[z], 1)[y : y + 3, x : x + 3].ravel()
    sides, corners = near[1::2].mean(), near[[0, 2, 6, 8]].mean()
    return bool(sides - corners > _LEAST_PSF_SPILL * (near[4] - sides))


@kernel
def _find(plane: Stack, gain: float, offset: float, found: NDArray[np.float64]) -> int:
    """Fill rows of `found` with the place, the replacement, and 1 if this plane alone proves it hot."""
    height, width = plane.shape
    least, count = gain * _LEAST_PHOTONS, 0
    if min(height, width) < 5:
        return 0
    for y in range(height):
        up, down = abs(y - 1), y + 1 if y + 1 < height else y - 1
        for x in range(width):
            value = np.float64(plane[y, x])
            if value - plane[up, x] <= least:
                continue
            left, right = abs(x - 1), x + 1 if x + 1 < width else x - 1
            north, south = np.float64(plane[up, x]), np.float64(plane[down, x])
            west, east = np.float64(plane[y, left]), np.float64(plane[y, right])
            sides = (north + south + west + east) / 4
            excess, variance = value - sides, gain * max(sides - offset, gain)
            if not (
                excess > least + _DEVIATIONS * np.sqrt(variance) and value > max(north, south, west, east)
            ):
                continue
            corners = (np.float64(plane[up, left]) + plane[up, right]) / 4
            corners += (np.float64(plane[down, left]) + plane[down, right]) / 4
            # A spot's sides stand above its corners; a hot pixel's differ only by noise.
            spill, doubt = sides - corners, 3 * np.sqrt(variance / 2)
            if spill < min(doubt + 0.01 * excess, 2 * _SPILL * excess) and count < len(found):
                found[count, 0], found[count, 1] = y * width + x, (sides + corners) / 2
                found[count, 2] = spill + doubt < _SPILL * excess
                count += 1
    return count
