"""The table of image formats. A format's modules are imported on first use, since some are slow to load.

A reader has `open_images(path)`, which returns a `StoredImage` for each image in the file. A writer has
`create(path, like, dtype, record)`, which writes a file of zeros and returns `write.Output.start`. If the
format stores display ranges, it also has `set_display_ranges(path, ranges)`.
"""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]  # in lower case, the usual one first
    reader: str  # the name of a module in this folder
    writer: str = ""  # likewise; empty if the format is only read


FORMATS = (
    Format("TIFF", (".tif", ".tiff"), reader="tiff", writer="imagej"),
    Format("BigTIFF", (".btf", ".tf8"), reader="tiff"),
    Format("OME-TIFF", (".ome.tif", ".ome.tiff", ".ome.btf"), reader="tiff", writer="tiff"),
    Format("OME-Zarr", (".ome.zarr", ".zarr"), reader="ome_zarr", writer="ome_zarr"),
    Format("LSM", (".lsm",), reader="tiff"),
    Format("CZI", (".czi",), reader="czi"),
    Format("ND2", (".nd2",), reader="nd2"),
    Format("LIF", (".lif",), reader="lif"),
)
BY_SUFFIX = {suffix: row for row in FORMATS for suffix in row.suffixes}


def load_module(name: str) -> ModuleType:
    return import_module(f"{__package__}.{name}")
