"""Draw XY and XZ sections of several stacks side by side, on one intensity scale."""

import math
from typing import TYPE_CHECKING

import numpy as np

from rltv_fiji.volume import Stack, VoxelSize

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PAPER, _INK, _FAINT = "#0d0d12", "#f0f0f4", "#9a9aa8"
_PANEL, _GAP, _TOP, _MARGIN, _COLOUR_BAR = 3.0, 0.08, 0.42, 0.16, 0.85  # inches


def busiest_place(stack: Stack) -> tuple[int, int]:
    """The plane with the most contrast, and in it the row with the most."""
    plane = _middle_of_best(np.array([np.nan_to_num(plane).std(dtype="f8") for plane in stack]))
    return plane, _middle_of_best(np.nan_to_num(stack[plane]).std(axis=1, dtype="f8"))


def _middle_of_best(contrast: Stack) -> int:
    """The middle of the run of nearly equal values around the highest, to cut through an object."""
    best, weak = int(contrast.argmax()), np.flatnonzero(contrast < 0.85 * contrast.max())
    return (int(weak[weak < best].max(initial=-1)) + int(weak[weak > best].min(initial=len(contrast)))) // 2


def draw_sections(
    stacks: dict[str, Stack], voxel_size_um: VoxelSize, place: tuple[int, int] | None = None
) -> "Figure":
    """One column for each title, cut at `place` (plane, row): by default, where the last stack is busiest."""
    from matplotlib.figure import Figure

    last = list(stacks.values())[-1]
    plane, row = place or busiest_place(last)
    dx = voxel_size_um[2] or 1.0
    depth, height, width = (n * (size or dx) for n, size in zip(last.shape, voxel_size_um, strict=True))
    views = {"XY": ([stack[plane] for stack in stacks.values()], height, (row + 0.5) / last.shape[1])}
    if len(last) > 1:
        views["XZ"] = ([stack[:, row] for stack in stacks.values()], depth, (plane + 0.5) / len(last))
    low, high = _range([section for sections, *_ in views.values() for section in sections])

    panel = float(np.clip(2 * _PANEL * width / sum(view[1] for view in views.values()), 1.2, _PANEL))
    heights = [float(np.clip(panel * view[1] / width, 0.35, 2 * _PANEL)) for view in views.values()]
    body = sum(heights) + _GAP * (len(views) - 1)
    size = np.array([_MARGIN + len(stacks) * (panel + _GAP) + _COLOUR_BAR, _TOP + body + _MARGIN])
    figure = Figure(figsize=(size[0], size[1]), facecolor=_PAPER)

    def add(*inches: float) -> "Axes":
        left, bottom, across, up = np.divide(inches, np.tile(size, 2))
        return figure.add_axes((left, bottom, across, up), facecolor=_PAPER, xticks=[], yticks=[])

    bottom = size[1] - _TOP + _GAP
    for (name, (sections, extent, cut)), tall in zip(views.items(), heights, strict=True):
        bottom -= tall + _GAP
        for column, (title, section) in enumerate(zip(stacks, sections, strict=True)):
            axes = add(_MARGIN + column * (panel + _GAP), bottom, panel, tall)
            shown = axes.imshow(
                section, "magma", vmin=low, vmax=high, extent=(0, width, extent, 0), aspect="auto"
            )
            axes.spines[:].set_color("#33333f")
            if len(views) > 1:
                for ends in ((0, 0.03), (0.97, 1)):
                    axes.axhline(cut * extent, *ends, color=_INK, linewidth=1)
            if name == "XY":
                axes.set_title(title, color=_INK, fontsize=12, parse_math=False)
            if column == 0:
                axes.annotate(name, (0, 1), (5, -5), "axes fraction", "offset points", color=_FAINT, va="top")
            if name == "XY" and column == 0:
                _draw_scale_bar(axes, width, "µm" if voxel_size_um[2] else "px")
    bar = figure.colorbar(shown, add(size[0] - _COLOUR_BAR + _GAP, _MARGIN, 0.11, body))
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(colors=_FAINT, labelsize=9, length=2)
    return figure


def _range(sections: list[Stack]) -> tuple[float, float]:
    finite = [values for section in sections if (values := section[np.isfinite(section)].astype("f8")).size]
    ends = np.array([np.percentile(values, (0.1, 99.8)) for values in finite] or [np.arange(2)])
    low, high = float(ends.min()), float(ends.max())
    if high <= low:  # a few points on a flat background
        high = max((float(values.max()) for values in finite), default=low)
    return low, high if high > low else low + 1


def _draw_scale_bar(axes: "Axes", width: float, unit: str) -> None:
    decade = 10 ** math.floor(math.log10(width / 4))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= width / 4 * 1.0001)
    left, right = 0.96 - length / width, 0.96
    axes.plot(
        (left, right),
        (0.035, 0.035),
        color=_INK,
        linewidth=3,
        transform=axes.transAxes,
        solid_capstyle="butt",
    )
    axes.annotate(
        f"{length:g} {unit}", ((left + right) / 2, 0.035), (0, 4), "axes fraction", "offset points",
        color=_INK, fontsize=9, ha="center",
    )  # fmt: skip
