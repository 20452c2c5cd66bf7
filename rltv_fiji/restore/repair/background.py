"""Corrections of the background: lowering it where the stack is darker, and removing it from the result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rltv_fiji.restore.levels import Blocks, Map, StackLevels, on_pixels, spread
from rltv_fiji.restore.recipe import Recipe
from rltv_fiji.restore.repair.correction import Correction, Part
from rltv_fiji.volume import Stack

_DIP_DEEPENS = 5  # how much deeper a small hole may be in the object than in its blurred and averaged image


@dataclass(frozen=True)
class Hollows(Correction):
    """The places that are darker than the even background, such as a hole in a sample or a dim corner.

    The result cannot fall below that background. So a smooth object that fills these places is blurred and
    added to the image, and the loop takes it out of each iterate. The rest of the field is not affected.
    """

    centres: tuple[Map, Map]  # of the blocks, in y and x
    depths: Map  # for each column of blocks
    flat_psf: Stack  # summed along z, since the filling is the same in every plane

    @classmethod
    def fit(cls, blocks: Blocks, levels: StackLevels, recipe: Recipe, psf: Stack) -> "Hollows | None":
        base, lowest = recipe.base(levels), levels.background - _DIP_DEEPENS * blocks.dips(levels.background)
        depths = spread((base - lowest.clip(min(levels.lowest, 0))).clip(0))
        return cls(blocks.lateral_centres, depths, psf.sum(axis=0)) if depths.any() else None

    def filling(self, corner: Sequence[int], shape: Sequence[int]) -> Stack:
        """The added object in one plane of the part of this shape that begins at `corner`."""
        return on_pixels(self.depths, self.centres, corner[-2:], shape[-2:])

    def apply(self, pixels: Stack, corner: Sequence[int]) -> Stack:
        taps = np.array(self.flat_psf.shape)
        filling = self.filling(corner[1:] - taps // 2, pixels.shape[1:] + taps - 1)
        if not filling.any():
            return pixels
        spectrum = np.fft.rfft2(filling) * np.fft.rfft2(self.flat_psf, filling.shape)
        blurred = np.fft.irfft2(spectrum, filling.shape)[taps[0] - 1 :, taps[1] - 1 :]
        return np.add(pixels, blurred, dtype=np.float32)


@dataclass(frozen=True)
class BackgroundRemoval(Correction):
    level: float

    def put_back(self, result: Stack, recorded: Part) -> None:
        result -= np.float32(self.level)
        np.maximum(result, 0, out=result)
