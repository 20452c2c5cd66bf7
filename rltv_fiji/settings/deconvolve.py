"""The options of a deconvolution."""

from typing import Annotated, Literal, Self

from pydantic import ByteSize, Field, model_validator

from rltv_fiji.settings.base import Count, ImageInput, NotNegative, Positive, Settings, option
from rltv_fiji.settings.files import IMAGE, ReadOptions
from rltv_fiji.settings.optics import OpticsOptions
from rltv_fiji.settings.work import WorkOptions

PSF = ImageInput(
    "psf", "PSF",
    "The point spread function: one for all channels, or one for each. With none, it is "
    "modelled from the optics.",
    required=False, many=True,
)  # fmt: skip
TRUTH = ImageInput("truth", "Truth", "The known object of a simulation, to measure errors against.", False)

Iterations = Annotated[int, Field(ge=0, le=100_000)]
Weights = NotNegative | tuple[NotNegative, ...] | None
Levels = float | tuple[float, ...] | None
Share = Annotated[float, Field(ge=0, le=1)]
Shares = Share | tuple[Share, ...] | None

CHOSEN = {
    "lambda_": "tv",
    "roughness": "roughness",
    "temperature": "temperature",
    "offset": "offset",
    "floor": "floor",
    "iterations": "iterations",
}
"""The options that are chosen for each channel if left out, with their names in a recipe."""
_METHODS_OF = {"lambda_": ("auto", "rltv"), "roughness": ("auto",), "temperature": ("map",)}


class MethodOptions(Settings):
    """What decides the numbers. A value left out is chosen from the image; lists give one value a channel."""

    method: Literal["auto", "rl", "rltv", "map"] = option(
        "auto", "Method",
        "auto chooses the regularisers from the image; rl is plain Richardson-Lucy, rltv adds total "
        "variation and map adds maximum entropy.",
    )  # fmt: skip
    lambda_: Weights = option(
        None,
        "Lambda",
        "Weight of total variation, typically 0.002 to 0.03. Automatic if left out.",
        name="lambda",
    )
    iterations: Iterations | tuple[Iterations, ...] | None = option(
        None, "Iterations", "Run exactly this many iterations, with no other stop. Automatic if left out."
    )
    stop: Literal["auto", "tau", "tau-minimum"] = option(
        "auto", "Stop",
        "When to stop if no count is given: auto where the estimated error is least, tau once τ is below "
        "the threshold, tau-minimum at the iterate with the least τ. The τ rules run without momentum.",
        advanced=True,
    )  # fmt: skip
    tau: Positive = option(1e-4, "Tau threshold", "The threshold of the stop 'tau'.", advanced=True)
    max_iterations: Count | None = option(
        None,
        "Most iterations",
        "The limit for a run with no fixed count. By default 500 under a τ rule, else 40 to 100 by the PSF.",
        advanced=True,
    )
    roughness: Weights = option(
        None,
        "Roughness",
        "Weight of the curvature penalty of method auto. Automatic if left out.",
        advanced=True,
    )
    temperature: Weights = option(
        None, "Temperature", "T of method map. The χ² rule chooses it if left out.", advanced=True
    )
    denoise: bool = option(False, "Denoise first", "Denoise with wavelets before restoring.", advanced=True)
    classic: bool = option(
        False, "Classic iteration",
        "The papers' iteration as printed: start from the image, no momentum, periodic edges.",
        advanced=True,
    )  # fmt: skip
    offset: Levels = option(
        None,
        "Offset",
        "The grey level that is not treated as light. Estimated from the noise if left out; 0 when classic.",
        advanced=True,
    )
    floor: Shares = option(
        None,
        "Floor",
        "The share, 0 to 1, of a stack's darkest light that is even background, above which structure is "
        "restored. Method auto chooses it; the others take 0.",
        advanced=True,
    )
    remove_background: bool = option(
        False, "Remove background", "Subtract each stack's darkest level from its result.", advanced=True
    )

    def uses(self, field: str) -> bool:
        return self.method in _METHODS_OF.get(field, (self.method,))

    @model_validator(mode="after")
    def _weights_fit_the_method(self) -> Self:
        for field, methods in _METHODS_OF.items():
            if getattr(self, field) is not None and not self.uses(field):
                raise ValueError(
                    f"The option '{field.rstrip('_')}' belongs to method {methods[-1]}, not {self.method}"
                )
        return self


class ComputeOptions(Settings):
    threads: Count | None = option(
        None, "Threads", "How many threads to use. By default, all that the process may use.", advanced=True
    )
    device: Literal["cpu", "cuda"] = option("cpu", "Device", "Where to compute.", advanced=True)
    max_memory: ByteSize | None = option(
        None,
        "Most memory",
        "The process's peak memory, such as 2GB. By default, what is free.",
        advanced=True,
    )


class DeconvolveSettings(MethodOptions, OpticsOptions, ComputeOptions, WorkOptions, ReadOptions):
    inputs = (IMAGE, PSF, TRUTH)

    channels: Count | tuple[Count, ...] | None = option(
        None, "Channels", "Restore only these channels, counted from 1; the others are copied.", advanced=True
    )
    frames: Count | tuple[Count, ...] | None = option(
        None, "Frames", "Restore and return only these time points, counted from 1.", advanced=True
    )
    keep_every: Count | None = option(
        None, "Keep every", "Also return the iterate of every Nth iteration.", advanced=True
    )
    keep: Count | None = option(
        None, "Iterates to keep", "Also return about this many iterates, evenly spaced.", advanced=True
    )
