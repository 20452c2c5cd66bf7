"""Read an ImageJ image as a `Volume`. Nothing here changes the image, its selection or its position."""

import math
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.errors import InputError
from rltv_fiji.fiji.bridge.java import Java, JavaObject, get_field, text
from rltv_fiji.io.formats.imagej import channels_from_info, info_text
from rltv_fiji.io.metadata.axes import name_axes
from rltv_fiji.io.metadata.record import from_pairs, make_record
from rltv_fiji.io.metadata.units import seconds, step_um
from rltv_fiji.io.read import list_scenes, read_volume
from rltv_fiji.io.regions import split_key
from rltv_fiji.io.source import StoredImage, Unreadable
from rltv_fiji.io.suffixes import image_stem
from rltv_fiji.settings.files import ReadOptions
from rltv_fiji.volume import Channel, Optics, Volume, VoxelSize

FIGURE, OPENED_FROM = "rltv-fiji.figure", "rltv-fiji.path"  # properties of the images that we make

_PLOT = "thePlot"  # the property in which ImageJ keeps a plot's data
_STORED = {8: np.uint8, 16: np.uint16, 24: np.int32, 32: np.float32}
_RGB = Channel("red", (255, 0, 0)), Channel("green", (0, 255, 0)), Channel("blue", (0, 0, 255))
_STRAIGHT_LINE = 0  # ImageJ's number for this calibration function
_SCENES_SEARCHED = 64


class WindowPixels:
    """TCZYX pixels, fetched plane by plane. `numbers` gives each plane's place in ImageJ's stack, from 0."""

    def __init__(self, java: Java, image: JavaObject, numbers: NDArray[np.intp]) -> None:
        self._java, self._stack, self._numbers = java, image.getImageStack(), numbers
        self._depth = int(image.getBitDepth())
        self.shape = (*numbers.shape, int(image.getHeight()), int(image.getWidth()))
        self.dtype: np.dtype[Any] = np.dtype(np.uint8 if self._depth == 24 else _STORED[self._depth])
        calibration = image.getCalibration()
        self._line = None  # the offset and slope of a straight-line calibration
        if calibration.isSigned16Bit():
            self.dtype = np.dtype(np.int16)
        elif self._depth in (8, 16) and calibration.getFunction() == _STRAIGHT_LINE:
            self._line = java.values(calibration.getCoefficients(), np.float64).astype(np.float32)
            self.dtype = np.dtype(np.float32)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        region, within = split_key(key, self.shape)
        numbers = self._numbers[region[:3]]
        block = np.empty((*numbers.shape, *(part.stop - part.start for part in region[3:])), self.dtype)
        for index, number in np.ndenumerate(numbers):
            block[index] = self._plane(int(number))[region[3:]]
        return block[within]

    def _plane(self, number: int) -> NDArray[Any]:
        number, colour = divmod(number, 3 if self._depth == 24 else 1)
        stored = self._stack.getPixels(number + 1)
        if stored is None:
            raise InputError(f"ImageJ cannot give plane {number + 1} of the image; has it been closed?")
        plane = self._java.values(stored, _STORED[self._depth]).reshape(self.shape[3:])
        if self._depth == 24:
            return (plane >> (16 - 8 * colour)).astype(np.uint8)
        if self.dtype == np.int16:
            return (plane ^ 0x8000).view(np.int16)
        return plane if self._line is None else plane * self._line[1] + self._line[0]


