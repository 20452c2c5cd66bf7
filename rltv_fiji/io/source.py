"""An image as its file holds it: what every format's reader returns, and the limits on what it may claim."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.volume import Channel

Region = tuple[slice, ...]
"""One slice for each dimension, with a start, a stop and no step."""

MOST_PLANES = 2**22
MOST_PLANE_PIXELS = 2**30
MOST_VOXELS = 2**40
MOST_COMPRESSION = 5000  # beyond what LZW or deflate reach on zeros
ALWAYS_PLAUSIBLE_BYTES = 2**27

CUT_SHORT = "is cut short or damaged: some of its planes are missing"


class Unreadable(Exception):
    """Says what is wrong with a file, as the rest of a sentence that begins with the file's name."""


@dataclass(frozen=True)
class Source:
    """Besides T, C, Z, Y and X, an axis may be S (colour samples), Q (unnamed) or P (separate images)."""

    axes: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Region], NDArray[Any]]  # opens the file and closes it again
    format: str
    name: str = ""  # of the scene
    steps: Mapping[str, float | None] = field(default_factory=dict)  # µm for Z, Y and X; seconds for T
    channels: tuple[Channel, ...] = ()
    bit_depth: int | None = None
    record: Mapping[str, Any] = field(default_factory=dict)  # see `record.py`
    scaling: tuple[float, float] = (1.0, 0.0)  # value = stored × first + second
    notes: tuple[str, ...] = ()
    files: frozenset[Path] = frozenset()  # that hold its pixels, where those may be others than the named one
    fault: str | None = None  # why this image cannot be read, as for `Unreadable`

    def size(self, axis: str) -> int:
        return math.prod(size for name, size in zip(self.axes, self.shape, strict=True) if name == axis)


def check_size(planes: int, plane_pixels: int) -> None:
    """Refuse a header's claim before anything of that size is made."""
    if planes < 1 or plane_pixels < 1:
        raise Unreadable("holds no pixels")
    if planes > MOST_PLANES or plane_pixels > MOST_PLANE_PIXELS or planes * plane_pixels > MOST_VOXELS:
        raise Unreadable(
            f"claims {planes:,} plane(s) of {plane_pixels:,} pixels, past the limit of {MOST_PLANES:,} "
            f"planes, {MOST_PLANE_PIXELS:,} pixels a plane and {MOST_VOXELS:,} in all"
        )


def check_fits(pixel_bytes: int, file_bytes: int, compressed: bool) -> None:
    room = max(MOST_COMPRESSION * file_bytes, ALWAYS_PLAUSIBLE_BYTES) if compressed else file_bytes
    if pixel_bytes > room:
        raise Unreadable(
            f"is cut short or damaged: it claims {pixel_bytes:,} bytes of pixels but has {file_bytes:,}"
        )


def stopped_early(whole: int, started: int) -> tuple[str, ...]:
    """The note for a time series that was stopped partway."""
    return (f"Only the first {whole} of its {started} time points are complete and are read.",) * (
        whole < started
    )


def region_shape(region: Region) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in region)


def indices(region: Region) -> Iterator[tuple[int, ...]]:
    return product(*(range(part.start, part.stop) for part in region))


def flat_index(index: Sequence[int], shape: Sequence[int]) -> int:
    return int(np.ravel_multi_index(index, shape)) if len(index) else 0


def gather(
    region: Region, leading: int, dtype: np.dtype[Any], plane: Callable[[tuple[int, ...]], NDArray[Any]]
) -> NDArray[Any]:
    """A region from a reader that gives one whole plane for each index of the `leading` dimensions."""
    block = np.empty(region_shape(region), dtype)
    slots = block.reshape(-1, *block.shape[leading:])
    for number, index in enumerate(indices(region[:leading])):
        slots[number] = plane(index)[region[leading:]]
    return block
