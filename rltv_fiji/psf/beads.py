"""Find the beads in a stack, and decide which of them show the PSF. Positions and widths are in voxels."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from rltv_fiji.psf.background import heal_hot_pixels, smoothed, unevenness, voxel_noise
from rltv_fiji.psf.checks import saturation_level
from rltv_fiji.psf.measure import FWHM_PER_SIGMA, find_centre, fwhm, rough_fwhm
from rltv_fiji.psf.resample import PerAxis, box_around, corner, sample_centred
from rltv_fiji.volume import Stack

SIGMA_PER_MAD = 1.4826
_LEAST_SMOOTHING = np.array([0.6, 0.8, 0.8])
_ROOM = np.array([1.25, 2.0, 2.0])  # widths that a bead needs between its centre and the border
_APART = (4.5, 3.0)  # widths between neighbours; the smaller serves when few beads keep the larger
_MOST_CANDIDATES = 5000


class Flaw(StrEnum):
    """Why a bead is left out of the average, in the words of the table of beads."""

    SATURATED = "saturated"
    AT_EDGE = "cut off by the edge"
    AT_END = "cut off by the first or last plane"
    CROWDED = "too close to another bead"
    FAINT = "too faint"
    NARROW = "too narrow"
    WIDE = "aggregate: too wide"
    BRIGHT = "aggregate: too bright"
    MISSHAPEN = "aggregate: unlike the others"


@dataclass
class Bead:
    centre: PerAxis
    widths: PerAxis  # FWHM
    height: float  # above its surroundings
    snr: float
    flaw: Flaw | None = None


@dataclass(frozen=True)
class BeadStack:
    """One stack of beads, with the beads that were found in it."""

    pixels: Stack  # float32, on an even background and without hot pixels
    beads: list[Bead]
    widths: PerAxis  # of a typical bead


def find_beads(stack: Stack, top: float | None) -> BeadStack:
    """Find each bead-like spot and judge it against the others. `top` is the detector's largest value."""
    pixels = stack.astype(np.float32)
    heal_hot_pixels(pixels)
    sigma = _LEAST_SMOOTHING
    smooth = smoothed(pixels, sigma)
    widths = _first_widths(smooth)
    if (widths / 6 > 1.3 * sigma).any():  # finely sampled beads are found better with more smoothing
        sigma = np.maximum(sigma, widths / 6)
        smooth = smoothed(pixels, sigma)
        widths = _first_widths(smooth)
    surface = unevenness(pixels, widths)
    pixels -= surface
    smooth -= surface
    noise = voxel_noise(pixels)
    beads = [_measure(pixels, smooth, sigma, peak, widths, noise) for peak in _peaks(smooth, widths)]
    _drop_damaged(beads, stack, saturation_level(stack, top), _median_widths(beads, widths))
    widths = _median_widths(beads, widths)
    _drop_crowded(beads, widths)
    _drop_unusual(beads, smooth, widths)
    beads.sort(key=lambda bead: (bead.centre[1], bead.centre[2]))
    return BeadStack(pixels, beads, _median_widths(beads, widths))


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


def _is_own_spot(light: Stack, voxel: NDArray[np.intp], brighter: NDArray[np.intp], widths: PerAxis) -> bool:
    """Tell whether a maximum is too bright to be an axial lobe or a ring of the brighter beads."""
    away = np.abs(brighter - voxel) / widths
    axial, lateral = away[:, 0], np.hypot(away[:, 1], away[:, 2])
    lobes = np.where(lateral < 1 + 0.15 * axial, 1.6 / (1 + axial**2 / 3), 0)
    rings = 0.6 / (1 + lateral**2 + axial**2 / 4) / (1 + (lateral / (5 + 6 * axial)) ** 2)
    return bool(light[tuple(voxel)] > (light[tuple(brighter.T)] * np.maximum(lobes, rings)).sum())


def _first_widths(smooth: Stack) -> PerAxis:
    """Estimate a bead's FWHM from several bright spots, so that one aggregate does not set the scale."""
    light = smooth - np.median(smooth[:, ::4, ::4])
    spots, widths = np.empty((0, 3), np.intp), np.empty((0, 3))
    for voxel in _maxima(light):
        if len(spots) < 9 and _is_own_spot(light, voxel, spots, widths):
            spots, widths = np.vstack([spots, voxel]), np.vstack([widths, rough_fwhm(light, voxel)])
    if not len(spots):
        return np.ones(3)
    heights = light[tuple(spots.T)]
    return np.quantile(widths[heights >= 0.25 * _typical_height(heights)], 0.5, axis=0, method="lower")


def _peaks(smooth: Stack, widths: PerAxis) -> NDArray[np.intp]:
    """Find one voxel for each bead by its contrast with its surroundings."""
    contrast = smooth - ndimage.uniform_filter(smooth, (1, *(2 * np.ceil(3 * widths[1:]).astype(int) + 1)))
    kept = np.empty((0, 3), np.intp)
    for voxel in _maxima(contrast):
        if _is_own_spot(contrast, voxel, kept, widths):
            kept = np.vstack([kept, voxel])
    heights = contrast[tuple(kept.T)]
    return kept[heights >= 0.04 * _typical_height(heights)]


