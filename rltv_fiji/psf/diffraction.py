"""The light around the focus of an ideal objective, by radius and defocus. Lengths are in micrometres.

These are the vectorial integrals of Richards and Wolf for unpolarised light and freely turning dyes. The
way through the cover glass into the sample adds Fresnel's coefficients and the path difference of
Gibson and Lanni.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[Any]

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_COVER_GLASS = 1.515  # its index; the objective is corrected for the glass, which then only reflects
_RADIANS_PER_PANEL = 24  # of phase, which 16 Gauss nodes integrate to better than 1e-6


@dataclass(frozen=True)
class Focus:
    """A point at `depth` in the sample. `z` is the objective's travel from focus on the cover glass."""

    wavelength: float
    na: float
    immersion_index: float
    sample_index: float
    depth: float

    @property
    def axial_unit(self) -> float:
        """The unit of axial lengths, which is about the axial FWHM of an unaberrated focus."""
        return self.wavelength / (self.immersion_index - math.sqrt(self.immersion_index**2 - self.na**2))

    def crossings(self) -> tuple[float, float]:
        """The range of `z` in which the rays that carry most of the light meet the point."""
        n1, n2 = self.immersion_index, self.sample_index
        outer = 0.95 * min(self.na, n2)
        inner_z = self.depth * n1 / n2
        outer_z = self.depth * math.sqrt((n1**2 - outer**2) / (n2**2 - outer**2))
        return min(inner_z, outer_z), max(inner_z, outer_z)

    def intensity(self, z: Samples, radii: Samples) -> Samples:
        """Return the intensity, shaped (z, radii) and scaled so that each whole plane integrates to 1."""
        from scipy import special

        n1, n2, k = self.immersion_index, self.sample_index, 2 * np.pi / self.wavelength
        theta, weights = self._rays(z, radii.max())
        sin1, cos1 = np.sin(theta), np.cos(theta)
        sin2 = n1 / n2 * sin1
        cos2 = np.sqrt(1 - sin2**2 + 0j)  # imaginary past the critical angle, where the wave decays
        glass = max(_COVER_GLASS, n1)
        cos_glass = np.sqrt(1 - (n1 / glass * sin1) ** 2)
        s_part, p_part = _fresnel(n1, cos1, glass, cos_glass) * _fresnel(glass, cos_glass, n2, cos2)
        pupil = np.sqrt(cos1) * sin1 * np.exp(1j * k * n2 * self.depth * cos2)
        orders = pupil * np.array(
            [s_part + p_part * cos2, np.sqrt(2) * p_part * sin2, s_part - p_part * cos2]
        )
        plane_light = 2 * np.pi * np.sum(weights * np.abs(orders) ** 2 / (sin1 * cos1)) / (k * n1) ** 2

        argument = np.outer(k * n1 * sin1, radii).clip(1e-9)
        j0, j1 = special.j0(argument), special.j1(argument)
        defocus = weights * np.exp(-1j * k * n1 * np.outer(z, cos1))
        total = np.zeros((len(z), len(radii)))
        for order, bessel in zip(orders, (j0, j1, 2 * j1 / argument - j0), strict=True):
            waves = defocus * order
            parts = np.concatenate([waves.real, waves.imag]) @ bessel
            total += parts[: len(z)] ** 2 + parts[len(z) :] ** 2
        return total / plane_light

    def _rays(self, z: Samples, radius: float) -> tuple[Samples, Samples]:
        """Angles in the immersion and their weights, dense enough for the fastest change of phase."""
        n1, n2, k = self.immersion_index, self.sample_index, 2 * np.pi / self.wavelength
        rim, critical = math.asin(self.na / n1), math.asin(min(self.na, n2) / n1)
        angles = np.linspace(0, rim, 200)
        sample_path = self.depth * np.sqrt((n2**2 - (n1 * np.sin(angles)) ** 2).clip(0))
        paths = sample_path - n1 * np.outer([z.min(), z.max()], np.cos(angles))
        change = k * (np.abs(np.diff(paths)).max(axis=0) + radius * n1 * np.diff(np.sin(angles)))
        # Panels of equal change in phase, with a joint at the critical angle, where the integrand has a kink.
        phase = np.concatenate([[0], np.cumsum(change + 0.25)])
        panels = math.ceil(phase[-1] / _RADIANS_PER_PANEL)
        joints = np.union1d(np.interp(np.linspace(0, phase[-1], panels + 1), phase, angles), [critical])
        halves = np.diff(joints)[:, None] / 2
        return (joints[:-1, None] + halves * (_NODES + 1)).ravel(), (halves * _WEIGHTS).ravel()


def _fresnel(n1: float, cos1: Samples, n2: float, cos2: NDArray[np.inexact]) -> NDArray[np.inexact]:
    """The amplitudes of s- and p-polarised light that cross an interface."""
    return 2 * n1 * cos1 / np.array([n1 * cos1 + n2 * cos2, n2 * cos1 + n1 * cos2])


def through_disc(intensity: Samples, step: float, count: int, radius: float) -> Samples:
    """The light that passes a disc whose centre lies 0, 1 ... `count` - 1 steps from the axis.

    `intensity` is sampled at every step from the axis, and each sample stands for a ring.
    """
    samples, centres = intensity.shape[1], np.arange(count)
    touched = min(2 * math.ceil(radius / step) + 3, samples)  # rings that one disc can meet
    rings = (centres - touched // 2).clip(0, samples - touched) + np.arange(touched + 1)[:, None]
    shares = np.zeros((samples, count))
    areas = _overlap((rings - 0.5).clip(0) * step, radius, centres * step)
    shares[rings[:-1], centres] = np.diff(areas, axis=0)
    return intensity @ shares


def _overlap(first: Samples, second: float, distance: Samples) -> Samples:
    """The area that two discs of these radii share."""
    first, distance = np.broadcast_arrays(first, distance)
    area = np.where(distance < first + second, np.pi * np.minimum(first, second) ** 2, 0)
    lens = (distance > np.abs(first - second)) & (distance < first + second)
    a, b, d = first[lens], second, distance[lens]
    height = np.sqrt(((a + b - d) * (d + a - b) * (d - a + b) * (d + a + b)).clip(0))
    first_angle, second_angle = np.arctan2(height, d**2 + a**2 - b**2), np.arctan2(height, d**2 + b**2 - a**2)
    area[lens] = a**2 * first_angle + b**2 * second_angle - height / 2
    return area
