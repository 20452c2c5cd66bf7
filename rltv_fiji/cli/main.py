"""The entry point: parse, run, and turn a failure into one sentence and an exit status."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from types import ModuleType
from typing import NoReturn

from rltv_fiji.cli.parser import parse
from rltv_fiji.errors import Cancelled, sentence

_SIGNALLED = 128  # shells report this plus the signal's number
_PIPE_CLOSED = 141


class _Terminated(KeyboardInterrupt):
    """The signal of a cluster's queue, a shutdown or a closed terminal. It unwinds as Ctrl-C does."""


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _configure_process()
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
        number = stop.args[0] if isinstance(stop, _Terminated) else signal.SIGINT
        line, status = "Cancelled.", _SIGNALLED + number
    except Exception as error:
        line, status = f"Error: {sentence(error)}", 1
    with suppress(OSError):  # the pipe or the terminal may be gone
        print(line, file=sys.stderr)
    return status


def _configure_process() -> None:
    """Change settings of the whole process, which is not done when other Python code calls `main`."""
    for stream in (sys.stdout, sys.stderr):  # a redirected Windows console has no τ
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # pyFFTW's adapters for SciPy and Dask take half a second to import, and nothing here uses them.
    sys.modules.setdefault("pyfftw.interfaces", ModuleType("pyfftw.interfaces"))
    atexit.register(gc.freeze)  # else Python's exit spends a fifth of a second on Numba's objects
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):  # each system lacks one
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, _terminate)


def _terminate(number: int, _: object) -> NoReturn:
    raise _Terminated(number)
