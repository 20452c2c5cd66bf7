"""Make a given PSF fit for an image: no background, centred, on the image's voxels, and of sum 1."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.background import find_background, heal_hot_pixels, smoothed, voxel_noise, without_noise
from rltv_fiji.psf.measure import brightest, find_centre, rough_fwhm
from rltv_fiji.psf.psf import Psf
from rltv_fiji.psf.resample import PerAxis, bounding_box, box_around, cut_centred, sample_centred
from rltv_fiji.volume import Spacing, Stack

_CENTRED = 0.05  # voxels
_SAME_VOXEL = 0.005  # files round their calibration
_ALWAYS_KEPT = 32  # voxels from the centre: light from beyond a thin stack still falls into it
_WIDEST_MARGIN = 96  # pixels beyond the field; what a PSF spreads further is a nearly even haze
_SEVERAL_SPOTS = (
    "The PSF holds several bright spots; if it is a stack of beads, make a PSF of it with 'psf beads' "
    "(in Fiji, RL-TV PSF from Beads)."
)


def reach_for(image_shape: Sequence[int]) -> PerAxis:
    """Return how many voxels from its centre a PSF can still affect a stack of this shape."""
    sizes = np.array(image_shape)
    return np.where(sizes > 1, np.maximum(sizes - 1, _ALWAYS_KEPT), 0)


def spell(values: ArrayLike, digits: int = 3) -> str:
    """Word numbers as a size, such as "0.2 × 0.06 × 0.06"."""
    return " × ".join(f"{value:.{digits}g}" for value in np.ravel(values))


def prepare_psf(given: Psf, voxel_um: Spacing | None, image_shape: Sequence[int], monitor: Monitor) -> Psf:
    """Clean, centre and resample `given` for a stack of this voxel size and shape. Each step is logged."""
    psf = given.kernel
    step = np.divide(voxel_um, given.voxel_um) if voxel_um and given.voxel_um else np.ones(3)
    light, recorded = clear_background(psf, monitor)
    centre = _centre(light, recorded)
    offset = centre - np.array(light.shape) // 2
    if offset.any():
        where = ", ".join(f"{value:+.2f}" for value in offset)
        monitor.note(f"Recentred the PSF, whose centre lay ({where}) voxels in Z, Y and X from the middle.")
    warn_if_cut_off(light, monitor)

    reach = reach_for(image_shape)
    step = np.where((np.abs(step - 1) < _SAME_VOXEL) | (reach == 0) | (np.array(light.shape) == 1), 1, step)
    if step.min() < 1 / 20 or step.max() > 200:
        raise InputError(
            f"The image's voxels are {spell(step)} times the PSF's, which cannot be; "
            "check that both are calibrated in micrometres."
        )
    lit = bounding_box(light > 0)
    extent = np.array([max(c - side.start, side.stop - 1 - c) for c, side in zip(centre, lit, strict=True)])
    half = np.minimum(np.floor((extent + 0.499) / step), reach).astype(int)
    if (step == 1).all() and (centre == np.rint(centre)).all():
        fitted = cut_centred(light, centre, half)
    else:
        fitted = _symmetric_if_nearly(sample_centred(light.astype(float), centre, half, step).clip(0))
        fitted[fitted < 1e-9 * fitted.max()] = 0  # a spline never quite returns to zero
    if (step != 1).any():
        monitor.note(f"Resampled the PSF to the image's voxels, which are {spell(step)} times its own.")
    fitted = trimmed(fitted)
    if fitted.shape != psf.shape:
        monitor.note(f"The PSF of {spell(psf.shape, 9)} voxels is used as {spell(fitted.shape, 9)}.")

    # What a small stack cut off still counts for the result's scale. An axis of one voxel has no such light.
    boxes = (box_around(centre, far, light.shape) for far in (reach * step, np.sign(reach) * light.shape))
    kept, whole = (float(light[box].sum(dtype=float)) for box in boxes)
    total = fitted.sum(dtype=float)
    if abs(total - 1) > 1e-6:
        monitor.note("Normalised the PSF to a sum of 1.")
        fitted = fitted / total
    elif fitted.shape == psf.shape and np.array_equal(fitted, psf):
        monitor.note("The PSF is clean and is used unchanged.")
    return Psf(
        (fitted.astype(np.float32),), voxel_um, given.origin, light=kept / whole, widest_margin=_WIDEST_MARGIN
    )


def clear_background(psf: Stack, monitor: Monitor) -> tuple[Stack, bool]:
    """Return the PSF without hot pixels, background and noise, and whether it had a background."""
    psf = psf.astype(np.result_type(psf.dtype, np.float32))
    if not np.isfinite(psf).all():
        raise InputError("The PSF holds NaN or infinite values; measure or export it again.")
    if not psf.any():
        raise InputError("The PSF is empty: all its values are 0.")
    low, high = float(psf.min()), float(psf.max())
    if high <= 0 or (psf.size > 1 and np.mean(psf >= low + 0.9 * (high - low)) > 0.75):
        raise InputError("The PSF has no peak: it must be a bright spot on a dark ground.")

    psf = _unwrapped(psf, monitor)
    psf = _without_hot_pixels(psf, monitor)
    inside = bounding_box(np.abs(psf) > 1e-6 * psf.max())  # padding would pass for the darkest part
    background = find_background(psf[inside])
    if background is None:
        if psf.min() < 0:
            monitor.note("Set the PSF's negative values to 0.")
        if _holds_several_spots(psf):
            monitor.warn(_SEVERAL_SPOTS)
        return psf.clip(0), False
    above = psf[inside] - background.level
    smooth = smoothed(above)
    if smooth.max() < 1.5 * background.noise.mean():
        raise InputError("The PSF has no peak that stands out from its noise.")
    light = np.zeros_like(psf)
    light[inside] = without_noise(above, background.noise * background.white)
    if _holds_several_spots(smooth):
        if _holds_several_spots(smoothed(light)):
            raise InputError(_SEVERAL_SPOTS)
        monitor.warn(f"{_SEVERAL_SPOTS} Only the brightest is used.")
    level = background.level.mean()
    monitor.note(
        f"Removed a background of {level:.4g} from the PSF ({level / psf.max():.1%} of its peak)"
        + (f", and noise of {background.noise.mean():.2g} from its faint parts." if background.white else ".")
    )
    return light, True


def _without_hot_pixels(psf: Stack, monitor: Monitor) -> Stack:
    """Replace the hot pixels of a noisy recording, unless the PSF is itself a single bright voxel."""
    if np.median(psf) <= 0.005 * psf.max() or not (noise := voxel_noise(psf)):
        return psf
    healed = psf.copy()
    heal_hot_pixels(healed)
    changed = healed != psf
    spot = box_around(brightest(healed), (1, 1, 1), psf.shape)
    if not changed.any() or changed[spot].any() or healed.max() < np.median(psf) + 10 * noise:
        return psf
    monitor.note(f"Replaced {changed.sum()} hot pixel(s) of the PSF.")
    return healed


def _holds_several_spots(light: Stack) -> bool:
    from_above = light.max(axis=0, keepdims=True)
    peak = brightest(from_above)
    top = from_above.max()
    from_above[box_around(peak, 4 * rough_fwhm(from_above, peak), from_above.shape)] = 0
    return bool(from_above.max() > 0.35 * top)


def _unwrapped(light: Stack, monitor: Monitor) -> Stack:
    """Centre a PSF that was saved for an FFT, with its peak in the first voxel and the rest wrapped."""
    if brightest(light).any() or min(light.shape[1:]) < 4:
        return light
    wrapped, next_to = (min(light[0, step, 0], light[0, 0, step]) - light.min() for step in (-1, 1))
    if wrapped <= 0.5 * next_to:
        return light
    monitor.note("The PSF was stored wrapped around its corners; unwrapped it.")
    return np.fft.fftshift(light)


def _centre(light: Stack, recorded: bool) -> PerAxis:
    peak = brightest(smoothed(light) if recorded else light)
    widths = rough_fwhm(light, peak)
    centre = find_centre(light, peak, widths)
    on_grid = np.rint(2 * centre) / 2
    centre = np.where(np.abs(centre - on_grid) < _CENTRED, on_grid, centre)
    tied = np.count_nonzero(light >= (1 - 1e-4) * light.max()) > 1
    if recorded or tied or (peak != np.array(light.shape) // 2).any() or (centre == peak).all():
        return centre
    # The file is centred on its peak. Keep that, unless the PSF is symmetric about the centre found here.
    half = np.minimum(np.ceil(widths), np.array(light.shape) // 2)
    cores = (sample_centred(light, point, half) for point in (centre, peak))
    moved_error, kept_error = (np.abs(core - np.flip(core)).sum() for core in cores)
    return centre if moved_error < 0.02 * kept_error else peak


def _symmetric_if_nearly(psf: Stack) -> Stack:
    """Undo rounding errors, because convolving with an exactly symmetric PSF is faster."""
    for axis in range(3):
        if np.allclose(psf, np.flip(psf, axis), rtol=0, atol=1e-7 * psf.max()):
            psf = (psf + np.flip(psf, axis)) / 2
    return psf


def trimmed(psf: Stack) -> Stack:
    """Cut from a centred PSF the margins that are 0 on both sides."""
    half = [(side.stop - side.start) // 2 for side in bounding_box((psf + np.flip(psf)) > 0)]
    return cut_centred(psf, np.array(psf.shape) // 2, half)


def warn_if_cut_off(light: Stack, monitor: Monitor) -> None:
    borders = [
        float(light.take([0, -1], a).max() / light.max()) if light.shape[a] > 1 else 0 for a in range(3)
    ]
    if cut := [name for name, share in zip("ZYX", borders, strict=True) if share > 0.1]:
        monitor.warn(
            f"The PSF is cut off in {', '.join(cut)}: at its border it still has "
            f"{max(borders):.0%} of its peak, so some blur will stay. Make a larger one."
        )
