"""The mathematics of one iteration at one voxel. The CPU's and the GPU's kernels both call these.

The estimate is held as its square root, in planes with `BORDER` mirrored pixels on every side. A voxel (y, x)
is `plane[y + 2, x + 2]`, and `planes` are the five from two below it to two above.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rltv_fiji.compute.jit import inlined

BORDER = 2

Real = Any  # float32 in compiled code
Plane = Any
Planes = Any

f32 = np.float32
ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)
# Intensities are scaled to a mean near 1.
_FAINTEST = f32(1e-10)  # keeps decaying voxels out of the denormal numbers, which are slow
_LEAST_FIT = f32(1e-6)  # about the rounding error of the transforms
_NO_GRADIENT = f32(1e-36)
_LEAST_COVERAGE = f32(1e-4)
_LEAST_DENOMINATOR = f32(0.1)


class Weights(NamedTuple):
    """One iteration's constants, all float32."""

    tv: Real
    softness: Real  # differences below this share of a voxel's value count as flat
    roughness: Real
    temperature: Real
    log_unit: Real  # of the intensity at which the entropy term vanishes
    length: Real  # the step's length, where RL's own is 1
    pedestal: Real  # the light under the estimate; a voxel brighter than this needs no longer step than RL's
    momentum: Real
    floor: Real  # the light that is held as even background
    per_z: Real  # the x pixel over the z step
    per_y: Real


NO_WEIGHTS = Weights(*[ZERO] * len(Weights._fields))


class Levels(NamedTuple):
    """Light is `(grey level - offset) * scale`, and `background` of it is even and is not estimated."""

    offset: Real
    scale: Real
    background: Real
    mean: Real  # of the light
    least: Real  # the share of the light with which a voxel at the background begins


@inlined
def light(grey: Real, levels: Levels) -> Real:
    """Read noise makes some values negative. Cutting them off would add light to every dark region."""
    return (grey - levels.offset) * levels.scale


@inlined
def compare(recorded: Real, blurred: Real, background: Real) -> tuple[Real, Real]:
    """i / (h * o) - 1, and this voxel's term of the I-divergence."""
    fit = max(blurred + background, _LEAST_FIT)
    ratio = max(recorded / fit, -ONE)
    return ratio - ONE, max(recorded, ZERO) * (log(abs(ratio) + _FAINTEST) - ONE) + fit


@inlined
def first_estimate(back_projected: Real, coverage: Real, levels: Levels) -> Real:
    """The back-projected image above the background. Some is left below it, since zero could never grow."""
    unseen = max(_LEAST_COVERAGE - coverage, ZERO)  # the far corners of the margin begin at the mean
    smooth = (back_projected + unseen * levels.mean) / (coverage + unseen)
    return max(smooth - levels.background, levels.least * smooth, ZERO)


@inlined
def update(
    back_projected: Real,
    coverage: Real,
    root: Real,
    old: Real,
    divergence: Real,
    bending: Real,
    weights: Weights,
) -> tuple[Real, Real]:
    """From the back-projection of `compare`: the new iterate, and the point where the next one starts."""
    excess = back_projected / max(coverage, _LEAST_COVERAGE)  # r - 1
    drive = _with_entropy(excess, root * root, weights) if weights.temperature > ZERO else excess
    new = _advance(root, drive, divergence, bending, weights)
    iterate = _with_floor(new, excess, weights)
    return iterate, _extrapolate(new, iterate - old, weights.momentum)


@inlined
def _with_entropy(excess: Real, value: Real, weights: Weights) -> Real:
    """r - 1 - T ln o, relaxed where that step would overshoot."""
    log_value = log(value + _FAINTEST) - weights.log_unit
    stiffness = ONE + weights.temperature * (ONE + max(log_value, ZERO))
    return (excess - weights.temperature * log_value) * min(ONE, f32(1.2) / stiffness)


@inlined
def _advance(root: Real, excess: Real, divergence: Real, bending: Real, weights: Weights) -> Real:
    """o·r / (1 - λ·div), where the roughness penalty lifts dips and lowers peaks."""
    step = min(weights.length, ONE + weights.pedestal / (root * root + _FAINTEST))
    push = -step * weights.roughness * bending
    factor = max(ONE + step * excess, f32(1e-4))
    denominator = max(ONE - step * weights.tv * divergence, _LEAST_DENOMINATOR)
    lifted = root * root * (root + max(push, ZERO))
    value = lifted * factor / (denominator * (root + max(-push, ZERO)) + _NO_GRADIENT)
    return max(value, _FAINTEST) if root > ZERO else ZERO


