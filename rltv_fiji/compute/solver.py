"""What the loop asks of a device."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute.geometry import Geometry, Region
from rltv_fiji.compute.threads import allowed_threads
from rltv_fiji.compute.voxel import Levels, Weights


class Sums(NamedTuple):
    """Over the counted region, in scaled light."""

    change: float  # of |new - old|
    total: float  # of the new estimate, without the background
    divergence: float  # of the image from the blurred estimate that the step began with


class Solver(Protocol):
    """Holds the estimate for one geometry. It can be started again, on any image of that shape."""

    def start(self, image: NDArray[Any], levels: Levels, counted: Region) -> float:
        """Begin from the image if the geometry is periodic, else from its back-projection. Return the total.

        `counted` is the part of the field that the sums cover.
        """

    def step(self, weights: Weights) -> Sums: ...

    def estimate(self) -> NDArray[np.float32]:
        """The field's part of the estimate, in scaled light. It may be a view that the next step changes."""


def make_solver(geometry: Geometry, device: str = "cpu", threads: int | None = None) -> Solver:
    from rltv_fiji.compute.cpu import CpuSolver

    return CpuSolver(geometry, threads or allowed_threads())
