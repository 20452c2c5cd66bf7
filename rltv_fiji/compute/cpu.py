"""One iteration on the CPU, as four passes: along z, the field's planes, along z, the estimate's planes."""

from collections import Counter
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute import kernels
from rltv_fiji.compute.convolution import Convolution
from rltv_fiji.compute.geometry import Coverage, Geometry, Region
from rltv_fiji.compute.planes import Floats, PlaneTransform
from rltv_fiji.compute.solver import Sums
from rltv_fiji.compute.voxel import BORDER, Levels, Weights, f32

_NO_WEIGHTS = Weights(*[f32(0)] * len(Weights._fields))


class CpuSolver:
    def __init__(self, geometry: Geometry, threads: int) -> None:
        self._geometry = geometry
        self._convolution = Convolution(geometry, threads)
        self._estimate = np.zeros(geometry.shape, np.float32)
        self._roots = _RootPlanes(geometry.shape)
        self._field = _box(geometry.inside)
        self._field_planes = range(geometry.shape[0])[geometry.inside[0]]

    def start(self, image: NDArray[Any], levels: Levels, counted: Region) -> float:
        geometry = self._geometry
        self._image, self._levels = image, levels
        ranges = [range(n)[i][c] for n, i, c in zip(geometry.shape, geometry.inside, counted, strict=True)]
        self._counted_planes, self._counted = ranges[0], _box(ranges)
        if geometry.periodic:

            def from_image(transform: PlaneTransform, z: int) -> tuple[float, float]:
                self._compare(transform, z, seed=True)
                return self._update(transform, z, _NO_WEIGHTS, seed=True)

            return self._sweep(from_image)[1]
        self._convolution.transform_planes(
            lambda t, z: self._compare(t, z, seed=True), self._field_planes, False
        )
        self._convolution.back_project()
        return self._sweep(lambda t, z: self._update(t, z, _NO_WEIGHTS, seed=True))[1]

    def step(self, weights: Weights, blurred: Floats | None = None) -> Sums:
        def compare(transform: PlaneTransform, z: int) -> float:
            if blurred is not None:
                blurred[z - self._field_planes.start] = transform.unload()[self._geometry.inside[1:]]
            return self._compare(transform, z)

        self._convolution.blur()
        divergence = sum(self._convolution.transform_planes(compare, self._field_planes))
        self._convolution.back_project()
        return Sums(*self._sweep(lambda t, z: self._update(t, z, weights)), divergence)

    def estimate(self) -> Floats:
        return self._estimate[self._geometry.inside]

    def _sweep(self, work: Any) -> tuple[float, float]:
        sums = self._convolution.transform_planes(work, range(len(self._estimate)))
        self._roots.finish_sweep()
        return sum(change for change, _ in sums), sum(total for _, total in sums)

    def _compare(self, transform: PlaneTransform, z: int, seed: bool = False) -> float:
        # The copy also converts the pixel type, so the image is never held as floats.
        recorded = np.array(self._image[z - self._field_planes.start], np.float32, order="C")
        divergence = kernels.compare_plane(
            transform.pairs, recorded, self._field, self._counted, self._levels, seed, self._rows()
        )
        return divergence if z in self._counted_planes else 0.0

    def _update(
        self, transform: PlaneTransform, z: int, weights: Weights, seed: bool = False
    ) -> tuple[float, float]:
        coverage: Coverage = self._geometry.coverage
        written = self._roots.take()
        sums = kernels.update_plane(
            transform.pairs, self._roots.around(z), self._estimate[z], written,
            coverage, z, self._counted, weights, self._levels, seed, self._rows(),
        )  # fmt: skip
        self._roots.replace(z, written)
        return sums if z in self._counted_planes else (0.0, 0.0)

    def _rows(self) -> Floats:
        return np.zeros((kernels.ROWS, self._geometry.lengths[1] + BORDER), np.float32)


class _RootPlanes:
    """The planes that a sweep reads and those it writes. An old plane is used again as soon as its last
    neighbour is done, so the two together need little more memory than one."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        depth, height, width = shape
        self._old = list(np.zeros((depth, height + 2 * BORDER, width + 2 * BORDER), np.float32))
        mirrored = np.pad(np.arange(depth), BORDER, "symmetric").tolist()
        self._neighbours = [mirrored[z : z + 2 * BORDER + 1] for z in range(depth)]
        self._readers = Counter(mirrored_z for planes in self._neighbours for mirrored_z in planes)
        self._new, self._waiting = self._old.copy(), self._readers.copy()
        self._spare: list[Floats] = []
        self._lock = Lock()

    def around(self, z: int) -> tuple[Floats, ...]:
        return tuple(self._old[plane] for plane in self._neighbours[z])

    def take(self) -> Floats:
        with self._lock:
            return self._spare.pop() if self._spare else np.empty_like(self._old[0])

    def replace(self, z: int, plane: Floats) -> None:
        with self._lock:
            self._new[z] = plane
            for neighbour in self._neighbours[z]:
                self._waiting[neighbour] -= 1
                if not self._waiting[neighbour]:
                    self._spare.append(self._old[neighbour])

    def finish_sweep(self) -> None:
        self._old, self._waiting = self._new.copy(), self._readers.copy()


def _box(region: Any) -> kernels.Box:
    _, rows, columns = region
    return kernels.Box(rows.start, rows.stop, columns.start, columns.stop)
