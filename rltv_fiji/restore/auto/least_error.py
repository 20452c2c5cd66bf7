"""Choose the weights, the floor and the count at which the estimated error is least."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rltv_fiji.restore.auto.risk import RegionRisk
from rltv_fiji.restore.auto.search import Search, checkpoints
from rltv_fiji.restore.auto.tuning import Tuning
from rltv_fiji.restore.noise.detector import Detector
from rltv_fiji.restore.step import stable_roughness, weight_scale
from rltv_fiji.restore.treatment import Treatment

_LOWER_FLOORS = (0.5, 0.0)
_WITHOUT_NOISE: dict[str, Any] = {"lambda_": 0.002, "roughness": 0.002, "floor": 0.0, "iterations": 8}
_CAUTION = 2.5  # on the weights, where the noise is not the white noise that the error estimate assumes
_EVEN_OF_PEAK, _EVEN_OF_NOISE = 0.002, 0.25  # a background counts as even within either share


def least_error(tuning: Tuning) -> Treatment:
    treatment, free, monitor, noise = tuning.treatment, tuning.free, tuning.monitor, tuning.noise
    settings, recipe, reason = treatment.settings, treatment.recipe, tuning.detector.reason
    if noise is None:
        recipe = replace(recipe, **{name: _WITHOUT_NOISE[name] for name in free})
        monitor.warn(
            f"The noise gives nothing to go on: {reason}. Taking cautious settings: {recipe.spell(free)}."
        )
        return replace(treatment, recipe=recipe)

    denoised = partial(treatment.denoised, threads=settings.threads)
    risks = [RegionRisk(*region, noise, recipe, denoised) for region in tuning.regions]
    counts = checkpoints(tuning.limit)
    if settings.iterations is not None:
        counts = [min(max(recipe.iterations, 1), 2 * tuning.limit)]
    search = Search(risks, recipe, counts, settings, monitor)
    guesses = {name: guess for name, guess in _guesses(tuning, noise).items() if name in free}
    floors = [floor for floor in _LOWER_FLOORS if floor < recipe.floor and "floor" in free]
    best = search.run(guesses, [] if _has_empty_part(tuning) else floors)
    recipe = replace(recipe, **{name: getattr(best.recipe, name) for name in free})
    monitor.note(
        f"Chose {recipe.spell(free)}: the least estimated error of {len(search.trials)} trial(s) on "
        f"{len(risks)} region(s), for noise with gain {noise.gain * search.noise_excess:.3g}."
    )
    trials = tuple(replace(trial, chosen=trial is best) for trial in search.trials.values())
    if not tuning.detector.reliable:
        recipe = recipe.scaled(guesses, _CAUTION)
        monitor.warn(f"Taking cautious settings, {recipe.spell(free)}, since {reason}.")
    return replace(treatment, recipe=recipe, trials=trials)


def _has_empty_part(tuning: Tuning) -> bool:
    """Whether the dimmest quarter of the stack is even. That level is then the background, and no haze.

    A lower floor would fit a little better even then, but only by soaking up the error of the PSF.
    """
    levels, peak = tuning.survey.levels, tuning.treatment.recipe.peak or 0
    allowed = max(_EVEN_OF_PEAK * peak, _EVEN_OF_NOISE * math.sqrt(levels.dim_variance))
    return levels.dim - levels.background <= allowed


def _guesses(tuning: Tuning, noise: Detector) -> dict[str, float]:
    """Where the search begins: both weights grow with the relative noise and with the PSF's width."""
    problem, recipe, psf = tuning.regions[0][0], tuning.treatment.recipe, tuning.treatment.psf
    bright = recipe.peak_level(problem.levels)
    light = bright - recipe.zero(problem.levels)
    scatter = math.sqrt(np.linalg.norm(psf.kernel) * noise.variance(bright)) / light if light > 0 else 0
    width, scale = max(psf.width, 3), weight_scale(recipe, psf, len(problem.image))
    roughness = np.clip(0.0012 * scatter * width**4, 1e-5, 2 * stable_roughness(problem.spacing))
    return {"roughness": scale * roughness, "lambda_": scale * np.clip(0.075 * scatter * width, 1e-5, 0.05)}
