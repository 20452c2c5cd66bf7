"""The lengths at which Fourier transforms are quick."""

import pyfftw

# FFTW does these in at most two SIMD passes, at under half the cost per point of their neighbours.
_QUICK = (
    16, 32, 64, 80, 96, 120, 128, 144, 160, 192, 200, 240, 256, 320, 384, 400, 512, 640, 1024,
    1280, 2048, 2560,
)  # fmt: skip
# A small odd number of those is joined in one more pass. The least radix that gives a length comes last.
_RADIX_OF = {radix * length: radix for radix in (9, 7, 5, 3, 1) for length in _QUICK}


def radix_of(length: int) -> int:
    """Into how many quick transforms one of this length is best divided."""
    return _RADIX_OF.get(length, 1)


def fast_length(size: int) -> int:
    fitting = [length for length in _RADIX_OF if length >= size]
    return min(fitting, key=_cost) if fitting else pyfftw.next_fast_len(size)


def _cost(length: int) -> float:
    radix = _RADIX_OF[length]
    return length * (1 if radix == 1 else 1.04 + 0.005 * radix)
