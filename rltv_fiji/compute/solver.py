"""What the loop asks of a device."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute.geometry import Geometry, Region
from rltv_fiji.compute.voxel import BORDER, Levels, Weights


class Sums(NamedTuple):
    """One iteration's sums over the counted part of the field, in scaled light."""

    change: float  # of |new - old|
    total: float  # of the new estimate, without the background
    divergence: float  # of the image from the blurred estimate that the step began with


class Solver(Protocol):
    """Holds the estimate for one geometry. It can be started again, on any image of that shape."""

    def start(self, image: NDArray[Any], levels: Levels, counted: Region) -> float:
        """Begin from the image if the geometry is periodic, else from its back-projection. Return the total.

        `counted` is the part of the field that the sums cover.
        """

    def step(self, weights: Weights, blurred: NDArray[np.float32] | None = None) -> Sums:
        """If given, `blurred` gets the field's part of the blurred estimate that this step begins with."""

    def estimate(self) -> NDArray[np.float32]:
        """The field's part of the estimate, in scaled light. It may be a view that the next step changes."""

    def forward(self, estimate: NDArray[Any]) -> NDArray[np.float32]:
        """Blur an array of the estimate's shape, and return the field. This ends any run."""

    def adjoint(self, field: NDArray[Any]) -> NDArray[np.float32]:
        """Back-project an array of the field's shape: the exact transpose of `forward`."""


def spare_planes(geometry: Geometry, threads: int) -> int:
    """The most planes that the CPU holds twice: slabs at work, their neighbours and the next one's."""
    return min(threads * (geometry.slab_planes + 2 * BORDER) + BORDER, geometry.shape[0])
