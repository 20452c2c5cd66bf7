"""Every speed figure in one run, in about six minutes: `python -m benchmarks`."""

import shutil
import subprocess
import sys

DISPLAY = ["xvfb-run", "-a"] if shutil.which("xvfb-run") else []

for name in ("speed", "denoise speed", "psf", "files", "large many", "fiji_overhead"):
    module, *arguments = name.split()
    print(f"\n== python -m benchmarks.{name}", flush=True)
    line = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
    subprocess.run(DISPLAY + line if module == "fiji_overhead" else line, check=True)
