"""The commands as Python functions."""

import inspect
import io
import os
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rltv_fiji.commands.run import load, run_command
from rltv_fiji.commands.table import Command
from rltv_fiji.errors import InputError, RltvError
from rltv_fiji.io.suffixes import PathLike
from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Outcome
from rltv_fiji.settings.base import Settings
from rltv_fiji.settings.files import ReadOptions, WriteOptions
from rltv_fiji.volume import Volume

if TYPE_CHECKING:
    from matplotlib.figure import Figure

StoredSettings = PathLike | Outcome | Settings | Mapping[str, Any] | None
Progress = Callable[[float, str], object] | bool | None
Cancel = Callable[[], bool] | None

_POLL_S = 0.1
_USAGE = """
Images are arrays, xarrays, paths, volumes or earlier results. `settings` is a settings file or an earlier
result; keywords replace its values. `progress=True` shows how far the work is, and a function gets
`(fraction, label)`. The job raises `Cancelled` soon after `cancel()` returns true.
"""


def function_for(command: Command) -> Callable[..., Any]:
    """The command's images are the positional parameters, and its options the keywords."""
    model = command.settings
    names = [*(wanted.name for wanted in model.inputs), *model.positional]

    def call(
        *first: Any,
        settings: StoredSettings = None,
        progress: Progress = None,
        cancel: Cancel = None,
        **options: Any,
    ) -> Outcome:
        if len(first) > len(names):
            raise TypeError(f"{command.python_name}() takes {names} by place; give options as keywords.")
        try:
            given = options | dict(zip(names, first, strict=False))
            return run(command, *split_arguments(command, given, settings), progress, cancel)
        except RltvError as error:  # in a notebook, a page of our frames would bury the sentence
            raise error.with_traceback(None) from error.__cause__

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None) for name in names
    ]
    parameters += [
        inspect.Parameter(o.field, keyword, default=o.default)
        for o in model.options()
        if o.field not in names
    ]
    parameters += [
        inspect.Parameter(name, keyword, default=None) for name in ("settings", "progress", "cancel")
    ]
    described = [(i.name, i.help) for i in model.inputs] + [(o.field, o.help) for o in model.options()]
    call.__module__ = "rltv_fiji"  # where pickle finds it
    call.__name__ = call.__qualname__ = command.python_name
    call.__doc__ = "\n".join([command.summary, _USAGE, *(f"{name}: {text}" for name, text in described)])
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return call


def read(path: PathLike, **options: Any) -> Volume:
    """Open an image file. Its pixels are read when they are used; `.to_array()` reads them all."""
    return load(path, ReadOptions.build(options))


def save(result: Any, path: PathLike, **options: Any) -> list[Path]:
    """Write a result to `path`, with its other images, tables and plots beside it. Return all the paths.

    A volume, an xarray or an array is written alone; `axes` and `voxel_size_um` describe it.
    """
    from rltv_fiji.report.save import save_outcome

    if isinstance(result, str | os.PathLike):
        raise InputError("Give what to save first and the path second, as in save(result, 'sharp.tif').")
    if not isinstance(result, Outcome):
        described = ReadOptions.build({name: options.pop(name, None) for name in ("axes", "voxel_size_um")})
        result = Outcome(images={"image": load(result, described)})
    return save_outcome(result, Path(path), WriteOptions.build(options))


def draw(result: Outcome, name: str | None = None) -> "Figure":
    """One of a result's plots or pictures as a matplotlib figure; by default the first."""
    from rltv_fiji.io.plots import draw_plot

    drawings = {key: partial(draw_plot, plot) for key, plot in result.plots.items()} | result.pictures
    name = name or next(iter(drawings), "")
    if name not in drawings:
        raise InputError(f"There is no plot '{name}'; this result has {', '.join(drawings) or 'none'}.")
    figure = drawings[name]()
    # A notebook shows figures by itself only once pyplot has drawn one.
    figure._repr_png_ = partial(_png, figure)  # type: ignore[attr-defined]
    return figure


