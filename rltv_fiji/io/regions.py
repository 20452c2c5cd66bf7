"""NumPy's basic indexing, for arrays that live in files or in pieces."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.io.source import Region, indices, region_shape
from rltv_fiji.volume import Pixels


@dataclass(frozen=True)
class Gathered:
    """TCZYX floats whose ZYX stacks lie elsewhere, or are made when they are read."""

    shape: tuple[int, ...]
    stack_at: Callable[[tuple[int, ...]], Pixels]  # of a time point and a channel
    dtype = np.dtype(np.float32)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        region, within = split_key(key, self.shape)
        block = np.empty(region_shape(region), self.dtype)
        for slot, place in zip(np.ndindex(block.shape[:2]), indices(region[:2]), strict=True):
            block[slot] = self.stack_at(place)[region[2:]]
        return block[within]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)


def split_key(key: Any, shape: tuple[int, ...]) -> tuple[Region, tuple[Any, ...]]:
    """The box that `key` touches, and the key that takes the same elements from that box."""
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
