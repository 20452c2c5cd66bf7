"""Try the dialog's values on a small part of the image."""

from collections.abc import Callable
from dataclasses import replace

from rltv_fiji.commands.table import Command
from rltv_fiji.errors import InputError
from rltv_fiji.fiji.java import JavaObject
from rltv_fiji.fiji.job import run_job
from rltv_fiji.fiji.macro_options import Texts
from rltv_fiji.fiji.request import make_request
from rltv_fiji.fiji.windows import Window, open_images
from rltv_fiji.volume import Volume

TITLE = "RL-TV Preview"
_MARK = "rltv-fiji.preview"
_SIDE, _LONGEST_SIDE, _SMALLEST_SIDE, _MOST_PLANES = 96, 256, 16, 32


def show_preview(window: Window, command: Command, texts: Texts, abandoned: Callable[[], bool]) -> None:
    """The selection, or else the middle, of the current frame around the current slice."""
    java = window.java
    if not window.image.isProcessor():
        raise InputError(f"'{window.title}' has been closed.")
    whole = {"frames", "keep", "keep_every", "truth", "output", "report"}
    request = make_request(java, command, {name: texts[name] for name in texts if name not in whole}, window)
    rows, columns = _area(window.image)
    frame, plane = int(window.image.getT()) - 1, int(window.image.getZ()) - 1

    def crop(volume: Volume) -> Volume:
        frames, _, planes = volume.shape[:3]
        middle = frame if window.slices == 1 else plane
        times = _around(frame, 1, frames)
        return replace(
            volume, pixels=volume.pixels[times, :, _around(middle, _MOST_PLANES, planes), rows, columns]
        )

    _, images = run_job(java, TITLE, lambda monitor: request.run(monitor, crop), abandoned)
    close_preview(window)
    preview = next(iter(images.values()))
    preview.setTitle(TITLE)
    preview.setProperty(_MARK, "")
    preview.show()


def close_preview(window: Window) -> None:
    for image in open_images(window.java):
        if image.getProperty(_MARK) is not None:
            image.close()


def _area(image: JavaObject) -> tuple[slice, slice]:
    height, width = int(image.getHeight()), int(image.getWidth())
    selection = image.getRoi()
    if selection is None:
        return _around(height // 2, _SIDE, height), _around(width // 2, _SIDE, width)
    box = selection.getBounds()
    spans = (box.getY(), box.getHeight(), height), (box.getX(), box.getWidth(), width)
    rows, columns = (
        _around(int(start) + int(size) // 2, min(max(int(size), _SMALLEST_SIDE), _LONGEST_SIDE), limit)
        for start, size, limit in spans
    )
    return rows, columns


def _around(middle: int, size: int, limit: int) -> slice:
    start = max(0, min(middle - size // 2, limit - size))
    return slice(start, min(start + size, limit))
