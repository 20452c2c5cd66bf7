"""ImageJ2's Datasets as volumes, and results as Datasets and xarrays."""

from typing import Any

from numpy.typing import NDArray

from rltv_fiji.fiji.embedded import JAVA
from rltv_fiji.fiji.java import JavaObject, text
from rltv_fiji.io.formats import image_stem
from rltv_fiji.io.units import positive, step_um
from rltv_fiji.io.xarrays import axes_named
from rltv_fiji.volume import Volume


def xarray_like(array: Any, result: Volume, frames: NDArray[Any] | None) -> Any:
    if frames is not None and "T" in result.axes:
        array = array.isel({array.dims[result.axes.index("T")]: frames})
    return array.copy(deep=False, data=result.to_array()).rename(result.name)


def from_dataset(dataset: JavaObject, axes: str | None = None) -> Volume:
    """ImageJ2 lists the fastest axis first, and NumPy last."""
    described = [dataset.axis(index) for index in reversed(range(dataset.numDimensions()))]
    axes = (axes or axes_named([str(axis.type()) for axis in described])).upper()
    steps = {
        letter: step_um(axis.averageScale(0, 1), text(axis.unit()))
        for letter, axis in zip(axes, described, strict=False)
    }
    # pyimagej drops the unit on the way from an xarray, so a bare scale is read as it is there.
    if not any(text(axis.unit()) for axis in described):
        scales = {
            letter: positive(axis.averageScale(0, 1)) for letter, axis in zip(axes, described, strict=False)
        }
        steps = {} if scales.get("X") == scales.get("Y") == 1 else scales
    from imagej.images import copy_rai_into_ndarray, create_ndarray

    pixels = create_ndarray(dataset)
    copy_rai_into_ndarray(_gateway(dataset), dataset, pixels)
    voxel = tuple(steps.get(axis) for axis in "ZYX")
    return Volume.from_array(
        pixels, axes, voxel_size_um=voxel, name=image_stem(text(dataset.getName()) or "image")
    )


def dataset_like(dataset: JavaObject, result: Volume) -> JavaObject:
    """Its pixels are a Java copy, so it does not depend on any Python object staying alive."""
    pixels = result.to_array()
    height, width = pixels.shape[-2:]
    planar = JAVA.type("net.imglib2.img.planar.PlanarImgs").floats(*reversed(pixels.shape))
    access = JAVA.type("net.imglib2.img.basictypeaccess.array.FloatArray")
    for index, plane in enumerate(pixels.reshape(-1, height, width)):
        planar.setPlane(index, access(JAVA.array(plane)))
    axes = [dataset.axis(index).copy() for index in range(dataset.numDimensions())]
    image = JAVA.type("net.imagej.ImgPlus")(planar, result.name, *axes)
    source = dataset.getImgPlus()
    image.initializeColorTables(source.getColorTableCount())
    for index in range(source.getColorTableCount()):
        image.setColorTable(source.getColorTable(index), index)
    image.setCompositeChannelCount(source.getCompositeChannelCount())
    return JAVA.type("net.imagej.DefaultDataset")(dataset.getContext(), image)


def _gateway(dataset: JavaObject) -> JavaObject:
    return JAVA.type("net.imagej.ImageJ")(dataset.getContext())
