"""What our outputs say about themselves beyond their format's own fields, the same in every format."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from rltv_fiji.version import __version__
from rltv_fiji.volume import Channel, Volume

PREFIX = "rltv_fiji_"  # ImageJ's getInfo finds no key with a dot in it


def make_record(volume: Volume, settings: Mapping[str, Any] | None) -> dict[str, Any]:
    record: dict[str, Any] = {"version": __version__}
    if settings is not None:
        record["settings"] = dict(settings)
    if volume.frame_labels:
        record["frame_labels"] = list(volume.frame_labels)
    if volume.frame_iterations:
        record["frame_iterations"] = [list(counts) for counts in volume.frame_iterations]
    return record | {"channels": [asdict(channel, dict_factory=_stated) for channel in volume.channels]}


def to_pairs(record: Mapping[str, Any]) -> dict[str, str]:
    """Keys with JSON values, each one line of ASCII."""
    return {PREFIX + key: json.dumps(value, default=plain) for key, value in record.items()}


def from_pairs(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    record = {}
    for key, text in pairs:
        if key.startswith(PREFIX):
            with suppress(ValueError):  # anyone can edit this text in ImageJ
                record[key.removeprefix(PREFIX)] = json.loads(text)
    return record


def recorded_channels(record: Mapping[str, Any]) -> tuple[Channel, ...]:
    if "channels" in record:
        with suppress(ValidationError):
            return TypeAdapter(tuple[Channel, ...]).validate_python(record["channels"])
    return ()


def recorded_scaling(record: Mapping[str, Any]) -> tuple[float, float]:
    return float(record.get("value_scale", 1)), float(record.get("value_offset", 0))


def _stated(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in items if value not in (None, "", {})}


def plain(value: Any) -> Any:
    """What JSON and TOML can hold of a NumPy value or a path."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)
