"""From the user's options and one stack to a recipe: what is given stays, and the rest is chosen."""

from dataclasses import dataclass, replace
from typing import Any

from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.noise import Detector, estimate_detector
from rltv_fiji.restore.recipe import Recipe
from rltv_fiji.restore.survey import Survey
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.volume import Pixels, Spacing, Stack


@dataclass(frozen=True)
class Choice:
    recipe: Recipe
    detector: Detector | None  # for denoising and for hot pixels
    trials: tuple[Any, ...] = ()


def choose(
    stack: Pixels,
    found: Survey,
    psf: Stack,
    spacing: Spacing,
    settings: DeconvolveSettings,
    monitor: Monitor,
) -> Choice:
    """`settings` holds this channel's values alone."""
    detector = estimate_detector(stack[:])
    s: Any = settings
    counted = s.iterations is not None
    recipe = Recipe(
        tv=s.lambda_ if s.lambda_ is not None else 0.005 * (s.method in ("auto", "rltv")),
        roughness=s.roughness or 0.0,
        temperature=s.temperature if s.temperature is not None else 0.01 * (s.method == "map"),
        offset=s.offset if s.offset is not None else detector.offset * (detector.reliable and not s.classic),
        floor=s.floor or 0.0,
        iterations=s.iterations if counted else 20 if s.stop == "auto" else s.max_iterations,
        classic=s.classic,
    )
    if s.stop != "auto":
        recipe = replace(recipe, stop="count" if counted else s.stop, tau=s.tau, momentum=False)
    return Choice(recipe, detector)
