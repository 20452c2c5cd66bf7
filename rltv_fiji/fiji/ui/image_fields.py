"""The rows of a dialog that choose one of a command's images: a window or a file."""

from collections.abc import Sequence
from pathlib import Path

from rltv_fiji.errors import InputError
from rltv_fiji.fiji.bridge.java import Java
from rltv_fiji.fiji.convert.windows import Window, find_image, is_figure, open_images
from rltv_fiji.fiji.ui.form import Form, choose_file
from rltv_fiji.settings.base import ImageInput


class ImageField:
    """One row, or for a PSF a row for each channel that is restored.

    Its value is a list of titles or paths, by channel. An empty name stands for the same as the first row's.
    """

    def __init__(self, java: Java, wanted: ImageInput, window: Window | None) -> None:
        self._java, self._wanted, self._window = java, wanted, window
        is_psf = wanted.name == "psf"
        self.advanced = window is not None and not wanted.required and not is_psf
        self._channels = window.channels if window and is_psf and wanted.many else ()
        self._count = len(self._channels) or 1
        restored = [index for index, channel in enumerate(self._channels) if not channel.transmitted] or [0]
        self._first = restored[0]
        self.rows = {f"{wanted.name}:{index}": index for index in restored}  # by the name in the form
        self._nothing = "(choose)" if wanted.required else "(model from the optics)" if is_psf else "(none)"

    def add(self, form: Form, given: Sequence[str]) -> None:
        titles = [str(image.getTitle()) for image in open_images(self._java) if not is_figure(image)]
        others = {title: title for title in titles if self._window is None or title != self._window.title}
        names = self._by_channel(given)
        for row, index in self.rows.items():
            items = {"": self._nothing if index == self._first else "(as above)"} | others
            items.setdefault(names[index], f"{Path(names[index]).name} (file)")
            form.choice(row, self._label(index), items, names[index], "" if self.advanced else "File...")

    def read(self, form: Form) -> list[str]:
        chosen = {index: form.value(row) for row, index in self.rows.items()}
        return [chosen.get(index, "") for index in range(self._count)] if any(chosen.values()) else []

    def is_chosen(self, form: Form) -> bool:
        return bool(form.value(next(iter(self.rows))))

    def browse(self, row: str, given: Sequence[str]) -> list[str]:
        """Ask for a file, and return `given` with that file in the place of `row`."""
        names, index = self._by_channel(given), self.rows[row]
        names[index] = choose_file(self._java, self._label(index)) or names[index]
        return names

    def complete(self, given: list[str]) -> list[str]:
        """Return one name for all channels, or one for each, as the command takes them."""
        if len(given) < 2:
            return given
        if not (first := given[self._first]):
            raise InputError("Choose a PSF for the first channel too, or model them all from the optics.")
        names = [name or first for name in given]
        return names if len(set(names)) > 1 else [first]

    def is_usable(self, remembered: Sequence[str]) -> bool:
        try:
            found = all(find_image(self._java, name) for name in remembered if name)
        except InputError:
            return False
        return found and len(remembered) in (1, self._count)

    def _by_channel(self, given: Sequence[str]) -> list[str]:
        if len(given) == self._count:
            return list(given)
        return [given[0] if given and index == self._first else "" for index in range(self._count)]

    def _label(self, index: int) -> str:
        if self._count == 1:
            return self._wanted.label
        name = self._channels[index].name
        return f"{self._wanted.label}, channel {index + 1}" + (f" ({name[:20]})" if name else "")
