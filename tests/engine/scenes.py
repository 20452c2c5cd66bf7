"""Small stacks with known objects, as arrays and as files."""

import numpy as np
import tifffile
from scipy import ndimage

import rltv_fiji

VOXEL = (0.2, 0.08, 0.08)
SIGMA = (1.2, 1.5, 1.5)
FIXED = {"method": "rltv", "lambda_": 0.004, "iterations": 6, "offset": 0}
FLAGS = ["--method", "rltv", "--lambda", "0.004", "--iterations", "6", "--offset", "0"]


def small_psf():
    point = np.zeros((9, 11, 11), np.float32)
    point[4, 5, 5] = 1
    return ndimage.gaussian_filter(point, SIGMA, mode="constant")


def recorded(shape=(10, 40, 44), seed=0, photons=200):
    """Points and a slab on a faint background, blurred, with photon noise."""
    rng = np.random.default_rng(seed)
    truth = 40.0 * (rng.uniform(size=shape) < 1e-3)
    truth[:, shape[1] // 4 : shape[1] // 2, shape[2] // 3 : 2 * shape[2] // 3] += 0.5
    return rng.poisson(photons * (ndimage.gaussian_filter(truth, SIGMA) + 0.02)).astype(np.uint16)


def restored(image, psf=None, **options):
    psf = small_psf() if psf is None else psf
    return rltv_fiji.deconvolve(image, psf, **({"voxel_size_um": VOXEL} | options))


def write(path, pixels, axes="ZYX", voxel=VOXEL):
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata = {"axes": axes, "spacing": voxel[0], "unit": "um"}
    tifffile.imwrite(path, pixels, imagej=True, resolution=(1 / voxel[2], 1 / voxel[1]), metadata=metadata)
    return path


def apart(result, reference):
    """The largest difference, as a share of the peak."""
    return np.abs(result - reference).max() / reference.max()
