"""The entry points on the card, by the name of the function that each of their threads runs."""

from typing import Any

from numba import cuda

from rltv_fiji.compute.cuda import axial, voxels

# On the card, fast mathematics flushes denormals and gives up two bits in a division or a root. NaN stays NaN.
_kernel = cuda.jit(cache=True, fastmath=True)


@_kernel
def compare(arguments: Any) -> None:
    voxels.compare(cuda.grid(3), *arguments)


@_kernel
def update(arguments: Any) -> None:
    voxels.update(cuda.grid(3), *arguments)


@_kernel
def mirror(arguments: Any) -> None:
    voxels.mirror(cuda.grid(3), *arguments)


@_kernel
def fold(arguments: Any) -> None:
    voxels.fold(cuda.grid(3), *arguments)


@_kernel
def convolve(arguments: Any) -> None:
    axial.convolve(cuda.grid(3), *arguments)
