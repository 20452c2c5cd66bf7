"""One iteration on the CPU, as four passes: along z, the field's planes, along z, the estimate's planes."""

from collections.abc import Callable
from threading import Lock
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rltv_fiji.compute import kernels
from rltv_fiji.compute.convolution import Convolution
from rltv_fiji.compute.geometry import Geometry, Region
from rltv_fiji.compute.planes import SlabTransform
from rltv_fiji.compute.rows import Floats
from rltv_fiji.compute.solver import Sums, spare_planes
from rltv_fiji.compute.vector import WIDTH, whole_vectors
from rltv_fiji.compute.voxel import BORDER, NO_WEIGHTS, Levels, Weights


class CpuSolver:
    def __init__(self, geometry: Geometry, threads: int) -> None:
        self._geometry = geometry
        self._convolution = Convolution(geometry, threads)
        self._estimate = np.zeros((*geometry.shape[:2], whole_vectors(geometry.shape[2])), np.float32)
        self._roots = _RootPlanes(self._estimate.shape, spare_planes(geometry, threads))
        self._coverage, self._field = geometry.coverage, geometry.box()
        self._field_planes = range(self._field.front, self._field.back)

    def start(self, image: NDArray[Any], levels: Levels, counted: Region) -> float:
        self._image, self._levels, self._counted = image, levels, self._geometry.box(counted)
        if self._geometry.periodic:

            def from_image(transform: SlabTransform, slab: range) -> tuple[float, float]:
                self._compare(transform, slab, seed=True)
                return self._update(transform, slab, NO_WEIGHTS, seed=True)

            return self._sweep(from_image)[1]
        self._convolution.transform_slabs(
            lambda transform, slab: self._compare(transform, slab, seed=True), self._field_planes, False
        )
        self._convolution.back_project()
        return self._sweep(lambda transform, slab: self._update(transform, slab, NO_WEIGHTS, seed=True))[1]

    def step(self, weights: Weights, blurred: Floats | None = None) -> Sums:
        def compare(transform: SlabTransform, slab: range) -> float:
            if blurred is not None:
                transform.unload(self._part(blurred, slab), self._field.top, self._field.left)
            return self._compare(transform, slab)

        self._convolution.blur()
        divergence = sum(self._convolution.transform_slabs(compare, self._field_planes))
        self._convolution.back_project()
        return Sums(*self._sweep(lambda transform, slab: self._update(transform, slab, weights)), divergence)

    def estimate(self) -> Floats:
        return self._estimate[self._geometry.inside]

    def forward(self, estimate: NDArray[Any]) -> Floats:
        return self._through(self._convolution.blur, estimate)[self._geometry.inside]

    def adjoint(self, field: NDArray[Any]) -> Floats:
        padding = [(margin, margin) for margin in self._geometry.margin]
        return self._through(self._convolution.back_project, np.pad(field, padding))

    def _through(self, along_z: Callable[[], None], stack: NDArray[Any]) -> Floats:
        """Transform each plane, convolve along z, and transform back."""
        each_slab, planes = self._convolution.transform_slabs, range(len(stack))
        result = np.empty(stack.shape, np.float32)
        each_slab(lambda transform, slab: transform.load(stack[slab]), planes, False)
        along_z()
        each_slab(lambda transform, slab: transform.unload(result[slab.start : slab.stop]), planes)
        return result

    def _sweep(self, work: Callable[[SlabTransform, range], tuple[float, float]]) -> tuple[float, float]:
        self._roots.begin_sweep()
        sums = self._convolution.transform_slabs(work, range(len(self._estimate)))
        return sum(change for change, _ in sums), sum(total for _, total in sums)

    def _part(self, field: NDArray[Any], slab: range) -> NDArray[Any]:
        return field[slab.start - self._field.front : slab.stop - self._field.front]

    def _compare(self, transform: SlabTransform, slab: range, seed: bool = False) -> float:
        # The copy also converts the pixel type, so the image is never held as floats.
        recorded = np.array(self._part(self._image, slab), np.float32, order="C")
        return kernels.compare_slab(
            transform.pairs,
            slab.start,
            recorded,
            self._field,
            self._counted,
            self._levels,
            seed,
            self._rows(),
        )

    def _update(
        self, transform: SlabTransform, slab: range, weights: Weights, seed: bool = False
    ) -> tuple[float, float]:
        sums = kernels.update_slab(
            transform.pairs, slab.start, self._estimate, self._roots.pool, *self._roots.take(slab),
            self._coverage, self._counted, weights, self._levels, seed, self._rows(),
        )  # fmt: skip
        self._roots.release(slab)
        return sums

    def _rows(self) -> Floats:
        return np.zeros((kernels.ROWS, whole_vectors(self._geometry.lengths[1]) + WIDTH), np.float32)


class _RootPlanes:
    """The planes that a sweep reads and those it writes, in one pool. An old plane is used again as soon as
    its last neighbour is done, so the two together need little more memory than one."""

    def __init__(self, shape: tuple[int, ...], spare: int) -> None:
        depth, height, width = shape
        self.pool = np.zeros((depth + spare, height + 2 * BORDER, width + 2 * BORDER), np.float32)
        self._mirrored = np.pad(np.arange(depth), BORDER, "symmetric")
        self._reader_counts = np.bincount(sliding_window_view(self._mirrored, 2 * BORDER + 1).ravel())
        self._new = np.arange(depth)
        self._lock = Lock()

    def begin_sweep(self) -> None:
        self._old = self._new[self._mirrored]
        self._readers = np.bincount(self._new, self._reader_counts, len(self.pool)).tolist()
        self._free = [place for place, readers in enumerate(self._readers) if not readers]

    def take(self, slab: range) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The places in the pool that this slab reads, and those that it writes."""
        with self._lock:
            self._new[slab.start : slab.stop] = [self._free.pop() for _ in slab]
        return self._old[slab.start : slab.stop + 2 * BORDER], self._new[slab.start : slab.stop]

    def release(self, slab: range) -> None:
        with self._lock:
            for z in slab:
                for place in self._old[z : z + 2 * BORDER + 1].tolist():
                    self._readers[place] -= 1
                    if not self._readers[place]:
                        self._free.append(place)
