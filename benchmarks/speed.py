"""Speed and memory, beside the peers, in one run.

    python -m benchmarks.speed [GROUP...]      groups: iteration, peers, shapes, threads, floor, jobs, memory

A pair is one scipy.fft.rfftn and one irfftn of a 64 × 512 × 512 float32 stack with 2 workers. It lets figures
travel between machines. Peers that are not installed are left out.
"""

import logging
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import scipy.fft
import tifffile

import rltv_fiji
from benchmarks import phantoms
from rltv_fiji.compute.convolution import Convolution
from rltv_fiji.compute.geometry import Geometry
from rltv_fiji.compute.threads import map_threads

STANDARD = (64, 512, 512)
THREADS = 2
RLTV = {"method": "rltv", "lambda_": 0.005}


def seconds(work, repeats=1):
    def once():
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return min(once() for _ in range(repeats))


def pair():
    """Measured anew beside each figure, since a shared machine changes its pace."""
    stack = recorded().astype("f4")
    return seconds(lambda: scipy.fft.irfftn(scipy.fft.rfftn(stack, workers=2), STANDARD, workers=2), 5)


@cache
def recorded(shape=STANDARD, optics="confocal", kind="cell"):
    piece = phantoms.case(kind, optics, 200, seed=31, shape=tuple(np.clip(shape, 32, (64, 256, 256))))[1]
    padding = [(0, max(size - have, 0)) for size, have in zip(shape, piece.shape, strict=True)]
    return np.pad(piece, padding, "symmetric")[tuple(map(slice, shape))]


def show(name, elapsed, voxels=None):
    """With `voxels`, the pairs are scaled to the standard stack's size."""
    pairs = elapsed / pair() * (np.prod(STANDARD) / voxels if voxels else 1)
    print(f"{name:62}{1000 * elapsed:9.0f} ms{pairs:8.2f} pairs", flush=True)


def one_iteration(image, optics="confocal", psf=None, threads=THREADS, **options):
    psf = phantoms.psf(optics) if psf is None else psf
    result = rltv_fiji.deconvolve(
        image,
        psf,
        voxel_size_um=phantoms.OPTICS[optics][0],
        iterations=9,
        threads=threads,
        **(options or RLTV),
    )
    return statistics.median(result.history["seconds"])


def iteration():
    show("RL-TV iteration, confocal PSF", one_iteration(recorded()))
    show("RL-TV iteration, widefield PSF", one_iteration(recorded(), "widefield"))
    lopsided = phantoms.psf("confocal") * np.linspace(0.9, 1.1, 25, dtype="f4")
    show("RL-TV iteration, lopsided confocal PSF", one_iteration(recorded(), psf=lopsided))
    show("RL iteration", one_iteration(recorded(), method="rl"))
    show("MAP iteration", one_iteration(recorded(), method="map", temperature=0.01))
    show(
        "iteration with TV and roughness", one_iteration(recorded(), lambda_=0.005, roughness=0.005, floor=1)
    )
    show("classic RL-TV iteration", one_iteration(recorded(), classic=True, **RLTV))


def peers():
    image, psf = recorded().astype("f4"), phantoms.psf("confocal")

    def each(run):
        run(1)
        return (seconds(lambda: run(7)) - seconds(lambda: run(2))) / 5

    if find_spec("skimage"):
        from skimage.restoration import richardson_lucy

        with scipy.fft.set_workers(THREADS):
            show("scikit-image, RL iteration", each(lambda n: richardson_lucy(image, psf, n, clip=False)))
    if find_spec("RedLionfishDeconv"):
        from RedLionfishDeconv import doRLDeconvolutionFromNpArrays as redlionfish

        show("RedLionfish CPU, RL iteration", each(lambda n: redlionfish(image, psf, niter=n, method="cpu")))
    if shutil.which("dw"):
        with files() as folder:
            line = ["dw", "--threads", str(THREADS), "--overwrite", "--out", "dw.tif", "image.tif", "psf.tif"]
            show("deconwolf, default iteration", each(lambda n: call([*line, "--iter", str(n)], folder)))


def shapes():
    for shape in (
        (25, 199, 211),
        (31, 67, 101),
        (53, 509, 521),
        (20, 1024, 1024),
        (30, 1500, 1400),
        (400, 128, 128),
        (500, 64, 64),
        (1, 2048, 2048),
    ):
        name = " × ".join(map(str, shape))
        show(
            f"RL-TV iteration, {name} (pairs per standard stack)",
            one_iteration(recorded(shape)),
            np.prod(shape),
        )
    shape = (41, 61, 61)
    show(
        "RL-TV iteration, PSF as large as the 41 × 61 × 61 stack", one_iteration(recorded(shape), "widefield")
    )


