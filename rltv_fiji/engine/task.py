"""The unit of work: read one tile of one stack, restore it, and write its core."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from rltv_fiji.engine.solvers import SolverPool
from rltv_fiji.engine.stacks import Place, named_errors
from rltv_fiji.engine.targets import Target
from rltv_fiji.engine.tiles import Tile
from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.repair.correction import Part
from rltv_fiji.restore.stack import StackResult, restore_stack
from rltv_fiji.restore.survey import Survey, survey_stack
from rltv_fiji.restore.treatment import Treatment
from rltv_fiji.volume import Stack


@dataclass(frozen=True)
class Task:
    label: str
    tile: Tile
    read: Callable[[], Stack]  # gives the tile's pixels, with its overlap
    read_truth: Callable[[], Stack] | None  # gives the known object within the tile's core
    treatment: Treatment | None  # None copies the pixels
    survey: Survey | None  # of the whole stack; None if the tile is the whole stack and has none yet
    target: Target
    place: Place | None = None  # in the target; None writes nothing, to find only the steps
    keep_step: int | None = None  # between kept iterates; None lets it grow with a run of unknown length
    writing: Callable[[], AbstractContextManager[object]] = nullcontext  # is held during each write

    def run(self, monitor: Monitor, solvers: SolverPool, threads: int, more_to_come: bool) -> StackResult:
        monitor = monitor.part(0, 1, self.label)
        monitor.progress(0)
        window, kept = Part(self.read(), self.tile.corner, self.tile.core_in_window), list[int]()
        if treatment := self.treatment:
            geometry, settings = (
                treatment.psf.geometry(window.pixels.shape, treatment.recipe.classic),
                treatment.settings,
            )
            with (
                named_errors(self.label),
                solvers.lend(geometry, settings.device, threads, more_to_come) as solver,
            ):
                image, result = restore_stack(
                    window,
                    self.survey or survey_stack(window.pixels, treatment),
                    treatment,
                    monitor,
                    threads=threads,
                    solver=solver,
                    truth=self.read_truth and self.read_truth(),
                    keep=partial(self._keep, treatment, kept),
                )
        else:
            image, result = window.only_core().pixels, StackResult()
        if self.place:
            with self.writing():
                self.target.write(self.place, self.tile.core, image)
        return replace(result, kept=tuple(kept), value_range=(float(image.min()), float(image.max())))

    def _keep(self, treatment: Treatment, kept: list[int], iteration: int, read: Callable[[], Stack]) -> None:
        """Store this iterate of the first time point if it is due, and drop those that no longer are."""
        settings, recipe = treatment.settings, treatment.recipe
        if not (settings.keeps_iterates and self.place and self.place.frame == 0):
            return
        step = self.keep_step or 2 ** ((iteration - 1) // (settings.keep or 1)).bit_length()
        for number in [number for number in kept if number % step]:
            self.target.drop_iterate(number, self.place.channel)
            kept.remove(number)
        # The last of a known count is the result itself.
        if iteration % step == 0 and (recipe.stop, recipe.iterations) != ("count", iteration):
            with self.writing():
                self.target.write_iterate(iteration, self.place.channel, self.tile.core, read())
            kept.append(iteration)
