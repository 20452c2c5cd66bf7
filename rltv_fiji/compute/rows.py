"""The complex Fourier transform of each row of an array, on FFTW."""

import numpy as np
import pyfftw
from numpy.typing import NDArray

from rltv_fiji.compute.jit import inlined, lean_kernel
from rltv_fiji.compute.lengths import radix_of
from rltv_fiji.compute.vector import WIDTH, Vector, load, pairs_of, store, times_i

Floats = NDArray[np.float32]
Complexes = NDArray[np.complex64]


def aligned_rows(count: int, length: int) -> Complexes:
    """Zeros whose rows are padded to an odd number of cache lines, to spread a column over the cache."""
    return pyfftw.zeros_aligned((count, (length + 7) // 16 * 16 + 8), np.complex64, n=64)


class RowTransform:
    """Transforms `length` numbers of each row, from column `start` of its array. `sign` is the exponent's.

    FFTW transforms every radix-th number, a quick length, and one pass of butterflies joins these.
    """

    def __init__(
        self, source: Complexes, target: Complexes, length: int, sign: int, starts: tuple[int, int] = (0, 0)
    ) -> None:
        self._length, self._radix, self._starts = length, radix_of(length), starts
        direction = "FFTW_FORWARD" if sign < 0 else "FFTW_BACKWARD"
        # Measured plans differ from run to run, and the results' last digits with them.
        self._plan = pyfftw.FFTW(*self._views(source, target), (2,), direction, ("FFTW_ESTIMATE",))
        self._target = target.view(np.float32)
        turns = sign * 2j * np.pi * np.arange(self._radix)[:, None]
        twiddles = np.exp(turns * np.arange(length // self._radix) / length).ravel()
        self._twiddles = np.array([twiddles.real, twiddles.imag], np.float32).repeat(2, axis=1)
        self._roots = np.exp(turns / self._radix).astype(np.complex64).view(np.float32)
        self._scratch = pyfftw.empty_aligned(self._radix * WIDTH, np.float32, n=64)

    def use(self, source: Complexes, target: Complexes) -> None:
        """Other arrays, laid out as the first."""
        self._plan.update_arrays(*self._views(source, target))
        self._target = target.view(np.float32)

    def __call__(self) -> None:
        self._plan.execute()
        if self._radix > 1:
            _join(self._target, 2 * self._starts[1], self._twiddles, self._roots, self._scratch)

    def _views(self, *arrays: Complexes) -> tuple[Complexes, Complexes]:
        source, target = (
            rows[:, at : at + self._length] for rows, at in zip(arrays, self._starts, strict=True)
        )
        count, radix = len(source), self._radix
        return source.reshape(count, -1, radix).transpose(0, 2, 1), target.reshape(count, radix, -1)


@lean_kernel
def _join(rows: Floats, start: int, twiddles: Floats, roots: Floats, scratch: Floats) -> None:
    # With the radix a constant, the butterfly unrolls. The casts spare Numba from compiling it four times.
    if len(roots) == 3:
        _butterflies(rows, start, np.intp(3), twiddles, roots, scratch)
    elif len(roots) == 5:
        _butterflies(rows, start, np.intp(5), twiddles, roots, scratch)
    elif len(roots) == 7:
        _butterflies(rows, start, np.intp(7), twiddles, roots, scratch)
    else:
        _butterflies(rows, start, np.intp(9), twiddles, roots, scratch)


@inlined
def _butterflies(
    rows: Floats, start: int, radix: int, twiddles: Floats, roots: Floats, scratch: Floats
) -> None:
    """Parts `s` and `radix - s` share their cosines and sines, so they are added and subtracted first."""
    part, half = twiddles.shape[1] // radix, radix // 2
    for y in range(len(rows)):
        row = rows[y]
        for at in range(0, part, WIDTH):
            first = total = load(row, start + at)
            for s in range(1, half + 1):
                up = _twiddled(row, start, s * part + at, twiddles)
                down = _twiddled(row, start, (radix - s) * part + at, twiddles)
                store(scratch, s * WIDTH, up + down)
                store(scratch, (radix - s) * WIDTH, times_i(up - down))
                total = total + (up + down)
            store(row, start + at, total)
            for j in range(1, half + 1):
                even, odd = first, pairs_of(0, 0)
                for s in range(1, half + 1):
                    cosine, sine = roots[s * j % radix, 0], roots[s * j % radix, 1]
                    even = even + pairs_of(cosine, cosine) * load(scratch, s * WIDTH)
                    odd = odd + pairs_of(sine, sine) * load(scratch, (radix - s) * WIDTH)
                store(row, start + j * part + at, even + odd)
                store(row, start + (radix - j) * part + at, even - odd)


@inlined
def _twiddled(row: Floats, start: int, at: int, twiddles: Floats) -> Vector:
    values = load(row, start + at)
    return values * load(twiddles[0], at) + times_i(values) * load(twiddles[1], at)
