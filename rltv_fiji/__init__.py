"""Deconvolution for 3D fluorescence microscopy. Names load on first use, so importing this costs nothing."""

from importlib import import_module
from typing import Any

from rltv_fiji.commands.table import COMMANDS
from rltv_fiji.version import __version__ as __version__

_FUNCTIONS = {command.python_name: command for command in COMMANDS.values()}
_MODULE_OF = {
    "read": "api",
    "save": "api",
    "draw": "api",
    "Volume": "volume",
    "RltvError": "errors",
    "InputError": "errors",
    "Cancelled": "errors",
}
__all__ = [*_FUNCTIONS, *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name in _FUNCTIONS:
        globals()[name] = import_module("rltv_fiji.api").function_for(_FUNCTIONS[name])
        return globals()[name]
    if name in _MODULE_OF:
        return getattr(import_module(f"rltv_fiji.{_MODULE_OF[name]}"), name)
    if name == "fiji":
        return import_module("rltv_fiji.fiji")
    raise AttributeError(f"module 'rltv_fiji' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
