"""Find the beads in a stack, and decide which of them show the PSF. Positions and widths are in voxels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from rltv_fiji.psf.background import heal_hot_pixels, smoothed, unevenness, voxel_noise
from rltv_fiji.psf.checks import saturation_level
from rltv_fiji.psf.measure import FWHM_PER_SIGMA, find_centre, fwhm, rough_fwhm
from rltv_fiji.psf.resample import Vector, box_around, corner, sample_centred
from rltv_fiji.volume import Stack

SIGMA_PER_MAD = 1.4826
_LEAST_SMOOTHING = np.array([0.6, 0.8, 0.8])
_ROOM = np.array([1.25, 2.0, 2.0])  # widths that a bead needs between its centre and the border
_APART = (4.5, 3.0)  # widths between neighbours; the smaller serves when few beads keep the larger
_MOST_CANDIDATES = 5000


@dataclass
class Bead:
    centre: Vector
    widths: Vector  # FWHM
    height: float  # above its surroundings
    snr: float
    dropped: str = ""  # the reason


@dataclass(frozen=True)
class Field:
    """One stack of beads."""

    pixels: Stack  # float32, on an even background and without hot pixels
    beads: list[Bead]
    widths: Vector  # of a typical bead


def find_beads(stack: Stack, top: float | None) -> Field:
    """Every bead-like spot, each judged against the others. `top` is the detector's largest value."""
    pixels = stack.astype(np.float32)
    heal_hot_pixels(pixels)
    sigma = _LEAST_SMOOTHING
    smooth = smoothed(pixels, sigma)
    widths = _typical_widths(smooth)
    if (widths / 6 > 1.3 * sigma).any():  # finely sampled beads are found better with more smoothing
        sigma = np.maximum(sigma, widths / 6)
        smooth = smoothed(pixels, sigma)
        widths = _typical_widths(smooth)
    surface = unevenness(pixels, widths)
    pixels -= surface
    smooth -= surface
    noise = voxel_noise(pixels)
    beads = [_measure(pixels, smooth, sigma, peak, widths, noise) for peak in _peaks(smooth, widths)]
    _drop_damaged(beads, stack, saturation_level(stack, top), _typical(beads, widths))
    widths = _typical(beads, widths)
    _drop_crowded(beads, widths)
    _drop_unusual(beads, smooth, widths)
    return Field(
        pixels, sorted(beads, key=lambda bead: (bead.centre[1], bead.centre[2])), _typical(beads, widths)
    )


def _maxima(light: Stack) -> NDArray[np.intp]:
    """The local maxima that stand out from the noise, brightest first."""
    sample = light[:, ::3, ::3]
    noise = SIGMA_PER_MAD * np.median(np.abs(sample - np.median(sample)))
    high = light > max(10 * noise, 0.002 * light.max())
    for values, marks in ((light, high), (light.swapaxes(1, 2), high.swapaxes(1, 2))):  # a quick first sieve
        marks[:, 1:] &= values[:, 1:] >= values[:, :-1]
        marks[:, :-1] &= values[:, :-1] >= values[:, 1:]
    voxels = np.argwhere(high)
    last = np.array(light.shape) - 1
    for step in np.ndindex(3, 3, 3):
        voxels = voxels[light[tuple(voxels.T)] >= light[tuple((voxels + step - 1).clip(0, last).T)]]
    return voxels[np.argsort(-light[tuple(voxels.T)], kind="stable")][:_MOST_CANDIDATES]


def _is_own_spot(light: Stack, voxel: NDArray[np.intp], brighter: NDArray[np.intp], widths: Vector) -> bool:
    """Whether a maximum is more than generous bounds on the axial lobes and the rings of brighter beads."""
    away = np.abs(brighter - voxel) / widths
    axial, lateral = away[:, 0], np.hypot(away[:, 1], away[:, 2])
    lobes = np.where(lateral < 1 + 0.15 * axial, 1.6 / (1 + axial**2 / 3), 0)
    rings = 0.6 / (1 + lateral**2 + axial**2 / 4) / (1 + (lateral / (5 + 6 * axial)) ** 2)
    return bool(light[tuple(voxel)] > (light[tuple(brighter.T)] * np.maximum(lobes, rings)).sum())


def _typical_widths(smooth: Stack) -> Vector:
    """From the brightest few spots, so that one aggregate does not set the scale."""
    light = smooth - np.median(smooth[:, ::4, ::4])
    spots, widths = np.empty((0, 3), np.intp), np.empty((0, 3))
    for voxel in _maxima(light):
        if len(spots) < 9 and _is_own_spot(light, voxel, spots, widths):
            spots, widths = np.vstack([spots, voxel]), np.vstack([widths, rough_fwhm(light, voxel)])
    if not len(spots):
        return np.ones(3)
    heights = light[tuple(spots.T)]
    return np.quantile(widths[heights >= 0.25 * _typical_height(heights)], 0.5, axis=0, method="lower")


def _peaks(smooth: Stack, widths: Vector) -> NDArray[np.intp]:
    """One voxel for each bead, found by its contrast with its surroundings."""
    contrast = smooth - ndimage.uniform_filter(smooth, (1, *(2 * np.ceil(3 * widths[1:]).astype(int) + 1)))
    kept = np.empty((0, 3), np.intp)
    for voxel in _maxima(contrast):
        if _is_own_spot(contrast, voxel, kept, widths):
            kept = np.vstack([kept, voxel])
    heights = contrast[tuple(kept.T)]
    return kept[heights >= 0.04 * _typical_height(heights)]


def _surroundings(near: Stack) -> float:
    """The level at the sides of a box around a bead."""
    return float(np.median(np.concatenate([near[:, [0, -1]].ravel(), near[:, :, [0, -1]].ravel()])))


