"""Make one automatic choice for all files of the same optics, so that their results can be compared."""

import math
from collections.abc import Sequence
from dataclasses import astuple, replace
from functools import partial
from typing import Any

from rltv_fiji.batch.entries import Entry, Status, failing, waiting
from rltv_fiji.batch.receipts import SharedChoice
from rltv_fiji.engine.plan import PsfCache, choose_on, chosen_values, first_lively, pick_stack, spread
from rltv_fiji.engine.workers import Workers
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.select import about_channel
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.volume import Volume

_TOLERANCE = 0.02  # between the optics or voxel sizes of one group
_COMPARED = 3
_MOST_NAMED = 8

Group = dict[Entry, Volume]
"""The entries that share a choice, each with its image."""


def form_groups(entries: list[Entry], monitor: Monitor) -> list[Group]:
    groups: list[Group] = []
    for entry in entries:
        if entry.image and entry.status in (Status.WAITING, Status.SKIPPED):
            group = next((group for group in groups if _alike(next(iter(group.values())), entry.image)), None)
            if group is None:
                groups.append(group := {})
            group[entry] = replace(entry.image, name=str(entry))
    if len(groups) > 1:
        firsts = "; ".join(f"{len(group)} like {next(iter(group))}" for group in groups[:_MOST_NAMED])
        monitor.warn(
            f"The files differ in channels, optics or voxel size, so they form {len(groups)} groups, "
            f"each with its own automatic choice ({firsts}). Compare results only within a group."
        )
    return groups


def reopen_strays(group: Group, overwrite: bool) -> None:
    """Mark as unfinished each result that an earlier, separate batch made with another choice."""
    shared = _earlier_choice(group)
    for entry in group:
        if (
            shared
            and entry.shared
            and entry.status == Status.SKIPPED
            and entry.shared.values != shared.values
        ):
            entry.status, entry.message, entry.figures, entry.overwrite = Status.WAITING, "", {}, overwrite
            with failing(entry):
                if not overwrite:
                    raise entry.refusal(f"has other settings than those chosen on {shared.chosen_on}")


def share_choice(
    group: Group, psfs: PsfCache, settings: DeconvolveSettings, workers: Workers, monitor: Monitor
) -> None:
    """Give the group's waiting entries the choice of its earlier results, or else a new one."""
    if not (entries := waiting(list(group))):
        return
    with failing(*entries):
        choosing = partial(_choose, list(group.values()), psfs, settings)
        shared = _earlier_choice(group) or workers.call(choosing, monitor, on_files=True)
        monitor.note(f"{len(entries)} file(s) get the settings chosen on {shared.chosen_on}.")
        for entry in entries:
            entry.shared = shared


def _earlier_choice(group: Group) -> SharedChoice | None:
    finished_first = sorted(group, key=lambda entry: entry.status != Status.SKIPPED)
    return next((entry.shared for entry in finished_first if entry.shared), None)


def _alike(first: Volume, second: Volume) -> bool:
    """Whether one choice suits both: the same channels, optics and voxel size, and both 3D or both 2D."""

    def traits(image: Volume) -> list[Any]:
        is_stack = image.stack_shape[0] > 1
        optics = [v for c in image.channels for v in (c.transmitted, *astuple(replace(c.optics, sources={})))]
        return [(image.shape[1], is_stack), *image.voxel_size_um[0 if is_stack else 1 :], *optics]

    return all(
        a == b or (isinstance(a, float) and isinstance(b, float) and math.isclose(a, b, rel_tol=_TOLERANCE))
        for a, b in zip(traits(first), traits(second), strict=False)
    )


def _choose(
    images: Sequence[Volume], psfs: PsfCache, settings: DeconvolveSettings, monitor: Monitor
) -> SharedChoice:
    """Each channel is chosen on a file in which it shows something: a control may be blank."""
    monitor = replace(monitor, log=[])
    quiet = monitor.silenced().part(0, 0)  # each file's own run will say it
    count, treatments, names = images[0].shape[1], {}, []
    for channel, part in monitor.each(list(psfs.of(images[0], settings, quiet))):
        samples = _samples(images, channel, settings, quiet)
        while True:
            image, place, survey, blocks = samples.pop(first_lively([blocks for *_, blocks in samples]))
            psf = psfs.of(image, settings, quiet)[channel]
            named = about_channel(part.part(0, 1, image.name), channel, count)
            treatments[channel] = choose_on(image, place, survey, blocks, psf, settings, named)
            if treatments[channel].recipe.iterations or not samples:
                break
        names.append(image.name)
    return SharedChoice(
        chosen_values(treatments, count, settings),
        "; ".join(names if len(set(names)) > 1 else names[:1]),
        monitor.log,
        {channel: treatment.trials for channel, treatment in treatments.items()},
    )


def _samples(
    images: Sequence[Volume], channel: int, settings: DeconvolveSettings, monitor: Monitor
) -> list[Any]:
    samples, fault = [], InputError()
    for index in dict.fromkeys([*spread(range(len(images))), *range(len(images))]):
        try:
            place, surveys = pick_stack(images[index], channel, settings, monitor)
            samples.append((images[index], place, *surveys[place]))
        except InputError as error:
            fault = error
        if len(samples) == _COMPARED:
            break
    if not samples:
        raise fault
    return samples
