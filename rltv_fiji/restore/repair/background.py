"""The option `remove_background`."""

from dataclasses import dataclass

import numpy as np

from rltv_fiji.restore.repair.correction import Correction, Part
from rltv_fiji.volume import Stack


@dataclass(frozen=True)
class BackgroundRemoval(Correction):
    level: float

    def put_back(self, result: Stack, recorded: Part) -> None:
        result -= np.float32(self.level)
        np.maximum(result, 0, out=result)
