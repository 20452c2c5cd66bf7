"""Run a command of the table on files, and save or print what it returns."""

from pathlib import Path
from typing import Any

from rltv_fiji.cli.terminal import print_table, terminal_monitor
from rltv_fiji.commands.run import run_command
from rltv_fiji.commands.save import save_outcome
from rltv_fiji.commands.table import Command
from rltv_fiji.io.formats import image_stem
from rltv_fiji.io.settings_file import load_settings_file
from rltv_fiji.settings.files import WriteOptions

_LONGEST_PRINTED_TABLE = 60


def run(
    command: Command,
    output: str | None = None,
    settings: str | None = None,
    quiet: bool = False,
    **given: Any,
) -> None:
    images = {wanted.name: given.pop(wanted.name, None) for wanted in command.settings.inputs}
    # A list of one is a single value.
    given = {
        name: value[0] if isinstance(value, list) and len(value) == 1 else value
        for name, value in given.items()
    }
    values = (load_settings_file(settings) if settings else {}) | given
    writing = WriteOptions.build(
        {name: values.pop(name) for name in WriteOptions.model_fields if name in values}
    )
    inputs = [
        Path(p) for paths in images.values() if paths for p in ([paths] if isinstance(paths, str) else paths)
    ]
    with terminal_monitor(quiet) as monitor:
        outcome = run_command(command, images, command.settings.build(values), monitor)
        if output or outcome.images or outcome.pictures:
            key = next(iter(outcome.images), command.name.split()[-1])
            default = inputs[0].with_name(f"{image_stem(inputs[0])}_{key}.tif") if inputs else f"{key}.tif"
            written = save_outcome(outcome, Path(output or default), writing, inputs)
            monitor.note(f"Wrote {', '.join(map(str, written))}.")
    for table in outcome.tables.values():
        if not outcome.images or (len(table) <= _LONGEST_PRINTED_TABLE and not quiet):
            print_table(table)
