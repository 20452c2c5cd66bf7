"""Tell a recorded PSF's background and noise from its own faint light, and remove them.

A widefield PSF has real light at its borders, so the border is no measure of background. Every true PSF
is nearly black somewhere, though: its darkest part is what shows an offset.
"""

from dataclasses import dataclass

import numpy as np

from rltv_fiji.psf.measure import brightest, rough_fwhm
from rltv_fiji.psf.resample import Vector, box_around
from rltv_fiji.volume import Stack

_NEGLIGIBLE = 0.01  # of the PSF's light
_DARKEST = 0.04  # of its voxels
_FEWEST_VOXELS = 200  # a smaller PSF has no room for a background to show


@dataclass(frozen=True)
class Background:
    level: Stack  # one value for each plane, shaped (Z, 1, 1)
    noise: float  # standard deviation of one voxel
    white: bool = False  # whether that noise is independent from voxel to voxel


def smoothed(stack: Stack, sigma: float | Vector = 1.0) -> Stack:
    from scipy import ndimage

    sigmas = np.where(np.array(stack.shape) > 1, sigma, 0)
    return ndimage.gaussian_filter(stack, sigmas, output=np.float32, truncate=3.0)


def find_background(psf: Stack) -> Background | None:
    """None for a clean PSF."""
    if psf.size < _FEWEST_VOXELS:
        return None
    if _is_computed(psf):
        found = Background(np.full((len(psf), 1, 1), psf.min()), 0.0)
    else:
        found = estimate_background(psf)
    level, peak = float(found.level.mean()), float(psf.max())
    if max(abs(level), 0.4 * found.noise) * psf.size < _NEGLIGIBLE * np.abs(psf).sum(dtype=float):
        return None  # 0.4 sigma is the mean of noise whose negative half is cut away
    if found.white:
        return found
    # Without noise, only a plateau tells an offset from tails that the border cut.
    rise = float(np.quantile(psf - found.level, 0.25))
    return found if level < 0 or rise < min(0.3 * level, 0.01 * (peak - level)) else None


def _is_computed(psf: Stack) -> bool:
    """No recording equals its own mirror image."""
    peak = brightest(psf)
    room = np.minimum(peak, np.array(psf.shape) - 1 - peak)
    around = psf[box_around(peak, room, psf.shape)]
    mirrors = [(whole, np.flip(whole, axis)) for whole in (psf, around) for axis in (1, 2)]
    return any(min(a.shape[1:]) > 2 and np.allclose(a, b, rtol=1e-5, atol=0) for a, b in mirrors)


def estimate_background(stack: Stack, peak: Vector | None = None) -> Background:
    """The level and the noise of the darkest part of a recording of one spot."""
    from scipy import ndimage

    # Half of the voxels choose the place and the others are measured, or the choice would favour low noise.
    z, y, x = np.ogrid[: stack.shape[0], : stack.shape[1], : stack.shape[2]]
    measured = (z + y + x) % 2 == 1
    window = np.clip(np.array(stack.shape) // 12 * 2 + 1, 3, (5, 11, 11))
    share = ndimage.uniform_filter((~measured).astype(np.float32), window)
    local = ndimage.uniform_filter(np.where(measured, 0, stack).astype(np.float32), window) / share
    dark = measured & (local <= np.quantile(local[measured], max(_DARKEST, min(60 / stack.size, 0.3))))
    values = stack[dark].astype(float)
    values = values[np.abs(values - values.mean()) <= 6 * values.std()]  # hot pixels
    level, noise = np.full((len(stack), 1, 1), values.mean()), float(values.std())

    # Diffraction rings are smooth along at least one axis, and noise along none.
    bends = [
        ndimage.correlate1d(stack, [1, -2, 1], axis, np.float32, "mirror")[dark].std() / np.sqrt(6)
        for axis in range(3)
        if stack.shape[axis] > 2
    ]
    white = min(bends, default=0) > 0.6 * noise > 0
    if white and _is_sectioned(stack - level, peak):
        # Out of focus such a PSF sends no light to the sides, so each plane shows its own level there.
        sides = local.mean(axis=0)
        chosen = measured & (sides <= np.quantile(sides, 0.25))
        planes = (stack * chosen).sum(axis=(1, 2), dtype=float) / chosen.sum(axis=(1, 2)).clip(1)
        level = smoothed(planes[:, None, None]).astype(float)
        noise = float((stack - level)[chosen].std())
    return Background(level, noise, bool(white))


def _is_sectioned(light: Stack, peak: Vector | None) -> bool:
    """Whether the light of a whole plane fades out of focus, as in all but widefield microscopes."""
    smooth = smoothed(light, 0.7)
    peak = brightest(smooth) if peak is None else peak
    widths = rough_fwhm(smooth, peak)
    if (np.array(light.shape[1:]) < 3 * widths[1:]).any():
        return False
    planes = light[box_around(peak, (len(light), *(4.5 * widths[1:])), light.shape)].sum(axis=(1, 2))
    away = [
        z for z in np.rint(peak[0] + np.array([-1.5, 1.5]) * widths[0]).astype(int) if 0 <= z < len(light)
    ]
    return bool(away) and bool(planes[away].mean() < 0.3 * planes[round(peak[0])])


def without_noise(light: Stack, noise: float) -> Stack:
    """Keep bright voxels, average fainter ones over as many neighbours as they need, and zero the rest.

    Merely cutting off negative noise would leave a pedestal that can outweigh the PSF itself.
    """
    from scipy import ndimage

    if noise == 0:
        return light.clip(0)
    dimensions = sum(size > 1 for size in light.shape)
    out, left = np.zeros(light.shape, np.float32), np.ones(light.shape, np.float32)
    finer, finer_noise = light, noise
    for sigma in (0.7, 1.4, 2.8, 5.6):
        coarser = smoothed(light * left, sigma) / smoothed(left, sigma).clip(1e-3)
        clear = (left > 0) & ((coarser > 3 * finer_noise) | (finer > 8 * finer_noise))
        out[clear], left[clear] = finer[clear], 0
        finer = smoothed(light * left, sigma) / smoothed(left, sigma).clip(1e-3)
        finer_noise = noise / (2 * np.sqrt(np.pi) * sigma) ** (dimensions / 2)
    out = np.where((left > 0) & (finer > 3 * finer_noise), finer, out).clip(0)
    islands, _ = ndimage.label(out > 0, np.ones((3, 3, 3)))
    return out * (islands == islands.flat[np.argmax(smoothed(out) * (out > 0))])
