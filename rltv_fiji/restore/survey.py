"""Fit to one whole stack what all its parts must share: its corrections and its grey levels."""

from dataclasses import dataclass, replace

import numpy as np

from rltv_fiji.restore.auto.regions import typical_peak
from rltv_fiji.restore.levels import Blocks, StackLevels, measure
from rltv_fiji.restore.noise.detector import Detector
from rltv_fiji.restore.repair.background import BackgroundRemoval, Hollows
from rltv_fiji.restore.repair.correction import CorrectedStack, Correction
from rltv_fiji.restore.repair.defects import find_defects
from rltv_fiji.restore.repair.margins import Gaps, find_margins
from rltv_fiji.restore.treatment import Treatment
from rltv_fiji.settings.deconvolve import MethodOptions
from rltv_fiji.volume import Pixels

_CLEAR_OF_ZERO = 5  # standard deviations of the noise
_FAR_ABOVE_PEAK = 4


@dataclass(frozen=True)
class Survey:
    corrections: tuple[Correction, ...]  # in the order in which they apply
    levels: StackLevels  # of the corrected stack
    blocks: Blocks | None  # likewise; a survey that is kept for long drops them

    def repaired(self, stack: Pixels, correction: Correction | None) -> "Survey":
        """This survey with one more correction, if there is one, and the levels measured anew."""
        if correction is None:
            return self
        corrections = (*self.corrections, correction)
        return Survey(corrections, *measure(CorrectedStack(stack, corrections)))


def first_look(stack: Pixels, settings: MethodOptions) -> Survey:
    """Do the part of a survey that needs neither the PSF nor the detector's gain."""
    survey = Survey((), *measure(stack))
    if survey.levels.lowest == 0 and settings.blank_margins == "auto" and not settings.classic:
        survey = survey.repaired(stack, find_margins(stack))
    return survey


def _without_gaps(stack: Pixels, survey: Survey) -> Survey:
    """Fill in the zeros that are left, if they lie far below every other voxel. They would set the levels."""
    assert survey.blocks
    usual, noise = np.median(survey.blocks.means), np.median(survey.blocks.variances) ** 0.5
    if survey.levels.lowest != 0 or usual < _CLEAR_OF_ZERO * noise:
        return survey
    # They are measured at the usual level, where they count neither as background nor as its noise.
    filled = survey.repaired(stack, Gaps(usual))
    levels = filled.levels
    if levels.lowest < _CLEAR_OF_ZERO * levels.dim_variance**0.5 or not levels.dim_variance:
        return survey
    return replace(filled, corrections=(*survey.corrections, Gaps(levels.dim)))


def without_defects(stack: Pixels, treatment: Treatment, survey: Survey) -> Survey:
    """Continue a `first_look` with the hot and dead pixels, so that no level is read from one of them."""
    settings = treatment.settings
    if settings.hot_pixels == "auto" and treatment.adaptive and treatment.gain:
        detector = Detector(treatment.gain, survey.levels.dim - survey.levels.dim_variance / treatment.gain)
        bridged = CorrectedStack(stack, survey.corrections)
        survey = survey.repaired(stack, find_defects(bridged, detector, treatment.psf.kernel))
    return (
        _without_gaps(stack, survey) if settings.blank_margins == "auto" and not settings.classic else survey
    )


def with_background(treatment: Treatment, survey: Survey) -> Survey:
    """Finish a survey with the corrections of the background. They need the recipe, but no pixels."""
    recipe, steps = treatment.recipe, list[Correction | None]()
    if recipe.peak and survey.blocks and not recipe.classic:
        steps.append(Hollows.fit(survey.blocks, survey.levels, recipe, treatment.psf.kernel))
    elif survey.blocks and recipe.floor:
        # Without a stored peak the brightest voxel sets the step, unless it belongs to dirt.
        levels, peak = survey.levels, typical_peak(survey.blocks, treatment.psf)
        if levels.highest - levels.background > _FAR_ABOVE_PEAK * peak:
            survey = replace(survey, levels=replace(levels, peak=peak))
    if treatment.settings.remove_background:
        steps.append(BackgroundRemoval(survey.levels.darkest))
    return replace(survey, corrections=(*survey.corrections, *filter(None, steps)))


def survey_stack(stack: Pixels, treatment: Treatment) -> Survey:
    """Fit every correction in turn."""
    return with_background(
        treatment, without_defects(stack, treatment, first_look(stack, treatment.settings))
    )
