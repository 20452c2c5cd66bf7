"""Show what a command returned: images, tables, plots and pictures, each in ImageJ's own kind of window."""

import textwrap
import time
from collections.abc import Iterable
from itertools import count, cycle
from numbers import Real

import numpy as np

from rltv_fiji.fiji.bridge.java import Java, JavaObject, is_headless
from rltv_fiji.fiji.convert.windows import FIGURE, open_images
from rltv_fiji.fiji.macro.call import Call
from rltv_fiji.fiji.ui.arrange import pile_in_corner, place_beside, raise_without_focus, tuck_behind
from rltv_fiji.outcome import Outcome, Picture, Plot, Table

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_LONGEST_LEGEND = 12
_MARGIN = 0.04
_SETTLE_S = 0.3  # new windows go on trading the focus, and the last to get it becomes the current image
_WARNING_COLUMNS = 70
_SCIENTIFIC = -4  # ImageJ's way to ask for that notation, with four decimals


def show_outcome(
    call: Call, outcome: Outcome, images: dict[str, JavaObject], name: str, source: JavaObject = None
) -> None:
    """Open windows titled after `name`. The first of `images`, or else `source`, becomes current."""
    java = call.java
    plots = {f"{key}_plot": plot for key, plot in outcome.plots.items() if _has_points(plot)}
    pictures = {f"{key}_picture" if key in images else key: draw for key, draw in outcome.pictures.items()}
    tables = {f"{k}_table" if k in images | pictures else k: rows for k, rows in outcome.tables.items()}
    if call.interactive and images:
        tables = _warnings(outcome) | {key: table for key, table in tables.items() if table}
    titles = _free_titles(java, name, [*images, *tables, *plots, *pictures])
    if is_headless(java):
        for table in () if images else tables.values():
            _print(java, table)
        tables, plots = {}, {}

    # Of each kind the first matters most, so it is shown last.
    call.recording.hold()
    figures = [_make_plot(java, plot, titles[key]).show() for key, plot in reversed(plots.items())]
    for key, draw in reversed(pictures.items()):
        figures.append(show_image(_make_picture(java, draw), titles[key]))
    for key, table in reversed(tables.items()):
        _make_table(java, table).show(titles[key])
    stacks = [show_image(image, titles[key]) for key, image in reversed(images.items())]
    if call.interactive:
        lists = [java.type("ij.WindowManager").getWindow(titles[key]) for key in reversed(tables)]
        _arrange(java, lists, figures, stacks, None if source is None else source.getWindow())
    current = next(iter(images.values()), source if figures else None)
    # The source may have been closed meanwhile, or come from a script that never showed it.
    if current is not None and java.type("ij.WindowManager").getImage(int(current.getID())) is not None:
        java.type("ij.IJ").selectWindow(int(current.getID()))
    if call.interactive and "warnings" in tables:
        raise_without_focus(java.type("ij.WindowManager").getWindow(titles["warnings"]))


def show_image(image: JavaObject, title: str) -> JavaObject:
    """Show an image and return its window, which is None in a macro's batch mode."""
    image.setTitle(title)
    image.show()
    window = image.getWindow()
    if window is not None and image.getStackSize() > 1:
        window.updateSliceSelector()  # a plain stack's slider starts at 1, whatever slice is shown
    return window


def _arrange(
    java: Java,
    tables: list[JavaObject],
    figures: list[JavaObject],
    stacks: list[JavaObject],
    source: JavaObject,
) -> None:
    """Put the result beside its source and both in front, tables on the left and figures on the right."""
    tables, figures, stacks = ([w for w in windows if w is not None] for windows in (tables, figures, stacks))
    pile_in_corner(java, tables, on_right=False)
    pile_in_corner(java, figures, on_right=True)
    if stacks and source is not None:
        *others, result = stacks
        place_beside(java, result, source)
        for window in others:
            tuck_behind(window, result)
        raise_without_focus(source)
    time.sleep(_SETTLE_S)


def _warnings(outcome: Outcome) -> dict[str, Table]:
    """Warnings get a window of their own, since the Log is narrow and soon lies under the results."""
    rows = [{"Warning": row} for line in outcome.warnings for row in textwrap.wrap(line, _WARNING_COLUMNS)]
    return {"warnings": Table(rows)} if rows else {}


