"""From the user's options and one stack to a recipe: what is given stays, and the rest is chosen."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.evidence import measure_misfit, white_noise_like
from rltv_fiji.restore.loop import Problem
from rltv_fiji.restore.margins import Bridged
from rltv_fiji.restore.noise import Detector, estimate_detector
from rltv_fiji.restore.recipe import Recipe, stable_roughness
from rltv_fiji.restore.regions import informative_regions, sample_of
from rltv_fiji.restore.risk import RegionRisk
from rltv_fiji.restore.search import Search, Trial, checkpoints
from rltv_fiji.restore.survey import Survey
from rltv_fiji.settings.deconvolve import CHOSEN, DeconvolveSettings
from rltv_fiji.volume import Pixels, Spacing, Stack

_TAU_LIMIT = 500
_FLOORS = (1.0, 0.5, 0.0)
_NARROWEST_JUDGED = 8  # pixels; in less, noise cannot be told from sharpness
_CAUTIOUS = {"tv": 0.002, "roughness": 0.002, "floor": 0.0, "iterations": 8}
# In units of the noise. A PSF 10% too wide stays below it up to thousands of photons.
_MOST_LASTING_MISFIT = 5.0


@dataclass(frozen=True)
class Choice:
    recipe: Recipe
    detector: Detector | None  # where nothing needs it
    trials: tuple[Trial, ...] = ()


def choose(
    stack: Pixels, found: Survey, psf: Stack, spacing: Spacing, settings: DeconvolveSettings, monitor: Monitor
) -> Choice:
    """`settings` holds this channel's values alone."""
    if found.exposure.margins and not settings.classic:
        stack = Bridged(stack, found.exposure.margins)
        monitor.note("The zeros around the image count as not recorded, and stay zeros.")
    given = {field: value for name, field in CHOSEN.items() if (value := getattr(settings, name)) is not None}
    recipe, free = Recipe(classic=settings.classic, **given), _free_fields(settings) - given.keys()
    finds_offset = "offset" not in given and not settings.classic
    choice = Choice(recipe, None)
    if free or finds_offset or settings.denoise or (settings.method == "auto" and not settings.classic):
        sample = sample_of(stack, found)
        detector = estimate_detector(sample)
        if detector.reliable:
            recipe = _with_offset(recipe, detector, settings)
        choice = Choice(recipe, detector)
        if free:
            tuner = _Tuner(stack, found, psf, spacing, detector, settings, monitor)
            choice = tuner.temperature(recipe) if "temperature" in free else tuner.tune(recipe, free, sample)
    if settings.stop == "auto":
        return choice
    recipe = replace(choice.recipe, momentum=False)
    if settings.iterations is None:
        limit = settings.max_iterations or _TAU_LIMIT
        recipe = replace(recipe, stop=settings.stop, tau=settings.tau, iterations=limit)
    return replace(choice, recipe=recipe)


def _with_offset(recipe: Recipe, detector: Detector, settings: DeconvolveSettings) -> Recipe:
    if settings.offset is not None or settings.classic:
        return recipe
    return replace(recipe, offset=float(f"{detector.offset:.6g}"))


def _free_fields(settings: DeconvolveSettings) -> set[str]:
    fields = {CHOSEN[name] for name in ("lambda_", "temperature") if settings.uses(name)}
    if settings.method == "auto" and not settings.classic:
        fields |= {"roughness", "floor"}
    return fields | ({"iterations"} if settings.stop == "auto" else set())


