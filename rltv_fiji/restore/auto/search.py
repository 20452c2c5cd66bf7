"""Search the weights, the floor and the iteration count for the least estimated error."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from rltv_fiji.compute.threads import map_threads
from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.auto.risk import SIGNS, RegionRisk
from rltv_fiji.restore.recipe import Recipe, Trial

_STRIDE = 2.5  # between the weights that are tried
_MOST_STRIDES = 4
_TYPICAL_TRIALS = 7
# Both penalties dim what they smooth. The result is for measuring, so that outweighs a smaller error.
_MOST_LOSS, _PRICE_OF_LOSS = 0.02, 100.0


class Search:
    """The order of the trials, and so the choice, does not depend on the number of threads."""

    def __init__(
        self,
        regions: list[RegionRisk],
        base: Recipe,
        counts: list[int],
        device: str,
        threads: int | None,
        monitor: Monitor,
    ) -> None:
        self._runs = [
            (region, sign, region.problem.solver(base, device, 1)) for region in regions for sign in SIGNS
        ]
        self._noise = len(SIGNS) * sum(region.noise for region in regions) or 1.0
        self._light = len(SIGNS) * sum(region.light for region in regions) or 1.0
        self._base, self._counts, self._threads, self._monitor = base, counts, threads, monitor
        self.trials: dict[Recipe, Trial] = {}

    def run(self, guesses: dict[str, float], floors: Collection[float]) -> Recipe:
        """`guesses` holds a likely value for each weight that is free; `floors` are the others to try."""
        self._try_alone(guesses)
        for floor in floors:  # first, since under too high a floor no weight matters
            if not self._improves(floor=floor):
                break
            self._base = replace(self._base, floor=floor)
        self._try_alone(guesses)
        for weaker in (_STRIDE**2, _STRIDE**4):  # too strong a weight has no slope to follow back
            if self.best.loses_light:
                self._try_alone({name: guess / weaker for name, guess in guesses.items()})
        if guesses:
            # Edges want TV, and filaments and spots want smoothness. Most images lean one way.
            main = next(name for name in guesses if getattr(self.best.recipe, name))
            self._refine(main)
            for other in guesses.keys() - {main}:
                if self._improves(
                    **{main: 0.7 * getattr(self.best.recipe, main), other: 0.7 * guesses[other]}
                ):
                    self._follow(other, _STRIDE)
        return self.best.recipe

    @property
    def best(self) -> Trial:
        return min(self.trials.values(), key=lambda trial: trial.error)

    def _try_alone(self, guesses: dict[str, float]) -> None:
        for changes in [{name: guess} for name, guess in guesses.items()] or [{}]:
            self._score(self._varied(self._base, changes))

    def _refine(self, name: str) -> None:
        """Stride until the error rises, then try the bottom of the parabola through the last three."""
        if not self._follow(name, _STRIDE):
            self._follow(name, 1 / _STRIDE)
        middle = self.best
        weight = getattr(middle.recipe, name)
        alike = [trial for trial in self.trials.values() if trial.recipe.floor == middle.recipe.floor]
        line = sorted((getattr(t.recipe, name), t.error) for t in alike if getattr(t.recipe, name))
        at = line.index((weight, middle.error))
        if 0 < at < len(line) - 1:
            lower, higher = line[at - 1][1] - middle.error, line[at + 1][1] - middle.error
            shift = (lower - higher) / (2 * (lower + higher) or 1)
            if abs(shift) > 0.2:
                self._improves(**{name: weight * _STRIDE**shift})

    def _follow(self, name: str, factor: float) -> bool:
        for strides in range(_MOST_STRIDES):
            if not self._improves(**{name: getattr(self.best.recipe, name) * factor}):
                return strides > 0
        return True

    def _improves(self, **changes: float) -> bool:
        before = self.best
        return self._score(self._varied(before.recipe, changes)).error < before.error

    @staticmethod
    def _varied(recipe: Recipe, changes: dict[str, float]) -> Recipe:
        """Two digits are enough, and read well in a log or a paper."""
        rounded = {name: float(f"{value:.2g}") for name, value in changes.items()}
        return replace(recipe, iterations=0, **rounded)  # type: ignore[arg-type]

    def _score(self, recipe: Recipe) -> Trial:
        if recipe in self.trials:
            return self.trials[recipe]
        runs = [region.errors(solver, recipe, sign, self._counts) for region, sign, solver in self._runs]
        rival = self.best if self.trials else None
        errors: list[float] = []
        losses: list[float] = []
        for index in range(len(self._counts)):
            done = len(self.trials) + index / len(self._counts)
            self._monitor.progress(1 - math.exp(-2 * done / _TYPICAL_TRIALS), "Choosing settings")
            error, lost = np.sum(map_threads(next, runs, self._threads), axis=0).tolist()
            losses.append(max(lost / self._light - _MOST_LOSS, 0))
            errors.append(error / self._noise + _PRICE_OF_LOSS * losses[-1])
            if _hopeless(errors, rival, len(self._counts) - len(errors)):
                break
        counts, best = self._counts[: len(errors)], int(np.argmin(errors))
        self.trials[recipe] = Trial(
            replace(recipe, iterations=counts[best]), counts, errors, losses[best] > 0
        )
        return self.trials[recipe]


def _hopeless(errors: list[float], rival: Trial | None, remaining: int) -> bool:
    """Momentum makes every curve ripple, so a trial is dropped only on clear evidence."""
    if len(errors) < 4:
        return False
    oldest, earlier, latest = -np.diff(errors[-4:])
    if max(oldest, earlier, latest) < 0:
        return True
    if rival is None or not latest <= earlier <= oldest:
        return False
    level = rival.errors[min(len(errors), len(rival.errors)) - 1]
    behind = errors[-1] - level > 0.2 * (level - rival.error)
    return behind and errors[-1] - remaining * max(earlier, 0) > min(rival.error, *errors)


def checkpoints(limit: int) -> list[int]:
    """Counts up to `limit`, each about 1.3 times the one before."""
    steps = math.ceil(math.log(limit) / math.log(1.3)) + 1
    return sorted({round(count) for count in np.geomspace(1, limit, steps)})
