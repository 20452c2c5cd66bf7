"""The Fiji front end: the only package that touches Java. Its public names are for pyimagej."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rltv_fiji.fiji.pyimagej import deconvolve, register

__all__ = ["deconvolve", "register"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.pyimagej:{name}")
