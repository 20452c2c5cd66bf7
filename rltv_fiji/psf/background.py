"""Tell a recorded PSF's background and noise from its own faint light, and remove them.

A widefield PSF has real light at its borders, so the border is no measure of background. Every true PSF
is nearly black somewhere, though: its darkest part is what shows an offset.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import legendre

from rltv_fiji.psf.measure import brightest, rough_fwhm
from rltv_fiji.psf.resample import PerAxis, box_around
from rltv_fiji.volume import Stack

_NEGLIGIBLE = 0.02  # of the PSF's light
_DARKEST = 0.04  # of its voxels
_FEWEST_VOXELS = 200  # a smaller PSF has no room for a background to show


@dataclass(frozen=True)
class Background:
    level: Stack  # broadcasts to the stack; shaped (Z, 1, 1) unless it slopes
    noise: Stack  # the standard deviation of one voxel in each plane
    white: bool = False  # whether that noise is independent from voxel to voxel
    sectioned: bool = False  # whether the spot's light fades out of focus


def smoothed(stack: Stack, sigma: float | PerAxis = 1.0) -> Stack:
    from scipy import ndimage

    sigmas = np.where(np.array(stack.shape) > 1, sigma, 0)
    return ndimage.gaussian_filter(stack, sigmas, output=np.float32, truncate=3.0)


def find_background(psf: Stack) -> Background | None:
    """Estimate a PSF's background and noise, or return None if it has none that matters."""
    if psf.size < _FEWEST_VOXELS:
        return None
    if _is_computed(psf):
        found = Background(np.full((len(psf), 1, 1), psf.min()), np.zeros((len(psf), 1, 1)))
    else:
        smooth = smoothed(psf, 0.7)
        spot = brightest(smooth)
        widths = rough_fwhm(smooth - np.median(smooth), spot)
        found = estimate_background(psf, spot, widths)
        if found.white and (surface := unevenness(psf, widths)).any():
            even = estimate_background(psf - surface, spot, widths)
            if even.sectioned:  # the slope around a single widefield bead is its own light
                found = replace(even, level=even.level + surface)
    level, peak = float(found.level.mean()), float(psf.max())
    # Noise around 0 would become a pedestal as soon as its negative half is cut away.
    if max(abs(level) * psf.size, -psf.clip(max=0).sum()) < _NEGLIGIBLE * np.abs(psf).sum(dtype=float):
        return None
    if found.white:
        return found
    # Without noise, only a plateau tells an offset from tails that the border cut.
    rise = float(np.quantile(psf - found.level, 0.25))
    return found if level < 0 or rise < min(0.3 * level, 0.01 * (peak - level)) else None


def _is_computed(psf: Stack) -> bool:
    """Recognise a computed PSF by its mirror symmetry, which no recording has exactly."""
    peak = brightest(psf)
    room = np.minimum(peak, np.array(psf.shape) - 1 - peak)
    around = psf[box_around(peak, room, psf.shape)]
    mirrors = [(whole, np.flip(whole, axis)) for whole in (psf, around) for axis in (1, 2)]
    return any(min(a.shape[1:]) > 2 and np.allclose(a, b, rtol=1e-5, atol=0) for a, b in mirrors)


def estimate_background(stack: Stack, peak: PerAxis, widths: PerAxis) -> Background:
    """Measure the darkest part of a recording around the spot at `peak`, whose FWHM is `widths`."""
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
    level, noise = (np.full((len(stack), 1, 1), value) for value in (values.mean(), values.std()))
    # Diffraction rings are smooth along at least one axis, and noise along none.
    white = bool(_roughness(stack, dark) > 0.6 * values.std() > 0)

    sides = local.mean(axis=0)
    chosen = measured & (sides <= np.quantile(sides, 0.25))
    counts = chosen.sum(axis=(1, 2), keepdims=True).clip(1)
    planes = (stack * chosen).sum(axis=(1, 2), keepdims=True, dtype=float) / counts
    if not _is_sectioned(stack, level, planes, peak, widths):
        return Background(level, noise, white)

    # Out of focus such a PSF sends no light to the sides, so each plane shows its own level there.
    variances = ((stack - planes) ** 2 * chosen).sum(axis=(1, 2), keepdims=True) / counts
    if white or _roughness(stack, chosen) > 0.8 * np.sqrt(variances.mean()) > 0:
        return Background(smoothed(planes), np.sqrt(smoothed(variances)), True, True)
    return Background(level, noise, False, True)


