"""Open an image file of any supported format as a `Volume` whose pixels are read on demand."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.errors import InputError
from rltv_fiji.io.metadata.axes import name_axes, scene_count, select_scene
from rltv_fiji.io.regions import split_key
from rltv_fiji.io.source import Source, Unreadable, check_size, region_shape
from rltv_fiji.io.suffixes import READERS, UNFINISHED, PathLike, image_stem, image_suffix, is_zarr_folder
from rltv_fiji.settings.files import ReadOptions
from rltv_fiji.volume import AXES, Volume

_SCENES_LISTED = 12
_SIGNED_16_BIT = (1.0, -32768.0)  # how ImageJ stores such pixels


class FilePixels:
    """TCZYX pixels. No file stays open between reads, and a pickled copy reads the header anew."""

    def __init__(self, path: Path, scene: int | None, axes: str | None, token: bytes = b"") -> None:
        self.path, self._opening = path, (path, scene, axes, token or os.urandom(8))
        with _explained(path):
            self.source = source = name_axes(_choose(_open(path), scene), axes)
            check_size(
                source.size("T") * source.size("C") * source.size("Z"), source.size("Y") * source.size("X")
            )
        self.shape = tuple(source.size(axis) for axis in AXES)
        scaled = np.int16 if source.scaling == _SIGNED_16_BIT else np.float32
        self.dtype = source.dtype.newbyteorder("=") if source.scaling == (1, 0) else np.dtype(scaled)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        region, within = split_key(key, self.shape)
        shape, source = region_shape(region), self.source
        if 0 in shape:
            return np.empty(shape, self.dtype)[within]
        with _explained(self.path):
            block = source.read(tuple(region[AXES.index(axis)] for axis in source.axes))
        if source.scaling != (1, 0):
            block = block * np.float32(source.scaling[0]) + np.float32(source.scaling[1])
        block = block.transpose([source.axes.index(axis) for axis in AXES if axis in source.axes])
        return np.asarray(block.reshape(shape)[within], self.dtype, order="C")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, self._opening


@lru_cache(maxsize=4)
def _reopen(*opening: Any) -> FilePixels:
    """A worker gets a copy with each task, and a long series' directories can take seconds to read."""
    return FilePixels(*opening)


def read_volume(path: PathLike, options: ReadOptions | None = None) -> Volume:
    """Reads only the metadata. A file that is cut short or too large is refused here, not midway."""
    options = options or ReadOptions()
    pixels = FilePixels(Path(path).expanduser().absolute(), options.scene, options.axes)
    source = pixels.source
    frames, channel_count = pixels.shape[:2]
    z, y, x, interval = (source.steps.get(axis) if axis in source.axes else None for axis in "ZYXT")
    labels = tuple(map(str, source.record.get("frame_labels", ())))
    notes = source.notes
    if source.scaling not in ((1, 0), _SIGNED_16_BIT):
        notes += ("Its values are read as stored × {:g} + {:g}, as it prescribes.".format(*source.scaling),)
    return Volume(
        pixels,
        voxel_size_um=(z, y, x),
        channels=source.channels if len(source.channels) == channel_count else (),
        name=image_stem(pixels.path),
        axes=source.axes,
        frame_interval_s=interval,
        frame_labels=labels if len(labels) == frames else (),
        saturation=_top_value(source.bit_depth, pixels.dtype),
        notes=notes,
    ).with_voxel_size(options.voxel_size_um)


def files_of(image: Volume) -> list[Path]:
    """Those that hold its pixels: none for an array, and several for an OME-TIFF that is a set."""
    if not isinstance(image.pixels, FilePixels):
        return []
    return sorted(file.resolve() for file in image.pixels.source.files or [image.pixels.path])


def read_settings(path: PathLike) -> dict[str, Any] | None:
    """The settings that made one of our outputs; None for any other file."""
    return _open(Path(path).expanduser())[0].record.get("settings")


def list_scenes(path: PathLike) -> list[str]:
    """A short description of each image in a file. The option `scene` counts them from 1."""
    return list(_scene_titles(_open(Path(path).expanduser())))


def is_image_path(path: PathLike) -> bool:
    """Judged by name. Hidden files, such as the '._' companions that macOS leaves, are not images."""
    path = Path(path)
    if path.name.startswith(".") or path.suffix == UNFINISHED or not (suffix := image_suffix(path)):
        return False
    return path.is_dir() == (READERS[suffix] == "ome_zarr")


def _open(path: Path) -> list[Source]:
    with _explained(path):
        if path.is_dir():
            if not is_zarr_folder(path):
                raise Unreadable("is a folder, not an image")
            reader = "ome_zarr"
        elif path.stat().st_size == 0:
            raise Unreadable("is empty")
        elif (reader := READERS.get(image_suffix(path), "ome_zarr")) == "ome_zarr":
            raise Unreadable("is not of a format that can be read: TIFF, LSM, CZI, ND2, LIF or OME-Zarr")
        try:
            sources: list[Source] = import_module(f"rltv_fiji.io.formats.{reader}").open_sources(path)
        except MemoryError:
            raise Unreadable("is damaged: its header claims more than fits in memory") from None
        if not sources:
            raise Unreadable("holds no image")
        return sources


def _choose(sources: list[Source], scene: int | None) -> Source:
    total = sum(map(scene_count, sources))
    if (scene is None and total > 1) or (scene or 1) > total:
        titles = islice(_scene_titles(sources), _SCENES_LISTED)
        listed = "; ".join(f"{number}: {title}" for number, title in enumerate(titles, 1))
        more = "; ..." if total > _SCENES_LISTED else ""
        raise Unreadable(f"holds {total} image(s); choose one with the option 'scene' ({listed}{more})")
    number = (scene or 1) - 1
    for source in sources:
        if number < scene_count(source):
            break
        number -= scene_count(source)
    if source.fault:
        raise Unreadable(source.fault)
    if source.dtype.kind not in "buif":
        raise Unreadable(f"holds {source.dtype} pixels, which are not real numbers")
    return select_scene(source, number)


def _scene_titles(sources: list[Source]) -> Iterator[str]:
    for source in sources:
        one, count = select_scene(source, 0), scene_count(source)
        size = f"{' × '.join(map(str, one.shape))} {one.axes.replace('Q', '?')}"
        for number in range(1, count + 1):
            yield ", ".join(filter(None, (source.name, f"position {number}" * (count > 1), size)))


def _top_value(bit_depth: int | None, dtype: np.dtype[Any]) -> float | None:
    if dtype.kind not in "ui" or not bit_depth:
        return None
    return float(min(2**bit_depth - 1, np.iinfo(dtype).max))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except Unreadable as error:
        raise InputError(f"'{path}' {error}.") from None
    except FileNotFoundError:
        raise InputError(f"The file '{path}' does not exist.") from None
    except Exception as error:  # the format libraries raise nearly anything on a damaged file
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"'{path}' cannot be read: {error.strerror.lower()}.") from error
        detail = " ".join(str(error).split())[:120].rstrip(".")
        detail = f" ({detail})" if " " in detail and "\\x" not in detail else ""  # no bare key or bytes
        raise InputError(f"'{path}' is damaged, cut short or not an image of its kind{detail}.") from error
