"""When a run ends, which iterate it returns, and why."""

import math

from rltv_fiji.restore.recipe import Recipe

PATIENCE = 20  # iterations without a new least τ; τ often alternates, or pauses on its way down


class Stop:
    """Follows τ through a run."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._count = 0
        self._tau = math.inf  # of the iterate to return
        self.iteration = 0

    def observe(self, tau: float) -> None:
        self._count += 1
        if self._recipe.stop != "tau-minimum" or tau < self._tau:
            self.iteration, self._tau = self._count, tau

    @property
    def reached(self) -> bool:
        return self._rule_met or self._count >= self._recipe.iterations

    @property
    def reason(self) -> str:
        recipe = self._recipe
        if recipe.stop == "count":
            return f"it reached the count of {recipe.iterations}"
        if recipe.stop == "tau" and self._rule_met:
            return f"τ fell below {recipe.tau:g}"
        if recipe.stop == "tau":
            return f"it reached the limit of {recipe.iterations} iterations with τ still above {recipe.tau:g}"
        if self._rule_met:
            return f"τ was least there ({self._tau:.2e}), and {PATIENCE} more iterations found no lower value"
        return f"τ was least there ({self._tau:.2e}) within the limit of {recipe.iterations} iterations"

    @property
    def _rule_met(self) -> bool:
        if self._recipe.stop == "tau":
            return self._tau < self._recipe.tau
        return self._count - self.iteration >= PATIENCE
