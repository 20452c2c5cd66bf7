"""The terminal's commands `gui` and `macro`, which run ImageJ inside this process."""

import locale
import sys
import time
from contextlib import suppress
from pathlib import Path

import jpype

from rltv_fiji.errors import InputError, RltvError
from rltv_fiji.fiji.macro.headless import HeadlessMacro
from rltv_fiji.fiji.setup.hosts import HOW_TO_NAME, Host, find_host, has_display
from rltv_fiji.fiji.setup.jvm import open_main_window, start_gateway, start_java
from rltv_fiji.fiji.setup.register import add_commands, keep_commands

_EXIT_S = 10


def gui(fiji: Path | None = None) -> None:
    """Start the user's Fiji, or else plain ImageJ, with the RL-TV menu. ImageJ's Quit ends the process."""
    host = find_host(fiji)
    if not has_display():
        raise RltvError("There is no display to show ImageJ on; 'rltv-fiji macro' runs a macro without one.")
    if not host:
        print(f"No Fiji was found, so plain ImageJ starts. To use your own, {HOW_TO_NAME}.", file=sys.stderr)
    start_java(host, headless=False)
    jpype.setupGuiEnvironment(lambda: _serve(host))  # on macOS, windows need the main thread to themselves


def _serve(host: Host | None) -> None:
    open_main_window(host)
    add_commands()
    with suppress(jpype.JVMNotRunning):
        keep_commands()
    time.sleep(_EXIT_S)  # Java is ending the process, and Python must not tear it down meanwhile


def macro(file: Path, argument: str = "", fiji: Path | None = None) -> None:
    """Run a macro file with no window. Raise if it stops with an error, or with `exit("a message")`."""
    try:
        code = _read_macro(file.expanduser())
    except OSError as error:
        raise InputError(f"Cannot read the macro '{file}': {str(error.strerror).lower()}.") from None
    except UnicodeDecodeError:
        raise InputError(f"The macro '{file}' is not UTF-8 text; save it as UTF-8.") from None
    host = find_host(fiji)
    start_java(host, headless=True)
    gateway = start_gateway(host, headless=True) if host and host.is_imagej2 else None
    try:
        add_commands()
        if problem := HeadlessMacro(code, argument).run():
            raise RltvError(f"The macro '{file}' failed: {problem}{'' if problem[-1] in '.?' else '.'}")
    finally:
        if gateway is not None:
            gateway.dispose()


def _read_macro(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:  # before Java 18, ImageJ's editor saves in Windows' own code page
        return path.read_text(encoding=locale.getencoding())
