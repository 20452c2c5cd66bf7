"""Restore one stack with each of a list of λ or T values, to choose among them."""

import numpy as np

from rltv_fiji.commands.deconvolve import deconvolve_with
from rltv_fiji.commands.measures import errors, pick_stack, quality
from rltv_fiji.commands.simulate import blur
from rltv_fiji.engine.memory import free_bytes
from rltv_fiji.engine.stacks import PsfCache
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Curve, Outcome, Plot, Row, Table
from rltv_fiji.psf.select import psfs_for
from rltv_fiji.restore.auto.chi_squared import chi_squared
from rltv_fiji.restore.noise.detector import estimate_detector
from rltv_fiji.settings.analysis import SweepSettings
from rltv_fiji.settings.deconvolve import ComputeOptions, DeconvolveSettings
from rltv_fiji.volume import Volume

_LAMBDAS = (0.0, 0.001, 0.003, 0.01, 0.03, 0.1)
_TITLES = {"tau": "τ", "chi2": "χ² per voxel", "mse": "MSE", "i_divergence": "I-divergence", "q2": "Q₂"}


def sweep(
    settings: SweepSettings, monitor: Monitor, image: Volume, psf: list[Volume], truth: Volume | None = None
) -> Outcome:
    """Return the results as the frames of one image, with their measures; `truth` adds the errors."""
    by_lambda = settings.temperature is None
    method, name, symbol = ("rltv", "lambda", "λ") if by_lambda else ("map", "temperature", "T")
    given = settings.lambda_ if by_lambda else settings.temperature
    values = np.unique(_LAMBDAS if given is None else given).tolist()
    recorded, channel = pick_stack(image, settings), settings.channel - 1
    known = pick_stack(truth, settings, image) if truth else None
    needed = 4 * recorded.size * len(values)
    if needed > min(settings.max_memory or np.inf, free_bytes()) / 2:
        raise InputError(
            f"The sweep's results would take {needed / 1e9:.2g} GB, over half of the memory that it may use; "
            "crop the image or give fewer values."
        )
    psfs = psfs_for(image, psf, settings, [channel], monitor)
    if not psfs:
        raise InputError(f"Channel {channel + 1} is transmitted light; choose a fluorescent channel.")
    kernel, voxel = psfs[channel].kernel, psfs[channel].voxel_um or image.voxel_size_um
    detector = estimate_detector(recorded)
    if not detector.reliable:
        monitor.warn(f"χ² cannot be trusted: {detector.reason}.")

    stack, cache = Volume.from_array(recorded, voxel_size_um=voxel), PsfCache([])
    cache.remember(stack, {0: psfs[channel]}, [])
    inputs = stack, cache, None if known is None else Volume.from_array(known)
    fixed = settings.model_dump(include={"iterations", "denoise", "classic", *ComputeOptions.model_fields})
    first_error = np.nan if known is None else errors(recorded, recorded, known)["mse"]
    results = np.empty((len(values), 1, *recorded.shape), np.float32)
    rows, histories = list[Row](), list[Row]()
    for index, value in enumerate(values):
        part = monitor.part(index / len(values), (index + 1) / len(values), f"{symbol} {value:g}")
        own = DeconvolveSettings.build(fixed | {"method": method, name: value})
        run = deconvolve_with(own, part.silenced(), *inputs)  # each run would log the same
        results[index, 0] = run.image
        history = [{name: value} | _measures(row, first_error) for row in run.history]
        fit = blur(results[index, 0], kernel, "wrap" if settings.classic else "edge")
        fit *= 1 if settings.classic else psfs[channel].light  # χ² ignores the constant that this shifts
        rows.append(history[-1] | {"chi2": chi_squared(recorded, fit, detector)})
        histories += history

    table, steps = Table(rows), Table(histories)
    if known is not None:
        monitor.note(f"The least error is at {symbol} {values[table['mse'].argmin()]:g}.")
    labels = tuple(f"{name} {value:g}" for value in values)
    axes = "TZYX" if len(recorded) > 1 else "TYX"
    result = Volume(results, voxel, (image.channels[channel],), image.name, axes, frame_labels=labels)
    plots = _plots(table, steps, name, symbol)
    return Outcome({"sweep": result}, {"sweep": table, "history": steps}, plots, settings=settings)


def _measures(row: Row, first_error: float) -> Row:
    kept: Row = {name: row[name] for name in ("iteration", "tau", "mse", "i_divergence") if name in row}
    return kept | {"q2": float(quality(row["mse"], first_error))} if "mse" in row else kept


def _plots(table: Table, steps: Table, name: str, symbol: str) -> dict[str, Plot]:
    """τ and the errors against the iteration, and χ² and Q₂ against the swept value."""
    values, plots = table[name], {}
    for column in (column for column in _TITLES if column in table.columns):
        title = _TITLES[column]
        if column in ("chi2", "q2"):
            best = np.argmax(table["q2"]) if column == "q2" else np.argmin(abs(table["chi2"] - 1))
            curve = Curve(title, values, table[column], marked=int(best))
            heading = f"{title} after the last iteration"
            plots[column] = Plot(heading, symbol, title, [curve], log_x=bool(values[0]))
        else:
            runs = zip(values, steps[column].reshape(len(values), -1), strict=True)
            curves = [Curve(f"{symbol} = {value:g}", np.arange(1, len(run) + 1), run) for value, run in runs]
            plots[column] = Plot(title, "Iteration", title, curves, log_y=True)
    return plots
