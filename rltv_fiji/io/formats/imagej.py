"""ImageJ's TIFF: its description, calibration, colours and Info text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from rltv_fiji.io.formats.tiff_pixels import outgrows_tiff, reserve_planes
from rltv_fiji.io.metadata import optics, zeiss_fields
from rltv_fiji.io.metadata import record as records
from rltv_fiji.io.metadata.units import seconds, step_um
from rltv_fiji.io.source import StoredImage
from rltv_fiji.volume import Channel, Volume

_STRAIGHT_LINE = 0  # ImageJ's number for this calibration function
_LEVEL = "+.8e"  # always of one length, so that a display range can be changed in place


def describe(image: StoredImage, metadata: Mapping[str, Any], resolution: tuple[float, float]) -> StoredImage:
    """Return `image` with tifffile's `imagej_metadata` and the X and Y `resolution` in pixels a unit."""
    unit = metadata.get("unit", "")
    x_unit, y_unit, z_unit = (_unescape(metadata.get(key, unit)) for key in ("unit", "yunit", "zunit"))
    steps = {
        "X": step_um(resolution[0] and 1 / resolution[0], x_unit),
        "Y": step_um(resolution[1] and 1 / resolution[1], y_unit),
        "Z": step_um(metadata.get("spacing"), z_unit),
        "T": seconds(metadata.get("finterval"), _unescape(metadata.get("tunit", "s"))),
    }
    notes = []
    if steps["X"] is None and x_unit.strip() not in ("", "pixel", "pixels"):
        notes.append(f"Its calibration in '{x_unit}' is no voxel size of a microscope, so it is not used.")
    elif steps["X"] and "spacing" not in metadata and image.size("Z") > 1:
        notes.append(f"It states no z step. ImageJ shows 1 {z_unit} then, whether or not that is true.")
    info, count = str(metadata.get("Info", "")), image.size("C")
    channels = channels_from_info(info, count, _listed(metadata.get("Labels"))[:count])
    luts = _listed(metadata.get("LUTs"))
    if len(luts) == count:
        colors = (optics.color(lut[:, -1]) for lut in luts)
        channels = tuple(replace(one, color=color) for one, color in zip(channels, colors, strict=True))
    line = metadata.get("cf") == _STRAIGHT_LINE
    return replace(
        image,
        format="ImageJ TIFF",
        steps=steps,
        channels=channels,
        record=records.from_pairs(_info_pairs(info).items()),
        scaling=(float(metadata.get("c1", 1)), float(metadata.get("c0", 0))) if line else (1.0, 0.0),
        notes=tuple(notes),
    )


def channels_from_info(info: str, count: int, labels: Sequence[str] = ()) -> tuple[Channel, ...]:
    """Read an image's `count` channels from its Info text and the slice labels of its first `count` planes.

    The text outlives Split Channels and Arrange Channels, so it is used only where it is clear which
    channel is which: Bio-Formats' labels ("c:2/3") tell, and else the count must be the same.
    """
    pairs = _info_pairs(info)
    described = records.recorded_list(records.from_pairs(pairs.items()), "channels", Channel)
    described = described or zeiss_fields.channels_from_pairs(pairs)
    marks = [re.match(r"c:(\d+)", label or "") for label in labels]
    numbers = [int(mark[1]) - 1 for mark in marks if mark]
    if len(numbers) == count and all(0 <= number < len(described) for number in numbers):
        return tuple(described[number] for number in numbers)
    return described if len(described) == count else (Channel(),) * count


def info_text(record: Mapping[str, Any]) -> str:
    """Return a record as lines for ImageJ's Info property, where a macro's `getInfo` finds them."""
    return "".join(f"{key} = {value}\n" for key, value in records.to_pairs(record).items())


def slice_labels(volume: Volume) -> list[str]:
    """Label each plane, in TZC order, with its channel and frame. Return [] if there is nothing to say."""
    frames, count, planes = volume.shape[:3]
    if count == 1 and not volume.frame_labels:
        return []
    names = [f"c:{n}/{count} {c.name}" if count > 1 else "" for n, c in enumerate(volume.channels, 1)]
    frame_labels = volume.frame_labels or [""] * frames
    return [f"{name.strip()} {frame}".strip() for frame in frame_labels for name in names * planes]


def create(path: Path, like: Volume, dtype: np.dtype[Any], record: Mapping[str, Any]) -> int:
    """Write a hyperstack of zeros and return where its planes begin. They follow in TZC order."""
    frames, channels, planes, height, width = like.shape
    z, y, x = like.voxel_size_um
    metadata: dict[str, Any] = {"axes": "TZCYXS", "Info": info_text(record)}
    metadata["min"] = metadata["max"] = format(0, _LEVEL)
    if x and y:
        metadata["unit"] = "micron"
    if z:
        metadata |= {"spacing": z} if x and y else {"spacing": z, "unit": "pixel", "zunit": "micron"}
    if like.frame_interval_s:
        metadata["finterval"] = like.frame_interval_s
    if labels := slice_labels(like):
        metadata["Labels"] = labels
    if any(channel.color for channel in like.channels):
        ramp = np.linspace(0, 1, 256)
        colors = (channel.color or (255, 255, 255) for channel in like.channels)
        metadata["LUTs"] = [np.rint(np.outer(color, ramp)).astype(np.uint8) for color in colors]
    if channels > 1:
        metadata |= {"mode": "composite", "Ranges": (0.0, 0.0) * channels}
    if "value_scale" in record:
        scale, offset = record["value_scale"], record["value_offset"]
        metadata |= {"cf": _STRAIGHT_LINE, "c0": offset, "c1": scale, "vunit": "Gray Value"}
    # Past 4 GB, ImageJ's own files have one directory and then all planes; it cannot open BigTIFF.
    truncate = outgrows_tiff(like.shape, dtype)
    shape, resolution = (frames, planes, channels, height, width, 1), (1 / x, 1 / y) if x and y else None
    return reserve_planes(path, shape, dtype, resolution, imagej=True, metadata=metadata, truncate=truncate)


def set_display_ranges(path: Path, ranges: list[tuple[float, float]]) -> None:
    """Store each channel's range. Else ImageJ sets the contrast by the first plane, often just background."""
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tags, description = tiff.pages.first.tags, tiff.pages.first.description
        for key, level in zip(("min", "max"), ranges[0], strict=True):
            description = re.sub(rf"(?m)^{key}=.*$", f"{key}={level:{_LEVEL}}", description)
        if len(ranges) > 1:
            metadata = {**tags["IJMetadata"].value, "Ranges": np.ravel(ranges).tolist()}
            tags["IJMetadata"].overwrite(tifffile.imagej_metadata_tag(metadata, "<")[0][3])
        tags["ImageDescription"].overwrite(description)


def _info_pairs(info: str) -> dict[str, str]:
    lines = (line.partition(" = ") for line in info.splitlines())
    return {key.strip(): value.strip() for key, separator, value in lines if separator}


def _unescape(text: Any) -> str:
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda match: chr(int(match[1], 16)), str(text))


def _listed(value: Any) -> list[Any]:
    """tifffile gives a list of one as its only item."""
    return [] if value is None else value if isinstance(value, list) else [value]
