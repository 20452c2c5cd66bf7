"""Show what automatic mode tried, and why it chose as it did."""

import numpy as np

from rltv_fiji.engine.plan import Plan
from rltv_fiji.outcome import Curve, Plot, Table
from rltv_fiji.restore.recipe import Trial

_LEAST_SHOWN = 1e-3  # lifts the best trial's zero onto a logarithmic axis


def tuning_table(plan: Plan) -> Table:
    """A row for each trial. It is empty if nothing was searched."""
    return Table(
        ({"channel": channel + 1} if plan.image.shape[1] > 1 else {})
        | {"lambda": trial.recipe.lambda_, "roughness": trial.recipe.roughness, "floor": trial.recipe.floor}
        | {"iterations": trial.recipe.iterations, "excess_error": trial.error - best.error}
        | {"chosen": "yes" if trial is best else "no"}
        for channel, trial, best in _trials(plan)
    )


def tuning_plot(plan: Plan) -> Plot:
    curves = [
        Curve(
            (f"channel {channel + 1}: " if len(plan.treatments) > 1 else "")
            + f"λ {trial.recipe.lambda_:g}, roughness {trial.recipe.roughness:g}, "
            + f"floor {trial.recipe.floor:g}",
            trial.counts,
            np.subtract(trial.errors, best.error).clip(0) + _LEAST_SHOWN,
            marked=trial.errors.index(trial.error) if trial is best else None,
        )
        for channel, trial, best in _trials(plan)
    ]
    return Plot(
        "Settings tried", "Iteration", "Estimated error above the best / noise variance", curves, log_y=True
    )


def _trials(plan: Plan) -> list[tuple[int, Trial, Trial]]:
    return [
        (channel, trial, next(other for other in own.trials if other.chosen))
        for channel, own in plan.treatments.items()
        for trial in own.trials
    ]
