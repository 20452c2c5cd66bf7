"""OME-Zarr: versions 0.4 and 0.5 are read at full resolution; 0.4, which more programs open, is written."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from rltv_fiji.io.metadata import optics
from rltv_fiji.io.metadata import record as records
from rltv_fiji.io.metadata.ome_xml import OmeDocument
from rltv_fiji.io.metadata.units import seconds, step_um
from rltv_fiji.io.source import StoredImage, Unreadable
from rltv_fiji.volume import AXES, Channel, Volume

_ARRAY = "0"
_RECORD_KEY = "rltv-fiji"


def open_images(path: Path) -> list[StoredImage]:
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return [_bare_image(root, "Q" * (root.ndim - 2) + "YX")]
    images = [_image(group) for group in _image_groups(root)]
    converted = path / "OME" / "METADATA.ome.xml"  # where bioformats2raw keeps the optics
    if converted.is_file() and len((document := OmeDocument(converted.read_bytes())).images) == len(images):
        return list(map(document.describe, images, document.images))
    return images


def _attributes(group: Any) -> Mapping[str, Any]:
    return group.attrs.get("ome", group.attrs)


def _image_groups(group: Any) -> Iterator[Any]:
    """Yield the group itself, or the images of a converted file, a plate or a well."""
    if "multiscales" in _attributes(group):
        yield group
        return
    for name, member in sorted(group.groups(), key=lambda item: (len(item[0]), item[0])):
        if name != "OME":
            yield from _image_groups(member)


def _image(group: Any) -> StoredImage:
    attributes = _attributes(group)
    pyramid = attributes["multiscales"][0]
    level = pyramid["datasets"][0]
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in pyramid.get("axes", "tczyx")]
    letters = "".join(map(_letter, axes))
    scale = np.ones(len(axes))
    for owner in (level, pyramid):
        for transformation in owner.get("coordinateTransformations", []):
            scale *= transformation.get("scale", 1)
    steps = {
        letter: (seconds if letter == "T" else step_um)(step, axis.get("unit"))
        for letter, step, axis in zip(letters, scale, axes, strict=True)
    }
    shown = attributes.get("omero", {}).get("channels", [])
    channels = tuple(Channel(str(c.get("label") or ""), optics.hex_color(c.get("color"))) for c in shown)
    name = group.path or str(pyramid.get("name") or "")
    image = replace(_bare_image(group[level["path"]], letters), name=name, steps=steps, channels=channels)
    return records.with_record(image, records.upgraded(group.attrs.get(_RECORD_KEY, {})))


def _letter(axis: Mapping[str, Any]) -> str:
    name = str(axis["name"]).upper()
    return {"time": "T", "channel": "C"}.get(axis.get("type", ""), name if name in [*AXES] else "Q")


def _bare_image(array: Any, axes: str) -> StoredImage:
    if len(axes) != array.ndim:
        raise Unreadable(f"holds an array of {array.ndim} dimension(s) that its axes do not describe")
    return StoredImage(axes, array.shape, array.dtype, array.__getitem__, "OME-Zarr")


def create(path: Path, like: Volume, dtype: np.dtype[Any], record: Mapping[str, Any]) -> None:
    """Write an image of zeros, with one uncompressed chunk for each plane."""
    steps = (like.frame_interval_s, None, *like.voxel_size_um)
    kinds = [("time", "second"), ("channel", None), *[("space", "micrometer")] * 3]
    axes = [
        {"name": axis.lower(), "type": kind} | ({"unit": unit} if step else {})
        for axis, (kind, unit), step in zip(AXES, kinds, steps, strict=True)
    ]
    scale = {"type": "scale", "scale": [float(step or 1) for step in steps]}
    levels = [{"path": _ARRAY, "coordinateTransformations": [scale]}]
    attributes = {
        "multiscales": [{"version": "0.4", "name": like.name, "axes": axes, "datasets": levels}],
        _RECORD_KEY: records.from_pairs(records.to_pairs(record).items()),
    }
    zarr.create_group(path, zarr_format=2, attributes=attributes).create_array(
        _ARRAY,
        shape=like.shape,
        dtype=dtype,
        chunks=(1, 1, 1, *like.shape[3:]),
        compressors=None,
        fill_value=0,
        chunk_key_encoding={"name": "v2", "separator": "/"},
    )
    for index in np.ndindex(like.shape[:3]):
        chunk = plane_path(path, *index)
        chunk.parent.mkdir(parents=True)
        with chunk.open("wb") as file:
            file.truncate(like.shape[3] * like.shape[4] * dtype.itemsize)
    set_display_ranges(path, [(0.0, 1.0)] * like.shape[1])


def plane_path(path: Path, frame: int, channel: int, plane: int) -> Path:
    return path / f"{_ARRAY}/{frame}/{channel}/{plane}/0/0"


def set_display_ranges(path: Path, ranges: list[tuple[float, float]]) -> None:
    group = zarr.open_group(path, mode="r+")
    channels = records.recorded_list(group.attrs[_RECORD_KEY], "channels", Channel)  # type: ignore[arg-type]
    shown: list[Any] = [
        {
            "label": channel.name,
            "color": bytes(channel.color or (255, 255, 255)).hex().upper(),
            "active": True,
            "window": {"min": low, "max": high, "start": low, "end": high},
        }
        for channel, (low, high) in zip(channels, ranges, strict=True)
    ]
    group.attrs["omero"] = {"channels": shown}
