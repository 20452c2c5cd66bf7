"""From the user's options and one stack to a recipe: what is given stays, and the rest is chosen."""

import math
from dataclasses import replace

from rltv_fiji.errors import InputError
from rltv_fiji.methods import METHODS
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.psf import Psf
from rltv_fiji.psf.select import can_narrow, narrowed
from rltv_fiji.restore.auto.aperture import fit_aperture
from rltv_fiji.restore.auto.regions import is_negative, noise_sample, typical_peak
from rltv_fiji.restore.auto.tuning import Tuning
from rltv_fiji.restore.auto.verdict import refuse_if_too_sharp, white_noise_like
from rltv_fiji.restore.levels import StackLevels
from rltv_fiji.restore.noise.detector import estimate_detector
from rltv_fiji.restore.recipe import WEIGHTS, Recipe
from rltv_fiji.restore.repair.correction import CorrectedStack
from rltv_fiji.restore.survey import Survey, with_background, without_defects
from rltv_fiji.restore.treatment import Treatment
from rltv_fiji.settings.deconvolve import CHOSEN
from rltv_fiji.volume import Pixels

_TAU_LIMIT = 500
_HAZY = 0.3  # a PSF that sections less than this has haze
_ROOM_FOR_HAZE = 0.25  # standard deviations of a voxel's noise
_SHARPEST_WEIGHTS, _SHARPEST_COUNT = 1 / 4, 2.0  # factors at a sharpness of 1; their inverses apply at -1


def choose(
    stack: Pixels, begun: Survey, given: Treatment, monitor: Monitor, *, judge: bool
) -> tuple[Treatment, Survey]:
    """Return the treatment with its recipe, and the stack's survey. `begun` is the stack's `first_look`.

    With `judge`, an image that cannot be restored is refused.
    """
    assert begun.blocks
    settings = given.settings
    values = {name: value for name in CHOSEN if (value := getattr(settings, name)) is not None}
    recipe, free = Recipe(classic=settings.classic, **values), set(settings.left_to_choose())
    if not given.adaptive:
        free -= {"roughness", "floor"}
    tuned = free & {*WEIGHTS, "floor", "iterations"}

    # 1. The noise, which gives each stack's offset and shows what is a defect.
    detector = noise = None
    if free or judge or settings.denoise or (given.adaptive and not recipe.gain):
        sample = noise_sample(CorrectedStack(stack, begun.corrections), begun.blocks)
        detector = estimate_detector(sample, dark_level=0 if is_negative(begun.blocks) else None)
        noise = white_noise_like(detector, sample)
        if "gain" in free and detector.reliable:
            recipe = replace(recipe, gain=float(f"{detector.gain:.6g}"))

    # 2. The repairs, and then the typical levels.
    treatment = replace(
        given, psf=narrowed(given.psf, recipe.aperture or 1, stack.shape), recipe=recipe, detector=detector
    )
    survey = without_defects(stack, treatment, begun)
    if "peak" in free and survey.blocks:
        recipe = replace(recipe, peak=typical_peak(survey.blocks, given.psf))
    if "floor" in free and survey.blocks and not is_negative(survey.blocks):
        recipe = replace(recipe, floor=_highest_floor(recipe, survey.levels, given.psf))
    treatment = replace(treatment, recipe=recipe)

    if detector:
        tuning = Tuning(stack, with_background(treatment, survey), treatment, tuned, detector, noise, monitor)
        # 3. The verdict. An image with a detector's noise is a recording, whatever its PSF.
        if judge and not noise:
            refuse_if_too_sharp(tuning)
        # 4. The PSF's aperture.
        if "aperture" in free and noise and settings.fit_psf == "auto" and can_narrow(given.psf):
            treatment = fit_aperture(tuning, noise)
        # 5. The weights, the floor and the count.
        if tuned:
            treatment = METHODS[settings.method].tune(replace(tuning, treatment=treatment))

    # 6. What the user asks for on top of that.
    recipe = treatment.recipe
    if settings.sharpness:
        moved = (tuned or set(settings.lockable())) & {*WEIGHTS, "iterations"}
        if not moved:
            raise InputError("These settings have no weight or count for the option 'sharpness' to move.")
        recipe = _sharpened(recipe, moved, settings.sharpness)
        monitor.note(f"A sharpness of {settings.sharpness:g} gives {recipe.spell(moved)}.")
    if settings.stop != "auto":
        recipe = replace(recipe, momentum=False)
        if settings.iterations is None:
            limit = settings.max_iterations or _TAU_LIMIT
            recipe = replace(recipe, stop=settings.stop, tau=settings.tau, iterations=limit)
    return replace(treatment, recipe=recipe), with_background(treatment, survey)


def _highest_floor(recipe: Recipe, levels: StackLevels, psf: Psf) -> float:
    """Return the floor to begin with: 1, or a little less for a PSF with haze.

    Only noise above the floor can be fitted. With the floor right at the background, those clumps of noise
    would explain a faint spot's haze in its place, and the spot would come out too dim.
    """
    room = _ROOM_FOR_HAZE * math.sqrt(levels.dim_variance) if psf.sectioning < _HAZY else 0
    light = levels.background - recipe.dark(levels)
    return round(max(1 - room / light, 0), 2) if light > 0 else 1.0


def _sharpened(recipe: Recipe, moved: set[str], sharpness: float) -> Recipe:
    """Weaken these weights and raise the count, or for a gentle result do the opposite."""
    recipe = recipe.scaled(moved - {"iterations"}, _SHARPEST_WEIGHTS**sharpness)
    if "iterations" not in moved:
        return recipe
    return replace(recipe, iterations=math.ceil(recipe.iterations * _SHARPEST_COUNT**sharpness))
