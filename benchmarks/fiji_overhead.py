"""What Fiji adds to a job: a macro's `run("RL-TV Deconvolve")` against the Python call, on both routes.

    xvfb-run python -m benchmarks.fiji_overhead [--shape 64 512 512] [--iterations 10] [--repeats 5]

The macro's time includes all that a user waits for: copying the pixels both ways, the default iterate stack,
the table, the plot and their windows, and on the installed route the start of Python.
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import rltv_fiji
from rltv_fiji.fiji.bridge.embedded import JAVA
from rltv_fiji.fiji.convert.images import make_image
from rltv_fiji.fiji.setup.hosts import find_host
from rltv_fiji.fiji.setup.install import add_menu
from rltv_fiji.fiji.setup.jvm import IMAGEJ, fetch_jar, open_main_window, start_java
from rltv_fiji.fiji.setup.register import add_commands
from rltv_fiji.monitor import Monitor
from rltv_fiji.volume import Volume

VOXEL = (0.2, 0.08, 0.08)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def start_imagej(folder):
    (folder / "plugins").mkdir()
    shutil.copy(fetch_jar(IMAGEJ), folder / "ij.jar")
    host = find_host(folder)
    add_menu(host)
    start_java(host, headless=False)
    open_main_window(host)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shape", type=int, nargs=3, default=(64, 512, 512))
    parser.add_argument("--iterations", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()

    point = np.zeros((21, 25, 25), np.float32)
    point[10, 12, 12] = 1
    psf = gaussian_filter(point, 2)
    image = np.random.default_rng(0).poisson(100, arguments.shape).astype(np.uint16)
    options = {"method": "rltv", "lambda_": 0.01, "iterations": arguments.iterations}
    line = f'run("RL-TV Deconvolve", "psf=psf method=rltv lambda=0.01 iterations={arguments.iterations}");'

    def python():
        rltv_fiji.deconvolve(image, psf, voxel_size_um=VOXEL, **options)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        start_imagej(Path(folder))
        ij = JAVA.type("ij.IJ")
        for name, array in {"psf": psf, "image": image}.items():
            make_image(JAVA, Volume.from_array(array, name=name, voxel_size_um=VOXEL), Monitor()).show()
        python()  # compiles the kernels
        print("route       Python  Fiji    added (median of the differences, and their range)")
        for route in ("installed", "in-process"):
            if route == "in-process":
                add_commands()
            pairs = []
            for _ in range(arguments.repeats):
                ij.runMacro('selectImage("image");')
                pairs.append((seconds(python), seconds(lambda: ij.runMacro(line))))
                ij.runMacro('close("image_*");')
            added = [fiji - call for call, fiji in pairs]
            call, fiji = map(statistics.median, zip(*pairs, strict=True))
            spread = f"{min(added):.2f} to {max(added):.2f}"
            print(
                f"{route:<12}{call:.2f} s  {fiji:.2f} s  {statistics.median(added):.2f} s ({spread})",
                flush=True,
            )
    os._exit(0)  # ImageJ's windows would keep the process alive


if __name__ == "__main__":
    main()
