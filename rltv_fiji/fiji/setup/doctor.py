"""Report what this machine has for running the commands, and the remedy for what it lacks."""

import sys
import zipfile
from pathlib import Path

import psutil

from rltv_fiji.compute.threads import allowed_threads
from rltv_fiji.errors import RltvError
from rltv_fiji.fiji.setup.hosts import HOW_TO_NAME, Host, find_host, find_runtime, has_display
from rltv_fiji.fiji.setup.install import PYTHON_ENTRY, jar_entries, jar_path
from rltv_fiji.version import __version__


def doctor() -> int:
    """Print a line for each finding. Return the exit status, which is 1 if something is broken or lacking."""
    memory = psutil.virtual_memory()
    findings: dict[str, str | RltvError] = {
        "Python": f"{sys.version.split()[0]} with rltv-fiji {__version__}: {sys.executable}",
        "Threads": str(allowed_threads()),
        "Memory": f"{memory.available / 1e9:.1f} GB free of {memory.total / 1e9:.1f} GB",
    }
    try:
        host = find_host()
        findings["Fiji"] = str(host or f"none found, so 'gui' and 'macro' use plain ImageJ; {HOW_TO_NAME}.")
    except RltvError as error:
        host, findings["Fiji"] = None, error
    if host:
        findings["Menu"] = _examine_menu(host)
    try:
        runtime = find_runtime(host)
        findings["Java"] = f"{runtime.version} in {runtime.home}"
    except RltvError as error:
        findings["Java"] = RltvError(f"{error} Only 'gui' and 'macro' need it.")
    findings["Display"] = (
        "yes" if has_display() else "none, so 'gui' cannot start; set DISPLAY, or use 'macro'."
    )
    for subject, finding in findings.items():
        print(f"{subject:<9}{'PROBLEM: ' if isinstance(finding, RltvError) else ''}{finding}")
    return int(any(isinstance(finding, RltvError) for finding in findings.values()))


def _examine_menu(host: Host) -> str | RltvError:
    if not jar_path(host).exists():
        return "not installed; 'rltv-fiji install' adds it to a Fiji that is started by itself."
    try:
        with zipfile.ZipFile(jar_path(host)) as jar:
            entries = {name: jar.read(name) for name in jar.namelist()}
    except (OSError, zipfile.BadZipFile):
        entries = {}
    python = entries.get(PYTHON_ENTRY, b"").decode()
    if python and not Path(python).exists():
        return RltvError(f"its Python, {python}, has gone; run 'rltv-fiji install' again.")
    if entries != jar_entries(python):
        return RltvError("damaged or of another version; run 'rltv-fiji install' again.")
    return f"installed, and served by {'this Python' if python == sys.executable else python}"