@dataclass
class _Tuner:
    stack: Pixels
    found: Survey
    psf: Stack
    spacing: Spacing
    detector: Detector
    settings: DeconvolveSettings
    monitor: Monitor

    def temperature(self, recipe: Recipe) -> Choice:
        from rltv_fiji.restore.chi_squared import choose_temperature

        settings, recipe = self.settings, replace(recipe, iterations=recipe.iterations or self._limit)
        chosen = choose_temperature(
            self._regions[0], recipe, self.detector, self.monitor,
            denoise=settings.denoise, device=settings.device, threads=settings.threads,
        )  # fmt: skip
        return Choice(replace(recipe, temperature=chosen), self.detector)

    def tune(self, recipe: Recipe, free: set[str], sample: Stack) -> Choice:
        noise, region = white_noise_like(self.detector, sample), self._regions[0]
        floors = self._floors() if "floor" in free and noise else [recipe.floor]
        plain = Recipe(offset=recipe.offset, floor=floors[-1], iterations=_usual_limit(self.psf))
        solver = region.solver(plain, self.settings.device, self.settings.threads)
        misfit = measure_misfit(region, solver, plain, noise)
        if plain.floor and "floor" in free and misfit.too_sharp:
            # Only then: on real widefield stacks, a lower floor also soaks up the error of the PSF.
            without = measure_misfit(region, solver, replace(plain, floor=0.0), noise)
            if without.last < misfit.last / 4:  # the floor was at fault, and not the PSF
                misfit, floors = without, list(_FLOORS)
        if (noise := misfit.detector) and self.detector.reliable:
            recipe = _with_offset(recipe, noise, self.settings)
        if "iterations" in free and misfit.too_sharp and min(region.image.shape[1:]) >= _NARROWEST_JUDGED:
            self.monitor.warn(
                "The image is sharper than this PSF allows, so it is returned as it is. It may be "
                "deconvolved already, clipped or have blank corners, or the PSF or the voxel size is wrong. "
                "Give a number of iterations to restore it anyway."
            )
            return Choice(recipe, self.detector)
        if noise is None:
            recipe = replace(recipe, **{field: _CAUTIOUS[field] for field in free})  # type: ignore[arg-type]
            self.monitor.warn(
                f"The noise gives nothing to go on: {self.detector.reason}. "
                f"Taking cautious settings: {_spell(recipe, free)}."
            )
            return Choice(recipe, self.detector)
        if not self.detector.reliable:
            self.monitor.warn(
                f"Taking cautious settings, from the coarser noise alone: {self.detector.reason}."
            )
        weights = free & {"tv", "roughness"}
        if misfit.lasting > _MOST_LASTING_MISFIT:
            self.monitor.note(
                f"The PSF leaves a misfit {misfit.lasting:.0f} times the noise, "
                "so the settings allow for its error."
            )
            noise = replace(noise, gain=noise.gain * misfit.lasting / _MOST_LASTING_MISFIT)
            if "roughness" in weights:  # TV would explain the misfit by false terraces
                weights.discard("tv")
        return self._search(replace(recipe, floor=floors[0]), free, weights, floors[1:], noise)

    def _search(
        self, base: Recipe, free: set[str], weights: set[str], floors: list[float], noise: Detector
    ) -> Choice:
        settings, regions = self.settings, self._regions
        counts = checkpoints(self._limit)
        if settings.iterations is not None:
            counts = [min(max(base.iterations, 1), 2 * self._limit)]
        risks = [RegionRisk(region, noise, base, self._prepared) for region in regions]
        search = Search(risks, base, counts, settings.device, settings.threads, self.monitor)
        best = search.run(
            {name: guess for name, guess in self._guesses(base, noise).items() if name in weights}, floors
        )
        recipe = replace(base, **{field: getattr(best, field) for field in free})
        self.monitor.note(
            f"Chose {_spell(recipe, free)}: the least estimated error of {len(search.trials)} trial(s) on "
            f"{len(regions)} region(s), for noise with gain {noise.gain:.3g} and offset {noise.offset:.4g}."
        )
        return Choice(recipe, self.detector, tuple(search.trials.values()))

    @cached_property
    def _regions(self) -> list[Problem]:
        images = [self.stack[region] for region in informative_regions(self.found, self.psf.shape)]
        if self.detector.reliable and not self.settings.classic:
            from rltv_fiji.restore.hot_pixels import repair_hot_pixels

            images = [repair_hot_pixels(image, self.detector, self.psf)[0] for image in images]
        return [Problem(image, self.psf, self.spacing, self.found.exposure) for image in images]

    @property
    def _limit(self) -> int:
        return self.settings.max_iterations or _usual_limit(self.psf) * (5 if self.settings.classic else 1)

    def _prepared(self, image: Stack) -> Stack:
        if not self.settings.denoise:
            return image
        from rltv_fiji.restore.denoise import denoise_stack

        return denoise_stack(image, self.detector, self.settings.threads)

    def _floors(self) -> list[float]:
        """Where part of the field is empty, its level is the background: anything darker would be ringing."""
        darkest = self.found.exposure.darkest
        dim, bright = np.quantile(self.found.means, (0.1, 0.999))
        return [1.0] if dim - darkest <= 0.05 * (bright - darkest) else list(_FLOORS)

    def _guesses(self, recipe: Recipe, noise: Detector) -> dict[str, float]:
        """Where the search begins: both weights grow with the relative noise and with the PSF's width."""
        region, psf = self._regions[0], self.psf.astype(np.float64)
        bright = float(np.quantile(region.image, 0.999))
        light = bright - region.exposure.zero(recipe)
        scatter = math.sqrt(np.linalg.norm(psf) * noise.variance(bright)) / light if light > 0 else 0
        focus = psf[len(psf) // 2]
        width = max(focus.sum() / np.linalg.norm(focus), 3)  # the side of the area that it covers, in pixels
        return {
            "tv": float(np.clip(0.075 * scatter * width, 1e-5, 0.05)),
            "roughness": float(
                np.clip(0.0012 * scatter * width**4, 1e-5, 2 * stable_roughness(region.steps_um))
            ),
        }


def _usual_limit(psf: Stack) -> int:
    """Past this, more iterations gain little for their time. A PSF that spreads its light needs more."""
    return 10 * int(np.clip(0.26 / np.linalg.norm(psf), 4, 10))


def _spell(recipe: Recipe, fields: set[str]) -> str:
    names = {field: name.rstrip("_") for name, field in CHOSEN.items() if field in fields}
    return ", ".join(f"{name} {getattr(recipe, field):g}" for field, name in names.items())
