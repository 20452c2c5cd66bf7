"""Run a command of the table on files, and save or print what it returns."""

import logging
from pathlib import Path
from typing import Any

from rltv_fiji.cli.terminal import print_table, terminal_monitor
from rltv_fiji.commands.run import run_command
from rltv_fiji.commands.table import Command
from rltv_fiji.errors import InputError
from rltv_fiji.io.settings_file import load_settings_file
from rltv_fiji.io.suffixes import image_stem
from rltv_fiji.outcome import Table
from rltv_fiji.report.save import check_destination, save_outcome
from rltv_fiji.settings.files import WriteOptions

_LONGEST_PRINTED_TABLE = 60
_PRINTED_OF_SUMMARY = ("file", "scene", "status", "output", "iterations", "seconds")


def run(command: Command, settings: str | None = None, quiet: bool = False, **given: Any) -> int:
    """Run a command with the parsed arguments, and return the exit status."""
    # An option that can be repeated but was given once is a single value.
    given = {
        name: value[0] if isinstance(value, list) and len(value) == 1 else value
        for name, value in given.items()
        if value not in (None, [])
    }
    values = (load_settings_file(settings) if settings else {}) | given
    if "sources" in command.settings.model_fields:
        return _run_on_files(command, values, quiet)
    _run_and_save(command, values, quiet)
    return 0


def _run_on_files(command: Command, values: dict[str, Any], quiet: bool) -> int:
    if "sources" not in values:
        raise InputError(
            f"Name the images: files, folders or patterns; see 'rltv-fiji {command.name} --help'."
        )
    settings = command.settings.build(values)
    logging.getLogger("distributed.client").disabled = True  # its tracebacks repeat our one sentence
    with terminal_monitor(quiet) as monitor:
        batch: Any = run_command(command, {}, settings, monitor)
    if batch.summary_file and not quiet:
        rows = [row | {"file": Path(row["file"]).name} for row in batch.summary]
        columns = [name for name in _PRINTED_OF_SUMMARY if any(row[name] is not None for row in rows)]
        print_table(Table({name: row[name] for name in columns} for row in rows))
    return int(batch.failures > 0)


def _run_and_save(command: Command, values: dict[str, Any], quiet: bool) -> None:
    images = {wanted.name: values.pop(wanted.name, None) for wanted in command.settings.inputs}
    output = Path(values.pop("output")) if "output" in values else None
    writing = WriteOptions.build({key: values.pop(key) for key in WriteOptions.model_fields if key in values})
    lists = (given if isinstance(given, list) else [given] for given in images.values() if given)
    inputs = [Path(name) for names in lists for name in names]
    settings = command.settings.build(values)
    name = f"{command.image or command.name.split()[-1]}.tif"
    path = output or (inputs[0].with_name(f"{image_stem(inputs[0])}_{name}") if inputs else Path(name))
    if output or command.image:
        check_destination(path, bool(command.image), writing, inputs)
    with terminal_monitor(quiet) as monitor:
        outcome = run_command(command, images, settings, monitor)
        if output or outcome.images or outcome.pictures:
            written = save_outcome(outcome, path, writing, inputs)
            monitor.note(f"Wrote {', '.join(map(str, written))}.")
    for table in outcome.tables.values():
        if not outcome.images or (len(table) <= _LONGEST_PRINTED_TABLE and not quiet):
            print_table(table)
