"""The first visible NVIDIA card, through CuPy and Numba. All work goes to its default stream, in order."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import Lock
from typing import Any

import cupy
from cupy.cuda import cufft
from cupyx.scipy.fftpack import get_fft_plan
from numba import cuda
from numpy.typing import DTypeLike, NDArray

from rltv_fiji.compute.cuda import kernels
from rltv_fiji.compute.cuda.voxels import Array, Thread, launch_shape
from rltv_fiji.errors import RltvError

_CUFFT_ALLOC_FAILED = 2


class CupyCard:
    def __init__(self) -> None:
        self._lock = Lock()
        with self.reserved():
            self.free_bytes()  # fails now if there is no card
        if not cuda.is_available():
            raise RuntimeError("Numba finds no CUDA compiler or driver")

    @contextmanager
    def reserved(self) -> Iterator[None]:
        # The caller may have chosen another device or stream for its own CuPy code.
        with self._lock, cupy.cuda.Device(0), cupy.cuda.Stream.null:
            try:
                yield
            except (cupy.cuda.memory.OutOfMemoryError, cufft.CuFFTError) as error:
                if isinstance(error, cufft.CuFFTError) and error.result != _CUFFT_ALLOC_FAILED:
                    raise
                raise RltvError(
                    "The graphics card ran out of memory: close other programs that use it, set a lower "
                    'maximum memory to get smaller tiles, or use the device "cpu".'
                ) from error

    def free_bytes(self) -> int:
        cupy.get_default_memory_pool().free_all_blocks()
        return int(cupy.cuda.runtime.memGetInfo()[0])

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return cupy.zeros(shape, dtype)

    def upload(self, values: NDArray[Any], into: Array | None = None) -> Array:
        array = cupy.empty(values.shape, values.dtype) if into is None else into
        array.set(values)
        return array

    def download(self, array: Array) -> NDArray[Any]:
        return array.get()

    def forward(self, planes: Array, spectra: Array) -> Callable[[], None]:
        plan = get_fft_plan(planes, axes=(1, 2), value_type="R2C")
        return partial(plan.fft, planes, spectra, cufft.CUFFT_FORWARD)

    def inverse(self, spectra: Array, planes: Array) -> Callable[[], None]:
        plan = get_fft_plan(spectra, shape=planes.shape[1:], axes=(1, 2), value_type="C2R")
        return partial(plan.fft, spectra, planes, cufft.CUFFT_INVERSE)

    def kernel(self, function: Any, threads: Thread, *arrays: Array) -> Callable[..., None]:
        launch = getattr(kernels, function.__name__)[launch_shape(threads)]
        # Numba would otherwise examine each CuPy array at every launch.
        views = [cuda.as_cuda_array(array, sync=False) for array in arrays]
        return lambda *arguments: launch((*views, *arguments))
