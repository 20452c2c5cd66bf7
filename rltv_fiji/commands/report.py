"""One self-contained HTML page about a deconvolution."""

import base64
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from io import BytesIO
from threading import Lock
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from rltv_fiji.commands.methods import methods_paragraph, references
from rltv_fiji.commands.sections import draw_sections
from rltv_fiji.io.plots import draw_plot
from rltv_fiji.outcome import Curve
from rltv_fiji.psf.measure import fwhm_um
from rltv_fiji.psf.pictures import Shown, draw_projections
from rltv_fiji.psf.prepare import spell
from rltv_fiji.version import __version__
from rltv_fiji.volume import Stack

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rltv_fiji.commands.deconvolution import Deconvolution

_MOST_SHOWN = (64, 320, 320)  # voxels around the most detailed place
_DRAWING = Lock()  # matplotlib's text layout is shared among threads


def render_report(outcome: "Deconvolution") -> str:
    plan = outcome.layout.plan
    paragraph = methods_paragraph(outcome.layout, outcome.runs, outcome.psf_names, outcome.chosen_on)
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    sizes = zip("TCZYX", outcome.images["deconvolved"].shape, strict=True)
    return page.from_string(template).render(
        name=plan.image.name,
        version=__version__,
        size=", ".join(f"{axis} {size}" for axis, size in sizes if size > 1),
        warnings=outcome.warnings,
        notes=[message.text for message in outcome.messages if not message.warning],
        channels=[_channel(outcome, channel) for channel in plan.channels],
        plots={plot.title: _png(partial(draw_plot, plot)) for plot in outcome.plots.values() if plot.curves},
        methods=paragraph,
        references=references(paragraph),
        settings={"psf": ", ".join(outcome.psf_names) or "modelled from the optics"} | outcome.recorded(),
    )


def _channel(outcome: "Deconvolution", channel: int) -> dict[str, Any]:
    plan, result = outcome.layout.plan, outcome.images["deconvolved"]
    image, psf = plan.image, plan.channels[channel].psf
    frame, *centre = plan.channels[channel].busiest
    size = np.minimum(image.stack_shape, _MOST_SHOWN)
    corner = np.clip(centre - size // 2, 0, image.stack_shape - size)
    box = tuple(map(slice, corner.tolist(), (corner + size).tolist()))
    stacks = _comparable(
        image.pixels[frame, channel, *box], result.pixels[plan.frames.index(frame), channel, *box]
    )
    where = [f"time point {frame + 1}"] * (image.shape[0] > 1) + [
        f"{axis} {part.start + 1} to {part.stop}"
        for axis, part, length in zip("zyx", box, image.stack_shape, strict=True)
        if part.stop - part.start < length
    ]
    unit = "µm" if result.voxel_size_um[2] else "pixels"
    depths, middle = (np.arange(len(psf)) - len(psf) // 2) * plan.spacing[0], np.array(psf.shape) // 2
    axial = Curve("PSF", depths, psf[:, middle[1], middle[2]] / psf.max())
    flat = len(psf) == 1
    return {
        "title": ": ".join(filter(None, (f"Channel {channel + 1}", image.channels[channel].name))),
        "sections": _png(partial(draw_sections, stacks, result.voxel_size_um), dpi=130),
        "where": ", ".join(where),
        "psf": _png(partial(draw_projections, [Shown("PSF", psf, plan.spacing, unit, [axial])]), dpi=80),
        "widths": f"{spell(fwhm_um(psf, plan.spacing)[flat:])} {unit} ({'z, ' * (not flat)}y, x)",
    }


def _comparable(recorded: Stack, restored: Stack) -> dict[str, Stack]:
    """Widefield light gathers into peaks so high that on their scale the recorded image would be black."""
    (low, high), (_, restored_high) = (np.percentile(s[:, ::2], (0.1, 99.8)) for s in (recorded, restored))
    gain = int((restored_high - low) / (high - low)) if high > low else 1
    if gain < 3:
        return {"Recorded": recorded, "Deconvolved": restored}
    brightened = (recorded - np.float32(low)) * gain + np.float32(low)
    return {f"Recorded, contrast × {gain}": brightened, "Deconvolved": restored}


def _png(draw: Callable[[], "Figure"], dpi: int = 100) -> str:
    buffer = BytesIO()
    with _DRAWING:
        draw().savefig(buffer, format="png", dpi=dpi)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
