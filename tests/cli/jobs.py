"""Run the command line, in this process or in one of its own."""

import csv
import os
import subprocess
import sys
import time
from pathlib import Path

from rltv_fiji.cli.main import main


def run(*arguments):
    return main([str(argument) for argument in arguments])


def start(*arguments, before="", **options):
    """`before` is Python code that sets the scene in the new process."""
    code = f"import sys\n{before}\nfrom rltv_fiji.cli.main import main\nsys.exit(main())"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], **options)


def peak_bytes(*arguments):
    """From the process's own account: what a parent is told includes the parent's memory at the fork."""
    report = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    process = start(*arguments, before=report)
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return 1024 * int(output.partition("VmHWM:")[2].split()[0])


def wait_until(condition, process=None):
    deadline = time.monotonic() + 180
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def names(folder="."):
    return sorted(os.listdir(folder))  # noqa: PTH208


def summary(folder="out"):
    with Path(folder, "rltv_summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
