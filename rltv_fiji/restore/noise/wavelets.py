"""One level of an orthogonal wavelet transform along one axis, with mirrored edges and any shift."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute.jit import kernel
from rltv_fiji.compute.threads import allowed_threads, map_threads
from rltv_fiji.volume import Stack

_WAVELET = "sym4"  # nearly symmetric, so that a detail and the approximation beside it describe one place


@dataclass(frozen=True)
class Taps:
    """Row k of the output is the sum of the input's rows `sources[k]` times `weights[k]`."""

    sources: NDArray[np.uint64]
    weights: NDArray[np.float32]

    def apply(self, array: Stack, axis: int, threads: int | None) -> Stack:
        shape = list(array.shape)
        outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        shape[axis] = len(self.sources)
        result = np.empty(shape, np.float32)
        source, target = array.reshape(outer, -1, inner), result.reshape(outer, -1, inner)
        parts = 1 if array.size < 200_000 else threads or allowed_threads()
        work = _combine_values if inner == 1 else _combine_rows
        map_threads(
            lambda part: work(source, self.sources, self.weights, target, part, parts), range(parts), parts
        )
        return result


@cache
def transform(size: int, shift: int) -> tuple[Taps, Taps]:
    """Analysis and synthesis. Analysis gives the approximations, then as many details."""
    import pywt

    wavelet = pywt.Wavelet(_WAVELET)
    filters = np.array([wavelet.rec_lo, wavelet.rec_hi], np.float32)
    length = filters.shape[1]
    lead = length - 2 + shift
    half = (size - 1 + lead) // 2 + 1
    positions = (2 * np.arange(half)[:, None] + np.arange(length) - lead) % (2 * size)
    mirrored = np.minimum(positions, 2 * size - 1 - positions)
    analysis = Taps(np.tile(mirrored, (2, 1)).astype(np.uint64), np.repeat(filters, half, axis=0))
    sample = np.arange(size)[:, None] + lead
    coefficient = sample // 2 - np.arange(length // 2)
    sources = np.hstack([coefficient, coefficient + half]).astype(np.uint64)
    return analysis, Taps(sources, np.hstack(list(filters[:, sample - 2 * coefficient])))


@kernel
def _combine_rows(source: Stack, rows: Stack, weights: Stack, target: Stack, part: int, parts: int) -> None:
    outer, count, inner = target.shape
    for job in range(outer * count * part // parts, outer * count * (part + 1) // parts):
        block, k = divmod(job, count)
        plane, out, r, w = source[block], target[block, k], rows[k], weights[k]
        w0, w1, w2, w3, w4, w5, w6, w7 = w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]
        a, b, c, d = plane[r[0]], plane[r[1]], plane[r[2]], plane[r[3]]
        e, f, g, h = plane[r[4]], plane[r[5]], plane[r[6]], plane[r[7]]
        for i in range(inner):
            out[i] = (
                w0 * a[i] + w1 * b[i] + w2 * c[i] + w3 * d[i] + w4 * e[i] + w5 * f[i] + w6 * g[i] + w7 * h[i]
            )


@kernel
def _combine_values(source: Stack, rows: Stack, weights: Stack, target: Stack, part: int, parts: int) -> None:
    outer, count, _ = target.shape
    for line in range(outer * part // parts, outer * (part + 1) // parts):
        values, out = source[line].ravel(), target[line].ravel()
        for k in range(count):
            total = np.float32(0)
            for tap in range(8):
                total += weights[k, tap] * values[rows[k, tap]]
            out[k] = total
