"""How every Numba kernel of the package is compiled."""

from collections.abc import Callable
from typing import Any

import numba

# All of fastmath but the promise that there is no NaN or infinity: a run that diverges must be seen to.
_FAST = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: Callable[..., Any]) -> Any:
    """Cached on disk and free of the GIL. Never `parallel=True`: two such calls at once abort the process."""
    return numba.njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A function that is compiled into the kernels that call it."""
    return numba.njit(forceinline=True, fastmath=_FAST, error_model="numpy", no_cfunc_wrapper=True)(function)


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing. Without reference counting, taking a row of an array is free."""
    return numba.njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy", _nrt=False)(function)
