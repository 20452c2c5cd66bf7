"""What an image says about itself, worded for the fields of a dialog, each with where it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from rltv_fiji.fiji.windows import Window
from rltv_fiji.psf.optics import needed, resolve_optics
from rltv_fiji.settings.optics import OpticsOptions
from rltv_fiji.volume import Optics

UNKNOWN, NOT_NEEDED = "?", "-"


@dataclass(frozen=True)
class Stated:
    text: str  # empty where the image says nothing
    source: str


def stated_values(window: Window) -> dict[str, Stated]:
    """By option name."""
    count = window.channel_count
    optics = [
        None if channel.transmitted else resolve_optics(channel, OpticsOptions(), index, count)
        for index, channel in enumerate(window.channels)
    ]
    stated = {"voxel_size": _voxel_size(window)}
    for name in {field.name for field in fields(Optics)} & OpticsOptions.model_fields.keys():
        words = [_optical_word(item, name) for item in optics]
        first, *others = dict.fromkeys(i.sources[name] for i in optics if i and name in i.sources) or [
            "the image"
        ]
        distinct = set(words) - {NOT_NEEDED}
        stated[name] = _stated(
            list(distinct) if len(distinct) == 1 else words, first + "; ..." * bool(others)
        )
    return stated


def fill_placeholders(typed: str) -> str:
    """An option needs a value at every place of a list, even where it will not be used."""
    words = [word.strip() for word in typed.split(",")]
    if NOT_NEEDED not in words:
        return typed
    filler = next((word for word in words if word != NOT_NEEDED), NOT_NEEDED)
    return ", ".join(filler if word == NOT_NEEDED else word for word in words)


def _voxel_size(window: Window) -> Stated:
    words = [_word(step) for step in window.voxel_size_um]
    if window.slices == 1 and not window.frames_may_be_slices:
        words[0] = NOT_NEEDED
    return _stated(words, "Z, Y, X from Image > Properties", "Z, Y, X: ")


def _stated(words: Sequence[str], source: str, prefix: str = "") -> Stated:
    if set(words) <= {UNKNOWN, NOT_NEEDED}:
        return Stated("", f"{prefix}not stated in the image")
    return Stated(
        ", ".join(words), f"{prefix}{UNKNOWN} is not stated in the image" if UNKNOWN in words else source
    )


def _optical_word(optics: Optics | None, name: str) -> str:
    if optics is None or (optics.microscope and name not in needed(optics) and getattr(optics, name) is None):
        return NOT_NEEDED
    return _word(getattr(optics, name))


def _word(value: object) -> str:
    return UNKNOWN if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
