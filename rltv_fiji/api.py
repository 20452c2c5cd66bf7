"""The commands as Python functions."""

import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rltv_fiji.commands.run import load, run_command
from rltv_fiji.commands.table import Command
from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Outcome
from rltv_fiji.settings.base import Settings
from rltv_fiji.settings.files import ReadOptions, WriteOptions
from rltv_fiji.volume import Volume

PathLike = str | os.PathLike[str]

_USAGE = """
Images are arrays, paths, volumes or earlier results. `settings` is a settings file, or an earlier result's
`.settings`; keywords replace its values. `progress(fraction, label)` is called as the work goes on, and the
job raises `Cancelled` soon after `cancel()` returns true.
"""


def function_for(command: Command) -> Callable[..., Any]:
    """The command's images are the positional parameters, and its options the keywords."""
    model = command.settings
    image_names = [wanted.name for wanted in model.inputs]
    names = [*image_names, *model.positional]

    def call(
        *first: Any,
        settings: PathLike | Settings | Mapping[str, Any] | None = None,
        progress: Callable[[float, str], object] = Monitor.on_progress,
        cancel: Callable[[], bool] = Monitor.cancelled,
        **options: Any,
    ) -> Outcome:
        if len(first) > len(names):
            raise TypeError(f"{command.python_name}() takes {names} by place; give options as keywords.")
        given = options | dict(zip(names, first, strict=False))
        values = _stored(settings) | {
            name: v for name, v in given.items() if v is not None or name not in names
        }
        images = {name: values.pop(name, None) for name in image_names}
        return run_command(
            command, images, model.build(values), Monitor(on_progress=progress, cancelled=cancel)
        )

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
    call.__name__ = call.__qualname__ = command.python_name
    call.__doc__ = "\n".join([command.summary, _USAGE, *(f"{name}: {text}" for name, text in described)])
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return call


def read(path: PathLike, **options: Any) -> Volume:
    """Open an image file. Its pixels are read when they are used; `.to_array()` reads them all."""
    return load(path, ReadOptions.build(options))


def save(result: Outcome, path: PathLike, **options: Any) -> list[Path]:
    """Write a result to `path`, with its other images, tables and plots beside it. Return all the paths."""
    from rltv_fiji.commands.save import save_outcome

    return save_outcome(result, Path(path), WriteOptions.build(options))


def _stored(settings: PathLike | Settings | Mapping[str, Any] | None) -> dict[str, Any]:
    if isinstance(settings, str | os.PathLike):
        from rltv_fiji.io.settings_file import load_settings_file

        return load_settings_file(settings)
    return settings.changed() if isinstance(settings, Settings) else dict(settings or {})