def threads():
    ratios = [one_iteration(recorded(), threads=1) / one_iteration(recorded()) for _ in range(5)]
    print(f"two threads are {statistics.median(ratios):.2f} times as fast as one", np.round(ratios, 2))


def floor():
    geometry = Geometry(STANDARD, phantoms.psf("confocal"))
    show("planning and transforming the PSF", seconds(lambda: Convolution(geometry, THREADS)))
    convolution, depth = Convolution(geometry, THREADS), geometry.shape[0]

    def transforms():
        for planes in (STANDARD[0], depth):
            convolution.transform_slabs(lambda transform, slab: None, range(planes))

    show("an iteration's 2D transforms alone", seconds(transforms, 5))
    # The spectra are read and written four times, and the two copies of the estimate once.
    traffic = np.ones((2, 3 * 4 * np.prod(geometry.shape) // 4), "f4")
    show(
        "an iteration's memory traffic alone",
        seconds(lambda: map_threads(lambda half: np.negative(half, half), traffic, 2), 5),
    )


class files(tempfile.TemporaryDirectory):
    def __init__(self, shape=STANDARD, optics="confocal", kind="cell"):
        super().__init__()
        z, y, x = phantoms.OPTICS[optics][0]
        tags = {
            "imagej": True,
            "resolution": (1 / x, 1 / y),
            "metadata": {"spacing": z, "unit": "um", "axes": "ZYX"},
        }
        tifffile.imwrite(Path(self.name, "image.tif"), recorded(shape, optics, kind), **tags)
        tifffile.imwrite(Path(self.name, "psf.tif"), phantoms.psf(optics), **tags)


def call(line, folder=None, **environment):
    return subprocess.run(
        line, cwd=folder, check=True, capture_output=True, env=os.environ | environment
    ).stdout


CLI = [sys.executable, "-m", "rltv_fiji"]
JOB = [*CLI, "deconvolve", "image.tif", "--psf", "psf.tif", "--overwrite", "--threads", str(THREADS)]


def jobs():
    show("rltv-fiji --help", seconds(lambda: call([*CLI, "--help"]), 3))
    show("rltv-fiji deconvolve --help", seconds(lambda: call([*CLI, "deconvolve", "--help"]), 3))
    with files((8, 32, 32)) as folder:
        show("default job, 8 × 32 × 32", seconds(lambda: call(JOB, folder), 3))
        fixed = [*JOB, "--method", "rltv", "--lambda", "0.005", "--iterations", "10"]
        show("the same with given settings", seconds(lambda: call(fixed, folder), 3))
        show("the first job ever, compiling", seconds(lambda: call(JOB, folder, NUMBA_CACHE_DIR=folder)))
    for optics, kind in (("confocal", "cell"), ("confocal", "spots"), ("widefield", "cell")):
        with files(STANDARD, optics, kind) as folder:
            show(f"default job, 64 × 512 × 512, {optics} {kind}", seconds(lambda: call(JOB, folder)))


PEAK = """
import psutil, tifffile, rltv_fiji
psf = tifffile.imread("psf.tif")
options = {"voxel_size_um": (0.2, 0.1, 0.1), "threads": 2, "max_iterations": 3}
rltv_fiji.deconvolve(tifffile.imread("image.tif", key=range(4))[:, :32, :32].copy(), psf[9:12], **options)
before = psutil.Process().memory_info().rss
image = tifffile.imread("image.tif")
rltv_fiji.deconvolve(image, psf, **options)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print((1024 * int(peak.split()[1]) - before) / image.size)
"""


def memory():
    """Linux only."""
    for optics in phantoms.OPTICS if sys.platform == "linux" else ():
        with files(optics=optics) as folder:
            peak = float(call([sys.executable, "-c", PEAK], folder))
        print(f"peak memory with the {optics} PSF: {peak:.1f} bytes a voxel, with the input and the result")


if __name__ == "__main__":
    logging.disable()
    groups = {group.__name__: group for group in (iteration, peers, shapes, threads, floor, jobs, memory)}
    print(f"A pair takes {1000 * pair():.0f} ms.")
    for name in sys.argv[1:] or groups:
        groups[name]()
