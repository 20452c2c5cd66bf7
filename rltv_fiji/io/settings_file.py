"""Settings files: TOML with a format version, and one key for each option."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rltv_fiji.errors import InputError
from rltv_fiji.io.atomic import write_errors
from rltv_fiji.io.formats import PathLike

VERSION_KEY = "format_version"
VERSION = 1
_MOST_BYTES = 2**20


def load_settings_file(path: PathLike) -> dict[str, Any]:
    """Values by option name, for `Settings.build` to validate. Keys may be spelled as on the command line."""
    values = _parse(Path(path).expanduser())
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
        if _has_control_character(value):
            raise InputError(
                f"In the settings file '{path}', a backslash in '{key}' is read as an escape; "
                "put the path in 'single quotes'."
            )
        settings[name] = value
    return settings


def save_settings_file(values: Mapping[str, Any], path: PathLike) -> None:
    """TOML has no None: an option that is automatic is left out."""
    import tomli_w
    from pydantic_core import to_jsonable_python

    stated = {key: value for key, value in values.items() if value is not None}
    text = tomli_w.dumps({VERSION_KEY: VERSION, **to_jsonable_python(stated, fallback=lambda v: v.tolist())})
    with write_errors(path):
        Path(path).write_text(text, encoding="utf-8")


def _parse(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"'{path}' is larger than 1 MB, so it is not a settings file.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the settings file '{path}': {str(error.strerror).lower()}.") from None
    except UnicodeDecodeError:
        raise InputError(f"The settings file '{path}' is not UTF-8 text; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"The settings file '{path}' is not valid TOML: {error}; write lines such as lambda = 0.01, "
            "with text and paths in 'single quotes'."
        ) from None


def _has_control_character(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_has_control_character, value))
    return isinstance(value, str) and any(character < " " for character in value)
