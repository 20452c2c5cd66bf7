"""Add the menu to a Fiji or an ImageJ that is started by itself: one jar in its plugins folder."""

import platform
import sys
import zipfile
from pathlib import Path

import rltv_fiji
from rltv_fiji.errors import RltvError
from rltv_fiji.fiji.hosts import Host
from rltv_fiji.fiji.menu import MENU, SUBMENU
from rltv_fiji.fiji.plugin_classes import LAUNCHER, launcher_class
from rltv_fiji.io.atomic import staged, write_errors

_PYTHON_ENTRY = "rltv/python.txt"


def jar_path(host: Host) -> Path:
    return host.folder / "plugins" / "RLTV_Fiji.jar"  # ImageJ reads only jars with an underscore


def worker_command(python: str) -> list[str]:
    command = [python, "-P", "-m", "rltv_fiji.fiji.worker"]
    # Started by an Intel Fiji, a universal Python would run as Intel too, and fail on its native libraries.
    return ["/usr/bin/arch", f"-{platform.machine()}", *command] if sys.platform == "darwin" else command


def jar_entries(python: str) -> dict[str, bytes]:
    failure = (
        f"The Python of RL-TV did not start, or stopped before it had finished:\n{python}\n \n"
        "If it has moved, run 'rltv-fiji install' again. Otherwise it may have run out of memory;\n"
        "'rltv-fiji doctor' checks the set-up."
    )
    menu = "".join(f'Plugins>{SUBMENU}, "{title}", {LAUNCHER}("{title}")\n' for title in MENU)
    return {
        "plugins.config": f"# rltv-fiji {rltv_fiji.__version__}\n{menu}".encode(),
        f"{LAUNCHER.replace('.', '/')}.class": launcher_class(worker_command(python), failure),
        _PYTHON_ENTRY: python.encode(),
    }


def add_menu(host: Host, python: str = sys.executable) -> None:
    path = jar_path(host)
    with staged([path], overwrite=True) as (draft,), write_errors(draft), zipfile.ZipFile(draft, "w") as jar:
        for name, data in jar_entries(python).items():
            jar.writestr(zipfile.ZipInfo(name), data)


def remove_menu(host: Host) -> bool:
    """Whether there was one."""
    path = jar_path(host)
    try:
        path.unlink()
    except FileNotFoundError:
        return False
    except OSError as error:
        raise RltvError(f"Cannot remove '{path}': {error.strerror}; quit Fiji and try again.") from None
    return True


def installed_python(host: Host) -> tuple[str, bool] | None:
    """The Python that serves the installed menu, and whether the jar is what this version would write."""
    try:
        with zipfile.ZipFile(jar_path(host)) as jar:
            entries = {name: jar.read(name) for name in jar.namelist()}
        python = entries[_PYTHON_ENTRY].decode()
    except (OSError, KeyError, zipfile.BadZipFile):
        return None
    return python, entries == jar_entries(python)