def _measure(
    pixels: Stack, smooth: Stack, sigma: Vector, voxel: NDArray[np.intp], widths: Vector, noise: float
) -> Bead:
    box = box_around(voxel, 4 * widths, smooth.shape)
    level = _surroundings(smooth[box_around(voxel, (0.5, 4, 4) * widths, smooth.shape)])
    light = smooth[box] - level
    centre = find_centre(light, voxel - corner(box), widths)
    blurred = fwhm(light, centre)
    own = np.sqrt((blurred**2 - (FWHM_PER_SIGMA * sigma) ** 2).clip(0.25))
    core = pixels[box_around(voxel, widths / 2, pixels.shape)] - level
    rms = float(np.sqrt(np.mean(core**2)))
    height = float(sample_centred(light, centre, (0, 0, 0)).item())
    return Bead(corner(box) + centre, own, height, rms / noise if noise else np.inf)


def _usable(beads: list[Bead]) -> list[Bead]:
    return [bead for bead in beads if not bead.dropped]


def _typical(beads: list[Bead], fallback: Vector) -> Vector:
    usable = _usable(beads)
    faint = 0.25 * _typical_height([bead.height for bead in usable])
    columns = np.reshape([bead.widths for bead in usable if bead.height >= faint], (-1, 3)).T
    known = [column[np.isfinite(column)] for column in columns]
    return np.array([np.median(k) if k.size else other for k, other in zip(known, fallback, strict=True)])


def _typical_height(heights: ArrayLike) -> float:
    """Specks of dirt may outnumber the beads, so only the spots near the top count."""
    ranked = np.sort(heights)[::-1]
    if not ranked.size or ranked[0] <= 0:
        return 0.0
    return float(np.median(ranked[ranked >= 0.15 * ranked[min(2, (len(ranked) - 1) // 2)]]))


def _drop_damaged(beads: list[Bead], stack: Stack, saturated: float | None, widths: Vector) -> None:
    sizes = np.array(stack.shape)
    for bead in beads:
        room = np.minimum(bead.centre, sizes - 1 - bead.centre) + 0.5
        short = (room < _ROOM * widths) & (sizes > 1)
        if (
            saturated is not None
            and stack[box_around(bead.centre, widths / 2, stack.shape)].max() >= saturated
        ):
            bead.dropped = "saturated"
        elif short.any():
            bead.dropped = "cut off by the edge" if short[1:].any() else "cut off by the first or last plane"
        elif bead.height <= 0:
            bead.dropped = "too faint"


def _drop_crowded(beads: list[Bead], widths: Vector) -> None:
    usable = _usable(beads)
    centres, heights = np.array([b.centre for b in beads]), np.array([b.height for b in beads])
    nearest = []
    for bead in usable:
        distances = np.linalg.norm((centres - bead.centre) / widths, axis=1)[heights > 0.15 * bead.height]
        nearest.append(np.sort(distances)[1] if len(distances) > 1 else np.inf)
    limit = _APART[0] if sum(distance >= _APART[0] for distance in nearest) >= 3 else _APART[1]
    for bead, distance in zip(usable, nearest, strict=True):
        if distance < limit:
            bead.dropped = "too close to another bead"


def _limit(ratios: NDArray[np.float64], least: float) -> NDArray[np.float64]:
    """How far above 1 a ratio to the median is still ordinary."""
    return np.clip(np.exp(3.5 * SIGMA_PER_MAD * np.median(np.abs(np.log(ratios)), axis=0)), least, least**2)


def _drop_unusual(beads: list[Bead], smooth: Stack, widths: Vector) -> None:
    """Beads of one batch are alike, so one that differs from the rest is not a single bead."""
    if not (usable := _usable(beads)):
        return
    height = _typical_height([bead.height for bead in beads if bead.dropped != "saturated"])
    axes = np.array(smooth.shape) > 1
    for bead in usable:
        if bead.height < 0.25 * height:
            bead.dropped = "too faint"
        elif not np.isfinite(bead.widths[axes]).all():
            bead.dropped = "aggregate: too wide"
    if not (usable := _usable(beads)):
        return
    # Of two beads that differ, the narrower is the single one.
    spans = np.array([bead.widths[axes] for bead in usable])
    spans /= np.quantile(spans, 0.5, axis=0, method="lower")
    heights = np.array([bead.height / height for bead in usable])
    wide, bright = _limit(spans, 1.15), _limit(heights, 1.75)
    for bead, span, ratio in zip(usable, spans, heights, strict=True):
        if (span > wide).any():
            bead.dropped = "aggregate: too wide"
        elif ratio > bright or (ratio > 1.45 and (span > np.sqrt(wide)).any()):
            bead.dropped = "aggregate: too bright"
        elif (span < 1 / wide**2).any():
            bead.dropped = "too narrow"
    _drop_misshapen(_usable(beads), smooth, widths * axes)


def _drop_misshapen(beads: list[Bead], smooth: Stack, widths: Vector) -> None:
    """A companion too faint or too near to be found still shows in a comparison with the median bead."""
    if len(beads) < 3:
        return
    half = np.floor(_ROOM * widths - 0.5).clip(0)
    cores = []
    for bead in beads:
        box = box_around(bead.centre, half + 3, smooth.shape)
        core = sample_centred(smooth[box], bead.centre - corner(box), half).ravel()
        cores.append((core - core.mean()) / core.std())
    misfits = np.mean((cores - np.median(cores, axis=0)) ** 2, axis=1)
    for bead, misfit in zip(beads, misfits, strict=True):
        if misfit > max(0.04, 6 * float(np.median(misfits))):
            bead.dropped = "aggregate: unlike the others"
