"""Deconvolve files into files: one, or a batch that carries on past a bad file and can be resumed."""

import math
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from rltv_fiji.batch.hyperstack import Run
from rltv_fiji.batch.lanes import side_by_side
from rltv_fiji.batch.lock import needs_lock
from rltv_fiji.batch.plan import Psfs
from rltv_fiji.batch.receipts import Receipt, fingerprint
from rltv_fiji.batch.sources import RESULT, Source, find_images, names_one_file
from rltv_fiji.batch.workers import Workers, open_workers
from rltv_fiji.commands import entries as status
from rltv_fiji.commands.entries import Entry, compare_with_receipt, failing, job_digest, list_entries, waiting
from rltv_fiji.commands.groups import form_groups
from rltv_fiji.commands.stream import Stream, outputs_of
from rltv_fiji.errors import Cancelled, InputError
from rltv_fiji.io.atomic import staged
from rltv_fiji.io.read import files_of, read_volume
from rltv_fiji.io.suffixes import image_stem, image_suffix
from rltv_fiji.io.tables import write_table
from rltv_fiji.monitor import Message, Monitor
from rltv_fiji.outcome import Outcome, Row, Table
from rltv_fiji.settings.batch import BatchSettings, as_paths
from rltv_fiji.volume import Volume

SUMMARY = "rltv_summary.csv"
_LOCKING = 0.05  # of the progress bar


@dataclass(repr=False)
class Batch(Outcome):
    outputs: list[Path] = field(default_factory=list)  # the results that are finished
    failures: int = 0
    summary_file: Path | None = None  # none for one image that went to one file

    @property
    def summary(self) -> Table:
        return self.tables["summary"]


def deconvolve_files(settings: BatchSettings, monitor: Monitor) -> Batch:
    sources = as_paths(settings.sources)
    output = next(iter(as_paths(settings.output)), None)
    if not sources:
        raise InputError("Name the images to deconvolve: files, folders or patterns.")
    one = len(sources) == 1 and names_one_file(sources[0])
    paths = sources if one else find_images(sources, _other_inputs(settings), monitor)
    if output is None and one:
        output = paths[0].with_name(f"{image_stem(paths[0])}{RESULT}.{settings.format}")
    output = output or paths[0].parent / "deconvolved"
    if not image_suffix(output) and (not one or output.is_dir() or not output.suffix):
        entries, summary_file = _BatchRun(settings, monitor).run(paths, output), output / SUMMARY
    elif len(paths) == 1:
        entries, summary_file = [_deconvolve_one(paths[0], output, settings, monitor)], None
    else:
        raise InputError(f"{len(paths)} images cannot go into the one file '{output}'; name a folder.")
    return Batch(
        tables={"summary": Table(entry.row() for entry in entries)},
        outputs=[entry.output for entry in entries if entry.status != status.FAILED],
        failures=sum(entry.status == status.FAILED for entry in entries),
        summary_file=summary_file,
    )


def _deconvolve_one(path: Path, output: Path, settings: BatchSettings, monitor: Monitor) -> Entry:
    began, outputs = time.perf_counter(), outputs_of(output, settings)
    image = read_volume(path, settings)
    inputs = [path, *files_of(image), *_other_inputs(settings)]
    _say_notes(image, monitor)
    stream = Stream(image, output, *_open_others(settings, monitor), settings, inputs)
    with staged(outputs, settings.overwrite, inputs):  # refuses before a cluster is waited for
        pass
    with open_workers(settings, monitor) as workers:
        figures = _figures(stream.run(workers, monitor), monitor.log, began)
    monitor.note(f"Wrote {', '.join(map(str, outputs))}.")
    return Entry(Source(path.absolute()), output, status.DONE, figures=figures)


