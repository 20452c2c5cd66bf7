"""How far an estimate is from a known truth."""

import numpy as np

from rltv_fiji.volume import Stack

_TINY = 1e-12


def errors_against(truth: Stack, estimate: Stack) -> dict[str, float]:
    """The sum of squared errors, which the thesis calls MSE, and the truth's I-divergence from it."""
    squared_error = divergence = 0.0
    least = _TINY * max(float(truth.max()), _TINY)
    for known, found in zip(truth, estimate, strict=True):
        known = known.astype(np.float64)
        squared_error += float(np.square(known - found).sum())
        known, found = known.clip(least), found.astype(np.float64).clip(least)
        divergence += float((known * np.log(known / found) - known + found).sum())
    return {"squared_error": squared_error, "divergence": divergence}
