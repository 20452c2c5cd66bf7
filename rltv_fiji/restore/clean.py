"""What is done to the recorded pixels before they are restored."""

import numpy as np

from rltv_fiji.compute.geometry import Region
from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.choose import Choice
from rltv_fiji.settings.deconvolve import MethodOptions
from rltv_fiji.volume import Stack

DENOISING_BYTES = 26  # for each voxel, at its peak
WAVELET_GRID = 16  # a part that begins at a multiple of this has the wavelets of the whole


def clean(
    stack: Stack,
    counted: Region,
    psf: Stack,
    choice: Choice,
    settings: MethodOptions,
    threads: int | None,
    monitor: Monitor,
) -> tuple[Stack, int]:
    """The stack to restore, and how many hot voxels were replaced in its part `counted`."""
    hot, detector = 0, choice.detector
    if settings.method == "auto" and not settings.classic and choice.recipe.iterations and detector:
        from rltv_fiji.restore.hot_pixels import repair_hot_pixels

        repaired, found = repair_hot_pixels(stack, detector, psf, threads)
        if found:
            hot = sum(map(np.count_nonzero, map(np.not_equal, stack[counted], repaired[counted])))
        stack = repaired
    if settings.denoise:
        from rltv_fiji.restore.denoise import denoise_stack

        stack = denoise_stack(stack, detector, threads, monitor.part(0, 0))
    return stack, int(hot)
