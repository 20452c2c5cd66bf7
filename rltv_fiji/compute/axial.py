"""Convolution along z of the planes' spectra, as a direct sum.

For PSFs up to a few hundred planes this is quicker than a transform along z, needs no padding, and keeps
only as many planes of the OTF as the PSF has.
"""

from typing import NamedTuple

import numpy as np
import pyfftw
from numpy.typing import NDArray

from rltv_fiji.compute.jit import inlined, lean_kernel

Floats = NDArray[np.float32]

LANES = 64  # floats of each plane that are summed together, within the first-level cache
RUNS = 8  # runs of LANES that are fetched together, for the prefetcher's sake
CHUNK = LANES * RUNS
_TILE = 4  # outputs and taps that are held in registers together


class Route(NamedTuple):
    """Output `n` is the sum over `t` of tap `t` times input `n + t - lead`; inputs out of range are zero."""

    sources: NDArray[np.intp]  # the plane of each input
    targets: NDArray[np.intp]  # the plane of each output
    adds: NDArray[np.bool_]  # whether an earlier output went to the same plane
    lead: int
    adjoint: bool

    @classmethod
    def of(cls, sources: NDArray[np.intp], targets: NDArray[np.intp], *, adjoint: bool) -> "Route":
        adds = np.ones(len(targets), bool)
        adds[np.unique(targets, return_index=True)[1]] = False
        return cls(sources, targets, adds, len(targets) - len(sources) if adjoint else 0, adjoint)


class Scratch(NamedTuple):
    inputs: Floats
    outputs: Floats
    rotated: Floats
    taps: Floats

    @classmethod
    def of(cls, depths: int, taps: int) -> "Scratch":
        lines = (depths + taps + 2 * _TILE) * LANES
        shapes = [(RUNS, lines), (RUNS, lines), (lines,), ((taps + _TILE) * LANES,)]
        return cls(*(pyfftw.zeros_aligned(shape, np.float32, n=64) for shape in shapes))


@lean_kernel
def convolve_chunks(
    spectra: Floats, otf: Floats, route: Route, first: int, last: int, scratch: Scratch
) -> None:
    """Convolve chunks `first` to `last` of `spectra[plane, float]` in place.

    `otf[run, part, plane, frequency]` holds the real parts, and the imaginary ones unless they are zero.
    """
    inputs, outputs, rotated, taps = scratch
    tap_count, output_count = otf.shape[2], len(route.targets)
    for run in range(RUNS):
        _clear(inputs[run])
    for chunk in range(first, last):
        for n, plane in enumerate(route.sources):
            for run in range(RUNS):
                source = spectra[plane, chunk * CHUNK + run * LANES :]
                line = inputs[run, (n + route.lead) * LANES :]
                for lane in range(LANES):
                    line[lane] = source[lane]
        for run in range(RUNS):
            _clear(outputs[run, : (output_count + _TILE) * LANES])
            for part in range(otf.shape[1]):
                _spread_taps(otf[chunk * RUNS + run, part], route.adjoint, taps)
                if part:
                    _rotate(inputs[run], np.float32(-1 if route.adjoint else 1), rotated)
                _accumulate(rotated if part else inputs[run], taps, tap_count, route, outputs[run])
        for n, plane in enumerate(route.targets):
            for run in range(RUNS):
                target = spectra[plane, chunk * CHUNK + run * LANES :]
                line = outputs[run, n * LANES :]
                if route.adds[n]:
                    for lane in range(LANES):
                        target[lane] += line[lane]
                else:
                    for lane in range(LANES):
                        target[lane] = line[lane]


@inlined
def _clear(values: Floats) -> None:
    for index in range(len(values)):
        values[index] = 0


@inlined
def _spread_taps(otf: Floats, adjoint: bool, taps: Floats) -> None:
    """Repeat each tap for the real and the imaginary lane. Convolving reverses their order."""
    for tap in range(len(otf)):
        source, line = otf[tap if adjoint else len(otf) - 1 - tap], taps[tap * LANES :]
        for frequency in range(LANES // 2):
            line[2 * frequency] = line[2 * frequency + 1] = source[frequency]


@inlined
def _rotate(values: Floats, sign: np.float32, rotated: Floats) -> None:
    """Multiply by i or by -i."""
    for index in range(len(values) // 2):
        real, imaginary = values[2 * index], values[2 * index + 1]
        rotated[2 * index], rotated[2 * index + 1] = -sign * imaginary, sign * real


@inlined
def _accumulate(lines: Floats, taps: Floats, tap_count: int, route: Route, sums: Floats) -> None:
    for n in range(0, len(route.targets), _TILE):
        out = sums[n * LANES :]
        first_tap = max(0, route.lead - n - _TILE + 1) // _TILE * _TILE
        for t in range(first_tap, min(tap_count, route.lead + len(route.sources) - n), _TILE):
            tap, line = taps[t * LANES :], lines[(n + t) * LANES :]
            for x in range(LANES):
                t0, t1, t2, t3 = tap[x], tap[x + LANES], tap[x + 2 * LANES], tap[x + 3 * LANES]
                v0, v1, v2, v3 = line[x], line[x + LANES], line[x + 2 * LANES], line[x + 3 * LANES]
                v4, v5, v6 = line[x + 4 * LANES], line[x + 5 * LANES], line[x + 6 * LANES]
                out[x] += t0 * v0 + t1 * v1 + t2 * v2 + t3 * v3
                out[x + LANES] += t0 * v1 + t1 * v2 + t2 * v3 + t3 * v4
                out[x + 2 * LANES] += t0 * v2 + t1 * v3 + t2 * v4 + t3 * v5
                out[x + 3 * LANES] += t0 * v3 + t1 * v4 + t2 * v5 + t3 * v6
