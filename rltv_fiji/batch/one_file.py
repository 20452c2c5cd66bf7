"""Deconvolve one file into another, holding no more of either than a few tiles."""

import math
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from rltv_fiji.batch.entries import Entry, Status, outputs_of
from rltv_fiji.batch.receipts import Receipt, digest, fingerprint, receipt_path
from rltv_fiji.engine.job import Results, of_channel, restore_image, value_range
from rltv_fiji.engine.plan import Plan
from rltv_fiji.engine.stacks import PsfCache, frames_of
from rltv_fiji.engine.targets import Target
from rltv_fiji.engine.workers import Workers
from rltv_fiji.errors import RltvError
from rltv_fiji.io.atomic import staged
from rltv_fiji.io.read import files_of, read_volume
from rltv_fiji.io.suffixes import UNFINISHED
from rltv_fiji.io.write import check_space
from rltv_fiji.monitor import Message, Monitor
from rltv_fiji.report.deconvolution import describe
from rltv_fiji.report.save import beside, writers_for
from rltv_fiji.settings.batch import BatchSettings, as_paths
from rltv_fiji.volume import Volume


def restore_file(
    entry: Entry,
    psfs: PsfCache,
    truth: Volume | None,
    settings: BatchSettings,
    workers: Workers,
    monitor: Monitor,
) -> None:
    """Write an entry's result with the files beside it, and in a batch its receipt. All appear together."""
    assert entry.image
    began, image, output, shared = time.perf_counter(), entry.image, entry.output, entry.shared
    outputs = outputs_of(output, settings)
    published = [*outputs, receipt_path(output)] if entry.job else outputs
    with _drafts_folder(published, entry.overwrite, inputs_of(entry, settings)) as folder:
        # A 16-bit result is converted from a finished one in floats.
        voxels = len(frames_of(image, settings)) * math.prod(image.shape[1:])
        check_space(output.absolute(), voxels * (4 if settings.bits == "32" else 6))
        target = Target(_draft(folder, output if settings.bits == "32" else beside(output, "floats.tif")))
        plan, results = restore_image(image, psfs, truth, settings, target, workers, monitor, shared)
        ranges = [value_range(of_channel(results, channel)) for channel in range(image.shape[1])]
        target.pixels.set_display_ranges(ranges)

        messages = [*(shared.messages if shared else ()), *monitor.log]
        finishing = partial(_write_the_rest, entry, plan, results, target, psfs.given, settings, messages)
        workers.call(finishing, monitor.part(1, 1), on_files=_reads_result(settings))
        counts = list(
            {p.channel: r.iteration for p, r in results.items() if p.channel in plan.treatments}.values()
        )
        entry.figures = {
            "iterations": counts[0] if len(counts) == 1 else "; ".join(map(str, counts)),
            "seconds": round(time.perf_counter() - began, 2),
            "not_restored": "; ".join(f"channel {channel + 1}" for channel in plan.unrestored),
            "warnings": " ".join(message.text for message in messages if message.warning),
        }
        if entry.job:
            receipt = Receipt.of(entry.job, fingerprint(_draft(folder, output)), entry.figures, shared)
            receipt.write(_draft(folder, receipt_path(output)))
    entry.status = Status.DONE
    for path in outputs_of(output, settings.model_copy(update={"keep": 1, "report": True})):
        if path not in outputs and path.exists():
            monitor.warn(f"'{path}' is of an earlier run, not of this result.")


def inputs_of(entry: Entry, settings: BatchSettings) -> list[Path]:
    """The files that none of an entry's outputs may replace."""
    return [
        entry.path,
        *(files_of(entry.image) if entry.image else ()),
        *settings.other_inputs,
        *as_paths(settings.reference),
    ]


def _write_the_rest(
    entry: Entry,
    plan: Plan,
    results: Results,
    target: Target,
    psfs: list[Volume],
    settings: BatchSettings,
    messages: list[Message],
    _: Monitor,
) -> None:
    """Draft the table, the settings file, and what else is made from the finished floats."""
    assert target.file
    pixels = (read_volume(target.file) if _reads_result(settings) else plan.blank_result()).pixels
    outcome = describe(plan, results, pixels, target, psfs)
    outcome.messages = messages
    writers = writers_for(outcome, entry.output, settings)
    for path in outputs_of(entry.output, settings):
        if path in writers and (draft := _draft(target.file.parent, path)) != target.file:
            writers[path](draft)


def _reads_result(settings: BatchSettings) -> bool:
    return settings.bits != "32" or settings.report or settings.keeps_iterates


def _draft(folder: Path, output: Path) -> Path:
    return folder / f".{output.name}{UNFINISHED}"


@contextmanager
def _drafts_folder(outputs: list[Path], overwrite: bool, inputs: list[Path]) -> Iterator[Path]:
    """Give a hidden folder, and publish the drafts of the outputs from it at the end.

    Its name is this run's alone: a cluster's workers may still be writing for a run that was killed.
    """
    # The name is short, since the drafts in it repeat the long one and Windows' paths end at 260 characters.
    parent = outputs[0].with_name(f"{digest(outputs[0].name)[:8]}.work")
    with staged([*outputs, parent], overwrite, inputs) as (*temporaries, work):
        folder = work / uuid.uuid4().hex[:8]
        folder.mkdir(parents=True)
        try:
            yield folder
        except RltvError as error:
            error.args = (str(error).replace(str(folder), str(parent.absolute().parent)),)
            raise
        for path, temporary in zip(outputs, temporaries, strict=True):
            if (draft := _draft(folder, path)).exists():
                draft.replace(temporary)
        shutil.rmtree(work)
