"""The default iteration on each device, against the same mathematics in plain float64."""

import numpy as np
import pytest

from rltv_fiji.compute.cuda.solver import CudaSolver
from rltv_fiji.compute.devices import make_solver
from rltv_fiji.compute.geometry import Geometry
from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.loop import richardson_lucy
from rltv_fiji.restore.recipe import Recipe
from tests import scenes
from tests.compute.cuda_host import HostCard
from tests.restore import reference

DEVICES = {"cpu": make_solver, "cuda": lambda geometry: CudaSolver(geometry, HostCard())}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("psf", [scenes.gaussian(), scenes.lopsided()], ids=["symmetric", "lopsided"])
@pytest.mark.parametrize(
    ("tv", "roughness", "floor", "peak"),
    [(0, 0, 0, None), (0.01, 0, 0, None), (0, 0.02, 1, None), (0.002, 0.001, 1, 10), (0.06, 0.05, 0.5, 50)],
)
def test_the_default_iteration_is_the_documented_one(device, psf, tv, roughness, floor, peak):
    image = 100 + scenes.recorded(scenes.points_and_sphere((12, 33, 38)) + 20, psf)
    problem = scenes.problem(image, psf)
    recipe = Recipe(lambda_=tv, roughness=roughness, floor=floor, peak=peak, offset=100, iterations=12)
    found = richardson_lucy(problem, recipe, Monitor(), solver=DEVICES[device](Geometry(image.shape, psf)))
    background = recipe.base(problem.levels) - 100
    expected = reference.restored(
        image - 100.0,
        psf,
        scenes.VOXEL,
        12,
        background,
        tv,
        roughness,
        peak and problem.levels.background - 100 + peak,
    )
    np.testing.assert_allclose(found.image - 100, expected, rtol=2e-3, atol=1e-4 * expected.max())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(6))
def test_the_operators_are_the_plain_blur_and_its_transpose(device, seed):
    rng = np.random.default_rng(seed)
    psf = rng.random(2 * rng.integers(0, 7, 3) + 1).astype("f4")
    geometry = Geometry(tuple(rng.integers(2, 30, 3).tolist()), psf / psf.sum())
    solver, blur = DEVICES[device](geometry), reference.Blur(geometry.psf)
    estimate, field = rng.random(geometry.shape), rng.random(geometry.field)
    np.testing.assert_allclose(solver.forward(estimate), blur.forward(estimate), atol=1e-5)
    np.testing.assert_allclose(solver.adjoint(field), blur.adjoint(field), atol=1e-5)
