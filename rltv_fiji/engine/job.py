"""Restore one image, from an array or a file: plan it, fit it into the memory, and run every tile."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rltv_fiji.engine.choice import SharedChoice
from rltv_fiji.engine.layout import fit_into_memory, task_bytes
from rltv_fiji.engine.memory import room_in_process
from rltv_fiji.engine.plan import Plan, make_plan
from rltv_fiji.engine.stacks import Place, PsfCache, reading
from rltv_fiji.engine.targets import Target
from rltv_fiji.engine.task import Task
from rltv_fiji.engine.workers import Workers
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Message, Monitor
from rltv_fiji.psf.select import about_channel
from rltv_fiji.restore.loop import Step
from rltv_fiji.restore.stack import StackResult, repairs_of
from rltv_fiji.restore.stopping import Stop
from rltv_fiji.restore.survey import Survey, survey_stack
from rltv_fiji.restore.treatment import Treatment
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.volume import LazyStack, Volume

_FIRST_SEARCH = 48  # iterations; doubled until the τ rule is met

Results = dict[Place, StackResult]


def restore_image(
    image: Volume,
    psfs: PsfCache,
    truth: Volume | None,
    settings: DeconvolveSettings,
    target: Target,
    workers: Workers,
    monitor: Monitor,
    shared: SharedChoice | None = None,
) -> tuple[Plan, Results]:
    """Fill the target. Return the plan, and the result of each stack in order, copied channels included."""
    if truth and truth.shape != image.shape:
        raise InputError(f"The truth's shape {truth.shape} is not the image's {image.shape} (T, C, Z, Y, X).")
    planned = 0.25 if settings.left_to_choose() and not shared else 0.02  # of the progress bar
    planning = partial(make_plan, image, psfs, settings, shared)
    plan = workers.call(planning, monitor.part(0, planned), on_files=bool(target.file))
    room = room_in_process(None) if settings.scheduler else workers.room
    workers = workers.beside(target.reserve(plan, room, monitor))
    plan = fit_into_memory(plan, workers, truth is not None, monitor)
    target.open(plan)
    results = _Job(plan, truth, target, workers).run(monitor.part(planned, 1))
    _log(plan, results, monitor)
    return plan, results


@dataclass(frozen=True)
class _Job:
    plan: Plan
    truth: Volume | None
    target: Target
    workers: Workers

    def run(self, monitor: Monitor) -> Results:
        plan = self.plan
        # Channel by channel, so that one solver serves a channel's time points.
        places = [Place(frame, channel) for channel in range(plan.image.shape[1]) for frame in plan.frames]
        restored = [place for place in places if place.channel in plan.treatments]
        # Tiles need their whole stack's survey. Floats are all read now, so that a late NaN costs no hours.
        if plan.tiling.divided or plan.image.pixels.dtype.kind == "f":
            self._survey([place for place in restored if place not in plan.surveys], monitor.part(0, 0.02))
        ruled = [
            p for p in restored if plan.tiling.divided and plan.treatments[p.channel].recipe.stop != "count"
        ]
        searched = 0.6 if ruled else 0.02
        stops = self._find_stops(ruled, monitor.part(0.02, searched))

        slots = {frame: slot for slot, frame in enumerate(plan.frames)}
        tasks = [
            replace(task, place=Place(slots[place.frame], place.channel))
            for place in places
            for task in self._tasks(place, stops[place].iteration if place in stops else None)
        ]
        results = dict(zip(places, self._run(tasks, monitor.part(searched, 1)), strict=True))
        for place, stop in stops.items():
            results[place] = replace(results[place], steps=stop.steps, reason=stop.reason)
        return dict(sorted(results.items()))

    def _survey(self, places: list[Place], monitor: Monitor) -> None:
        works = [
            partial(_survey, self.plan.image, place, self.plan.treatments[place.channel]) for place in places
        ]
        surveys = self.workers.each(works, monitor, on_files=bool(self.target.file))
        self.plan.surveys.update(zip(places, surveys, strict=True))

    def _find_stops(self, places: list[Place], monitor: Monitor) -> Results:
        """A τ rule needs the sums of all tiles, so they are first run for their steps alone."""
        found: Results = {}
        count, begun = _FIRST_SEARCH, 0.0
        while pending := [place for place in places if place not in found]:
            recipes = {place: self.plan.treatments[place.channel].recipe for place in pending}
            tasks = [task for p in pending for task in self._tasks(p, min(count, recipes[p].iterations))]
            part = monitor.part(begun, begun := (1 + begun) / 2, "Finding the stop")
            for place, result in zip(pending, self._run(tasks, part), strict=True):
                stop = Stop(recipes[place])
                for taken, step in enumerate(result.steps, 1):
                    stop.observe(step.tau)
                    if stop.reached:
                        found[place] = StackResult(result.steps[:taken], stop.iteration, stop.reason)
                        break
            count *= 2
        return found

    def _tasks(self, place: Place, count: int | None) -> list[Task]:
        """A task for each tile of a stack. `count` is a number of iterations that replaces the stop."""
        plan, tiles = self.plan, self.plan.tiling.tiles
        treatment = plan.treatments.get(place.channel)
        if treatment and count is not None:
            treatment = replace(treatment, recipe=replace(treatment.recipe, stop="count", iterations=count))
        stack, truth = (
            LazyStack(plan.image.pixels, *place),
            self.truth and LazyStack(self.truth.pixels, *place),
        )
        survey, keep_step, tasks = plan.surveys.get(place), plan.keep_step, []
        for number, tile in enumerate(tiles, 1):
            names = (place.label(plan.image), f"tile {number} of {len(tiles)}" if len(tiles) > 1 else "")
            reads = partial(tile.read, stack), partial(truth.__getitem__, tile.core) if truth else None
            label = ", ".join(filter(None, names)).capitalize()
            tasks.append(Task(label, tile, *reads, treatment, survey, self.target, keep_step=keep_step))
        return tasks

    def _run(self, tasks: list[Task], monitor: Monitor) -> list[StackResult]:
        """Run the tasks, and join the results of each stack's tiles."""
        window, count = self.plan.tiling.window, len(self.plan.tiling.tiles)
        each_bytes = task_bytes(self.plan, window, self.workers.threads, self.truth is not None)
        results = self.workers.run(tasks, window, each_bytes, monitor)
        return [_joined(results[start : start + count]) for start in range(0, len(results), count)]


