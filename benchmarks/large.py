"""Time and memory of `rltv-fiji deconvolve` on large stacks, many small files and a 2D series; and the seams.

python -m benchmarks.large [stacks] [many] [seams] [--folder FOLDER] [--iterations 6]

`stacks` needs 13 GB of disk. Peaks are read as Linux reports them.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile

import rltv_fiji
from benchmarks import phantoms
from rltv_fiji.io.read import read_settings

VOXEL = phantoms.OPTICS["confocal"][0]
STACKS = {  # shape: --max-memory
    (64, 512, 512): None,
    (128, 1296, 1296): "2GB",
    (128, 4096, 4096): "2GB",
}
MEASURED = """import atexit, sys, time
atexit.register(lambda: print(time.process_time(), open('/proc/self/status').read().split('VmHWM:')[1]))
from rltv_fiji.cli.main import main
sys.exit(main())"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def deconvolve(*arguments):
    began = time.perf_counter()
    command = [sys.executable, "-c", MEASURED, "deconvolve", "-q", "--overwrite", *map(str, arguments)]
    cpu, peak = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()[:2]
    return Cost(time.perf_counter() - began, float(cpu), int(peak) * 1024 / 1e6)


def write(path, block, shape=None, axes="ZYX"):
    """`block` mirrored out to `shape`, a plane at a time."""
    shape = shape or block.shape
    pads = [(0, max(size - own, 0)) for size, own in zip(shape, block.shape, strict=True)]
    order = np.pad(np.arange(len(block)), pads[0], "symmetric")[: shape[0]]
    planes = (np.pad(block[z], pads[1:], "symmetric")[: shape[1], : shape[2]] for z in order)
    tifffile.imwrite(
        path, planes, shape=shape, dtype=block.dtype, imagej=True, truncate=True,
        resolution=(1 / VOXEL[2], 1 / VOXEL[1]), metadata={"axes": axes, "spacing": VOXEL[0], "unit": "um"},
    )  # fmt: skip
    return path


def stacks(folder, block, psf, iterations):
    fixed = [
        "--psf",
        psf,
        "--method",
        "rltv",
        "--lambda",
        0.005,
        "--iterations",
        iterations,
        "-o",
        folder / "x.tif",
    ]
    write(folder / "in.tif", block, (8, 32, 32))
    start_up = [deconvolve(folder / "in.tif", *fixed) for _ in range(2)][-1].cpu_s
    print(f"{'stack':20}{'GB':>6}{'limit':>7}{'peak MB':>9}{'wall s':>8}{'CPU s':>8}{'ns/voxel':>10}  tiles")
    for shape, limit in STACKS.items():
        (folder / "x.tif").unlink()
        cost = deconvolve(
            write(folder / "in.tif", block, shape), *fixed, *["--max-memory", limit] * bool(limit)
        )
        voxels, tiles = math.prod(shape), read_settings(folder / "x.tif").get("tile_size", "")
        print(
            f"{shape!s:20}{2 * voxels / 1e9:6.2f}{limit or '':>7}{cost.peak_mb:9.0f}{cost.wall_s:8.1f}"
            f"{cost.cpu_s:8.1f}{1e9 * (cost.cpu_s - start_up) / voxels:10.1f}  {tiles}",
            flush=True,
        )


def many(folder, block, psf, iterations):
    (folder / "raw").mkdir()
    for number in range(200):
        write(folder / "raw" / f"{number}.tif", np.roll(block, number, 2), (16, 64, 64))
    series = write(folder / "series.tif", block, (200, 512, 512), "TYX")
    for name, job in {
        "200 files of 16 × 64 × 64": [folder / "raw", "-o", folder / "out"],
        "the same again, all skipped": [folder / "raw", "-o", folder / "out"],
        "200 time points of 512 × 512": [series, "-o", folder / "series_out.tif"],
    }.items():
        cost = deconvolve(*job, "--psf", psf)
        print(f"{name:30}{cost.wall_s:6.1f} s, {cost.cpu_s:.1f} s of CPU, {cost.peak_mb:.0f} MB", flush=True)


def seams(*_):
    print("largest difference between tiles of 64 and no tiles, in % of the peak")
    for optics, shape in {"confocal": (16, 150, 130), "widefield": (24, 96, 320)}.items():
        for kind in phantoms.OBJECTS:
            _, image, psf = phantoms.case(kind, optics, 300, 7, shape)
            whole = rltv_fiji.deconvolve(image, psf, voxel_size_um=phantoms.OPTICS[optics][0])
            tiled = rltv_fiji.deconvolve(image, psf, settings=whole.settings, tile_size=64)
            apart = np.abs(tiled.image - whole.image).max() / whole.image.max()
            print(f"{optics:10}{kind:10}{len(whole.history):4} iterations{100 * apart:8.3f}", flush=True)


def main():
    parts = {"stacks": stacks, "many": many, "seams": seams}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--folder")
    parser.add_argument("--iterations", type=int, default=6)
    arguments = parser.parse_args()
    _, block, psf = phantoms.case("cell", "confocal", 300, 0, (32, 200, 200))
    for part in arguments.parts:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
            parts[part](Path(name), block, write(Path(name, "psf.tif"), psf), arguments.iterations)


if __name__ == "__main__":
    main()
