"""Show what a command returned: images, tables, plots and pictures, each in ImageJ's own kind of window."""

from collections.abc import Iterable
from itertools import count, cycle
from numbers import Real

import numpy as np

from rltv_fiji.fiji.java import Java, JavaObject, is_headless
from rltv_fiji.fiji.windows import open_images
from rltv_fiji.outcome import Outcome, Picture, Plot, Table

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_LONGEST_LEGEND = 12
_MARGIN = 0.04
_SCIENTIFIC = -4  # ImageJ's way to ask for that notation, with four decimals


def show_outcome(
    java: Java, outcome: Outcome, images: dict[str, JavaObject], name: str, beside: JavaObject = None
) -> None:
    """`images` are the outcome's, made beforehand. The first is shown last, so it is the current image."""
    plots = {f"{key}_plot": plot for key, plot in outcome.plots.items()}
    pictures = {f"{key}_picture" if key in images else key: draw for key, draw in outcome.pictures.items()}
    tables = {
        f"{key}_table" if key in images | pictures else key: rows for key, rows in outcome.tables.items()
    }
    titles = _free_titles(java, name, [*images, *tables, *plots, *pictures])
    headless = is_headless(java)
    for key, table in tables.items():
        if not headless:
            make_table(java, table).show(titles[key])
        elif not images:
            for row in [table.columns, *(row.values() for row in table)]:
                java.type("ij.IJ").log("\t".join(map(str, row)))
    if not headless:
        for key, plot in plots.items():
            make_plot(java, plot, titles[key]).show()
    others = {key: make_picture(java, draw) for key, draw in pictures.items()}
    for key, image in reversed((images | others).items()):
        image.setTitle(titles[key])
        if beside is not None and key == next(iter(images), None):
            _place_beside(java, beside)
        image.show()
    if images:
        select(java, next(iter(images.values())))


def select(java: Java, image: JavaObject) -> None:
    java.type("ij.IJ").selectWindow(int(image.getID()))


def _place_beside(java: Java, image: JavaObject) -> None:
    """Open the next window to the right of this image's, if the screen has room."""
    window = image.getWindow()
    if window is None or java.type("ij.macro.Interpreter").isBatchMode():
        return
    right, screen = int(window.getX() + window.getWidth()), java.type("ij.gui.GUI").getMaxWindowBounds(window)
    if right + window.getWidth() <= screen.getMaxX():
        java.type("ij.gui.ImageWindow").setNextLocation(right, int(window.getY()))


def make_table(java: Java, table: Table) -> JavaObject:
    results = java.type("ij.measure.ResultsTable")()
    results.setPrecision(4)
    results.showRowNumbers(False)
    for index, column in enumerate(table.columns):
        cells = [row.get(column) for row in table]
        if all(cell is None or _is_number(cell) for cell in cells):
            numbers = np.array(cells, float)
            results.setValues(column, java.array(numbers))
            smallest = np.abs(numbers[np.abs(numbers) > 0]).min(initial=1)
            if smallest < 0.1:
                results.setDecimalPlaces(index, _SCIENTIFIC if smallest < 1e-3 else 6)
            continue
        for row, cell in enumerate(cells):
            word = " ".join(str("" if cell is None else cell).split())  # a tab would begin a new column
            results.setValue(column, row, float(cell) if _is_number(cell) else word)  # type: ignore[arg-type]
    return results


def make_plot(java: Java, plot: Plot, title: str) -> JavaObject:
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


def make_picture(java: Java, draw: Picture) -> JavaObject:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(draw())
    canvas.draw()
    packed = np.asarray(canvas.buffer_rgba())[..., :3] @ np.array([1 << 16, 1 << 8, 1], np.int32)
    height, width = packed.shape
    return java.type("ij.ImagePlus")(
        "", java.type("ij.process.ColorProcessor")(width, height, java.array(packed))
    )


def _limits(values: list[float], log: bool) -> tuple[float, float]:
    """With a margin, so that a mark on the last point is not cut in half."""
    low, high = min(values, default=1.0), max(values, default=1.0)
    if log:
        factor = (high / low) ** _MARGIN if low < high else 2.0
        return low / factor, high * factor
    margin = _MARGIN * (high - low) or 1.0
    return low - margin, high + margin


def _is_number(cell: object) -> bool:
    return isinstance(cell, Real) and not isinstance(cell, bool)


def _free_titles(java: Java, name: str, keys: Iterable[str]) -> dict[str, str]:
    """One run's windows share a number. Showing a table under a title in use would replace that table."""
    taken = {str(image.getTitle()) for image in open_images(java)}
    taken |= {str(title) for title in java.type("ij.WindowManager").getNonImageTitles()} | {"Results"}
    stems = {key: "_".join(filter(None, (name, key))) for key in keys}
    endings = (f"-{number}" if number else "" for number in count())
    ending = next(ending for ending in endings if not taken & {stem + ending for stem in stems.values()})
    return {key: stem + ending for key, stem in stems.items()}
