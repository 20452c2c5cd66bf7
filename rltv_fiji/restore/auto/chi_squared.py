"""The χ² rule of Boutet de Monvel et al. (2001): smooth until the residual is as large as the noise."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rltv_fiji.restore.auto.least_error import least_error
from rltv_fiji.restore.auto.tuning import Tuning
from rltv_fiji.restore.loop import blurred_estimates
from rltv_fiji.restore.noise.detector import Detector
from rltv_fiji.restore.recipe import Recipe
from rltv_fiji.restore.treatment import Treatment
from rltv_fiji.volume import Stack

COLDEST, HOTTEST = 1e-4, 1.0
_FIRST, _STRIDE, _REFINEMENTS = 0.01, 4.0, 2
_MOST_RUNS = 7


@dataclass(frozen=True)
class TemperatureChoice:
    temperature: float
    tried: dict[float, float]  # χ² per voxel, by rising temperature
    reached: bool  # False if χ² does not cross the voxel count between the coldest and the hottest T


def chi_squared(recorded: Stack, predicted: Stack, detector: Detector) -> float:
    """χ² per voxel, after adding to the prediction what gives it the recorded mean (the paper's eq. 5)."""
    variance = float(detector.variance(recorded.mean(dtype="f8")))
    residual = float(np.var(np.subtract(recorded, predicted, dtype=np.float32), dtype="f8"))
    return residual / variance if variance > 0 else math.inf


def chi_squared_rule(tuning: Tuning) -> Treatment:
    """Choose the temperature at which χ² equals the voxel count. With a given one, choose the count."""
    if "temperature" not in tuning.free:
        return least_error(tuning)
    treatment = tuning.treatment
    recipe = replace(treatment.recipe, iterations=treatment.recipe.iterations or tuning.limit)
    return replace(treatment, recipe=replace(recipe, temperature=_temperature(tuning, recipe)))


def _temperature(tuning: Tuning, recipe: Recipe) -> float:
    problem, detector, monitor, settings = (
        tuning.regions[0][0],
        tuning.detector,
        tuning.monitor,
        tuning.treatment.settings,
    )
    if not detector.measured:
        monitor.warn(f"The χ² rule cannot choose a temperature, since {detector.reason}; T is {_FIRST:g}.")
        return _FIRST
    start = replace(problem, image=tuning.treatment.denoised(problem.image, settings.threads))
    solver, runs = start.solver(recipe, settings.device, settings.threads), itertools.count()

    def predict(temperature: float) -> Stack:
        monitor.progress(min(next(runs) / _MOST_RUNS, 1), f"Trying T {temperature:.2g}")
        trial = replace(recipe, temperature=temperature)
        return blurred_estimates(solver, start, trial, [recipe.iterations + 1], monitor)[0]

    choice = search_temperature(problem.image, predict, detector)
    if not detector.reliable:
        monitor.warn(f"The χ² rule is a rough guide here: {detector.reason}.")
    if choice.reached:
        monitor.note(
            f"The χ² rule chose T {choice.temperature:g}: there the residual is as large as the noise."
        )
    else:
        monitor.warn(
            f"No temperature leaves a residual as large as the noise (χ² per voxel is "
            f"{choice.tried[choice.temperature]:.3g} at T {choice.temperature:g}, now used); check the PSF."
        )
    return choice.temperature


def search_temperature(
    recorded: Stack, predict: Callable[[float], Stack], detector: Detector
) -> TemperatureChoice:
    """`predict(T)` is the PSF convolved with the estimate at T. `recorded` is the image as recorded."""
    tried: dict[float, float] = {}

    def too_smooth(temperature: float) -> bool:
        tried[temperature] = chi_squared(recorded, predict(temperature), detector)
        return tried[temperature] > 1

    previous = current = _FIRST
    cooling = too_smooth(current)
    while (tried[current] > 1) == cooling:
        if current in (COLDEST, HOTTEST):
            # With a wrong PSF no T fits within the noise; take the warmest that fits about as well as any.
            limit = max(1.0, 1.01 * min(tried.values()))
            warmest = max(temperature for temperature, value in tried.items() if value <= limit)
            return TemperatureChoice(warmest, dict(sorted(tried.items())), reached=False)
        previous = current
        current = max(current / _STRIDE, COLDEST) if cooling else min(current * _STRIDE, HOTTEST)
        too_smooth(current)
    cold, hot = sorted((previous, current))
    for _ in range(_REFINEMENTS):
        middle = math.sqrt(cold * hot)
        cold, hot = (cold, middle) if too_smooth(middle) else (middle, hot)
    crossing = float(np.interp(1.0, (tried[cold], tried[hot]), (cold, hot)))
    return TemperatureChoice(float(f"{crossing:.3g}"), dict(sorted(tried.items())), reached=True)