class _BatchRun:
    def __init__(self, settings: BatchSettings, monitor: Monitor) -> None:
        self.settings, self.monitor = settings, monitor
        self.psfs, self.truth = _open_others(settings, monitor)
        self.said: set[str] = set()

    def run(self, paths: list[Path], folder: Path) -> list[Entry]:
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
        counts = [
            sum(e.status == name for e in entries) for name in (status.DONE, status.SKIPPED, status.FAILED)
        ]
        line = "{} done, {} finished earlier, {} failed; see {}.".format(*counts, folder / SUMMARY)
        (self.monitor.warn if counts[2] else self.monitor.note)(line)
        return entries

    def _run(self, entries: list[Entry]) -> None:
        job = job_digest(self.settings, _other_inputs(self.settings))
        for entry in waiting(entries):
            self.monitor.progress(0, "Looking for finished results")
            with failing(entry):
                compare_with_receipt(entry, job, self.settings)
        locking = self.settings.choose == "once" and needs_lock(self.settings)
        groups = form_groups(entries, self.monitor) if locking else []
        for group in groups:
            group.reopen_strays(self.settings.overwrite)
        self._warn_of_failures(entries)
        if not (pending := waiting(entries)):
            return
        with open_workers(self.settings, self.monitor) as workers:
            for index, group in enumerate(groups):
                part = self.monitor.part(0, _LOCKING).part(index / len(groups), (index + 1) / len(groups))
                group.lock(self.psfs, self.settings, workers, part)
            self._warn_of_failures(pending)
            self._restore(waiting(entries), workers)

    def _warn_of_failures(self, entries: list[Entry]) -> None:
        for entry in entries:
            if entry.status == status.FAILED:
                self.monitor.warn(f"{entry.source} failed: {entry.message}")

    def _restore(self, entries: list[Entry], workers: Workers) -> None:
        """Files too small to keep all threads busy go side by side, and then the others in turn."""
        sizes = {entry: _size(entry.image) for entry in entries if entry.image}
        small = {entry: size for entry, size in sizes.items() if workers.shared(len(entries), *size)[0] > 1}
        large = [entry for entry in entries if entry not in small]
        middle = _LOCKING + (1 - _LOCKING) * len(small) / max(len(entries), 1)
        if small:
            lanes, own = workers.shared(len(small), *max(small.values(), key=lambda size: size[1]))
            self._restore_each(list(small), lanes, own, self.monitor.part(_LOCKING, middle))
        self._restore_each(large, 1, workers, self.monitor.part(middle, 1))

    def _restore_each(self, entries: list[Entry], lanes: int, workers: Workers, monitor: Monitor) -> None:
        def finished(index: int, log: list[Message]) -> None:
            entry = entries[index]
            for text, warning in log:
                if text not in self.said:  # most lines are the same for every file
                    self.said.add(text)
                    (self.monitor.warn if warning else self.monitor.note)(f"{entry.source}: {text}")
            self._warn_of_failures([entry])
            if entry.status == status.DONE:
                self.monitor.note(f"Wrote {entry.output}.")

        side_by_side(
            [partial(self._restore_one, entry, workers) for entry in entries], lanes, monitor, finished
        )

    def _restore_one(self, entry: Entry, workers: Workers, monitor: Monitor) -> list[Message]:
        assert entry.image
        began, lock = time.perf_counter(), entry.lock
        own = Monitor(monitor.part(0, 1, str(entry.source)).progress, lambda message: None)
        scene = entry.source.scene or self.settings.scene
        settings = self.settings.model_copy(update={"overwrite": entry.overwrite, "scene": scene})

        def receipt(result: Path, runs: list[Run]) -> Receipt:
            entry.figures = _figures(runs, [*(lock.log if lock else ()), *own.log], began)
            locked: Row = (
                {"lock": lock.values, "chosen_on": lock.chosen_on, "lock_log": lock.log} if lock else {}
            )
            return Receipt(job=entry.job, result=fingerprint(result), row=entry.figures, **locked)

        with failing(entry):
            _say_notes(entry.image, own)
            inputs = [entry.source.path, *files_of(entry.image), *_other_inputs(settings)]
            Stream(entry.image, entry.output, self.psfs, self.truth, settings, inputs, lock).run(
                workers, own, receipt
            )
            entry.status = status.DONE
        return own.log


def _size(image: Volume) -> tuple[tuple[int, ...], int]:
    """All its planes as one stack, and ample memory for one of its stacks, whatever the PSF."""
    planes, height, width = image.stack_shape
    voxels = (planes + 32 * (planes > 1)) * (height + 96) * (width + 96)
    return (math.prod(image.shape[:3]), height, width), 64 * voxels + 40_000_000


def _figures(runs: list[Run], log: list[Message], began: float) -> Row:
    counts = {run.channel: run.done.iteration for run in runs}
    return {
        "iterations": "; ".join(map(str, counts.values())) if len(counts) != 1 else counts.popitem()[1],
        "seconds": round(time.perf_counter() - began, 2),
        "warnings": " ".join(message.text for message in log if message.warning),
    }


def _other_inputs(settings: BatchSettings) -> list[Path]:
    return as_paths(settings.psf) + as_paths(settings.truth)


def _open_others(settings: BatchSettings, monitor: Monitor) -> tuple[Psfs, Volume | None]:
    psfs = [read_volume(path) for path in as_paths(settings.psf)]
    for psf in psfs:
        _say_notes(psf, monitor.part(0, 0, psf.name))
    return Psfs(psfs), read_volume(settings.truth) if settings.truth else None


def _say_notes(image: Volume, monitor: Monitor) -> None:
    for note in image.notes:
        monitor.note(note)
