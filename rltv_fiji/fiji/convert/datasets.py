"""Turn ImageJ2's Datasets into xarrays, and results into the kind of their input with its axes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rltv_fiji.fiji.bridge.embedded import JAVA
from rltv_fiji.fiji.bridge.java import JavaObject, text
from rltv_fiji.io.metadata.units import positive
from rltv_fiji.volume import Volume


def xarray_like(array: Any, result: Volume, frames: list[int]) -> Any:
    if "T" in result.axes:
        array = array.isel({array.dims[result.axes.index("T")]: frames})
    return array.copy(deep=False, data=result.to_array()).rename(result.name)


def dataset_as_xarray(dataset: JavaObject) -> Any:
    """Unlike `ij.py.from_java`, this keeps the units, and works before a script has first used `ij.py`."""
    import imglyb
    import xarray
    from imagej.images import create_ndarray

    pixels = create_ndarray(dataset)
    JAVA.type("net.imglib2.converter.RealTypeConverters").copyFromTo(dataset, imglyb.to_imglib(pixels))
    # ImageJ2 lists the fastest axis first, and NumPy last.
    axes = [dataset.axis(index) for index in reversed(range(dataset.numDimensions()))]
    labels = [str(axis.type()) for axis in axes]  # several may be "Unknown"
    names = [label if labels.count(label) == 1 else f"{label} {n}" for n, label in enumerate(labels)]
    coordinates = {
        name: (name, _positions(axis, range(size)), {"units": _unit(axis)})
        for name, axis, size in zip(names, axes, pixels.shape, strict=True)
        if size > 1 and positive(abs(axis.averageScale(0, 1)))
    }
    return xarray.DataArray(pixels, coordinates, names, text(dataset.getName()) or None)


def dataset_like(dataset: JavaObject, result: Volume, frames: list[int]) -> JavaObject:
    """Copy `result`, which holds these `frames` of `dataset`, into a Dataset that needs no Python object."""
    pixels = result.to_array()
    height, width = pixels.shape[-2:]
    planar = JAVA.type("net.imglib2.img.planar.PlanarImgs").floats(*reversed(pixels.shape))
    access = JAVA.type("net.imglib2.img.basictypeaccess.array.FloatArray")
    for index, plane in enumerate(pixels.reshape(-1, height, width)):
        planar.setPlane(index, access(JAVA.array(plane)))
    axes = [dataset.axis(index).copy() for index in range(dataset.numDimensions())]
    time = result.axes[::-1].find("T")
    if time >= 0 and len(frames) < dataset.dimension(time):
        axes[time] = _axis_of_frames(axes[time], frames)
    image = JAVA.type("net.imagej.ImgPlus")(planar, result.name, *axes)
    source = dataset.getImgPlus()
    image.initializeColorTables(source.getColorTableCount())
    for index in range(source.getColorTableCount()):
        image.setColorTable(source.getColorTable(index), index)
    image.setCompositeChannelCount(source.getCompositeChannelCount())
    return JAVA.type("net.imagej.DefaultDataset")(dataset.getContext(), image)


def _axis_of_frames(axis: JavaObject, frames: list[int]) -> JavaObject:
    """Return a time axis, linear where it can be, since much of ImageJ2 knows no other kind."""
    times = _positions(axis, frames)
    steps = np.diff(times) if len(times) > 1 else [axis.averageScale(0, 1)]
    if np.allclose(steps, steps[0]):
        linear = JAVA.type("net.imagej.axis.DefaultLinearAxis")
        return linear(axis.type(), axis.unit(), float(steps[0]), times[0])
    return JAVA.type("net.imagej.axis.EnumeratedAxis")(axis.type(), axis.unit(), JAVA.array(np.array(times)))


def _positions(axis: JavaObject, indices: Iterable[int]) -> list[float]:
    return [float(axis.calibratedValue(float(index))) for index in indices]


def _unit(axis: JavaObject) -> str:
    """ImageJ2 keeps the escape with which ImageJ writes µ into a TIFF."""
    return text(axis.unit()).encode("raw_unicode_escape").decode("raw_unicode_escape")
