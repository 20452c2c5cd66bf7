"""Write a volume as an ImageJ hyperstack, an OME-TIFF or an OME-Zarr. Use these inside `atomic.staged`."""

import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rltv_fiji.errors import InputError, RltvError
from rltv_fiji.io.atomic import write_errors
from rltv_fiji.io.metadata.record import make_record
from rltv_fiji.io.regions import split_key
from rltv_fiji.io.source import indices, region_shape
from rltv_fiji.io.suffixes import PathLike, final_name, image_suffix
from rltv_fiji.volume import Volume

_WRITERS = {
    **dict.fromkeys((".tif", ".tiff"), "imagej"),
    **dict.fromkeys((".ome.tif", ".ome.tiff", ".ome.btf"), "ome"),
    **dict.fromkeys((".ome.zarr", ".zarr"), "ome_zarr"),
}
_SLAB_VOXELS = 2**20
_TOP = 65535


@dataclass(frozen=True)
class Output:
    """A TCZYX file to be filled by `output[t, c, z, y, x] = block`.

    Every format holds its planes uncompressed at known places, so threads and processes can write
    disjoint regions with no lock. Plain writes, unlike a memory map, fail cleanly on a full disk.
    """

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    start: int | None  # of a TIFF's planes, in TZC order; a Zarr has a file for each

    def __setitem__(self, key: Any, block: ArrayLike) -> None:
        region, within = split_key(key, self.shape)
        if any(isinstance(part, slice) and part.step != 1 for part in within):
            raise IndexError("An output is written in boxes, with no step.")
        shape = region_shape(region)
        kept = [size for size, part in zip(shape, within, strict=True) if isinstance(part, slice)]
        planes = np.broadcast_to(block, kept).reshape(shape)
        (*_, rows, columns), width = region, self.shape[4]
        row_bytes = width * self.dtype.itemsize
        with write_errors(self.path):
            for slot, index in zip(np.ndindex(shape[:3]), indices(region[:3]), strict=True):
                path, start = self._locate(*index)
                start += rows.start * row_bytes + columns.start * self.dtype.itemsize
                plane = np.ascontiguousarray(planes[slot], self.dtype)
                with path.open("r+b") as file:
                    for number, run in enumerate([plane] if shape[4] == width else plane):
                        file.seek(start + number * row_bytes)
                        file.write(run.data)

    def set_display_ranges(self, ranges: Sequence[tuple[float, float]]) -> None:
        """Tell viewers each channel's lowest and highest value. Call it once, from one process."""
        writer = _writer(self.path)
        if hasattr(writer, "set_display_ranges"):  # OME-TIFF has no place for them
            with write_errors(self.path):
                writer.set_display_ranges(self.path, [r if np.isfinite(r).all() else (0, 0) for r in ranges])

    def _locate(self, frame: int, channel: int, plane: int) -> tuple[Path, int]:
        if self.start is None:
            from rltv_fiji.io.formats.ome_zarr import chunk_path

            return chunk_path(self.path, frame, channel, plane), 0
        _, channels, planes, height, width = self.shape
        number = (frame * planes + plane) * channels + channel
        return self.path, self.start + number * height * width * self.dtype.itemsize


def check_output_format(path: PathLike) -> None:
    """Refuse a name that cannot be written, before the work is done."""
    if image_suffix(path) not in _WRITERS:
        raise InputError(f"The output '{final_name(path)}' must end in .tif, .ome.tif or .ome.zarr.")


def check_space(path: Path, needed: int) -> None:
    with write_errors(path):
        disk = shutil.disk_usage(path.parent)
    if needed > disk.free and disk.total:  # some network disks report no size at all
        raise RltvError(
            f"Cannot write '{path.with_name(final_name(path))}': the disk is too full, with "
            f"{disk.free / 1e6:,.1f} MB free of the {needed / 1e6:,.1f} MB needed."
        )


def create_output(like: Volume, path: PathLike, *, settings: Mapping[str, Any] | None = None) -> Output:
    """A float32 file of zeros with the shape and metadata of `like`, whose pixels are not read."""
    return _create(like, path, np.dtype("<f4"), make_record(like, settings))


def write_volume(
    volume: Volume, path: PathLike, *, settings: Mapping[str, Any] | None = None, bits: str = "32"
) -> None:
    """The suffix chooses the format. With 32 bits, each pixel is asked for once, a few planes at a time."""
    record = make_record(volume, settings)
    if bits == "16":
        scale, offset = _fit_16_bits(volume)
        record |= {"value_scale": scale, "value_offset": offset}
    output = _create(volume, path, np.dtype("<u2" if bits == "16" else "<f4"), record)
    ranges = [(math.inf, -math.inf)] * volume.shape[1]
    for key, slab in _slabs(volume):
        output[key] = stored = np.rint((slab - np.float64(offset)) / scale) if bits == "16" else slab
        low, high = ranges[key[1]]
        ranges[key[1]] = min(low, float(stored.min())), max(high, float(stored.max()))
    output.set_display_ranges(ranges)


def _create(like: Volume, path: PathLike, dtype: np.dtype[Any], record: Mapping[str, Any]) -> Output:
    check_output_format(path)
    path = Path(path).absolute()
    check_space(path, math.prod(like.shape) * dtype.itemsize)
    with write_errors(path):
        start = _writer(path).create(path, like, dtype, record)
    return Output(path, like.shape, dtype, start)


def _writer(path: Path) -> ModuleType:
    return import_module(f"rltv_fiji.io.formats.{_WRITERS[image_suffix(path)]}")


def _slabs(volume: Volume) -> Iterator[tuple[tuple[int, int, slice, slice], NDArray[Any]]]:
    frames, channels, planes, height, width = volume.shape
    deep, tall = max(1, _SLAB_VOXELS // (height * width)), max(1, _SLAB_VOXELS // width)
    for frame, channel in np.ndindex(frames, channels):
        for plane, row in product(range(0, planes, deep), range(0, height, tall)):
            key = frame, channel, slice(plane, plane + deep), slice(row, row + tall)
            yield key, np.asarray(volume.pixels[key])


def _fit_16_bits(volume: Volume) -> tuple[float, float]:
    """Scale and offset, with value = stored × scale + offset. The offset is 0 unless values are negative.

    The scale is a power of two, so whole numbers survive exactly and similar images share a scale.
    """
    ends = np.array([(slab.min(), slab.max()) for _, slab in _slabs(volume)], float)
    if not np.isfinite(ends).all():
        raise InputError(f"'{volume.name}' has NaN or infinite values, which 16 bits cannot hold; use 32.")
    low, high = min(float(ends.min()), 0.0), float(ends.max())
    if high <= low:
        return 1.0, low
    scale = 2.0 ** math.ceil(math.log2((high - low) / (_TOP - (low < 0))))
    return scale, math.floor(low / scale) * scale
