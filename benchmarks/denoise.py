"""Quality and speed of the wavelet denoiser, beside scikit-image.

python -m benchmarks.denoise [quality] [speed]
"""

import sys
import time

import numpy as np
from scipy import fft, ndimage
from skimage.restoration import denoise_wavelet

from benchmarks import phantoms
from rltv_fiji.restore.noise.denoise import denoise_stack


def blurred(kind, photons, seed=0, shape=(32, 128, 128)):
    """Expected counts of a phantom under the confocal PSF, with a background of 2% of the peak."""
    world = phantoms.OBJECTS[kind](np.random.default_rng(seed), shape).astype("f4")
    spectrum = fft.rfftn(world) * fft.rfftn(phantoms.psf("confocal"), shape)
    image = ndimage.shift(fft.irfftn(spectrum, shape), (-10, -12, -12), order=0, mode="grid-wrap").clip(0)
    return photons * (0.02 + 0.98 * image / image.max())


def anscombe_wavelet(counts, wavelet="db1"):
    """scikit-image's denoiser between the Anscombe transform and its unbiased inverse."""
    stable = denoise_wavelet(2 * np.sqrt(counts + 3 / 8), sigma=1, wavelet=wavelet, rescale_sigma=False)
    d = np.maximum(stable, 2 * np.sqrt(3 / 8))
    return d**2 / 4 + np.sqrt(1.5) / 4 / d - 11 / 8 / d**2 + 5 / 8 * np.sqrt(1.5) / d**3 - 1 / 8


def quality():
    print("| object | peak photons | ours (dB) | scikit-image, default | scikit-image, best wavelet |")
    for kind in phantoms.OBJECTS:
        for photons in (5, 50, 1000):
            mean = blurred(kind, photons)
            counts = np.random.default_rng(1).poisson(mean)
            ours = phantoms.gain_db(denoise_stack(counts), counts, mean)
            peers = [
                phantoms.gain_db(anscombe_wavelet(counts, w), counts, mean) for w in ("db1", "db2", "sym4")
            ]
            print(f"| {kind} | {photons} | {ours:.1f} | {peers[0]:.1f} | {max(peers):.1f} |")


def speed():
    stack = np.random.default_rng(2).poisson(np.tile(blurred("cell", 50), (2, 4, 4))).astype("u2")
    floats = stack.astype("f4")
    jobs = {
        "pair": lambda: fft.irfftn(fft.rfftn(floats, workers=2), floats.shape, workers=2),
        "ours": lambda: denoise_stack(stack, threads=2),
        "scikit-image": lambda: anscombe_wavelet(floats),
    }
    costs = {name: np.min([_cost(job) for _ in range(2)], axis=0) for name, job in jobs.items()}
    for name, cost in costs.items():
        wall, cpu = cost / costs["pair"]
        print(f"{name} on 64 x 512 x 512: {cost[0]:.2f} s, {wall:.1f} pairs ({cpu:.1f} by CPU time)")


def _cost(job):
    start = np.array([time.perf_counter(), time.process_time()])
    job()
    return np.array([time.perf_counter(), time.process_time()]) - start


if __name__ == "__main__":
    for name in sys.argv[1:] or ("quality", "speed"):
        {"quality": quality, "speed": speed}[name]()
