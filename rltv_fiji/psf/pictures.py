"""Pictures of a PSF, and of the beads that it came from."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rltv_fiji.outcome import Curve, Row
from rltv_fiji.volume import Spacing, Stack

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_USED, _DROPPED = "#3ddc97", "#ff8c42"  # told apart by shape too


class Shown(NamedTuple):
    """One row of the picture: the part of a kernel to draw, its scale, and its axial profiles."""

    title: str
    psf: Stack
    voxel: Spacing
    unit: str
    axial: Sequence[Curve]


class BeadMap(NamedTuple):
    title: str
    projection: Stack
    rows: Sequence[Row]  # of the table of beads


def draw_projections(psfs: Sequence[Shown]) -> "Figure":
    """For each PSF, its XY, XZ and YZ maximum projections and its axial profile."""
    from matplotlib.colors import PowerNorm
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.2 * len(psfs)), layout="constrained")
    for shown, row in zip(psfs, figure.subfigures(len(psfs), 1, squeeze=False)[:, 0], strict=True):
        row.suptitle(f"{shown.title} (maximum projections, square-root scale)", parse_math=False)
        panels = row.subplots(1, 4)
        halves = np.multiply(shown.psf.shape, shown.voxel) / 2
        for panel, (along, up, across) in zip(panels, ((0, 1, 2), (1, 0, 2), (2, 0, 1)), strict=False):
            extent = (-halves[across], halves[across], halves[up], -halves[up])
            panel.imshow(shown.psf.max(axis=along), "magma", PowerNorm(0.5, 0), extent=extent)
            panel.set_title("ZYX"[across] + "ZYX"[up])
            panel.set(xlabel=f"{'zyx'[across]} ({shown.unit})", ylabel=f"{'zyx'[up]} ({shown.unit})")
        for curve, style in zip(shown.axial, ("-", "--"), strict=False):
            panels[3].plot(curve.x, curve.y, style, label=curve.label)
        panels[3].set(title="Axial profile", xlabel=f"z ({shown.unit})", ylabel="intensity / peak")
        panels[3].legend(frameon=False, handlelength=1, fontsize="small", loc="upper right")
    return figure


def draw_beads(maps: Sequence[BeadMap]) -> "Figure":
    """Each stack from above, with the used beads circled and the others boxed beside their reason."""
    from matplotlib.colors import PowerNorm
    from matplotlib.figure import Figure

    columns = int(np.ceil(np.sqrt(len(maps))))
    rows = int(np.ceil(len(maps) / columns))
    side = min(8.0, 32 / columns)
    figure = Figure(figsize=(side * columns, side * rows), layout="constrained")
    for index, (title, projection, beads) in enumerate(maps):
        panel = figure.add_subplot(rows, columns, index + 1)
        panel.imshow(projection, "gray", PowerNorm(0.5))
        used = sum(bead["used"] for bead in beads)
        panel.set_title(f"{title}: {used} of {len(beads)} beads used (circles)", parse_math=False)
        panel.set(xlabel="x (pixels)", ylabel="y (pixels)")
        for bead in beads:
            colour, marker = (_USED, "o") if bead["used"] else (_DROPPED, "s")
            where = (bead["x_px"], bead["y_px"])
            panel.plot(*where, marker, ms=16, mfc="none", mec=colour, scalex=False, scaley=False)
            inwards = -1 if where[0] > 0.7 * projection.shape[1] else 1
            panel.annotate(
                f"{bead['bead']} {bead['reason']}", where, (13 * inwards, 9), textcoords="offset points",
                color=colour, size=8, ha="left" if inwards > 0 else "right", va="center", in_layout=False,
            )  # fmt: skip
    return figure
