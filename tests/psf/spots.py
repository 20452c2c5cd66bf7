"""PSFs and fields of beads whose truth is known from formulas outside the package."""

import numpy as np
from scipy import ndimage, special

from rltv_fiji.monitor import Monitor

VOXEL = (0.2, 0.08, 0.08)
FWHM_PER_SIGMA = 2 * np.sqrt(2 * np.log(2))


def quiet():
    return Monitor(on_message=lambda message: None)


def said(monitor, warnings_only=False):
    return " ".join(message.text for message in monitor.log if message.warning or not warnings_only)


def gaussian(shape, sigmas, centre=None):
    centre = np.array(shape) // 2 if centre is None else centre
    axes = np.ix_(*map(np.arange, shape))
    return np.exp(-0.5 * sum(((a - c) / s) ** 2 for a, c, s in zip(axes, centre, sigmas, strict=True)))


def scalar_widefield(shape, centre, voxel=VOXEL, na=1.0, index=1.33, wavelength=0.52):
    """Debye's scalar integral, with a peak of 1."""
    theta = (np.arange(120) + 0.5) / 120 * np.arcsin(na / index)
    z, y, x = ((np.arange(n) - c) * v for n, c, v in zip(shape, centre, voxel, strict=True))
    radius, k = np.hypot(y[:, None], x), 2 * np.pi * index / wavelength
    radii, pupil = np.arange(0, radius.max() + 0.01, 0.005), np.sqrt(np.cos(theta)) * np.sin(theta)
    field = (np.exp(1j * k * np.outer(z, np.cos(theta))) * pupil) @ special.j0(
        k * np.outer(np.sin(theta), radii)
    )
    return np.array([np.interp(radius, radii, plane) for plane in np.abs(field / pupil.sum()) ** 2])


def record(light, seed=0, offset=100, read_noise=2.0, background=3, top=4095):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(light + background) + rng.normal(offset, read_noise, light.shape)
    return counts.round().clip(0, top).astype(np.uint16)


def centroid(stack):
    return np.array(ndimage.center_of_mass(stack)) - np.array(stack.shape) // 2


def misplaced_light(first, second):
    """Half the summed difference of two centred PSFs: 0 if they are the same, 1 if they share nothing."""
    shape = np.maximum(first.shape, second.shape)
    a, b = (np.pad(p / p.sum(), [(m // 2, m // 2) for m in shape - p.shape]) for p in (first, second))
    return np.abs(a - b).sum() / 2
