"""Open an image file of any supported format as a `Volume` whose pixels are read on demand."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.errors import InputError
from rltv_fiji.io.formats.table import BY_SUFFIX, FORMATS, load_module
from rltv_fiji.io.metadata.axes import name_axes, select_position
from rltv_fiji.io.metadata.record import recorded_list
from rltv_fiji.io.regions import region_shape, split_key
from rltv_fiji.io.source import StoredImage, Unreadable, check_size
from rltv_fiji.io.suffixes import UNFINISHED, PathLike, image_stem, image_suffix, is_zarr_folder
from rltv_fiji.settings.files import ReadOptions
from rltv_fiji.volume import AXES, Volume

_ZARR = BY_SUFFIX[".zarr"]  # the one format whose images are folders
_SCENES_LISTED = 12
_SIGNED_16_BIT = (1.0, -32768.0)  # how ImageJ stores such pixels


class FilePixels:
    """A file's pixels as a TCZYX array. No file stays open, and a pickled copy reads the header anew."""

    def __init__(self, path: Path, scene: int | None, axes: str | None, token: bytes = b"") -> None:
        # The token keeps `_reopen` from reusing the header of an earlier file of the same name.
        self.path, self._opening = path, (path, scene, axes, token or os.urandom(8))
        with _explained(path):
            self.stored = stored = name_axes(_choose_scene(_open(path), scene), axes)
            self.shape = tuple(stored.size(axis) for axis in AXES)
            check_size(math.prod(self.shape[:3]), math.prod(self.shape[3:]))
        scaled = np.int16 if stored.scaling == _SIGNED_16_BIT else np.float32
        self.dtype = stored.dtype.newbyteorder("=") if stored.scaling == (1, 0) else np.dtype(scaled)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        region, within = split_key(key, self.shape)
        shape, stored = region_shape(region), self.stored
        if 0 in shape:
            return np.empty(shape, self.dtype)[within]
        with _explained(self.path):
            block = stored.read(tuple(region[AXES.index(axis)] for axis in stored.axes))
        if stored.scaling != (1, 0):
            block = block * np.float32(stored.scaling[0]) + np.float32(stored.scaling[1])
        return np.asarray(Volume.from_array(block, stored.axes).pixels[within], self.dtype, order="C")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, self._opening


@lru_cache(maxsize=4)
def _reopen(*opening: Any) -> FilePixels:
    """Cache headers, since a worker gets a copy with each task and a long series takes seconds to open."""
    return FilePixels(*opening)


def read_volume(path: PathLike, options: ReadOptions | None = None) -> Volume:
    """Open the image at `path` and return it with its metadata. Pixels are read when they are indexed.

    `options` chooses a scene, and overrides the file's axes or voxel size. A file that is missing, cut short
    or too large raises `InputError` here, and not midway through the work.
    """
    options = options or ReadOptions()
    pixels = FilePixels(Path(path).expanduser().absolute(), options.scene, options.axes)
    stored, (frames, channel_count, *_) = pixels.stored, pixels.shape
    z, y, x, interval = (stored.steps.get(axis) if axis in stored.axes else None for axis in "ZYXT")
    labels = recorded_list(stored.record, "frame_labels", str)
    iterations = recorded_list(stored.record, "frame_iterations", tuple[int, ...])
    notes, saturation = stored.notes, None
    if stored.scaling not in ((1, 0), _SIGNED_16_BIT):
        notes += ("Its values are read as stored × {:g} + {:g}, as it prescribes.".format(*stored.scaling),)
    if stored.bit_depth and pixels.dtype.kind in "ui":
        saturation = float(min(2**stored.bit_depth - 1, np.iinfo(pixels.dtype.name).max))
    return Volume(
        pixels,
        voxel_size_um=(z, y, x),
        channels=stored.channels if len(stored.channels) == channel_count else (),
        name=image_stem(pixels.path),
        axes=stored.axes,
        frame_interval_s=interval,
        frame_labels=labels if len(labels) == frames else (),
        frame_iterations=iterations if len(iterations) == frames else (),
        saturation=saturation,
        notes=notes,
    ).with_voxel_size(options.voxel_size_um)


def files_of(image: Volume) -> list[Path]:
    """Return the files that hold the image's pixels: none for an array, and several for an OME-TIFF set."""
    if not isinstance(image.pixels, FilePixels):
        return []
    return sorted(file.resolve() for file in image.pixels.stored.files or [image.pixels.path])


def read_settings(path: PathLike) -> dict[str, Any] | None:
    """Return the settings recorded in one of our outputs, by option name; None for any other image."""
    return _open(Path(path).expanduser())[0].record.get("settings")


def list_scenes(path: PathLike) -> list[str]:
    """Return a short description of each scene in a file. The option `scene` counts them from 1."""
    return [_scene_title(*scene) for scene in _scenes(_open(Path(path).expanduser()))]


def is_image_path(path: PathLike) -> bool:
    """Judge by the name. Hidden files, such as unfinished outputs and macOS's '._' files, are no images."""
    path, suffix = Path(path), image_suffix(path)
    if path.name.startswith(".") or path.suffix == UNFINISHED or not suffix:
        return False
    return path.is_dir() == (BY_SUFFIX[suffix] is _ZARR)


def _open(path: Path) -> list[StoredImage]:
    with _explained(path):
        if path.is_dir():
            if not is_zarr_folder(path):
                raise Unreadable("is a folder, not an image")
            reader = _ZARR.reader
        elif path.stat().st_size == 0:
            raise Unreadable("is empty")
        elif (row := BY_SUFFIX.get(image_suffix(path))) and row is not _ZARR:
            reader = row.reader
        else:
            raise Unreadable(f"is not of a format that can be read: {', '.join(f.name for f in FORMATS)}")
        try:
            images: list[StoredImage] = load_module(reader).open_images(path)
        except MemoryError:
            raise Unreadable("is damaged: its header claims more than fits in memory") from None
        if not images:
            raise Unreadable("holds no image")
        return images


def _scenes(images: list[StoredImage]) -> Iterator[tuple[StoredImage, int]]:
    """Each position of each stored image is a scene."""
    return ((image, position) for image in images for position in range(image.size("P")))


def _choose_scene(images: list[StoredImage], scene: int | None) -> StoredImage:
    total = sum(image.size("P") for image in images)
    if (scene is None and total > 1) or (scene or 1) > total:
        first = islice(_scenes(images), _SCENES_LISTED)
        listed = "; ".join(f"{number}: {_scene_title(*one)}" for number, one in enumerate(first, 1))
        more = "; ..." if total > _SCENES_LISTED else ""
        raise Unreadable(f"holds {total} image(s); choose one with the option 'scene' ({listed}{more})")
    image, position = next(islice(_scenes(images), (scene or 1) - 1, None))
    if image.fault:
        raise Unreadable(image.fault)
    if image.dtype.kind not in "buif":
        raise Unreadable(f"holds {image.dtype} pixels, which are not real numbers")
    return select_position(image, position)


def _scene_title(image: StoredImage, position: int) -> str:
    scene = select_position(image, position)
    place = f"position {position + 1}" if image.size("P") > 1 else ""
    size = f"{' × '.join(map(str, scene.shape))} {scene.axes.replace('Q', '?')}"
    return ", ".join(filter(None, (image.name, place, size)))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn any failure to read `path` into an `InputError` of one sentence."""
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
