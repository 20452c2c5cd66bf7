"""Blurring and back-projection on the CPU: 2D transforms plane by plane, and a direct sum along z."""

from collections.abc import Callable, Iterable
from functools import cached_property
from queue import Empty, SimpleQueue
from typing import TypeVar

import numpy as np

from rltv_fiji.compute import axial
from rltv_fiji.compute.geometry import Geometry
from rltv_fiji.compute.planes import Floats, PlaneTransform, aligned_rows
from rltv_fiji.compute.threads import map_threads

Value = TypeVar("Value")


class Convolution:
    """Holds one spectrum for each plane of the estimate. Callers fill and read them through `transform_planes`, so
    that their own work on a plane happens while it is in the cache."""

    def __init__(self, geometry: Geometry, threads: int) -> None:
        self.geometry, self.threads = geometry, threads
        rows, columns = geometry.lengths
        self._frequencies = columns // 2 + 1
        self._idle: SimpleQueue[PlaneTransform] = SimpleQueue()

        plane = aligned_rows((self._frequencies, rows))
        self._chunks = -(-2 * plane.size // axial.CHUNK)
        self._flat = aligned_rows((geometry.shape[0], self._chunks * axial.CHUNK // 2))
        self.spectra = [flat[: plane.size].reshape(plane.shape) for flat in self._flat]

        field = np.arange(geometry.shape[0])[geometry.inside[0]]
        self._blur = axial.Route.of(geometry.source_planes, field, adjoint=False)
        self._back = axial.Route.of(field, geometry.source_planes, adjoint=True)
        self._otf = self._transform_psf()

    def transform_planes(
        self, work: Callable[[PlaneTransform, int], Value], planes: Iterable[int], inverse: bool = True
    ) -> list[Value]:
        """Bring each plane back from its spectrum, let `work` change its pixels, and transform it again."""

        def run(transform: PlaneTransform, z: int) -> Value:
            if inverse:
                transform.inverse(self.spectra[z])
            value = work(transform, z)
            transform.forward(self.spectra[z])
            return value

        return self.each_plane(run, planes)

    def each_plane(self, work: Callable[[PlaneTransform, int], Value], planes: Iterable[int]) -> list[Value]:
        def run(z: int) -> Value:
            try:
                transform = self._idle.get_nowait()
            except Empty:
                transform = PlaneTransform(self.geometry.lengths, self._frequencies)
            value = work(transform, z)
            self._idle.put(transform)
            return value

        return map_threads(run, planes, self.threads)

    def blur(self) -> None:
        """From the spectra of all planes to those of the field's planes, blurred."""
        self._convolve(self._blur)

    def back_project(self) -> None:
        """The adjoint of `blur`."""
        self._convolve(self._back)

    def _convolve(self, route: axial.Route) -> None:
        floats = self._flat.view(np.float32)
        bounds = np.linspace(0, self._chunks, self.threads + 1).astype(int)

        def share(index: int) -> None:
            axial.convolve_chunks(floats, self._otf, route, *bounds[index : index + 2], self._scratch[index])

        map_threads(share, range(self.threads), self.threads)

    @cached_property
    def _scratch(self) -> list[axial.Scratch]:
        depths, taps = len(self.geometry.source_planes), len(self.geometry.psf)
        return [axial.Scratch.of(depths, taps) for _ in range(self.threads)]

    def _transform_psf(self) -> Floats:
        geometry, width = self.geometry, axial.LANES // 2
        parts = 1 if geometry.symmetric else 2
        otf = np.empty((self._chunks * axial.RUNS, parts, len(geometry.psf), width), np.float32)
        # Both the PSF's and the image's forward transforms come doubled.
        norm = np.float32(1 / (4 * np.prod(geometry.lengths)))

        def transform_plane(transform: PlaneTransform, z: int) -> None:
            flat = aligned_rows((self._flat.shape[1],))[: otf.shape[0] * width]
            transform.load(geometry.wrapped_psf(z) * norm)
            transform.forward(flat[: self.spectra[0].size].reshape(self.spectra[0].shape))
            for part, values in enumerate((flat.real, flat.imag)[:parts]):
                otf[:, part, z] = values.reshape(-1, width)

        self.each_plane(transform_plane, range(len(geometry.psf)))
        return otf
