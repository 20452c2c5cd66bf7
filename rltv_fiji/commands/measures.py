"""What the analysis commands share: picking one stack, and the papers' measures of error against a truth."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rltv_fiji.errors import InputError
from rltv_fiji.outcome import Row
from rltv_fiji.restore.measures import errors_against
from rltv_fiji.settings.analysis import OneStackOptions
from rltv_fiji.volume import Stack, Volume


def pick_stack(volume: Volume, options: OneStackOptions, like: Volume | None = None) -> Stack:
    """Return the chosen stack. A companion of the image `like` may hold that channel or frame alone."""
    if like and volume.stack_shape != like.stack_shape:
        sizes = [" × ".join(map(str, each.stack_shape)) for each in (volume, like)]
        raise InputError(
            f"{volume.name} has {sizes[0]} voxels but {like.name} has {sizes[1]}; they must agree."
        )
    indices = []
    for name, count in zip(("frame", "channel"), volume.shape, strict=False):
        number = getattr(options, name)
        if number > count and not (like and count == 1):
            raise InputError(f"There is no {name} {number}: {volume.name} has {count}.")
        indices.append(min(number, count) - 1)
    stack = volume.stack(*indices)
    if not np.isfinite(stack).all():
        raise InputError(f"{volume.name} holds values that are not finite (NaN or infinity).")
    return stack


def errors(estimate: Stack, recorded: Stack, truth: Stack) -> Row:
    """Return the squared error and the I-divergence, summed over the voxels as in the thesis, and Q₂."""
    after, before = errors_against(truth, estimate), errors_against(truth, recorded)
    q2 = quality(after["squared_error"], before["squared_error"])
    return {"mse": after["squared_error"], "i_divergence": after["divergence"], "q2": float(q2)}


def quality(squared_error: ArrayLike, of_recorded: float) -> Any:
    """Q₂ of the 2001 paper: 0 for the recorded image and 1 for the truth."""
    return 1 - np.sqrt(np.divide(squared_error, of_recorded or np.nan))
