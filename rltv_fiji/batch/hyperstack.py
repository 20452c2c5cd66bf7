"""Carry out a plan on every channel and time point."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rltv_fiji.batch.plan import Plan
from rltv_fiji.batch.stacks import LazyStack
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.checks import check_saturation
from rltv_fiji.restore.clean import clean
from rltv_fiji.restore.loop import Problem, Step, restore
from rltv_fiji.restore.survey import survey
from rltv_fiji.volume import Stack, Volume


@dataclass(frozen=True)
class Run:
    """What happened to one channel at one time point."""

    frame: int
    channel: int
    steps: list[Step]
    iteration: int
    reason: str
    iterates: dict[int, Stack]


def run_plan(plan: Plan, target: Any, truth: Volume | None, monitor: Monitor) -> list[Run]:
    """Fill `target[t, c]` with the results."""
    frame_count, channel_count = plan.image.shape[:2]
    runs, done, total = [], 0, max(1, len(plan.frames) * len(plan.channels))
    for slot, frame in enumerate(plan.frames):
        for channel in range(channel_count):
            if channel not in plan.channels:
                target[slot, channel] = plan.image.stack(frame, channel)
                continue
            names = [f"Channel {channel + 1}"] * (channel_count > 1) + [f"Time point {frame + 1}"] * (
                frame_count > 1
            )
            part = monitor.part(done / total, (done + 1) / total, ", ".join(names).capitalize())
            target[slot, channel], run = _run_stack(plan, frame, channel, truth, part)
            runs.append(run)
            done += 1
    return runs


def _run_stack(
    plan: Plan, frame: int, channel: int, truth: Volume | None, monitor: Monitor
) -> tuple[Stack, Run]:
    settings, own = plan.settings, plan.channels[channel]
    recipe = own.choice.recipe
    stack = LazyStack(plan.image.pixels, frame, channel)[:]
    exposure = (own.surveys.get(frame) or survey(stack)).exposure
    check_saturation(stack, plan.image.saturation, monitor)
    stack = clean(stack, own.choice.detector, settings, monitor)
    problem = Problem(stack, own.psf, plan.spacing, exposure, truth=truth and truth.stack(frame, channel))
    longest = max(other.choice.recipe.iterations for other in plan.channels.values())
    every = settings.keep_every or (settings.keep and max(1, -(-longest // settings.keep)))
    iterates: dict[int, Stack] = {}

    def finished(image: Stack) -> Stack:
        return np.maximum(image - np.float32(exposure.darkest), 0) if settings.remove_background else image

    def keep(iteration: int, read: Any) -> None:
        if every and iteration % every == 0:
            iterates[iteration] = finished(read())

    restored = restore(problem, recipe, monitor, device=settings.device, threads=settings.threads, keep=keep)
    monitor.note(f"Stopped at iteration {restored.iteration}: {restored.reason}.")
    image = finished(restored.image)
    if every:
        iterates[restored.iteration] = image
    return image, Run(frame, channel, restored.steps, restored.iteration, restored.reason, iterates)
