"""An RL-TV iteration on the card, beside a plain CuPy RL: `python -m benchmarks.gpu [DEPTH HEIGHT WIDTH]`."""

import sys
import time
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.fft import next_fast_len

from benchmarks import phantoms
from rltv_fiji.compute.devices import free_device_bytes
from rltv_fiji.errors import RltvError
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.psf import Psf
from rltv_fiji.restore.levels import measure
from rltv_fiji.restore.loop import Problem, iterate, richardson_lucy
from rltv_fiji.restore.recipe import Recipe

RLTV = Recipe(lambda_=0.002, iterations=10)


def plain_rl(xp, image, psf):
    """The iterates of the textbook's periodic RL. `xp` is CuPy or NumPy."""
    centred = np.zeros(image.shape, np.float32)
    places = [(np.arange(taps) - taps // 2) % size for taps, size in zip(psf.shape, image.shape, strict=True)]
    np.add.at(centred, np.ix_(*places), psf)
    image, otf = xp.asarray(image, np.float32), xp.fft.rfftn(xp.asarray(centred))
    mirrored, estimate = otf.conj(), image.copy()
    inverse = partial(xp.fft.irfftn, s=image.shape, axes=(0, 1, 2))
    while True:
        blurred = inverse(xp.fft.rfftn(estimate) * otf)
        estimate *= inverse(xp.fft.rfftn(image / xp.maximum(blurred, 1e-6)) * mirrored)
        yield estimate


def padded(image, psf):
    """What keeps a periodic RL from mixing opposite edges."""
    sizes = [
        next_fast_len(size + taps - 1, real=True) for size, taps in zip(image.shape, psf.shape, strict=True)
    ]
    return np.pad(image, [(0, wide - size) for wide, size in zip(sizes, image.shape, strict=True)], "edge")


def milliseconds(iterates, wait, count, rounds=5):
    """For one iteration in the median round. The first round also compiles and plans."""
    ends = []
    for _ in range(rounds + 1):
        for _ in range(count):
            next(iterates)
        wait()
        ends.append(time.perf_counter())
    return 1000 * np.median(np.diff(ends)) / count


def report(xp, wait, shape, count=40):
    for optics, (spacing, _) in phantoms.OPTICS.items():
        _, image, psf = phantoms.case("cell", optics, 200, 0, shape)
        problem = Problem(image, Psf((psf,), spacing, "psf"), measure(image)[0])

        def ours(problem=problem, **changes):
            recipe = replace(RLTV, iterations=sys.maxsize - 1, **changes)
            return iterate(problem.solver(recipe, "cuda"), problem, recipe)

        runs = {
            "rltv-fiji, RL-TV": ours,
            "rltv-fiji, classic RL-TV": partial(ours, classic=True),
            "plain RL, padded": partial(plain_rl, xp, padded(image, psf), psf),
            "plain RL, periodic": partial(plain_rl, xp, image, psf),
        }
        print(f"\n| {optics}, {' × '.join(map(str, shape))} | ms per iteration |\n|---|---|")
        for name, begin in runs.items():
            print(f"| {name} | {milliseconds(begin(), wait, count):.2f} |")
        cpu, gpu = (
            richardson_lucy(problem, RLTV, Monitor(), device=device).image for device in ("cpu", "cuda")
        )
        print(
            f"\nRelative RMS difference from the CPU: {np.linalg.norm(gpu - cpu) / np.linalg.norm(cpu):.1e}"
        )


def main():
    try:
        free_device_bytes("cuda")
    except RltvError as error:
        sys.exit(str(error))
    import cupy

    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), "with CuPy", cupy.__version__)
    report(cupy, cupy.cuda.runtime.deviceSynchronize, tuple(map(int, sys.argv[1:])) or (64, 512, 512))


if __name__ == "__main__":
    main()
