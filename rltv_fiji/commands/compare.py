"""Sections, line profiles and histograms before and after a restoration, as in the thesis's figures."""

from functools import partial

import numpy as np

from rltv_fiji.commands.measures import errors, pick_stack
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Curve, Outcome, Plot, Row, Table
from rltv_fiji.report.sections import busiest_place, draw_sections
from rltv_fiji.settings.analysis import CompareSettings
from rltv_fiji.volume import Stack, Volume

_BINS = 128


def compare(
    settings: CompareSettings, monitor: Monitor, image: Volume, restored: Volume, truth: Volume | None = None
) -> Outcome:
    """Set one stack of `image` beside the same of `restored`, and of `truth` if it is given."""
    stacks = {"Recorded": pick_stack(image, settings), "Restored": pick_stack(restored, settings, image)}
    if truth:
        stacks["Truth"] = pick_stack(truth, settings, image)
    guide = list(stacks.values())[-1]
    for name, number, count in (("plane", settings.plane, len(guide)), ("row", settings.row, guide.shape[1])):
        if number and number > count:
            raise InputError(f"There is no {name} {number}: {image.name} has {count}.")
    plane = settings.plane - 1 if settings.plane else busiest_place(guide)[0]
    row = settings.row - 1 if settings.row else busiest_place(guide[plane : plane + 1])[1]
    column = int(guide[plane, row].argmax())
    monitor.note(
        f"Sections and profiles pass through plane {plane + 1}, row {row + 1} and column {column + 1}."
    )

    z, y, x = (own or other for own, other in zip(image.voxel_size_um, restored.voxel_size_um, strict=True))
    plots = {"profile": _profile({name: stack[plane, row] for name, stack in stacks.items()}, "X", x)}
    if len(guide) > 1:
        plots["axial"] = _profile({name: stack[:, row, column] for name, stack in stacks.items()}, "Z", z)
    plots["histogram"] = _histograms({name: stacks[name] for name in ("Recorded", "Restored")})
    return Outcome(
        tables={"measures": Table(_measures(name, stacks) for name in stacks)},
        plots=plots,
        pictures={"sections": partial(draw_sections, stacks, (z, y, x), (plane, row))},
        settings=settings.replace(plane=plane + 1, row=row + 1),
    )


def _profile(lines: dict[str, Stack], axis: str, step_um: float | None) -> Plot:
    curves = [Curve(name, np.arange(len(line)) * (step_um or 1), line) for name, line in lines.items()]
    return Plot(f"Profile along {axis}", f"{axis} ({'µm' if step_um else 'voxels'})", "Grey level", curves)


def _histograms(stacks: dict[str, Stack]) -> Plot:
    low = min(float(stack.min()) for stack in stacks.values())
    width = (max(float(stack.max()) for stack in stacks.values()) - low) / _BINS or 1.0
    some = stacks["Recorded"][len(stacks["Recorded"]) // 2].astype("f8")
    if np.array_equal(some, some.round()) and some.any():  # other bins would comb whole grey levels
        low, width = np.floor(low) - 0.5, float(np.ceil(width))
    span = (low, low + (_BINS + 2) * width)
    centres = low + (np.arange(_BINS + 2) + 0.5) * width
    counts = {
        name: sum(np.histogram(plane.astype("f8"), len(centres), span)[0] for plane in stack)
        for name, stack in stacks.items()
    }
    used = np.flatnonzero(sum(counts.values()))[-1] + 1
    curves = [Curve(name, centres[:used], np.asarray(count)[:used]) for name, count in counts.items()]
    return Plot("Histograms", "Grey level", "Voxels", curves, log_y=True)


def _measures(name: str, stacks: dict[str, Stack]) -> Row:
    stack = stacks[name]
    figures = {"min": stack.min(), "mean": stack.mean(dtype="f8"), "max": stack.max()}
    row: Row = {"image": name} | {figure: float(value) for figure, value in figures.items()}
    return row | errors(stack, stacks["Recorded"], stacks["Truth"]) if "Truth" in stacks else row
