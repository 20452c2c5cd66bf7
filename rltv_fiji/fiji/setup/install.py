"""Add the menu to a Fiji or an ImageJ that is started by itself: one jar in its plugins folder."""

import platform
import sys
import zipfile
from pathlib import Path

from rltv_fiji.errors import RltvError
from rltv_fiji.fiji.bridge.java import class_file, compiled_class
from rltv_fiji.fiji.menu import MENU, SUBMENU
from rltv_fiji.fiji.setup.hosts import HOW_TO_NAME, Host, find_host
from rltv_fiji.io.atomic import staged, write_errors
from rltv_fiji.version import __version__

PYTHON_ENTRY = "rltv/python.txt"
_LAUNCHER = "rltv.PythonCommand"


def install(directory: Path | None = None, undo: bool = False) -> None:
    """Add the menu, served by this Python, to the Fiji in `directory` or in a usual place; or remove it."""
    host = find_host(directory)
    if host is None:
        raise RltvError(
            f"No Fiji or ImageJ was found; {HOW_TO_NAME}, as in 'rltv-fiji install ~/Fiji.app'. "
            "If you have none, 'rltv-fiji gui' fetches ImageJ and starts it with the menu."
        )
    path = jar_path(host)
    if not undo:
        add_menu(host)
        print(f"Wrote {path}. Restart Fiji and look under Plugins > RL-TV.")
        return
    try:
        path.unlink()
    except FileNotFoundError:
        print(f"The {host} has no RL-TV menu.")
    except OSError as error:
        raise RltvError(f"Cannot remove '{path}': {error.strerror}; quit Fiji and try again.") from None
    else:
        print(f"Removed {path}.")


def jar_path(host: Host) -> Path:
    return host.folder / "plugins" / "RLTV_Fiji.jar"  # ImageJ reads only jars with an underscore


def worker_command(python: str) -> list[str]:
    command = [python, "-P", "-m", "rltv_fiji.fiji.worker"]
    # Started by an Intel Fiji, a universal Python would run as Intel too, and fail on its native libraries.
    return ["/usr/bin/arch", f"-{platform.machine()}", *command] if sys.platform == "darwin" else command


def jar_entries(python: str) -> dict[str, bytes]:
    menu = "".join(f'Plugins>{SUBMENU}, "{title}", {_LAUNCHER}("{title}")\n' for title in MENU)
    return {
        "plugins.config": f"# rltv-fiji {__version__}\n{menu}".encode(),
        class_file(_LAUNCHER): compiled_class(_LAUNCHER),
        "rltv/command.txt": "\n".join(worker_command(python)).encode(),
        PYTHON_ENTRY: python.encode(),
    }


def add_menu(host: Host, python: str = sys.executable) -> None:
    path = jar_path(host)
    with staged([path], overwrite=True) as (draft,), write_errors(draft), zipfile.ZipFile(draft, "w") as jar:
        for name, data in jar_entries(python).items():
            jar.writestr(zipfile.ZipInfo(name), data)