def split_arguments(
    command: Command, given: Mapping[str, Any], stored: StoredSettings
) -> tuple[dict[str, Any], Settings]:
    """A call's images by name, and its options on top of the stored ones."""
    model = command.settings
    image_names = [wanted.name for wanted in model.inputs]
    by_place = (*image_names, *model.positional)
    values = _stored(stored) | {name: v for name, v in given.items() if v is not None or name not in by_place}
    images = {name: values.pop(name, None) for name in image_names}
    return images, model.build(values)


def run(
    command: Command, images: dict[str, Any], settings: Settings, progress: Progress, cancel: Cancel
) -> Outcome:
    if not (progress is None or isinstance(progress, bool) or callable(progress)):
        raise InputError("The option 'progress' must be True, or a function of a fraction and a label.")
    if not (cancel is None or callable(cancel)):
        raise InputError("The option 'cancel' must be a function, such as an event's is_set.")
    shown = _show_progress if progress is True else progress or Monitor.on_progress
    monitor = Monitor(on_progress=shown, cancelled=cancel or Monitor.cancelled)
    work = partial(run_command, command, _described(images, settings, monitor), settings)
    try:
        return _on_own_thread(work, monitor) if "jpype" in sys.modules else work(monitor)
    finally:
        if progress is True:
            print(file=sys.stderr)  # noqa: T201


def _described(images: dict[str, Any], settings: Settings, monitor: Monitor) -> dict[str, Any]:
    """`axes` and `voxel_size_um` describe the first image, and `axes` also an array of the same shape."""
    if not images or not isinstance(settings, ReadOptions):
        return images
    (first_name, first), *others = images.items()
    axes = (settings.axes or "").upper()

    def described(name: str, image: Any) -> Any:
        if isinstance(image, list | tuple):
            if any(one is None for one in image):
                raise InputError(f"The list for '{name}' holds None in place of an image.")
            return [described(name, one) if isinstance(one, np.ndarray) else one for one in image]
        if not isinstance(image, np.ndarray):
            return image
        if axes and isinstance(first, np.ndarray) and image.shape == first.shape:
            return Volume.from_array(image, axes, name=name)
        if image.ndim not in (2, 3):
            raise InputError(
                f"The array for '{name}' has the shape {image.shape}, but must be YX or ZYX; name other "
                "axes with rltv_fiji.Volume.from_array(array, 'CZYX')."
            )
        if "".join(axis for axis in axes if axis in "ZYX") not in "ZYX":
            monitor.warn(f"The array for '{name}' is taken as {'ZYX'[-image.ndim :]}, unlike '{first_name}'.")
        return image

    return {first_name: first} | {name: described(name, image) for name, image in others}


def _on_own_thread(work: Callable[[Monitor], Outcome], monitor: Monitor) -> Outcome:
    """Java leaves the thread that started it 1 MB of stack, and OpenBLAS's solver crashes with so little."""
    left = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work, replace(monitor, cancelled=lambda: left.is_set() or monitor.cancelled()))
        try:
            while not future.done():
                wait([future], _POLL_S)  # on Windows, a wait without end does not hear Ctrl-C
            return future.result()
        finally:
            left.set()


def _show_progress(fraction: float, label: str) -> None:
    print(f"\r{fraction:4.0%} {label:<70.70}", end="", file=sys.stderr, flush=True)  # noqa: T201


def _png(figure: "Figure") -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


def _stored(settings: StoredSettings) -> dict[str, Any]:
    if isinstance(settings, str | os.PathLike):
        from rltv_fiji.io.settings_file import load_settings_file

        return load_settings_file(settings)
    if isinstance(settings, Outcome):
        settings = settings.settings
    return settings.changed() if isinstance(settings, Settings) else dict(settings or {})
