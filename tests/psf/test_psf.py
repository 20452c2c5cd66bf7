import pickle

import numpy as np
import pytest

from rltv_fiji.psf.model import Model
from rltv_fiji.psf.psf import Psf
from rltv_fiji.psf.select import psfs_for
from rltv_fiji.settings.optics import OpticsOptions
from rltv_fiji.volume import Channel, Optics, Volume
from tests.psf.spots import misplaced_light, quiet

VOXEL = (0.2, 0.08, 0.08)
OIL = Optics("confocal", 1.4, 1.518, 488, 520, 1.0, sources={"na": "the objective's name"})


def modelled(microscope="confocal", planes=41, by_depth=True, **sample):
    image = Volume(np.zeros((1, 1, planes, 48, 48), "u1"), VOXEL, (Channel(optics=OIL),))
    options = OpticsOptions.build({"microscope": microscope, **sample})
    return psfs_for(image, [], options, [0], quiet(), by_depth=by_depth)[0]


def test_kernels_are_blended_linearly_and_held_beyond_the_ends():
    psf = Psf(tuple(np.full((1, 1, 1), value, "f4") for value in (1, 3, 7)), VOXEL, "given", (-2, 0, 2))
    assert [psf.at(z).item() for z in (-9, -1, 0, 0.5, 9)] == [1, 2, 3, 4, 7]
    assert psf.shares([-1, 2]).tolist() == [[0.5, 0.5, 0], [0, 0, 1]] and psf.kernel.item() == 3


@pytest.mark.parametrize("microscope", ["confocal", "widefield"])
@pytest.mark.parametrize("depth", [2, 12])
def test_each_plane_has_the_psf_of_its_own_depth(microscope, depth):
    psf = modelled(microscope, sample_index=1.35, depth_um=depth)
    assert (psf.z_um[0], psf.z_um[-1]) == (-4, 4) and len({kernel.shape for kernel in psf.kernels}) == 1

    def alone(z):  # the focus moves by the ratio of the indices, and stops at the cover glass
        model = Model(psf.origin.optics, 1.35, max(depth + z * 1.35 / 1.518, 0))
        return model.kernel(VOXEL, np.array(psf.kernel.shape) // 2, fill=True)

    assert max(misplaced_light(psf.at(z), alone(z)) for z in psf.z_um) < 1e-6
    between = np.convolve(psf.z_um, (0.5, 0.5), "valid")
    blended = max(misplaced_light(psf.at(z), alone(z)) for z in between)
    assert blended < 0.05 and misplaced_light(psf.kernel, alone(-4)) > 5 * blended


def test_a_stack_recorded_towards_the_glass_has_the_mirrored_psf():
    plain, flipped = (modelled(planes=11, sample_index=1.35, depth_um=5, flip_z=flip) for flip in (0, 1))
    assert len(plain.kernels) > 1
    assert np.array_equal(flipped.kernels, np.array(plain.kernels)[::-1, ::-1])


@pytest.mark.parametrize("case", [{}, {"sample_index": 1.518}, {"sample_index": 1.35, "planes": 1}])
def test_one_kernel_serves_where_nothing_changes_with_depth(case):
    assert np.array_equal(modelled(**case).kernels, modelled(by_depth=False, **case).kernels)


def test_a_pickled_psf_is_little_more_than_its_kernel():
    psf = modelled(by_depth=False, sample_index=1.35, depth_um=12)
    pickled = pickle.dumps(psf)
    assert len(pickled) < psf.kernel.nbytes + 1500
    assert np.array_equal(pickle.loads(pickled).origin.fwhm_um(), psf.origin.fwhm_um())


def test_a_model_is_described_without_its_sources():
    assert Model(OIL, 1.35, 12).describe() == (
        "confocal, NA 1.4, immersion index 1.518, excitation 488 nm, emission 520 nm, pinhole 1 AU, "
        "sample index 1.35 at a depth of 12 µm"
    )
