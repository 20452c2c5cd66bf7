"""The options of a deconvolution."""

from typing import Annotated, Literal, Self

from pydantic import ByteSize, Field, model_validator

from rltv_fiji.methods import METHODS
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
ChannelWeights = NotNegative | tuple[NotNegative, ...] | None
ChannelLevels = float | tuple[float, ...] | None
Share = Annotated[float, Field(ge=0, le=1)]

CHOSEN = ("lambda_", "roughness", "temperature", "offset", "floor", "iterations")
"""The options that are chosen for each channel if left out. A recipe has fields of the same names."""


class MethodOptions(Settings):
    """What decides the numbers. A value left out is chosen from the image; lists give one value a channel."""

    method: Literal[tuple(METHODS)] = option(  # type: ignore[valid-type]
        "auto", "Method", "; ".join(f"{name} {method.summary}" for name, method in METHODS.items()) + "."
    )
    lambda_: ChannelWeights = option(
        None,
        "Lambda",
        "Weight of total variation, typically 0.002 to 0.03. Automatic if left out.",
        name="lambda",
        automatic=True,
    )
    iterations: Iterations | tuple[Iterations, ...] | None = option(
        None, "Iterations", "Run exactly this many iterations, with no other stop. Automatic if left out.",
        automatic=True,
    )  # fmt: skip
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
    roughness: ChannelWeights = option(
        None,
        "Roughness",
        "Weight of the curvature penalty of method auto. Automatic if left out.",
        automatic=True,
        advanced=True,
    )
    temperature: ChannelWeights = option(
        None, "Temperature", "T of method map. The χ² rule chooses it if left out.", advanced=True
    )
    denoise: bool = option(False, "Denoise first", "Denoise with wavelets before restoring.", advanced=True)
    classic: bool = option(
        False, "Classic iteration",
        "The papers' iteration as printed: start from the image, no momentum, periodic edges.",
        advanced=True,
    )  # fmt: skip
    offset: ChannelLevels = option(
        None,
        "Offset",
        "The grey level that is not treated as light. Estimated from the noise if left out; 0 when classic.",
        advanced=True,
    )
    floor: Share | tuple[Share, ...] | None = option(
        None,
        "Floor",
        "The share, 0 to 1, of a stack's darkest light that is even background, above which structure is "
        "restored. Method auto chooses it; the others take 0.",
        advanced=True,
    )
    remove_background: bool = option(
        False, "Remove background", "Subtract each stack's darkest level from its result.", advanced=True
    )

    def lockable(self) -> list[str]:
        """Those of `CHOSEN` that this method and stop use. Given values for all of them fix the result."""
        unused = {name for method in METHODS.values() for name in method.weights}
        unused -= set(METHODS[self.method].weights)
        return [
            name for name in CHOSEN if name not in unused and (name != "iterations" or self.stop == "auto")
        ]

    def left_to_choose(self) -> list[str]:
        return [name for name in self.lockable() if getattr(self, name) is None]

    @model_validator(mode="after")
    def _weights_fit_the_method(self) -> Self:
        owners = {weight: name for name, method in METHODS.items() for weight in method.weights}
        for weight, owner in owners.items():
            if getattr(self, weight) is not None and weight not in METHODS[self.method].weights:
                raise ValueError(
                    f"The option '{weight.rstrip('_')}' belongs to method {owner}, not {self.method}"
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

    @property
    def keeps_iterates(self) -> bool:
        return bool(self.keep or self.keep_every)
