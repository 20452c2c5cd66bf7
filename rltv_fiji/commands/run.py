"""Run any command of the table on files, arrays or volumes."""

import os
from collections.abc import Mapping
from typing import Any

from rltv_fiji.commands.table import Command
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.outcome import Outcome
from rltv_fiji.settings.base import ImageInput, Settings
from rltv_fiji.settings.files import ReadOptions
from rltv_fiji.volume import Volume


def run_command(command: Command, images: Mapping[str, Any], settings: Settings, monitor: Monitor) -> Outcome:
    """Open the command's images, run it, and return its outcome with the monitor's messages.

    `images` maps the names in `settings.inputs` to anything that `load` takes, or to lists of such. The
    options for reading in `settings` apply to the first input only.
    """
    first = settings if isinstance(settings, ReadOptions) else ReadOptions()
    volumes = {
        wanted.name: _load_input(wanted, images.get(wanted.name), ReadOptions() if index else first, monitor)
        for index, wanted in enumerate(settings.inputs)
    }
    outcome = command.function(settings, monitor, **volumes)
    outcome.messages = list(monitor.log)
    return outcome


def _load_input(wanted: ImageInput, given: Any, options: ReadOptions, monitor: Monitor) -> Any:
    sources = [] if given is None else given if wanted.many and isinstance(given, list | tuple) else [given]
    if wanted.required and not sources:
        raise InputError(f"The input '{wanted.name}' is missing. {wanted.help}")
    volumes = [load(source, options, wanted.name) for source in sources]
    for volume in volumes:
        for note in volume.notes:
            monitor.note(f"{volume.name}: {note}")
    return volumes if wanted.many else next(iter(volumes), None)


def load(source: Any, options: ReadOptions, name: str = "image") -> Volume:
    """Return a path, array, xarray, volume or earlier outcome as a volume. A bare array gets `name`."""
    if isinstance(source, str | os.PathLike):
        from rltv_fiji.io.read import read_volume

        return read_volume(source, options)
    if isinstance(source, Outcome):
        source = next(iter(source.images.values()))
    if hasattr(source, "dims"):
        from rltv_fiji.io.xarrays import from_xarray

        source = from_xarray(source, options.axes, options.voxel_size_um)
    volume = source if isinstance(source, Volume) else Volume.from_array(source, options.axes, name=name)
    return volume.with_voxel_size(options.voxel_size_um)
