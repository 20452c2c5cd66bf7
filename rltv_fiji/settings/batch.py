"""The options of a deconvolution from file to file."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from rltv_fiji.settings.base import ImageInput, Settings, option
from rltv_fiji.settings.deconvolve import PSF, TRUTH, ComputeOptions, DeconvolveSettings
from rltv_fiji.settings.files import WriteOptions


class BatchSettings(DeconvolveSettings, WriteOptions):
    inputs: ClassVar[tuple[ImageInput, ...]] = ()  # type: ignore[assignment]
    positional = ("sources", "psf", "output")

    sources: Path | tuple[Path, ...] = option(
        ..., "Images", "Image files, folders of them, or patterns such as raw/*.czi and raw/**/*.tif.",
        folder=True,
    )  # fmt: skip
    psf: Path | tuple[Path, ...] | None = option(None, PSF.label, PSF.help)
    output: Path | None = option(
        None, "Output",
        "The folder for the results, or for one image the result's file. By default beside the images.",
        folder=True,
    )  # fmt: skip
    choose: Literal["once", "each"] = option(
        "once", "Choose settings",
        "once locks each channel's automatic choice for all files of the same optics, so that they can be "
        "compared; each chooses anew for each file.",
    )  # fmt: skip
    format: Literal["tif", "ome.tif", "ome.zarr"] = option(
        "tif", "Output format", "The format of results that are named automatically.", advanced=True
    )
    truth: Path | None = option(None, TRUTH.label, TRUTH.help, advanced=True)

    @property
    def other_inputs(self) -> list[Path]:
        return as_paths(self.psf) + as_paths(self.truth)


_CIRCUMSTANCES = {
    *ComputeOptions.model_fields,
    *(BatchSettings.model_fields.keys() - DeconvolveSettings.model_fields.keys()),
    "scheduler",
    "report",
}


def portable(settings: Settings) -> dict[str, Any]:
    """The values that decide a result, without where and on what it was computed."""
    return {name: value for name, value in settings.changed().items() if name not in _CIRCUMSTANCES}


def as_paths(given: Path | tuple[Path, ...] | None) -> list[Path]:
    return [path.expanduser() for path in (given if isinstance(given, tuple) else [given] if given else [])]
