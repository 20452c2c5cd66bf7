"""The thesis's equations 2.2, 2.3 and 2.10 to 2.13 in plain float64, sharing nothing with the package."""

import numpy as np
from scipy import ndimage


def divergence(o, spacing, softness=0.0):
    steps = np.divide(spacing, spacing[-1])
    forward = [np.diff(o, axis=a, append=o.take([-1], a)) / h for a, h in enumerate(steps)]
    backward = [np.diff(o, axis=a, prepend=o.take([0], a)) / h for a, h in enumerate(steps)]
    minmod = [
        (np.sign(p) + np.sign(q)) / 2 * np.minimum(abs(p), abs(q))
        for p, q in zip(forward, backward, strict=True)
    ]
    total = np.zeros_like(o)
    for a, h in enumerate(steps):
        norm = np.sqrt(
            forward[a] ** 2 + sum(m**2 for b, m in enumerate(minmod) if b != a) + (softness * o) ** 2
        )
        flux = np.divide(forward[a], norm, out=np.zeros_like(o), where=norm > 0)
        total += np.diff(flux, axis=a, prepend=0) / h
    return total


def iterates(image, psf, spacing, count, tv=0.0, temperature=0.0):
    i, h = image.astype("f8"), psf.astype("f8") / psf.sum(dtype="f8")
    o, found = i, [i]
    for _ in range(count):
        r = ndimage.correlate(i / ndimage.convolve(o, h, mode="wrap"), h, mode="wrap")
        entropy = temperature * o * np.log(o / i.mean()) if temperature else 0
        o = o * r / (1 - tv * divergence(o, spacing)) - entropy
        found.append(o)
    return found
