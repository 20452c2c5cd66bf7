"""Turn a `Volume` into an ImageJ image: in the Java heap if it fits, and else as a virtual stack on disk."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.fiji.bridge.java import Java, JavaObject, set_number
from rltv_fiji.fiji.convert.spill import heap_has_room, spill
from rltv_fiji.fiji.convert.windows import Window
from rltv_fiji.io.formats.imagej import info_text, slice_labels
from rltv_fiji.io.metadata.record import make_record
from rltv_fiji.monitor import Monitor
from rltv_fiji.volume import Volume, VoxelSize

_COMPOSITE = 1
_WHITE = 255, 255, 255
_SLAB_VOXELS = 2**23


@dataclass(frozen=True)
class Look:
    """How an input is shown, for its results to match. A copy, since the input may be closed meanwhile."""

    calibration: JavaObject
    voxel_size_um: VoxelSize
    luts: list[JavaObject]
    mode: int
    slices: int
    slice: int

    @classmethod
    def of(cls, window: Window) -> Self:
        image = window.image
        return cls(
            image.getCalibration().copy(),
            window.voxel_size_um,
            [] if window.is_rgb else [lut.clone() for lut in image.getLuts()],
            int(image.getDisplayMode()) or _COMPOSITE,
            window.slices,
            int(image.getZ()),
        )


def make_image(
    java: Java,
    volume: Volume,
    monitor: Monitor,
    look: Look | None = None,
    settings: Mapping[str, Any] | None = None,
    heap_share: float | None = 0.7,
) -> JavaObject:
    """Return an `ImagePlus` that is not yet shown, with the `look` of its input and `settings` in its Info.

    It is a virtual stack if it would take more than `heap_share` of the free heap; None means never.
    """
    frames, count, planes = volume.shape[:3]
    size = math.prod(volume.shape) * _imagej_dtype(volume.pixels.dtype).itemsize
    if heap_share is None or heap_has_room(java, size / heap_share):
        stack, ranges = _fill_stack(java, volume, monitor)
        signed = volume.pixels.dtype == np.int16
    else:
        monitor.progress(0, "Writing a virtual stack")
        stack, signed = spill(java, volume), False
        middles = (volume.pixels[frames - 1, channel, planes // 2] for channel in range(count))
        ranges = np.array([_range(plane) for plane in middles])
        monitor.note(
            f"{size / 2**20:,.0f} MB do not fit ImageJ's memory, so they are a virtual stack on disk."
        )
    image = java.type("ij.ImagePlus")(volume.name, stack)
    image.setDimensions(count, planes, frames)
    image.setOpenAsHyperStack(sum(size > 1 for size in (frames, count, planes)) > 1 or frames > 1)
    if count > 1:
        image = java.type("ij.CompositeImage")(image, look.mode if look else _COMPOSITE)
    image.setCalibration(_calibration(java, volume, look))
    if signed:
        image.getLocalCalibration().setSigned16BitCalibration()
    _set_luts(java, image, volume, look, ranges)
    image.setProperty("Info", info_text(info_record(volume, settings)))
    plane = look.slice if look and look.slices == planes else planes // 2 + 1
    image.setPosition(1, plane, frames if volume.frame_labels else 1)
    return image


def _imagej_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype({"u1": np.uint8, "u2": np.uint16, "i2": np.uint16}.get(dtype.str[1:], np.float32))


def _fill_stack(java: Java, volume: Volume, monitor: Monitor) -> tuple[JavaObject, NDArray[Any]]:
    frames, count, planes, height, width = volume.shape
    stack = java.type("ij.ImageStack")(width, height)
    labels = iter(slice_labels(volume))
    ranges = np.tile([np.inf, -np.inf], (count, 1))
    step = max(1, _SLAB_VOXELS // (count * height * width))
    for frame in range(frames):
        for start in range(0, planes, step):
            monitor.progress((frame + start / planes) / frames, "Passing the image to ImageJ")
            slab = np.asarray(volume.pixels[frame, :, start : start + step])
            if slab.dtype == np.int16:
                slab = slab.view(np.uint16) ^ 0x8000
            slab = slab.astype(_imagej_dtype(slab.dtype), copy=False)
            for channel, (low, high) in enumerate(map(_range, slab)):
                ranges[channel] = min(ranges[channel, 0], low), max(ranges[channel, 1], high)
            for plane, channel in np.ndindex(slab.shape[1], count):
                stack.addSlice(next(labels, ""), java.array(slab[channel, plane]))
    return stack, ranges


def _range(pixels: NDArray[Any]) -> tuple[float, float]:
    return float(np.fmin.reduce(pixels, axis=None)), float(np.fmax.reduce(pixels, axis=None))


def _calibration(java: Java, volume: Volume, look: Look | None) -> JavaObject:
    """Where the voxels are the input's, keep its calibration with its units and origin."""
    z, y, x = volume.voxel_size_um
    if look and (y, x) == look.voxel_size_um[1:] and z in (None, look.voxel_size_um[0]):
        calibration = look.calibration.copy()
        calibration.disableDensityCalibration()
    else:
        calibration = java.type("ij.measure.Calibration")()
        for field, step in {"pixelDepth": z, "pixelHeight": y, "pixelWidth": x}.items():
            set_number(calibration, field, step or 1)
        if x and y:
            calibration.setUnit("micron")
        elif z:
            calibration.setZUnit("micron")
        set_number(calibration, "frameInterval", volume.frame_interval_s or 0)
    if volume.frame_labels:
        set_number(calibration, "frameInterval", 0)
    return calibration


def _set_luts(java: Java, image: JavaObject, volume: Volume, look: Look | None, ranges: NDArray[Any]) -> None:
    count = len(volume.channels)
    for index, channel in enumerate(volume.channels):
        if look and len(look.luts) == count:
            lut = look.luts[index].clone()
        elif colour := channel.color or (channel.transmitted and _WHITE):
            lut = java.type("ij.process.LUT").createLutFromColor(java.type("java.awt.Color")(*colour))
        else:
            lut = image.getChannelLut(index + 1) if count > 1 else image.getProcessor().getLut()
        set_number(lut, "min", ranges[index, 0])
        set_number(lut, "max", ranges[index, 1])
        if count > 1:
            image.setChannelLut(lut, index + 1)
        else:
            image.setLut(lut)


def info_record(volume: Volume, settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the metadata for which ImageJ has no field. It goes into the Info, where `Window` reads it."""
    record = make_record(volume, settings)
    if volume.saturation is not None:
        record["saturation"] = volume.saturation
    if volume.voxel_size_um[0] is None:
        record["no_z_step"] = True
    return record
