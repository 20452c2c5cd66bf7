"""The terminal's commands for Fiji: `gui`, `macro`, `install` and `doctor`. Each returns an exit status."""

import locale
import sys
import time
from contextlib import suppress
from pathlib import Path

from rltv_fiji.errors import InputError, RltvError
from rltv_fiji.fiji.hosts import HOW_TO_NAME, Host, find_host, has_display

_WATCH_S, _EXIT_S = 0.5, 10


def gui(fiji: Path | None = None) -> int:
    """Start the user's Fiji, or else plain ImageJ, with the RL-TV menu. Returns when it is quit."""
    host = find_host(fiji)
    if not has_display():
        raise RltvError("There is no display to show ImageJ on; 'rltv-fiji macro' runs a macro without one.")
    from rltv_fiji.fiji.jvm import start_java

    if not host:
        print(f"No Fiji was found, so plain ImageJ starts. To use your own, {HOW_TO_NAME}.", file=sys.stderr)
    start_java(host, headless=False)
    import jpype

    jpype.setupGuiEnvironment(lambda: _serve(host))  # on macOS, windows need the main thread to themselves
    return 0


def open_main_window(host: Host | None) -> None:
    from rltv_fiji.fiji.embedded import JAVA
    from rltv_fiji.fiji.jvm import start_gateway

    try:
        JAVA.type("java.awt.Toolkit").getDefaultToolkit()
    except (JAVA.error, RuntimeError) as error:
        raise RltvError(
            f"Java cannot open windows ({error}); it needs a display, and a Java that is not 'headless'."
        ) from None
    if host and host.is_imagej2:
        start_gateway(host, headless=False).ui().showUI()
    else:
        JAVA.type("ij.ImageJ")().exitWhenQuitting(True)


def _serve(host: Host | None) -> None:
    """ImageJ's Quit ends the process. Until then, put back the menu whenever Refresh Menus has dropped it."""
    import jpype

    from rltv_fiji.fiji.embedded import add_commands, keep_commands

    open_main_window(host)
    add_commands()
    with suppress(jpype.JVMNotRunning):
        while keep_commands():
            time.sleep(_WATCH_S)
    time.sleep(_EXIT_S)  # Java is ending the process, and Python must not tear it down meanwhile


def macro(file: Path, argument: str = "", fiji: Path | None = None) -> int:
    """Run a macro file with no window. The status is 0 only if it ran to its end."""
    try:
        code = _read_macro(Path(file).expanduser())
    except OSError as error:
        raise InputError(f"Cannot read the macro '{file}': {str(error.strerror).lower()}.") from None
    except UnicodeDecodeError:
        raise InputError(f"The macro '{file}' is not UTF-8 text; save it as UTF-8.") from None
    from rltv_fiji.fiji.headless import run_macro

    run_macro(code, argument, Path(file), find_host(fiji))
    return 0


def _read_macro(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:  # before Java 18, ImageJ's editor saves in Windows' own code page
        return path.read_text(encoding=locale.getencoding())


def install(directory: Path | None = None, undo: bool = False) -> int:
    """Add the menu to a Fiji that is started by itself, served by this Python; or remove it."""
    from rltv_fiji.fiji.install import add_menu, jar_path, remove_menu

    host = find_host(directory)
    if host is None:
        raise RltvError(
            f"No Fiji or ImageJ was found; {HOW_TO_NAME}, as in 'rltv-fiji install ~/Fiji.app'. "
            "If you have none, 'rltv-fiji gui' fetches ImageJ and starts it with the menu."
        )
    if undo:
        print(f"Removed {jar_path(host)}." if remove_menu(host) else f"The {host} has no RL-TV menu.")
    else:
        add_menu(host)
        print(f"Wrote {jar_path(host)}. Restart Fiji and look under Plugins > RL-TV.")
    return 0


def doctor() -> int:
    """Say what was found and what to do about the rest. The status is 1 if something is broken or lacking."""
    from rltv_fiji.fiji.doctor import examine

    findings = list(examine())
    for finding in findings:
        print(finding)
    return int(any(finding.is_fault for finding in findings))
