"""How every Numba kernel of the package is compiled."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba
from numba.core import event

# All of fastmath but the promise that there is no NaN or infinity: a run that diverges must be seen to.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Cached on disk and free of the GIL. Never `parallel=True`: two such calls at once abort the process."""
    compiled = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
        compiled.enable_caching()
    return compiled


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing. Without reference counting, taking a row of an array is free."""
    return kernel(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Any:
    """A function that is compiled into the kernels that call it. Python cannot call it."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return numba.njit(forceinline=True, **options)(function)


class _Announcer(event.Listener):
    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("rltv_fiji."):
            _announce_once()

    def on_end(self, compilation: Any) -> None:
        pass


@cache
def _announce_once() -> None:
    logging.getLogger("rltv_fiji.compile").warning("Compiling for this processor. Later runs skip this wait.")


event.register("numba:compile", _Announcer())