def _measure(
    pixels: Stack, smooth: Stack, sigma: PerAxis, voxel: NDArray[np.intp], widths: PerAxis, noise: float
) -> Bead:
    box = box_around(voxel, 4 * widths, smooth.shape)
    near = smooth[box_around(voxel, (0.5, 4, 4) * widths, smooth.shape)]
    level = float(np.median(np.append(near[:, [0, -1]], near[:, :, [0, -1]])))  # at the box's four sides
    light = smooth[box] - level
    centre = find_centre(light, voxel - corner(box), widths)
    blurred = fwhm(light, centre)
    own = np.sqrt((blurred**2 - (FWHM_PER_SIGMA * sigma) ** 2).clip(0.25))
    core = pixels[box_around(voxel, widths / 2, pixels.shape)] - level
    rms = float(np.sqrt(np.mean(core**2)))
    height = float(sample_centred(light, centre, (0, 0, 0)).item())
    return Bead(corner(box) + centre, own, height, rms / noise if noise else np.inf)


def usable_beads(beads: list[Bead]) -> list[Bead]:
    return [bead for bead in beads if not bead.flaw]


def _median_widths(beads: list[Bead], fallback: PerAxis) -> PerAxis:
    usable = usable_beads(beads)
    faint = 0.25 * _typical_height([bead.height for bead in usable])
    columns = np.reshape([bead.widths for bead in usable if bead.height >= faint], (-1, 3)).T
    known = [column[np.isfinite(column)] for column in columns]
    return np.array([np.median(k) if k.size else other for k, other in zip(known, fallback, strict=True)])


def _typical_height(heights: ArrayLike) -> float:
    """Take the median of the brighter spots only, because specks of dirt may outnumber the beads."""
    ranked = np.sort(heights)[::-1]
    if not ranked.size or ranked[0] <= 0:
        return 0.0
    return float(np.median(ranked[ranked >= 0.15 * ranked[min(2, (len(ranked) - 1) // 2)]]))


def _drop_damaged(beads: list[Bead], stack: Stack, saturated: float | None, widths: PerAxis) -> None:
    sizes = np.array(stack.shape)
    for bead in beads:
        room = np.minimum(bead.centre, sizes - 1 - bead.centre) + 0.5
        short = (room < _ROOM * widths) & (sizes > 1)
        brightest = stack[box_around(bead.centre, widths / 2, stack.shape)].max()
        if saturated is not None and brightest >= saturated:
            bead.flaw = Flaw.SATURATED
        elif short.any():
            bead.flaw = Flaw.AT_EDGE if short[1:].any() else Flaw.AT_END
        elif bead.height <= 0:
            bead.flaw = Flaw.FAINT


def _drop_crowded(beads: list[Bead], widths: PerAxis) -> None:
    usable = usable_beads(beads)
    centres, heights = np.array([b.centre for b in beads]), np.array([b.height for b in beads])
    nearest = []
    for bead in usable:
        distances = np.linalg.norm((centres - bead.centre) / widths, axis=1)[heights > 0.15 * bead.height]
        nearest.append(np.sort(distances)[1] if len(distances) > 1 else np.inf)
    limit = _APART[0] if sum(distance >= _APART[0] for distance in nearest) >= 3 else _APART[1]
    for bead, distance in zip(usable, nearest, strict=True):
        if distance < limit:
            bead.flaw = Flaw.CROWDED


def _limit(ratios: NDArray[np.float64], least: float) -> NDArray[np.float64]:
    """Return the largest ordinary ratio to the median: 3.5 robust deviations, from `least` to its square."""
    return np.clip(np.exp(3.5 * SIGMA_PER_MAD * np.median(np.abs(np.log(ratios)), axis=0)), least, least**2)


def _drop_unusual(beads: list[Bead], smooth: Stack, widths: PerAxis) -> None:
    """Drop spots that differ from the rest in height, width or shape, as beads of one batch are alike."""
    height = _typical_height([bead.height for bead in beads if bead.flaw is not Flaw.SATURATED])
    axes = np.array(smooth.shape) > 1
    for bead in usable_beads(beads):
        if bead.height < 0.25 * height:
            bead.flaw = Flaw.FAINT
        elif not np.isfinite(bead.widths[axes]).all():
            bead.flaw = Flaw.WIDE
    if not (usable := usable_beads(beads)):
        return
    # Of two beads that differ, the narrower is the single one.
    spans = np.array([bead.widths[axes] for bead in usable])
    spans /= np.quantile(spans, 0.5, axis=0, method="lower")
    heights = np.array([bead.height / height for bead in usable])
    wide, bright = _limit(spans, 1.15), _limit(heights, 1.75)
    for bead, span, ratio in zip(usable, spans, heights, strict=True):
        if (span > wide).any():
            bead.flaw = Flaw.WIDE
        elif ratio > bright or (ratio > 1.45 and (span > np.sqrt(wide)).any()):
            bead.flaw = Flaw.BRIGHT
        elif (span < 1 / wide**2).any():
            bead.flaw = Flaw.NARROW
    _drop_misshapen(usable_beads(beads), smooth, widths * axes)


def _drop_misshapen(beads: list[Bead], smooth: Stack, widths: PerAxis) -> None:
    """Drop beads unlike the median bead, as is one whose neighbour is too faint or near to be found."""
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
            bead.flaw = Flaw.MISSHAPEN
