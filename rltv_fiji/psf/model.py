"""The PSF of each kind of microscope, on a grid of voxels whose extent follows from the light it holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from rltv_fiji.errors import InputError
from rltv_fiji.psf.diffraction import Focus, Samples, through_disc
from rltv_fiji.psf.measure import half_widths
from rltv_fiji.psf.optics import airy_unit_um, check_possible, describe
from rltv_fiji.psf.resample import PerAxis
from rltv_fiji.settings.optics import OpticsOptions
from rltv_fiji.volume import Optics, Spacing, Stack

MOST_VOXELS = 2**27
_FAINTEST = 0.01  # of the peak: an aberrated PSF is followed along its axis down to this
_HELD = 0.97  # the share of the light that a kernel holds, first along the axis and then sideways
_HELD_BY_CAMERA = 0.9  # sideways, as a camera's cone of light never ends; the rest is a nearly even haze
_MOST_AXIAL_UNITS = 30
_MOST_LATERAL_UNITS = 60
_MOST_KERNELS = 17
# A widefield PSF has no end. Haze from beyond where it is cut comes back as rims and ghosts.
_HAZE_AXIAL_UNITS, _HAZE_LATERAL_UNITS = 40, 32
_MARGIN_UNITS = 5  # lateral ones; estimating the sample further outside the field restores no better
_SCALE_UNITS = 20  # axial ones: an even layer this thick keeps its grey level in a widefield result
_UNCUT = 256  # voxels from the centre


@dataclass(frozen=True)
class Model:
    """A microscope whose optics are all known, and the sample under it."""

    optics: Optics
    sample_index: float | None = None  # None matches the immersion
    depth_um: float = 0.0  # of the stack's middle, below the cover glass
    pinhole_spacing: float = 5.0  # on a spinning disk, in pinhole diameters
    flip_z: bool = False  # whether the planes run from the sample towards the cover glass
    aperture: float = 1.0  # the share of the numerical aperture that carries light

    def __post_init__(self) -> None:
        check_possible(self.optics)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the cached profiles out of pickles, which travel with every tile."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def of(cls, optics: Optics, options: OpticsOptions) -> Self:
        """Combine a channel's resolved optics with the options that no file states."""
        return cls(optics, options.sample_index, options.depth_um, options.pinhole_spacing, options.flip_z)

    def describe(self, *, with_sources: bool = False) -> str:
        """Word the optics and the sample as a phrase, for a methods paragraph or, with sources, the log."""
        words = [describe(self.optics, with_sources=with_sources)]
        if self.aperture < 1:
            words.append(f"{self.aperture:.0%} of the aperture in use")
        if self.optics.microscope == "spinning-disk":
            words.append(f"pinholes {self.pinhole_spacing:g} diameters apart")
        if self.sample_index:
            words.append(f"sample index {self.sample_index:g} at a depth of {self.depth_um:g} µm")
        else:
            words.append("with a sample of the immersion's index")
        if self.sample_index and self.flip_z:
            words.append("recorded towards the cover glass")
        return ", ".join(words)

    def kernel(
        self,
        voxel: Spacing,
        reach: Sequence[float] | PerAxis,
        *,
        fill: bool = False,
        stack_um: float | None = None,
    ) -> Stack:
        """Compute the PSF on voxels of this size, with its brightest plane in the middle and a sum of 1.

        It extends at most `reach` voxels from its centre, and with `fill` exactly that far.
        `stack_um` is the thickness of the stack that it is for.
        """
        camera = self.optics.microscope in ("widefield", "spinning-disk")
        held = _HELD_BY_CAMERA if camera and reach[0] else _HELD
        distances = (self._axial_reach, max(self._axial_reach, self._haze_reach(stack_um)))
        own, planes = (int(reach[0] if fill else min(reach[0], math.ceil(d / voxel[0]))) for d in distances)
        haze = 0.0
        if self.optics.microscope == "widefield" and stack_um and planes:
            haze = min(self._lateral_reach(planes * voxel[0]), _HAZE_LATERAL_UNITS * self._lateral_unit)
        radius = math.hypot((reach[1] + 1) * voxel[1], (reach[2] + 1) * voxel[2])
        if fill:
            self._refuse_large(planes, reach[1], reach[2])
            radius = min(radius, 2 * _MOST_LATERAL_UNITS * self._lateral_unit)
        else:
            self._refuse_large(planes, 0, 0)
            radius = min(radius, max(self._lateral_reach(own * voxel[0]), math.sqrt(2) * haze))
        offsets = np.arange(-planes, planes + 1)
        table = self._table(self._focus_z + offsets * voxel[0], radius)
        if fill:
            return self._on_pixels(table, voxel[1:], (int(reach[1]), int(reach[2])))

        rings = table[planes - own : planes + own + 1] * np.arange(table.shape[1]).clip(1 / 8)
        if self.optics.microscope != "widefield":
            middle = np.abs(offsets) <= _holding(np.bincount(np.abs(offsets), rings.sum(axis=1)), _HELD) + 1
            table, rings = table[middle], rings[middle]
        side = max(_holding(rings.sum(axis=0), held) * self._step, 2 * self._lateral_unit, haze)
        half_y, half_x = (int(min(math.ceil(side / voxel[a]), reach[a])) for a in (1, 2))
        self._refuse_large(len(table) // 2, half_y, half_x)
        return self._on_pixels(table, voxel[1:], (half_y, half_x))

    def light_of(self, kernel: Stack, voxel: Spacing, reach: PerAxis) -> float:
        """Return what a kernel sums to on a scale that the optics alone fix, wherever it was cut.

        That scale gives the uncut PSF a sum of 1. Each plane of a widefield PSF holds the same light, so
        there it is the planes within `_SCALE_UNITS` that sum to 1.
        """
        if not reach.all():  # a single plane or line keeps its light
            return 1.0
        if self.optics.microscope == "widefield":
            planes = max(_SCALE_UNITS * replace(self, aperture=1)._foci[0].axial_unit / voxel[0], 1)
            return float(self.kernel(voxel, (0, _UNCUT, _UNCUT)).max() / planes / kernel.max())
        if (np.array(kernel.shape) // 2 < reach).all():
            return 1.0
        return float(self.kernel(voxel, reach.clip(_UNCUT)).max() / kernel.max())

    def widest_margin(self, voxel: Spacing) -> int | None:
        """Return how many pixels beyond the field are worth estimating, if fewer than half a kernel."""
        if self.optics.microscope != "widefield":
            return None
        return math.ceil(_MARGIN_UNITS * self._lateral_unit * self.aperture / min(voxel[1:]))

    def along_stack(self, stack_um: float) -> dict[float, Self]:
        """Return models for evenly spaced planes of a stack, keyed by their distance from its middle.

        Between neighbours the rays' foci spread by about one axial unit, so that a blend of their kernels
        serves the planes between them. A matched sample needs only this model itself.
        """
        # The focus moves through the sample at the objective's pace times the ratio of the indices.
        spot = self._foci[0]
        pace = spot.sample_index / spot.immersion_index * (-1 if self.flip_z else 1)
        near, far = replace(spot, depth=abs(pace) * stack_um / 2).crossings()
        each_side = min(math.ceil(round((far - near) / spot.axial_unit, 6)), _MOST_KERNELS // 2)
        places = [step * stack_um / 2 / max(each_side, 1) for step in range(-each_side, each_side + 1)]
        return {z: replace(self, depth_um=max(self.depth_um + pace * z, 0.0)) for z in places}

    def fwhm_um(self) -> PerAxis:
        """Return the FWHM in Z, Y and X of the optics alone, before any pixel blurs them."""
        z, axial = self._axis
        lateral = self._table(np.array([self._focus_z]), 4 * self._lateral_unit)[0]
        across = 2 * half_widths(np.arange(len(lateral)) * self._step, lateral)[1]
        return np.array([half_widths(z - self._focus_z, axial).sum(), across, across])

    @cached_property
    def _foci(self) -> tuple[Focus, Focus]:
        """The focus of the light that forms the spot, and that of the light which the pinhole selects."""
        o = self.optics
        first, second = {
            "widefield": (o.emission_nm, o.emission_nm),
            "two-photon": (o.excitation_nm, o.excitation_nm),
            "confocal": (o.excitation_nm, o.emission_nm),
            # A camera resolves the emission, and the pinholes only limit where the excitation counts.
            "spinning-disk": (o.emission_nm, o.excitation_nm),
        }[str(o.microscope)]
        assert first and second and o.na and o.immersion_index
        rest = (
            o.na * self.aperture,
            o.immersion_index,
            self.sample_index or o.immersion_index,
            self.depth_um,
        )
        return Focus(first / 1000, *rest), Focus(second / 1000, *rest)

    @property
    def _lateral_unit(self) -> float:
        return self._foci[0].wavelength / self._foci[0].na

    @property
    def _step(self) -> float:
        """The distance between a table's radii, at which linear interpolation errs by 0.2% of the peak."""
        return self._lateral_unit / 32

    def _table(self, z: Samples, radius: float) -> Samples:
        """The PSF at each z and at every step from the axis to `radius`."""
        spot, selected = self._foci
        count = math.ceil(radius / self._step) + 2
        table = spot.intensity(z, np.arange(count) * self._step)
        if self.optics.microscope == "widefield":
            return table
        if self.optics.microscope == "two-photon":
            return table**2

        pinhole = (self.optics.pinhole_au or 0) * airy_unit_um(self.optics.emission_nm or 0, spot.na) / 2
        discs = {pinhole: 1.0}  # radius -> weight
        everywhere = 0.0
        if self.optics.microscope == "spinning-disk":
            # The disk turns, so the six nearest pinholes act as a ring and all others as an even haze.
            spacing = 2 * pinhole * self.pinhole_spacing
            cell = math.sqrt(3) / 2 * spacing**2
            ring, everywhere = 1.5 * pinhole / spacing, math.pi * pinhole**2 / cell
            haze_begins = math.sqrt(7 * cell / math.pi)
            discs |= {spacing + pinhole: ring, spacing - pinhole: -ring, haze_begins: -everywhere}
        beyond = min(max(discs), _MOST_LATERAL_UNITS * self._lateral_unit)
        light = selected.intensity(z, np.arange(count + math.ceil(beyond / self._step) + 1) * self._step)
        passed = sum(weight * through_disc(light, self._step, count, size) for size, weight in discs.items())
        return table * np.maximum(passed + everywhere, 0)

    @cached_property
    def _axis(self) -> tuple[Samples, Samples]:
        """Positions of the objective around the focus, and the PSF on the optical axis at each."""
        unit = self._foci[0].axial_unit
        near, far = self._foci[0].crossings()
        if far - near > 1000 * unit:
            raise InputError(f"At a depth of {self.depth_um:g} µm these refractive indices leave no focus.")
        count = math.ceil(16 * ((far - near) / 2 / unit + 12))
        z = (near + far) / 2 + np.arange(-count, count + 1) * unit / 16
        return z, np.concatenate([self._table(part, 0)[:, 0] for part in np.array_split(z, count // 256 + 1)])

    @cached_property
    def _focus_z(self) -> float:
        z, axial = self._axis
        best = int(axial[1:-1].argmax()) + 1
        before, top, after = axial[best - 1 : best + 2]
        return float(z[best] + (z[1] - z[0]) * (before - after) / (2 * (before - 2 * top + after)))

    @property
    def _axial_reach(self) -> float:
        z, axial = self._axis
        unit = self._foci[0].axial_unit
        lit = np.abs(z[axial > _FAINTEST * axial.max()] - self._focus_z).max()
        return float(np.clip(min(lit, 5 * self.fwhm_um()[0]), 6 * unit, _MOST_AXIAL_UNITS * unit))

    def _haze_reach(self, stack_um: float | None) -> float:
        """Return how far along z a widefield PSF goes on, as it removes haze only from within that range."""
        if self.optics.microscope != "widefield":
            return 0.0
        unit = self._foci[0].axial_unit
        return _SCALE_UNITS / 2 * unit if stack_um is None else min(stack_um, _HAZE_AXIAL_UNITS * unit)

    def _lateral_reach(self, defocus: float) -> float:
        """The radius of the cone of light, with room for its rings."""
        spot = self._foci[0]
        near, far = spot.crossings()
        cone = (defocus + far - near) * math.tan(math.asin(spot.na / spot.immersion_index))
        return min(cone + 16 * self._lateral_unit, _MOST_LATERAL_UNITS * self._lateral_unit)

    def _on_pixels(self, table: Samples, pixel: Sequence[float], half: Sequence[int]) -> Stack:
        """Integrate each plane over the pixels. One quadrant is mirrored, so the symmetry is exact."""
        by_radius = np.pad(table.T / table.max(), ((0, 2), (0, 0))).astype(np.float32)
        last = table.shape[1]
        positions, weights = [], []
        for size, count in zip(pixel, half, strict=True):
            size = min(
                size / self._step, 2 * last
            )  # a pixel that holds the whole PSF need not be searched further
            nodes, shares = np.polynomial.legendre.leggauss(min(2 + math.ceil(size / 6), 200))
            positions.append((np.arange(count + 1)[:, None] + nodes / 2) * size)
            weights.append(shares.astype(np.float32))
        quadrant = np.zeros((half[0] + 1, half[1] + 1, len(table)), np.float32)
        for rows, row_weight in zip(positions[0].T, weights[0], strict=True):
            radii = np.hypot(rows[:, None, None], positions[1]).clip(max=last)
            below = radii.astype(int)
            upper = (radii - below).astype(np.float32) * weights[1]
            for index, share in ((below, weights[1] - upper), (below + 1, upper)):
                quadrant += row_weight * np.einsum("yxn,yxnz->yxz", share, by_radius[index])
        psf = np.pad(quadrant.transpose(2, 0, 1), ((0, 0), (half[0], 0), (half[1], 0)), "reflect")
        psf = psf / np.float32(psf.sum(dtype=float))
        return np.ascontiguousarray(psf[::-1] if self.flip_z else psf)

    def _refuse_large(self, planes: float, half_y: float, half_x: float) -> None:
        voxels = (2 * planes + 1) * (2 * half_y + 1) * (2 * half_x + 1)
        if voxels > MOST_VOXELS or planes > 2000:
            raise InputError(
                "This PSF would be too large to compute; check that the voxel size is in micrometres, "
                "or ask for a smaller size."
            )


def _holding(light: Samples, share: float) -> int:
    """Return the index at which the running sum of `light` reaches this share of its total."""
    return int(np.searchsorted(np.cumsum(light), share * light.sum()))
