"""Settings files: TOML with a format version, and one key for each option."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from rltv_fiji.errors import InputError
from rltv_fiji.io.atomic import write_text
from rltv_fiji.io.metadata.record import plain
from rltv_fiji.io.suffixes import PathLike

VERSION_KEY = "format_version"
VERSION = 1
_MOST_BYTES = 2**20
_IMAGES = ("psf", "truth", "reference")


def load_settings_file(path: PathLike) -> dict[str, Any]:
    """Return a file's values by option name, for `Settings.build` to validate. Keys may have dashes."""
    file = Path(path).expanduser().absolute()
    values = _parse(file)
    if not values:
        raise InputError(f"The settings file '{path}' is empty.")
    version = values.pop(VERSION_KEY, VERSION)
    if str(version) != str(VERSION):
        raise InputError(
            f"The settings file '{path}' has {VERSION_KEY} {version!r}, but this rltv-fiji reads {VERSION}."
        )
    settings: dict[str, Any] = {}
    for key, value in values.items():
        name = key.lower().replace("-", "_")
        if isinstance(value, dict):
            raise InputError(f"The settings file '{path}' has a section [{key}]; remove that heading.")
        if name in settings:
            raise InputError(f"The settings file '{path}' gives the option '{name}' twice.")
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, str) and re.search(r"[\x00-\x1f]", item) for item in items):
            raise InputError(
                f"In the settings file '{path}', a backslash in '{key}' is read as an escape; "
                "put the path in 'single quotes'."
            )
        settings[name] = _from_folder(file.parent, value) if name in _IMAGES else value
    return settings


def save_settings_file(values: Mapping[str, Any], path: PathLike) -> None:
    write_text(settings_text(values), path)


def settings_text(values: Mapping[str, Any]) -> str:
    """Return `values` as a settings file. TOML has no None, so an option that is automatic is left out."""
    stated = {key: value for key, value in values.items() if value is not None}
    return tomli_w.dumps({VERSION_KEY: VERSION, **json.loads(json.dumps(stated, default=plain))})


def _from_folder(folder: Path, value: Any) -> Any:
    """Resolve names of files in `folder`. Others stay: they may be in the working folder, or be windows."""
    if isinstance(value, list):
        return [_from_folder(folder, each) for each in value]
    is_there = isinstance(value, str) and value and os.path.lexists(folder / value)
    return str(folder / value) if is_there else value


def _parse(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"'{path}' is larger than 1 MB, so it is not a settings file.")
        content = path.read_bytes()
        return tomllib.loads(content.decode(json.detect_encoding(content)))  # PowerShell writes UTF-16
    except OSError as error:
        raise InputError(f"Cannot read the settings file '{path}': {str(error.strerror).lower()}.") from None
    except UnicodeDecodeError:
        raise InputError(f"The settings file '{path}' is not UTF-8 text; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"The settings file '{path}' is not valid TOML: {error}; write lines such as lambda = 0.01, "
            "with text and paths in 'single quotes'."
        ) from None
