"""Decide which of a file's dimensions are T, C, Z, Y and X."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.io.source import Region, Source, Unreadable, flat_index, indices, region_shape
from rltv_fiji.volume import AXES


def scene_count(source: Source) -> int:
    return source.size("P")


def select_scene(source: Source, number: int) -> Source:
    """One of the source's separate images, without the dimensions of size 1 other than Y and X."""
    counts = [size if axis == "P" else 1 for axis, size in zip(source.axes, source.shape, strict=True)]
    fixed = [slice(int(index), int(index) + 1) for index in np.unravel_index(number, counts)]
    kept = [n for n, axis in enumerate(source.axes) if axis in "YX" or (axis != "P" and source.shape[n] > 1)]

    def read(region: Region) -> NDArray[Any]:
        parts = dict(zip(kept, region, strict=True))
        return source.read(tuple(parts.get(n, part) for n, part in enumerate(fixed))).reshape(
            region_shape(region)
        )

    axes = "".join(source.axes[n] for n in kept)
    scene = replace(source, axes=axes, shape=tuple(source.shape[n] for n in kept), read=read)
    return _with_y(scene) if "X" in axes and "Y" not in axes else scene


def _with_y(source: Source) -> Source:
    """A scan in XZ or XT is one row high. With no neighbouring row, the step in x serves for y."""
    at = source.axes.index("X")
    return replace(
        source,
        axes=source.axes.replace("X", "YX"),
        steps={**source.steps, "Y": source.steps.get("X")},
        shape=(*source.shape[:at], 1, *source.shape[at:]),
        read=lambda region: np.expand_dims(source.read(region[:at] + region[at + 1 :]), at),
    )


def name_axes(source: Source, wanted: str | None) -> Source:
    """The source with only T, C, Z, Y and X as axes, each at most once."""
    if wanted:
        return _override(source, wanted)
    axes, notes = source.axes, source.notes
    if "S" in axes and "C" not in axes:
        axes = axes.replace("S", "C")
        notes += (f"Its {source.size('S')} colour samples are taken as channels.",)
    if "Q" in axes and "Z" not in axes:
        axes = axes.replace("Q", "Z")
        notes += (f"It does not say what its {source.size('Q')} planes are; they are taken as z.",)
    if not _valid(axes):
        raise Unreadable(
            f"has dimensions of {_sizes(source.shape)} ({source.axes.replace('Q', '?')}) and does not say "
            f"which is which; name them with the option 'axes', such as {'TZCYX'[-len(axes) :]}"
        )
    return replace(source, axes=axes, notes=notes)


def _override(source: Source, wanted: str) -> Source:
    """`wanted` renames the dimensions or, with sizes as in 'TZ3C2YX', divides the planes anew."""
    text = re.sub(r"[\s,=]", "", wanted.upper())
    named = re.findall(r"(\D)(\d*)", text)
    axes = "".join(axis for axis, _ in named)
    if not _valid(axes) or text[0].isdigit():
        raise Unreadable(
            f"cannot have the axes '{wanted}'; use Y and X and any of T, C and Z, each at most once"
        )
    if axes != text:
        return replace(_divide(source, [int(size) if size else None for _, size in named], wanted), axes=axes)
    if len(axes) != len(source.axes):
        if all(source.size(axis) == 1 for axis in axes if axis not in source.axes) and source.axes == "".join(
            axis for axis in axes if axis in source.axes
        ):
            return source  # the same axes, with some of size 1 spelled out
        raise Unreadable(
            f"has {len(source.axes)} dimensions ({_sizes(source.shape)}), which the axes '{wanted}' do not "
            "describe; give one letter for each, or sizes that divide its planes, as in TZ3C2YX"
        )
    moved = {
        new: source.steps.get(old)
        for old, new in zip(source.axes, axes, strict=True)
        if {old, new} <= {*"ZYX"}
    }
    return replace(source, axes=axes, steps={**source.steps, **moved})


def _divide(source: Source, sizes: list[int | None], wanted: str) -> Source:
    planes = math.prod(source.shape[:-2])
    known = math.prod(size for size in sizes[:-2] if size is not None)
    leading = tuple(planes // max(known, 1) if size is None else size for size in sizes[:-2])
    plane_fits = all(size in (None, real) for size, real in zip(sizes[-2:], source.shape[-2:], strict=True))
    if math.prod(leading) != planes or sizes[:-2].count(None) > 1 or not plane_fits:
        raise Unreadable(
            f"has {planes} planes of {_sizes(source.shape[-2:])}, which the axes '{wanted}' do not divide; "
            "give the size of all but one of T, C and Z, as in TZ3C2YX"
        )

    def read(region: Region) -> NDArray[Any]:
        block = np.empty(region_shape(region), source.dtype)
        for plane, index in zip(block.reshape(-1, *block.shape[-2:]), indices(region[:-2]), strict=True):
            stored = np.unravel_index(flat_index(index, leading), source.shape[:-2])
            plane[...] = source.read((*(slice(int(n), int(n) + 1) for n in stored), *region[-2:]))
        return block

    return replace(source, shape=leading + source.shape[-2:], read=read)


def _valid(axes: str) -> bool:
    return len(set(axes)) == len(axes) and {*"YX"} <= {*axes} <= {*AXES}


def _sizes(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))
