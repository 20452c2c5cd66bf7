"""The record: what our outputs say about themselves beyond their format's own fields, in every format."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from rltv_fiji.io.source import StoredImage
from rltv_fiji.version import __version__
from rltv_fiji.volume import Channel, Volume

PREFIX = "rltv_fiji_"  # ImageJ's getInfo finds no key with a dot in it
Record = dict[str, Any]
Scaling = tuple[float, float]  # scale and offset: value = stored × scale + offset


def make_record(volume: Volume, settings: Mapping[str, Any] | None, scaling: Scaling | None = None) -> Record:
    """Return the record of `volume`, with the `settings` that made it and the `scaling` of 16-bit pixels."""
    record: dict[str, Any] = {"version": __version__}
    if settings is not None:
        record["settings"] = dict(settings)
    if volume.frame_labels:
        record["frame_labels"] = list(volume.frame_labels)
    if volume.frame_iterations:
        record["frame_iterations"] = [list(counts) for counts in volume.frame_iterations]
    record["channels"] = [asdict(channel, dict_factory=_without_blanks) for channel in volume.channels]
    if scaling:
        record["value_scale"], record["value_offset"] = scaling
    return record


def to_pairs(record: Mapping[str, Any]) -> dict[str, str]:
    """Return the record as prefixed keys with JSON values, each one line of ASCII."""
    return {PREFIX + key: json.dumps(value, default=plain) for key, value in record.items()}


def from_pairs(pairs: Iterable[tuple[str, str]]) -> Record:
    """Read a record from the pairs of `to_pairs`, passing over those of other programs."""
    record = {}
    for key, text in pairs:
        if key.startswith(PREFIX):
            with suppress(ValueError):  # anyone can edit this text in ImageJ
                record[key.removeprefix(PREFIX)] = json.loads(text)
    return upgraded(record)


def upgraded(record: Mapping[str, Any]) -> Record:
    """Add `frame_iterations` to a record of version 0.1, which has only labels: 'iteration 5 | 7, τ ...'."""
    labels = recorded_list(record, "frame_labels", str)
    matches = [match for label in labels if (match := re.match(r"iteration (\d+( \| \d+)*),", label))]
    if not labels or len(matches) < len(labels):
        return dict(record)
    return {"frame_iterations": [[int(n) for n in match[1].split("|")] for match in matches], **record}


def recorded_list(record: Mapping[str, Any], key: str, item_type: Any) -> tuple[Any, ...]:
    """Return the list under `key` as items of `item_type`, or no items if it is missing or malformed."""
    if key in record:
        with suppress(ValidationError):
            return TypeAdapter(tuple[item_type, ...]).validate_python(record[key])
    return ()


def with_record(image: StoredImage, record: Record) -> StoredImage:
    """Return `image` with the record read from its file, whose channels take the place of the format's."""
    scaling = float(record.get("value_scale", 1)), float(record.get("value_offset", 0))
    channels = recorded_list(record, "channels", Channel) or image.channels
    return replace(image, record=record, channels=channels, scaling=scaling)


def _without_blanks(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in items if value not in (None, "", {})}


def plain(value: Any) -> Any:
    """Convert a NumPy value or a path into something that JSON and TOML can hold."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)
