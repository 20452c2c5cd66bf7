"""How all stacks of one channel are restored, whatever their time point, tile or file."""

from dataclasses import dataclass, field

from rltv_fiji.methods import METHODS
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.psf import Psf
from rltv_fiji.restore.noise.detector import Detector
from rltv_fiji.restore.recipe import Recipe, Trial
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.volume import Stack


@dataclass(frozen=True)
class Treatment:
    psf: Psf
    settings: DeconvolveSettings  # as they were given, with this channel's values alone
    saturation: float | None = None  # the detector's top value, if the file states it
    recipe: Recipe = field(default_factory=Recipe)
    detector: Detector | None = None  # None where nothing needs the noise
    trials: tuple[Trial, ...] = ()  # what was tried on the way to the recipe

    @property
    def adaptive(self) -> bool:
        return METHODS[self.settings.method].adaptive and not self.settings.classic

    @property
    def gain(self) -> float | None:
        """The gain, if the noise is that of a detector, so that what is not noise can be told from it."""
        return self.recipe.gain or (self.detector.gain if self.detector and self.detector.reliable else None)

    def denoised(self, stack: Stack, threads: int | None, monitor: Monitor | None = None) -> Stack:
        """Denoise the stack, if the settings ask for that."""
        if not self.settings.denoise:
            return stack
        from rltv_fiji.restore.noise.denoise import denoise_stack

        return denoise_stack(stack, self.detector, threads, monitor)
