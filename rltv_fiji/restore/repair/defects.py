"""Replace hot and dead pixels, alone or in thin streaks. Neither noise nor light from a lens makes them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute.jit import inlined, kernel
from rltv_fiji.restore.noise.detector import Detector
from rltv_fiji.restore.repair.correction import Correction
from rltv_fiji.volume import Pixels, Stack

_DEVIATIONS = 7.0
_LEAST_PHOTONS = 15.0  # from the surroundings; a PMT turns one photon into several photons' worth at times
_SPILL = 0.08  # even a spot one pixel wide at half height gives each side more of its peak than this
_DARK, _DEAD_SPILL = 0.1, 0.35  # of its neighbours' light; of its depth
_LEAST_PSF_SPILL = 0.2  # a well sampled PSF has about 0.4
_FEWEST_PLANES = 5
_CROWD = 1e-3  # outliers in more of a plane than this, and two lines, are the sample or misjudged noise
_BAND_PIXELS = 2**22


@dataclass(frozen=True)
class Defects(Correction):
    places: NDArray[np.int32]  # z, y and x, in columns; z rises
    values: NDArray[np.float32]  # the replacements

    def apply(self, pixels: Stack, corner: Sequence[int]) -> Stack:
        first, last = np.searchsorted(self.places[:, 0], (corner[0], corner[0] + len(pixels)))
        places = self.places[first:last] - corner
        inside = ((places >= 0) & (places < pixels.shape)).all(axis=1)
        if inside.any():
            pixels, values = pixels.copy(), self.values[first:last][inside]
            pixels[tuple(places[inside].T)] = values if pixels.dtype.kind == "f" else values.round()
        return pixels

    def describe(self) -> dict[str, int]:
        return {"hot or dead pixel(s) were replaced by the mean of their neighbours": len(self.values)}


def find_defects(stack: Pixels, detector: Detector, psf: Stack) -> Defects | None:
    """Find the voxels that differ from their neighbours far more, and more abruptly, than light could.

    A faint one, which could be a coarsely sampled spot, counts only if it recurs in half of the planes.
    """
    depth, height, width = stack.shape
    # Rounding to whole grey levels makes steps that no gain explains.
    least = max(detector.gain * _LEAST_PHOTONS, 0.0 if stack.dtype.kind == "f" else 3.0)
    band = max(_BAND_PIXELS // width, 8)
    found = [np.empty((0, 6), np.float32)]
    for z, top in ((z, top) for z in range(depth) for top in range(0, height, band)):
        first = max(top - 2, 0)
        rows = np.array(stack[z : z + 1, first : top + band + 2][0], np.float32, order="C")
        table = np.empty((int(_CROWD * rows.size) + 2 * max(rows.shape), 6), np.float32)
        count = _find(
            rows, top - first, band, float(detector.gain), float(detector.offset), float(least), table
        )
        if count < len(table):
            found.append(table[:count] + np.array([z, first, 0, 0, 0, 0], np.float32))
    z, y, x, values, certain, alone = np.concatenate(found).T
    places = np.stack([z, y, x], axis=1).astype(np.int32)
    _, which, repeats = np.unique(places[:, 1:] @ (width, 1), return_inverse=True, return_counts=True)
    recurring = repeats[which] >= max(_FEWEST_PLANES, depth / 2)
    # Under a narrow PSF a real spot looks hot, but in no more planes than the PSF has, and lines are real.
    kept = (
        recurring | (certain > 0) if _spills(psf) else recurring & (alone > 0) & (repeats[which] > len(psf))
    )
    return Defects(places[kept], values[kept]) if kept.any() else None


def _spills(psf: Stack) -> bool:
    """Whether a point lights a pixel's sides clearly more than its corners, as a hot pixel does not."""
    z, y, x = np.unravel_index(psf.argmax(), psf.shape)
    near = np.pad(psf[z], 1)[y : y + 3, x : x + 3].ravel()
    sides, corners = near[1::2].mean(), near[[0, 2, 6, 8]].mean()
    return bool(sides - corners > _LEAST_PSF_SPILL * (near[4] - sides))


@kernel
def _find(
    plane: Stack, top: int, rows: int, gain: float, offset: float, least: float, found: NDArray[np.float32]
) -> int:
    """Search these rows of a plane, and return how many rows of `found` were filled.

    Each holds 0, y, x, the replacement, whether this plane alone proves it, and whether it is in no streak.
    """
    height, width = plane.shape
    count = 0
    if min(height, width) < 5:
        return 0
    for y in range(top, min(top + rows, height)):
        for x in range(width):
            value, narrow, certain, total = plane[y, x], 0, False, 0.0
            inner_x, inner_y = 2 <= x < width - 2, 2 <= y < height - 2
            for dy, dx in ((0, 1), (1, 0)):
                if not (inner_y if dy else inner_x) and (inner_x or inner_y):
                    continue  # across the image's edge, a slope would pass for a spike
                first, second = _pair(plane, y, x, dy, dx)
                near = (first + second) / 2
                excess, variance = abs(value - near), gain * max(near - offset, gain)
                if excess <= least or (excess - least) ** 2 <= _DEVIATIONS**2 * variance:
                    continue
                # Light fades from a spot over several pixels; beside a defect they differ only by noise.
                far, doubt = _pair(plane, y, x, 2 * dy, 2 * dx), 3 * np.sqrt(variance)
                spill = max(abs(near - (far[0] + far[1]) / 2), abs(first - second) / 2)
                # A dip must be as dark as no light, or it may be the gap between two objects.
                dead = value - offset < _DARK * (near - offset) and spill < _DEAD_SPILL * excess
                if dead or (value > near and spill < min(doubt + 0.01 * excess, 2 * _SPILL * excess)):
                    narrow, total = narrow + 1, total + near
                    certain |= dead or spill + doubt < _SPILL * excess
            if narrow >= (1 if inner_x or inner_y else 2) and count < len(found):
                found[count, 0], found[count, 1], found[count, 2], found[count, 3] = 0, y, x, total / narrow
                found[count, 4], found[count, 5] = certain, narrow == 2
                count += 1
    return count


@inlined
def _pair(plane: Stack, y: int, x: int, dy: int, dx: int) -> tuple[float, float]:
    """The pixels at this distance on either side. One that lies outside is replaced by the other."""
    before, after = y >= dy and x >= dx, y + dy < plane.shape[0] and x + dx < plane.shape[1]
    first = plane[y - dy, x - dx] if before else plane[y + dy, x + dx]
    return first, plane[y + dy, x + dx] if after else first
