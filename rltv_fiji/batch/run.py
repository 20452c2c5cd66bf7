"""Run a batch into a folder. It carries on past a bad file, and a second run skips what is finished."""

import math
from collections import Counter
from functools import partial
from pathlib import Path

from rltv_fiji.batch.entries import Entry, Status, compare_with_receipt, failing, list_entries, waiting
from rltv_fiji.batch.one_file import restore_file
from rltv_fiji.batch.receipts import job_digest
from rltv_fiji.batch.shared_choice import form_groups, reopen_strays, share_choice
from rltv_fiji.engine.lanes import side_by_side
from rltv_fiji.engine.stacks import PsfCache
from rltv_fiji.engine.workers import Workers, open_workers
from rltv_fiji.errors import Cancelled
from rltv_fiji.io.atomic import staged
from rltv_fiji.io.tables import write_table
from rltv_fiji.monitor import Message, Monitor
from rltv_fiji.outcome import Table
from rltv_fiji.settings.batch import BatchSettings
from rltv_fiji.volume import Volume

SUMMARY = "rltv_summary.csv"
_CHOOSING = 0.05  # of the progress bar


class BatchRun:
    def __init__(
        self, psfs: PsfCache, truth: Volume | None, settings: BatchSettings, monitor: Monitor
    ) -> None:
        self.psfs, self.truth, self.settings, self.monitor = psfs, truth, settings, monitor
        self._said: set[str] = set()

    def run(self, paths: list[Path], folder: Path) -> list[Entry]:
        """Restore the files into the folder, and write its summary even if the user stops the run."""
        # The summary's lock keeps a second run out of the folder.
        with staged([folder / SUMMARY], overwrite=True) as (summary,):
            entries, stopped = list_entries(paths, folder, self.settings), None
            try:
                self._run(entries)
            except (Cancelled, KeyboardInterrupt) as error:
                stopped = error
            write_table(Table(entry.row() for entry in entries), summary)
        if stopped:
            raise stopped
        counts = Counter(entry.status for entry in entries)
        done, skipped, failed = counts[Status.DONE], counts[Status.SKIPPED], counts[Status.FAILED]
        line = f"{done} done, {skipped} finished earlier, {failed} failed; see {folder / SUMMARY}."
        self.monitor.say(Message(line, warning=failed > 0))
        return entries

    def _run(self, entries: list[Entry]) -> None:
        settings, job = self.settings, job_digest(self.settings)
        for entry in waiting(entries):
            self.monitor.progress(0, "Looking for finished results")
            with failing(entry):
                compare_with_receipt(entry, job, settings)
        groups = (
            form_groups(entries, self.monitor)
            if settings.choose == "once" and settings.left_to_choose()
            else []
        )
        for group in groups:
            reopen_strays(group, settings.overwrite)
        self._warn_of_failures(entries)
        if not (pending := waiting(entries)):
            return
        with open_workers(settings, self.monitor) as workers:
            for group, part in self.monitor.part(0, _CHOOSING).each(groups):
                share_choice(group, self.psfs, settings, workers, part)
            self._warn_of_failures(pending)
            self._restore(waiting(entries), workers)

    def _warn_of_failures(self, entries: list[Entry]) -> None:
        for entry in entries:
            if entry.status == Status.FAILED:
                self.monitor.warn(f"{entry} failed: {entry.message}")

    def _restore(self, entries: list[Entry], workers: Workers) -> None:
        """Files too small to keep all threads busy go side by side, and then the others in turn."""
        sizes = {entry: _size(entry.image) for entry in entries if entry.image}
        small = {entry: size for entry, size in sizes.items() if workers.shared(len(entries), *size)[0] > 1}
        large = [entry for entry in entries if entry not in small]
        middle = _CHOOSING + (1 - _CHOOSING) * len(small) / max(len(entries), 1)
        if small:
            lanes, own = workers.shared(len(small), *max(small.values(), key=lambda size: size[1]))
            self._restore_each(list(small), lanes, own, self.monitor.part(_CHOOSING, middle))
        self._restore_each(large, 1, workers, self.monitor.part(middle, 1))

    def _restore_each(self, entries: list[Entry], lanes: int, workers: Workers, monitor: Monitor) -> None:
        def finished(index: int, log: list[Message]) -> None:
            entry = entries[index]
            for message in log:
                if message.text not in self._said:  # most lines are the same for every file
                    self._said.add(message.text)
                    self.monitor.part(0, 0, str(entry)).say(message)
            self._warn_of_failures([entry])
            if entry.status == Status.DONE:
                self.monitor.note(f"Wrote {entry.output}.")

        works = [partial(self._restore_one, entry, workers) for entry in entries]
        side_by_side(works, lanes, monitor, finished)

    def _restore_one(self, entry: Entry, workers: Workers, monitor: Monitor) -> list[Message]:
        assert entry.image
        own = Monitor(monitor.part(0, 1, str(entry)).progress).silenced()
        settings = self.settings.model_copy(update={"scene": entry.scene or self.settings.scene})
        with failing(entry):
            own.say(*map(Message, entry.image.notes))
            restore_file(entry, self.psfs, self.truth, settings, workers, own)
        return own.log


def _size(image: Volume) -> tuple[tuple[int, ...], int]:
    """The shape of all its planes as one stack, and ample bytes for one of its stacks, whatever the PSF."""
    planes, height, width = image.stack_shape
    voxels = (planes + 32 if planes > 1 else 1) * (height + 96) * (width + 96)
    return (math.prod(image.shape[:3]), height, width), 64 * voxels + 40_000_000
