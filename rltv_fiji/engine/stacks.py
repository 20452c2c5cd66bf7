"""The stacks of an image: which are selected, how each is named and read, and the PSF of each channel."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Message, Monitor
from rltv_fiji.psf.psf import Psf
from rltv_fiji.psf.select import psfs_for
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.volume import LazyStack, Volume

_MOST_REMEMBERED = 16


class Place(NamedTuple):
    """Which stack of an image, counted from 0."""

    frame: int
    channel: int

    def numbers(self, image: Volume) -> dict[str, int]:
        """Its frame and its channel counted from 1, each only if the image has several."""
        counts = zip(self._fields, self, image.shape, strict=False)
        return {name: index + 1 for name, index, count in counts if count > 1}

    def label(self, image: Volume) -> str:
        words = {"channel": "channel", "frame": "time point"}
        numbers = self.numbers(image)
        return ", ".join(f"{word} {numbers[name]}" for name, word in words.items() if name in numbers)


@dataclass
class PsfCache:
    """The given PSFs, or with none the models, prepared once for all images of one shape and optics."""

    given: list[Volume]
    _prepared: dict[str, tuple[dict[int, Psf], list[Message]]] = field(default_factory=dict)

    def of(self, image: Volume, settings: DeconvolveSettings, monitor: Monitor) -> dict[int, Psf]:
        """The PSF of each channel that is to be restored. Each image's log says how they were made."""
        if known := self._prepared.get(_key(image)):
            monitor.say(*known[1])
            return known[0]
        wanted = _selected(settings.channels, image.shape[1], "channel")
        own = Monitor(monitor.progress, monitor.say)
        psfs = psfs_for(image, self.given, settings, wanted, own)
        self.remember(image, psfs, own.log)
        return psfs

    def remember(self, image: Volume, psfs: dict[int, Psf], log: list[Message]) -> None:
        if len(self._prepared) >= _MOST_REMEMBERED:
            self._prepared.clear()
        self._prepared[_key(image)] = psfs, log


def _key(image: Volume) -> str:
    return repr((image.shape, image.voxel_size_um, image.channels))


def frames_of(image: Volume, settings: DeconvolveSettings) -> list[int]:
    return _selected(settings.frames, image.shape[0], "time point")


@contextmanager
def reading(image: Volume, place: Place, monitor: Monitor) -> Iterator[LazyStack]:
    """Give one stack. A long pass over it can be cancelled, and an error in the block names it."""
    monitor.progress(0, "Reading")
    with named_errors(place.label(image).capitalize()):
        yield LazyStack(image.pixels, *place, monitor.check_cancelled)


@contextmanager
def named_errors(label: str) -> Iterator[None]:
    """Begin the message of an input error with the label of the stack that is at fault."""
    try:
        yield
    except InputError as error:
        raise (InputError(f"{label}: {error}") if label else error) from None


def _selected(numbers: int | tuple[int, ...] | None, count: int, noun: str) -> list[int]:
    """The indices that an option counts from 1; all of them if it is left out."""
    chosen = sorted({int(number) for number in np.ravel(numbers or range(1, count + 1))})
    if chosen[-1] > count:
        raise InputError(f"There is no {noun} {chosen[-1]}: the image has {count}.")
    return [number - 1 for number in chosen]
