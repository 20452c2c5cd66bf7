"""The unit of work: read one tile of one stack, restore it, and write its core."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rltv_fiji.batch.solvers import Solvers
from rltv_fiji.batch.stores import Iterates, Target
from rltv_fiji.compute.geometry import Geometry, Region, Shape
from rltv_fiji.compute.solver import bytes_needed
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.checks import saturation_level
from rltv_fiji.restore.choose import Choice
from rltv_fiji.restore.clean import DENOISING_BYTES, clean
from rltv_fiji.restore.loop import Problem, Step, restore
from rltv_fiji.restore.recipe import Exposure
from rltv_fiji.restore.survey import survey
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.volume import Spacing, Stack

_PLANNED_THREADS = 4  # fewer count as this many, so that small machines cut the same tiles


@dataclass(frozen=True)
class Method:
    """How one channel is restored."""

    psf: Stack
    spacing: Spacing
    choice: Choice
    settings: DeconvolveSettings
    saturation: float | None
    every: int | None  # the step between kept iterates; None lets it grow with a run of unknown length

    def geometry(self, shape: Shape) -> Geometry:
        return Geometry(shape, self.psf, self.choice.recipe.classic)

    def host_bytes(self, shape: Shape, item_bytes: int, threads: int, with_truth: bool = False) -> int:
        """A task's peak memory. It holds its pixels, their cleaned copy, the last task's, and the result."""
        settings, voxels = self.settings, math.prod(shape)
        each = 3 * item_bytes + 4 + 4 * (settings.stop == "tau-minimum") + 8 * with_truth
        each += DENOISING_BYTES * settings.denoise
        if settings.device != "cpu":
            return voxels * (each + 8)
        threads = min(max(threads, _PLANNED_THREADS), self.geometry(shape).shape[0])
        return voxels * each + bytes_needed(self.geometry(shape), threads)


@dataclass(frozen=True)
class Done:
    low: float
    high: float
    steps: list[Step] = field(default_factory=list)
    iteration: int = 0
    reason: str = ""
    kept: tuple[int, ...] = ()
    hot: int = 0
    brightest: float = 0.0  # of the recorded pixels
    saturated: int = 0  # how many of them are clipped at that level


@dataclass(frozen=True)
class Task:
    label: str
    read: Callable[[], Stack]
    counted: Region  # within what is read
    frame: int  # of the target
    channel: int
    core: Region
    target: Target | None  # None to find only the steps
    method: Method | None = None  # None to copy
    exposure: Exposure | None = None  # of the whole stack; None if that is what is read
    read_truth: Callable[[], Stack] | None = None
    iterates: Iterates | None = None
    file: Path | None = None  # the output, where the job goes from file to file
    writing: Callable[[], AbstractContextManager[object]] = nullcontext  # held during each write

    def run(self, monitor: Monitor, solvers: Solvers, threads: int, more_to_come: bool) -> Done:
        monitor = monitor.part(0, 1, self.label)
        monitor.progress(0)
        if self.method:
            with named_errors(self.label):
                image, done = self._restore(self.method, monitor, solvers, threads, more_to_come)
        else:
            image, done = self.read()[self.counted], Done(0, 0)
        if self.target is not None:
            with self.writing():
                self.target[self.frame, self.channel, *self.core] = image
        return replace(done, low=float(image.min()), high=float(image.max()))

    def _restore(
        self, method: Method, monitor: Monitor, solvers: Solvers, threads: int, more_to_come: bool
    ) -> tuple[Stack, Done]:
        settings, recipe = method.settings, method.choice.recipe
        stack = self.read()
        exposure = self.exposure or survey(stack).exposure
        brightest, saturated = _saturation(stack[self.counted], method.saturation)
        margins, original = None if recipe.classic else exposure.margins, stack[self.counted]
        corner = [part.start for part in self.core]
        if margins:
            stack = margins.bridged(
                stack, np.subtract(corner, [part.start for part in self.counted]).tolist()
            )
        stack, hot = clean(stack, self.counted, method.psf, method.choice, settings, threads, monitor)
        truth = self.read_truth() if self.read_truth else None
        problem = Problem(stack, method.psf, method.spacing, exposure, self.counted, truth)
        kept: list[int] = []

        def finished(image: Stack) -> Stack:
            if margins:
                margins.put_back(original, image, corner)
            if settings.remove_background:
                image -= np.float32(exposure.darkest)
                np.maximum(image, 0, out=image)
            return image

        def keep(iteration: int, read: Callable[[], Stack]) -> None:
            if self.iterates is None:
                return
            every = method.every or 2 ** ((iteration - 1) // (settings.keep or 1)).bit_length()
            for number in [number for number in kept if number % every]:
                self.iterates.drop(number, self.channel)
                kept.remove(number)
            # The last of a known count is the result itself.
            if iteration % every == 0 and (recipe.stop, recipe.iterations) != ("count", iteration):
                with self.writing():
                    self.iterates.put(iteration, self.channel, self.core, finished(read()))
                kept.append(iteration)

        geometry = method.geometry(stack.shape)
        with solvers.lend(geometry, settings.device, threads, more_to_come) as solver:
            restored = restore(
                problem, recipe, monitor, device=settings.device, threads=threads, solver=solver, keep=keep
            )
        done = Done(
            0, 0, restored.steps, restored.iteration, restored.reason, tuple(kept), hot, brightest, saturated
        )
        return finished(restored.image), done


@contextmanager
def named_errors(label: str) -> Iterator[None]:
    """Say which stack of a file is at fault."""
    try:
        yield
    except InputError as error:
        raise (InputError(f"{label}: {error}") if label else error) from None


def _saturation(stack: Stack, top: float | None) -> tuple[float, int]:
    if (level := saturation_level(stack, top)) is None:
        return float(stack.max()), 0
    return level, sum(int(np.count_nonzero(plane >= level)) for plane in stack)
