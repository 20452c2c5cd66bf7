"""The one loop of RL, RL-TV and MAP, on any device."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rltv_fiji.compute.devices import make_solver
from rltv_fiji.compute.geometry import EVERYTHING, Region
from rltv_fiji.compute.solver import Solver
from rltv_fiji.errors import RltvError
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.psf import Psf
from rltv_fiji.restore.levels import StackLevels
from rltv_fiji.restore.measures import errors_against
from rltv_fiji.restore.recipe import Recipe
from rltv_fiji.restore.step import weights_for
from rltv_fiji.restore.stopping import Stop
from rltv_fiji.volume import Spacing, Stack

KeepIterate = Callable[[int, Callable[[], Stack]], object]
"""Is offered the number of each iterate, with a function that reads it."""


@dataclass(frozen=True)
class Problem:
    """A stack, or a tile of one, with all that is needed to restore it."""

    image: Stack
    psf: Psf
    levels: StackLevels
    core: Region = EVERYTHING  # the part that is measured and returned
    truth: Stack | None = None  # of that part
    filling: Stack | None = None  # what `Hollows` added to each of that part's planes, to take out again

    @property
    def spacing(self) -> Spacing:
        """The distances between neighbouring voxels. A single plane has no neighbour in z."""
        z, y, x = self.psf.proportions
        return z if len(self.image) > 1 else math.inf, y, x

    def solver(self, recipe: Recipe, device: str = "cpu", threads: int | None = None) -> Solver:
        return make_solver(self.psf.geometry(self.image.shape, recipe.classic), device, threads)


class Step(NamedTuple):
    """One iteration's sums, in grey levels. Those of a stack's tiles add up to the stack's."""

    change: float
    previous_total: float
    total: float
    fit: float
    seconds: float
    squared_error: float = math.nan
    divergence: float = math.nan

    @property
    def tau(self) -> float:
        return self.change / abs(self.previous_total) if self.previous_total else 0.0


@dataclass(frozen=True)
class Restored:
    image: Stack
    steps: list[Step]
    iteration: int  # that of `image`, which under the τ-minimum rule is not the last
    reason: str


def richardson_lucy(
    problem: Problem,
    recipe: Recipe,
    monitor: Monitor,
    device: str = "cpu",
    threads: int | None = None,
    solver: Solver | None = None,
    keep: KeepIterate = lambda iteration, read: None,
) -> Restored:
    """Iterate until the recipe's stop, and return the problem's core. `solver` is one to use again."""
    stop = Stop(recipe)
    steps: list[Step] = []
    if not recipe.iterations:
        return Restored(problem.image[problem.core].astype(np.float32), steps, 0, stop.reason)
    solver = solver or problem.solver(recipe, device, threads)

    def read() -> Stack:
        assert solver
        return in_grey_levels(solver.estimate(), problem, recipe)

    best = None
    monitor.progress(0)
    for iteration, step in enumerate(iterate(solver, problem, recipe), 1):
        steps.append(
            step._replace(**errors_against(problem.truth, read())) if problem.truth is not None else step
        )
        keep(iteration, read)
        stop.observe(step.tau)
        if recipe.stop == "tau-minimum" and stop.iteration == iteration:
            best = read()
        monitor.progress(iteration / recipe.iterations, f"Iteration {iteration}, τ {step.tau:.2e}")
        if stop.reached:
            break
    if best is None:
        estimate, solver = solver.estimate(), None  # frees the rest first
        best = in_grey_levels(estimate, problem, recipe)
    return Restored(best, steps, stop.iteration, stop.reason)


def iterate(
    solver: Solver, problem: Problem, recipe: Recipe, blurred: Mapping[int, Stack] | None = None
) -> Iterator[Step]:
    """Run all of the recipe's iterations, and yield after each.

    `blurred` maps iterations to arrays. Each gets the blurred estimate with which its iteration begins.
    """
    levels = recipe.for_solver(problem.levels)
    weights = weights_for(recipe, problem.levels, problem.psf, problem.spacing, len(problem.image))
    unit, core = _grey_levels_a_unit(problem, recipe), problem.image[problem.core]
    base = recipe.base(problem.levels) * core.size
    if problem.filling is not None:
        base -= float(problem.filling.sum(dtype=np.float64)) * len(core) / problem.psf.light
    previous = solver.start(problem.image, levels, problem.core) * unit + base
    for iteration in range(1, recipe.iterations + 1):
        began = time.perf_counter()
        if recipe.momentum and not recipe.classic:
            weights = weights._replace(momentum=np.float32((iteration - 1) / (iteration + 2)))
        sums = solver.step(weights, (blurred or {}).get(iteration))
        if not math.isfinite(sum(sums)):
            raise RltvError(
                f"The computation failed at iteration {iteration}: its values are no longer finite."
            )
        total, fit = sums.total * unit + base, sums.divergence / float(levels.scale)
        yield Step(sums.change * unit, previous, total, fit, time.perf_counter() - began)
        previous = total


def blurred_estimates(
    solver: Solver, problem: Problem, recipe: Recipe, counts: Sequence[int], monitor: Monitor
) -> list[Stack]:
    """Run the recipe, and return the image that the estimate predicts as each of these iterations begins."""
    levels, fits = (
        recipe.for_solver(problem.levels),
        {n: np.empty(problem.image.shape, np.float32) for n in counts},
    )
    for _ in iterate(solver, problem, replace(recipe, iterations=max(counts)), fits):
        monitor.check_cancelled()
    return [(fit + levels.background) / levels.scale + levels.offset for fit in fits.values()]


def in_grey_levels(estimate: Stack, problem: Problem, recipe: Recipe) -> Stack:
    """Turn the solver's estimate into the result within the problem's core."""
    image = estimate[problem.core] * np.float32(_grey_levels_a_unit(problem, recipe))
    image += np.float32(recipe.base(problem.levels))
    if problem.filling is not None:
        image -= problem.filling / np.float32(problem.psf.light)
    return np.maximum(image, np.float32(min(problem.levels.lowest, 0)), out=image)


def _grey_levels_a_unit(problem: Problem, recipe: Recipe) -> float:
    return 1 / (float(recipe.for_solver(problem.levels).scale) * (1 if recipe.classic else problem.psf.light))
