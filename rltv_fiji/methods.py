"""The table of restoration methods. The option `method`, its help and its checks all derive from it.

Functions are named as text, so that listing the methods imports none of the numerical code.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True)
class Method:
    summary: str  # continues a sentence of the help that begins with the method's name
    weights: tuple[str, ...] = ()  # the options that weigh its penalties; they are chosen if left out
    adaptive: bool = False  # whether it also repairs hot pixels and holds an even background
    _tune: str = "auto.least_error:least_error"
    _restore: str = "loop:richardson_lucy"

    @property
    def tune(self) -> Callable[..., Any]:
        """The function that chooses what the user left out, from a `restore.auto.tuning.Tuning`."""
        return resolve_name(f"rltv_fiji.restore.{self._tune}")

    @property
    def restore(self) -> Callable[..., Any]:
        """The function that restores a repaired stack. `restore.loop.richardson_lucy` shows its arguments."""
        return resolve_name(f"rltv_fiji.restore.{self._restore}")


METHODS = {
    "auto": Method("chooses the regularisers from the image", ("lambda_", "roughness"), adaptive=True),
    "rl": Method("is plain Richardson-Lucy"),
    "rltv": Method("adds total variation", ("lambda_",)),
    "map": Method("adds maximum entropy", ("temperature",), _tune="auto.chi_squared:chi_squared_rule"),
}
