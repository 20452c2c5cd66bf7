"""Tell from a path which image format it names, also while the file is being written."""

import os
from pathlib import Path

from rltv_fiji.io.formats.table import BY_SUFFIX

PathLike = str | os.PathLike[str]
UNFINISHED = ".partial"  # ends an output's name while it is written, so that no program takes it for a result


def final_name(path: PathLike) -> str:
    """Return the file's name, or the one that it will have once it is finished."""
    name = Path(path).name
    return name.removesuffix(UNFINISHED).removeprefix(".") if name.endswith(UNFINISHED) else name


def image_suffix(path: PathLike) -> str:
    """Return the longest image suffix that ends the name, such as '.ome.tif', in lower case; or else ''."""
    return max(filter(final_name(path).lower().endswith, BY_SUFFIX), key=len, default="")


def image_stem(path: PathLike) -> str:
    """Return the name without its suffix: 'cell' for both cell.lsm and cell.ome.tif."""
    name, suffix = final_name(path), image_suffix(path)
    return name[: -len(suffix)] if suffix else Path(name).stem


def is_zarr_folder(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))
