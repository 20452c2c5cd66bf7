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

from rltv_fiji.engine.job import Results
from rltv_fiji.engine.plan import Plan
from rltv_fiji.io.plots import draw_plot
from rltv_fiji.outcome import Curve, Outcome
from rltv_fiji.psf.measure import fwhm_um
from rltv_fiji.psf.pictures import Shown, draw_projections
from rltv_fiji.psf.prepare import spell
from rltv_fiji.report.paragraph import given_psfs, methods_paragraph
from rltv_fiji.report.sections import draw_sections
from rltv_fiji.version import __version__
from rltv_fiji.volume import Stack, Volume

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHOWN = (64, 320, 320)  # voxels around the most detailed place
_DRAWING = Lock()  # matplotlib's text layout is shared among threads


def render_page(outcome: Outcome, plan: Plan, results: Results) -> str:
    paragraph, references = methods_paragraph(plan, results)
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    sizes = zip("TCZYX", outcome.images["deconvolved"].shape, strict=True)
    return page.from_string(template).render(
        name=plan.image.name,
        version=__version__,
        size=", ".join(f"{axis} {size}" for axis, size in sizes if size > 1),
        warnings=outcome.warnings,
        notes=[message.text for message in outcome.messages if not message.warning],
        channels=[_channel(plan, outcome.images["deconvolved"], channel) for channel in plan.treatments],
        plots={plot.title: _png(partial(draw_plot, plot)) for plot in outcome.plots.values() if plot.curves},
        methods=paragraph,
        references=references,
        settings={"psf": given_psfs(plan) or "modelled from the optics", **(outcome.recorded() or {})},
    )


def _channel(plan: Plan, result: Volume, channel: int) -> dict[str, Any]:
    """The pictures and captions of one channel's part of the page."""
    image, psf, spacing = (
        plan.image,
        plan.treatments[channel].psf.kernel,
        plan.treatments[channel].psf.proportions,
    )
    frame, *centre = plan.busiest[channel]
    size = np.minimum(image.stack_shape, _MOST_SHOWN)
    corner = np.clip(centre - size // 2, 0, image.stack_shape - size)
    box = tuple(map(slice, corner.tolist(), (corner + size).tolist()))
    stacks = _comparable(
        image.pixels[frame, channel, *box], result.pixels[plan.frames.index(frame), channel, *box]
    )
    where = [f"time point {frame + 1}"] if image.shape[0] > 1 else []
    where += [
        f"{axis} {part.start + 1} to {part.stop}"
        for axis, part, length in zip("zyx", box, image.stack_shape, strict=True)
        if part.stop - part.start < length
    ]
    unit = "µm" if result.voxel_size_um[2] else "pixels"
    depths, middle = (np.arange(len(psf)) - len(psf) // 2) * spacing[0], np.array(psf.shape) // 2
    axial = Curve("PSF", depths, psf[:, middle[1], middle[2]] / psf.max())
    axes = "zyx" if len(psf) > 1 else "yx"
    return {
        "title": ": ".join(filter(None, (f"Channel {channel + 1}", image.channels[channel].name))),
        "sections": _png(partial(draw_sections, stacks, result.voxel_size_um), dpi=130),
        "where": ", ".join(where),
        "psf": _png(partial(draw_projections, [Shown("PSF", psf, spacing, unit, [axial])]), dpi=80),
        "widths": f"{spell(fwhm_um(psf, spacing)[-len(axes) :])} {unit} ({', '.join(axes)})",
    }


def _comparable(recorded: Stack, restored: Stack) -> dict[str, Stack]:
    """Title both stacks, and raise the recorded one's contrast if the restored peaks would leave it black."""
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
