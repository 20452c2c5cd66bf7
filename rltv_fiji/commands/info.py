"""Show what was understood from a file."""

from collections.abc import Iterator
from typing import Any

from rltv_fiji.io.read import FilePixels, list_scenes
from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Outcome, Row, Table
from rltv_fiji.settings.files import InfoSettings
from rltv_fiji.volume import Channel, Volume

_UNKNOWN = "not stated"
_OPTICS = ("microscope", "na", "immersion_index", "excitation_nm", "emission_nm")
_PINHOLE = ("pinhole_au", "pinhole_um", "magnification")


def describe(settings: InfoSettings, monitor: Monitor, image: Volume) -> Outcome:
    """Tabulate the image's properties, optics, scenes and recorded settings, without reading its pixels."""
    tables = {"info": Table({"property": name, "value": value} for name, value in _properties(image))}
    if optics := [row for number, c in enumerate(image.channels, 1) for row in _optics(number, c)]:
        tables["optics"] = Table(optics)
    if isinstance(image.pixels, FilePixels):
        if len(scenes := list_scenes(image.pixels.path)) > 1:
            monitor.note(f"{image.name}: this is scene {settings.scene or 1} of {len(scenes)}.")
            tables["scenes"] = Table({"scene": n, "image": title} for n, title in enumerate(scenes, 1))
        if made_with := image.pixels.stored.record.get("settings"):
            tables["settings"] = Table({"option": name, "value": value} for name, value in made_with.items())
    return Outcome(tables=tables)


def _properties(image: Volume) -> Iterator[tuple[str, Any]]:
    frames, channels, planes, height, width = image.shape
    yield "name", image.name
    if isinstance(image.pixels, FilePixels):
        yield "format", image.pixels.stored.format
        if version := image.pixels.stored.record.get("version"):
            yield "written by", f"rltv-fiji {version}"
    yield "axes", image.axes
    yield from {"time points": frames, "channels": channels, "planes": planes}.items()
    yield from {"height": height, "width": width, "pixel type": image.pixels.dtype.name}.items()
    for axis, step in zip("zyx", image.voxel_size_um, strict=True):
        if axis != "z" or planes > 1:
            yield f"voxel {axis} (µm)", step or _UNKNOWN
    if frames > 1:
        yield "frame interval (s)", image.frame_interval_s or _UNKNOWN
    if image.saturation:
        yield "saturates at", int(image.saturation)
    for number, channel in enumerate(image.channels, 1):
        kind = "transmitted light" if channel.transmitted else ""
        kind = f"not restored: {channel.not_restored}" if channel.not_restored else kind
        if words := ", ".join(filter(None, (channel.name, kind))):
            yield f"channel {number}", words


def _optics(number: int, channel: Channel) -> Iterator[Row]:
    """List a fluorescence channel's optics by option name, and if it has any, what a PSF model lacks."""
    values = {name: getattr(channel.optics, name) for name in _OPTICS + _PINHOLE}
    if channel.transmitted or not any(values.values()):
        return
    for name, value in values.items():
        if value or name in _OPTICS:
            source = channel.optics.sources.get(name, "")
            yield {"channel": number, "option": name, "value": value or _UNKNOWN, "source": source}