def _survey(image: Volume, place: Place, treatment: Treatment, monitor: Monitor) -> Survey:
    with reading(image, place, monitor) as stack:
        return replace(survey_stack(stack, treatment), blocks=None)


def _joined(tiles: list[StackResult]) -> StackResult:
    if len(tiles) == 1:
        return tiles[0]
    brightest = max(tile.brightest for tile in tiles)
    return replace(
        tiles[0],
        value_range=value_range(tiles),
        steps=[Step(*sums) for sums in np.sum([tile.steps for tile in tiles], axis=0).tolist()],
        brightest=brightest,
        saturated=sum(tile.saturated for tile in tiles if tile.brightest == brightest),
    )


def value_range(results: list[StackResult]) -> tuple[float, float]:
    return min(result.value_range[0] for result in results), max(result.value_range[1] for result in results)


def of_channel(results: Results, channel: int) -> list[StackResult]:
    return [result for place, result in results.items() if place.channel == channel]


def _log(plan: Plan, results: Results, monitor: Monitor) -> None:
    """Write a few lines for each channel, however many time points it has."""
    for channel, reason in plan.unrestored.items():
        monitor.say(Message(f"Channel {channel + 1} is not restored: {reason}.", channel in plan.treatments))
    for channel in plan.treatments:
        own, part = of_channel(results, channel), about_channel(monitor, channel, plan.image.shape[1])
        if clipped := sum(result.saturated for result in own):
            level = max(result.brightest for result in own if result.saturated)
            share = 100 * clipped / (len(own) * np.prod(plan.image.stack_shape))
            part.warn(
                f"{clipped:,} voxel(s) ({share:.2g}%) are saturated at {level:g}. Their true "
                "brightness is lost, so the result is not quantitative near them."
            )
        for sentence in repairs_of(own):
            part.note(sentence)
        counts = [result.iteration for result in own]
        if len(lines := {result.stop_line for result in own}) == 1:
            part.note(lines.pop())
        else:
            part.note(f"The τ rule stopped the time points at iterations {min(counts)} to {max(counts)}.")
