"""One iteration on the GPU: four batches of 2D transforms, two sums along z, two passes over the voxels."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute.cuda import axial, voxels
from rltv_fiji.compute.cuda.card import Card
from rltv_fiji.compute.cuda.voxels import SLAB, Array, Thread
from rltv_fiji.compute.geometry import Geometry, Region, Shape
from rltv_fiji.compute.solver import Sums
from rltv_fiji.compute.voxel import BORDER, NO_WEIGHTS, Levels, Weights, f32
from rltv_fiji.errors import InputError

Launch = Callable[..., None]

_FOLDS = (32768, 1024)  # the partial sums left after each fold


class CudaSolver:
    """Between steps the card is already blurring the new estimate, so that it works while Python does."""

    def __init__(self, geometry: Geometry, card: Card) -> None:
        if min(geometry.lengths) < 2:
            raise InputError('The device "cuda" needs an image of at least 2 × 2 pixels.')
        self._geometry, self._card = geometry, card
        with card.reserved():
            self._convolution = _Convolution(geometry, card)
            planes = self._convolution.planes
            threads = _threads(planes.shape)
            self._image = card.zeros(geometry.field, f32)
            self._estimate = card.zeros(geometry.shape, f32)
            sums = card.zeros((len(Sums._fields), *threads[::-1]), f32)
            self._compare_kernel = card.kernel(voxels.compare, threads, planes, self._image, sums)
            self._sweeps = self._plan_sweeps(planes, sums)

            self._sums, self._folds = sums.reshape(len(sums), -1), []
            for count in _FOLDS:
                many, self._sums = self._sums, card.zeros((len(sums), count), f32)
                self._folds.append(card.kernel(voxels.fold, (count, len(sums), 1), many, self._sums))

    def start(self, image: NDArray[Any], levels: Levels, counted: Region) -> float:
        geometry = self._geometry
        self._levels, self._counted = levels, geometry.box(counted)
        self._compare = partial(self._compare_kernel, geometry.box(), self._counted, levels)
        recorded = np.ascontiguousarray(image, f32)
        with self._card.reserved():
            self._card.upload(recorded, self._image)
            self._compare(True)
            if not geometry.periodic:
                self._convolution.back_project()
            return self._update(NO_WEIGHTS, seed=True).total

    def step(self, weights: Weights, blurred: NDArray[np.float32] | None = None) -> Sums:
        with self._card.reserved():
            if blurred is not None:
                blurred[...] = self._field_of(self._convolution.planes[: len(self._image)])
            self._compare(False)
            self._convolution.back_project()
            return self._update(weights, seed=False)

    def estimate(self) -> NDArray[np.float32]:
        with self._card.reserved():
            return self._field_of(self._estimate[self._geometry.inside[0]])

    def forward(self, estimate: NDArray[Any]) -> NDArray[np.float32]:
        _, rows, columns = self._geometry.inside
        return self._through(self._convolution.blur, estimate, 0, 0)[: len(self._image), rows, columns]

    def adjoint(self, field: NDArray[Any]) -> NDArray[np.float32]:
        (_, height, width), (_, top, left) = self._geometry.shape, self._geometry.margin
        return self._through(self._convolution.back_project, field, top, left)[:, :height, :width]

    def _through(self, launch: Launch, stack: NDArray[Any], top: int, left: int) -> NDArray[np.float32]:
        """Put the stack into the first planes with its corner at this row and column, and convolve them."""
        planes, (depth, height, width) = np.zeros(self._convolution.planes.shape, f32), stack.shape
        planes[:depth, top : top + height, left : left + width] = stack
        with self._card.reserved():
            self._card.upload(planes, self._convolution.planes)
            launch()
            return self._card.download(self._convolution.planes)

    def _update(self, weights: Weights, seed: bool) -> Sums:
        self._sweeps.reverse()
        update, mirror = self._sweeps[0]
        update(self._counted, weights, self._levels, seed)
        mirror()
        for fold in self._folds:
            fold()
        sums = self._card.download(self._sums)
        self._convolution.blur()
        return Sums(*sums.sum(axis=1, dtype=np.float64).tolist())

    def _field_of(self, planes: Array) -> NDArray[np.float32]:
        _, rows, columns = self._geometry.inside
        return self._card.download(planes)[:, rows, columns]

    def _plan_sweeps(self, planes: Array, sums: Array) -> list[tuple[Launch, Launch]]:
        """Two sweeps that take turns: each reads the roots that the other wrote."""
        card, shape = self._card, self._geometry.shape
        coverage = [card.upload(table) for table in self._geometry.coverage]
        mirrored = [card.upload(np.pad(np.arange(size), BORDER, "symmetric") + BORDER) for size in shape]
        first, second = (card.zeros(tuple(map(len, mirrored)), f32) for _ in range(2))
        threads = _threads(planes.shape)
        return [
            (
                card.kernel(voxels.update, threads, planes, self._estimate, old, new, *coverage, sums),
                card.kernel(voxels.mirror, _threads(new.shape), new, *mirrored),
            )
            for old, new in [(first, second), (second, first)]
        ]


class _Convolution:
    """Blurs and back-projects `planes` in place. The estimate fills them all, the field the first ones."""

    def __init__(self, geometry: Geometry, card: Card) -> None:
        otf = _transform_psf(geometry, card)
        depth, field_depth = geometry.shape[0], geometry.field[0]
        self.planes = planes = card.zeros((depth, *geometry.lengths), f32)
        before, after = (card.zeros((depth, *otf.shape[1:]), np.complex64) for _ in range(2))
        forward = {count: card.forward(planes[:count], before[:count]) for count in {depth, field_depth}}
        inverse = {count: card.inverse(after[:count], planes[:count]) for count in {depth, field_depth}}
        flat = [spectra.reshape(len(spectra), -1) for spectra in (before, otf, after)]

        def along_z(adjoint: bool) -> Launch:
            route = axial.CardRoute.of(geometry, adjoint=adjoint)
            tables = [card.upload(table) for table in (route.sources, route.targets, route.bounds)]
            launch = card.kernel(axial.convolve, (flat[0].shape[1], len(route.bounds) - 1, 1), *flat, *tables)
            return partial(launch, route.lead, adjoint)

        self._blur = [forward[depth], along_z(False), inverse[field_depth]]
        self._back = [forward[field_depth], along_z(True), inverse[depth]]

    def blur(self) -> None:
        for launch in self._blur:
            launch()

    def back_project(self) -> None:
        for launch in self._back:
            launch()


def card_bytes(geometry: Geometry) -> int:
    """A solver's peak memory on the card, with its copy of the image."""
    depth, taps, (rows, columns) = geometry.shape[0], len(geometry.psf), geometry.lengths
    plane, spectrum = 4 * rows * columns, 8 * rows * (columns // 2 + 1)
    # A cuFFT plan takes about 1 complex number a pixel, but up to 8 if a length has a prime factor above 7.
    plan = 2 * plane * (1 if 210**24 % (rows * columns) == 0 else 8)
    transforms = 2 * plan * sum({depth, geometry.field[0]})
    roots = 8 * math.prod(size + 2 * BORDER for size in geometry.shape)
    sums = len(Sums._fields) * (-(-depth // SLAB) * plane + 4 * sum(_FOLDS))
    tables = 16 * depth * geometry.psf[0].size + 64 * (depth + taps + rows + columns)
    stacks = 4 * (math.prod(geometry.field) + math.prod(geometry.shape)) + depth * (plane + 2 * spectrum)
    psf = taps * (spectrum + plane + plan)  # CuPy's pool may keep what its transform used
    return psf + transforms + roots + sums + tables + stacks


def _transform_psf(geometry: Geometry, card: Card) -> Array:
    taps, (rows, columns) = len(geometry.psf), geometry.lengths
    planes = card.zeros((taps, rows, columns), f32)
    for z in range(taps):
        card.upload(geometry.wrapped_psf(z) / f32(rows * columns), planes[z])
    otf = card.zeros((taps, rows, columns // 2 + 1), np.complex64)
    transform = card.forward(planes, otf)
    transform()
    card.download(otf[0, 0])  # the plan must outlive its work
    return otf


def _threads(shape: Shape) -> Thread:
    depth, height, width = shape
    return width, height, -(-depth // SLAB)
