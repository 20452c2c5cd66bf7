"""The entry point: parse, run, and turn a failure into one sentence and an exit status."""

import sys
from collections.abc import Sequence
from types import ModuleType

from rltv_fiji.cli.parser import parse
from rltv_fiji.errors import Cancelled, RltvError

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _own_the_process()
    try:
        action, arguments = parse(sys.argv[1:] if argv is None else argv)
        return action(**arguments) or 0
    except (Cancelled, KeyboardInterrupt):
        print("Cancelled.", file=sys.stderr)
        return _INTERRUPTED
    except RltvError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("Error: There is not enough memory; set --max-memory below what is free.", file=sys.stderr)
        return 1


def _own_the_process() -> None:
    for stream in (sys.stdout, sys.stderr):  # a redirected Windows console has no τ
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # pyFFTW's adapters for SciPy and Dask take half a second to import, and nothing here uses them.
    sys.modules.setdefault("pyfftw.interfaces", ModuleType("pyfftw.interfaces"))
