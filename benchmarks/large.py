"""Time and memory of `rltv-fiji deconvolve` on large stacks, many small files and a 2D series; and the seams.

python -m benchmarks.large [stacks] [many] [seams] [--folder FOLDER]
                           [--side 4096] [--max-memory 2GB] [--iterations 10]

`stacks` restores 128 × side × side 16-bit voxels, and a tenth as many, under the memory limit. It exits with
status 1 if they miss a target. It needs 13 GB of disk, not in memory. Peaks are read as Linux reports them.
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
from pydantic import ByteSize, TypeAdapter

import rltv_fiji
from benchmarks import phantoms
from rltv_fiji.io.read import read_settings

VOXEL = phantoms.OPTICS["confocal"][0]
UNTILED = (64, 512, 512)
MOST_COST = 1.6  # for each voxel, of the untiled stack's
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


def stacks(folder, block, psf, options):
    result = folder / "x.tif"
    job = [
        "--psf",
        psf,
        "--method",
        "rltv",
        "--lambda",
        0.005,
        "--iterations",
        options.iterations,
        "-o",
        result,
    ]

    def measure(shape, *more, repeats=1):
        result.unlink(missing_ok=True)
        image = write(folder / "in.tif", block, shape)
        return min(deconvolve(image, *job, *more) for _ in range(repeats))

    start_up = measure((8, 32, 32), repeats=3).wall_s

    def row(shape, *more, repeats=1):
        cost, voxels = measure(shape, *more, repeats=repeats), math.prod(shape)
        each_ns = 1e9 * (cost.wall_s - start_up) / voxels
        print(
            f"{shape!s:20}{2 * voxels / 1e9:6.2f}{cost.peak_mb:9.0f}{cost.wall_s:8.1f}{cost.cpu_s:8.1f}"
            f"{each_ns:10.1f}  {read_settings(result).get('tile_size', 'none')}",
            flush=True,
        )
        return cost, each_ns

    print(
        f"{options.iterations} iterations of RL-TV; ns/voxel is wall time less {start_up:.1f} s of start-up"
    )
    print(f"{'stack':20}{'GB':>6}{'peak MB':>9}{'wall s':>8}{'CPU s':>8}{'ns/voxel':>10}  tiles")
    _, untiled_ns = row(UNTILED, repeats=3)
    (tenth, tenth_ns), (whole, whole_ns) = (
        row((128, side, side), "--max-memory", options.max_memory)
        for side in (round(options.side / math.sqrt(10)), options.side)
    )
    peak_mb, cost = max(tenth.peak_mb, whole.peak_mb), whole_ns / untiled_ns
    print(f"peak {peak_mb:.0f} MB of {options.max_memory / 1e6:.0f} MB")
    print(f"cost for each voxel {cost:.2f} times the untiled, of at most {MOST_COST}")
    print(f"ten times the voxels take {10 * whole_ns / tenth_ns:.1f} times the time")
    return peak_mb > options.max_memory / 1e6 or cost > MOST_COST


def many(folder, block, psf, _):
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
    parser.add_argument("--side", type=int, default=4096)
    parser.add_argument("--max-memory", type=TypeAdapter(ByteSize).validate_python, default="2GB")
    parser.add_argument("--iterations", type=int, default=10)
    arguments = parser.parse_args()
    _, block, psf = phantoms.case("cell", "confocal", 300, 0, (32, 200, 200))
    missed = False
    for part in arguments.parts:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
            missed |= bool(parts[part](Path(name), block, write(Path(name, "psf.tif"), psf), arguments))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
