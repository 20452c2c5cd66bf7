"""From the user's options and one stack to a recipe: what is given stays, and the rest is chosen."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.evidence import is_too_sharp, white_noise_like
from rltv_fiji.restore.loop import Problem
from rltv_fiji.restore.noise import Detector, estimate_detector
from rltv_fiji.restore.recipe import Exposure, Recipe, stable_roughness
from rltv_fiji.restore.regions import informative_regions, sample_of
from rltv_fiji.restore.risk import RegionRisk
from rltv_fiji.restore.search import Search, Trial, checkpoints
from rltv_fiji.restore.survey import Survey
from rltv_fiji.settings.deconvolve import CHOSEN, DeconvolveSettings
from rltv_fiji.volume import Pixels, Spacing, Stack

_TAU_LIMIT = 500
_CAUTIOUS = {"tv": 0.002, "roughness": 0.002, "floor": 0.0, "iterations": 8, "temperature": 0.01}


@dataclass(frozen=True)
class Choice:
    recipe: Recipe
    detector: Detector
    trials: tuple[Trial, ...] = ()


def choose(
    stack: Pixels, found: Survey, psf: Stack, spacing: Spacing, settings: DeconvolveSettings, monitor: Monitor
) -> Choice:
    """`settings` holds this channel's values alone."""
    sample = sample_of(stack, found)
    detector = estimate_detector(sample)
    given = {field: value for name, field in CHOSEN.items() if (value := getattr(settings, name)) is not None}
    recipe = Recipe(classic=settings.classic, **given)
    if "offset" not in given and detector.reliable and not settings.classic:
        recipe = replace(recipe, offset=float(f"{detector.offset:.6g}"))
    free = _free_fields(settings) - given.keys()
    trials: tuple[Trial, ...] = ()
    if free:
        problems = [
            Problem(stack[region], psf, spacing, found.exposure)
            for region in informative_regions(found, psf.shape)
        ]
        recipe, trials = _tune(problems, recipe, free, detector, sample, settings, monitor)
    if settings.stop != "auto":
        recipe = replace(recipe, momentum=False)
        if settings.iterations is None:
            limit = settings.max_iterations or _TAU_LIMIT
            recipe = replace(recipe, stop=settings.stop, tau=settings.tau, iterations=limit)
    return Choice(recipe, detector, trials)


def _free_fields(settings: DeconvolveSettings) -> set[str]:
    fields = {CHOSEN[name] for name in ("lambda_", "temperature") if settings.uses(name)}
    if settings.method == "auto" and not settings.classic:
        fields |= {"roughness", "floor"}
    return fields | ({"iterations"} if settings.stop == "auto" else set())


def _tune(
    problems: list[Problem],
    recipe: Recipe,
    free: set[str],
    detector: Detector,
    sample: Stack,
    settings: DeconvolveSettings,
    monitor: Monitor,
) -> tuple[Recipe, tuple[Trial, ...]]:
    limit = settings.max_iterations or _iteration_limit(problems[0].psf, recipe)
    device, threads = settings.device, settings.threads
    if detector.reliable and not recipe.classic:
        from rltv_fiji.restore.hot_pixels import repair_hot_pixels

        problems = [replace(p, image=repair_hot_pixels(p.image, detector)[0]) for p in problems]
    if "temperature" in free:
        from rltv_fiji.restore.chi_squared import choose_temperature

        recipe = replace(recipe, iterations=recipe.iterations or limit)
        chosen = choose_temperature(
            problems[0], recipe, detector, monitor, denoise=settings.denoise, device=device, threads=threads
        )
        return replace(recipe, temperature=chosen), ()

    noise = white_noise_like(detector, sample)
    plain = Recipe(offset=recipe.offset, iterations=_iteration_limit(problems[0].psf, Recipe()) // (2 if noise else 1))
    if "iterations" in free and is_too_sharp(problems[0], problems[0].solver(plain, device, threads), plain, noise):
        monitor.warn(
            "The image is sharper than this PSF allows, so it is returned as it is. It may be deconvolved "
            "already, or the PSF or the voxel size is wrong. Give a number of iterations to restore it anyway."
        )
        return recipe, ()
    if noise is None:
        recipe = replace(recipe, **{field: _CAUTIOUS[field] for field in free})  # type: ignore[arg-type]
        monitor.warn(
            f"The noise gives nothing to go on: {detector.reason}. Cautious settings: {_spell(recipe, free)}."
        )
        return recipe, ()
    if not detector.reliable:
        monitor.warn(f"The settings are cautious, and set by the coarser noise alone: {detector.reason}.")

    def prepare(image: Stack) -> Stack:
        if not settings.denoise:
            return image
        from rltv_fiji.restore.denoise import denoise_stack

        return denoise_stack(image, detector, threads)

    base = replace(recipe, floor=1.0) if "floor" in free else recipe
    counts = (
        checkpoints(limit) if settings.iterations is None else [min(max(recipe.iterations, 1), 2 * limit)]
    )
    search = Search(
        [RegionRisk(p, noise, base, prepare) for p in problems], base, counts, device, threads, monitor
    )
    guesses = {name: guess for name, guess in _guesses(problems[0], base, noise).items() if name in free}
    best = search.run(guesses, _lower_floors(problems[0].exposure, base) if "floor" in free else ())
    recipe = replace(recipe, **{field: getattr(best, field) for field in free})
    monitor.note(
        f"Chose {_spell(recipe, free)}: the least estimated error of {len(search.trials)} trial(s) on "
        f"{len(problems)} region(s), for noise with gain {noise.gain:.3g} and offset {noise.offset:.4g}."
    )
    return recipe, tuple(search.trials.values())


def _iteration_limit(psf: Stack, recipe: Recipe) -> int:
    """Past this, more iterations gain little for their time. A PSF that spreads its light needs more."""
    limit = int(np.clip(2.6 / np.linalg.norm(psf), 40, 100))
    return 5 * limit if recipe.classic else limit


def _lower_floors(exposure: Exposure, recipe: Recipe) -> tuple[float, ...]:
    """In a field full of haze the darkest level is no background. A faint one is not worth the trials."""
    return (0.5, 0.0) if exposure.floor(recipe) > 0.02 * (exposure.highest - exposure.darkest) else ()


def _guesses(problem: Problem, recipe: Recipe, noise: Detector) -> dict[str, float]:
    """Where the search begins: both weights grow with the relative noise and with the PSF's width."""
    psf = problem.psf.astype(np.float64)
    bright = float(np.quantile(problem.image, 0.999))
    light = bright - problem.exposure.zero(recipe)
    scatter = math.sqrt(np.linalg.norm(psf) * noise.variance(bright)) / light if light > 0 else 0
    focus = psf[len(psf) // 2]
    width = max(focus.sum() / np.linalg.norm(focus), 3)  # the side of the area that it covers, in pixels
    return {
        "tv": float(np.clip(0.075 * scatter * width, 1e-5, 0.05)),
        "roughness": float(np.clip(0.0012 * scatter * width**4, 1e-5, 2 * stable_roughness(problem.steps_um))),
    }


def _spell(recipe: Recipe, fields: set[str]) -> str:
    names = {field: name.rstrip("_") for name, field in CHOSEN.items() if field in fields}
    return ", ".join(f"{name} {getattr(recipe, field):g}" for field, name in names.items())
