"""Try the dialog's values on a small part of the image."""

from dataclasses import replace

import numpy as np

from rltv_fiji.commands.table import Command
from rltv_fiji.errors import InputError
from rltv_fiji.fiji.bridge.java import Java, JavaObject, text
from rltv_fiji.fiji.convert.images import Look, make_image
from rltv_fiji.fiji.convert.windows import FIGURE, Window, open_images
from rltv_fiji.fiji.macro.call import Call
from rltv_fiji.fiji.macro.options import Texts
from rltv_fiji.fiji.request import Request
from rltv_fiji.fiji.ui.arrange import place_beside
from rltv_fiji.fiji.ui.display import show_image
from rltv_fiji.fiji.ui.form import Form
from rltv_fiji.fiji.ui.job import run_job
from rltv_fiji.monitor import Monitor
from rltv_fiji.volume import Volume

TITLE = "RL-TV Preview"
_SIDE, _LONGEST_SIDE, _SMALLEST_SIDE, _MOST_PLANES = 96, 256, 16, 32
_GAP, _SHOWN_SIDE = 2, 600
_NOT_FOR_A_PART = {"frames", "keep", "keep_every", "truth", "output", "report", "region_start", "region_size"}


def show_preview(call: Call, window: Window, command: Command, texts: Texts, form: Form) -> None:
    """Show the selection, or else the middle, of the slices around the current one, before and after."""
    java = window.java
    if not window.image.isProcessor():
        raise InputError(f"'{window.title}' has been closed.")
    texts = {name: texts[name] for name in texts if name not in _NOT_FOR_A_PART}
    request, look = Request(java, command, texts, window), Look.of(window)
    whole = window.volume(request.axes)
    frame, plane = int(window.image.getT()) - 1, int(window.image.getZ()) - 1
    middle = frame if window.slices == 1 else plane
    planes, (rows, columns) = _around(middle, _MOST_PLANES, whole.shape[2]), _area(window.image)

    def work(monitor: Monitor) -> JavaObject:
        pixels = whole.pixels[_around(frame, 1, whole.shape[0]), :, planes, rows, columns]
        before = replace(whole, pixels=pixels)
        after = next(iter(request.compute(monitor, before).images.values()))
        shown = replace(look, slices=before.shape[2], slice=min(middle - planes.start + 1, before.shape[2]))
        return make_image(java, _side_by_side(before, after), monitor, shown)

    preview = run_job(java, TITLE, work, lambda: not form.is_open)
    call.recording.hold()
    close_preview(java)
    form.window.toFront()  # the Log opens over it
    preview.setProperty(FIGURE, TITLE)
    if (shown := show_image(preview, f"{TITLE}: before | after")) is not None:
        _enlarge(preview)
        place_beside(java, shown, form.window)


def close_preview(java: Java) -> None:
    for image in open_images(java):
        if text(image.getProperty(FIGURE)) == TITLE:
            image.close()


def _side_by_side(before: Volume, after: Volume) -> Volume:
    """Restoring makes peaks brighter, so `before` is scaled until it fills the display range too."""
    left, right = (np.asarray(volume.pixels[:], np.float32) for volume in (before, after))
    low, high = (extreme(left, axis=(0, 2, 3, 4), keepdims=True) for extreme in (np.min, np.max))
    floor, top = (extreme(right, axis=(0, 2, 3, 4), keepdims=True) for extreme in (np.min, np.max))
    left = floor + (left - low) * (top - floor) / np.where(high > low, high - low, np.float32(1))
    gap = np.broadcast_to(top, (*right.shape[:4], _GAP))
    return replace(after, pixels=np.concatenate([left, gap, right], axis=-1))


def _enlarge(image: JavaObject) -> None:
    width, height = int(image.getWidth()), int(image.getHeight())
    zoom, canvas = max(1, _SHOWN_SIDE // max(width, height)), image.getCanvas()
    canvas.setMagnification(float(zoom))
    canvas.setSize(zoom * width, zoom * height)
    image.getWindow().pack()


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