@inlined
def _with_floor(new: Real, excess: Real, weights: Weights) -> Real:
    """The iterate that is returned: the floor takes the RL factor too, though only for this one step.

    Structure cannot go below the floor, so noise alone would lift it. This keeps the intensity true.
    """
    return new + weights.floor * max(excess, -ONE)


@inlined
def _extrapolate(new: Real, change: Real, momentum: Real) -> Real:
    """A falling voxel falls by a ratio, and so stays positive."""
    stride = momentum * change
    return new * new / (new - stride) if stride < ZERO else new + stride


@inlined
def fluxes(
    below: Plane, plane: Plane, above: Plane, y: int, x: int, weights: Weights
) -> tuple[Real, Real, Real]:
    """The z, y and x parts of ∇o/‖∇o‖ on the thesis's minmod stencil."""
    centre = plane[y + 2, x + 2]
    dz = _rise(centre, above[y + 2, x + 2]) * weights.per_z
    dy = _rise(centre, plane[y + 3, x + 2]) * weights.per_y
    dx = _rise(centre, plane[y + 2, x + 3])
    mz = _square(_minmod(dz, _rise(below[y + 2, x + 2], centre) * weights.per_z))
    my = _square(_minmod(dy, _rise(plane[y + 1, x + 2], centre) * weights.per_y))
    mx = _square(_minmod(dx, _rise(plane[y + 2, x + 1], centre)))
    flat = _square(weights.softness * centre * centre) + _NO_GRADIENT
    return _direction(dz, my + mx + flat), _direction(dy, mz + mx + flat), _direction(dx, mz + my + flat)


@inlined
def bending(planes: Planes, y: int, x: int, weights: Weights) -> Real:
    """The Laplacian of the Laplacian of √o: the gradient of the roughness penalty."""
    far_below, below, plane, above, far_above = planes
    wz, wy = _square(weights.per_z), _square(weights.per_y)
    own = TWO * (ONE + wy + wz)
    in_z = below[y + 2, x + 2] + above[y + 2, x + 2]
    near = _around(plane, y, x, wy) + wz * in_z
    corners = plane[y + 1, x + 1] + plane[y + 1, x + 3] + plane[y + 3, x + 1] + plane[y + 3, x + 3]
    diagonal = wy * corners + wz * (_around(below, y, x, wy) + _around(above, y, x, wy))
    far = plane[y + 2, x] + plane[y + 2, x + 4] + wy * wy * (plane[y, x + 2] + plane[y + 4, x + 2])
    far += wz * wz * (far_below[y + 2, x + 2] + far_above[y + 2, x + 2])
    centre = own * own + TWO * (ONE + wy * wy + wz * wz)
    return centre * plane[y + 2, x + 2] - TWO * own * near + TWO * diagonal + far


@inlined
def log(value: Real) -> Real:
    """ln of a positive number, to float32 accuracy. Unlike the C library's, it vectorises."""
    bits = f32(value).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # leaves a mantissa between 1/√2 and √2
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    t = (mantissa - ONE) / (mantissa + ONE)
    series = TWO + t * t * (f32(2 / 3) + t * t * (f32(2 / 5) + t * t * f32(2 / 7)))
    return f32(exponent) * f32(0.6931471805599453) + t * series


@inlined
def _around(plane: Plane, y: int, x: int, wy: Real) -> Real:
    return plane[y + 2, x + 1] + plane[y + 2, x + 3] + wy * (plane[y + 1, x + 2] + plane[y + 3, x + 2])


@inlined
def _rise(root: Real, next_root: Real) -> Real:
    """A difference of squares that is exactly zero for equal values, as a fused multiply-add would not be."""
    return (next_root - root) * (next_root + root)


@inlined
def _direction(along: Real, across_squared: Real) -> Real:
    return along / math.sqrt(along * along + across_squared)


@inlined
def _minmod(p: Real, q: Real) -> Real:
    return max(min(p, q), min(max(p, q), ZERO))


@inlined
def _square(value: Real) -> Real:
    return value * value
