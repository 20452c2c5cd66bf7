"""Write a volume as an ImageJ hyperstack, an OME-TIFF or an OME-Zarr. Use these inside `atomic.staged`."""

import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rltv_fiji.errors import InputError, RltvError
from rltv_fiji.io.atomic import write_errors
from rltv_fiji.io.formats.table import BY_SUFFIX, FORMATS, Format, load_module
from rltv_fiji.io.metadata.record import Scaling, make_record
from rltv_fiji.io.regions import indices, region_shape, split_key
from rltv_fiji.io.suffixes import PathLike, final_name, image_suffix
from rltv_fiji.volume import Volume

_SLAB_VOXELS = 2**20
_TOP_16_BIT = 65535


@dataclass(frozen=True)
class Output:
    """A TCZYX file to be filled by `output[t, c, z, y, x] = block`.

    Every format holds its planes uncompressed at known places, so threads and processes can write
    disjoint regions with no lock. Plain writes, unlike a memory map, fail cleanly on a full disk.
    """

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    start: int | None  # the byte at which the planes begin, in TZC order; None if each has its own file
    writer: str = ""  # as in the table of formats; a bare file of planes has none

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
        writer = load_module(self.writer)
        if hasattr(writer, "set_display_ranges"):  # OME-TIFF has no place for them
            with write_errors(self.path):
                writer.set_display_ranges(self.path, [r if np.isfinite(r).all() else (0, 0) for r in ranges])

    def _locate(self, frame: int, channel: int, plane: int) -> tuple[Path, int]:
        if self.start is None:
            return load_module(self.writer).plane_path(self.path, frame, channel, plane), 0
        _, channels, planes, height, width = self.shape
        number = (frame * planes + plane) * channels + channel
        return self.path, self.start + number * height * width * self.dtype.itemsize


def check_output_format(path: PathLike) -> Format:
    """Return the format that `path` names, and refuse one that cannot be written."""
    if (row := BY_SUFFIX.get(image_suffix(path))) and row.writer:
        return row
    *others, last = (row.suffixes[0] for row in FORMATS if row.writer)
    raise InputError(f"The output '{final_name(path)}' must end in {', '.join(others)} or {last}.")


def check_space(path: Path, needed: int) -> None:
    """Refuse to write `needed` bytes to `path` if its disk has less room."""
    with write_errors(path):
        disk = shutil.disk_usage(path.parent)
    if needed > disk.free and disk.total:  # some network disks report no size at all
        raise RltvError(
            f"Cannot write '{path.with_name(final_name(path))}': the disk is too full, with "
            f"{disk.free / 1e6:,.1f} MB free of the {needed / 1e6:,.1f} MB needed."
        )


def create_output(
    like: Volume, path: PathLike, *, settings: Mapping[str, Any] | None = None, scaling: Scaling | None = None
) -> Output:
    """Create a file of zeros with the shape and metadata of `like`: float32, or with a `scaling` uint16."""
    writer, path = check_output_format(path).writer, Path(path).absolute()
    dtype = np.dtype("<u2" if scaling else "<f4")
    check_space(path, math.prod(like.shape) * dtype.itemsize)
    with write_errors(path):
        start = load_module(writer).create(path, like, dtype, make_record(like, settings, scaling))
    return Output(path, like.shape, dtype, start, writer)


def write_volume(
    volume: Volume, path: PathLike, *, settings: Mapping[str, Any] | None = None, bits: str = "32"
) -> None:
    """Write `volume` to `path`, whose suffix chooses the format, reading a few planes at a time.

    `settings` are recorded in the file, for `read_settings`. `bits` is "32" for floats, or "16" for integers
    with a recorded scale, for which the pixels are read twice.
    """
    scaling = _fit_16_bits(volume) if bits == "16" else None
    output = create_output(volume, path, settings=settings, scaling=scaling)
    ranges = [(math.inf, -math.inf)] * volume.shape[1]
    for key, slab in _slabs(volume):
        output[key] = stored = np.rint((slab - np.float64(scaling[1])) / scaling[0]) if scaling else slab
        low, high = ranges[key[1]]
        ranges[key[1]] = min(low, float(stored.min())), max(high, float(stored.max()))
    output.set_display_ranges(ranges)


def _slabs(volume: Volume) -> Iterator[tuple[tuple[int, int, slice, slice], NDArray[Any]]]:
    frames, channels, planes, height, width = volume.shape
    deep, tall = max(1, _SLAB_VOXELS // (height * width)), max(1, _SLAB_VOXELS // width)
    for frame, channel in np.ndindex(frames, channels):
        for plane, row in product(range(0, planes, deep), range(0, height, tall)):
            key = frame, channel, slice(plane, plane + deep), slice(row, row + tall)
            yield key, np.asarray(volume.pixels[key])


def _fit_16_bits(volume: Volume) -> Scaling:
    """Choose a power of two as the scale, so that whole numbers survive and similar images share a scale."""
    ends = np.array([(slab.min(), slab.max()) for _, slab in _slabs(volume)], float)
    if not np.isfinite(ends).all():
        raise InputError(f"'{volume.name}' has NaN or infinite values, which 16 bits cannot hold; use 32.")
    low, high = min(float(ends.min()), 0.0), float(ends.max())  # only negative values need an offset
    if high <= low:
        return 1.0, low
    scale = 2.0 ** math.ceil(math.log2((high - low) / (_TOP_16_BIT - (low < 0))))
    return scale, math.floor(low / scale) * scale
