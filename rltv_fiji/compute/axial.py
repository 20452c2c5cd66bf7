"""Convolution along z of the planes' spectra, as a direct sum.

For PSFs up to a few hundred planes this is quicker than a transform along z, needs no padding, and keeps
only as many planes of the OTF as the PSF has.
"""

from typing import NamedTuple

import numpy as np
import pyfftw
from numpy.typing import NDArray

from rltv_fiji.compute.jit import inlined, lean_kernel
from rltv_fiji.compute.rows import Floats
from rltv_fiji.compute.vector import WIDTH, load, pairs_of, prefetch, shuffle, store, times_i

_TILE = 6  # outputs that are summed together; more would not fit AVX2's registers
_AHEAD = 2 * WIDTH  # the hardware's own prefetcher cannot follow as many streams as there are planes

_each_twice = shuffle(lane // 2 for lane in range(WIDTH))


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

    def scratch(self, taps: int) -> Floats:
        return pyfftw.zeros_aligned((3, (len(self.targets) + taps + _TILE) * WIDTH), np.float32, n=64)


@lean_kernel
def convolve_lines(
    spectra: Floats, otf: Floats, route: Route, first: int, last: int, scratch: Floats
) -> None:
    """Convolve cache lines `first` to `last` of `spectra[plane, float]` in place.

    `otf[line, part, plane, frequency]` holds the real parts, and the imaginary ones unless they are zero.
    It has one spare line, since half a vector too much is read.
    """
    inputs, outputs, taps = scratch[0], scratch[1], scratch[2]
    tap_count = otf.shape[2]
    for line in range(first, last):
        at = line * WIDTH
        for n in range(len(route.sources)):
            plane = spectra[route.sources[n]]
            prefetch(plane, at + _AHEAD)
            store(inputs, (n + route.lead) * WIDTH, load(plane, at))
        for part in range(otf.shape[1] - 1, -1, -1):
            for t in range(tap_count):
                values = load(otf[line, part, t if route.adjoint else tap_count - 1 - t], 0)
                store(taps, t * WIDTH, _each_twice(values, values))
            # The imaginary part's sums come first, and are turned by i as the real part's begin.
            carry = 0 if part == otf.shape[1] - 1 else -1 if route.adjoint else 1
            _accumulate(inputs, taps, tap_count, route, carry, outputs)
        for n in range(len(route.targets)):
            plane, total = spectra[route.targets[n]], load(outputs, n * WIDTH)
            store(plane, at, total + load(plane, at) if route.adds[n] else total)


@inlined
def _accumulate(inputs: Floats, taps: Floats, tap_count: int, route: Route, carry: int, sums: Floats) -> None:
    for n in range(0, len(route.targets), _TILE):
        a = b = c = d = e = f = pairs_of(0, 0)
        for t in range(
            max(0, route.lead - n - _TILE + 1), min(tap_count, route.lead + len(route.sources) - n)
        ):
            tap, at = load(taps, t * WIDTH), (n + t) * WIDTH
            a = a + tap * load(inputs, at)
            b = b + tap * load(inputs, at + WIDTH)
            c = c + tap * load(inputs, at + 2 * WIDTH)
            d = d + tap * load(inputs, at + 3 * WIDTH)
            e = e + tap * load(inputs, at + 4 * WIDTH)
            f = f + tap * load(inputs, at + 5 * WIDTH)
        at = n * WIDTH
        for total in (a, b, c, d, e, f):
            store(sums, at, total + times_i(load(sums, at)) * pairs_of(carry, carry) if carry else total)
            at += WIDTH
