"""Blurring and back-projection on the CPU: 2D transforms slab by slab, and a direct sum along z."""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from queue import Empty, SimpleQueue
from typing import TypeVar

import numpy as np

from rltv_fiji.compute import axial
from rltv_fiji.compute.geometry import Geometry
from rltv_fiji.compute.planes import SlabTransform, frequency_count
from rltv_fiji.compute.rows import Complexes, Floats, aligned_rows
from rltv_fiji.compute.threads import map_threads
from rltv_fiji.compute.vector import WIDTH

Value = TypeVar("Value")


class Convolution:
    """Holds one spectrum for each plane of the estimate. Callers fill and read them through
    `transform_slabs`, so that their own work on a slab happens while it is in the cache."""

    def __init__(self, geometry: Geometry, threads: int) -> None:
        self._geometry, self._threads = geometry, threads
        rows, columns = geometry.lengths
        self._frequencies = frequency_count(columns)
        self._idle: dict[int, SimpleQueue[SlabTransform]] = defaultdict(SimpleQueue)
        self._spectra = aligned_rows(geometry.shape[0] * self._frequencies, rows)
        self._floats = self._spectra.view(np.float32).reshape(geometry.shape[0], -1)
        self._lines = self._floats.shape[1] // WIDTH
        field = np.arange(geometry.shape[0])[geometry.inside[0]]
        self._blur = axial.Route.of(geometry.source_planes, field, adjoint=False)
        self._back = axial.Route.of(field, geometry.source_planes, adjoint=True)
        self._otf = self._transform_psf()

    def transform_slabs(
        self, work: Callable[[SlabTransform, range], Value], planes: range, inverse: bool = True
    ) -> list[Value]:
        """Bring each slab back from its spectra, let `work` change its pixels, and transform it again."""

        def run(transform: SlabTransform, slab: range) -> Value:
            spectra = self._spectra_of(slab)
            if inverse:
                transform.inverse(spectra)
            value = work(transform, slab)
            transform.forward(spectra)
            return value

        return self._each_slab(run, planes)

    def blur(self) -> None:
        """From the spectra of all planes to those of the field's planes, blurred."""
        self._convolve(self._blur)

    def back_project(self) -> None:
        """The adjoint of `blur`."""
        self._convolve(self._back)

    def _spectra_of(self, slab: range) -> Complexes:
        return self._spectra[slab.start * self._frequencies : slab.stop * self._frequencies]

    def _each_slab(self, work: Callable[[SlabTransform, range], Value], planes: range) -> list[Value]:
        def run(slab: range) -> Value:
            try:
                transform = self._idle[len(slab)].get_nowait()
            except Empty:
                transform = SlabTransform(len(slab), self._geometry.lengths)
            value = work(transform, slab)
            self._idle[len(slab)].put(transform)
            return value

        count = min(
            2 * math.ceil(len(planes) / self._geometry.slab_planes / 2), len(planes)
        )  # even, to share
        cuts = [len(planes) * index // count for index in range(count + 1)]
        return map_threads(run, [planes[first:last] for first, last in pairwise(cuts)], self._threads)

    def _convolve(self, route: axial.Route) -> None:
        def share(index: int) -> None:
            first, last = (self._lines * end // self._threads for end in (index, index + 1))
            scratch = route.scratch(len(self._geometry.psf))
            axial.convolve_lines(self._floats, self._otf, route, first, last, scratch)

        map_threads(share, range(self._threads), self._threads)

    def _transform_psf(self) -> Floats:
        geometry = self._geometry
        parts = 1 if geometry.symmetric else 2
        otf = np.zeros((self._lines + 1, parts, len(geometry.psf), WIDTH // 2), np.float32)
        # Both the PSF's and the image's forward transforms come doubled.
        norm = np.float32(1 / (4 * math.prod(geometry.lengths)))

        def transform_slab(transform: SlabTransform, slab: range) -> None:
            spectra = aligned_rows(len(slab) * self._frequencies, geometry.lengths[0])
            transform.load(np.array([geometry.wrapped_psf(z) for z in slab]) * norm)
            transform.forward(spectra)
            lines = spectra.reshape(len(slab), self._lines, -1).swapaxes(0, 1)
            for part, values in enumerate((lines.real, lines.imag)[:parts]):
                otf[:-1, part, slab.start : slab.stop] = values

        self._each_slab(transform_slab, range(len(geometry.psf)))
        return otf
