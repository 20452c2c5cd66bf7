"""Find the PSF of each channel of an image: a given one, made fit, or a model of the image's optics."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.checks import check_belongs, check_sampling
from rltv_fiji.psf.model import MOST_VOXELS, Model
from rltv_fiji.psf.optics import ask_for, require_optics, resolve_optics
from rltv_fiji.psf.prepare import prepare_psf, reach_for, spell, warn_if_cut_off
from rltv_fiji.psf.psf import Psf
from rltv_fiji.settings.optics import OpticsOptions
from rltv_fiji.volume import Channel, Spacing, Stack, Volume, VoxelSize


def psfs_for(
    image: Volume,
    given: list[Volume],
    options: OpticsOptions,
    channels: Sequence[int],
    monitor: Monitor,
    *,
    by_depth: bool = False,
) -> dict[int, Psf]:
    """Return a PSF on the image's voxels for each of `channels` that holds fluorescence.

    The channels of the `given` images are prepared as PSFs. With none given, the PSFs are modelled from the
    image's optics and `options`, and with `by_depth` they vary along the stack in a mismatched sample.
    """
    wanted = fluorescent(image.channels, channels, monitor, "passes through untouched")
    voxel, shape, count = _voxel_size(image, given, monitor), image.stack_shape, image.shape[1]
    optics = {index: resolve_optics(image.channels[index], options, index, count) for index in wanted}
    parts = {index: about_channel(monitor, index, count) for index in wanted}
    if not given:
        require_optics(optics, voxel, count, "No PSF was given, and a model of it")
        if voxel is None:  # then no channel is wanted, or the voxel size would have been asked for
            return {}
        models = {index: Model.of(optics[index], options) for index in wanted}
        return {i: modelled_psf(models[i], voxel, shape, parts[i], by_depth=by_depth) for i in wanted}
    psfs = {}
    for index, (volume, channel) in _assign(image, given, channels, wanted).items():
        psfs[index] = psf = _prepared(volume, channel, image, voxel, parts[index])
        check_sampling(psf, optics[index], shape, parts[index])
        if voxel:
            check_belongs(psf, optics[index], volume.channels[channel].optics, options, parts[index])
    return psfs


def modelled_psf(
    model: Model,
    voxel: Spacing,
    stack_shape: Sequence[int] | None,
    monitor: Monitor,
    *,
    size: Sequence[int] | None = None,
    by_depth: bool = False,
) -> Psf:
    """Compute, log and check the PSF of `model` on voxels of this size, for a stack if one is known.

    `size` fixes the kernel's shape, which otherwise follows from the light and the stack. With `by_depth`
    there are kernels for several planes, all of a shape that suffices for the first and the last.
    """
    limit = reach_for(stack_shape) if stack_shape else np.full(3, MOST_VOXELS)
    reach, fill = (np.array(size) // 2, True) if size else (limit, False)
    stack_um = stack_shape[0] * voxel[0] if stack_shape else None
    models = model.along_stack((stack_shape[0] - 1) * voxel[0]) if by_depth and stack_shape else {0.0: model}
    if len(models) > 1 and not fill:
        ends = [models[z].kernel(voxel, reach, stack_um=stack_um).shape for z in (min(models), max(models))]
        reach, fill = np.max(ends, axis=0) // 2, True
    kernels = tuple(each.kernel(voxel, reach, fill=fill, stack_um=stack_um) for each in models.values())
    shape, light = kernels[0].shape, 1.0 if size else model.light_of(kernels[len(kernels) // 2], voxel, limit)
    psf = Psf(
        kernels, voxel, model, tuple(models), light, model.widest_margin(voxel) if shape[0] > 1 else None
    )

    monitor.note(f"Modelled the PSF for {model.describe(with_sources=True)}.")
    extent = f"has {spell(shape, 9)}" if shape[0] > 1 else f"is the plane of focus, {spell(shape[1:], 9)}"
    monitor.note(f"The PSF {extent} voxels; the optics' FWHM is {spell(model.fwhm_um())} µm in Z, Y and X.")
    if model.depth_um and not model.sample_index:
        monitor.warn("The depth has no effect on the PSF unless sample_index is given too.")
    warn_if_cut_off(psf.kernel, monitor)
    check_sampling(psf, model.optics, (2 * reach + 1).tolist(), monitor)
    return psf


def can_narrow(psf: Psf) -> bool:
    """Whether this is a modelled widefield PSF in 3D, whose cone of light shows its aperture in an image."""
    model = psf.origin
    return isinstance(model, Model) and model.optics.microscope == "widefield" and len(psf.kernel) > 1


def narrowed(psf: Psf, aperture: float, stack_shape: Sequence[int]) -> Psf:
    """Model the PSF anew with this share of its aperture in use."""
    if aperture == 1:
        return psf
    if not can_narrow(psf):
        raise InputError(
            "The option 'aperture' is for a z-stack with a modelled widefield PSF; leave it out."
        )
    assert isinstance(psf.origin, Model) and psf.voxel_um
    return modelled_psf(
        replace(psf.origin, aperture=aperture), psf.voxel_um, stack_shape, Monitor().silenced()
    )


def about_channel(monitor: Monitor, index: int, count: int) -> Monitor:
    """Return a monitor whose lines name the channel, if the image has several."""
    return monitor.part(0, 1, f"Channel {index + 1}" if count > 1 else "")


def fluorescent(channels: Sequence[Channel], asked: Sequence[int], monitor: Monitor, fate: str) -> list[int]:
    """Return the indices in `asked` that hold fluorescence, and log the `fate` of the others."""
    for index in asked:
        if channels[index].transmitted:
            monitor.note(f"Channel {index + 1} is transmitted light: it has no PSF and {fate}.")
    return [index for index in asked if not channels[index].transmitted]


def complete_voxel(sizes: VoxelSize, planes: int) -> Spacing | None:
    """Return the voxel size, or None if a side that matters is unknown. A single plane needs no Z."""
    z, y, x = sizes
    z = z or (x if planes == 1 else None)
    return (z, y, x) if z and y and x else None


def _voxel_size(image: Volume, given: list[Volume], monitor: Monitor) -> Spacing | None:
    planes = image.stack_shape[0]
    if voxel := complete_voxel(image.voxel_size_um, planes):
        return voxel
    for psf in given:
        z, y, x = (own or other for own, other in zip(image.voxel_size_um, psf.voxel_size_um, strict=True))
        if voxel := complete_voxel((z, y, x), planes):
            monitor.note(f"The image does not state its voxel size; with its PSF's, it is {spell(voxel)} µm.")
            return voxel
    if planes > 1 and given:
        lacking = "z step" if image.voxel_size_um[2] else "voxel size"
        raise InputError(
            f"Neither the image nor its PSF states a {lacking}; give the voxel size in micrometres as "
            f"{ask_for(['voxel_size'])}, in Python as voxel_size_um, or in Fiji under Image > Properties."
        )
    return None


def _assign(
    image: Volume, given: list[Volume], asked: Sequence[int], wanted: list[int]
) -> dict[int, tuple[Volume, int]]:
    """Return the PSF file, and the channel in it, that serves each wanted channel of the image."""
    sources = [(volume, channel) for volume in given for channel in range(volume.shape[1])]
    if len(sources) == 1:
        return dict.fromkeys(wanted, sources[0])
    everyone = range(image.shape[1])
    for owners in (everyone, asked, wanted, [i for i in everyone if not image.channels[i].transmitted]):
        if len(owners) == len(sources):
            return {index: sources[owners.index(index)] for index in wanted}
    raise InputError(
        f"There are {len(sources)} PSFs, counting each channel of a file, for an image of {len(everyone)} "
        "channel(s); give one for all channels, or one for each."
    )


def psf_stack(volume: Volume, channel: int, monitor: Monitor) -> Stack:
    """Return one channel of a PSF file. A PSF has no time, so any frames are taken as its planes."""
    frames, _, planes = volume.shape[:3]
    if frames == 1:
        return volume.stack(0, channel)
    if planes > 1:
        raise InputError(f"The PSF {volume.name} has {frames} time points; give a single z-stack.")
    monitor.note(f"The {frames} frames of the PSF are taken as its planes.")
    return np.asarray(volume.pixels[:, channel, 0])


def _prepared(volume: Volume, channel: int, image: Volume, voxel: Spacing | None, monitor: Monitor) -> Psf:
    stack = psf_stack(volume, channel, monitor)
    frames, _, planes = image.shape[:3]
    if planes == 1 and len(stack) > 1:
        monitor.note("The image is a single plane, so the PSF's plane of focus is used.")
        if frames > 1:
            monitor.warn(
                f"The PSF is 3D but the image has {frames} time points of one plane, each restored alone. "
                "If they are really a z-stack, set the option axes to ZYX, or swap frames and slices in Fiji."
            )
    if planes > 1 and len(stack) == 1:
        monitor.warn(
            "The PSF is a single plane, so blur is removed only within planes; a z-stack needs a 3D PSF."
        )
    first = 0 if min(planes, len(stack)) > 1 else 1
    z, y, x = sizes = volume.voxel_size_um
    if unknown := ["ZYX"[axis] for axis in range(first, 3) if not sizes[axis]]:
        monitor.note(
            f"The PSF has no calibration in {', '.join(unknown)}; it is taken to be sampled as the image is."
        )
    own = (z or voxel[0], y or voxel[1], x or voxel[2]) if voxel else None
    return prepare_psf(Psf((stack,), own, volume.name), voxel, image.stack_shape, monitor)
