"""The χ² rule of Boutet de Monvel et al. (2001): smooth until the residual is as large as the noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rltv_fiji.restore.noise import Detector
from rltv_fiji.volume import Stack

COLDEST, HOTTEST = 1e-4, 1.0
_FIRST, _STRIDE, _REFINEMENTS = 0.01, 4.0, 2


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


def choose_temperature(
    recorded: Stack, predict: Callable[[float], Stack], detector: Detector
) -> TemperatureChoice:
    """`predict(T)` is the PSF convolved with the estimate at T. `recorded` is the image before any denoising."""
    tried: dict[float, float] = {}

    def too_smooth(temperature: float) -> bool:
        tried[temperature] = chi_squared(recorded, predict(temperature), detector)
        return tried[temperature] > 1

    previous = current = _FIRST
    cooling = too_smooth(current)
    while (tried[current] > 1) == cooling:
        if current in (COLDEST, HOTTEST):
            # With a wrong PSF no T fits within the noise; then take the warmest that fits nearly as the best does.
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
