"""The options of a deconvolution."""

from typing import Annotated, Literal, Self

from pydantic import ByteSize, Field, model_validator

from rltv_fiji.settings.base import Count, ImageInput, NotNegative, Positive, Settings, option
from rltv_fiji.settings.files import IMAGE, ReadOptions
from rltv_fiji.settings.optics import OpticsOptions

PSF = ImageInput(
    "psf", "PSF",
    "The point spread function: one for all channels, or one for each. With none, it is modelled from the optics.",
    required=False, many=True,
)  # fmt: skip
TRUTH = ImageInput("truth", "Truth", "The known object of a simulation, to measure errors against.", False)

Iterations = Annotated[int, Field(ge=0, le=100_000)]
Weights = NotNegative | tuple[NotNegative, ...] | None
Levels = float | tuple[float, ...] | None


class MethodOptions(Settings):
    """What decides the numbers. A value left out is chosen from the image; lists give one value a channel."""

    method: Literal["auto", "rl", "rltv", "map"] = option(
        "auto", "Method",
        "auto chooses the regularisers from the image; rl is plain Richardson-Lucy, rltv adds total variation "
        "and map adds maximum entropy.",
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
    max_iterations: Count = option(
        500, "Most iterations", "The limit for a run with no fixed count.", advanced=True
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
        None, "Offset",
        "The grey level at which the detector's noise would vanish; it is not treated as light. "
        "Method auto estimates it; the other methods take 0.",
        advanced=True,
    )  # fmt: skip
    background: Levels = option(
        None, "Background",
        "The grey level of empty parts of the sample, above which structure is restored. "
        "Method auto estimates it; the other methods take the offset.",
        advanced=True,
    )  # fmt: skip
    remove_background: bool = option(
        False, "Remove background", "Subtract the background level from the result.", advanced=True
    )

    @model_validator(mode="after")
    def _weights_fit_the_method(self) -> Self:
        users = {"lambda_": ("auto", "rltv"), "roughness": ("auto",), "temperature": ("map",)}
        for field, methods in users.items():
            if getattr(self, field) is not None and self.method not in methods:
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


class DeconvolveSettings(MethodOptions, OpticsOptions, ComputeOptions, ReadOptions):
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
