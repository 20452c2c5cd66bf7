"""An image as its file holds it: what every format's reader returns, and the limits on what it may claim."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.io.regions import Slices
from rltv_fiji.volume import Channel

MOST_PLANES = 2**22
MOST_PLANE_PIXELS = 2**30
MOST_VOXELS = 2**40
MOST_COMPRESSION = 5000  # beyond what LZW or deflate reach on zeros
ALWAYS_PLAUSIBLE_BYTES = 2**27

CUT_SHORT = "is cut short or damaged: some of its planes are missing"
STOPPED_EARLY = "Only the first {} of its {} time points are complete and are read."


class Unreadable(Exception):
    """Says what is wrong with a file, as the rest of a sentence that begins with the file's name."""


@dataclass(frozen=True)
class StoredImage:
    """One image of a file, with its dimensions in the file's own order."""

    axes: str  # T, C, Z, Y and X, and also S (colour samples), Q (unnamed) and P (positions: separate scenes)
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Slices], NDArray[Any]]  # opens the file, reads a region and closes the file again
    format: str  # as `info` shows it
    name: str = ""  # of the scene
    steps: Mapping[str, float | None] = field(default_factory=dict)  # µm for Z, Y and X; seconds for T
    channels: tuple[Channel, ...] = ()
    bit_depth: int | None = None
    record: Mapping[str, Any] = field(default_factory=dict)  # see `metadata/record.py`
    scaling: tuple[float, float] = (1.0, 0.0)  # scale and offset: value = stored × scale + offset
    notes: tuple[str, ...] = ()  # what the reader had to interpret, for the log
    files: frozenset[Path] = frozenset()  # all that hold its pixels, if the format can spread them
    fault: str | None = None  # why this image cannot be read, worded as for `Unreadable`

    def size(self, axis: str) -> int:
        return math.prod(size for name, size in zip(self.axes, self.shape, strict=True) if name == axis)


def check_size(planes: int, plane_pixels: int) -> None:
    """Refuse a header that claims an absurd size, before anything of that size is allocated."""
    if planes < 1 or plane_pixels < 1:
        raise Unreadable("holds no pixels")
    if planes > MOST_PLANES or plane_pixels > MOST_PLANE_PIXELS or planes * plane_pixels > MOST_VOXELS:
        raise Unreadable(
            f"claims {planes:,} plane(s) of {plane_pixels:,} pixels, past the limit of {MOST_PLANES:,} "
            f"planes, {MOST_PLANE_PIXELS:,} pixels a plane and {MOST_VOXELS:,} in all"
        )


def check_fits(pixel_bytes: int, file_bytes: int, compressed: bool) -> None:
    """Refuse a header that claims more pixels than a file of this size can hold."""
    room = max(MOST_COMPRESSION * file_bytes, ALWAYS_PLAUSIBLE_BYTES) if compressed else file_bytes
    if pixel_bytes > room:
        raise Unreadable(
            f"is cut short or damaged: it claims {pixel_bytes:,} bytes of pixels but has {file_bytes:,}"
        )
