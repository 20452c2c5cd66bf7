"""The constants of an iteration: its penalties' weights, and the longest step at which it is stable."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute.voxel import Weights, f32
from rltv_fiji.psf.psf import Psf
from rltv_fiji.restore.levels import StackLevels
from rltv_fiji.restore.recipe import Recipe
from rltv_fiji.volume import Spacing, Stack

_STIFFEST = 1.2  # with momentum, a step that corrects a ripple by more than 4/3 of it makes it grow
_LONGEST_TV_STEP = 0.04


def weights_for(recipe: Recipe, levels: StackLevels, psf: Psf, spacing: Spacing, planes: int) -> Weights:
    """The weights of every iteration on a stack of this many planes, still without momentum."""
    solver_levels, tv, roughness = recipe.for_solver(levels), recipe.lambda_, recipe.roughness
    length, softness = 1.0, 0.0
    if not recipe.classic:
        scale = weight_scale(recipe, psf, planes)
        tv, roughness = tv / scale, roughness / scale
        stride = recipe.stride(levels) if recipe.momentum and not recipe.temperature else 1.0
        length, softness = _stable_step(stride, tv, roughness, spacing)
        if tv or roughness:
            length /= _overlap(psf.kernel, spacing)
    return Weights(
        tv=f32(tv),
        softness=f32(softness),
        roughness=f32(roughness),
        temperature=f32(recipe.temperature),
        log_unit=f32(math.log(solver_levels.mean or 1)),
        length=f32(length),
        # A step that suits the brightest voxel needs no limit; one that suits a typical peak does.
        pedestal=solver_levels.background if recipe.peak or levels.peak else f32(1e20),
        momentum=f32(0),
        floor=f32(recipe.even_light(levels) * solver_levels.scale),
        per_z=f32(spacing[2] / spacing[0]),
        per_y=f32(spacing[2] / spacing[1]),
    )


def weight_scale(recipe: Recipe, psf: Psf, planes: int) -> float:
    """What the weights are divided by, so that a thick and a thin stack come out equally sharp.

    RL divides each update by the light that the stack records of a point, which grows with its planes. To
    keep their balance with the data, the penalties of a faint object should be divided by that light too,
    and those of a bright one, which gains detail from every plane, should not. Its root serves both.
    """
    return math.sqrt(psf.light * psf.share_within(planes)) if recipe.peak else 1.0


def _stable_step(stride: float, tv: float, roughness: float, spacing: Spacing) -> tuple[float, float]:
    """The step's length and TV's softness at which the two penalties together damp the finest ripple.

    The thesis's TV steps by λ however small a difference is, so flat regions flicker, τ never settles and
    rounding errors grow. Here differences within a few such steps are smoothed in proportion.
    """
    rough = roughness / stable_roughness(spacing)
    length = stride / max(1, stride * rough / (0.6 if tv else 1), stride * tv / _LONGEST_TV_STEP)
    room = _STIFFEST * (1 - length * rough)
    return length, length * tv * _steepest(spacing) / room if tv else 0.0


def stable_roughness(spacing: Spacing) -> float:
    """The largest weight at which a full step with momentum still damps the finest ripple."""
    return 2 * _STIFFEST / _steepest(spacing) ** 2


def _overlap(kernel: Stack, spacing: Spacing) -> float:
    """How much shorter a step must be if the PSF is so narrow that the data correct the finest ripples too.

    It is 1 for a well sampled PSF.
    """
    frequencies = np.linspace(0, np.pi, 8)
    z, y, x = np.ix_(*(4 * np.sin(frequencies / 2) ** 2 * (spacing[2] / step) ** 2 for step in spacing))
    by_data = transfer(kernel, [frequencies] * 3) ** 2
    return max(float((by_data / _STIFFEST + (z + y + x) / _steepest(spacing)).max()), 1.0)


def transfer(kernel: Stack, frequencies: Iterable[NDArray[Any]]) -> NDArray[np.float64]:
    """The OTF's magnitude on a grid, which is given along each axis in radians a voxel."""
    z, y, x = (np.exp(-1j * np.outer(f, range(n))) for f, n in zip(frequencies, kernel.shape, strict=True))
    # Plane by plane, since a complex copy of a widefield kernel would take a hundred megabytes.
    return np.abs(np.tensordot(z, [y @ plane @ x.T for plane in kernel], 1))


def _steepest(spacing: Spacing) -> float:
    """The Laplacian's largest eigenvalue."""
    return 4 * sum((spacing[2] / step) ** 2 for step in spacing)
