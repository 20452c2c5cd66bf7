"""Convert an xarray into a volume, without importing xarray."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rltv_fiji.errors import InputError
from rltv_fiji.io.metadata.units import micrometres, seconds, step_um
from rltv_fiji.io.suffixes import image_stem
from rltv_fiji.volume import Channel, Spacing, Volume, VoxelSize

_AXES = {
    "x": "X", "col": "X", "y": "Y", "row": "Y", "z": "Z", "pln": "Z",
    "c": "C", "ch": "C", "channel": "C", "t": "T", "time": "T",
}  # fmt: skip
_NO_LENGTH = ("pixel", "pixels", "px", "1")
_JITTER = 0.1  # of a step: stages report their positions rounded
# Outside these, bare numbers are metres or nanometres rather than micrometres.
_SMALLEST_BARE_STEP, _LARGEST_BARE_STEP = 1e-3, {"Z": 50, "Y": 15, "X": 15}


def from_xarray(array: Any, axes: str | None = None, voxel_size_um: Spacing | None = None) -> Volume:
    """Return a DataArray as a volume. Its dimensions and coordinates fill in what the arguments do not."""
    if hasattr(array, "data_vars"):
        raise InputError("An xarray Dataset holds several arrays; give one of them, as in dataset['name'].")
    if not hasattr(array, "coords"):  # pyimagej gives Java's images `dims` too
        raise InputError(
            f"This function does not take {type(array).__name__}; use rltv_fiji.fiji.deconvolve, "
            "or convert it with ij.py.from_java."
        )
    name = "image" if array.name in (None, "None") else image_stem(str(array.name))
    axes = axes or _axes_named(array.dims)
    volume = Volume.from_array(array.to_numpy(), axes, name=name)
    named = zip(volume.axes, array.dims, strict=True)
    places = {axis: array.coords[dimension] for axis, dimension in named if dimension in array.coords}
    labels = places["C"].to_numpy().tolist() if "C" in places else []
    return replace(
        volume,
        voxel_size_um=voxel_size_um or _voxel_size(places),
        channels=tuple(Channel(label if isinstance(label, str) else "") for label in labels),
        frame_interval_s=_frame_interval(places["T"]) if "T" in places else None,
    )


def _axes_named(dimensions: Sequence[Any]) -> str | None:
    names = [str(dimension) for dimension in dimensions]
    if names == [f"dim_{index}" for index in range(len(names))]:  # made from a bare array
        return None
    if unknown := [name for name in names if name.lower() not in _AXES]:
        raise InputError(
            f"The dimension '{unknown[0]}' is not one of x, y, z, c and t; rename it, select one place "
            "along it, or name all dimensions, as in axes='ZYX'."
        )
    return "".join(_AXES[name.lower()] for name in names)


def _voxel_size(places: dict[str, Any]) -> VoxelSize:
    """Take each step from its axis's coordinates, unless those merely count pixels."""
    lengths = {
        axis: along
        for axis, along in places.items()
        if axis in "ZYX" and along.size > 1 and along.dtype.kind in "fiu" and _unit(along) not in _NO_LENGTH
    }
    counting = {axis for axis, along in lengths.items() if not _unit(along) and _even_step(along) == 1}
    if {"X", "Y"} <= counting:
        return None, None, None
    # Planes may well be 1 µm apart, but not if they are numbered, or if only their axis lacks a unit.
    has_units = any(map(_unit, lengths.values()))
    unstated = {axis for axis in counting if has_units or lengths[axis].dtype.kind != "f"}
    z, y, x = (_step_um(axis, lengths[axis]) if axis in lengths.keys() - unstated else None for axis in "ZYX")
    return z, y, x


def _step_um(axis: str, along: Any) -> float | None:
    step, unit = _even_step(along), _unit(along)
    if step is None:
        problem = "are not evenly spaced"
    elif unit and not micrometres(1, unit):
        problem = f"have the unknown unit '{unit}'"
    elif not unit and not _SMALLEST_BARE_STEP <= step <= _LARGEST_BARE_STEP[axis]:
        problem = f"have no 'units' attribute and are {step:.3g} apart, which is unlikely to be micrometres"
    else:
        return step_um(step, unit or "µm")
    raise InputError(f"The coordinates of '{along.name}' {problem}; give voxel_size_um=(z, y, x).")


def _even_step(values: Any) -> float | None:
    places = np.asarray(values, float)
    step = abs(places[-1] - places[0]) / (len(places) - 1)
    offsets = np.abs(places - np.linspace(places[0], places[-1], len(places)))
    return float(step) if offsets.max() < _JITTER * step else None


def _unit(along: Any) -> str:
    return str(along.attrs.get("units") or along.attrs.get("unit") or "")


def _frame_interval(along: Any) -> float | None:
    times = along.to_numpy()
    if len(times) < 2 or times.dtype.kind not in "fiumM":
        return None
    if times.dtype.kind in "mM":
        return seconds(_even_step((times - times[0]) / np.timedelta64(1, "s")), "s")
    return seconds(_even_step(times), _unit(along))
