"""A methods paragraph for a paper, from what a run really did."""

from importlib.metadata import version

from rltv_fiji.engine.job import Results, of_channel
from rltv_fiji.engine.plan import Plan
from rltv_fiji.psf.prepare import spell
from rltv_fiji.restore.stack import StackResult, repairs_of
from rltv_fiji.version import __version__

_THESIS, _PAPER = "Laasmaa, 2009", "Boutet de Monvel et al., 2001"
_REFERENCES = {
    _PAPER: "Boutet de Monvel J, Le Calvez S, Ulfendahl M (2001). Image restoration for confocal microscopy: "
    "improving the limits of deconvolution.",
    _THESIS: "Laasmaa M (2009). The analysis of Richardson-Lucy deconvolution algorithm with application to "
    "microscope images. MSc thesis, Tallinn University of Technology.",
}
_LIBRARIES = {"cpu": ("NumPy", "Numba", "pyFFTW"), "cuda": ("NumPy", "Numba")}


def methods_paragraph(plan: Plan, results: Results) -> tuple[str, list[str]]:
    """Return the paragraph, and the references that it cites."""
    settings, treatments, chosen_on = plan.settings, plan.treatments.values(), plan.chosen_on
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES[settings.device])
    scheme = "with the estimate extended beyond the edges of the field"
    if settings.classic:
        scheme = "starting from the recorded image, with periodic edges"
    elif settings.stop == "auto":
        scheme += " and with momentum"
    sentences = [
        f"Images were deconvolved with rltv-fiji {__version__} ({libraries}) by the "
        f"Richardson-Lucy iteration ({_THESIS}), {scheme}."
    ]
    if voxel := plan.voxel_um:
        axes = "zyx" if plan.image.stack_shape[0] > 1 else "yx"
        sentences.append(f"Voxels measured {spell(voxel[-len(axes) :], 4)} µm ({', '.join(axes)}).")
    if settings.denoise:
        sentences.append(f"The images were first denoised by wavelet thresholding ({_PAPER}).")
    if names := given_psfs(plan):
        sentences.append(f"The point spread function (PSF) was taken from {names}.")
    for channel in range(plan.image.shape[1]):
        sentences += _about_channel(plan, channel, of_channel(results, channel))
    if chosen_on or any(treatment.trials for treatment in treatments):
        same = f" on {chosen_on}, and applied unchanged to all images of the same optics" if chosen_on else ""
        sentences.append(f"Values that were not set beforehand were chosen automatically{same}.")
    if plan.tiling.divided:
        sentences.append(f"Each stack was processed in {len(plan.tiling.tiles)} overlapping tiles.")
    kept = (
        "Each stack's darkest level was subtracted"
        if settings.remove_background
        else "The background was kept"
    )
    sentences.append(f"{kept}, and intensities were not rescaled.")
    cites_paper = settings.denoise or any(treatment.recipe.temperature for treatment in treatments)
    return " ".join(sentences), [
        _REFERENCES[key] for key in ((_PAPER, _THESIS) if cites_paper else (_THESIS,))
    ]


def given_psfs(plan: Plan) -> str:
    """The names of the PSFs that the user gave; empty if they were modelled."""
    origins = (treatment.psf.origin for treatment in plan.treatments.values())
    return ", ".join(dict.fromkeys(origin for origin in origins if isinstance(origin, str)))


def _about_channel(plan: Plan, channel: int, results: list[StackResult]) -> list[str]:
    subject = f"Channel {channel + 1}" if plan.image.shape[1] > 1 else "The image"
    if reason := plan.unrestored.get(channel):
        return [f"{subject} was not restored, since {reason}."]
    recipe, model = plan.treatments[channel].recipe, plan.treatments[channel].psf.origin
    offset = f"an offset of {recipe.offset or 0:.4g} grey levels"
    if recipe.offset is None and recipe.gain:
        offset = f"each stack's offset measured from its noise at a gain of {recipe.gain:.4g}"
    penalties = {
        f"total variation (λ = {recipe.lambda_:g})": recipe.lambda_,
        f"a roughness penalty (weight {recipe.roughness:g})": recipe.roughness,
        f"maximum entropy (T = {recipe.temperature:g}; {_PAPER})": recipe.temperature,
    }
    penalty = " and ".join(name for name, weight in penalties.items() if weight) or "no regularisation"
    counts = sorted({result.iteration for result in results})
    span = " to ".join(map(str, dict.fromkeys((counts[0], counts[-1]))))
    rule = {
        "tau": f" (until the relative change τ fell below {recipe.tau:g}, at most {recipe.iterations})",
        "tau-minimum": " (where the relative change τ was least)",
    }.get(recipe.stop, "")
    sentences = [
        f"{subject} was restored with {penalty} in {span} "
        f"iterations{rule}, with {offset}"
        + (f" and {recipe.floor:.0%} of the darkest light taken as even background." if recipe.floor else ".")
    ]
    if not isinstance(model, str):
        sentences.append(
            f"Its point spread function was computed from diffraction theory: {model.describe()}."
        )
    return sentences + repairs_of(results)
