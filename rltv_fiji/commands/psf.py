"""Model a PSF, distil one from beads, or measure one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Outcome, Row, Table
from rltv_fiji.psf.beads import Bead, BeadStack, find_beads
from rltv_fiji.psf.distil import distil
from rltv_fiji.psf.model import Model
from rltv_fiji.psf.optics import ask_for, describe, missing, require_optics, resolve_optics
from rltv_fiji.psf.pictures import BeadMap, draw_beads
from rltv_fiji.psf.prepare import clear_background, spell, warn_if_cut_off
from rltv_fiji.psf.psf import Psf, as_volume
from rltv_fiji.psf.report import report_psfs
from rltv_fiji.psf.select import about_channel, complete_voxel, fluorescent, modelled_psf, psf_stack
from rltv_fiji.settings.optics import OpticsOptions
from rltv_fiji.settings.psf import BeadSettings, MeasureSettings, ModelSettings
from rltv_fiji.volume import Channel, Spacing, Volume


def model_psf(settings: ModelSettings, monitor: Monitor, image: Volume | None = None) -> Outcome:
    """Model a PSF for each channel of `image` or, with no image, for each value in the options' lists."""
    lists = [v for name in OpticsOptions.model_fields if isinstance(v := getattr(settings, name), tuple)]
    channels = image.channels if image else (Channel(),) * max(map(len, lists), default=1)
    count, shape = len(channels), image.stack_shape if image else None
    optics = {i: resolve_optics(channels[i], settings, i, count) for i in _fluorescent(channels, monitor)}
    voxel = settings.voxel_size_um
    if image and not voxel:
        voxel = complete_voxel(image.voxel_size_um, (settings.size or image.stack_shape)[0])
    require_optics(optics, voxel, count, "A model of the PSF")
    assert voxel
    psfs = {}
    for index in optics:
        monitor.progress(index / count, "Modelling the PSF")
        part = about_channel(monitor, index, count)
        psfs[index] = modelled_psf(Model.of(optics[index], settings), voxel, shape, part, size=settings.size)
    tables = report_psfs(psfs, count, monitor).tables
    return Outcome({"psf": as_volume(psfs, channels)}, tables, settings=settings)


def measure_psf(settings: MeasureSettings, monitor: Monitor, psf: Volume) -> Outcome:
    """Measure each channel of a PSF, beside the theory where its optics are known."""
    count = len(psf.channels)
    voxel = complete_voxel(psf.voxel_size_um, psf.shape[0] * psf.shape[2])
    if voxel is None:
        monitor.warn(
            "The PSF does not state its voxel size, so widths and tilt are in voxels and there is no theory "
            f"to compare with; give {ask_for(['voxel_size'])}."
        )
    psfs, theories = {}, {}
    for index in _fluorescent(psf.channels, monitor):
        monitor.progress(index / count, "Measuring the PSF")
        part = about_channel(monitor, index, count)
        light, _ = clear_background(psf_stack(psf, index, part), part)
        warn_if_cut_off(light, part)
        psfs[index] = Psf((light,), voxel, psf.name)
        optics = resolve_optics(psf.channels[index], settings, index, count)
        if voxel and (lacking := missing(optics)):
            part.note(f"For the theory's FWHM beside it, give {ask_for(lacking)}.")
        elif voxel:
            part.note(f"The theory is for {describe(optics)}.")
            theories[index] = Model.of(optics, settings)
    return replace(report_psfs(psfs, count, monitor, theories), settings=settings)


def distil_psf(settings: BeadSettings, monitor: Monitor, stack: list[Volume]) -> Outcome:
    """Average the beads of all stacks and time points into a PSF for each channel."""
    voxel, channels, count = _common_voxel(stack), stack[0].channels, stack[0].shape[1]
    recordings = [(volume, frame) for volume in stack for frame in range(volume.shape[0])]
    rows: list[Row] = []
    psfs, maps = {}, []
    for index in _fluorescent(channels, monitor):
        part = about_channel(monitor.part(index / count, (index + 1) / count), index, count)
        fields = []
        for done, (volume, frame) in enumerate(recordings):
            part.progress(0.5 * done / len(recordings), "Finding beads")
            if not np.isfinite(pixels := volume.stack(frame, index)).all():
                raise InputError(f"{volume.name} holds NaN or infinite values.")
            fields.append(field := find_beads(pixels, volume.saturation))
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
        warn_if_cut_off(psfs[index].kernel, part)
    outcome = report_psfs(psfs, count, monitor)
    return Outcome(
        images={"psf": as_volume(psfs, channels)},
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


def _row(bead: Bead, voxel: Spacing) -> Row:
    figures = {"{}_px": bead.centre, "{}_um": bead.centre * voxel, "fwhm_{}_um": bead.widths * voxel}
    return {
        "used": bead.flaw is None,
        "reason": str(bead.flaw or ""),
        **{name.format("zyx"[a]): round(float(v[a]), 3) for name, v in figures.items() for a in (2, 1, 0)},
        "height": float(f"{bead.height:.4g}"),
        "snr": round(bead.snr, 1),
    }


def _summarise(fields: list[BeadStack], where: str, monitor: Monitor) -> None:
    reasons = Counter(bead.flaw for field in fields for bead in field.beads)
    found, used = reasons.total(), reasons.pop(None, 0)
    dropped = ", ".join(f"{number} {reason}" for reason, number in reasons.most_common())
    if not found:
        raise InputError(f"No beads were found{where}: nothing small and bright stands out from the noise.")
    if not used:
        raise InputError(f"None of the {found} beads{where} can be used: {dropped}.")
    monitor.note(f"Used {used} of {found} beads" + (f"; dropped {dropped}." if dropped else "."))
    if used < 3:
        monitor.warn("With fewer than three beads, an aggregate cannot be told from a single bead.")


def _fluorescent(channels: Sequence[Channel], monitor: Monitor) -> list[int]:
    if all(channel.transmitted for channel in channels):
        raise InputError("The image holds only transmitted light, which has no PSF.")
    return fluorescent(channels, range(len(channels)), monitor, "is left out")
