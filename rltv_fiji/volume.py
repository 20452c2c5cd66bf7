"""An image as the whole package sees it: TCZYX pixels, voxel size, and each channel's optics."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rltv_fiji.errors import InputError

AXES = "TCZYX"

Stack = NDArray[Any]
"""One channel at one time point, ZYX. A 2D image has one plane."""
Spacing = tuple[float, float, float]
"""A voxel size of which all of Z, Y and X are known, in micrometres."""
VoxelSize = tuple[float | None, float | None, float | None]
"""Z, Y and X in micrometres, each None where the image does not state it."""


def are_valid_axes(axes: str) -> bool:
    """Tell whether `axes` holds Y, X and any of T, C and Z, each at most once and in any order."""
    return len(set(axes)) == len(axes) and {*"YX"} <= {*axes} <= {*AXES}


class Pixels(Protocol):
    """A TCZYX array, in memory or read on demand. Integers and slices give NumPy arrays."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, key: Any, /) -> NDArray[Any]: ...


@dataclass(frozen=True)
class Optics:
    """What a file says about how one channel was recorded; None where it is silent."""

    microscope: str | None = None  # confocal, widefield, spinning-disk or two-photon
    na: float | None = None
    immersion_index: float | None = None
    excitation_nm: float | None = None
    emission_nm: float | None = None
    pinhole_au: float | None = None
    pinhole_um: float | None = None  # diameter at the instrument's pinhole plane
    magnification: float | None = None  # from the sample to the pinhole plane
    sources: Mapping[str, str] = field(default_factory=dict)  # where each value came from; only displayed


@dataclass(frozen=True)
class Channel:
    name: str = ""
    color: tuple[int, int, int] | None = None
    optics: Optics = Optics()
    transmitted: bool = False  # transmitted light, such as DIC, and not fluorescence
    not_restored: str = ""  # in a result, why this channel is as it was recorded


@dataclass(frozen=True, repr=False)
class Volume:
    """An image with its metadata. Its pixels are always TCZYX, whatever order its file or array has."""

    pixels: Pixels
    voxel_size_um: VoxelSize = (None, None, None)
    channels: tuple[Channel, ...] = ()  # one for each channel; blank ones are made when left out
    name: str = "image"
    axes: str = AXES  # the axes of its file or array, in the order that `to_array` returns
    frame_interval_s: float | None = None
    frame_labels: tuple[str, ...] = ()  # for stacks whose T axis is a slider: iterations, or a sweep
    frame_iterations: tuple[tuple[int, ...], ...] = ()  # of iterates: [frame][restored channel]
    saturation: float | None = None  # the detector's top value, where the file states its bit depth
    notes: tuple[str, ...] = ()  # what the reader had to interpret

    def __post_init__(self) -> None:
        if not self.channels:
            object.__setattr__(self, "channels", (Channel(),) * self.pixels.shape[1])

    def __repr__(self) -> str:
        sizes = ", ".join(f"{axis}={size}" for axis, size in zip(AXES, self.shape, strict=True))
        return f"Volume({self.name!r}, {sizes}, {self.pixels.dtype}, voxel_size_um={self.voxel_size_um})"

    def with_voxel_size(self, given: Spacing | None) -> "Volume":
        """Return the volume with the `given` voxel size, if there is one.

        A conflict with its own size is noted, since the option may come from another image's settings file.
        """
        if given is None:
            return self
        conflicts = [
            f"{new:g} µm in {axis} replaces the image's own {own:g} µm"
            for axis, new, own in zip("ZYX", given, self.voxel_size_um, strict=True)
            if own and not math.isclose(new, own, rel_tol=0.01)
        ]
        notes = (f"The given voxel size of {', and '.join(conflicts)}.",) if conflicts else ()
        return replace(self, voxel_size_um=given, notes=self.notes + notes)

    @classmethod
    def from_array(cls, array: ArrayLike, axes: str | None = None, **metadata: Any) -> "Volume":
        """Wrap an array without copying it.

        `axes` names its dimensions, as in "CZYX"; without it, the array must be YX or ZYX. `metadata` sets
        the other fields, such as `voxel_size_um`.
        """
        pixels = np.asarray(array)
        if pixels.dtype.kind not in "buif" or pixels.size == 0:
            raise InputError(f"An image must hold real numbers, not {pixels.size} values of {pixels.dtype}.")
        if axes is None and pixels.ndim not in (2, 3):
            raise InputError(
                f"An array of shape {pixels.shape} is neither YX nor ZYX; name its axes, as in axes='CZYX'."
            )
        axes = (axes or AXES[-pixels.ndim :]).upper()
        if len(axes) != pixels.ndim or not are_valid_axes(axes):
            raise InputError(
                f"The axes '{axes}' do not describe an array of shape {pixels.shape}; "
                "give one of T, C, Z, Y and X for each dimension, Y and X among them."
            )
        ordered = pixels.transpose([axes.index(axis) for axis in AXES if axis in axes])
        return cls(ordered[tuple(slice(None) if a in axes else None for a in AXES)], axes=axes, **metadata)

    def to_array(self) -> NDArray[Any]:
        """Read all pixels, as an array with the dimensions of `self.axes`."""
        extra = [a for a, size in zip(AXES, self.shape, strict=True) if size > 1 and a not in self.axes]
        axes = "".join(extra) + self.axes
        pixels = np.asarray(self.pixels[tuple(slice(None) if axis in axes else 0 for axis in AXES)])
        kept = [axis for axis in AXES if axis in axes]
        return pixels.transpose([kept.index(axis) for axis in axes])

    def stack(self, frame: int = 0, channel: int = 0) -> Stack:
        """Read the ZYX stack of one time point and channel, both counted from 0."""
        return np.asarray(self.pixels[frame, channel])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.pixels.shape)

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return self.shape[2:]


@dataclass(frozen=True)
class LazyStack:
    """One channel at one time point of a volume, read only as far as it is asked for."""

    pixels: Pixels
    frame: int
    channel: int
    before_reading: Callable[[], object] = tuple  # lets a long pass be cancelled; the default does nothing

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.pixels.shape[2:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.pixels.dtype

    def __getitem__(self, key: Any) -> Stack:
        self.before_reading()
        return np.asarray(self.pixels[self.frame, self.channel, *np.index_exp[key]])
