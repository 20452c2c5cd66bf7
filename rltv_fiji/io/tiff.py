"""Open any TIFF: ImageJ, OME, Zeiss LSM or plain."""

import logging
import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import tifffile

from rltv_fiji.io import imagej
from rltv_fiji.io.source import Source, Unreadable, check_size
from rltv_fiji.io.tiff_pixels import CUT_SHORT, TiffPixels
from rltv_fiji.io.units import step_um

# tifffile logs what is wrong with a file and reads on. We check for ourselves and say it in one sentence.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_AXES = {"I": "Q", "E": "C", "M": "P", "R": "P"} | {axis: axis for axis in "TCZYXSQ"}
_LARGEST_PLAIN_PIXEL_UM = 20.0  # anything coarser is a size for printing


def open_sources(path: Path) -> list[Source]:
    with tifffile.TiffFile(path) as tiff:
        first = _first_page(tiff)
        if tiff.is_lsm:
            from rltv_fiji.io import lsm

            return [lsm.describe(_source(tiff.series[0]), tiff.lsm_metadata)]
        if tiff.is_ome:
            from rltv_fiji.io import ome

            images = ome.parse(first.description)
            if images:
                return ome.describe([_source(series) for series in _series(tiff, "ome")], images)
        if tiff.is_imagej:
            metadata = tiff.imagej_metadata or {}
            check_size(imagej.plane_count(metadata), 1)
            source = _source(_series(tiff, "imagej")[0])
            if (
                math.prod(source.shape)
                < int(metadata.get("images", 1)) * first.imagelength * first.imagewidth
            ):
                raise Unreadable(CUT_SHORT)
            return [imagej.describe(source, metadata, first.resolution)]
        return _plain_sources(tiff)


def _first_page(tiff: Any) -> Any:
    if not tiff.pages:
        raise Unreadable(CUT_SHORT)
    first = tiff.pages.first
    check_size(first.samplesperpixel * first.imagedepth, first.imagelength * first.imagewidth)
    return first


def _series(tiff: Any, kind: str) -> list[Any]:
    """tifffile falls back to bare pages where the metadata promise more than the file holds."""
    if not tiff.series or tiff.series[0].kind != kind:
        raise Unreadable(CUT_SHORT)
    return list(tiff.series)


def _plain_sources(tiff: Any) -> list[Source]:
    len(tiff.pages)  # walks the chain of directories, which ends in 0 in a whole file
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize)) != (0,):
        raise Unreadable(CUT_SHORT)
    images = [series for series in tiff.series if not series.keyframe.is_reduced] or tiff.series
    if len(images) > 1 and len({(one.shape, one.dtype) for one in images}) == 1 and images[0].ndim == 2:
        # A stack that was appended plane by plane.
        pages = [series[0] for series in images]
        images = [tifffile.TiffPageSeries(pages, (len(pages), *images[0].shape), images[0].dtype, "QYX")]
    return [_calibrated(_source(series), series.keyframe) for series in images]


def _calibrated(source: Source, page: Any) -> Source:
    unit = {2: "inch", 3: "cm", 4: "mm", 5: "µm"}.get(page.resolutionunit)
    x, y = (step_um(1 / count, unit) if count and count != 1 else None for count in page.resolution)
    if x and y and max(x, y) <= _LARGEST_PLAIN_PIXEL_UM:
        return replace(source, steps={"Y": y, "X": x})
    return source


def _source(series: Any) -> Source:
    key = series.keyframe
    if key.dtype is None or key.dtype.kind not in "buif":
        raise Unreadable("holds pixels that are not real numbers")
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
    axes = "".join(axis for axis, _ in dimensions) + page_axes
    packed = isinstance(key.bitspersample, int) and 1 < key.bitspersample < 8 * key.dtype.itemsize
    return Source(
        "".join(_AXES.get(axis, "P") for axis in axes),
        pixels.leading + pixels.page_shape,
        pixels.dtype,
        pixels.read,
        "TIFF",
        bit_depth=key.bitspersample if packed else None,
    )
