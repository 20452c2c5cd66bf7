import numpy as np
import pytest

import rltv_fiji
from benchmarks import phantoms
from rltv_fiji.restore.repair.margins import find_margins
from tests import scenes

PSF = scenes.gaussian()
TRUTH = scenes.points_and_sphere((14, 70, 80)) + 20
CAMERA = 2 * scenes.recorded(TRUTH, PSF) + 100


def drifted():
    recorded = np.ones(CAMERA.shape, bool)
    for z, plane in enumerate(recorded):
        plane[: z // 2], plane[:, 80 - z % 5 :] = False, False
    recorded[-1] = False
    return recorded


def test_a_registered_stack_gains_as_the_intact_one_does_and_keeps_its_zeros():
    recorded = drifted()
    intact, registered = (
        rltv_fiji.deconvolve(image, PSF, voxel_size_um=scenes.VOXEL) for image in (CAMERA, CAMERA * recorded)
    )
    alike = rltv_fiji.deconvolve(CAMERA * recorded, PSF, settings=intact)
    gains = [
        phantoms.gain_db(result.image[recorded], CAMERA[recorded], 2 * TRUTH[recorded] + 100)
        for result in (intact, alike, registered)
    ]
    assert gains[1] > gains[0] - 0.2 and gains[2] > gains[0] - 0.5 > 1.5
    assert not registered.image[~recorded].any()
    tiled = rltv_fiji.deconvolve(CAMERA * recorded, PSF, settings=registered, tile_size=32)
    np.testing.assert_allclose(tiled.image, registered.image, atol=0.01 * registered.image.max())


@pytest.mark.parametrize(
    "stack",
    [
        CAMERA,
        np.zeros((3, 9, 9)),
        np.random.default_rng(0).poisson(0.01, (6, 40, 40)),
        np.pad(PSF, 9),
        np.pad(np.ones((2, 3, 3)), 9),
    ],
)
def test_true_darkness_is_no_margin(stack):
    assert find_margins(stack) is None
