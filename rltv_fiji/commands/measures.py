"""What the analysis commands share: picking one stack, and the papers' measures of error against a truth."""

import math

import numpy as np
from scipy.special import kl_div

from rltv_fiji.errors import InputError
from rltv_fiji.outcome import Row
from rltv_fiji.settings.analysis import OneStackOptions
from rltv_fiji.volume import Stack, Volume


def pick_stack(volume: Volume, options: OneStackOptions, like: Volume | None = None) -> Stack:
    """A volume that goes with the image `like` may hold only the channel, or the time point, in question."""
    if like and volume.stack_shape != like.stack_shape:
        sizes = [" × ".join(map(str, each.stack_shape)) for each in (volume, like)]
        raise InputError(
            f"{volume.name} has {sizes[0]} voxels but {like.name} has {sizes[1]}; they must agree."
        )
    indices = []
    for name, number, count in zip(
        ("frame", "channel"), (options.frame, options.channel), volume.shape, strict=False
    ):
        if number > count and not (like and count == 1):
            raise InputError(f"There is no {name} {number}: {volume.name} has {count}.")
        indices.append(min(number, count) - 1)
    stack = volume.stack(*indices)
    if not np.isfinite(stack).all():
        raise InputError(f"{volume.name} holds values that are not finite (NaN or infinity).")
    return stack


def errors(estimate: Stack, recorded: Stack, truth: Stack) -> Row:
    """Means over the voxels. Q₂ is 0 for the recorded image and 1 for the truth."""
    floor = 1e-6 * float(
        truth.max()
    )  # the I-divergence of a voxel with no light where there is some is infinite
    sums = np.zeros(3)
    for after, before, exact in zip(estimate, recorded, truth, strict=True):
        exact = exact.astype("f8")
        divergence = kl_div(exact.clip(0), np.maximum(after, floor, dtype="f8"))
        sums += np.sum((after - exact) ** 2), np.sum((before - exact) ** 2), divergence.sum()
    mse, first, divergence = map(float, sums / truth.size)
    return {"mse": mse, "i_divergence": divergence, "q2": 1 - math.sqrt(mse / first) if first else math.nan}
