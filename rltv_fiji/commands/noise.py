"""The commands that measure an image's noise and remove it."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from rltv_fiji.io.regions import Gathered
from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Outcome, Row, Table
from rltv_fiji.restore.noise.detector import Detector, estimate_detector
from rltv_fiji.settings.noise import DenoiseSettings, NoiseSettings
from rltv_fiji.volume import Stack, Volume

_MOST_VOXELS_AT_ONCE = 2**28  # a longer time series is denoised frame by frame, as it is read


def estimate_noise(settings: NoiseSettings, monitor: Monitor, image: Volume) -> Outcome:
    """Tabulate the noise, the S/N, the gain and the offset of each channel and time point."""
    frames, channels = image.shape[:2]
    rows = []
    for done, (frame, channel) in enumerate(np.ndindex(frames, channels)):
        part = _about(monitor, image, frame, channel)
        stack = image.stack(frame, channel)
        detector = estimate_detector(stack)
        if not detector.reliable:
            part.warn(f"The figures are not those of a detector: {detector.reason}.")
        elif detector.gain_error > 0.2:
            part.note(
                "The image spans few grey levels, so its variance is known better than gain and offset."
            )
        figures = _figures(stack, detector, settings.of_channel("dark_level", channel, channels))
        rows.append({"frame": frame + 1, "channel": channel + 1} | figures)
        monitor.progress((done + 1) / (frames * channels), "Measuring noise")
    if settings.dark_level is None:
        monitor.note(
            "The offset is the dark level less read variance / gain; give dark_level to tell them apart. "
            "The gain includes a PMT's excess noise."
        )
    return Outcome(tables={"noise": Table(rows)}, settings=settings)


def _figures(stack: Stack, detector: Detector, dark_level: float | None) -> Row:
    dark = max(detector.offset, 0.0) if dark_level is None else dark_level
    count, total, squares = 0, 0.0, 0.0
    for plane in stack:
        light = plane[np.isfinite(plane)].astype("f8") - dark
        count, total, squares = count + light.size, total + light.sum(), squares + light @ light
    mean, power = dark + total / max(count, 1), squares / max(count, 1)
    variance = float(detector.variance(mean)) if detector.measured else math.nan
    figures = {
        "noise_variance": variance,
        "snr": math.sqrt(max(power / variance - 1, 0)) if variance else math.nan,
        "gain": detector.gain,
        "gain_error": detector.gain * detector.gain_error,
        "offset": detector.offset,
    }
    if dark_level is not None:
        figures["read_noise"] = math.sqrt(detector.variance(dark_level)) if detector.measured else math.nan
    row: Row = {name: float(value) if detector.measured else math.nan for name, value in figures.items()}
    row |= {f"correlation_{a}": round(c, 2) + 0.0 for a, c in zip("zyx", detector.correlation, strict=True)}
    return {"mean": float(mean), **row, "reliable": detector.reliable}


def denoise(settings: DenoiseSettings, monitor: Monitor, image: Volume) -> Outcome:
    """Denoise each channel and time point alone. Transmitted light passes through."""
    from rltv_fiji.restore.noise.denoise import denoise_stack

    frames, channels = image.shape[:2]
    given = [[settings.of_channel(name, c, channels) for name in ("gain", "offset")] for c in range(channels)]
    at_once = frames == 1 or math.prod(image.shape) <= _MOST_VOXELS_AT_ONCE

    @lru_cache(0 if at_once else channels)
    def compute(place: tuple[int, ...]) -> Stack:
        frame, channel = place
        stack, part = image.stack(frame, channel), _about(monitor, image, frame, channel)
        if image.channels[channel].transmitted:
            return stack.astype(np.float32)
        gain, offset = given[channel]
        detector = _with_given(estimate_detector(stack), gain, offset, stack)
        if frame == 0:
            _report(detector, part)
        return denoise_stack(stack, detector, settings.threads, part)

    for channel in (c for c in range(channels) if image.channels[c].transmitted):
        monitor.note(f"Channel {channel + 1} is transmitted light and passes through untouched.")
    pixels = Gathered(image.shape, compute)
    result = replace(image, pixels=pixels[...] if at_once else pixels, notes=(), saturation=None)
    return Outcome(images={"denoised": result}, settings=settings)


def _with_given(estimate: Detector, gain: float | None, offset: float | None, stack: Stack) -> Detector:
    """Use the given gain or offset, and choose the other to keep the variance measured at the mean."""
    if gain is None and offset is None:
        return estimate
    mean = float(stack.mean(dtype="f8"))
    variance = float(estimate.variance(mean))
    if offset is None:
        assert gain is not None
        offset = mean - variance / gain if estimate.measured else 0.0
    if gain is None:
        if not (estimate.measured and variance > 0 and mean > offset):
            return estimate
        gain = variance / (mean - offset)
    return Detector(gain, offset, correlation=estimate.correlation if estimate.reliable else (0, 0, 0))


def _report(detector: Detector, monitor: Monitor) -> None:
    if not detector.measured:
        monitor.warn(f"Left as it is: {detector.reason}.")
    elif not detector.reliable:
        monitor.warn(f"Denoising may do little here: {detector.reason}.")
    else:
        monitor.note(f"The noise has gain {detector.gain:.3g} and offset {detector.offset:.4g}.")


def _about(monitor: Monitor, image: Volume, frame: int, channel: int) -> Monitor:
    frames, channels = image.shape[:2]
    places = (("Frame", frame, frames), ("Channel", channel, channels))
    names = [f"{name} {index + 1}" for name, index, count in places if count > 1]
    done, total = frame * channels + channel, frames * channels
    return monitor.part(done / total, (done + 1) / total, ", ".join(names))
