"""An xarray as a volume, without importing xarray."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rltv_fiji.errors import InputError
from rltv_fiji.io.formats import image_stem
from rltv_fiji.io.units import step_um
from rltv_fiji.volume import Volume

_AXES = {
    "x": "X", "col": "X", "y": "Y", "row": "Y", "z": "Z", "pln": "Z",
    "c": "C", "ch": "C", "channel": "C", "t": "T", "time": "T",
}  # fmt: skip
_EVEN = 1e-3


def from_xarray(array: Any, axes: str | None = None) -> Volume:
    """Coordinates are in micrometres unless their `units` say otherwise; 0, 1, 2, ... is no calibration."""
    axes = (axes or axes_named(array.dims)).upper()
    steps = {axis: _step(array, name) for axis, name in zip(axes, array.dims, strict=False) if axis in "ZYX"}
    if steps.get("X") == steps.get("Y") == 1:
        steps = {}
    voxel = tuple(steps.get(axis) for axis in "ZYX")
    name = "image" if array.name in (None, "None") else image_stem(str(array.name))
    return Volume.from_array(array.to_numpy(), axes, voxel_size_um=voxel, name=name)


def axes_named(names: Sequence[Any]) -> str:
    if unknown := [str(name) for name in names if str(name).lower() not in _AXES]:
        raise InputError(
            f"The dimension '{unknown[0]}' is not one of x, y, z, c and t; name them, as in axes='ZYX'."
        )
    return "".join(_AXES[str(name).lower()] for name in names)


def _step(array: Any, name: Any) -> float | None:
    if name not in array.coords or array.sizes[name] < 2 or array.coords[name].dtype.kind not in "fiu":
        return None
    places = array.coords[name]
    steps = np.diff(places.to_numpy().astype(float))
    if np.ptp(steps) > _EVEN * abs(steps.mean()):
        raise InputError(
            f"The coordinates of '{name}' are not evenly spaced, so the image has no voxel size."
        )
    return step_um(steps.mean(), places.attrs.get("units", "µm"))
