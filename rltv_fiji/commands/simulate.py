"""Image a known object as a microscope would: blur it and count photons."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from rltv_fiji.commands.phantom import thesis_phantom
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Outcome
from rltv_fiji.psf.select import complete_voxel, psfs_for
from rltv_fiji.settings.analysis import SimulateSettings
from rltv_fiji.volume import Channel, Optics, Stack, Volume

VOXEL_SIZE_UM = (0.18, 0.06, 0.06)
CONFOCAL = Optics("confocal", na=1.2, immersion_index=1.333, excitation_nm=488, emission_nm=520, pinhole_au=1)
_MOST_VOXELS = 2**28


def simulate(
    settings: SimulateSettings, monitor: Monitor, truth: Volume | None = None, psf: list[Volume] | None = None
) -> Outcome:
    """The truth comes back in the simulated image's grey levels, to measure errors against."""
    if math.prod(truth.shape if truth else settings.size) > _MOST_VOXELS:
        raise InputError(f"A simulation is held in memory and takes at most {_MOST_VOXELS:,} voxels.")
    truth = truth or _phantom(settings, psf or [])
    found = psfs_for(truth, psf or [], settings, range(truth.shape[1]), monitor)
    voxel, psfs = (
        next((p.proportions for p in found.values()), (1.0, 1.0, 1.0)),
        {c: p.kernel for c, p in found.items()},
    )
    objects = np.array(truth.pixels[:], np.float32)
    if not (np.isfinite(objects).all() and objects.min() >= 0 and objects.any() and psfs):
        raise InputError("The object must hold light: finite values, none below 0 and some above.")
    recorded, random = objects.copy(), np.random.default_rng(settings.seed)
    for done, (channel, kernel) in enumerate(psfs.items()):
        blurred = np.stack([blur(stack, kernel).clip(0) for stack in objects[:, channel]])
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

    calibrated = complete_voxel(truth.voxel_size_um, truth.shape[2]) or voxel != (1, 1, 1)
    like = replace(
        truth, voxel_size_um=voxel if calibrated else truth.voxel_size_um, notes=(), saturation=None
    )
    images = {
        "simulated": replace(like, pixels=recorded, name="simulated"),
        "truth": replace(like, pixels=objects, name="truth"),
        "psf": _as_volume(psfs, like),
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


def _as_volume(psfs: dict[int, Stack], image: Volume) -> Volume:
    shape = np.max([psf.shape for psf in psfs.values()], axis=0)
    pixels = np.stack([np.pad(psf, (shape - psf.shape)[:, None] // 2) for psf in psfs.values()])
    channels = tuple(image.channels[index] for index in psfs)
    return Volume(pixels[None], image.voxel_size_um, channels, name="psf", axes="ZYX")
