import numpy as np
import pytest

from rltv_fiji.psf.measure import asymmetry, fwhm_um, tilt_degrees
from tests.psf.spots import FWHM_PER_SIGMA, VOXEL, gaussian


@pytest.mark.parametrize("seed", range(8))
def test_the_fwhm_of_a_gaussian_anywhere_between_voxels(seed):
    rng = np.random.default_rng(seed)
    sigmas = rng.uniform(1.1, 4, 3)
    psf = gaussian((33, 34, 35), sigmas, 16 + rng.uniform(-2, 2, 3))
    np.testing.assert_allclose(fwhm_um(psf, VOXEL), FWHM_PER_SIGMA * sigmas * VOXEL, rtol=0.015)
    assert asymmetry(psf).max() < 0.01 and np.abs(tilt_degrees(psf, VOXEL)).max() < 0.2


def test_a_width_that_the_stack_does_not_show_is_nan():
    assert np.isnan(fwhm_um(gaussian((3, 15, 15), (4, 2, 2)), VOXEL)).tolist() == [True, False, False]


def test_a_sheared_psf_has_its_tilt_and_is_asymmetric_in_that_plane():
    z, y, x = np.ogrid[-15:16, -15:16, -20:21]
    shear = np.tan(np.radians(10)) * VOXEL[0] / VOXEL[2]
    psf = np.exp(-(z**2) / 18 - y**2 / 8 - (x - shear * z) ** 2 / 8)
    np.testing.assert_allclose(tilt_degrees(psf, VOXEL), (0, 10), atol=0.2)
    assert (asymmetry(psf) > 0.2).tolist() == [True, False, True]
