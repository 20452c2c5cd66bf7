"""Draw XY and XZ sections of several stacks side by side, on one intensity scale."""

import math
from typing import TYPE_CHECKING

import numpy as np

from rltv_fiji.volume import Stack, VoxelSize

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PAPER, _INK, _FAINT = "#0d0d12", "#f0f0f4", "#9a9aa8"
_PANEL, _TITLES, _COLOUR_BAR = 3.0, 0.4, 0.85  # inches


def busiest_place(stack: Stack) -> tuple[int, int]:
    """Return the plane with the most contrast, and in it the row with the most."""
    plane = _middle_of_best(np.array([np.nan_to_num(plane).std(dtype="f8") for plane in stack]))
    return plane, _middle_of_best(np.nan_to_num(stack[plane]).std(axis=1, dtype="f8"))


def _middle_of_best(contrast: Stack) -> int:
    """The middle of the run of nearly equal values around the highest, to cut through an object."""
    best, weak = int(contrast.argmax()), np.flatnonzero(contrast < 0.85 * contrast.max())
    return (int(weak[weak < best].max(initial=-1)) + int(weak[weak > best].min(initial=len(contrast)))) // 2


def draw_sections(
    stacks: dict[str, Stack], voxel_size_um: VoxelSize, place: tuple[int, int] | None = None
) -> "Figure":
    """Draw a column for each title, cut at `place` (plane, row) or where the last stack has most contrast."""
    from matplotlib.figure import Figure
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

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
    size = (len(stacks) * panel + _COLOUR_BAR, sum(heights) + _TITLES)
    figure = Figure(size, facecolor=_PAPER, layout="constrained")
    blank = {"facecolor": _PAPER, "xticks": [], "yticks": []}
    grid = figure.subplots(len(views), len(stacks), squeeze=False, height_ratios=heights, subplot_kw=blank)
    for (name, (sections, extent, cut)), panels, tall in zip(views.items(), grid, heights, strict=True):
        panels[0].annotate(name, (0, 1), (5, -5), "axes fraction", "offset points", color=_FAINT, va="top")
        for axes, section in zip(panels, sections, strict=True):
            shown = axes.imshow(section, "magma", vmin=low, vmax=high, extent=(0, width, extent, 0))
            axes.set(aspect="auto", box_aspect=tall / panel)
            axes.spines[:].set_color("#33333f")
            if len(views) > 1:
                for ends in ((0, 0.03), (0.97, 1)):
                    axes.axhline(cut * extent, *ends, color=_INK, linewidth=1)
    for axes, title in zip(grid[0], stacks, strict=True):
        axes.set_title(title, color=_INK, fontsize=12, parse_math=False)

    decade = 10 ** math.floor(math.log10(width / 4))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= width / 4 * 1.0001)
    label = f"{length:g} {'µm' if voxel_size_um[2] else 'px'}"
    style = {"color": _INK, "frameon": False, "label_top": True, "size_vertical": height / heights[0] / 30}
    grid[0, 0].add_artist(AnchoredSizeBar(grid[0, 0].transData, length, label, "lower right", **style))
    bar = figure.colorbar(shown, ax=grid, aspect=sum(heights) / 0.11, pad=0.01)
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
