"""One stack's way, from top to bottom: repair, restore, put back."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rltv_fiji.compute.solver import Solver
from rltv_fiji.methods import METHODS
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.checks import saturation_level
from rltv_fiji.restore.loop import KeepIterate, Problem, Step
from rltv_fiji.restore.repair.background import Hollows
from rltv_fiji.restore.repair.correction import Part, corrected
from rltv_fiji.restore.survey import Survey
from rltv_fiji.restore.treatment import Treatment
from rltv_fiji.volume import Stack


@dataclass(frozen=True)
class StackResult:
    """What happened to a stack, or to a tile of one. A channel that was only copied has the defaults."""

    steps: list[Step] = field(default_factory=list)
    iteration: int = 0  # of the result; under the τ-minimum rule it is not the last
    reason: str = ""  # why the run stopped there
    repairs: Counter[str] = field(default_factory=Counter)  # of the whole stack; see `Correction.describe`
    brightest: float = 0.0  # of the recorded voxels
    saturated: int = 0  # how many of them are clipped at that level
    kept: tuple[int, ...] = ()  # the iterations whose iterates were stored
    value_range: tuple[float, float] = (0.0, 0.0)  # of the result

    @property
    def stop_line(self) -> str:
        return f"Stopped at iteration {self.iteration}: {self.reason}."


def restore_stack(
    window: Part,
    survey: Survey,
    treatment: Treatment,
    monitor: Monitor,
    *,
    threads: int | None = None,
    solver: Solver | None = None,
    truth: Stack | None = None,
    keep: KeepIterate = lambda iteration, read: None,
) -> tuple[Stack, StackResult]:
    """Restore a stack, or one tile of it, and return the window's core as float32.

    `survey` is of the whole stack, so that all its tiles are treated alike. `solver` is one to use again,
    `truth` the known object within the core, and `keep` is offered each iterate.
    """
    settings, recorded = treatment.settings, window.only_core()
    pixels = treatment.denoised(corrected(window, survey.corrections), threads, monitor.part(0, 0))
    hollows = next((step for step in survey.corrections if isinstance(step, Hollows)), None)
    filling = hollows.filling(recorded.corner, recorded.pixels.shape) if hollows else None

    def put_back(result: Stack) -> Stack:
        for correction in survey.corrections:
            correction.put_back(result, recorded)
        return result

    def keep_finished(iteration: int, read: Callable[[], Stack]) -> None:
        keep(iteration, lambda: put_back(read()))

    problem = Problem(pixels, treatment.psf, survey.levels, window.core, truth, filling)
    run = METHODS[settings.method].restore(
        problem, treatment.recipe, monitor, settings.device, threads, solver, keep_finished
    )
    repairs = Counter({words: n for step in survey.corrections for words, n in step.describe().items()})
    saturation = _saturation(recorded.pixels, treatment.saturation)
    return put_back(run.image), StackResult(run.steps, run.iteration, run.reason, repairs, *saturation)


def repairs_of(results: list[StackResult]) -> list[str]:
    """A sentence for each kind of repair in these stacks, for the log and the methods paragraph alike."""
    totals = sum((result.repairs for result in results), Counter[str]())
    return [f"{count:,} {words}." for words, count in totals.items()]


def _saturation(stack: Stack, detector_top: float | None) -> tuple[float, int]:
    """The brightest grey level, and how many voxels are clipped there."""
    if (level := saturation_level(stack, detector_top)) is None:
        return float(stack.max()), 0
    return level, sum(int(np.count_nonzero(plane >= level)) for plane in stack)