def _print(java: Java, table: Table) -> None:
    columns = table.columns
    for cells in [columns, *(map(row.get, columns) for row in table)]:
        java.type("ij.IJ").log("\t".join(map(_cell_text, cells)))


def _cell_text(cell: object) -> str:
    """Return a cell as one line with no tab, which would begin a new column."""
    return "" if cell is None else " ".join(str(cell).split())


def _has_points(plot: Plot) -> bool:
    return any(np.size(curve.x) for curve in plot.curves)


def _make_table(java: Java, table: Table) -> JavaObject:
    results = java.type("ij.measure.ResultsTable")()
    results.setPrecision(4)
    results.showRowNumbers(False)
    for index, column in enumerate(table.columns):
        cells = [row.get(column) for row in table]
        numbers = np.array([cell if _is_number(cell) else np.nan for cell in cells], float)
        results.setValues(column, java.array(numbers))
        smallest = np.abs(numbers[np.abs(numbers) > 0]).min(initial=1)
        if smallest < 0.1:
            results.setDecimalPlaces(index, _SCIENTIFIC if smallest < 1e-3 else 6)
        for row, cell in enumerate(cells):
            if not _is_number(cell):
                results.setValue(column, row, _cell_text(cell))
    return results


def _make_plot(java: Java, plot: Plot, title: str) -> JavaObject:
    drawing = java.type("ij.gui.Plot")(title, plot.x_label, plot.y_label)
    legend, xs, ys = [], [], []
    for curve, colour in zip(plot.curves, cycle(_COLOURS)):
        x, y = np.asarray(curve.x, float), np.asarray(curve.y, float)
        x, y = (np.where(v > 0, v, np.nan) if log else v for v, log in ((x, plot.log_x), (y, plot.log_y)))
        xs += x[np.isfinite(x)].tolist()
        ys += y[np.isfinite(y)].tolist()
        drawing.setColor(colour)
        drawing.setLineWidth(2)
        drawing.add("line", java.array(x), java.array(y))
        legend.append(" ".join(curve.label.split()))
        if curve.marked is not None:
            drawing.setColor("black", colour)
            drawing.setLineWidth(4)
            drawing.add("circle", java.array(x[[curve.marked]]), java.array(y[[curve.marked]]))
            legend.append(f"chosen: {x[curve.marked]:g}")
    drawing.setColor("black")
    drawing.setLineWidth(1)
    drawing.setAxisXLog(plot.log_x)
    drawing.setAxisYLog(plot.log_y)
    if len(legend) <= _LONGEST_LEGEND:
        drawing.addLegend("\n".join(legend))
    drawing.setLimits(*_limits(xs, plot.log_x), *_limits(ys, plot.log_y))
    return drawing


def _make_picture(java: Java, draw: Picture) -> JavaObject:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(draw())
    canvas.draw()
    packed = np.asarray(canvas.buffer_rgba())[..., :3] @ np.array([1 << 16, 1 << 8, 1], np.int32)
    height, width = packed.shape
    processor = java.type("ij.process.ColorProcessor")(width, height, java.array(packed))
    image = java.type("ij.ImagePlus")("", processor)
    image.setProperty(FIGURE, "")
    return image


def _limits(values: list[float], log: bool) -> tuple[float, float]:
    """Return the ends of an axis with a margin, so that a mark on the last point is not cut in half."""
    low, high = min(values, default=1.0), max(values, default=1.0)
    if log:
        factor = (high / low) ** _MARGIN if low < high else 2.0
        return low / factor, high * factor
    margin = _MARGIN * (high - low) or 1.0
    return low - margin, high + margin


def _is_number(cell: object) -> bool:
    return isinstance(cell, Real) and not isinstance(cell, bool)


def _free_titles(java: Java, name: str, keys: Iterable[str]) -> dict[str, str]:
    """Give one run's windows titles that share a free number. A title in use would replace its table."""
    taken = {str(image.getTitle()) for image in open_images(java)}
    taken |= {str(title) for title in java.type("ij.WindowManager").getNonImageTitles()} | {"Results"}
    stems = {key: "_".join(filter(None, (name, key))) for key in keys}
    endings = (f"-{number}" if number else "" for number in count())
    ending = next(ending for ending in endings if not taken & {stem + ending for stem in stems.values()})
    return {key: stem + ending for key, stem in stems.items()}
