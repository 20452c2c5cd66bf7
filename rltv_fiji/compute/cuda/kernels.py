"""The entry points on the card, by the name of the function that each of their threads runs."""

from typing import Any

from numba import cuda

from rltv_fiji.compute.cuda import axial, voxels

# On the card, fastmath flushes denormals to zero and approximates divisions and roots.
_kernel = cuda.jit(cache=True, fastmath=True)
_grid: Any = cuda.grid  # its annotations are those of the compiler, not of a call


@_kernel
def compare(arguments: Any) -> None:
    voxels.compare(_grid(3), *arguments)


@_kernel
def update(arguments: Any) -> None:
    voxels.update(_grid(3), *arguments)


@_kernel
def mirror(arguments: Any) -> None:
    voxels.mirror(_grid(3), *arguments)


@_kernel
def fold(arguments: Any) -> None:
    voxels.fold(_grid(3), *arguments)


@_kernel
def convolve(arguments: Any) -> None:
    axial.convolve(_grid(3), *arguments)
