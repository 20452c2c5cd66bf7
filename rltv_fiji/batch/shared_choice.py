"""Make one automatic choice for all files of the same optics, so that their results can be compared."""

from dataclasses import replace
from functools import partial

from rltv_fiji.batch.entries import Entry, Status, failing, waiting
from rltv_fiji.engine.choice import SharedChoice, alike, choose_for_all
from rltv_fiji.engine.stacks import PsfCache
from rltv_fiji.engine.workers import Workers
from rltv_fiji.monitor import Monitor
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.volume import Volume

_MOST_NAMED = 8

Group = dict[Entry, Volume]
"""The entries that share a choice, each with its image."""


def form_groups(entries: list[Entry], monitor: Monitor) -> list[Group]:
    groups: list[Group] = []
    for entry in entries:
        if entry.image and entry.status in (Status.WAITING, Status.SKIPPED):
            group = next((group for group in groups if alike(next(iter(group.values())), entry.image)), None)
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
        choosing = partial(choose_for_all, list(group.values()), psfs, settings)
        shared = _earlier_choice(group) or workers.call(choosing, monitor, on_files=True)
        monitor.note(f"{len(entries)} file(s) get the settings chosen on {shared.chosen_on}.")
        if "offset" in shared.values:
            monitor.warn(
                "These settings are of version 0.1, and suit only files with the same detector offset. "
                "Restore the batch into a new folder to choose anew."
            )
        for entry in entries:
            entry.shared = shared


def _earlier_choice(group: Group) -> SharedChoice | None:
    finished_first = sorted(group, key=lambda entry: entry.status != Status.SKIPPED)
    return next((entry.shared for entry in finished_first if entry.shared), None)
