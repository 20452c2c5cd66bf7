"""How all stacks of one channel are restored, whatever their time point, tile or file."""

from dataclasses import dataclass, field

from rltv_fiji.compute.geometry import Geometry, Shape
from rltv_fiji.methods import METHODS
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.psf import Psf
from rltv_fiji.restore.noise.detector import Detector
from rltv_fiji.restore.recipe import Recipe, Trial
from rltv_fiji.restore.repair.background import BackgroundRemoval
from rltv_fiji.restore.repair.correction import Correction
from rltv_fiji.restore.repair.hot_pixels import HotPixels
from rltv_fiji.restore.survey import Survey
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.volume import Stack


@dataclass(frozen=True)
class Treatment:
    psf: Psf
    settings: DeconvolveSettings  # as the user gave them, with this channel's values alone
    saturation: float | None = None  # the detector's top value, if the file states it
    recipe: Recipe = field(default_factory=Recipe)
    detector: Detector | None = None  # None where nothing needs the noise
    trials: tuple[Trial, ...] = ()  # what was tried on the way to the recipe

    def geometry(self, shape: Shape) -> Geometry:
        return Geometry(shape, self.psf.kernel, self.recipe.classic)

    def corrections(self, survey: Survey, threads: int | None) -> list[Correction]:
        settings = self.settings
        steps: list[Correction] = [survey.margins] if survey.margins else []
        adaptive = METHODS[settings.method].adaptive and not settings.classic
        if adaptive and self.recipe.iterations and self.detector:
            steps.append(HotPixels(self.detector, self.psf.kernel, threads))
        if settings.remove_background:
            steps.append(BackgroundRemoval(survey.levels.darkest))
        return steps

    def denoised(self, stack: Stack, threads: int | None, monitor: Monitor | None = None) -> Stack:
        """Denoise the stack, if the settings ask for that."""
        if not self.settings.denoise:
            return stack
        from rltv_fiji.restore.noise.denoise import denoise_stack

        return denoise_stack(stack, self.detector, threads, monitor)