def _roughness(stack: Stack, where: Stack) -> float:
    """Estimate white noise from second differences, along the axis on which they are least."""
    voxels = np.argwhere(where)
    last = np.array(stack.shape) - 1
    bends = []
    for step in np.eye(3, dtype=int)[last > 1]:
        before, here, after = (stack[tuple((voxels + k * step).clip(0, last).T)] for k in (-1, 0, 1))
        bends.append(float(np.std(before - 2 * here + after, dtype=float)) / np.sqrt(6))
    return min(bends, default=0.0)


def _is_sectioned(stack: Stack, darkest: Stack, at_sides: Stack, peak: PerAxis, widths: PerAxis) -> bool:
    """Whether the light of a whole plane fades out of focus, as in all but widefield microscopes."""
    room = (np.array(stack.shape) / widths)[1:].min()
    if room < 3:
        return False
    light = stack - (at_sides if room > 12 else darkest)  # nearer sides may lie within a widefield cone
    planes = light[box_around(peak, (len(light), *(4.5 * widths[1:])), light.shape)].sum(axis=(1, 2))
    either_side = np.rint(peak[0] + np.array([-1.5, 1.5]) * widths[0]).astype(int)
    away = [z for z in either_side if 0 <= z < len(light)]
    return bool(away) and bool(planes[away].mean() < 0.3 * planes[round(peak[0])])


def voxel_noise(pixels: Stack) -> float:
    """Estimate a background voxel's standard deviation from the smaller differences between neighbours."""
    steps = np.abs(np.diff(pixels[:, :: max(1, pixels.size // 500_000)], axis=2)).ravel()
    if not steps.size:
        return 0.0
    # A median would be 0 for dim integer images.
    steps = steps[steps <= 3 * np.quantile(steps, 0.9) + steps.max() / 250]
    return float(np.sqrt(np.mean(steps**2) / 2))


def heal_hot_pixels(pixels: Stack) -> None:
    """Replace, in place, each bright voxel whose six neighbours are all dark by the mean of those."""
    floor = np.median(pixels[:, ::4, ::4])
    voxels = np.argwhere(pixels > floor + max(8 * voxel_noise(pixels), 0.02 * (pixels.max() - floor)))
    steps = [sign * step for step in np.eye(3, dtype=int)[np.array(pixels.shape) > 1] for sign in (-1, 1)]
    last = np.array(pixels.shape) - 1
    around = np.array([pixels[tuple((last - np.abs(last - np.abs(voxels + step))).T)] for step in steps])
    hot = around.max(axis=0) - floor < 0.15 * (pixels[tuple(voxels.T)] - floor)
    pixels[tuple(voxels[hot].T)] = around.mean(axis=0)[hot]


def unevenness(stack: Stack, widths: PerAxis) -> Stack:
    """Fit a smooth surface of mean 0 to the background, in y and x, of beads of these widths."""
    sizes = np.array(stack.shape)
    block = np.minimum(np.ceil((2, 3, 3) * widths), sizes // (1, 5, 5)).clip(1).astype(int)
    counts = sizes // block
    whole = stack[tuple(slice(end) for end in counts * block)]
    # A column is darkest in the planes where the beads around it are in focus.
    floors = whole.reshape(np.ravel([counts, block], "F")).mean(axis=(1, 3, 5)).min(axis=0).ravel()
    degrees = np.minimum((counts[1:] + 1) // 4, 4)
    y, x = (legendre.legvander(np.linspace(-1, 1, n), d) for n, d in zip(sizes[1:], degrees, strict=True))
    axes = zip((y, x), counts[1:], block[1:], strict=True)
    design = np.kron(*(basis[: n * size].reshape(n, size, -1).mean(axis=1) for basis, n, size in axes))
    empty = np.ones(len(floors), bool)
    for _ in range(8):
        terms = np.linalg.lstsq(design[empty], floors[empty])[0]
        excess = floors - design @ terms
        empty = excess <= np.quantile(excess, 0.6)
    surface = y @ terms.reshape(degrees + 1) @ x.T
    # A surface within the blocks' own scatter is noise, or the beads' haze.
    real = surface.std() > 2 * np.median(np.abs(excess - np.median(excess)))
    return (surface - surface.mean() if real else np.zeros_like(surface)).astype(np.float32)


def without_noise(light: Stack, noise: Stack) -> Stack:
    """Keep bright voxels, average fainter ones over as many neighbours as they need, and zero the rest.

    Merely cutting off negative noise would leave a pedestal that can outweigh the PSF itself.
    """
    from scipy import ndimage

    if not noise.any():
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
