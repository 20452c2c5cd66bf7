"""NumPy's basic indexing, for arrays that live in files or in pieces."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.volume import Pixels

Slices = tuple[slice, ...]  # a region: for each dimension, a start and a stop with no step


@dataclass(frozen=True)
class Gathered:
    """A TCZYX float array whose ZYX stacks are fetched, or computed, only when they are indexed."""

    shape: tuple[int, ...]
    stack_at: Callable[[tuple[int, ...]], Pixels]  # returns the stack at (frame, channel)
    dtype = np.dtype(np.float32)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        region, within = split_key(key, self.shape)
        return gather(region, 2, self.dtype, lambda index: self.stack_at(index)[region[2:]])[within]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)


def split_key(key: Any, shape: tuple[int, ...]) -> tuple[Slices, tuple[Any, ...]]:
    """Return the region that the NumPy index `key` touches, and the same index relative to that region."""
    parts = list(key) if isinstance(key, tuple) else [key]
    gap = next((n for n, part in enumerate(parts) if part is ...), len(parts))
    del parts[gap : gap + 1]
    if len(parts) > len(shape):
        raise IndexError(f"{len(parts)} indices are too many for an image of {len(shape)} dimensions.")
    parts[gap:gap] = [slice(None)] * (len(shape) - len(parts))
    region, within = [], list[Any]()
    for part, size in zip(parts, shape, strict=True):
        picked = range(size)[part]
        if isinstance(picked, range):
            ends = (*picked[:1], *picked[-1:])
            region.append(slice(min(ends), max(ends) + 1) if picked else slice(0, 0))
            within.append(np.s_[:: picked.step])
        else:
            region.append(slice(picked, picked + 1))
            within.append(0)
    return tuple(region), tuple(within)


def region_shape(region: Slices) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in region)


def indices(region: Slices) -> Iterator[tuple[int, ...]]:
    return product(*(range(part.start, part.stop) for part in region))


def flat_index(index: Sequence[int], shape: Sequence[int]) -> int:
    return int(np.ravel_multi_index(index, shape)) if len(index) else 0


def overlap(part: slice, origin: int, size: int) -> tuple[slice, slice]:
    """Return what `part` shares with a tile of `size` at `origin`: within the tile, and within `part`."""
    start = max(origin, part.start)
    stop = max(start, min(origin + size, part.stop))
    return slice(start - origin, stop - origin), slice(start - part.start, stop - part.start)


def gather(region: Slices, leading: int, dtype: np.dtype[Any], piece: Callable[..., Any]) -> NDArray[Any]:
    """Assemble a region from `piece(index)`, its part at each index of the first `leading` dimensions."""
    block = np.empty(region_shape(region), dtype)
    for slot, index in zip(np.ndindex(block.shape[:leading]), indices(region[:leading]), strict=True):
        block[slot] = piece(index)
    return block
