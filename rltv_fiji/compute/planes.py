"""The 2D real Fourier transform of a slab: one plane, or a few small ones.

FFTW is fastest on contiguous complex rows. So two real rows travel as one complex row, and between the
passes along x and y a kernel separates the pair's spectra and turns the plane.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute.jit import inlined, lean_kernel
from rltv_fiji.compute.rows import Complexes, Floats, RowTransform, aligned_rows
from rltv_fiji.compute.vector import (
    WIDTH,
    Vector,
    load,
    pairs_of,
    prefetch,
    shuffle,
    store,
    times_i,
    whole_vectors,
)

_BLOCK = WIDTH // 2  # rows and frequencies that are turned together

Block = tuple[Vector, ...]

_reversed = shuffle(WIDTH - 2 - lane // 2 * 2 + lane % 2 for lane in range(WIDTH))
_evens, _odds = (shuffle(range(start, 2 * WIDTH, 2)) for start in (0, 1))
_weave_low, _weave_high = (
    shuffle(start + lane // 2 + lane % 2 * WIDTH for lane in range(WIDTH)) for start in (0, WIDTH // 2)
)
_zip_low, _zip_high = (
    shuffle(start + lane // 4 * 2 + lane % 2 + lane // 2 % 2 * WIDTH for lane in range(WIDTH))
    for start in (0, WIDTH // 2)
)


def frequency_count(columns: int) -> int:
    """At least a block, and odd, so that the planes' spectra begin in different sets of the cache."""
    return max(columns // 2 + 1, _BLOCK) | 1


class SlabTransform:
    """One thread's buffers and plans. `pairs[n, j, 2 * x + k]` is plane `n` at row `2 * j + k`, column `x`.

    Spectra are `aligned_rows(planes * frequencies, rows)`: x frequency first, in `RowTransform`'s order.
    Neither direction is normalised, and `forward` gives twice the transform.
    """

    def __init__(self, planes: int, lengths: tuple[int, ...]) -> None:
        self._rows, self._columns = rows, columns = lengths
        pair_count = planes * -(-rows // _BLOCK) * _BLOCK // 2
        pairs = aligned_rows(pair_count, whole_vectors(columns))
        # A block of frequencies and its mirror image may overhang a row at both ends.
        along_x = aligned_rows(pair_count, columns + 2 * _BLOCK)
        self._turned_rows = turned = aligned_rows(planes * frequency_count(columns), rows)
        self.pairs, self._along_x, self._turned = (
            array.view(np.float32).reshape(planes, -1, 2 * array.shape[1])
            for array in (pairs, along_x, turned)
        )
        self._x_spectra = along_x[:, _BLOCK:]
        self._x = RowTransform(pairs, self._x_spectra, columns)
        self._y = RowTransform(turned, aligned_rows(len(turned), rows), rows)
        self._zero = columns - columns // self._x.radix  # where frequency 0 lies

    def forward(self, spectra: Complexes) -> None:
        self._x.forward(self._x_spectra)
        _separate_pairs(self._along_x, self._turned, self._zero, self._columns)
        self._y.forward(spectra)

    def inverse(self, spectra: Complexes) -> None:
        self._y.inverse(spectra)
        if self._rows % _BLOCK:
            self._turned_rows[:, self._rows :] = 0  # the rest of the last block
        _join_pairs(self._turned, self._along_x, self._zero, self._columns)
        self._x.inverse(self._x_spectra)

    def load(self, planes: NDArray[Any]) -> None:
        """Put planes at the origin, with zeros around them."""
        self.pairs.fill(0)
        for parity in (0, 1):
            rows = planes[:, parity::2]
            self.pairs[:, : rows.shape[1], parity : 2 * planes.shape[2] : 2] = rows

    def unload(self, planes: Floats, top: int = 0, left: int = 0) -> None:
        """Fill `planes` with the pixels from this corner on."""
        for parity in (0, 1):
            rows, (pair, k) = planes[:, parity::2], divmod(top + parity, 2)
            rows[...] = self.pairs[:, pair : pair + rows.shape[1], 2 * left + k :: 2][..., : rows.shape[2]]


@inlined
def read_pair(pair: Floats, first: Floats, second: Floats) -> None:
    for x in range(0, len(pair) // 2 - WIDTH + 1, WIDTH):
        left, right = load(pair, 2 * x), load(pair, 2 * x + WIDTH)
        store(first, x, _evens(left, right))
        store(second, x, _odds(left, right))


@inlined
def write_pair(first: Floats, second: Floats, pair: Floats) -> None:
    for x in range(0, len(pair) // 2 - WIDTH + 1, WIDTH):
        evens, odds = load(first, x), load(second, x)
        store(pair, 2 * x, _weave_low(evens, odds))
        store(pair, 2 * x + WIDTH, _weave_high(evens, odds))


@lean_kernel
def _separate_pairs(along_x: Floats, turned: Floats, zero: int, columns: int) -> None:
    for n in range(len(turned)):
        pairs, out = along_x[n], turned[n]
        for row in pairs:  # frequency 0 is its own mirror image
            for part in (WIDTH, WIDTH + 1):
                row[part + 2 * columns] = row[part + 2 * zero]
        for j in range(0, len(pairs), _BLOCK // 2):
            for start in range(0, len(out), _BLOCK):
                k = min(start, len(out) - _BLOCK)
                places = _places(k, zero, columns)
                rows = _separated(pairs[j], places) + _separated(pairs[j + 1], places)
                more = _separated(pairs[j + 2], places) + _separated(pairs[j + 3], places)
                for line in _transposed(rows + more):
                    store(out[k], 4 * j, line)
                    prefetch(out[k], 4 * j + WIDTH)
                    k += 1


@lean_kernel
def _join_pairs(turned: Floats, along_x: Floats, zero: int, columns: int) -> None:
    for n in range(len(turned)):
        source, pairs = turned[n], along_x[n]
        for j in range(0, len(pairs), _BLOCK // 2):
            for start in range(0, len(source), _BLOCK):
                k = min(start, len(source) - _BLOCK)
                plus, minus = _places(k, zero, columns)
                lines = _two_lines(source, k, j) + _two_lines(source, k + 2, j)
                rows = _transposed(lines + _two_lines(source, k + 4, j) + _two_lines(source, k + 6, j))
                for pair in range(_BLOCK // 2):
                    first, second = rows[2 * pair], times_i(rows[2 * pair + 1])
                    store(pairs[j + pair], minus, _mirrored(first - second))
                    store(pairs[j + pair], plus, first + second)


@inlined
def _places(k: int, zero: int, columns: int) -> tuple[int, int]:
    """Where in a row the block of the kept frequencies from `k` on lies, and where their negatives do.

    What lies before frequency 0 is its own mirror image, and so is what follows it. Half of each is kept.
    """
    half = zero // 2
    plus, minus = (k, zero - 1 - k) if k < half else (half + k, columns + half - k)
    return WIDTH + 2 * plus, WIDTH + 2 * (minus - _BLOCK + 1)


@inlined
def _separated(pair: Floats, places: tuple[int, int]) -> tuple[Vector, Vector]:
    """A block of frequencies of each of the two real rows."""
    plus, minus = load(pair, places[0]), _mirrored(load(pair, places[1]))
    return plus + minus, times_i(minus - plus)


@inlined
def _two_lines(source: Floats, k: int, j: int) -> tuple[Vector, Vector]:
    prefetch(source[k], 4 * j + WIDTH)
    prefetch(source[k + 1], 4 * j + WIDTH)
    return load(source[k], 4 * j), load(source[k + 1], 4 * j)


@inlined
def _mirrored(values: Vector) -> Vector:
    """Conjugated, in reverse order."""
    return _reversed(values, values) * pairs_of(1, -1)


@inlined
def _transposed(block: Block) -> Block:
    """Three perfect shuffles transpose 8 × 8 complex numbers."""
    return _riffled(_riffled(_riffled(block)))


@inlined
def _riffled(v: Block) -> Block:
    return (
        _zip_low(v[0], v[4]), _zip_high(v[0], v[4]), _zip_low(v[1], v[5]), _zip_high(v[1], v[5]),
        _zip_low(v[2], v[6]), _zip_high(v[2], v[6]), _zip_low(v[3], v[7]), _zip_high(v[3], v[7]),
    )  # fmt: skip
