"""Decide which of a file's dimensions are T, C, Z, Y and X."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.io.regions import Slices, flat_index, gather, region_shape
from rltv_fiji.io.source import StoredImage, Unreadable
from rltv_fiji.volume import are_valid_axes


def select_position(image: StoredImage, number: int) -> StoredImage:
    """Return position `number`, counted from 0, without the dimensions of size 1 other than Y and X."""
    counts = [size if axis == "P" else 1 for axis, size in zip(image.axes, image.shape, strict=True)]
    fixed = [slice(int(index), int(index) + 1) for index in np.unravel_index(number, counts)]
    kept = [n for n, axis in enumerate(image.axes) if axis in "YX" or (axis != "P" and image.shape[n] > 1)]
    axes, shape, steps = image.axes + "Y", (*image.shape, 1), image.steps  # with a spare Y at the end
    if "X" in image.axes and "Y" not in image.axes:  # a scan in XZ or XT is one row high
        kept.insert(kept.index(image.axes.index("X")), len(image.axes))
        steps = {**steps, "Y": steps.get("X")}

    def read(region: Slices) -> NDArray[Any]:
        parts = dict(zip(kept, region, strict=True))
        block = image.read(tuple(parts.get(n, part) for n, part in enumerate(fixed)))
        return block.reshape(region_shape(region))

    axes, shape = "".join(axes[n] for n in kept), tuple(shape[n] for n in kept)
    return replace(image, axes=axes, shape=shape, steps=steps, read=read)


def name_axes(image: StoredImage, wanted: str | None) -> StoredImage:
    """Return the image with distinct axes out of TCZYX: those of the option `wanted`, or else the file's."""
    if wanted:
        return _override(image, wanted)
    axes, notes = image.axes, image.notes
    if "S" in axes and "C" not in axes:
        axes = axes.replace("S", "C")
        notes += (f"Its {image.size('S')} colour samples are taken as channels.",)
    if "Q" in axes and "Z" not in axes:
        axes = axes.replace("Q", "Z")
        notes += (f"It does not say what its {image.size('Q')} planes are; they are taken as z.",)
    if not are_valid_axes(axes):
        raise Unreadable(
            f"has dimensions of {_sizes(image.shape)} ({image.axes.replace('Q', '?')}) and does not say "
            f"which is which; name them with the option 'axes', such as {'TZCYX'[-len(axes) :]}"
        )
    return replace(image, axes=axes, notes=notes)


def _override(image: StoredImage, wanted: str) -> StoredImage:
    """`wanted` renames the dimensions or, with sizes as in 'TZ3C2YX', divides the planes anew."""
    text = re.sub(r"[\s,=]", "", wanted.upper())
    named = re.findall(r"(\D)(\d*)", text)
    axes = "".join(axis for axis, _ in named)
    if not are_valid_axes(axes) or text[0].isdigit():
        raise Unreadable(
            f"cannot have the axes '{wanted}'; use Y and X and any of T, C and Z, each at most once"
        )
    if axes != text:
        return replace(_divide(image, [int(size) if size else None for _, size in named], wanted), axes=axes)
    if len(axes) != len(image.axes):
        if "".join(axis for axis in axes if axis in image.axes) == image.axes:
            return image  # the same axes, with some of size 1 spelled out
        raise Unreadable(
            f"has {len(image.axes)} dimensions ({_sizes(image.shape)}), which the axes '{wanted}' do not "
            "describe; give one letter for each, or sizes that divide its planes, as in TZ3C2YX"
        )
    renamed = zip(image.axes, axes, strict=True)
    moved = {new: image.steps.get(old) for old, new in renamed if old in "ZYX" and new in "ZYX"}
    return replace(image, axes=axes, steps={**image.steps, **moved})


def _divide(image: StoredImage, sizes: list[int | None], wanted: str) -> StoredImage:
    planes = math.prod(image.shape[:-2])
    known = math.prod(size for size in sizes[:-2] if size is not None)
    leading = tuple(planes // max(known, 1) if size is None else size for size in sizes[:-2])
    plane_fits = all(size in (None, real) for size, real in zip(sizes[-2:], image.shape[-2:], strict=True))
    if math.prod(leading) != planes or sizes[:-2].count(None) > 1 or not plane_fits:
        raise Unreadable(
            f"has {planes} planes of {_sizes(image.shape[-2:])}, which the axes '{wanted}' do not divide; "
            "give the size of all but one of T, C and Z, as in TZ3C2YX"
        )

    def read(region: Slices) -> NDArray[Any]:
        def plane(index: tuple[int, ...]) -> NDArray[Any]:
            stored = np.unravel_index(flat_index(index, leading), image.shape[:-2])
            return image.read((*(slice(int(n), int(n) + 1) for n in stored), *region[-2:]))

        return gather(region, len(leading), image.dtype, plane)

    return replace(image, shape=leading + image.shape[-2:], read=read)


def _sizes(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))
