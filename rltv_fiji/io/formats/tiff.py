"""Read any TIFF (ImageJ, OME, Zeiss LSM or plain), and write OME-TIFF. `imagej.py` writes ImageJ's."""

import logging
import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from rltv_fiji.io.formats import imagej, lsm
from rltv_fiji.io.formats.tiff_pixels import SET_INCOMPLETE, TiffPixels, outgrows_tiff, reserve_planes
from rltv_fiji.io.metadata.ome_xml import OmeDocument, to_xml
from rltv_fiji.io.metadata.units import step_um
from rltv_fiji.io.source import CUT_SHORT, StoredImage, Unreadable, check_size
from rltv_fiji.volume import Volume

# tifffile logs what is wrong with a file and reads on. We check for ourselves and say it in one sentence.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_AXES = {"I": "Q", "E": "C", "M": "P", "R": "P"} | {axis: axis for axis in "TCZYXSQ"}
_LEAST_BYTES_A_PLANE = 100  # its directory alone takes more
_LARGEST_PLAIN_PIXEL_UM = 20.0  # anything coarser is a size for printing


def open_images(path: Path) -> list[StoredImage]:
    # Micro-Manager's files are read by their OME metadata, like any other program's.
    with tifffile.TiffFile(path, is_mmstack=False) as tiff:
        if not tiff.pages:
            raise Unreadable(CUT_SHORT)
        first = tiff.pages.first
        check_size(first.samplesperpixel * first.imagedepth, first.imagelength * first.imagewidth)
        if tiff.is_lsm:
            return [lsm.describe(_bare_image(_series(tiff, "lsm")[0]), tiff.lsm_metadata or {})]
        if tiff.is_ome:
            return _ome_images(path, first.description)
        if not tiff.is_imagej:
            return _plain_images(tiff)
        metadata = tiff.imagej_metadata or {}
        planes = int(metadata.get("images", 1))
        hyperstack = math.prod(int(metadata.get(key, 1)) for key in ("frames", "slices", "channels"))
        check_size(max(planes, hyperstack), 1)
        image = _bare_image(_series(tiff, "imagej")[0])
        if math.prod(image.shape) < planes * first.imagelength * first.imagewidth:
            raise Unreadable(CUT_SHORT)
        return [imagej.describe(image, metadata, first.resolution)]


def _ome_images(path: Path, xml: str) -> list[StoredImage]:
    document = OmeDocument(xml)
    if document.companion:
        companion = path.with_name(Path(document.companion).name)
        if not companion.is_file():
            raise Unreadable(f"keeps its axes and voxel size in '{companion.name}', which is not beside it")
        is_text = companion.suffix.lower() in (".ome", ".xml")
        xml = companion.read_text("utf-8-sig") if is_text else str(tifffile.tiffcomment(companion))
        document = OmeDocument(xml)
    # tifffile would list each claimed plane before it finds them missing.
    files = {path, *(path.with_name(Path(name).name) for name in document.file_names)}
    size = sum(file.stat().st_size for file in files if file.is_file())
    if document.planes * _LEAST_BYTES_A_PLANE > size:
        raise Unreadable(SET_INCOMPLETE)
    with tifffile.TiffFile(path, omexml=xml, is_mmstack=False) as tiff:
        found = _series(tiff, "ome")
        if len(found) != len(document.images):
            raise Unreadable(SET_INCOMPLETE)
        images = [replace(_bare_image(series), format="OME-TIFF") for series in found]
    return list(map(document.describe, images, document.images))


def _series(tiff: Any, kind: str) -> list[Any]:
    """Return the series of this `kind`. tifffile falls back to bare pages only if planes are missing."""
    tiff.is_shaped = False
    if not tiff.series or tiff.series[0].kind != kind:
        raise Unreadable(CUT_SHORT)
    return list(tiff.series)


def _plain_images(tiff: Any) -> list[StoredImage]:
    len(tiff.pages)  # walks the chain of directories, which ends in 0 in a whole file
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize)) != (0,):
        raise Unreadable(CUT_SHORT)
    images = [series for series in tiff.series if not series.keyframe.is_reduced] or tiff.series
    if len(images) > 1 and len({(one.shape, one.dtype) for one in images}) == 1 and images[0].ndim == 2:
        # A stack that was appended plane by plane.
        pages = [series[0] for series in images]
        images = [tifffile.TiffPageSeries(pages, (len(pages), *images[0].shape), images[0].dtype, "QYX")]
    shaped = (tiff.shaped_metadata or [{}])[0]
    return [_calibrated(_bare_image(series), series.keyframe, shaped) for series in images]


def _calibrated(image: StoredImage, page: Any, shaped: dict[str, Any]) -> StoredImage:
    if "unit" in shaped:  # ImageJ's keys, from a script that did not ask tifffile for ImageJ's format
        return replace(imagej.describe(image, shaped, page.resolution), format=image.format)
    unit = {2: "inch", 3: "cm", 4: "mm", 5: "µm"}.get(page.resolutionunit)
    x, y = (step_um(1 / count, unit) if count and count != 1 else None for count in page.resolution)
    if x and y and max(x, y) <= _LARGEST_PLAIN_PIXEL_UM:
        return replace(image, steps={"Y": y, "X": x})
    return image


def _bare_image(series: Any) -> StoredImage:
    key = series.keyframe
    if key.dtype is None:
        raise Unreadable("holds pixels of an unknown type")
    page_pixels = key.imagelength * key.imagewidth
    check_size(math.prod(series.shape) // max(page_pixels, 1), page_pixels)
    # The series' last dimensions are those of a page; the others count pages.
    dimensions = [(axis, size) for axis, size in zip(series.axes, series.shape, strict=True) if size > 1]
    page_axes = ""
    for default, size in zip("SXYZS", reversed(key.shaped), strict=True):
        axis, stated = dimensions.pop() if size > 1 else (default, 1)
        if stated != size:
            raise Unreadable(f"describes an array of shape {series.shape}, which its pages do not have")
        page_axes = axis + page_axes
    pixels = TiffPixels(series, tuple(size for _, size in dimensions))
    packed = isinstance(key.bitspersample, int) and 1 < key.bitspersample < 8 * key.dtype.itemsize
    axes = "".join(_AXES.get(axis, "P") for axis in [axis for axis, _ in dimensions] + list(page_axes))
    shape, bits = pixels.leading + pixels.page_shape, key.bitspersample if packed else None
    return StoredImage(axes, shape, pixels.dtype, pixels.read, "TIFF", bit_depth=bits, files=pixels.files)


def create(path: Path, like: Volume, dtype: np.dtype[Any], record: dict[str, Any]) -> int:
    """Write an OME-TIFF of zeros and return where its planes begin. They follow in TZC order."""
    _, y, x = like.voxel_size_um
    return reserve_planes(
        path,
        (math.prod(like.shape[:3]), *like.shape[3:]),
        dtype,
        (1e4 / x, 1e4 / y) if x and y else None,
        resolutionunit="centimeter" if x and y else None,
        bigtiff=outgrows_tiff(like.shape, dtype),
        photometric="minisblack",
        description=to_xml(like, dtype, record),
        ome=False,
        metadata=None,
    )
