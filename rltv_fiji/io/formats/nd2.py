"""Nikon ND2 through the nd2 package."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import nd2
import numpy as np
from numpy.typing import NDArray

from rltv_fiji.io.metadata import optics
from rltv_fiji.io.metadata.units import seconds, step_um
from rltv_fiji.io.regions import Slices, flat_index, gather
from rltv_fiji.io.source import CUT_SHORT, STOPPED_EARLY, StoredImage, Unreadable, check_fits
from rltv_fiji.volume import Channel

# A channel's first flag in this order decides, since a two-photon channel is also flagged as laser scanning.
_MICROSCOPES = {
    **dict.fromkeys(("SIM", "iSIM", "sora", "liveSR", "RCM", "TIRF", "dsdConfocal"), None),
    **dict.fromkeys(("sweptFieldConfocalPinhole", "sweptFieldConfocalSlit"), None),
    "multiphoton": "two-photon",
    "spinningDiskConfocal": "spinning-disk",
    "laserScanConfocal": "confocal",
    "camera": "widefield",
}
_TRANSMITTED = {"brightfield", "phaseContrast", "diContrast", "transmitDetector"}


def open_images(path: Path) -> list[StoredImage]:
    with nd2.ND2File(path) as file:
        if file.is_legacy:
            raise Unreadable("is an ND2 of the old JPEG 2000 kind; open it in Fiji and save it as TIFF")
        sizes, attributes, dtype = dict(file.sizes), file.attributes, file.dtype
        channels, loops = file.metadata.channels or [], file.experiment
    frame_axes = [axis for axis in sizes if axis in "CYXS"]
    loop_axes = [axis for axis in sizes if axis not in frame_axes]
    frame_shape, loop_shape = ([sizes[axis] for axis in axes] for axes in (frame_axes, loop_axes))
    notes: tuple[str, ...] = ()
    if attributes.sequenceCount < math.prod(loop_shape):
        whole = attributes.sequenceCount // math.prod(loop_shape[1:])
        if loop_axes[:1] != ["T"] or not whole:
            raise Unreadable(CUT_SHORT)
        notes, loop_shape[0] = (STOPPED_EARLY.format(whole, loop_shape[0]),), whole
    pixel_bytes = math.prod(loop_shape + frame_shape) * dtype.itemsize
    check_fits(pixel_bytes, path.stat().st_size, compressed=attributes.compressionType == "lossless")

    def read(region: Slices) -> NDArray[Any]:
        def frame(index: tuple[int, ...]) -> NDArray[Any]:
            return file.read_frame(flat_index(index, loop_shape)).reshape(frame_shape)[region[len(index) :]]

        with nd2.ND2File(path) as file:
            return gather(region, len(loop_shape), dtype, frame)

    axes = "".join(axis if axis in "TCZYXS" else "P" for axis in loop_axes + frame_axes)
    image = StoredImage(axes, (*loop_shape, *frame_shape), np.dtype(dtype), read, "Nikon ND2", notes=notes)
    steps, bit_depth = _steps(channels, loops), attributes.bitsPerComponentSignificant
    return [replace(image, steps=steps, channels=tuple(map(_channel, channels)), bit_depth=bit_depth)]


def _steps(channels: list[Any], loops: list[Any]) -> dict[str, float | None]:
    steps = {}
    for volume in (channel.volume for channel in channels[:1]):
        for axis, step, known in zip("XYZ", volume.axesCalibration, volume.axesCalibrated, strict=True):
            steps[axis] = step_um(step, "µm") if known else None
    for timing in (loop.parameters for loop in loops if loop.type == "TimeLoop"):
        steps["T"] = seconds(timing.periodDiff.avg or timing.periodMs, "ms")
    return steps


def _channel(channel: Any) -> Channel:
    light, scope = channel.channel, channel.microscope
    flags = set(scope.modalityFlags)
    kind = next((flag for flag in _MICROSCOPES if flag in flags), "")
    found = optics.OpticsBuilder()
    found.add("microscope", _MICROSCOPES.get(kind), f"ND2 modality {kind}")
    found.add("na", scope.objectiveNumericalAperture, "ND2 numerical aperture")
    found.add("immersion_index", scope.immersionRefractiveIndex, "ND2 refractive index")
    found.add("excitation_nm", light.excitationLambdaNm, "ND2 excitation wavelength")
    found.add("emission_nm", light.emissionLambdaNm, "ND2 emission wavelength")
    found.add("pinhole_um", scope.pinholeDiameterUm, "ND2 pinhole diameter")
    if kind == "laserScanConfocal":  # a point scanner adds no magnification; a disk's relay is not recorded
        found.add("magnification", scope.objectiveMagnification, "ND2 objective magnification")
    transmitted = bool(flags & _TRANSMITTED) or optics.names_transmitted_detector(light.name)
    return Channel(light.name, optics.color(light.color), found.build(), transmitted)
