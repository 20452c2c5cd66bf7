"""The files of a batch that share one automatic choice."""

from dataclasses import dataclass, field, replace
from functools import partial

from rltv_fiji.batch.lock import Lock, alike, make_lock
from rltv_fiji.batch.plan import Psfs
from rltv_fiji.batch.workers import Workers
from rltv_fiji.commands.entries import SKIPPED, WAITING, Entry, failing, in_the_way, waiting
from rltv_fiji.monitor import Monitor
from rltv_fiji.settings.batch import BatchSettings
from rltv_fiji.volume import Volume

_MOST_NAMED = 8


@dataclass
class Group:
    images: list[Volume] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)

    def earlier_lock(self) -> Lock | None:
        finished_first = sorted(self.entries, key=lambda entry: entry.status != SKIPPED)
        return next((entry.lock for entry in finished_first if entry.lock), None)

    def reopen_strays(self, overwrite: bool) -> None:
        """Results of separate batches were chosen for apart, so together they are not finished."""
        lock = self.earlier_lock()
        for entry in self.entries:
            if lock and entry.lock and entry.status == SKIPPED and entry.lock.values != lock.values:
                entry.status, entry.message, entry.figures, entry.overwrite = WAITING, "", {}, overwrite
                with failing(entry):
                    if not overwrite:
                        raise in_the_way(entry, f"has other settings than those chosen on {lock.chosen_on}")

    def lock(self, psfs: Psfs, settings: BatchSettings, workers: Workers, monitor: Monitor) -> None:
        if not (entries := waiting(self.entries)):
            return
        with failing(*entries):
            choosing = partial(make_lock, self.images, psfs, settings)
            lock = self.earlier_lock() or workers.call(choosing, monitor, on_files=True)
            monitor.note(f"{len(entries)} file(s) get the settings chosen on {lock.chosen_on}.")
            for entry in entries:
                entry.lock = lock


def form_groups(entries: list[Entry], monitor: Monitor) -> list[Group]:
    groups: list[Group] = []
    for entry in entries:
        if entry.image and entry.status in (WAITING, SKIPPED):
            group = next((group for group in groups if alike(group.images[0], entry.image)), None)
            if group is None:
                groups.append(group := Group())
            group.images.append(replace(entry.image, name=str(entry.source)))
            group.entries.append(entry)
    if len(groups) > 1:
        firsts = "; ".join(f"{len(g.images)} like {g.images[0].name}" for g in groups[:_MOST_NAMED])
        monitor.warn(
            f"The files differ in channels, optics or voxel size, so they form {len(groups)} groups, "
            f"each with its own automatic choice ({firsts}). Compare results only within a group."
        )
    return groups
