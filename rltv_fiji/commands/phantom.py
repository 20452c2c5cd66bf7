"""The test object of Laasmaa (2009): a cylinder, a cylinder in a brighter shell, two bars and a polygon."""

import numpy as np

from rltv_fiji.volume import Spacing, Stack

BACKGROUND = 10.0
_POLYGON = np.array([(0.58, 0.70), (0.66, 0.89), (0.86, 0.88), (0.90, 0.68), (0.72, 0.55)])  # y, x


def thesis_phantom(shape: tuple[int, int, int], voxel_size_um: Spacing) -> Stack:
    """Grey levels from 10 to 200. The thesis names its shapes only, so sizes and levels are our own.

    The cylinders stand along z and are round in micrometres; all sizes follow those of the field.
    """
    extent = np.multiply(shape[1:], voxel_size_um[1:])
    z, y, x = (0.5 + axis for axis in np.ogrid[: shape[0], : shape[1], : shape[2]])
    z = z / shape[0]
    y, x = (0.5 + (a / n - 0.5) * e / extent.min() for a, n, e in zip((y, x), shape[1:], extent, strict=True))
    inside_polygon = np.ones((1, *shape[1:]), bool)
    for (y0, x0), (y1, x1) in zip(_POLYGON, np.roll(_POLYGON, -1, axis=0), strict=True):
        inside_polygon &= (y - y0) * (x1 - x0) - (x - x0) * (y1 - y0) >= 0
    cylinder, shell = np.hypot(y - 0.27, x - 0.25), np.hypot(y - 0.27, x - 0.70)
    shapes = (  # outline, half height, grey level
        (cylinder < 0.14, 0.20, 150),
        (shell < 0.18, 0.25, 200),
        (shell < 0.135, 0.25, 70),
        ((abs(y - 0.73) < 0.17) & (abs(x - 0.15) < 0.045), 0.20, 120),
        ((abs(y - 0.73) < 0.17) & (abs(x - 0.34) < 0.018), 0.12, 200),
        (inside_polygon, 0.15, 100),
    )
    phantom = np.full(shape, BACKGROUND, np.float32)
    for outline, half_height, level in shapes:
        phantom[outline & (abs(z - 0.5) <= max(half_height, 0.51 / shape[0]))] = level
    return phantom
