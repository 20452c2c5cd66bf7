"""The Psf object: a point spread function with its sampling and its origin, which may vary with depth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rltv_fiji.compute.geometry import Geometry, Shape
from rltv_fiji.psf.model import Model
from rltv_fiji.psf.resample import cut_centred
from rltv_fiji.volume import Channel, Spacing, Stack, Volume


@dataclass(frozen=True, eq=False)
class Psf:
    """How one channel images a point. Once modelled or prepared, each kernel is centred and sums to 1."""

    kernels: tuple[Stack, ...]  # of one shape; an odd number, so that one belongs to the stack's middle
    voxel_um: Spacing | None  # None if neither the image nor the PSF is calibrated
    origin: Model | str  # the model that it was computed from, or the name of the image that it came from
    z_um: tuple[float, ...] = (0.0,)  # where each kernel holds: rising, and counted from the stack's middle
    light: float = 1.0  # the kernel's share of the uncut PSF; a result is divided by it, to keep its scale
    widest_margin: int | None = None  # in pixels, if the estimate need not reach half a kernel past the field

    @property
    def kernel(self) -> Stack:
        """The PSF in the middle of the stack."""
        return self.kernels[len(self.kernels) // 2]

    @property
    def proportions(self) -> Spacing:
        """The voxel's sides in any one unit. Uncalibrated pixels count as square."""
        return self.voxel_um or (1.0, 1.0, 1.0)

    @property
    def width(self) -> float:
        """The side, in pixels, of the area that it covers in its plane of focus."""
        focus = self.kernel[len(self.kernel) // 2].astype(np.float64)
        return float(focus.sum() / np.linalg.norm(focus))

    @property
    def sectioning(self) -> float:
        """How well it rejects other planes' light: about 0.1 in widefield, 0.8 with a pinhole, 1 in 2D."""
        peaks, sums = self.kernel.max(axis=(1, 2)), self.kernel.sum(axis=(1, 2))
        return float(peaks.sum() / peaks.max() / (sums.sum() / sums.max()))

    def share_within(self, planes: int) -> float:
        """Return the share of a kernel's light that falls into this many planes around its middle."""
        light = self.kernel.sum(axis=(1, 2), dtype=float)
        distance = np.abs(np.arange(len(light)) - len(light) // 2)
        return float(light @ ((planes + 1) / 2 - distance).clip(0, 1) / light.sum())

    def geometry(self, field: Shape, periodic: bool = False) -> Geometry:
        return Geometry(tuple(field), self.kernel, periodic, self.widest_margin)

    def within(self, shape: Sequence[int]) -> "Psf":
        """Return the PSF without the faint haze that lies further sideways than a region of this shape."""
        centre = np.array(self.kernel.shape) // 2
        half = np.minimum(centre, (centre[0], *shape[1:]))
        if not self.widest_margin or (half == centre).all():
            return self
        kernels = [cut_centred(kernel, centre, half) for kernel in self.kernels]
        kept = float(kernels[len(kernels) // 2].sum(dtype=float))
        return replace(self, kernels=tuple(k / np.float32(kept) for k in kernels), light=self.light * kept)

    def shares(self, z_um: ArrayLike) -> NDArray[np.float32]:
        """Return each kernel's weight, on the last axis, for points at these distances from the middle.

        The two nearest kernels are blended linearly. Beyond the outermost, the PSF stays as it is there.
        """
        hats = [np.interp(np.asarray(z_um, float), self.z_um, row) for row in np.eye(len(self.kernels))]
        return np.stack(hats, axis=-1).astype(np.float32)

    def at(self, z_um: float) -> Stack:
        """Return the PSF of a point at this distance from the stack's middle."""
        return np.tensordot(self.shares(z_um), self.kernels, 1)

    def annotate(self, channel: Channel) -> Channel:
        """Return `channel` with the optics that this PSF was modelled for, if it was modelled."""
        return replace(channel, optics=self.origin.optics) if isinstance(self.origin, Model) else channel


def as_volume(psfs: Mapping[int, Psf], channels: Sequence[Channel]) -> Volume:
    """Pad centred PSFs to one shape, as the channels of an image. The keys are indices into `channels`."""
    kernels = [psf.kernel for psf in psfs.values()]
    half = np.max([kernel.shape for kernel in kernels], axis=0) // 2
    pixels = np.stack([cut_centred(kernel, np.array(kernel.shape) // 2, half) for kernel in kernels])
    axes = "".join(axis for axis, size in zip("CZ", pixels.shape, strict=False) if size > 1) + "YX"
    voxel = next(iter(psfs.values())).voxel_um or (None, None, None)
    return Volume(pixels[None], voxel, tuple(psfs[i].annotate(channels[i]) for i in psfs), "PSF", axes)
