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
    """Between the first `length` numbers of each row of `values`, and those of some spectra.

    One pass of butterflies cuts a row into `radix` parts of a quick length, which FFTW transforms. The
    spectrum stays in these parts, since a convolution needs no order. Part `j` has the frequencies
    `radix * m + (j + 1) % radix`, so the last part begins with frequency 0.
    """

    def __init__(self, values: Complexes, spectra: Complexes, length: int) -> None:
        self._length, self.radix = length, radix_of(length)
        self._floats, self._parts = values.view(np.float32), self._in_parts(values)
        # Measured plans differ from run to run, and the results' last digits with them.
        flags = ("FFTW_ESTIMATE",)
        self._forward = pyfftw.FFTW(self._parts, self._in_parts(spectra), (2,), "FFTW_FORWARD", flags)
        self._inverse = pyfftw.FFTW(self._in_parts(spectra), self._parts, (2,), "FFTW_BACKWARD", flags)
        turns = 2j * np.pi * np.arange(self.radix)[:, None]
        twiddles = np.exp(turns * np.arange(length // self.radix) / length).ravel()
        roots = np.exp(turns * np.arange(self.radix) / self.radix)
        self._tables = {
            inverse: (
                np.array([twiddles.real, sign * twiddles.imag], np.float32).repeat(2, axis=1),
                np.dstack([roots.real, sign * roots.imag]).astype(np.float32),
                pyfftw.empty_aligned(self.radix * WIDTH, np.float32, n=64),
            )
            for inverse, sign in ((False, -1), (True, 1))
        }

    def forward(self, spectra: Complexes) -> None:
        """`spectra` is laid out as the first was. The values are lost."""
        self._butterflies(inverse=False)
        self._forward.update_arrays(self._parts, self._in_parts(spectra))
        self._forward.execute()

    def inverse(self, spectra: Complexes) -> None:
        self._inverse.update_arrays(self._in_parts(spectra), self._parts)
        self._inverse.execute()
        self._butterflies(inverse=True)

    def _butterflies(self, inverse: bool) -> None:
        if self.radix > 1:
            _butterflies(self._floats, inverse, *self._tables[inverse])

    def _in_parts(self, rows: Complexes) -> Complexes:
        return rows[:, : self._length].reshape(len(rows), self.radix, -1)


@lean_kernel
def _butterflies(rows: Floats, inverse: bool, twiddles: Floats, roots: Floats, scratch: Floats) -> None:
    # With the radix a constant, the butterfly unrolls. The casts spare Numba from compiling it four times.
    if len(roots) == 3:
        _of_radix(rows, inverse, np.intp(3), twiddles, roots, scratch)
    elif len(roots) == 5:
        _of_radix(rows, inverse, np.intp(5), twiddles, roots, scratch)
    elif len(roots) == 7:
        _of_radix(rows, inverse, np.intp(7), twiddles, roots, scratch)
    else:
        _of_radix(rows, inverse, np.intp(9), twiddles, roots, scratch)


@inlined
def _of_radix(
    rows: Floats, inverse: bool, radix: int, twiddles: Floats, roots: Floats, scratch: Floats
) -> None:
    """Parts `s` and `radix - s` share their cosines and sines, so they are added and subtracted first."""
    part, half = twiddles.shape[1] // radix, radix // 2
    for y in range(len(rows)):
        row = rows[y]
        for at in range(0, part, WIDTH):
            first = total = load(row, (radix - 1) * part + at if inverse else at)
            for s in range(1, half + 1):
                up = _read(row, inverse, s * part + at, part, twiddles)
                down = _read(row, inverse, (radix - s) * part + at, part, twiddles)
                store(scratch, s * WIDTH, up + down)
                store(scratch, (radix - s) * WIDTH, times_i(up - down))
                total = total + (up + down)
            store(row, at if inverse else (radix - 1) * part + at, total)
            for j in range(1, half + 1):
                even, odd = first, pairs_of(0, 0)
                for s in range(1, half + 1):
                    cosine, sine = roots[j, s, 0], roots[j, s, 1]
                    even = even + pairs_of(cosine, cosine) * load(scratch, s * WIDTH)
                    odd = odd + pairs_of(sine, sine) * load(scratch, (radix - s) * WIDTH)
                _write(row, inverse, j * part + at, part, twiddles, even + odd)
                _write(row, inverse, (radix - j) * part + at, part, twiddles, even - odd)


@inlined
def _read(row: Floats, inverse: bool, at: int, part: int, twiddles: Floats) -> Vector:
    return _twiddled(load(row, at - part), twiddles, at) if inverse else load(row, at)


@inlined
def _write(row: Floats, inverse: bool, at: int, part: int, twiddles: Floats, values: Vector) -> None:
    if inverse:
        store(row, at, values)
    else:
        store(row, at - part, _twiddled(values, twiddles, at))


@inlined
def _twiddled(values: Vector, twiddles: Floats, at: int) -> Vector:
    return values * load(twiddles[0], at) + times_i(values) * load(twiddles[1], at)
