"""What this machine has for running the commands, and the remedy for what it lacks."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

import rltv_fiji
from rltv_fiji.compute.threads import allowed_threads
from rltv_fiji.errors import RltvError
from rltv_fiji.fiji.hosts import HOW_TO_NAME, Host, find_host, find_runtime, has_display
from rltv_fiji.fiji.install import installed_python, jar_path


@dataclass(frozen=True)
class Finding:
    subject: str
    words: str
    is_fault: bool = False

    def __str__(self) -> str:
        return f"{self.subject:<9}{'PROBLEM: ' if self.is_fault else ''}{self.words}"


def examine() -> Iterator[Finding]:
    yield Finding(
        "Python", f"{sys.version.split()[0]} with rltv-fiji {rltv_fiji.__version__}: {sys.executable}"
    )
    yield Finding("Threads", str(allowed_threads()))
    memory = psutil.virtual_memory()
    yield Finding("Memory", f"{memory.available / 1e9:.1f} GB free of {memory.total / 1e9:.1f} GB")
    host = None
    try:
        host = find_host()
        yield Finding(
            "Fiji", str(host or f"none found, so 'gui' and 'macro' use plain ImageJ; {HOW_TO_NAME}.")
        )
    except RltvError as error:
        yield Finding("Fiji", str(error), is_fault=True)
    if host:
        yield _menu(host)
    try:
        runtime = find_runtime(host)
        yield Finding("Java", f"{runtime.version} in {runtime.home}")
    except RltvError as error:
        yield Finding("Java", f"{error} Only 'gui' and 'macro' need it.", is_fault=True)
    yield Finding(
        "Display", "yes" if has_display() else "none, so 'gui' cannot start; set DISPLAY, or use 'macro'."
    )


def _menu(host: Host) -> Finding:
    if not jar_path(host).exists():
        return Finding(
            "Menu", "not installed; 'rltv-fiji install' adds it to a Fiji that is started by itself."
        )
    python, is_current = installed_python(host) or ("", False)
    if python and not Path(python).exists():
        return Finding(
            "Menu", f"its Python, {python}, has gone; run 'rltv-fiji install' again.", is_fault=True
        )
    if not is_current:
        return Finding("Menu", "damaged or of another version; run 'rltv-fiji install' again.", is_fault=True)
    return Finding(
        "Menu", f"installed, and served by {'this Python' if python == sys.executable else python}"
    )
