"""Log lines, the progress bar and tables on a terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rltv_fiji.monitor import Message, Monitor
from rltv_fiji.outcome import Table


@contextmanager
def terminal_monitor(quiet: bool = False) -> Iterator[Monitor]:
    def say(message: Message) -> None:
        if message.warning or not quiet:
            try:
                print(message, file=sys.stderr, flush=True)
            except BrokenPipeError:  # nobody reads the log any more, but the result is still wanted
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())

    if quiet or not sys.stderr.isatty():
        yield Monitor(on_message=say)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), label
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)
        yield Monitor(lambda fraction, words: bar.update(task, completed=fraction, description=words), say)


def print_table(table: Table) -> None:
    def text(value: object) -> str:
        return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)

    lines = [table.columns, *([text(row.get(name)) for name in table.columns] for row in table)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
