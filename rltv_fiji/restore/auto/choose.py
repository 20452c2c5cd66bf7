"""From the user's options and one stack to a recipe: what is given stays, and the rest is chosen."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rltv_fiji.methods import METHODS
from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.auto.misfit import measure_misfit, white_noise_like
from rltv_fiji.restore.auto.regions import informative_regions, sample_of
from rltv_fiji.restore.auto.risk import RegionRisk
from rltv_fiji.restore.auto.search import Search, checkpoints
from rltv_fiji.restore.loop import Problem
from rltv_fiji.restore.noise.detector import Detector, estimate_detector
from rltv_fiji.restore.recipe import Recipe, stable_roughness
from rltv_fiji.restore.repair.correction import CorrectedStack
from rltv_fiji.restore.survey import Blocks, Survey
from rltv_fiji.restore.treatment import Treatment
from rltv_fiji.settings.deconvolve import CHOSEN, DeconvolveSettings
from rltv_fiji.volume import Pixels, Stack

_TAU_LIMIT = 500
_FLOORS = (1.0, 0.5, 0.0)
_NARROWEST_JUDGED = 8  # pixels; in less, noise cannot be told from sharpness
_CAUTIOUS = {"lambda_": 0.002, "roughness": 0.002, "floor": 0.0, "iterations": 8}
# In units of the noise. A PSF 10% too wide stays below it up to thousands of photons.
_MOST_LASTING_MISFIT = 5.0


def choose(stack: Pixels, survey: Survey, blocks: Blocks, given: Treatment, monitor: Monitor) -> Treatment:
    settings, method = given.settings, METHODS[given.settings.method]
    if survey.margins:
        stack = CorrectedStack(stack, [survey.margins])
        monitor.note("The zeros around the image count as not recorded, and stay zeros.")
    values = {name: value for name in CHOSEN if (value := getattr(settings, name)) is not None}
    recipe, free = Recipe(classic=settings.classic, **values), set(settings.left_to_choose()) - {"offset"}
    adaptive = method.adaptive and not settings.classic
    if not adaptive:
        free -= {"roughness", "floor"}
    finds_offset = "offset" not in values and not settings.classic
    choice = replace(given, recipe=recipe)
    if free or finds_offset or settings.denoise or adaptive:
        sample = sample_of(stack, blocks)
        detector = estimate_detector(sample)
        if detector.reliable:
            recipe = _with_offset(recipe, detector, settings)
        choice = replace(given, recipe=recipe, detector=detector)
        if free:
            tuning = Tuning(stack, survey, blocks, choice, given.psf.kernel, detector, settings, monitor)
            choice = method.tune(tuning, recipe, free, sample)
    if settings.stop == "auto":
        return choice
    recipe = replace(choice.recipe, momentum=False)
    if settings.iterations is None:
        limit = settings.max_iterations or _TAU_LIMIT
        recipe = replace(recipe, stop=settings.stop, tau=settings.tau, iterations=limit)
    return replace(choice, recipe=recipe)


def least_error(tuning: "Tuning", recipe: Recipe, free: set[str], sample: Stack) -> Treatment:
    return tuning.tune(recipe, free, sample)


def chi_squared_rule(tuning: "Tuning", recipe: Recipe, free: set[str], sample: Stack) -> Treatment:
    return tuning.temperature(recipe) if "temperature" in free else tuning.tune(recipe, free, sample)


def _with_offset(recipe: Recipe, detector: Detector, settings: DeconvolveSettings) -> Recipe:
    if settings.offset is not None or settings.classic:
        return recipe
    return replace(recipe, offset=float(f"{detector.offset:.6g}"))


@dataclass
class Tuning:
    stack: Pixels
    survey: Survey
    blocks: Blocks
    given: Treatment
    psf: Stack
    detector: Detector
    settings: DeconvolveSettings
    monitor: Monitor

    def temperature(self, recipe: Recipe) -> Treatment:
        from rltv_fiji.restore.auto.chi_squared import choose_temperature

        settings, recipe = self.settings, replace(recipe, iterations=recipe.iterations or self._limit)
        chosen = choose_temperature(
            self._regions[0], recipe, self.detector, self.monitor,
            denoise=settings.denoise, device=settings.device, threads=settings.threads,
        )  # fmt: skip
        return replace(self.given, recipe=replace(recipe, temperature=chosen))

    def tune(self, recipe: Recipe, free: set[str], sample: Stack) -> Treatment:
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
            return replace(self.given, recipe=recipe)
        if noise is None:
            recipe = replace(recipe, **{field: _CAUTIOUS[field] for field in free})  # type: ignore[arg-type]
            self.monitor.warn(
                f"The noise gives nothing to go on: {self.detector.reason}. "
                f"Taking cautious settings: {_spell(recipe, free)}."
            )
            return replace(self.given, recipe=recipe)
        if not self.detector.reliable:
            self.monitor.warn(
                f"Taking cautious settings, from the coarser noise alone: {self.detector.reason}."
            )
        weights = free & {"lambda_", "roughness"}
        if misfit.lasting > _MOST_LASTING_MISFIT:
            self.monitor.note(
                f"The PSF leaves a misfit {misfit.lasting:.0f} times the noise, "
                "so the settings allow for its error."
            )
            noise = replace(noise, gain=noise.gain * misfit.lasting / _MOST_LASTING_MISFIT)
            if "roughness" in weights:  # TV would explain the misfit by false terraces
                weights.discard("lambda_")
        return self._search(replace(recipe, floor=floors[0]), free, weights, floors[1:], noise)

    def _search(
        self, base: Recipe, free: set[str], weights: set[str], floors: list[float], noise: Detector
    ) -> Treatment:
        settings, regions = self.settings, self._regions
        counts = checkpoints(self._limit)
        if settings.iterations is not None:
            counts = [min(max(base.iterations, 1), 2 * self._limit)]
        risks = [
            RegionRisk(region, noise, base, lambda image: self.given.denoised(image, settings.threads))
            for region in regions
        ]
        search = Search(risks, base, counts, settings.device, settings.threads, self.monitor)
        best = search.run(
            {name: guess for name, guess in self._guesses(base, noise).items() if name in weights}, floors
        )
        recipe = replace(base, **{field: getattr(best, field) for field in free})
        self.monitor.note(
            f"Chose {_spell(recipe, free)}: the least estimated error of {len(search.trials)} trial(s) on "
            f"{len(regions)} region(s), for noise with gain {noise.gain:.3g} and offset {noise.offset:.4g}."
        )
        return replace(self.given, recipe=recipe, trials=tuple(search.trials.values()))

    @cached_property
    def _regions(self) -> list[Problem]:
        images = [self.stack[region] for region in informative_regions(self.blocks, self.psf.shape)]
        if self.detector.reliable and not self.settings.classic:
            from rltv_fiji.restore.repair.hot_pixels import repair_hot_pixels

            images = [repair_hot_pixels(image, self.detector, self.psf)[0] for image in images]
        return [Problem(image, self.given.psf, self.survey.levels) for image in images]

    @property
    def _limit(self) -> int:
        return self.settings.max_iterations or _usual_limit(self.psf) * (5 if self.settings.classic else 1)

    def _floors(self) -> list[float]:
        """Where part of the field is empty, its level is the background: anything darker would be ringing."""
        darkest = self.survey.levels.darkest
        dim, bright = np.quantile(self.blocks.means, (0.1, 0.999))
        return [1.0] if dim - darkest <= 0.05 * (bright - darkest) else list(_FLOORS)

    def _guesses(self, recipe: Recipe, noise: Detector) -> dict[str, float]:
        """Where the search begins: both weights grow with the relative noise and with the PSF's width."""
        region, psf = self._regions[0], self.psf.astype(np.float64)
        bright = float(np.quantile(region.image, 0.999))
        light = bright - region.levels.zero(recipe)
        scatter = math.sqrt(np.linalg.norm(psf) * noise.variance(bright)) / light if light > 0 else 0
        focus = psf[len(psf) // 2]
        width = max(focus.sum() / np.linalg.norm(focus), 3)  # the side of the area that it covers, in pixels
        return {
            "lambda_": float(np.clip(0.075 * scatter * width, 1e-5, 0.05)),
            "roughness": float(
                np.clip(0.0012 * scatter * width**4, 1e-5, 2 * stable_roughness(region.spacing))
            ),
        }


def _usual_limit(psf: Stack) -> int:
    """Past this, more iterations gain little for their time. A PSF that spreads its light needs more."""
    return 10 * int(np.clip(0.26 / np.linalg.norm(psf), 4, 10))


def _spell(recipe: Recipe, fields: set[str]) -> str:
    names = {name: name.rstrip("_") for name in CHOSEN if name in fields}
    return ", ".join(f"{name} {getattr(recipe, field):g}" for field, name in names.items())
