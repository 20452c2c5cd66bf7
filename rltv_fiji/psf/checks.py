"""Warnings before a run: coarse sampling, saturation, and a PSF that does not belong to the image."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.measure import brightest, fwhm_um, rough_fwhm
from rltv_fiji.psf.model import Model
from rltv_fiji.psf.optics import missing
from rltv_fiji.psf.prepare import spell
from rltv_fiji.psf.psf import Psf
from rltv_fiji.settings.optics import OpticsOptions
from rltv_fiji.volume import Optics, Spacing, Stack

_FULL_SCALES = {2**bits - 1 for bits in (8, 10, 12, 14, 15, 16)}
_WIDEST_PIXEL_UM = 25


def saturation_level(stack: Stack, top: float | None) -> float | None:
    """Return the value at which the stack is clipped, or None. `top` is the detector's largest, if known."""
    highest = float(stack.max())
    if highest == top:
        return top
    if stack.dtype.kind in "ui" and highest in (np.iinfo(stack.dtype).max, 2**12 - 1, 2**14 - 1):
        return highest
    # Files often hold 12 bits in 16, or were converted. Clipping then shows as a pile of voxels at the top.
    at_top = sum(np.count_nonzero(plane == highest) for plane in stack)
    if at_top < (2 if highest in _FULL_SCALES else 9) or at_top > stack.size / 2:
        return None
    lower = min(0.95 * highest, highest - 1)
    just_below = sum(np.count_nonzero(plane >= lower) for plane in stack) - at_top
    return highest if highest in _FULL_SCALES or (highest > 100 and at_top > 2 * just_below) else None


def nyquist_um(optics: Optics) -> Spacing | None:
    """Return the largest voxel that loses no detail, or None if the optics are not known."""
    wavelength_nm = optics.emission_nm if optics.microscope == "widefield" else optics.excitation_nm
    na, index = optics.na, optics.immersion_index
    if missing(optics) or not (wavelength_nm and na and index) or na >= index:
        return None
    # A closed pinhole or two photons double the band. As a pinhole opens, the added part fades away.
    widening = {"widefield": 1.0, "two-photon": 2.0}.get(
        optics.microscope or "", 2 / min(1 + 0.6 * (optics.pinhole_au or 0), 2)
    )
    wavelength = wavelength_nm / 1000 / widening
    lateral = wavelength / (4 * na)
    return wavelength / (2 * (index - math.sqrt(index**2 - na**2))), lateral, lateral


def check_sampling(psf: Psf, optics: Optics, shape: Sequence[int], monitor: Monitor) -> None:
    """Warn if a stack of this shape is undersampled for its optics or, if they are unknown, its PSF."""
    voxel, kernel, axes = psf.voxel_um, psf.kernel, np.array(shape) > 1
    if voxel and shape[0] > 1 and voxel[0] == voxel[1] < voxel[2] / 1.2:
        monitor.warn(f"The voxel size {spell(voxel)} µm looks like X, Y, Z; its order must be Z, Y, X.")
    if voxel and voxel[2] > _WIDEST_PIXEL_UM:
        monitor.warn(
            f"A pixel of {voxel[2]:g} µm is unlikely; voxel sizes are in micrometres, not nanometres."
        )
    if voxel and (limit := nyquist_um(optics)):
        excess = np.divide(voxel, limit) / 1.05
        has, needs = np.array([voxel, limit])[:, axes]
        detail = f"voxels are {spell(has)} µm and these optics need {spell(needs, 2)} µm or less"
    else:
        excess = np.where(np.array(kernel.shape) > 1, 1.8 / rough_fwhm(kernel, brightest(kernel)), 0)
        detail = "the PSF is less than two voxels wide"
    if coarse := [name for name, over in zip("ZYX", axes & (excess > 1), strict=True) if over]:
        monitor.warn(
            f"The image is undersampled, coarser than Nyquist in {', '.join(coarse)}: {detail}. "
            "Detail finer than the voxels cannot be restored."
        )


def check_belongs(psf: Psf, optics: Optics, stated: Optics, options: OpticsOptions, monitor: Monitor) -> None:
    """Warn of a PSF that is plainly not of the image's optics. `stated` is what the PSF's own file says."""
    differences = [
        f"{name} is {own:g} for the PSF and {image:g} for the image"
        for name, tolerance in (("na", 0.03), ("emission_nm", 0.12))
        if (own := getattr(stated, name))
        and (image := getattr(optics, name))
        and abs(own / image - 1) > tolerance
    ]
    if {stated.microscope, optics.microscope} in ({"widefield", "confocal"}, {"widefield", "two-photon"}):
        differences.append(f"the PSF is {stated.microscope} and the image {optics.microscope}")
    if not differences and not missing(optics):
        with suppress(InputError):  # a given PSF does not need the image's metadata to make sense
            differences = _width_differences(psf, Model.of(optics, options))
    if differences:
        monitor.warn(
            f"The PSF seems to be of other optics: {'; '.join(differences)}. "
            "Check that it belongs to this channel and that both voxel sizes are right."
        )


def _width_differences(psf: Psf, theory: Model) -> list[str]:
    widths = zip("ZYX", fwhm_um(psf.kernel, psf.proportions), theory.fwhm_um(), psf.proportions, strict=True)
    # Real PSFs are often half as wide again as the theory's, and never narrower; no width is below a voxel.
    return [
        f"its FWHM in {axis} is {width:.3g} µm where the image's optics give {ideal:.3g} µm"
        for axis, width, ideal, size in widths
        if width < 0.7 * ideal or width > 2 * math.hypot(ideal, size)
    ]
