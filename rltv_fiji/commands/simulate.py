"""Image a known object as a microscope would: blur it and count photons."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from rltv_fiji.commands.phantom import thesis_phantom
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Outcome
from rltv_fiji.psf.psf import as_volume
from rltv_fiji.psf.select import complete_voxel, psfs_for
from rltv_fiji.settings.analysis import SimulateSettings
from rltv_fiji.volume import Channel, Optics, Stack, Volume

VOXEL_SIZE_UM = (0.18, 0.06, 0.06)
CONFOCAL = Optics("confocal", na=1.2, immersion_index=1.333, excitation_nm=488, emission_nm=520, pinhole_au=1)
_MOST_VOXELS = 2**28


def simulate(
    settings: SimulateSettings, monitor: Monitor, truth: Volume | None = None, psf: list[Volume] | None = None
) -> Outcome:
    """Return the simulated image, its PSF, and `truth` rescaled to the simulated image's grey levels."""
    if math.prod(truth.shape if truth else settings.size) > _MOST_VOXELS:
        raise InputError(f"A simulation is held in memory and takes at most {_MOST_VOXELS:,} voxels.")
    truth = truth or _phantom(settings, psf or [])
    psfs = psfs_for(truth, psf or [], settings, range(truth.shape[1]), monitor)
    objects = np.array(truth.pixels[:], np.float32)
    if not (np.isfinite(objects).all() and objects.min() >= 0 and objects.any() and psfs):
        raise InputError("The object must hold light: finite values, none below 0 and some above.")
    recorded, random = objects.copy(), np.random.default_rng(settings.seed)
    for done, channel in enumerate(psfs):
        blurred = np.stack([blur(stack, psfs[channel].kernel).clip(0) for stack in objects[:, channel]])
        scale = photons_for(blurred, settings.snr)
        photons = random.poisson(np.multiply(blurred, scale, dtype="f8"))
        recorded[:, channel] = settings.gain * photons + settings.dark_level
        if settings.read_noise:
            recorded[:, channel] += random.normal(0, settings.read_noise, blurred.shape)
        objects[:, channel] = objects[:, channel] * (scale * settings.gain) + settings.dark_level
        monitor.note(
            f"S/N {settings.snr:g}: the brightest voxel expects {scale * blurred.max():.3g} photons."
        )
        monitor.progress((done + 1) / len(psfs), "Simulating")

    voxel = next(iter(psfs.values())).voxel_um or truth.voxel_size_um
    channels = tuple(psfs[i].annotate(own) if i in psfs else own for i, own in enumerate(truth.channels))
    like = replace(truth, voxel_size_um=voxel, channels=channels, notes=(), saturation=None)
    images = {
        "simulated": replace(like, pixels=recorded, name="simulated"),
        "truth": replace(like, pixels=objects, name="truth"),
        "psf": replace(as_volume(psfs, channels), name="psf", axes="ZYX"),
    }
    return Outcome(images, settings=settings)


def blur(stack: Stack, psf: Stack, edges: Literal["edge", "wrap"] = "edge") -> Stack:
    """Convolve with a PSF of odd sizes. Beyond the field the object keeps its edge values, or is periodic."""
    from scipy.signal import fftconvolve

    return fftconvolve(np.pad(stack, [(size // 2,) * 2 for size in psf.shape], edges), psf, "valid")


def photons_for(blurred: Stack, snr: float) -> float:
    """The photons per grey level at which rms signal over rms Poisson noise is `snr`."""
    power = np.mean(np.square(blurred, dtype="f8"))
    return float(snr**2 * blurred.mean(dtype="f8") / power) if power else 0.0


def _phantom(settings: SimulateSettings, psfs: list[Volume]) -> Volume:
    stated = (complete_voxel(psf.voxel_size_um, settings.size[0]) for psf in psfs)
    voxel = settings.voxel_size_um or next(filter(None, stated), VOXEL_SIZE_UM)
    channels = () if psfs else (Channel(optics=CONFOCAL),)
    return Volume.from_array(thesis_phantom(settings.size, voxel), voxel_size_um=voxel, channels=channels)
