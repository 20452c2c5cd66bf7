"""Deconvolve a volume, and give back the result with its τ table, plots and iterates."""

from dataclasses import dataclass, field, replace

import numpy as np

from rltv_fiji.batch.hyperstack import Run, run_plan
from rltv_fiji.batch.plan import Plan, make_plan
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Curve, Outcome, Plot, Table
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.volume import Volume


@dataclass(repr=False)
class Deconvolution(Outcome):
    stop_reasons: list[str] = field(default_factory=list)  # one for each channel and time point

    @property
    def history(self) -> Table:
        """The τ table: a row for each iteration."""
        return self.tables["tau"]

    @property
    def stop_reason(self) -> str:
        return " ".join(dict.fromkeys(self.stop_reasons))


def deconvolve(
    settings: DeconvolveSettings,
    monitor: Monitor,
    image: Volume,
    psf: list[Volume],
    truth: Volume | None = None,
) -> Deconvolution:
    if truth and truth.shape != image.shape:
        raise InputError(f"The truth's shape {truth.shape} is not the image's {image.shape} (T, C, Z, Y, X).")
    plan = make_plan(image, psf, settings, monitor.part(0, 0.25))
    blank = plan.blank_result()
    result = replace(blank, pixels=np.empty(blank.shape, np.float32))
    runs = run_plan(plan, result.pixels, truth, monitor.part(0.25, 1))
    outcome = Deconvolution(
        images={"deconvolved": result},
        tables={"tau": tau_table(runs, image)},
        plots={"tau": tau_plot(runs, image)},
        settings=plan.chosen_settings(),
        stop_reasons=[f"Stopped at iteration {run.iteration}: {run.reason}." for run in runs],
    )
    if any(run.iterates for run in runs):
        outcome.images["iterates"] = _iterates(plan, runs, result)
    return outcome


def tau_table(runs: list[Run], image: Volume) -> Table:
    rows = []
    for run in runs:
        where = _place(run, image)
        for iteration, step in enumerate(run.steps, 1):
            errors = {"mse": step.squared_error, "i_divergence": step.divergence}
            rows.append(
                where
                | {"iteration": iteration, "tau": step.tau, "fit_i_divergence": step.fit}
                | {"total_intensity": step.total, "seconds": step.seconds}
                | ({} if np.isnan(step.squared_error) else errors)
            )
    return Table(rows)


def tau_plot(runs: list[Run], image: Volume) -> Plot:
    curves = [
        Curve(
            ", ".join(f"{name} {number}" for name, number in _place(run, image).items()) or "τ",
            np.arange(1, len(run.steps) + 1),
            [step.tau for step in run.steps],
            marked=run.iteration - 1,
        )
        for run in runs
        if run.steps
    ]
    return Plot("Relative change τ", "Iteration", "τ", curves, log_y=True)


def _place(run: Run, image: Volume) -> dict[str, float]:
    places = zip(("frame", "channel"), (run.frame, run.channel), image.shape, strict=False)
    return {name: index + 1 for name, index, count in places if count > 1}


def _iterates(plan: Plan, runs: list[Run], result: Volume) -> Volume:
    """Those of the first time point. A channel that stopped earlier shows its last iterate from then on."""
    runs = [run for run in runs if run.frame == plan.frames[0]]
    numbers = sorted({number for run in runs for number in run.iterates})
    pixels = np.repeat(result.pixels[:1], len(numbers), axis=0)
    labels = []
    for slot, number in enumerate(numbers):
        shown = [max((n for n in run.iterates if n <= number), default=min(run.iterates)) for run in runs]
        for run, own in zip(runs, shown, strict=True):
            pixels[slot, run.channel] = run.iterates[own]
        taus = [f"{run.steps[own - 1].tau if own else 0:.3g}" for run, own in zip(runs, shown, strict=True)]
        labels.append(f"iteration {'/'.join(map(str, shown))}, τ {'/'.join(taus)}")
    return replace(result, pixels=pixels, frame_labels=tuple(labels), frame_interval_s=None)
