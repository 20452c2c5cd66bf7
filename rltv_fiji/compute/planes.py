"""The 2D real Fourier transform of one plane, on FFTW.

FFTW is fastest on contiguous complex rows. So two real rows travel as one complex row, and between the
passes along x and y a kernel separates the pair's spectra and turns the plane.
"""

from typing import Any

import numpy as np
import pyfftw
from numpy.typing import NDArray

from rltv_fiji.compute.jit import inlined, lean_kernel

Floats = NDArray[np.float32]

_TURN_BLOCK = 8  # row pairs turned together: two cache lines of each output row


def aligned_rows(shape: tuple[int, ...]) -> NDArray[np.complex64]:
    """Zeros whose rows are padded to an odd number of cache lines, so that a column spreads over the cache."""
    padded = (*shape[:-1], (shape[-1] + 7) // 16 * 16 + 8)
    return pyfftw.zeros_aligned(padded, np.complex64, n=64)


class PlaneTransform:
    """One thread's buffers and plans. `pairs[j, 2 * x + k]` is the plane's pixel at row `2 * j + k`, column `x`.

    A spectrum is `aligned_rows((frequencies, rows))`: x frequency first. Neither direction is normalised, and
    `forward` gives twice the transform.
    """

    def __init__(self, lengths: tuple[int, ...], frequencies: int) -> None:
        self._rows, self._columns = rows, columns = lengths
        pair_count = (rows + 1) // 2
        pairs, along_x = aligned_rows((pair_count, columns)), aligned_rows((pair_count, columns))
        turned = aligned_rows((frequencies, rows))
        self.pairs: Floats = pairs.view(np.float32)
        self._along_x, self._turned = along_x.view(np.float32), turned.view(np.float32)
        self._turned_rows = turned[:, :rows]
        spectrum = aligned_rows((frequencies, rows))[:, :rows]
        self._forward_x = _plan(pairs[:, :columns], along_x[:, :columns], "FFTW_FORWARD")
        self._inverse_x = _plan(along_x[:, :columns], pairs[:, :columns], "FFTW_BACKWARD")
        self._forward_y = _plan(self._turned_rows, spectrum, "FFTW_FORWARD")
        self._inverse_y = _plan(spectrum, self._turned_rows, "FFTW_BACKWARD")

    def forward(self, spectrum: NDArray[np.complex64]) -> None:
        self._forward_x.execute()
        _separate_pairs(self._along_x, self._turned, self._columns)
        self._forward_y.update_arrays(self._turned_rows, spectrum[:, : self._rows])
        self._forward_y.execute()

    def inverse(self, spectrum: NDArray[np.complex64]) -> None:
        self._inverse_y.update_arrays(spectrum[:, : self._rows], self._turned_rows)
        self._inverse_y.execute()
        self._turned[:, 2 * self._rows : 4 * len(self.pairs)] = 0  # the partner of an odd last row
        _join_pairs(self._turned, self._along_x, self._columns)
        self._inverse_x.execute()

    def load(self, plane: NDArray[Any]) -> None:
        """Put a plane at the origin, with zeros around it."""
        self.pairs.fill(0)
        for parity in (0, 1):
            rows = plane[parity::2]
            self.pairs[: len(rows), parity : 2 * plane.shape[1] : 2] = rows

    def unload(self) -> Floats:
        rows = self.pairs[:, : 2 * self._columns].reshape(-1, self._columns, 2).transpose(0, 2, 1)
        return rows.reshape(-1, self._columns)[: self._rows]


def _plan(source: NDArray[np.complex64], target: NDArray[np.complex64], direction: str) -> Any:
    # Measured plans differ from run to run, and the results' last digits with them.
    return pyfftw.FFTW(source, target, axes=(1,), direction=direction, flags=("FFTW_ESTIMATE",))


@inlined
def read_pair(pair: Floats, first: Floats, second: Floats) -> None:
    for x in range(len(first)):
        first[x] = pair[2 * x]
        second[x] = pair[2 * x + 1]


@inlined
def write_pair(first: Floats, second: Floats, pair: Floats) -> None:
    for x in range(len(first)):
        pair[2 * x] = first[x]
        pair[2 * x + 1] = second[x]


@lean_kernel
def _separate_pairs(along_x: Floats, turned: Floats, columns: int) -> None:
    for start in range(0, len(along_x), _TURN_BLOCK):
        block = along_x[start : start + _TURN_BLOCK]
        for k in range(len(turned)):
            plus, minus = np.uint64(2 * k), np.uint64(2 * (columns - k) if k else 0)
            out = turned[k, 4 * start :]
            for j in range(len(block)):
                a_real, a_imag = block[j, plus], block[j, plus + np.uint64(1)]
                b_real, b_imag = block[j, minus], block[j, minus + np.uint64(1)]
                out[4 * j] = a_real + b_real
                out[4 * j + 1] = a_imag - b_imag
                out[4 * j + 2] = a_imag + b_imag
                out[4 * j + 3] = b_real - a_real


@lean_kernel
def _join_pairs(turned: Floats, along_x: Floats, columns: int) -> None:
    for start in range(0, len(along_x), _TURN_BLOCK):
        block = along_x[start : start + _TURN_BLOCK]
        for j in range(len(block)):
            dropped = block[j, 2 * len(turned) : 2 * (columns - len(turned) + 1)]
            for k in range(len(dropped)):
                dropped[k] = 0
        for k in range(len(turned)):
            plus, minus = np.uint64(2 * k), np.uint64(2 * (columns - k) if k else 0)
            source = turned[k, 4 * start :]
            for j in range(len(block)):
                a_real, a_imag = source[4 * j], source[4 * j + 1]
                b_real, b_imag = source[4 * j + 2], source[4 * j + 3]
                block[j, plus], block[j, plus + np.uint64(1)] = a_real - b_imag, a_imag + b_real
                block[j, minus], block[j, minus + np.uint64(1)] = a_real + b_imag, b_real - a_imag
