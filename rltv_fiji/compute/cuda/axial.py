"""Convolution along z of the planes' spectra on the GPU, as a direct sum.

Thread (frequency, run) makes one run of the outputs, `_TILE` at a time. It keeps their sums and a sliding
window of inputs in registers, so a tap costs two loads for eight complex products.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute.cuda.voxels import Array, Thread, coordinates, natural
from rltv_fiji.compute.geometry import Geometry
from rltv_fiji.compute.jit import inlined

Indices = NDArray[np.intp]
Outputs = Any  # a tuple of _TILE complex numbers

_TILE = 8
_NOTHING = np.complex64(0)


class CardRoute(NamedTuple):
    """Output `n` is the sum over `t` of tap `t` times input `n + t - lead`; inputs out of range are zero."""

    sources: Indices  # the plane of each input
    targets: Indices  # the plane of each output
    bounds: Indices  # of the runs. Outputs that go to one plane are in one run, which adds them up.
    lead: int

    @classmethod
    def of(cls, geometry: Geometry, *, adjoint: bool) -> "CardRoute":
        """The field's planes are numbered from 0."""
        sources, targets, lead = geometry.source_planes, np.arange(geometry.field[0]), 0
        if adjoint and not geometry.periodic:  # a periodic adjoint reads the same planes as the blur
            sources, targets, lead = targets, sources, len(geometry.psf) - 1
        starts = [n for n in range(0, len(targets), _TILE) if n == 0 or targets[n] != targets[n - 1]]
        return cls(sources, targets, np.array([*starts, len(targets)]), lead)


@inlined
def convolve(
    thread: Thread,
    inputs: Array,
    otf: Array,
    outputs: Array,
    sources: Array,
    targets: Array,
    bounds: Array,
    lead: int,
    adjoint: bool,
) -> None:
    """The spectra and `otf` are `[plane, frequency]`."""
    frequency, run, _ = coordinates(thread)
    if frequency >= otf.shape[1] or run + 1 >= len(bounds):
        return
    taps, end, total = len(otf), bounds[run + 1], _NOTHING
    for first in range(bounds[run], end, _TILE):
        origin = first - lead
        t, last_tap = max(0, 1 - _TILE - origin), min(taps, len(sources) - origin)
        sums = window = (_NOTHING, _NOTHING, _NOTHING, _NOTHING, _NOTHING, _NOTHING, _NOTHING, _NOTHING)
        for n in range(_TILE - 1):
            window = _slide(window, _read(inputs, sources, origin + t + n, frequency))
        while t < last_tap:
            window = _slide(window, _read(inputs, sources, origin + t + _TILE - 1, frequency))
            tap = otf[natural(t if adjoint else taps - 1 - t), frequency]
            sums = _add_products(sums, tap.conjugate() if adjoint else tap, window)
            t += 1
        for n in range(first, min(first + _TILE, end)):
            total, sums = total + sums[0], _slide(sums, _NOTHING)
            if n + 1 == end or targets[n + 1] != targets[n]:
                outputs[targets[n], frequency], total = total, _NOTHING


@inlined
def _read(inputs: Array, sources: Array, n: int, frequency: int) -> Any:
    n = natural(n)  # a negative one becomes huge
    return inputs[natural(sources[n]), frequency] if n < natural(len(sources)) else _NOTHING


@inlined
def _slide(tile: Outputs, value: Any) -> Outputs:
    return (tile[1], tile[2], tile[3], tile[4], tile[5], tile[6], tile[7], value)


@inlined
def _add_products(sums: Outputs, tap: Any, window: Outputs) -> Outputs:
    return (
        _add_product(sums[0], tap, window[0]),
        _add_product(sums[1], tap, window[1]),
        _add_product(sums[2], tap, window[2]),
        _add_product(sums[3], tap, window[3]),
        _add_product(sums[4], tap, window[4]),
        _add_product(sums[5], tap, window[5]),
        _add_product(sums[6], tap, window[6]),
        _add_product(sums[7], tap, window[7]),
    )


@inlined
def _add_product(total: Any, a: Any, b: Any) -> Any:
    """In an order that gives four fused multiply-adds."""
    real = total.real + a.real * b.real - a.imag * b.imag
    return complex(real, total.imag + a.real * b.imag + a.imag * b.real)
