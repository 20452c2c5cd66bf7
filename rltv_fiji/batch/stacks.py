"""One channel at one time point of a volume, read only as far as it is asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rltv_fiji.volume import Pixels, Stack


@dataclass(frozen=True)
class LazyStack:
    pixels: Pixels
    frame: int
    channel: int
    before_reading: Callable[[], object] | None = None  # lets a long pass be cancelled

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.pixels.shape[2:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.pixels.dtype

    def __getitem__(self, key: Any) -> Stack:
        if self.before_reading:
            self.before_reading()
        return np.asarray(self.pixels[self.frame, self.channel, *np.index_exp[key]])
