"""Deconvolve one file into another, holding no more of either than a few tiles."""

import math
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rltv_fiji.batch.hyperstack import Job, Run
from rltv_fiji.batch.layout import Layout, lay_out
from rltv_fiji.batch.lock import Lock
from rltv_fiji.batch.plan import Psfs, frames_of, make_plan
from rltv_fiji.batch.receipts import Receipt, digest, receipt_path
from rltv_fiji.batch.stores import Iterates
from rltv_fiji.batch.workers import Workers
from rltv_fiji.commands.deconvolution import describe, final_settings
from rltv_fiji.commands.deconvolve import PLANNING, check_truth
from rltv_fiji.commands.save import beside, writers_for
from rltv_fiji.errors import RltvError
from rltv_fiji.io.atomic import staged
from rltv_fiji.io.read import read_volume
from rltv_fiji.io.suffixes import UNFINISHED, image_suffix
from rltv_fiji.io.write import check_output_format, check_space, create_output
from rltv_fiji.monitor import Message, Monitor
from rltv_fiji.settings.batch import BatchSettings, portable
from rltv_fiji.volume import Volume


@dataclass(frozen=True)
class Stream:
    image: Volume
    output: Path
    psfs: Psfs
    truth: Volume | None
    settings: BatchSettings
    inputs: list[Path]  # which no output may replace
    lock: Lock | None = None

    def run(
        self, workers: Workers, monitor: Monitor, receipt: Callable[[Path, list[Run]], Receipt] | None = None
    ) -> list[Run]:
        """`receipt` is made from the finished result, and appears together with it."""
        check_truth(self.truth, self.image)
        outputs = outputs_of(self.output, self.settings)
        with _workshop(outputs, receipt is not None, self.settings.overwrite, self.inputs) as folder:
            check_space(self.output.absolute(), self._disk_bytes())
            settings = self.settings.replace(**self.lock.values) if self.lock else self.settings
            planning = partial(make_plan, self.image, self.psfs, settings)
            share = 0.02 if self.lock else PLANNING
            plan = workers.call(planning, monitor.part(0, share), on_files=True)
            layout = lay_out(
                self.lock.explain(plan) if self.lock else plan, workers, bool(self.truth), monitor
            )

            floats = _draft(
                folder, self.output if settings.bits == "32" else beside(self.output, "floats.tif")
            )
            target = create_output(plan.blank_result(), floats, settings=portable(final_settings(layout)))
            keeping = settings.keep or settings.keep_every
            iterates = Iterates(self.image.stack_shape, folder) if keeping else None
            runs = Job(layout, workers, target, iterates, self.truth, floats).run(monitor.part(share, 1))
            channels = [[r.done for r in runs if r.channel == c] for c in range(self.image.shape[1])]
            target.set_display_ranges(
                [(min(d.low for d in own), max(d.high for d in own)) for own in channels]
            )

            log = [*(self.lock.log if self.lock else ()), *monitor.log]
            finishing = partial(self._write_the_rest, layout, runs, floats, iterates, log)
            workers.call(finishing, monitor.part(1, 1), on_files=_reads_result(settings))
            runs = [run for run in runs if run.channel in plan.channels]
            if receipt:
                receipt(_draft(folder, self.output), runs).write(_draft(folder, receipt_path(self.output)))
        for path in outputs_of(self.output, settings.model_copy(update={"keep": 1, "report": True})):
            if path not in outputs and path.exists():
                monitor.warn(f"'{path}' is of an earlier run, not of this result.")
        return runs

    def _disk_bytes(self) -> int:
        """A 16-bit result is converted from a finished one in floats."""
        voxels = len(frames_of(self.image, self.settings)) * math.prod(self.image.shape[1:])
        return voxels * (4 if self.settings.bits == "32" else 6)

    def _write_the_rest(
        self,
        layout: Layout,
        runs: list[Run],
        floats: Path,
        iterates: Iterates | None,
        log: list[Message],
        _: Monitor,
    ) -> None:
        result = layout.plan.blank_result()
        if _reads_result(self.settings):
            result = replace(result, pixels=read_volume(floats).pixels)
        outcome = describe(layout, runs, result, iterates, self.psfs.given)
        outcome.messages, outcome.chosen_on = log, self.lock.chosen_on if self.lock else ""
        writers = writers_for(outcome, self.output, self.settings)
        for path in outputs_of(self.output, self.settings):
            if path in writers and (draft := _draft(floats.parent, path)) != floats:
                writers[path](draft)


def outputs_of(output: Path, settings: BatchSettings) -> list[Path]:
    check_output_format(output)
    endings = ["tau.csv", "settings.toml"] + ["report.html"] * settings.report
    endings += [f"iterates{image_suffix(output)}"] * bool(settings.keep or settings.keep_every)
    return [output, *(beside(output, ending) for ending in endings)]


def _reads_result(settings: BatchSettings) -> bool:
    return bool(settings.bits != "32" or settings.report or settings.keep or settings.keep_every)


def _draft(folder: Path, output: Path) -> Path:
    return folder / f".{output.name}{UNFINISHED}"


@contextmanager
def _workshop(outputs: list[Path], with_receipt: bool, overwrite: bool, inputs: list[Path]) -> Iterator[Path]:
    """A hidden folder whose drafts of the outputs are published at the end.

    Its name is this run's alone: a cluster's workers may still be writing for a run that was killed.
    """
    main = outputs[0]
    paths = [*outputs, *[receipt_path(main)] * with_receipt]
    # A short name, since the drafts in it repeat the long one and Windows' paths end at 260 characters.
    with staged([*paths, main.with_name(f"{digest(main.name)[:8]}.work")], overwrite, inputs) as (
        *temporaries,
        work,
    ):
        folder = work / uuid.uuid4().hex[:8]
        folder.mkdir(parents=True)
        try:
            yield folder
        except RltvError as error:
            error.args = (str(error).replace(str(folder), str(main.absolute().parent)),)
            raise
        for path, temporary in zip(paths, temporaries, strict=True):
            if (draft := _draft(folder, path)).exists():
                draft.replace(temporary)
        shutil.rmtree(work)
