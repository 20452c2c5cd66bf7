"""The parts of both papers' experiments, on the product's own loop with the papers' iteration as printed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from benchmarks import phantoms
from rltv_fiji.commands.measures import quality
from rltv_fiji.commands.phantom import thesis_phantom
from rltv_fiji.commands.simulate import CONFOCAL, VOXEL_SIZE_UM, blur, photons_for
from rltv_fiji.psf.model import Model
from rltv_fiji.psf.psf import Psf
from rltv_fiji.restore.auto.chi_squared import chi_squared, search_temperature
from rltv_fiji.restore.levels import measure
from rltv_fiji.restore.loop import Problem, in_grey_levels, iterate
from rltv_fiji.restore.measures import errors_against
from rltv_fiji.restore.noise.denoise import denoise_stack
from rltv_fiji.restore.noise.detector import estimate_detector
from rltv_fiji.restore.recipe import Recipe
from rltv_fiji.volume import Optics

BIORAD_VOXEL_UM = (0.4, 0.1247, 0.1247)


@dataclass
class Case:
    truth: np.ndarray
    psf: np.ndarray
    voxel: tuple
    seed: int = 0

    @cached_property
    def blurred(self):
        return blur(self.truth, self.psf, "wrap").clip(0)

    @cached_property
    def image(self):
        return np.random.default_rng(self.seed).poisson(self.blurred).astype("f4")

    @cached_property
    def detector(self):
        return estimate_detector(self.image)

    @cached_property
    def denoised(self):
        return denoise_stack(self.image, self.detector)

    def q2(self, estimate):
        return float(quality(_squared(estimate - self.truth), _squared(self.image - self.truth)))

    def denoising_gain(self):
        """S/N after over S/N before, against the blurred object."""
        return float(np.sqrt(_squared(self.image - self.blurred) / _squared(self.denoised - self.blurred)))


def _squared(difference):
    return np.sum(np.square(difference), dtype="f8")


def thesis_case(shape=(32, 128, 128), photons=1.0):
    """The thesis's profiles reach about 200, which we take as photon counts."""
    psf = Model(CONFOCAL).kernel(VOXEL_SIZE_UM, (10, 12, 12), fill=True)
    return Case(photons * thesis_phantom(shape, VOXEL_SIZE_UM), psf, VOXEL_SIZE_UM)


def biorad_psf(na=0.75):
    """The 2001 paper's lens and dyes. It gives pinholes in millimetres only, so ours is one Airy unit."""
    optics = Optics(
        "confocal", na=na, immersion_index=1.333, excitation_nm=488, emission_nm=605, pinhole_au=1
    )
    return Model(optics).kernel(BIORAD_VOXEL_UM, (7, 12, 12), fill=True)


def tilted(psf):
    """Sheared by one pixel in x for each plane."""
    return np.stack([ndimage.shift(plane, (0, z - len(psf) // 2), order=0) for z, plane in enumerate(psf)])


def shifted(psf):
    return ndimage.shift(psf, (0.5, 0, 0)).clip(0)


def biorad_case(snr, kind="cell"):
    shape, psf = (16, 64, 64), biorad_psf()
    if kind == "shapes":
        truth = thesis_phantom(shape, BIORAD_VOXEL_UM)
    else:
        truth = phantoms.OBJECTS[kind](np.random.default_rng(0), shape).astype("f4")
        truth += 0.02 * truth.max()
    return Case(truth * np.float32(photons_for(blur(truth, psf, "wrap"), snr)), psf, BIORAD_VOXEL_UM)


def iterates(image, psf, voxel, iterations, **weights):
    """Each iteration's τ and estimate."""
    recipe = Recipe(iterations=iterations, classic=True, **weights)
    problem = Problem(image, Psf((psf / psf.sum(),), voxel, "psf"), measure(image)[0])
    solver = problem.solver(recipe, threads=1)
    for step in iterate(solver, problem, recipe):
        yield step.tau, in_grey_levels(solver.estimate(), problem, recipe)


def tv_history(case, weight, iterations):
    """τ, τ per step over two steps, MSE, I-divergence, and the brightest value over the truth's."""
    rows, earlier = [], [case.image] * 2
    for tau, estimate in iterates(case.image, case.psf, case.voxel, iterations, lambda_=weight):
        drift = np.abs(estimate - earlier[0]).sum() / earlier[0].sum() / 2
        rows.append(
            (tau, drift, *errors_against(case.truth, estimate).values(), estimate.max() / case.truth.max())
        )
        earlier = [earlier[1], estimate]
    return dict(zip(("tau", "drift", "mse", "divergence", "peak"), np.transpose(rows), strict=True))


def rl_q2(case, start, psf, iterations=600):
    return np.array([case.q2(estimate) for _, estimate in iterates(start, psf, case.voxel, iterations)])


def map_estimate(case, start, psf, temperature, most=1000):
    """MAP, run until τ₂ is below 1e-4."""
    previous = start
    for _, estimate in iterates(start, psf, case.voxel, most, temperature=temperature):
        if _squared(estimate - previous) < 1e-8 * _squared(previous):
            break
        previous = estimate
    return estimate


def map_scan(case, start, psf, temperatures):
    """Q₂ and χ² per voxel at each temperature."""
    estimates = [map_estimate(case, start, psf, temperature) for temperature in temperatures]
    fits = [chi_squared(case.image, blur(estimate, psf, "wrap"), case.detector) for estimate in estimates]
    return np.array([case.q2(estimate) for estimate in estimates]), np.array(fits)


def chi_squared_choice(case, start, psf):
    """The rule's temperature, and the Q₂ that it gives."""

    def predict(temperature):
        return blur(map_estimate(case, start, psf, temperature), psf, "wrap")

    temperature = search_temperature(case.image, predict, case.detector).temperature
    return temperature, case.q2(map_estimate(case, start, psf, temperature))
