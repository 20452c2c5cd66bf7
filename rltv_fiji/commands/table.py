"""The one table of commands, from which the CLI, Fiji, Python and the option reference all derive.

A command's function is `run(settings, monitor, **images) -> Outcome`, with a `Volume`, a list of them or None
for each of `settings.inputs`. Both parts are named as text so that listing the commands imports nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rltv_fiji.outcome import Outcome
    from rltv_fiji.settings.base import Settings


@dataclass(frozen=True)
class Command:
    name: str  # on the command line
    title: str  # in Fiji's menu and in macros
    summary: str
    _settings: str
    _function: str
    image: str = ""  # the key of its result, if that is an image

    @property
    def settings(self) -> type["Settings"]:
        return resolve_name(f"rltv_fiji.settings.{self._settings}")

    @property
    def python_name(self) -> str:
        return self._function.partition(":")[2]

    @property
    def function(self) -> Callable[..., "Outcome"]:
        return resolve_name(f"rltv_fiji.commands.{self._function}")


# fmt: off
COMMANDS = {command.name: command for command in (
    Command("deconvolve", "RL-TV Deconvolve", "Restore an image with a measured or a modelled PSF.",
            "deconvolve:DeconvolveSettings", "deconvolve:deconvolve", "deconvolved"),
    Command("batch", "RL-TV Batch", "Deconvolve files and folders into a folder.",
            "batch:BatchSettings", "batch:deconvolve_files"),
    Command("denoise", "RL-TV Denoise", "Remove photon noise with wavelets.",
            "noise:DenoiseSettings", "noise:denoise", "denoised"),
    Command("noise", "RL-TV Estimate Noise", "Estimate an image's S/N and its detector's gain and offset.",
            "noise:NoiseSettings", "noise:estimate_noise"),
    Command("psf model", "RL-TV Model PSF", "Compute a PSF from the optics.",
            "psf:ModelSettings", "psf:model_psf", "psf"),
    Command("psf beads", "RL-TV PSF from Beads", "Distil a PSF from stacks of beads.",
            "psf:BeadSettings", "psf:distil_psf", "psf"),
    Command("psf measure", "RL-TV Measure PSF", "Measure a PSF's widths, asymmetry and tilt.",
            "psf:MeasureSettings", "psf:measure_psf"),
    Command("simulate", "RL-TV Simulate", "Blur a known object and add photon noise.",
            "analysis:SimulateSettings", "simulate:simulate", "simulated"),
    Command("sweep", "RL-TV Sweep", "Restore an image with each of a list of λ or T values.",
            "analysis:SweepSettings", "sweep:sweep", "sweep"),
    Command("compare", "RL-TV Compare", "Show sections, profiles and histograms before and after.",
            "analysis:CompareSettings", "compare:compare"),
    Command("info", "RL-TV Image Info", "Show what was understood from a file.",
            "files:InfoSettings", "info:describe"),
)}
# fmt: on
