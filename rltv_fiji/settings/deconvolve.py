"""The options of a deconvolution."""

from pathlib import Path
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
Aperture = Annotated[float, Field(ge=0.5, le=1)]
Share = Annotated[float, Field(ge=0, le=1)]

CHOSEN = ("lambda_", "roughness", "temperature", "offset", "gain", "floor", "peak", "aperture", "iterations")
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
        "The grey level that is not treated as light. If left out, each stack's own; 0 when classic.",
        advanced=True,
    )
    gain: ChannelWeights = option(
        None, "Gain",
        "Grey levels a photon, to find each stack's offset from its noise. Estimated if left out.",
        advanced=True, automatic=True,
    )  # fmt: skip
    peak: ChannelWeights = option(
        None, "Typical peak",
        "How far bright objects exceed the background, in grey levels. It sets the step's length.",
        advanced=True, automatic=True,
    )  # fmt: skip
    floor: Share | tuple[Share, ...] | None = option(
        None,
        "Floor",
        "The share, 0 to 1, of a stack's darkest light that is even background, above which structure is "
        "restored. Method auto chooses it; the others take 0.",
        advanced=True,
    )
    aperture: Aperture | tuple[Aperture, ...] | None = option(
        None, "Aperture in use",
        "The share of the NA that carries light in a modelled widefield PSF. Fitted if left out.",
        advanced=True, automatic=True,
    )  # fmt: skip
    fit_psf: Literal["auto", "off"] = option(
        "auto",
        "Fit the PSF",
        "Whether a modelled widefield PSF's aperture is fitted to the image.",
        advanced=True,
    )
    remove_background: bool = option(
        False, "Remove background", "Subtract each stack's darkest level from its result.", advanced=True
    )

    hot_pixels: Literal["auto", "off"] = option(
        "auto",
        "Repair hot pixels",
        "Whether method auto replaces hot and dead pixels and streaks.",
        advanced=True,
    )
    blank_margins: Literal["auto", "off"] = option(
        "auto",
        "Bridge blank margins",
        "Whether zeros around or in the image count as not recorded.",
        advanced=True,
    )

    def lockable(self) -> list[str]:
        """Those of `CHOSEN` that these settings use. With values for all, nothing is left to choose."""
        method = METHODS[self.method]
        names = {*method.weights, "iterations"} if self.stop == "auto" else {*method.weights}
        tuned = (*names, "floor") if method.adaptive else names
        # Settings that leave nothing to tune take each stack's extremes, and the whole aperture.
        if not self.classic and any(getattr(self, name) is None for name in tuned):
            names |= {"peak", "aperture"}
        names |= {"floor"} if self.classic or self.offset is not None else {"floor", "gain"}
        return [name for name in CHOSEN if name in names]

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


class ChoiceOptions(Settings):
    """What steers the automatic choice. A result's settings hold the values that they led to instead."""

    sharpness: Annotated[float, Field(ge=-1, le=1)] | None = option(
        None,
        "Sharpness",
        "From -1, gentle, to 1, sharp and noisier. It moves the automatic choice, or else the given values.",
    )
    reference: Path | None = option(
        None, "Choose on file", "Make the automatic choice on this image file, recorded alike.", advanced=True
    )
    region_start: tuple[Count, Count, Count] | None = option(
        None, "Choose from voxel",
        "Make the automatic choice on the region that begins at this Z, Y and X, counted from 1.",
        advanced=True,
    )  # fmt: skip
    region_size: tuple[Count, Count, Count] | None = option(
        None, "Choose on voxels", "That region's size in Z, Y and X. By default, to the end.", advanced=True
    )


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


class DeconvolveSettings(
    MethodOptions, ChoiceOptions, OpticsOptions, ComputeOptions, WorkOptions, ReadOptions
):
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
