"""Small images with a known truth."""

import numpy as np
from scipy import signal

from rltv_fiji.psf.psf import Psf
from rltv_fiji.restore.levels import measure
from rltv_fiji.restore.loop import Problem

VOXEL = (0.2, 0.08, 0.08)


def gaussian(shape=(9, 13, 13), sigma=(1.4, 1.5, 1.5), shift=(0, 0, 0)):
    axes = [(np.arange(n) - n // 2 - s) / w for n, w, s in zip(shape, sigma, shift, strict=True)]
    psf = np.einsum("i,j,k->ijk", *(np.exp(-(axis**2) / 2) for axis in axes))
    return (psf / psf.sum()).astype("f4")


def lopsided():
    """Its peak is at its centre, and it has a tail to one side."""
    psf = gaussian((9, 13, 13), (1.0, 1.2, 1.2)) + 0.15 * gaussian((9, 13, 13), (0.9, 1, 1), (2, 3, -3))
    return psf / psf.sum()


def points_and_sphere(shape=(32, 64, 64)):
    z, y, x = np.indices(shape) / np.reshape(shape, (3, 1, 1, 1))
    truth = np.where((z - 0.5) ** 2 + (y - 0.6) ** 2 + (x - 0.6) ** 2 < 0.03, 200.0, 0.0)
    for place in ((0.3, 0.2, 0.2), (0.5, 0.25, 0.7), (0.7, 0.8, 0.2)):
        truth[tuple(np.multiply(place, shape).astype(int))] = 8000
    return truth + 4


def blurred(truth, psf):
    padded = np.pad(truth, [(size // 2,) * 2 for size in psf.shape], "edge")
    return signal.fftconvolve(padded, psf, "valid").clip(0)


def recorded(truth, psf, seed=0):
    return np.random.default_rng(seed).poisson(blurred(truth, psf)).astype("u2")


def problem(image, psf, voxel=VOXEL, **more):
    return Problem(image, Psf((psf,), voxel, "psf"), measure(image)[0], **more)


def centroid(image):
    return np.array([(axis * image).sum() / image.sum() for axis in np.indices(image.shape)])
