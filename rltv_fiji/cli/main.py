"""The entry point: parse, run, and turn a failure into one sentence and an exit status."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from types import ModuleType
from typing import NoReturn

from rltv_fiji.cli.parser import parse
from rltv_fiji.commands.failure import sentence
from rltv_fiji.errors import Cancelled

# As shells report them: 128 and the signal's number.
_INTERRUPTED, _PIPE_CLOSED, _TERMINATED = 130, 141, 143


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which is how a cluster's queue or a shutdown stops a job, unwinds as Ctrl-C does."""


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _own_the_process()
    try:
        try:
            action, arguments = parse(sys.argv[1:] if argv is None else argv)
            return action(**arguments) or 0
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more at its exit
        return _PIPE_CLOSED
    except (Cancelled, KeyboardInterrupt) as stop:
        line, status = "Cancelled.", _TERMINATED if isinstance(stop, _Terminated) else _INTERRUPTED
    except Exception as error:
        line, status = f"Error: {sentence(error)}", 1
    with suppress(BrokenPipeError):
        print(line, file=sys.stderr)
    return status


def _own_the_process() -> None:
    for stream in (sys.stdout, sys.stderr):  # a redirected Windows console has no τ
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # pyFFTW's adapters for SciPy and Dask take half a second to import, and nothing here uses them.
    sys.modules.setdefault("pyfftw.interfaces", ModuleType("pyfftw.interfaces"))
    signal.signal(signal.SIGTERM, _terminate)


def _terminate(*_: object) -> NoReturn:
    raise _Terminated
