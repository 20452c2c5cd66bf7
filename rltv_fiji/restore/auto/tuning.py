"""What every automatic choice works on: one surveyed stack, its noise, and a few regions of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.auto.regions import influence, informative_regions
from rltv_fiji.restore.levels import measure, on_pixels
from rltv_fiji.restore.loop import Problem
from rltv_fiji.restore.noise.detector import Detector
from rltv_fiji.restore.repair.correction import CorrectedStack
from rltv_fiji.restore.survey import Survey
from rltv_fiji.restore.treatment import Treatment
from rltv_fiji.volume import Pixels, Stack

_SMALLEST_AREA = (1, 16, 16)


@dataclass
class Tuning:
    """A method's `tune` function gets this, and returns the treatment with a value for all that is `free`."""

    stack: Pixels  # as recorded
    survey: Survey
    treatment: Treatment
    free: set[str]
    detector: Detector
    noise: Detector | None  # white noise that is as strong as the image's; None if it cannot be measured
    monitor: Monitor

    @cached_property
    def regions(self) -> list[tuple[Problem, Stack]]:
        """Each region to choose on, corrected as a tile is, with the influence of each of its pixels."""
        area, psf = self._area(), self.treatment.psf
        blocks = self.survey.blocks if area.shape == self.stack.shape else None
        blocks = blocks or measure(area)[1]
        weights, found = influence(blocks, psf), []
        for region in informative_regions(blocks, psf):
            pixels, corner = area[region], [part.start for part in region]
            weight = on_pixels(weights, blocks.lateral_centres, corner[1:], pixels.shape[1:])
            found.append((Problem(pixels, psf.within(pixels.shape), self.survey.levels), weight))
        return found

    @property
    def limit(self) -> int:
        """The most iterations. More gain little for their time; a PSF that spreads its light needs more."""
        settings, psf = self.treatment.settings, self.treatment.psf
        usual = 10 * int(np.clip(0.26 / np.linalg.norm(psf.kernel), 4, 10))
        return settings.max_iterations or usual * (5 if settings.classic else 1)

    def _area(self) -> CorrectedStack:
        """The part of the stack that the user wants the choice made on: by default, all of it."""
        settings, shape = self.treatment.settings, self.stack.shape
        spans = zip(settings.region_start or (1, 1, 1), settings.region_size or shape, strict=True)
        region = tuple(slice(first - 1, first - 1 + size) for first, size in spans)
        area = CorrectedStack(self.stack, self.survey.corrections, region)
        if (np.array(area.shape) < np.minimum(shape, _SMALLEST_AREA)).any():
            raise InputError(
                "The region to choose on must hold at least 16 × 16 pixels of the image, which has "
                f"{' × '.join(map(str, shape))} voxels (Z, Y, X); change region_start or region_size."
            )
        return area
