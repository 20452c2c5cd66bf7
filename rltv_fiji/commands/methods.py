"""A methods paragraph for a paper, from what a run really did."""

from dataclasses import replace
from importlib.metadata import version

from rltv_fiji.batch.hyperstack import Run
from rltv_fiji.batch.layout import Layout
from rltv_fiji.psf.optics import describe, resolve_optics
from rltv_fiji.psf.prepare import spell
from rltv_fiji.version import __version__

_THESIS, _PAPER = "Laasmaa, 2009", "Boutet de Monvel et al., 2001"
_REFERENCES = {
    _PAPER: "Boutet de Monvel J, Le Calvez S, Ulfendahl M (2001). Image restoration for confocal microscopy: "
    "improving the limits of deconvolution.",
    _THESIS: "Laasmaa M (2009). The analysis of Richardson-Lucy deconvolution algorithm with application to "
    "microscope images. MSc thesis, Tallinn University of Technology.",
}
_LIBRARIES = {"cpu": ("NumPy", "Numba", "pyFFTW"), "cuda": ("NumPy", "Numba")}


def methods_paragraph(layout: Layout, runs: list[Run], psf_names: list[str], chosen_on: str) -> str:
    plan, settings = layout.plan, layout.plan.settings
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES[settings.device])
    scheme = (
        "starting from the recorded image, with periodic edges"
        if settings.classic
        else "with the estimate extended beyond the edges of the field"
        + " and with momentum" * (settings.stop == "auto")
    )
    sentences = [
        f"Images were deconvolved with rltv-fiji {__version__} ({libraries}) by the "
        f"Richardson-Lucy iteration ({_THESIS}), {scheme}."
    ]
    if plan.spacing != (1.0, 1.0, 1.0):
        flat = plan.image.stack_shape[0] == 1
        sentences.append(f"Voxels measured {spell(plan.spacing[flat:], 4)} µm ({'z, ' * (not flat)}y, x).")
    if settings.denoise:
        sentences.append(f"The images were first denoised by wavelet thresholding ({_PAPER}).")
    if psf_names:
        sentences.append(f"The point spread function (PSF) was taken from {', '.join(psf_names)}.")
    for channel in plan.channels:
        sentences += _about_channel(
            layout, channel, [run for run in runs if run.channel == channel], psf_names
        )
    if chosen_on or any(own.choice.trials for own in plan.channels.values()):
        same = f" on {chosen_on}, and applied unchanged to all images of the same optics" if chosen_on else ""
        sentences.append(f"Values that were not set beforehand were chosen automatically{same}.")
    if layout.tiling.divided:
        sentences.append(f"Each stack was processed in {len(layout.tiling.tiles)} overlapping tiles.")
    kept = (
        "Each stack's darkest level was subtracted"
        if settings.remove_background
        else "The background was kept"
    )
    return " ".join([*sentences, f"{kept}, and intensities were not rescaled."])


def references(paragraph: str) -> list[str]:
    return [reference for citation, reference in _REFERENCES.items() if citation in paragraph]


def _about_channel(layout: Layout, channel: int, runs: list[Run], psf_names: list[str]) -> list[str]:
    plan, settings, count = layout.plan, layout.plan.settings, layout.plan.image.shape[1]
    recipe, subject = (
        plan.channels[channel].choice.recipe,
        f"Channel {channel + 1}" if count > 1 else "The image",
    )
    if not recipe.iterations:
        return [f"{subject} was not iterated on."]
    penalties = {
        f"total variation (λ = {recipe.tv:g})": recipe.tv,
        f"a roughness penalty (weight {recipe.roughness:g})": recipe.roughness,
        f"maximum entropy (T = {recipe.temperature:g}; {_PAPER})": recipe.temperature,
    }
    penalty = " and ".join(name for name, weight in penalties.items() if weight) or "no regularisation"
    counts = sorted({run.done.iteration for run in runs})
    span = " to ".join(map(str, dict.fromkeys((counts[0], counts[-1]))))
    rule = {
        "tau": f" (until the relative change τ fell below {recipe.tau:g}, at most {recipe.iterations})",
        "tau-minimum": " (where the relative change τ was least)",
    }.get(recipe.stop, "")
    sentences = [
        f"{subject} was restored with {penalty} in {span} "
        f"iterations{rule}, with an offset of {recipe.offset:.4g} grey levels"
        + (f" and {recipe.floor:.0%} of the darkest light taken as even background." if recipe.floor else ".")
    ]
    if not psf_names:
        found = resolve_optics(plan.image.channels[channel], settings, channel, count)
        optics = describe(replace(found, sources={})).partition(" (from")[0]
        if settings.sample_index:
            optics += f", sample index {settings.sample_index:g} at a depth of {settings.depth_um:g} µm"
        sentences.append(f"Its point spread function was computed from diffraction theory: {optics}.")
    if hot := sum(run.done.hot for run in runs):
        sentences.append(f"{hot:,} hot pixel(s) were first replaced by the mean of their neighbours.")
    return sentences
