"""For scripts that start ImageJ themselves with `imagej.init(...)`."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jpype
import numpy as np

from rltv_fiji.commands.run import run_command
from rltv_fiji.commands.table import COMMANDS
from rltv_fiji.errors import InputError, RltvError
from rltv_fiji.fiji.embedded import JAVA, Commands, add_commands
from rltv_fiji.fiji.images import Look, make_image
from rltv_fiji.fiji.labelled import dataset_like, from_dataset, xarray_like
from rltv_fiji.fiji.windows import Window
from rltv_fiji.io.xarrays import from_xarray
from rltv_fiji.monitor import Monitor
from rltv_fiji.settings.batch import portable
from rltv_fiji.volume import Volume

if TYPE_CHECKING:
    from rltv_fiji.outcome import Outcome


def register(ij: Any) -> Commands:
    """Add the RL-TV commands to a gateway, so that `ij.IJ.run` and `ij.py.run_macro` reach them.

    ImageJ raises nothing when a command fails. Call `check()` on what this returns to get the error,
    and read `tables` there for the latest command's tables.
    """
    if ij.legacy is None or not ij.legacy.isActive():
        raise RltvError(
            "This gateway has no original ImageJ; start it with imagej.init(..., add_legacy=True)."
        )
    return add_commands()


def deconvolve(image: Any, psf: Any = None, *, full_output: bool = False, **options: Any) -> Any:
    """Restore an ImagePlus, a Dataset or an xarray, and return the same kind with its axes and calibration.

    `psf` is any of these, an array or a path, or a list with one for each channel. The options are those of
    `rltv_fiji.deconvolve`. With `full_output`, that function's result follows the image, for the τ table.
    """
    command = COMMANDS["deconvolve"]
    psfs, truth = psf if isinstance(psf, list | tuple) else [psf], options.pop("truth", None)
    settings = command.settings.build(options)
    axes = options.get("axes")
    volume = _to_volume(image, axes)
    if not isinstance(volume, Volume):
        raise InputError(
            f"The image must be an ImagePlus, a Dataset or an xarray, not {type(image).__name__}; "
            "rltv_fiji.deconvolve takes arrays and files."
        )
    if _is_java(image, "ij.ImagePlus"):
        Window(JAVA, image).require_clear_axes(axes)
    psfs = [_to_volume(one) for one in psfs if one is not None]
    outcome = run_command(
        command, {"image": volume, "psf": psfs, "truth": _to_volume(truth)}, settings, Monitor()
    )
    result = _like(image, volume, outcome)
    return (result, outcome) if full_output else result


def _to_volume(image: Any, axes: str | None = None) -> Any:
    if _is_java(image, "ij.ImagePlus"):
        return Window(JAVA, image).snapshot(axes)
    if _is_java(image, "net.imagej.Dataset"):
        return from_dataset(image, axes)
    if "xarray" in sys.modules and isinstance(image, sys.modules["xarray"].DataArray):
        return from_xarray(image, axes)
    return image


def _like(image: Any, volume: Volume, outcome: "Outcome") -> Any:
    result = replace(next(iter(outcome.images.values())), name=f"{volume.name}_deconvolved")
    if _is_java(image, "ij.ImagePlus"):
        recorded = portable(outcome.settings) if outcome.settings else None
        return make_image(JAVA, result, Monitor(), Look.of(Window(JAVA, image)), recorded, heap_share=None)
    if _is_java(image, "net.imagej.Dataset"):
        return dataset_like(image, result)
    frames = getattr(outcome.settings, "frames", None)
    return xarray_like(image, result, None if frames is None else np.atleast_1d(frames) - 1)


def _is_java(value: Any, name: str) -> bool:
    if not isinstance(value, jpype.JObject):
        return False
    try:
        return isinstance(value, JAVA.type(name))
    except TypeError:  # plain ImageJ has no Datasets
        return False
