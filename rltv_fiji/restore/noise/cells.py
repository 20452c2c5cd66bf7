"""Measure noise in small cells of a stack, where structure has the least say.

Each cell is expanded in discrete orthogonal polynomials. Those of high order along every axis at once hardly
respond to anything that passed through a lens, so their mean square is the noise variance.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rltv_fiji.volume import Spacing, Stack

Values = NDArray[np.floating]
Mask = NDArray[np.bool_]

_CELL = (4, 8, 8)
_CANDIDATE_VOXELS = 6_000_000  # looked at, to find the few bright cells of a sparse sample
_MEASURED_VOXELS = 1_500_000
_MEASURED_CELLS = 12_000
_FAR = 3  # noise is taken to be independent at this distance


@dataclass(frozen=True)
class Band:
    """What one set of polynomials sees in each cell."""

    energy: Values  # the mean square of the coefficients
    level: Values  # the mean grey level, with each voxel weighted as its noise is in `energy`
    terms: int
    voxels: float  # how many equally weighted voxels would give as steady a level


class Cells:
    """`fine` is nearly free of structure; `coarse` and `broad`, of lower orders, tell where it is not."""

    def __init__(self, values: Values) -> None:
        self.values = values
        self._flat = values.reshape(len(values), -1)
        self._bases = [_polynomials(size) for size in values.shape[1:]]
        self._basis = np.kron(self._bases[0], np.kron(*self._bases[1:]))
        z, y, x = np.meshgrid(*(np.linspace(1, 0, size)[::-1] for size in values.shape[1:]), indexing="ij")
        sharp = (y > 0.5) & (x > 0.5) & (y + x > 1.4)  # with z order 0, this sees pixels hot in every plane
        self._fine = sharp & (z > 0.6)
        coarse = (sharp | (z > 0.3) & (y > 0.25) & (x > 0.25) & (y + x > 0.95)) & ~self._fine
        self._detail = y + x > 0.5
        self.fine, self.coarse = self._band(self._fine), self._band(coarse)
        self.broad = self._band(self._detail & (y + x < 0.95))
        levels = np.unique(values[:: max(len(values) // 200, 1)])
        self.step = float(np.min(np.diff(levels)))  # between grey levels

    def third_moment(self, chosen: Mask) -> float:
        """The noise's third central moment in the chosen cells."""
        rows = self._basis[self._detail.ravel()]
        projection, flat = rows.T @ rows, self._flat[chosen]
        residual = flat[:: max(flat.size // 500_000, 1)] @ projection
        return float(np.sum(residual * residual * residual) / (len(residual) * np.sum(projection**3)))

    def correlation(self, weights: Values) -> tuple[Spacing, float]:
        """The noise's correlation between neighbours in z, y and x, and its variance over `fine.energy`.

        Along each axis in turn, structure is filtered out along the others only.
        """
        chosen = weights > 0
        flat = self._flat[chosen] * np.sqrt(weights[chosen])[:, None]
        correlations, factor = [0.0, 0.0, 0.0], 1.0
        highest = [basis[int(0.7 * len(basis)) :] for basis in self._bases]
        for axis, size in enumerate(self.values.shape[1:]):
            if size < 3:
                continue
            z, y, x = (np.eye(size) if other == axis else highest[other] for other in range(3))
            filtered = (flat @ np.kron(z, np.kron(y, x)).T).reshape(-1, len(z), len(y), len(x))
            lines = np.moveaxis(filtered, axis + 1, -1).reshape(-1, size)
            lines = lines / (np.sqrt(np.mean(lines**2, axis=0)) + 1e-30)
            near, far = (np.mean((lines[:, d:] - lines[:, :-d]) ** 2) / 2 for d in (1, min(_FAR, size - 1)))
            orders = np.moveaxis(self._fine, axis, 0).sum(axis=(1, 2))
            finest = np.average(np.mean((lines @ self._bases[axis].T) ** 2, axis=0), weights=orders)
            if min(far, finest) > 0:
                correlations[axis] = float(1 - near / far)
                factor *= float(far / finest)
        return (correlations[0], correlations[1], correlations[2]), factor

    def _band(self, chosen: Mask) -> Band:
        rows = self._basis[chosen.ravel()]
        weights = np.mean(rows**2, axis=0)
        energy = np.mean((self._flat @ rows.T) ** 2, axis=1)
        return Band(energy, self._flat @ weights, len(rows), 1 / np.sum(weights**2))


def sample_cells(stack: Stack) -> Values:
    """A bounded number of cells from all over the stack, none flat, saturated, masked or not finite."""
    shape = tuple(min(pair) for pair in zip(_CELL, stack.shape, strict=True))
    voxels = math.prod(shape)
    wanted = min(_MEASURED_VOXELS // voxels, _MEASURED_CELLS)
    grid = [
        (size - side) // step + 1 for size, side, step in zip(stack.shape, shape, _steps(shape), strict=True)
    ]
    count = min(math.prod(grid), _CANDIDATE_VOXELS // voxels, 4 * wanted)
    picks = np.sort(np.random.default_rng(0).choice(math.prod(grid), count, replace=False, shuffle=False))
    corners = [index * step for index, step in zip(np.unravel_index(picks, grid), _steps(shape), strict=True)]
    cells = sliding_window_view(stack, shape)[tuple(corners)].reshape(count, voxels)
    low, high = cells.min(axis=1), cells.max(axis=1)
    usable = np.flatnonzero(np.isfinite(low) & np.isfinite(high) & (low < high))
    if len(usable) > wanted:
        ranked = usable[np.argsort(cells.sum(axis=1, dtype="f8")[usable], kind="stable")]
        bright = wanted // 3
        spread = np.linspace(0, len(ranked) - bright - 1, wanted - bright).astype(int)
        usable = np.concatenate([ranked[spread], ranked[-bright:]])
    values = cells[usable].astype("f8")
    return (values[_unclipped(values)] if len(values) else values).reshape(-1, *shape)


def _steps(shape: tuple[int, ...]) -> list[int]:
    """Cells overlap by half, because the polynomials weigh mostly their middles."""
    return [max(side // 2, 1) for side in shape]


def _unclipped(values: Values) -> Mask:
    """Which cells hold neither the top value nor a fill value that lies apart from all the others."""
    lowest, highest = values.min(axis=1), values.max(axis=1)
    low, high = lowest.min(), highest.max()
    some = values[:: max(len(values) // 500, 1)]
    above = np.sort(some[some > low])
    levels = np.unique(above[len(above) // 500 :])  # without the odd dead pixel
    if len(levels) < 8:
        return np.ones(len(values), bool)
    gap = levels[0] - low
    filled = gap > 3.5 * (levels[1] - levels[0]) and 0.99 * gap > above[len(above) // 20] - levels[0]
    kept = (highest < high) & ~(filled & (lowest == low))
    return kept if kept.mean() > 0.05 else np.ones(len(values), bool)


def _polynomials(size: int) -> Values:
    """Orthonormal rows of rising order."""
    return np.linalg.qr(np.vander(np.linspace(-1, 1, size), increasing=True))[0].T
