"""Draw plots and save figures, with no window and no global state."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rltv_fiji.io.atomic import write_errors
from rltv_fiji.io.suffixes import PathLike, final_name
from rltv_fiji.outcome import Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_POINTS_WITH_DOTS = 30
_MOST_LEGEND_ENTRIES = 12


def draw_plot(plot: Plot) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = figure.add_subplot()
    points = [(np.asarray(curve.x), np.asarray(curve.y, float)) for curve in plot.curves]
    lines = []
    for curve, (x, y) in zip(plot.curves, points, strict=True):
        lines += axes.plot(x, y, marker="." if len(x) <= _MOST_POINTS_WITH_DOTS else None)
        if curve.marked is not None:
            mark = x[curve.marked], y[curve.marked]
            axes.plot(*mark, "o", color=lines[-1].get_color(), markersize=9, markeredgecolor="black")
    # A logarithmic axis needs something above zero to show.
    if plot.log_x and any((x > 0).any() for x, _ in points):
        axes.set_xscale("log", nonpositive="mask")
    elif all(x.dtype.kind in "iu" for x, _ in points):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    if plot.log_y and any((y > 0).any() for _, y in points):
        axes.set_yscale("log", nonpositive="mask")
    texts = [axes.set_title(plot.title), axes.set_xlabel(plot.x_label), axes.set_ylabel(plot.y_label)]
    if 1 < len(lines) <= _MOST_LEGEND_ENTRIES:
        texts += axes.legend(lines, [curve.label for curve in plot.curves], frameon=False).get_texts()
    for text in texts:
        text.set_parse_math(False)  # a file's name may hold dollar signs
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def save_figure(figure: "Figure", path: PathLike) -> None:
    """Save a figure in the format of the path's suffix: .png, .svg or .pdf."""
    with write_errors(path):
        figure.savefig(path, format=Path(final_name(path)).suffix.lstrip(".") or "png", dpi=150)
