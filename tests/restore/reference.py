"""The default iteration of docs/methods.md in plain float64, sharing nothing with the package."""

import math

import numpy as np
from scipy import ndimage, signal

from tests.restore.thesis import divergence


class Blur:
    """True edges: the estimate is larger than the field, and its outermost planes repeat."""

    def __init__(self, psf):
        self.psf, halves = psf.astype("f8"), [size // 2 for size in psf.shape]
        self.margins = [math.ceil(halves[0] / 5), *halves[1:]]
        self.repeats = halves[0] - self.margins[0]

    def forward(self, estimate):
        return signal.convolve(
            np.pad(estimate, [(self.repeats,) * 2, (0, 0), (0, 0)], "edge"), self.psf, "valid"
        )

    def adjoint(self, field):
        world = signal.correlate(field, self.psf, "full")
        estimate = np.zeros((len(world) - 2 * self.repeats, *world.shape[1:]))
        np.add.at(estimate, (np.arange(len(world)) - self.repeats).clip(0, len(estimate) - 1), world)
        return estimate

    def field_of(self, estimate):
        return estimate[tuple(slice(m, n - m) for m, n in zip(self.margins, estimate.shape, strict=True))]


def laplacian(values, spacing):
    return sum(
        (spacing[2] / step) ** 2 * ndimage.convolve1d(values, [1, -2, 1], axis)
        for axis, step in enumerate(spacing)
    )


def restored(light, psf, spacing, count, background=0.0, tv=0.0, roughness=0.0, peak=None):
    """`light` is the image above the detector's offset, and `background` its even part.

    `peak` is the light of a typical bright object. With none, the brightest voxel sets the step.
    """
    blur = Blur(psf)
    coverage = blur.adjoint(np.ones(light.shape))
    stride = (peak or light.max()) / ((peak or light.max()) - background)
    steepest = 4 * sum((spacing[2] / step) ** 2 for step in spacing)
    stiffness = roughness * steepest**2 / 2.4
    longest = min(stride, (0.6 if tv else 1) / (stiffness or 1e-99), 0.04 / (tv or 1e-99))
    softness = longest * tv * steepest / (1.2 * (1 - longest * stiffness))

    unseen = (1e-4 - coverage).clip(0)
    smooth = (blur.adjoint(light) + unseen * light.mean()) / (coverage + unseen)
    result = start = np.maximum(smooth - background, 0.05 / stride * smooth)
    for k in range(1, count + 1):
        excess = blur.adjoint(light / (blur.forward(start) + background) - 1) / coverage.clip(1e-4)
        root, step = (
            np.sqrt(start),
            np.minimum(longest, 1 + background / (start + 1e-12)) if peak else longest,
        )
        push = -step * roughness * laplacian(laplacian(root, spacing), spacing)
        new = start * (1 + step * excess).clip(1e-4) * (root + push.clip(0)) / (root - push.clip(max=0))
        new /= (1 - step * tv * divergence(start, spacing, softness)).clip(0.1)
        previous, result = result, new + background * excess.clip(-1)
        momentum = (k - 1) / (k + 2) * (result - previous)
        start = np.where(momentum < 0, new**2 / (new + abs(momentum)), new + momentum)
    return blur.field_of(result) + background
