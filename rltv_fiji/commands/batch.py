"""Deconvolve files into files: one image into one file, or any number into a folder."""

from dataclasses import dataclass, field
from pathlib import Path

from rltv_fiji.batch.entries import Entry, Status, outputs_of
from rltv_fiji.batch.finding import RESULT, find_images, names_one_file
from rltv_fiji.batch.one_file import inputs_of, restore_file
from rltv_fiji.batch.run import SUMMARY, BatchRun
from rltv_fiji.engine.stacks import PsfCache
from rltv_fiji.engine.workers import open_workers
from rltv_fiji.errors import InputError
from rltv_fiji.io.atomic import staged
from rltv_fiji.io.read import read_volume
from rltv_fiji.io.suffixes import image_stem, image_suffix
from rltv_fiji.monitor import Message, Monitor
from rltv_fiji.outcome import Outcome, Table
from rltv_fiji.settings.batch import BatchSettings, as_paths
from rltv_fiji.volume import Volume


@dataclass(repr=False)
class Batch(Outcome):
    outputs: list[Path] = field(default_factory=list)  # the results that are finished
    failures: int = 0
    summary_file: Path | None = None  # None for one image that went to one file

    @property
    def summary(self) -> Table:
        return self.tables["summary"]


def deconvolve_files(settings: BatchSettings, monitor: Monitor) -> Batch:
    sources = as_paths(settings.sources)
    output = next(iter(as_paths(settings.output)), None)
    if not sources:
        raise InputError("Name the images to deconvolve: files, folders or patterns.")
    if settings.reference and not settings.reference.expanduser().exists():
        raise InputError(f"The reference '{settings.reference}' does not exist.")
    one = len(sources) == 1 and names_one_file(sources[0])
    paths = sources if one else find_images(sources, settings.other_inputs, monitor)
    if output is None and one:
        output = paths[0].with_name(f"{image_stem(paths[0])}{RESULT}.{settings.format}")
    output = output or paths[0].parent / "deconvolved"
    into_folder = not image_suffix(output) and (not one or output.is_dir() or not output.suffix)
    if into_folder:
        entries = BatchRun(*_open_psfs_and_truth(settings, monitor), settings, monitor).run(paths, output)
    elif len(paths) == 1:
        entries = [_deconvolve_one(paths[0], output, settings, monitor)]
    else:
        raise InputError(f"{len(paths)} images cannot go into the one file '{output}'; name a folder.")
    return Batch(
        tables={"summary": Table(entry.row() for entry in entries)},
        outputs=[entry.output for entry in entries if entry.status != Status.FAILED],
        failures=sum(entry.status == Status.FAILED for entry in entries),
        summary_file=output / SUMMARY if into_folder else None,
    )


def _deconvolve_one(path: Path, output: Path, settings: BatchSettings, monitor: Monitor) -> Entry:
    outputs, image = outputs_of(output, settings), read_volume(path, settings)
    entry = Entry(path.absolute(), image=image, output=output, overwrite=settings.overwrite)
    monitor.say(*map(Message, image.notes))
    psfs, truth = _open_psfs_and_truth(settings, monitor)
    with staged(outputs, settings.overwrite, inputs_of(entry, settings)):
        pass  # an output that is in the way is refused before a cluster is waited for
    with open_workers(settings, monitor) as workers:
        restore_file(entry, psfs, truth, settings, workers, monitor)
    monitor.note(f"Wrote {', '.join(map(str, outputs))}.")
    return entry


def _open_psfs_and_truth(settings: BatchSettings, monitor: Monitor) -> tuple[PsfCache, Volume | None]:
    psfs = [read_volume(path) for path in as_paths(settings.psf)]
    for psf in psfs:
        monitor.part(0, 0, psf.name).say(*map(Message, psf.notes))
    return PsfCache(psfs), read_volume(settings.truth) if settings.truth else None
