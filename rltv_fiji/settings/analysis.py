"""Options of the commands that simulate an image, try a list of settings, and compare results."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from rltv_fiji.settings.base import Count, ImageInput, NotNegative, Positive, Settings, option
from rltv_fiji.settings.deconvolve import PSF, TRUTH, ComputeOptions
from rltv_fiji.settings.files import IMAGE, ReadOptions
from rltv_fiji.settings.optics import OpticsOptions

Side = Annotated[int, Field(ge=1, le=2048)]
SweptValues = Annotated[tuple[NotNegative, ...], Field(min_length=1)] | NotNegative | None


class SimulateSettings(OpticsOptions, ReadOptions):
    inputs = (
        ImageInput("truth", "Object", "The object to image. By default, the thesis's five shapes.", False),
        PSF,
    )

    snr: Annotated[float, Field(gt=0, le=10_000)] = option(
        6.0, "S/N", "Root-mean-square signal over root-mean-square photon noise."
    )
    seed: Annotated[int, Field(ge=0)] = option(0, "Seed", "The same seed gives the same noise.")
    size: tuple[Side, Side, Side] = option(
        (32, 160, 160), "Size (voxels)", "Z, Y and X of the built-in object.", advanced=True
    )
    gain: Positive = option(1.0, "Gain", "Grey levels a photon.", advanced=True)
    dark_level: float = option(0.0, "Dark level", "The grey level with no light.", advanced=True)
    read_noise: NotNegative = option(
        0.0, "Read noise", "Standard deviation of the camera's own noise, in grey levels.", advanced=True
    )


class OneStackOptions(Settings):
    channel: Count = option(1, "Channel", "The channel to use, counted from 1.", advanced=True)
    frame: Count = option(1, "Frame", "The time point to use, counted from 1.", advanced=True)


class SweepSettings(OneStackOptions, OpticsOptions, ComputeOptions, ReadOptions):
    inputs = (IMAGE, PSF, TRUTH)

    lambda_: SweptValues = option(
        None, "Lambdas", "Weights of total variation to try. By default, six from 0 to 0.1.", name="lambda"
    )
    temperature: SweptValues = option(
        None, "Temperatures", "Temperatures of method map to try, in place of λ."
    )
    iterations: Annotated[int, Field(ge=1, le=100_000)] = option(
        50, "Iterations", "Iterations for each value."
    )
    denoise: bool = option(False, "Denoise first", "Denoise with wavelets before restoring.", advanced=True)
    classic: bool = option(False, "Classic iteration", "The papers' iteration as printed.", advanced=True)

    @model_validator(mode="after")
    def _one_list(self) -> Self:
        if self.lambda_ is not None and self.temperature is not None:
            raise ValueError("A sweep takes values of either 'lambda' or 'temperature', not both")
        return self


class CompareSettings(OneStackOptions, ReadOptions):
    inputs = (IMAGE, ImageInput("restored", "Restored", "The restored image, of the same size."), TRUTH)

    plane: Count | None = option(
        None, "Plane", "The plane of the XY sections, counted from 1. By default, the one with most contrast."
    )
    row: Count | None = option(
        None, "Row", "The row of the XZ sections and the profiles, counted from 1. Chosen likewise."
    )
