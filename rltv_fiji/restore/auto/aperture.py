"""Fit the share of a widefield objective's aperture that really carries light.

A sample of low index and the lens's own losses dim the outermost rays. An ideal PSF then predicts more haze
beside a bright object than there is, and the restoration erases everything faint in that place.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from rltv_fiji.compute.threads import map_threads
from rltv_fiji.psf.select import narrowed
from rltv_fiji.restore.auto.tuning import Tuning
from rltv_fiji.restore.loop import blurred_estimates
from rltv_fiji.restore.noise.detector import Detector
from rltv_fiji.restore.recipe import Recipe
from rltv_fiji.restore.treatment import Treatment

_APERTURES = ((1.0, 0.9), (0.8, 0.7))  # in pairs that run side by side
_ITERATIONS = 60
_CLEAR_GAIN = 0.9  # a narrower aperture must leave at most this share of the misfit


def fit_aperture(tuning: Tuning, noise: Detector) -> Treatment:
    """Return the treatment with the PSF through which plain RL explains the first region best."""
    given, (region, influence) = tuning.treatment, tuning.regions[0]
    psf_with = cache(partial(narrowed, given.psf, stack_shape=tuning.stack.shape))
    plain = Recipe(offset=given.recipe.offset, gain=given.recipe.gain, peak=given.recipe.peak)

    def misfit(aperture: float) -> float:
        problem = replace(region, psf=psf_with(aperture).within(region.image.shape))
        solver = problem.solver(plain, given.settings.device, 1)
        (fit,) = blurred_estimates(solver, problem, plain, [_ITERATIONS], tuning.monitor)
        return float((influence * (fit - region.image) ** 2 / (noise.variance(fit) + noise.gain**2)).sum())

    misfits: list[float] = []
    for pair in _APERTURES:
        tuning.monitor.progress(0, "Fitting the PSF")
        misfits += map_threads(misfit, pair, given.settings.threads)
        if min(misfits) >= _CLEAR_GAIN * misfits[0]:
            return given
    apertures, best = np.ravel(_APERTURES), int(np.argmin(misfits))
    aperture = float(apertures[best])
    if best < len(misfits) - 1:
        bend, slope, _ = np.polyfit(apertures[best - 1 : best + 2], misfits[best - 1 : best + 2], 2)
        aperture = round(float(-slope / (2 * bend)), 2)
    tuning.monitor.note(
        f"The haze in the image shows that only {aperture:.0%} of the objective's aperture carries light, as "
        "in a sample of low refractive index. The PSF is fitted to that."
    )
    return replace(given, psf=psf_with(aperture), recipe=replace(given.recipe, aperture=aperture))
