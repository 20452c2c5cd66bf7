"""Which format a path names."""

import math
import os
from pathlib import Path

PathLike = str | os.PathLike[str]

UNFINISHED = ".partial"
"""Ends the name of an output while it is being written, so that no program takes it for a result."""

# Longer suffixes first. The values are modules of this package.
READERS = {
    **dict.fromkeys((".ome.tiff", ".ome.tif", ".ome.btf", ".tiff", ".tif", ".btf", ".tf8", ".lsm"), "tiff"),
    **dict.fromkeys((".ome.zarr", ".zarr"), "ome_zarr"),
    ".czi": "czi",
    ".nd2": "nd2",
    ".lif": "lif",
}


def final_name(path: PathLike) -> str:
    """The file's name, or the one that it will have once it is finished."""
    name = Path(path).name
    return name.removesuffix(UNFINISHED).removeprefix(".") if name.endswith(UNFINISHED) else name


def image_suffix(path: PathLike) -> str:
    """Such as '.ome.tif', in lower case; empty if the name is not that of an image."""
    name = final_name(path).lower()
    return next((suffix for suffix in READERS if name.endswith(suffix)), "")


def image_stem(path: PathLike) -> str:
    """'cell' for cell.lsm and for cell.ome.tif."""
    name, suffix = final_name(path), image_suffix(path)
    return name[: -len(suffix)] if suffix else Path(name).stem


def outgrows_tiff(shape: tuple[int, ...], item_bytes: int) -> bool:
    """Whether planes, a directory for each and the metadata may pass the 4 GB that plain TIFF addresses."""
    return math.prod(shape[:-2]) * (math.prod(shape[-2:]) * item_bytes + 512) > 2**32 - 2**25


def is_zarr_folder(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))
