"""What the solver asks of a card, and how one is opened."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from importlib.util import find_spec
from typing import Any, Protocol

from numpy.typing import DTypeLike, NDArray

from rltv_fiji.compute.cuda.voxels import Array, Thread
from rltv_fiji.errors import RltvError

_SPARE_BYTES = 256 * 2**20  # for the code of cuFFT and the kernels, which is loaded on first use


class Card(Protocol):
    def reserved(self) -> AbstractContextManager[None]:
        """Every other call, and every call of what they return, is made within this."""

    def free_bytes(self) -> int: ...

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array: ...

    def upload(self, values: NDArray[Any], into: Array | None = None) -> Array: ...

    def download(self, array: Array) -> NDArray[Any]:
        """Waits for all the work before it."""

    def forward(self, planes: Array, spectra: Array) -> Callable[[], None]:
        """Plan the 2D real transform of each plane."""

    def inverse(self, spectra: Array, planes: Array) -> Callable[[], None]:
        """It is not normalised, and it destroys `spectra`."""

    def kernel(self, function: Any, threads: Thread, *arrays: Array) -> Callable[..., None]:
        """A launch of `function(thread, *arrays, *further arguments)`, on more threads than asked for."""


@cache
def open_card() -> Card:
    if not (find_spec("cupy") and find_spec("numba_cuda")):
        raise RltvError(
            'The device "cuda" needs an NVIDIA card and its libraries, on Linux or Windows: install them '
            'with pip install "rltv-fiji[cuda]", or use the device "cpu".'
        )
    try:
        from rltv_fiji.compute.cuda.cupy_card import CupyCard

        return CupyCard()
    except (ImportError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise RltvError(
            f'The device "cuda" cannot be used ({cause}): it needs an NVIDIA card, a driver for CUDA 12 and '
            'pip install "rltv-fiji[cuda]"; the device "cpu" needs none of them.'
        ) from error


def usable_bytes() -> int:
    card = open_card()
    with card.reserved():
        return max(card.free_bytes() - _SPARE_BYTES, 0)
