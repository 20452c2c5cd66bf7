"""Estimate from one image how its noise grows with its brightness."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rltv_fiji.restore.noise.cells import Band, Cells, Mask, Values, sample_cells
from rltv_fiji.volume import Spacing, Stack

_FEWEST_CELLS = 8
_TINY = 1e-14  # a variance that float32 rounding alone would give, on levels from 0 to 1
_LEAST_RISE = 0.05  # of the variance over the image's range; bounds the offset where noise ignores the signal
_MODEL_ERROR = 0.02  # no level's variance counts as known better than this
_STRUCTURE_ALLOWED = 0.3  # in the coarse band, as a share of the noise; the fine band gets far less
# Scanners correlate neighbours along the line only; smoothing and resampling do so along two axes or in z.
_MOST_CORRELATION = {"along lines": 0.6, "across lines": 0.15, "between planes": 0.35}


@dataclass(frozen=True)
class Detector:
    """A voxel whose expected grey level is `mean` has the noise variance `gain * (mean - offset)`."""

    gain: float = 1.0  # grey levels a photon, times the excess noise factor of a PMT or an EM register
    offset: float = 0.0  # the dark level less read variance / gain; one image cannot tell the two apart
    reliable: bool = True
    reason: str = ""  # why not
    correlation: Spacing = (0.0, 0.0, 0.0)  # of the noise, between neighbours in z, y and x
    gain_error: float = 0.0  # relative standard error; large where the image spans too few levels
    measured: bool = True  # False if no noise was found at all; gain and offset then mean nothing

    def variance(self, mean: ArrayLike) -> Any:
        return self.gain * np.maximum(np.subtract(mean, self.offset, dtype="f8"), 0)

    def photons(self, stack: Stack) -> Stack:
        """The stack in float32 units in which the variance equals the mean."""
        photons = np.subtract(stack, self.offset, dtype=np.float32)
        photons *= np.float32(1 / self.gain)
        return photons


def estimate_detector(stack: Stack, dark_level: float | None = 0.0) -> Detector:
    """Fit the variance of the finest details against the local mean, on a bounded number of small cells.

    Where the image leaves the slope open, `dark_level` is guessed to hold no light. None guesses that of the
    lowest voxel, so that adding a constant to the image changes nothing but the offset.
    """
    values = sample_cells(stack)
    if len(values) < _FEWEST_CELLS or min(values.shape[2:]) < 4:
        return Detector(
            reliable=False, reason="the image is too small or too flat to measure its noise", measured=False
        )
    origin, unit = float(values.min()), float(np.ptp(values))
    fit = _fit(
        Cells((values - origin) / unit), zero=0 if dark_level is None else (dark_level - origin) / unit
    )
    return replace(fit, gain=fit.gain * unit, offset=fit.offset * unit + origin)


def _fit(cells: Cells, zero: float) -> Detector:
    """Fit a line, drop the cells with more detail than its noise explains, and repeat."""
    fine, coarse = cells.fine, cells.coarse
    calm = fine.level <= np.quantile(fine.level, 0.3)
    calm &= coarse.energy <= np.quantile(coarse.energy[calm], 0.98)
    if np.mean(fine.energy[calm]) < _TINY:
        return Detector(1e-6, 0.0, False, "the image has no noise", measured=False)
    groups = _group_by_level(fine, fine.energy[calm].mean())
    quiet, trusted = groups <= np.median(groups), fine.energy <= _first_limit(fine, groups)
    structure, leak = cells.broad.energy - fine.energy, 0.0
    for _ in range(10):
        calm = trusted & (groups == groups[trusted].min())
        level, noise = np.mean(fine.level[calm]), np.mean(fine.energy[calm]) + _TINY
        line = _fit_line(fine, leak * structure, groups, trusted, _counting_gain(level, noise, zero))
        variance = np.maximum(line.variance(fine.level), noise)
        leak = _leak(cells, structure, variance)
        tilt = np.mean(coarse.energy[calm]) / noise  # 1 for white noise
        grain = max(line.gain, cells.step)
        kept = _explained(coarse, variance * tilt * (1 + _STRUCTURE_ALLOWED) + _TINY, grain * tilt, 3)
        kept &= _explained(fine, variance, grain, 8)
        if np.sum(kept & quiet) < _FEWEST_CELLS:
            break
        trusted = kept
    line = _settle_by_skew(line, cells, calm, zero)
    typical = np.bincount(groups, variance) / np.maximum(np.bincount(groups), 1)
    correlation, factor = cells.correlation((trusted & quiet) / typical[groups])
    line = replace(line, gain=line.gain * factor, correlation=correlation)
    reason = _objection(line, cells, trusted)
    return replace(line, reliable=not reason, reason=reason)


def _group_by_level(band: Band, dim_variance: float) -> NDArray[np.intp]:
    """Groups that widen with the level. The first is too wide for noise alone to sort cells out of it."""
    width = 6 * np.sqrt(dim_variance / band.voxels)
    steps = (band.level - np.quantile(band.level, 0.02)) / width
    return np.ceil(2 * np.log2(np.maximum(steps, 1))).astype(np.intp)


def _first_limit(band: Band, groups: NDArray[np.intp]) -> Values:
    limits = np.zeros(groups.max() + 1)
    for group in np.unique(groups):
        limits[group] = 5 * np.quantile(band.energy[groups == group], 0.8)
    return limits[groups]


def _explained(band: Band, variance: Values, grain: float, deviations: float) -> Mask:
    """Few terms, and noise that comes in few large grains, both widen the scatter of a cell's energy."""
    scatter = np.sqrt(2 / band.terms + 3 * grain**2 / (variance * band.voxels))
    return band.energy <= variance * (1 + deviations * scatter)


