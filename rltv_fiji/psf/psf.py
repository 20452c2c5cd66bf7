"""A point spread function that is ready to restore with: its kernels, their sampling and their origin."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rltv_fiji.volume import Spacing, Stack

if TYPE_CHECKING:
    from rltv_fiji.psf.model import Model


@dataclass(frozen=True, eq=False)
class Psf:
    """How one channel images a point, on the voxels of the image that it is for."""

    kernels: tuple[Stack, ...]  # one for each of `depths_um`: float32, of one odd shape, and centred
    voxel_um: Spacing | None  # None if neither the image nor the PSF is calibrated
    origin: "Model | str"  # the model that it was computed from, or the name of the image that was given
    depths_um: tuple[float, ...] = (0.0,)  # rising, and counted along z from the middle of the stack

    @property
    def kernel(self) -> Stack:
        """The PSF in the middle of the stack."""
        return self.at(0.0)

    @property
    def proportions(self) -> Spacing:
        """The voxel's sides in any one unit. Uncalibrated pixels count as square."""
        return self.voxel_um or (1.0, 1.0, 1.0)

    def at(self, depth_um: float) -> Stack:
        """Blend the two kernels nearest to this depth. Beyond the outermost, the PSF stays as it is there."""
        above, share = divmod(float(np.interp(depth_um, self.depths_um, range(len(self.kernels)))), 1)
        first = self.kernels[int(above)]
        return first + np.float32(share) * (self.kernels[int(above) + 1] - first) if share else first
