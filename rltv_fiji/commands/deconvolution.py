"""The outcome of a deconvolution: the result with its τ table, plots, iterates, settings file and report."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rltv_fiji.batch.hyperstack import Run, stop_line
from rltv_fiji.batch.layout import Layout
from rltv_fiji.batch.stacks import LazyStack
from rltv_fiji.batch.stores import Iterates
from rltv_fiji.commands.tuning import tuning_plot, tuning_table
from rltv_fiji.io.regions import Gathered
from rltv_fiji.io.settings_file import settings_text
from rltv_fiji.outcome import Curve, Outcome, Plot, Table
from rltv_fiji.settings.batch import portable
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.volume import Volume

_MOST_CURVES = 24


@dataclass(repr=False, kw_only=True)
class Deconvolution(Outcome):
    layout: Layout
    runs: list[Run]  # of the channels that were restored
    psf_files: list[Path] = field(default_factory=list)  # none if a PSF was an array, or modelled
    psf_names: list[str] = field(default_factory=list)
    chosen_on: str = ""  # in a batch, the files on which its settings were chosen

    @property
    def history(self) -> Table:
        """The τ table: a row for each iteration."""
        return self.tables["tau"]

    @property
    def stop_reasons(self) -> list[str]:
        """One for each channel and time point."""
        return [stop_line(run.done) for run in self.runs]

    @property
    def stop_reason(self) -> str:
        return " ".join(dict.fromkeys(self.stop_reasons))

    def report(self) -> str:
        """One self-contained HTML page."""
        from rltv_fiji.commands.report import render_report

        return render_report(self)

    def documents(self, with_report: bool = False) -> dict[str, Callable[[], str]]:
        # A scene belongs to the input: in a batch with these settings it would leave out all other scenes.
        values = {"psf": [str(path) for path in self.psf_files] or None} | self.recorded() | {"scene": None}
        report = {"report.html": self.report} if with_report or self.layout.plan.settings.report else {}
        return {"settings.toml": partial(settings_text, values), **report}

    def recorded(self) -> dict[str, Any]:
        return portable(self.settings) if self.settings else {}


def final_settings(layout: Layout) -> DeconvolveSettings:
    """With the tiles too, so that a machine with more memory gives the same numbers."""
    settings = layout.plan.chosen_settings()
    return settings.replace(tile_size=layout.tiling.size) if layout.tiling.divided else settings


def describe(
    layout: Layout, runs: list[Run], result: Volume, iterates: Iterates | None, psfs: list[Volume]
) -> Deconvolution:
    plan = layout.plan
    runs = [run for run in runs if run.channel in plan.channels]
    files = [path for psf in psfs if (path := getattr(psf.pixels, "path", None))]
    outcome = Deconvolution(
        images={"deconvolved": result},
        tables={"tau": tau_table(runs, plan.image)},
        plots={"tau": tau_plot(runs, plan.image)},
        settings=final_settings(layout),
        layout=layout,
        runs=runs,
        psf_files=files if len(files) == len(psfs) else [],
        psf_names=[psf.name for psf in psfs],
    )
    if tuning := tuning_table(plan):
        outcome.tables["tuning"], outcome.plots["tuning"] = tuning, tuning_plot(plan)
    if iterates and runs:
        outcome.images["iterates"] = _slider([r for r in runs if r.frame == plan.frames[0]], iterates, result)
    return outcome


def tau_table(runs: list[Run], image: Volume) -> Table:
    def rows(run: Run) -> Any:
        where = _place(run, image)
        for iteration, step in enumerate(run.done.steps, 1):
            errors = {"mse": step.squared_error, "i_divergence": step.divergence}
            yield (
                where
                | {"iteration": iteration, "tau": step.tau, "fit_i_divergence": step.fit}
                | {"total_intensity": step.total, "seconds": step.seconds}
                | ({} if np.isnan(step.squared_error) else errors)
            )

    return Table(row for run in runs for row in rows(run))


def tau_plot(runs: list[Run], image: Volume) -> Plot:
    """Of a long series, evenly spaced time points."""
    frames = list(dict.fromkeys(run.frame for run in runs))
    shown = set(frames[:: max(1, -(-len(runs) // _MOST_CURVES))])
    curves = [
        Curve(
            ", ".join(f"{name} {number}" for name, number in _place(run, image).items()) or "τ",
            np.arange(1, len(run.done.steps) + 1),
            [step.tau for step in run.done.steps],
            marked=run.done.iteration - 1,
        )
        for run in runs
        if run.done.steps and run.frame in shown
    ]
    return Plot("Relative change τ", "Iteration", "τ", curves, log_y=True)


def _place(run: Run, image: Volume) -> dict[str, float]:
    places = zip(("frame", "channel"), (run.frame, run.channel), image.shape, strict=False)
    return {name: index + 1 for name, index, count in places if count > 1}


def _slider(runs: list[Run], iterates: Iterates, result: Volume) -> Volume:
    """A channel that stopped earlier shows its last iterate from then on."""
    offered = {run.channel: sorted({*run.done.kept, run.done.iteration}) for run in runs}
    stacks: dict[tuple[int, ...], LazyStack] = {}
    labels, iterations = [], []
    for slot, number in enumerate(sorted({number for own in offered.values() for number in own})):
        stacks |= {(slot, c): LazyStack(result.pixels, 0, c) for c in range(result.shape[1])}
        shown, taus = [], []
        for run in runs:
            own = max((n for n in offered[run.channel] if n <= number), default=offered[run.channel][0])
            if own != run.done.iteration:
                stacks[slot, run.channel] = LazyStack(iterates.get(own, run.channel), 0, 0)
            shown.append(own)
            taus.append(f"{run.done.steps[own - 1].tau if own else 0:.3g}")
        iterations.append(tuple(shown))
        labels.append(f"iteration {' | '.join(map(str, shown))}, τ {' | '.join(taus)}")
    pixels = Gathered((len(labels), *result.shape[1:]), stacks.__getitem__)
    return replace(
        result,
        pixels=pixels,
        frame_labels=tuple(labels),
        frame_iterations=tuple(iterations),
        frame_interval_s=None,
    )
