"""For scripts that start ImageJ themselves with `imagej.init(...)`."""

from dataclasses import replace
from typing import Any, cast

import scyjava

from rltv_fiji import api
from rltv_fiji.commands.table import COMMANDS
from rltv_fiji.errors import InputError, RltvError
from rltv_fiji.fiji.bridge.embedded import JAVA
from rltv_fiji.fiji.convert.datasets import dataset_as_xarray, dataset_like, xarray_like
from rltv_fiji.fiji.convert.images import Look, make_image
from rltv_fiji.fiji.convert.windows import Window
from rltv_fiji.fiji.setup.register import LatestCommand, add_commands
from rltv_fiji.monitor import Monitor
from rltv_fiji.report.deconvolution import Deconvolution

_IMAGE_PLUS, _DATASET, _ANY_IMAGEJ2_IMAGE = "ij.ImagePlus", "net.imagej.Dataset", "net.imglib2.Interval"


def register(ij: Any) -> LatestCommand:
    """Add the RL-TV commands to a gateway, so that `ij.IJ.run` and `ij.py.run_macro` reach them.

    ImageJ does not say why a command failed. Call `check()` on what this returns to get the error,
    and read `tables` there for the latest command's tables.
    """
    if not _is_java(ij, "net.imagej.ImageJ"):  # imagej.init returns False when it finds no ImageJ2
        raise InputError(f"register needs the gateway that imagej.init(...) returns, not {ij!r}.")
    if ij.legacy is None or not ij.legacy.isActive():
        raise RltvError(
            "This gateway has no original ImageJ; start it with imagej.init(..., add_legacy=True)."
        )
    return add_commands()


def deconvolve(
    image: Any,
    psf: Any = None,
    *,
    full_output: bool = False,
    settings: api.StoredSettings = None,
    progress: api.Progress = None,
    cancel: api.Cancel = None,
    **options: Any,
) -> Any:
    """Restore an ImagePlus, a Dataset or an xarray, and return the same kind with its axes and calibration.

    `psf` is any of these, an array or a path, or a list with one for each channel. The options are those of
    `rltv_fiji.deconvolve`. With `full_output`, that function's result follows the image, for the τ table.
    """
    if image is None:
        raise InputError("The image is None, which ImageJ returns for a file that it cannot open.")
    if not (hasattr(image, "dims") or _is_java(image, _IMAGE_PLUS) or _is_java(image, _ANY_IMAGEJ2_IMAGE)):
        raise InputError(
            f"The image must be an ImagePlus, a Dataset or an xarray, not {type(image).__name__}; "
            "rltv_fiji.deconvolve takes arrays and files."
        )
    command = COMMANDS["deconvolve"]
    given, chosen = api.split_arguments(command, options | {"psf": psf}, settings)
    axes = chosen.changed().get("axes")
    if _is_java(image, _IMAGE_PLUS):
        Window(JAVA, image).require_clear_axes(axes)
    images = {name: _from_java(one) for name, one in given.items()} | {"image": _from_java(image, axes)}
    outcome = cast(Deconvolution, api.run(command, images, chosen, progress, cancel))
    result = _same_kind(image, outcome)
    return (result, outcome) if full_output else result


def _from_java(image: Any, axes: str | None = None) -> Any:
    if isinstance(image, list | tuple):
        return [_from_java(one) for one in image]
    if not scyjava.isjava(image):
        return image
    if _is_java(image, _IMAGE_PLUS):
        return Window(JAVA, image).snapshot(axes)
    if _is_java(image, _DATASET):
        return dataset_as_xarray(image)
    if _is_java(image, "java.lang.String") or _is_java(image, "java.io.File"):
        return str(image)
    raise InputError(
        f"An image from Java must be an ImagePlus or a Dataset, not {type(image).__name__}; "
        "convert it with ij.dataset().create(image)."
    )


def _same_kind(image: Any, outcome: Deconvolution) -> Any:
    result = outcome.images["deconvolved"]
    result = replace(result, name=f"{result.name}_deconvolved")
    if _is_java(image, _IMAGE_PLUS):
        look = Look.of(Window(JAVA, image))
        return make_image(JAVA, result, Monitor(), look, outcome.recorded(), heap_share=None)
    like = dataset_like if _is_java(image, _DATASET) else xarray_like
    return like(image, result, outcome.plan.frames)


def _is_java(value: Any, name: str) -> bool:
    try:
        return scyjava.isjava(value) and scyjava.jinstance(value, name)
    except TypeError:  # plain ImageJ has no Datasets
        return False
