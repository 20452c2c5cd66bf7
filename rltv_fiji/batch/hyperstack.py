"""Carry out a plan on every channel, time point and tile."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from rltv_fiji.batch.layout import Layout
from rltv_fiji.batch.plan import stack_label, survey_of
from rltv_fiji.batch.stacks import LazyStack
from rltv_fiji.batch.stores import Iterates, Target
from rltv_fiji.batch.task import Done, Method, Task
from rltv_fiji.batch.workers import Workers
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.select import about_channel
from rltv_fiji.restore.loop import Step
from rltv_fiji.restore.recipe import Exposure
from rltv_fiji.restore.stopping import Stop
from rltv_fiji.volume import Volume

_FIRST_SEARCH = 48  # iterations; doubled until the τ rule is met

Place = tuple[int, int]  # a time point and a channel


@dataclass(frozen=True)
class Run:
    """What happened to one channel at one time point. Its steps are the whole stack's, tiled or not."""

    frame: int
    channel: int
    done: Done


@dataclass(frozen=True)
class Job:
    layout: Layout
    workers: Workers
    target: Target
    iterates: Iterates | None = None  # of the first time point
    truth: Volume | None = None
    file: Path | None = None  # the target's, if every image of the job is a file

    def run(self, monitor: Monitor) -> list[Run]:
        """Fill the target. The runs are in its order, those of copied channels included."""
        plan, methods = self.layout.plan, self.layout.methods
        # Channel by channel, so that one solver serves a channel's time points.
        places = [(frame, channel) for channel in range(plan.image.shape[1]) for frame in plan.frames]
        slots = {frame: slot for slot, frame in enumerate(plan.frames)}
        exposures = self._exposures([place for place in places if place[1] in methods], monitor.part(0, 0.02))
        tiled = exposures if self.layout.tiling.divided else {}
        ruled = [place for place in tiled if methods[place[1]].choice.recipe.stop != "count"]
        searched = 0.6 if ruled else 0.02
        stops = self._find_stops(ruled, exposures, monitor.part(0.02, searched))

        tasks = []
        for place in places:
            method = methods.get(place[1])
            if method and place in stops:
                method = _with_count(method, stops[place].iteration)
            iterates = self.iterates if slots[place[0]] == 0 else None
            tasks += [
                replace(task, frame=slots[place[0]], target=self.target, iterates=iterates)
                for task in self._tasks(place, method, exposures.get(place))
            ]
        runs = []
        for place, done in zip(places, self._run(tasks, monitor.part(searched, 1)), strict=True):
            if found := stops.get(place):
                done = replace(done, steps=found.steps, reason=found.reason)
            runs.append(Run(*place, done))
        self._log(runs, monitor)
        return sorted(runs, key=lambda run: run.frame)

    def _exposures(self, places: list[Place], monitor: Monitor) -> dict[Place, Exposure]:
        """Tiles need their whole stack's. Floats are all looked at now, so that a late NaN costs no hours."""
        plan = self.layout.plan
        known = {(frame, c): e for c, own in plan.channels.items() for frame, e in own.exposures.items()}
        if self.layout.tiling.divided or plan.image.pixels.dtype.kind == "f":
            unknown = [place for place in places if place not in known]
            works = [partial(_exposure, plan.image, *place) for place in unknown]
            known |= zip(unknown, self.workers.each(works, monitor, on_files=bool(self.file)), strict=True)
        return known

    def _find_stops(
        self, places: list[Place], exposures: dict[Place, Exposure], monitor: Monitor
    ) -> dict[Place, Done]:
        """A τ rule needs the sums of all tiles, so they are first run for their steps alone."""
        found: dict[Place, Done] = {}
        count, begun, methods = _FIRST_SEARCH, 0.0, self.layout.methods
        while pending := [place for place in places if place not in found]:
            tasks = []
            for place in pending:
                method = methods[place[1]]
                method = _with_count(method, min(count, method.choice.recipe.iterations))
                tasks += self._tasks(place, method, exposures[place])
            part = monitor.part(begun, begun := (1 + begun) / 2, "Finding the stop")
            for place, done in zip(pending, self._run(tasks, part), strict=True):
                stop = Stop(methods[place[1]].choice.recipe)
                for taken, step in enumerate(done.steps, 1):
                    stop.observe(step.tau)
                    if stop.reached:
                        steps = done.steps[:taken]
                        found[place] = replace(
                            done, steps=steps, iteration=stop.iteration, reason=stop.reason
                        )
                        break
            count *= 2
        return found

    def _tasks(self, place: Place, method: Method | None, exposure: Exposure | None) -> list[Task]:
        image, tiles = self.layout.plan.image, self.layout.tiling.tiles
        stack, truth = LazyStack(image.pixels, *place), self.truth and LazyStack(self.truth.pixels, *place)
        tasks = []
        for number, tile in enumerate(tiles, 1):
            names = (stack_label(image, *place), f"tile {number} of {len(tiles)}" * (len(tiles) > 1))
            label = ", ".join(filter(None, names)).capitalize()
            tasks.append(
                Task(
                    label, partial(tile.read, stack), tile.counted, *place, tile.core, None, method, exposure,
                    read_truth=partial(truth.__getitem__, tile.core) if truth else None, file=self.file,
                )
            )  # fmt: skip
        return tasks

    def _run(self, tasks: list[Task], monitor: Monitor) -> list[Done]:
        """One `Done` for each stack."""
        tiling = self.layout.tiling
        done, count = (
            self.workers.run(tasks, tiling.window, self.layout.task_bytes, monitor),
            len(tiling.tiles),
        )
        return [_joined(done[start : start + count]) for start in range(0, len(done), count)]

    def _log(self, runs: list[Run], monitor: Monitor) -> None:
        """A few lines for each channel, however many time points it has."""
        image = self.layout.plan.image
        for channel in self.layout.methods:
            own = [run.done for run in runs if run.channel == channel]
            part = about_channel(monitor, channel, image.shape[1])
            if clipped := sum(done.saturated for done in own):
                level = max(done.brightest for done in own if done.saturated)
                share = 100 * clipped / (len(own) * np.prod(image.stack_shape))
                part.warn(
                    f"{clipped:,} voxel(s) ({share:.2g}%) are saturated at {level:g}. Their true "
                    "brightness is lost, so the result is not quantitative near them."
                )
            if hot := sum(done.hot for done in own):
                part.note(f"Replaced {hot:,} hot pixel(s), too narrow to be light, from their neighbours.")
            counts = [done.iteration for done in own]
            if len(lines := {stop_line(done) for done in own}) == 1:
                part.note(lines.pop())
            else:
                part.note(f"The τ rule stopped the time points at iterations {min(counts)} to {max(counts)}.")


def stop_line(done: Done) -> str:
    return f"Stopped at iteration {done.iteration}: {done.reason}."


def _exposure(image: Volume, frame: int, channel: int, monitor: Monitor) -> Exposure:
    return survey_of(image, frame, channel, monitor).exposure


def _with_count(method: Method, count: int) -> Method:
    recipe = replace(method.choice.recipe, stop="count", iterations=count)
    return replace(method, choice=replace(method.choice, recipe=recipe))


def _joined(tiles: list[Done]) -> Done:
    if len(tiles) == 1:
        return tiles[0]
    brightest = max(tile.brightest for tile in tiles)
    return replace(
        tiles[0],
        low=min(tile.low for tile in tiles),
        high=max(tile.high for tile in tiles),
        steps=[Step(*sums) for sums in np.sum([tile.steps for tile in tiles], axis=0).tolist()],
        hot=sum(tile.hot for tile in tiles),
        brightest=brightest,
        saturated=sum(tile.saturated for tile in tiles if tile.brightest == brightest),
    )
