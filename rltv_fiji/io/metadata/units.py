"""Lengths and times as files state them, and the placeholders that stand for no value."""

import math
import unicodedata
from typing import Any

_MICROMETRES = {
    "µm": 1.0, "um": 1.0, "micron": 1.0, "micrometer": 1.0, "micrometre": 1.0,
    "nm": 1e-3, "nanometer": 1e-3, "nanometre": 1e-3,
    "pm": 1e-6, "picometer": 1e-6, "å": 1e-4, "angstrom": 1e-4,
    "mm": 1e3, "millimeter": 1e3, "millimetre": 1e3, "cm": 1e4, "centimeter": 1e4, "centimetre": 1e4,
    "m": 1e6, "meter": 1e6, "metre": 1e6, "in": 25400.0, "inch": 25400.0, "inche": 25400.0,
}  # fmt: skip
_SECONDS = {
    "s": 1.0, "sec": 1.0, "second": 1.0, "min": 60.0, "minute": 60.0, "h": 3600.0, "hr": 3600.0,
    "hour": 3600.0, "ms": 1e-3, "msec": 1e-3, "millisecond": 1e-3, "µs": 1e-6, "microsecond": 1e-6,
}  # fmt: skip

SMALLEST_STEP_UM = 1e-4  # Zeiss writes 1e-19 m for "none"
LARGEST_STEP_UM = 1e4
_PRINTING_DPI = (1, 72, 96, 100, 120, 144, 150, 180, 200, 240, 300, 400, 600, 1200)


def positive(value: Any, factor: float = 1.0) -> float | None:
    """Return `value` × `factor` to 12 digits, or None if it is missing, no number or not above zero."""
    try:
        number = float(value) * factor
    except (TypeError, ValueError):
        return None
    return float(f"{number:.12g}") if 0 < number < math.inf else None


def micrometres(value: Any, unit: str | None) -> float | None:
    return positive(value, _factor(_MICROMETRES, unit))


def seconds(value: Any, unit: str | None) -> float | None:
    return positive(value, _factor(_SECONDS, unit))


def step_um(value: Any, unit: str | None) -> float | None:
    """Return a voxel's size in µm, or None for a placeholder. A minus sign is only the stage's direction."""
    step = micrometres(str(value).removeprefix("-"), unit)
    if step is None or not SMALLEST_STEP_UM <= step <= LARGEST_STEP_UM:
        return None
    return None if any(math.isclose(25400 / step, dpi, rel_tol=2e-4) for dpi in _PRINTING_DPI) else step


def _factor(table: dict[str, float], unit: str | None) -> float:
    # The micro sign and the Greek letter look alike and both occur.
    name = unicodedata.normalize("NFKC", str(unit)).strip().lower().replace("μ", "µ")
    return table.get(name) or table.get(name.removesuffix("s"), 0.0)
