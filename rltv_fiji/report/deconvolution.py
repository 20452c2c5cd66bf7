"""The outcome of a deconvolution: the result with its τ table, plots, iterates, settings file and report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rltv_fiji.engine.job import Results
from rltv_fiji.engine.plan import Plan
from rltv_fiji.engine.targets import Target
from rltv_fiji.io.regions import Gathered
from rltv_fiji.io.settings_file import settings_text
from rltv_fiji.outcome import Curve, Outcome, Plot, Row, Table
from rltv_fiji.report.tuning import tuning_plot, tuning_table
from rltv_fiji.restore.stack import StackResult
from rltv_fiji.settings.batch import portable
from rltv_fiji.volume import LazyStack, Pixels, Volume

_MOST_CURVES = 24


@dataclass(repr=False, kw_only=True)
class Deconvolution(Outcome):
    plan: Plan
    results: Results  # of the channels that were restored
    psf_files: list[Path] = field(default_factory=list)  # none if a PSF was an array, or modelled

    @property
    def history(self) -> Table:
        """The τ table: a row for each iteration."""
        return self.tables["tau"]

    @property
    def stop_reasons(self) -> list[str]:
        """One for each channel and time point."""
        return [result.stop_line for result in self.results.values()]

    @property
    def stop_reason(self) -> str:
        return " ".join(dict.fromkeys(self.stop_reasons))

    @property
    def not_restored(self) -> dict[int, str]:
        """The channels, counted from 1, that the result holds as they were recorded, each with the reason."""
        return {channel + 1: reason for channel, reason in self.plan.unrestored.items()}

    def report(self) -> str:
        """One self-contained HTML page."""
        from rltv_fiji.report.page import render_page

        return render_page(self, self.plan, self.results)

    def documents(self, with_report: bool = False) -> dict[str, Callable[[], str]]:
        # A scene belongs to the input: in a batch with these settings it would leave out all other scenes.
        values = {"psf": [str(path) for path in self.psf_files] or None} | self.recorded() | {"scene": None}
        report = {"report.html": self.report} if with_report or self.plan.settings.report else {}
        return {"settings.toml": partial(settings_text, values), **report}

    def recorded(self) -> dict[str, Any]:
        return portable(self.settings) if self.settings else {}


def describe(
    plan: Plan, results: Results, pixels: Pixels, target: Target, psfs: list[Volume]
) -> Deconvolution:
    """Gather a finished job into an outcome. `pixels` are the result's, and `psfs` those that were given."""
    restored = replace(plan.blank_result(), pixels=pixels)
    results = {place: result for place, result in results.items() if place.channel in plan.treatments}
    files = [path for psf in psfs if (path := getattr(psf.pixels, "path", None))]
    outcome = Deconvolution(
        images={"deconvolved": restored},
        tables={"tau": Table(_tau_rows(results, plan.image))},
        plots={"tau": _tau_plot(results, plan)},
        settings=plan.final_settings(),
        plan=plan,
        results=results,
        psf_files=files if len(files) == len(psfs) else [],
    )
    if tuning := tuning_table(plan):
        outcome.tables["tuning"], outcome.plots["tuning"] = tuning, tuning_plot(plan)
    if plan.settings.keeps_iterates and results:
        first = {place.channel: result for place, result in results.items() if place.frame == plan.frames[0]}
        outcome.images["iterates"] = _iterate_stack(first, target, restored)
    return outcome


def _tau_rows(results: Results, image: Volume) -> Iterator[Row]:
    for place, result in results.items():
        for iteration, step in enumerate(result.steps, 1):
            row: Row = {**place.numbers(image), "iteration": iteration, "tau": step.tau}
            row |= {"fit_i_divergence": step.fit, "total_intensity": step.total, "seconds": step.seconds}
            if not np.isnan(step.squared_error):
                row |= {"mse": step.squared_error, "i_divergence": step.divergence}
            yield row


def _tau_plot(results: Results, plan: Plan) -> Plot:
    """Plot τ for each stack, or in a long series for evenly spaced time points."""
    shown = set(plan.frames[:: max(1, -(-len(results) // _MOST_CURVES))])
    curves = [
        Curve(
            ", ".join(f"{name} {number}" for name, number in place.numbers(plan.image).items()) or "τ",
            np.arange(1, len(result.steps) + 1),
            [step.tau for step in result.steps],
            marked=result.iteration - 1,
        )
        for place, result in results.items()
        if result.steps and place.frame in shown
    ]
    return Plot("Relative change τ", "Iteration", "τ", curves, log_y=True)


def _iterate_stack(results: dict[int, StackResult], target: Target, restored: Volume) -> Volume:
    """Put each channel's kept iterates along T. One that stopped earlier shows its last from then on."""
    offered = {channel: sorted({*result.kept, result.iteration}) for channel, result in results.items()}
    stacks: dict[tuple[int, ...], LazyStack] = {}
    labels, iterations = [], []
    for slot, number in enumerate(sorted({number for own in offered.values() for number in own})):
        stacks |= {
            (slot, channel): LazyStack(restored.pixels, 0, channel) for channel in range(restored.shape[1])
        }
        shown, taus = [], []
        for channel, result in results.items():
            own = max((n for n in offered[channel] if n <= number), default=offered[channel][0])
            if own != result.iteration:
                stacks[slot, channel] = LazyStack(target.iterate(own, channel), 0, 0)
            shown.append(own)
            taus.append(f"{result.steps[own - 1].tau if own else 0:.3g}")
        iterations.append(tuple(shown))
        labels.append(f"iteration {' | '.join(map(str, shown))}, τ {' | '.join(taus)}")
    return replace(
        restored,
        pixels=Gathered((len(labels), *restored.shape[1:]), stacks.__getitem__),
        frame_labels=tuple(labels),
        frame_iterations=tuple(iterations),
        frame_interval_s=None,
    )
