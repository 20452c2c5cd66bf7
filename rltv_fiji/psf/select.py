"""Find the PSF of each channel of an image: a given one, made fit, or a model of the image's optics."""

from collections.abc import Sequence

import numpy as np

from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.checks import check_belongs, check_sampling
from rltv_fiji.psf.optics import ask_for, require_optics, resolve_optics
from rltv_fiji.psf.prepare import prepare_psf, reach_for, spell
from rltv_fiji.psf.psf import Psf
from rltv_fiji.settings.optics import OpticsOptions
from rltv_fiji.volume import Optics, Spacing, Stack, Volume, VoxelSize

Source = tuple[Volume, int]  # a PSF file and one of its channels


def psfs_for(
    image: Volume, given: list[Volume], options: OpticsOptions, channels: Sequence[int], monitor: Monitor
) -> dict[int, Psf]:
    """A PSF on the image's voxels for each of `channels` that holds fluorescence."""
    wanted = fluorescent(image, channels, monitor)
    known = _voxel_size(image, given, monitor)
    voxel = known or (1.0, 1.0, 1.0)
    count = image.shape[1]
    optics = {index: resolve_optics(image.channels[index], options, index, count) for index in wanted}
    parts = {index: about_channel(monitor, index, count) for index in wanted}
    if given:
        sources = _assign(image, given, channels, wanted)
        psfs = {index: _fit(*sources[index], image, voxel, parts[index]) for index in wanted}
    else:
        require_optics(optics, known, count, "No PSF was given, and a model of it")
        psfs = {i: _modelled(optics[i], options, image, voxel, parts[i]) for i in wanted}
    for index, psf in psfs.items():
        check_sampling(psf, known, optics[index], image.stack_shape, parts[index])
        if given and known:
            check_belongs(
                psf,
                known,
                optics[index],
                sources[index][0].channels[sources[index][1]].optics,
                options,
                parts[index],
            )
    from rltv_fiji.psf.model import Model

    return {
        i: Psf(
            (psf,),
            known,
            sources[i][0].name if given else Model(optics[i], options.sample_index, options.depth_um),
        )
        for i, psf in psfs.items()
    }


def _modelled(
    optics: Optics, options: OpticsOptions, image: Volume, voxel: Spacing, monitor: Monitor
) -> Stack:
    from rltv_fiji.psf.model import Model

    model = Model(optics, options.sample_index, options.depth_um)
    psf = model.psf(voxel, reach_for(image.stack_shape), stack_um=image.stack_shape[0] * voxel[0])
    model.report(psf, monitor)
    return psf


def about_channel(monitor: Monitor, index: int, count: int) -> Monitor:
    return monitor.part(0, 1, f"Channel {index + 1}" if count > 1 else "")


def fluorescent(image: Volume, channels: Sequence[int], monitor: Monitor) -> list[int]:
    for index in channels:
        if image.channels[index].transmitted:
            monitor.note(
                f"Channel {index + 1} is transmitted light: it has no PSF and passes through untouched."
            )
    return [index for index in channels if not image.channels[index].transmitted]


def complete_voxel(sizes: VoxelSize, planes: int) -> Spacing | None:
    """None if a size that matters is unknown. A single plane needs no Z."""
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


def _assign(image: Volume, given: list[Volume], asked: Sequence[int], wanted: list[int]) -> dict[int, Source]:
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
    """One channel of a PSF file. A PSF has no time, so its frames can only be planes."""
    frames, _, planes = volume.shape[:3]
    if frames == 1:
        return volume.stack(0, channel)
    if planes > 1:
        raise InputError(f"The PSF {volume.name} has {frames} time points; give a single z-stack.")
    monitor.note(f"The {frames} frames of the PSF are taken as its planes.")
    return np.asarray(volume.pixels[:, channel, 0])


def _fit(volume: Volume, channel: int, image: Volume, voxel: Spacing, monitor: Monitor) -> Stack:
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
    if unknown := [
        axis for axis, size in zip("ZYX"[first:], volume.voxel_size_um[first:], strict=True) if not size
    ]:
        monitor.note(
            f"The PSF has no calibration in {', '.join(unknown)}; it is taken to be sampled as the image is."
        )
    step = np.array([size / (own or size) for size, own in zip(voxel, volume.voxel_size_um, strict=True)])
    return prepare_psf(stack, step, image.stack_shape, monitor)
