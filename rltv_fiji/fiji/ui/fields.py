"""A command's option as a field of a dialog, filled in with what the image states."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

from rltv_fiji.fiji.convert.windows import Window
from rltv_fiji.fiji.macro.options import to_texts
from rltv_fiji.fiji.ui.form import Form
from rltv_fiji.psf.optics import needed, resolve_optics
from rltv_fiji.settings.base import Option
from rltv_fiji.settings.optics import OpticsOptions
from rltv_fiji.volume import Optics

_PATH_SEPARATOR = " | "
_UNKNOWN, _NOT_NEEDED = "?", "-"  # what a list shows in the place of a value


class StatedValue(NamedTuple):
    text: str  # the value as a field shows it; empty where the image says nothing
    note: str  # where it came from, or what is missing


def add_field(form: Form, option: Option, given: Sequence[str], stated: StatedValue | None) -> None:
    """Add a field that shows the given texts, or else the image's own value, or else the default."""
    value = _PATH_SEPARATOR.join(given) or (stated and stated.text) or _default_text(option)
    if option.kind is bool:
        form.checkbox(option.name, option.label, value)
    elif option.choices:
        items = {"": "(choose)" if option.required else "(not set)"} if option.default is None else {}
        form.choice(option.name, option.label, items | {c: c for c in (*option.choices, value) if c}, value)
    elif option.kind is Path:
        form.path(option.name, option.label, value, option.folder)
    else:
        form.text(option.name, option.label, value)


def read_field(form: Form, option: Option, stated: StatedValue | None) -> list[str]:
    """Return the field's macro texts. The image's own value gives none, so a recording suits other files."""
    value = form.value(option.name)
    if stated:
        value = "" if value == stated.text else _fill_placeholders(value)
    if value in ("", _default_text(option)):
        return []
    many = option.kind is Path and option.count == "many"
    return [path.strip() for path in value.split(_PATH_SEPARATOR)] if many else [value]


def stated_values(window: Window) -> dict[str, StatedValue]:
    """Return the voxel size and the optics of an image, by option name."""
    steps = [_word(step) for step in window.voxel_size_um]
    if window.slices == 1 and not window.frames_may_be_slices:
        steps[0] = _NOT_NEEDED
    stated = {"voxel_size": _stated(steps, "Z, Y, X from Image > Properties", "Z, Y, X: ")}
    channels = [
        None if channel.transmitted else resolve_optics(channel, OpticsOptions(), index, window.channel_count)
        for index, channel in enumerate(window.channels)
    ]
    for name in {field.name for field in fields(Optics)} & OpticsOptions.model_fields.keys():
        words = [_optical_word(optics, name) for optics in channels]
        distinct = set(words) - {_NOT_NEEDED}
        sources = [optics.sources[name] for optics in channels if optics and name in optics.sources]
        note = f"{sources[0]}; ..." if len(set(sources)) > 1 else next(iter(sources), "the image")
        stated[name] = _stated(list(distinct) if len(distinct) == 1 else words, note)
    return stated


def _default_text(option: Option) -> str:
    return _PATH_SEPARATOR.join(to_texts(option.default, option))


def _fill_placeholders(typed: str) -> str:
    """An option needs a value at every place of a list, even where it will not be used."""
    words = [word.strip() for word in typed.split(",")]
    if _NOT_NEEDED not in words:
        return typed
    filler = next((word for word in words if word != _NOT_NEEDED), _NOT_NEEDED)
    return ", ".join(filler if word == _NOT_NEEDED else word for word in words)


def _stated(words: Sequence[str], source: str, prefix: str = "") -> StatedValue:
    if set(words) <= {_UNKNOWN, _NOT_NEEDED}:
        return StatedValue("", f"{prefix}not stated in the image")
    note = f"{prefix}{_UNKNOWN} is not stated in the image" if _UNKNOWN in words else source
    return StatedValue(", ".join(words), note)


def _optical_word(optics: Optics | None, name: str) -> str:
    if optics is None or (optics.microscope and name not in needed(optics) and getattr(optics, name) is None):
        return _NOT_NEEDED
    return _word(getattr(optics, name))


def _word(value: object) -> str:
    return _UNKNOWN if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
