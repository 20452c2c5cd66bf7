"""Nikon ND2 through the nd2 package."""

import math
from pathlib import Path
from typing import Any

import nd2
import numpy as np
from numpy.typing import NDArray

from rltv_fiji.io.metadata import optics
from rltv_fiji.io.metadata.optics import Stated
from rltv_fiji.io.metadata.units import seconds, step_um
from rltv_fiji.io.source import (
    CUT_SHORT,
    Region,
    Source,
    Unreadable,
    check_fits,
    flat_index,
    gather,
    stopped_early,
)
from rltv_fiji.volume import Channel

# The first that a channel has decides: a two-photon channel is also flagged as laser scanning.
_MICROSCOPES = {
    **dict.fromkeys(("SIM", "iSIM", "sora", "liveSR", "RCM", "TIRF", "dsdConfocal"), None),
    **dict.fromkeys(("sweptFieldConfocalPinhole", "sweptFieldConfocalSlit"), None),
    "multiphoton": "two-photon",
    "spinningDiskConfocal": "spinning-disk",
    "laserScanConfocal": "confocal",
    "camera": "widefield",
}
_TRANSMITTED = {"brightfield", "phaseContrast", "diContrast", "transmitDetector"}


def open_sources(path: Path) -> list[Source]:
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
        notes, loop_shape[0] = stopped_early(whole, loop_shape[0]), whole
    pixel_bytes = math.prod(loop_shape + frame_shape) * dtype.itemsize
    check_fits(pixel_bytes, path.stat().st_size, compressed=attributes.compressionType == "lossless")

    def read(region: Region) -> NDArray[Any]:
        with nd2.ND2File(path) as file:

            def frame(index: tuple[int, ...]) -> NDArray[Any]:
                return file.read_frame(flat_index(index, loop_shape)).reshape(frame_shape)

            return gather(region, len(loop_shape), dtype, frame)

    source = Source(
        "".join(axis if axis in "TCZYXS" else "P" for axis in loop_axes + frame_axes),
        (*loop_shape, *frame_shape),
        np.dtype(dtype),
        read,
        "Nikon ND2",
        steps=_steps(channels, loops),
        channels=tuple(map(_channel, channels)),
        bit_depth=attributes.bitsPerComponentSignificant,
        notes=notes,
    )
    return [source]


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
    # Nikon's point scanners add no magnification before the pinhole; a disk's relay is not recorded.
    magnification = scope.objectiveMagnification if kind == "laserScanConfocal" else None
    found = optics.collect(
        Stated("microscope", _MICROSCOPES.get(kind), f"ND2 modality {kind}"),
        Stated("na", scope.objectiveNumericalAperture, "ND2 numerical aperture"),
        Stated("immersion_index", scope.immersionRefractiveIndex, "ND2 refractive index"),
        Stated("excitation_nm", light.excitationLambdaNm, "ND2 excitation wavelength"),
        Stated("emission_nm", light.emissionLambdaNm, "ND2 emission wavelength"),
        Stated("pinhole_um", scope.pinholeDiameterUm, "ND2 pinhole diameter"),
        Stated("magnification", magnification, "ND2 objective magnification"),
    )
    transmitted = bool(flags & _TRANSMITTED) or optics.names_transmitted_detector(light.name)
    return Channel(light.name, optics.color(light.color), found, transmitted)