class Window:
    """An `ImagePlus`, which need not be on the screen."""

    def __init__(self, java: Java, image: JavaObject) -> None:
        self.java, self.image = java, image
        self.title = str(image.getTitle())
        self.name = image_stem(self.title.replace("/", "-").replace("\\", "-")) or "image"
        self.is_rgb = image.getBitDepth() == 24
        self.frames, self.slices = int(image.getNFrames()), int(image.getNSlices())
        self.channel_count = int(image.getNChannels()) * (3 if self.is_rgb else 1)
        self.info = text(image.getInfoProperty()) or self._info_of_split_channel()
        self.record = from_pairs(line.partition(" = ")[::2] for line in self.info.splitlines())
        calibration = image.getCalibration()
        interval = get_field(calibration, "frameInterval")
        self.frame_interval_s = seconds(interval, text(calibration.getTimeUnit()))

    @property
    def path(self) -> Path | None:
        """The file from which the image was opened, or to which it was last saved."""
        opened = text(self.image.getProperty(OPENED_FROM))
        return self._imagej_path or (Path(opened) if opened else None)

    @property
    def _imagej_path(self) -> Path | None:
        origin = self.image.getOriginalFileInfo()
        folder = "" if origin is None else text(get_field(origin, "directory"))
        return Path(folder, text(get_field(origin, "fileName"))) if folder else None

    def equals_its_file(self) -> bool:
        with suppress(InputError):
            if path := self.path:
                stored, shown = read_volume(path), self.volume()
                steps = (np.array(volume.voxel_size_um, float) for volume in (stored, shown))
                return (
                    stored.shape == shown.shape
                    and np.allclose(next(steps), next(steps), rtol=1e-4, equal_nan=True)
                    and np.array_equal(stored.pixels[:], shown.pixels[:])
                )
        return False

    @property
    def axes(self) -> str:
        sizes = {"T": self.frames, "Z": self.slices, "C": self.channel_count}
        return "".join(axis for axis, size in sizes.items() if size > 1) + "YX"

    @property
    def frames_may_be_slices(self) -> bool:
        """Importers often hold a z-stack as frames; only a frame interval shows that they are time."""
        return self.frames > 1 and self.slices == 1 and self.frame_interval_s is None

    def require_clear_axes(self, axes: str | None) -> None:
        if axes is None and self.frames_may_be_slices:
            raise InputError(
                f"ImageJ holds '{self.title}' as {self.frames} frames with no time between them; say "
                f"whether they are z slices (axes={self.axes.replace('T', 'Z')}) or time points "
                f"(axes={self.axes}), or correct it in Image > Properties."
            )

    @cached_property
    def voxel_size_um(self) -> VoxelSize:
        calibration = self.image.getCalibration()
        depth = float(get_field(calibration, "pixelDepth"))
        z = step_um(depth, text(calibration.getZUnit()))
        y = step_um(get_field(calibration, "pixelHeight"), text(calibration.getYUnit()))
        x = step_um(get_field(calibration, "pixelWidth"), text(calibration.getXUnit()))
        if depth == 1:  # which ImageJ also shows where nobody has stated a z step
            original = self._original
            unstated = original.voxel_size_um[0] is None if original else "no_z_step" in self.record
            z = None if unstated or self.slices == 1 else z
        return z, y, x

    def volume(self, axes: str | None = None) -> Volume:
        """Return a volume whose pixels are fetched on demand. `axes` renames those of `self.axes`."""
        numbers, axes = self._plane_numbers(axes or self.axes)
        pixels = WindowPixels(self.java, self.image, numbers)
        _, count, planes = pixels.shape[:3]
        z, y, x = self.voxel_size_um
        return Volume(
            pixels,
            voxel_size_um=(z if planes > 1 else None, y, x),
            channels=self.channels if count == self.channel_count else (),
            name=self.name,
            axes=axes,
            frame_interval_s=self.frame_interval_s,
            saturation=self._saturation(pixels.dtype),
            notes=("Its red, green and blue are taken as three channels.",) if self.is_rgb else (),
        )

    def snapshot(self, axes: str | None = None) -> Volume:
        """Return a copy, which the user cannot change while a job runs. A virtual stack is not copied."""
        volume = self.volume(axes)
        return volume if self.image.getImageStack().isVirtual() else replace(volume, pixels=volume.pixels[:])

    @cached_property
    def channels(self) -> tuple[Channel, ...]:
        if self.is_rgb:
            return _RGB * (self.channel_count // 3)
        stack = self.image.getImageStack()
        labels = [text(stack.getSliceLabel(number + 1)) for number in range(self.channel_count)]
        channels = channels_from_info(self.info, self.channel_count, labels)
        if self._original:
            described = info_text(make_record(self._original, None))
            recovered = channels_from_info(described, self.channel_count, labels)
            if any(channel.optics != Optics() or channel.transmitted for channel in recovered):
                return recovered
        return channels

    def prepare_for_split(self, infos: Sequence[str]) -> None:
        """Split Channels keeps only the title and the pixels, so leave each channel's Info under those."""
        for index, info in enumerate(infos):
            key = _split_key(f"C{index + 1}-{self.title}", self._plane(index))
            self.java.type("java.lang.System").setProperty(key, info)

    def _info_of_split_channel(self) -> str:
        if not re.match(r"C\d+-", self.title):
            return ""
        return text(self.java.type("java.lang.System").getProperty(_split_key(self.title, self._plane(0))))

    def _plane(self, number: int) -> NDArray[Any]:
        return WindowPixels(self.java, self.image, np.full((1, 1, 1), number))[0, 0, 0]

    def _plane_numbers(self, axes: str) -> tuple[NDArray[np.intp], str]:
        sizes = [size for size in (self.frames, self.slices, self.channel_count) if size > 1]
        numbers = np.arange(math.prod(sizes)).reshape(*sizes, 1, 1)
        with suppress(Unreadable):
            source = name_axes(
                StoredImage(self.axes, numbers.shape, numbers.dtype, numbers.__getitem__, "ImageJ"), axes
            )
            if source.axes.endswith("YX"):
                numbers = source.read(tuple(slice(0, size) for size in source.shape))
                return Volume.from_array(numbers, source.axes).pixels[:, :, :, 0, 0], source.axes
        raise InputError(
            f"The axes '{axes}' do not describe '{self.title}', which ImageJ holds as {self.axes}; give "
            "one of T, Z and C for each dimension before YX, or sizes that divide its planes, as in TZ3C2YX."
        )

    def _saturation(self, dtype: np.dtype[Any]) -> float | None:
        if dtype.kind == "f":
            return None
        stated = self.record.get("saturation")
        if self._original and self._original.pixels.dtype == dtype:
            stated = self._original.saturation
        top = float(np.iinfo(dtype).max)
        return min(stated, top) if isinstance(stated, float | int) else top

    @cached_property
    def _original(self) -> Volume | None:
        """The file behind a window that was opened another way, and whose metadata ImageJ has dropped."""
        if (path := self._imagej_path) is None:
            return None
        with suppress(InputError):  # moved, or of a format that only ImageJ reads
            scenes = len(list_scenes(path))
            if scenes == 1:
                return read_volume(path)
            first = self._plane(0)
            for scene in range(1, min(scenes, _SCENES_SEARCHED) + 1):
                volume = read_volume(path, ReadOptions(scene=scene))
                if volume.shape[3:] == first.shape and np.array_equal(volume.pixels[0, 0, 0], first):
                    return volume
        return None


def _split_key(title: str, first_plane: NDArray[Any]) -> str:
    return f"rltv-fiji.{zlib.crc32(first_plane.tobytes()):x}.{title}"


def current_window(java: Java) -> Window:
    image = java.type("ij.WindowManager").getCurrentImage()
    if image is None:
        raise InputError(
            "No image is open; open one first, for example with Plugins > RL-TV > RL-TV Open LSM/TIFF."
        )
    return Window(java, image)


def open_images(java: Java) -> list[JavaObject]:
    """Return all images, including those that a macro hides in batch mode."""
    manager = java.type("ij.WindowManager")
    identifiers = manager.getIDList()
    images = [] if identifiers is None else [manager.getImage(int(number)) for number in identifiers]
    return [image for image in images if image is not None]


def is_figure(image: JavaObject) -> bool:
    """Whether the image is a plot, a picture or a preview, and so no input for a command."""
    return any(image.getProperty(key) is not None for key in (FIGURE, _PLOT))


def find_image(java: Java, name: str) -> Window | Path:
    """Find the window with this title, or else the file with this path."""
    titled = [image for image in open_images(java) if str(image.getTitle()) == name]
    if len(titled) > 1:
        raise InputError(f"{len(titled)} images have the title '{name}'; rename one with Image > Rename.")
    if titled:
        return Window(java, titled[0])
    path = Path(name.strip('"')).expanduser()
    with suppress(OSError):
        if name and path.exists():
            return path
    raise InputError(f"'{name}' is neither the title of an open image nor a file.")
