"""Model a PSF, distil one from beads, or measure one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Outcome, Row, Table
from rltv_fiji.psf.beads import Bead, Field, find_beads
from rltv_fiji.psf.checks import check_sampling
from rltv_fiji.psf.distil import distil
from rltv_fiji.psf.model import MOST_VOXELS, Model
from rltv_fiji.psf.optics import ask_for, describe, missing, require_optics, resolve_optics
from rltv_fiji.psf.pictures import BeadMap, draw_beads
from rltv_fiji.psf.prepare import clear_background, reach_for, spell, warn_if_cut_off
from rltv_fiji.psf.report import Report
from rltv_fiji.psf.resample import cut_centred
from rltv_fiji.psf.select import about_channel, complete_voxel, psf_stack
from rltv_fiji.settings.optics import OpticsOptions
from rltv_fiji.settings.psf import BeadSettings, MeasureSettings, ModelSettings
from rltv_fiji.volume import Channel, Optics, Spacing, Stack, Volume


def model_psf(settings: ModelSettings, monitor: Monitor, image: Volume | None = None) -> Outcome:
    listed = [
        len(v) for name in OpticsOptions.model_fields if isinstance(v := getattr(settings, name), tuple)
    ]
    channels = image.channels if image else (Channel(),) * max(listed, default=1)
    count = len(channels)
    optics = {i: resolve_optics(channels[i], settings, i, count) for i in _fluorescent(channels, monitor)}
    if settings.size:
        reach = np.array(settings.size) // 2
    else:
        reach = reach_for(image.stack_shape) if image else np.full(3, MOST_VOXELS)
    planes = 2 * int(reach[0]) + 1
    voxel = settings.voxel_size_um or (complete_voxel(image.voxel_size_um, planes) if image else None)
    require_optics(optics, voxel, count, "A model of the PSF")
    assert voxel

    report, psfs = Report(voxel), {}
    for index, values in optics.items():
        monitor.progress(index / count, "Modelling the PSF")
        part = about_channel(monitor, index, count)
        model = Model(values, settings.sample_index, settings.depth_um, settings.pinhole_spacing)
        psf = model.psf(
            voxel,
            reach,
            fill=bool(settings.size),
            stack_um=image.stack_shape[0] * voxel[0] if image else None,
        )
        psfs[index] = psf[::-1] if settings.flip_z else psf
        model.report(psf, part)
        warn_if_cut_off(psf, part)
        check_sampling(psf, voxel, values, (2 * reach + 1).tolist(), part)
        report.add(index, psfs[index], None, part)
    volume = _volume(psfs, voxel, {index: replace(channels[index], optics=optics[index]) for index in psfs})
    return Outcome({"psf": volume}, report.outcome().tables, settings=settings)


def measure_psf(settings: MeasureSettings, monitor: Monitor, psf: Volume) -> Outcome:
    count = len(psf.channels)
    voxel = complete_voxel(psf.voxel_size_um, psf.shape[0] * psf.shape[2])
    if voxel is None:
        monitor.warn(
            "The PSF does not state its voxel size, so widths and tilt are in voxels and there is no theory "
            f"to compare with; give {ask_for(['voxel_size'])}."
        )
    report = Report(voxel)
    for index in _fluorescent(psf.channels, monitor):
        monitor.progress(index / count, "Measuring the PSF")
        part = about_channel(monitor, index, count)
        light, _ = clear_background(psf_stack(psf, index, part), part)
        warn_if_cut_off(light, part)
        optics = resolve_optics(psf.channels[index], settings, index, count)
        report.add(index, light, _theory(optics, settings, part) if voxel else None, part)
    return replace(report.outcome(), settings=settings)


def _theory(optics: Optics, options: OpticsOptions, monitor: Monitor) -> Model | None:
    if lacking := missing(optics):
        monitor.note(f"For the theory's FWHM beside it, give {ask_for(lacking)}.")
        return None
    monitor.note(f"The theory is for {describe(optics)}.")
    return Model(optics, options.sample_index, options.depth_um)


def distil_psf(settings: BeadSettings, monitor: Monitor, stack: list[Volume]) -> Outcome:
    voxel = _common_voxel(stack)
    channels = stack[0].channels
    count = len(channels)
    report, psfs = Report(voxel), {}
    rows: list[Row] = []
    maps = []
    for index in _fluorescent(channels, monitor):
        part = about_channel(monitor.part(index / count, (index + 1) / count), index, count)
        recordings = [(volume, frame) for volume in stack for frame in range(volume.shape[0])]
        fields = []
        for done, (volume, frame) in enumerate(recordings):
            part.progress(0.5 * done / len(recordings), "Finding beads")
            fields.append(field := find_beads(_finite(volume, frame, index), volume.saturation))
            name = volume.name + (f", frame {frame + 1}" if volume.shape[0] > 1 else "")
            first = len(rows)
            for bead in field.beads:
                rows.append({"bead": len(rows) + 1, "stack": name, "channel": index + 1, **_row(bead, voxel)})
            title = name + (f", channel {index + 1}" if count > 1 else "")
            maps.append(BeadMap(title, field.pixels.max(axis=0), rows[first:]))
        _summarise(fields, f" in channel {index + 1}" if count > 1 else "", part)
        psfs[index] = distil(fields, voxel, settings.bead_diameter_um, part.part(0.5, 1))
        if settings.bead_diameter_um:
            part.note(f"Corrected the PSF for beads of {settings.bead_diameter_um:g} µm.")
        else:
            part.note("The PSF includes the beads' own size; give bead_diameter_um to take it out.")
        warn_if_cut_off(psfs[index], part)
        report.add(index, psfs[index], None, part)
    outcome = report.outcome()
    return Outcome(
        images={"psf": _volume(psfs, voxel, dict(enumerate(channels)))},
        tables={"beads": Table(rows), **outcome.tables},
        pictures={"beads": partial(draw_beads, maps), **outcome.pictures},
        settings=settings,
    )


def _common_voxel(stacks: list[Volume]) -> Spacing:
    voxels = []
    for volume in stacks:
        frames, count, planes = volume.shape[:3]
        if planes == 1 and frames > 1:
            raise InputError(
                f"{volume.name} has {frames} time points of one plane; if they are a z-stack, set the option "
                "axes to ZYX, or swap frames and slices in Fiji."
            )
        if min(volume.shape[3:]) < 8:
            raise InputError(f"{volume.name} is too small to hold a bead and its surroundings.")
        if (voxel := complete_voxel(volume.voxel_size_um, planes)) is None:
            raise InputError(f"{volume.name} does not state its voxel size; give {ask_for(['voxel_size'])}.")
        voxels.append(voxel)
        if count != stacks[0].shape[1] or (planes == 1) != (stacks[0].shape[2] == 1):
            raise InputError(f"{volume.name} and {stacks[0].name} differ in their channels or axes.")
        if not np.allclose(voxel, voxels[0], rtol=0.01):
            raise InputError(
                f"{volume.name} has voxels of {spell(voxel)} µm and {stacks[0].name} of "
                f"{spell(voxels[0])} µm; average only stacks that were recorded alike."
            )
    return voxels[0]


def _finite(volume: Volume, frame: int, channel: int) -> Stack:
    pixels = volume.stack(frame, channel)
    if not np.isfinite(pixels).all():
        raise InputError(f"{volume.name} holds NaN or infinite values.")
    return pixels


def _row(bead: Bead, voxel: Spacing) -> Row:
    figures = {"{}_px": bead.centre, "{}_um": bead.centre * voxel, "fwhm_{}_um": bead.widths * voxel}
    return {
        "used": not bead.dropped,
        "reason": bead.dropped,
        **{name.format("zyx"[a]): round(float(v[a]), 3) for name, v in figures.items() for a in (2, 1, 0)},
        "height": float(f"{bead.height:.4g}"),
        "snr": round(bead.snr, 1),
    }


def _summarise(fields: list[Field], where: str, monitor: Monitor) -> None:
    reasons = Counter(bead.dropped for field in fields for bead in field.beads)
    found, used = reasons.total(), reasons.pop("", 0)
    dropped = ", ".join(f"{number} {reason}" for reason, number in reasons.most_common())
    if not found:
        raise InputError(f"No beads were found{where}: nothing small and bright stands out from the noise.")
    if not used:
        raise InputError(f"None of the {found} beads{where} can be used: {dropped}.")
    monitor.note(f"Used {used} of {found} beads" + (f"; dropped {dropped}." if dropped else "."))
    if used < 3:
        monitor.warn("With fewer than three beads, an aggregate cannot be told from a single bead.")


def _fluorescent(channels: tuple[Channel, ...], monitor: Monitor) -> list[int]:
    wanted = [index for index, channel in enumerate(channels) if not channel.transmitted]
    if not wanted:
        raise InputError("The image holds only transmitted light, which has no PSF.")
    for index in sorted({*range(len(channels))} - {*wanted}):
        monitor.note(f"Channel {index + 1} is transmitted light, which has no PSF; it is left out.")
    return wanted


def _volume(psfs: Mapping[int, Stack], voxel: Spacing, channels: Mapping[int, Channel]) -> Volume:
    """Centred PSFs as the channels of one image."""
    half = np.max([psf.shape for psf in psfs.values()], axis=0) // 2
    pixels = np.stack([cut_centred(psf, np.array(psf.shape) // 2, half) for psf in psfs.values()])
    axes = "C" * (len(psfs) > 1) + "Z" * bool(half[0]) + "YX"
    return Volume(pixels[None], voxel, tuple(channels[index] for index in psfs), "PSF", axes)
