"""Search the weights, the floor and the iteration count for the least estimated error."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from rltv_fiji.compute.threads import map_threads
from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.auto.risk import SIGNS, RegionRisk, Terms
from rltv_fiji.restore.recipe import Recipe, Trial
from rltv_fiji.settings.deconvolve import ComputeOptions

_STRIDE = 2.5  # between the weights that are tried
_MOST_STRIDES = 5
# The error is known up to a constant, so these are shares of a trial's variance.
_WORTH_A_STRIDE = 0.01
_PRICE_OF_TERRACES = 0.06  # TV flattens gradients and clipped peaks, so it must win clearly
_AS_GOOD = 0.1
_FAR_BEHIND = 0.5
_TYPICAL_TRIALS = 7
# Both penalties dim what they smooth. The result is for measuring, so that outweighs a smaller error.
_MOST_LOSS, _PRICE_OF_LOSS = 0.015, 100.0


class Search:
    """The order of the trials, and so the choice, does not depend on the number of threads."""

    def __init__(
        self,
        regions: list[RegionRisk],
        base: Recipe,
        counts: list[int],
        where: ComputeOptions,
        monitor: Monitor,
    ) -> None:
        self._regions, self._base, self._counts = regions, base, counts
        self._solvers = [[region.problem.solver(base, where.device, 1) for _ in SIGNS] for region in regions]
        self._noise = sum(region.noise for region in regions) or 1.0
        self._light = sum(region.light for region in regions) or 1.0
        self._threads, self._monitor = where.threads, monitor
        self.noise_excess = 0.0  # the real noise variance over the modelled one; the first trial measures it
        self.trials: dict[Recipe, Trial] = {}

    def run(self, guesses: dict[str, float], floors: Collection[float]) -> Trial:
        """Return the trial that is chosen.

        `guesses` holds a likely value for each weight that is free; `floors` are the others to try.
        """
        # Every image is tried at the same weights, so that a slight change in it changes the choice slightly.
        alone = [{name: _STRIDE ** round(math.log(guess, _STRIDE))} for name, guess in guesses.items()] or [
            {}
        ]
        self._score(self._varied(self._base, alone[0]))
        for floor in floors:  # first, since under too high a floor no weight matters
            if not self._improves(self.best, floor=floor):
                break
        # Filaments and spots want smoothness, and edges want TV. Most images lean one way.
        starts = [
            self._score(self._varied(self._base, one | {"floor": self.best.recipe.floor})) for one in alone
        ]
        for name, start in zip(guesses, starts, strict=False):
            # Roughness, which is first, is refined unless it is far behind, and TV only if it leads.
            allowed = _FAR_BEHIND * start.variance if start is starts[0] else 0
            if start.error <= min(other.error for other in starts) + allowed:
                self._refine(start, name)
        return self._between_neighbours(self.best, list(guesses))

    @property
    def best(self) -> Trial:
        return min(self.trials.values(), key=lambda trial: trial.error)

    def _refine(self, start: Trial, name: str) -> None:
        """Stride up, or else down, until the error rises."""
        if self._follow(start, name, _STRIDE) is start:
            self._follow(start, name, 1 / _STRIDE)

    def _between_neighbours(self, best: Trial, names: list[str]) -> Trial:
        """Try the bottom of the parabola through the best trial and its neighbours. Take it if as good."""
        for name in (name for name in names if getattr(best.recipe, name)):
            alike = [trial for trial in self.trials.values() if trial.recipe.floor == best.recipe.floor]
            line = sorted(
                (t for t in alike if getattr(t.recipe, name)), key=lambda t: getattr(t.recipe, name)
            )
            if 0 < (at := line.index(best)) < len(line) - 1:
                shift = _vertex([trial.error for trial in line[at - 1 : at + 2]])
                between = self._score(
                    self._varied(best.recipe, {name: getattr(best.recipe, name) * _STRIDE**shift})
                )
                return between if between.error < best.error + _AS_GOOD * best.variance else best
        return best

    def _follow(self, trial: Trial, name: str, factor: float) -> Trial:
        """Multiply a weight by the factor for as long as that helps, and return the best of those trials."""
        for _ in range(_MOST_STRIDES):
            if not (better := self._improves(trial, **{name: getattr(trial.recipe, name) * factor})):
                break
            trial, gained = better, trial.error - better.error
            if gained < _WORTH_A_STRIDE * trial.variance:
                break
        return trial

    def _improves(self, trial: Trial, **changes: float) -> Trial | None:
        """Try a variant of a trial, and return it if it is better."""
        variant = self._score(self._varied(trial.recipe, changes))
        return variant if variant.error < trial.error else None

    @staticmethod
    def _varied(recipe: Recipe, changes: dict[str, float]) -> Recipe:
        """Two digits are enough, and read well in a log or a paper."""
        rounded = {name: float(f"{value:.2g}") for name, value in changes.items()}
        return replace(recipe, iterations=0, **rounded)  # type: ignore[arg-type]

    def _score(self, recipe: Recipe) -> Trial:
        if recipe in self.trials:
            return self.trials[recipe]
        rival, errors, variances = self.best if self.trials else None, list[float](), list[float]()
        # The first trial runs to its end before any error is known, since that needs the real noise.
        for terms in self._terms(recipe) if rival else list(self._terms(recipe)):
            error = terms.misfit / self.noise_excess + terms.followed_noise + terms.unseen
            if recipe.lambda_ and not recipe.roughness:
                error += _PRICE_OF_TERRACES * terms.variance
            loss = max(terms.lost_light / self._light - _MOST_LOSS, 0)
            errors.append(error / self._noise + _PRICE_OF_LOSS * loss)
            variances.append(terms.variance / self._noise)
            if rival and _hopeless(errors, rival, len(self._counts) - len(errors)):
                break
        # The count is interpolated, so that a slight change in the image changes the result slightly.
        at = int(np.argmin(errors))
        place = at + _vertex(errors[at - 1 : at + 2]) if 0 < at < len(errors) - 1 else at
        best = replace(recipe, iterations=round(np.interp(place, range(len(self._counts)), self._counts)))
        self.trials[recipe] = Trial(best, self._counts[: len(errors)], errors, variances[at])
        return self.trials[recipe]

    def _terms(self, recipe: Recipe) -> Iterator[Terms]:
        """Restore all regions side by side, and yield their sums after each count."""
        runs = [
            region.twins(solver, recipe, sign, self._counts)
            for region, solvers in zip(self._regions, self._solvers, strict=True)
            for sign, solver in zip(SIGNS, solvers, strict=True)
        ]
        for index in range(len(self._counts)):
            done = len(self.trials) + index / len(self._counts)
            self._monitor.progress(1 - math.exp(-2 * done / _TYPICAL_TRIALS), "Choosing settings")
            twins = map_threads(next, runs, self._threads)
            pairs = list(zip(self._regions, twins[::2], twins[1::2], strict=True))
            yield Terms(*np.sum([region.terms(*pair) for region, *pair in pairs], axis=0).tolist())
        if not self.noise_excess:
            excess = sum(region.noise * region.noise_excess(*pair) for region, *pair in pairs) / self._noise
            self.noise_excess = max(excess, 1.0)


def _vertex(errors: list[float]) -> float:
    """Where the parabola through three evenly spaced errors is least, in steps from the middle one."""
    lower, higher = errors[0] - errors[1], errors[2] - errors[1]
    return (lower - higher) / (2 * (lower + higher) or 1)


def _hopeless(errors: list[float], rival: Trial, remaining: int) -> bool:
    """Whether a trial cannot win any more. Momentum makes each curve ripple, so the signs must be clear."""
    if len(errors) < 9:  # TV takes some ten iterations to catch up with the noise
        return False
    oldest, earlier, latest = -np.diff(errors[-4:])
    if max(oldest, earlier, latest) < 0:
        return True
    if not latest <= earlier <= oldest:
        return False
    level = rival.errors[min(len(errors), len(rival.errors)) - 1]
    behind = errors[-1] - level > 0.2 * (level - rival.error)
    return behind and errors[-1] - remaining * max(earlier, 0) > min(rival.error, *errors)


def checkpoints(limit: int) -> list[int]:
    """Counts up to `limit`, each about 1.3 times the one before."""
    steps = math.ceil(math.log(limit) / math.log(1.3)) + 1
    return sorted({round(count) for count in np.geomspace(1, limit, steps)})
