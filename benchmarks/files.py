"""Time reading and writing beside tifffile's whole-file calls, and measure memory on a large file.

python -m benchmarks.files [FOLDER] [--gigabytes 2]
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
import tifffile

from rltv_fiji.io.read import read_volume
from rltv_fiji.io.write import create_output, write_volume
from rltv_fiji.volume import Volume

TILE = 256


def best_ms(job, repeats=5):
    """CPU time, summed over threads, so that a busy machine or a slow disk matters little."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return 1000 * min(times)


def compare(folder):
    stack = np.random.default_rng(0).poisson(200, (64, 512, 512)).astype(np.uint16)
    result = stack.astype(np.float32)
    raw, lzw, out = (folder / name for name in ("raw.tif", "lzw.tif", "out.tif"))
    tifffile.imwrite(raw, stack, imagej=True, metadata={"axes": "ZYX"})
    tifffile.imwrite(lzw, stack, imagej=True, metadata={"axes": "ZYX"}, compression="lzw", rowsperstrip=32)
    jobs = {
        "read": (lambda: read_volume(raw).stack(), lambda: tifffile.imread(raw)),
        "read LZW": (lambda: read_volume(lzw).stack(), lambda: tifffile.imread(lzw)),
        "read 64 rows of LZW": (lambda: read_volume(lzw).pixels[..., :64, :], lambda: tifffile.imread(lzw)),
        "write float32": (
            lambda: write_volume(Volume.from_array(result), out),
            lambda: tifffile.imwrite(out, result, imagej=True, metadata={"axes": "ZYX"}),
        ),
    }
    print(f"{'64 × 512 × 512, CPU ms':24}{'ours':>8}{'tifffile':>10}")
    for name, (ours, theirs) in jobs.items():
        print(f"{name:24}{best_ms(ours):8.0f}{best_ms(theirs):10.0f}")
    write_volume(Volume.from_array(result[:1]), folder / "first.ome.zarr")  # imports Zarr
    for suffix in ("ome.tif", "ome.zarr"):
        path = folder / f"out.{suffix}"
        print(
            f"{'write ' + suffix:24}{best_ms(partial(write_volume, Volume.from_array(result), path), 1):8.0f}"
        )
        print(f"{'read ' + suffix:24}{best_ms(lambda path=path: read_volume(path).stack()):8.0f}")


def copy_in_tiles(source, target):
    """Runs in a fresh process. Returns CPU seconds and the growth of resident memory in bytes."""
    process = psutil.Process()
    volume = read_volume(source)
    output = create_output(volume, target)
    peak = before = process.memory_info().rss
    start = time.process_time()
    for z, y, x in np.ndindex(
        *(-(-size // step) for size, step in zip(volume.stack_shape, (32, TILE, TILE), strict=True))
    ):
        key = np.s_[0, 0, 32 * z : 32 * (z + 1), TILE * y : TILE * (y + 1), TILE * x : TILE * (x + 1)]
        output[key] = tile = volume.pixels[key]
        peak = max(peak, process.memory_info().rss)
        del tile
    return time.process_time() - start, peak - before


def stream(folder, gigabytes):
    for size in (gigabytes / 10, gigabytes):
        planes = max(1, round(size * 1e9 / (4 * 1024**2)))
        write_volume(
            Volume.from_array(np.broadcast_to(np.float32(1), (planes, 1024, 1024))), folder / "in.tif"
        )
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, growth = pool.submit(copy_in_tiles, folder / "in.tif", folder / "copy.ome.tif").result()
        print(f"copy {size:.1f} GB in tiles: {seconds:.1f} CPU s, memory grows by {growth / 1e6:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="where to put the temporary files")
    parser.add_argument("--gigabytes", type=float, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        compare(Path(scratch))
        stream(Path(scratch), arguments.gigabytes)
