"""The rows of a dialog that choose images: a window or a file, and for a PSF one for each channel."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rltv_fiji.errors import InputError
from rltv_fiji.fiji.form import Form, choose_file
from rltv_fiji.fiji.java import Java
from rltv_fiji.fiji.macro_options import Texts
from rltv_fiji.fiji.windows import Window, find_image, is_figure, open_images
from rltv_fiji.settings.base import ImageInput

_PSF = "psf"


class ImageFields:
    """In the texts that it edits, an empty name in a list of PSFs stands for the same as the first."""

    def __init__(self, java: Java, inputs: Sequence[ImageInput], window: Window | None) -> None:
        self._java, self._inputs, self._window = java, inputs, window
        channels = window.channels if window else ()
        self._restored = [index for index, channel in enumerate(channels) if not channel.transmitted] or [0]

    def names(self, advanced: bool | None = None) -> set[str]:
        return {wanted.name for wanted in self._inputs if advanced in (None, self._is_advanced(wanted))}

    def add(self, form: Form, texts: Texts, advanced: bool) -> None:
        titles = [str(image.getTitle()) for image in open_images(self._java) if not is_figure(image)]
        others = {title: title for title in titles if self._window is None or title != self._window.title}
        for wanted in self._inputs:
            if wanted.name not in self.names(advanced):
                continue
            given = self._padded(wanted, texts)
            for place in self._places(wanted):
                items = {"": self._nothing(wanted, place)} | others
                items.setdefault(given[place], f"{Path(given[place]).name} (file)")
                name = f"{wanted.name}:{place}"
                browse = None if advanced else {name: "File..."}
                form.choice(name, self._label(wanted, place), items, given[place], browse)

    def read(self, values: dict[str, str], advanced: bool) -> Texts:
        texts = {}
        for wanted in self._inputs:
            if wanted.name in self.names(advanced):
                given = [values.get(f"{wanted.name}:{place}", "") for place in range(self._count(wanted))]
                texts[wanted.name] = given if any(given) else []
        return texts

    def browse(self, action: str, texts: Texts) -> None:
        name, place = action.split(":")
        wanted = next(wanted for wanted in self._inputs if wanted.name == name)
        if path := choose_file(self._java, self._label(wanted, int(place))):
            texts[name] = self._padded(wanted, texts)
            texts[name][int(place)] = path

    def complete(self, texts: Texts) -> Texts:
        """One PSF, or one for each channel, as the command takes them."""
        given = texts.get(_PSF, [])
        if len(given) < 2 or _PSF not in self.names():
            return texts
        first = given[self._restored[0]]
        if not first:
            raise InputError("Choose a PSF for the first channel too, or model them all from the optics.")
        given = [name or first for name in given]
        return texts | {_PSF: given if len(set(given)) > 1 else [first]}

    def still_there(self, texts: Texts) -> Texts:
        """The remembered images that can still be used."""
        found = {}
        for wanted in self._inputs:
            given = texts.get(wanted.name, [])
            with suppress(InputError):
                if len(given) in (1, self._count(wanted)) and all(
                    find_image(self._java, n) for n in given if n
                ):
                    found[wanted.name] = given
        return found

    def has_psf(self, form: Form) -> bool:
        return _PSF in self.names() and bool(form.value(f"{_PSF}:{self._restored[0]}"))

    def is_psf_given(self, texts: Texts) -> bool:
        return _PSF in self.names() and any(texts.get(_PSF, ()))

    def _is_advanced(self, wanted: ImageInput) -> bool:
        return not wanted.required and wanted.name != _PSF and self._window is not None

    def _places(self, wanted: ImageInput) -> list[int]:
        return self._restored if wanted.name == _PSF and wanted.many else [0]

    def _count(self, wanted: ImageInput) -> int:
        return self._window.channel_count if self._window and wanted.name == _PSF and wanted.many else 1

    def _padded(self, wanted: ImageInput, texts: Texts) -> list[str]:
        given, padded = texts.get(wanted.name, []), [""] * self._count(wanted)
        if len(given) == len(padded):
            return list(given)
        padded[self._places(wanted)[0]] = given[0] if given else ""
        return padded

    def _label(self, wanted: ImageInput, place: int) -> str:
        if self._window is None or self._count(wanted) == 1:
            return wanted.label
        name = self._window.channels[place].name
        return f"{wanted.label}, channel {place + 1}" + (f" ({name[:20]})" if name else "")

    def _nothing(self, wanted: ImageInput, place: int) -> str:
        if place != self._places(wanted)[0]:
            return "(as above)"
        if wanted.required:
            return "(choose)"
        return "(model from the optics)" if wanted.name == _PSF else "(none)"