def _leak(cells: Cells, structure: Values, variance: Values) -> float:
    """The share of the broad band's structure that reaches the fine band: 0 unless undersampled."""
    telling = (structure > 3 * variance) & (cells.coarse.energy > 3 * variance)
    telling &= cells.coarse.energy < 0.4 * cells.broad.energy  # a hot pixel fills all bands alike
    if telling.sum() < _FEWEST_CELLS:
        return 0.0
    share = np.median((cells.fine.energy - variance)[telling] / structure[telling])
    return float(np.clip(share, 0, 2))


def _fit_line(band: Band, leaked: Values, groups: NDArray[np.intp], trusted: Mask, prior: float) -> Detector:
    """Robust weighted least squares on the groups' means. Where they leave the slope open, it is `prior`."""
    count = np.bincount(groups[trusted])
    sums = [np.bincount(groups[trusted], values[trusted]) for values in (band.level, band.energy, leaked)]
    level, energy, leaked = (total[count > 0] / count[count > 0] for total in sums)
    count = count[count > 0]
    energy = np.maximum(energy, _TINY)
    error = np.sqrt(_MODEL_ERROR**2 + 8 / (band.terms * count) + (leaked / energy) ** 2)
    energy -= np.clip(leaked, 0, 0.5 * energy)
    rise = level - level[0]
    least_gain = min(_LEAST_RISE * energy[0], np.sqrt(energy[0]) / 300)
    pull = 1 / (3 * max(prior, 10 * least_gain)) ** 2
    expected, doubt = energy, np.ones(len(count))
    for _ in range(8):
        weight = doubt / (expected * error) ** 2
        centre, height = np.average(rise, weights=weight), np.average(energy, weights=weight)
        precision = np.sum(weight * (rise - centre) ** 2) + pull
        gain = max((np.sum(weight * (rise - centre) * energy) + pull * prior) / precision, least_gain)
        base = max(height - gain * centre, 0.3 * energy[0])
        expected = base + gain * rise
        doubt = 1 / (1 + ((energy / expected - 1) / (3 * error)) ** 2)
    return Detector(float(gain), float(level[0] - base / gain), gain_error=float(precision**-0.5 / gain))


def _counting_gain(level: float, noise: float, zero: float) -> float:
    """The gain if grey level 0 is dark and noiseless."""
    return noise / max(level - min(zero, 0), 1e-9)


def _settle_by_skew(line: Detector, cells: Cells, calm: Mask, zero: float) -> Detector:
    """Ask the background where the slope is uncertain, or inflated by points as small as a pixel.

    Photon noise has a third moment of gain times variance, a little more from a PMT; read noise has none.
    """
    fine, broad = cells.fine, cells.broad
    grain = min(line.gain, _counting_gain(fine.level[calm].mean(), fine.energy[calm].mean(), zero))
    typical = np.full(len(calm), np.quantile(broad.energy[calm], 0.4) + _TINY)
    calm = calm & _explained(broad, typical, grain, 3)
    level, noise = float(np.mean(fine.level[calm])), float(np.mean(fine.energy[calm])) + _TINY
    skew_gain, counting_gain = cells.third_moment(calm) / noise, _counting_gain(level, noise, zero)
    skewness = skew_gain / np.sqrt(noise)
    if skewness < 0.05:  # too faint to tell
        return line
    inflated = skewness > 0.15 and line.gain > 1.4 * skew_gain and _holds_points(cells, line, level)
    allowed = line.gain_error > 0.15 and abs(counting_gain / line.gain - 1) < 2 * line.gain_error
    if 0.7 < skew_gain / counting_gain < 1.6 and (inflated or allowed):
        gain = counting_gain
    elif skewness < 1 and line.gain_error > (0.3 if skew_gain > line.gain else 1):
        gain = skew_gain
    else:
        return line
    return replace(
        line, gain=gain, offset=level - noise / gain, gain_error=min(max(line.gain_error, 0.1), 0.5)
    )


def _holds_points(cells: Cells, line: Detector, background: float) -> bool:
    """Whether the light of the brightest cells lies in a few of their voxels."""
    bright = cells.values[cells.fine.level >= np.quantile(cells.fine.level, 0.98)]
    mean, peak = bright.mean(axis=(1, 2, 3)), bright.max(axis=(1, 2, 3))
    return bool(
        np.median(peak - background - 8 * (mean - background) - 3 * np.sqrt(line.variance(background))) > 0
    )


def _objection(line: Detector, cells: Cells, trusted: Mask) -> str:
    between, *lateral = np.abs(line.correlation)
    found = {"along lines": max(lateral), "across lines": min(lateral), "between planes": between}
    if any(found[name] > limit for name, limit in _MOST_CORRELATION.items()):
        z, y, x = line.correlation
        return (
            f"neighbouring voxels share their noise (correlation {z:.2f} in z, {y:.2f} in y, {x:.2f} in x), "
            "as in smoothed, resampled, processed or noise-free data"
        )
    brightest = np.quantile(cells.fine.level[trusted], 0.99)
    if line.variance(brightest) < 4 * cells.step**2 / 12 and line.gain < 0.01 * cells.step:
        return "its only noise is that of rounding to whole grey levels, as in smoothed or noise-free data"
    if trusted.mean() < 0.15:
        return "its finest details do not behave as noise does, as in denoised or noise-free data"
    return ""
