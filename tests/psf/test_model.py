import numpy as np
import pytest
from scipy import signal, special

from rltv_fiji.errors import InputError
from rltv_fiji.psf.diffraction import Focus
from rltv_fiji.psf.measure import fwhm_um
from rltv_fiji.psf.model import Model
from rltv_fiji.psf.prepare import prepare_psf
from rltv_fiji.psf.psf import Psf
from rltv_fiji.volume import Optics
from tests.psf.spots import misplaced_light, quiet

FAR = (999, 999, 999)
VOXEL = (0.15, 0.04, 0.04)
KINDS = ("widefield", "confocal", "spinning-disk", "two-photon")


def model(kind, na=1.2, index=1.33, excitation=488, emission=520, pinhole=1.0, **more):
    return Model(Optics(kind, na, index, excitation, emission, pinhole), **more)


def grid(psf_model, reach=(8, 30, 30), voxel=VOXEL):
    return psf_model.kernel(voxel, reach, fill=True)


def test_at_low_na_it_is_the_airy_pattern():
    psf = grid(model("widefield", 0.1, 1.0), (30, 60, 60), (8, 0.1, 0.1))
    v = (2 * np.pi * 0.1 / 0.52 * 0.1 * np.arange(61)).clip(1e-9)
    np.testing.assert_allclose(psf[30, 60, 60:] / psf.max(), (2 * special.j1(v) / v) ** 2, atol=0.004)
    axial = np.sinc(8 * np.arange(31) * 0.1**2 / (2 * 0.52)) ** 2
    np.testing.assert_allclose(psf[30:, 60, 60] / psf.max(), axial, atol=0.004)


# FWHM in z and x from psfmodels 0.3.3 (vectorial_psf), on a grid of 20 × 10 × 10 nm.
@pytest.mark.parametrize(
    ("na", "index", "sample", "depth", "emission", "widths"),
    [
        (1.4, 1.518, 1.518, 0, 520, (0.5096, 0.2096)),
        (1.2, 1.33, 1.33, 0, 520, (0.6259, 0.2438)),
        (0.95, 1.0, 1.0, 0, 600, (0.8251, 0.3717)),
        (1.3, 1.518, 1.4, 10, 520, (1.075, 0.2551)),
        (1.4, 1.518, 1.33, 10, 520, (1.293, 0.27)),
    ],
)
def test_at_high_na_it_agrees_with_psfmodels(na, index, sample, depth, emission, widths):
    widefield = model("widefield", na, index, None, emission, sample_index=sample, depth_um=depth)
    np.testing.assert_allclose(widefield.fwhm_um()[:2], widths, rtol=0.005)


def test_a_mismatch_makes_the_axial_profile_lopsided_as_in_psfmodels():
    axis = grid(model("widefield", 1.3, 1.518, sample_index=1.4, depth_um=10), (1, 1, 1), (0.8, 0.01, 0.01))[
        :, 1, 1
    ]
    np.testing.assert_allclose(axis / axis[1], (0.2385, 1, 0.178), atol=0.004)


def test_each_plane_holds_a_light_of_one():
    radii = np.arange(0, 40, 0.02)
    planes = Focus(0.52, 1.2, 1.518, 1.4, 5).intensity(np.array([4.0, 5.5, 8.0]), radii)
    np.testing.assert_allclose(2 * np.pi * planes @ radii * 0.02, 1, atol=0.01)


def test_a_closed_pinhole_gives_the_product_and_an_open_one_the_excitation():
    fine = (0.15, 0.01, 0.01)
    excitation, emission = (grid(model("widefield", emission=nm), voxel=fine) for nm in (488, 520))
    assert misplaced_light(grid(model("confocal", pinhole=0.01), voxel=fine), excitation * emission) < 0.002
    assert misplaced_light(grid(model("confocal", pinhole=100), voxel=fine), excitation) < 0.002


def test_widths_grow_as_the_pinhole_opens():
    widths = np.array([model("confocal", pinhole=au).fwhm_um() for au in (0.1, 0.5, 1, 2, 4)])
    assert (np.diff(widths[:, 0]) > 0).all() and (np.diff(widths[:4, 1]) > 0).all()


def test_a_pinhole_is_a_convolution_with_its_disc():
    voxel = (0.3, 0.015, 0.015)
    excitation, emission = (grid(model("widefield", emission=nm), (4, 70, 70), voxel) for nm in (488, 520))
    disc = np.hypot(*np.mgrid[-20:21, -20:21]) * 0.015 <= 0.61 * 0.52 / 1.2
    expected = excitation[:, 20:-20, 20:-20] * signal.fftconvolve(emission, disc[None], "valid")
    assert misplaced_light(grid(model("confocal"), (4, 50, 50), voxel), expected) < 0.005


def test_a_spinning_disk_lets_light_through_its_other_pinholes():
    def far_plane(spacing):
        psf = grid(model("spinning-disk", 0.8, pinhole_spacing=spacing), (1, 130, 130), (10, 0.1, 0.1))
        return psf[0].sum() / psf[1].sum()

    # Far from focus the disk passes its open share of the area; in focus a pinhole passes about 0.7.
    open_share = np.pi / (2 * np.sqrt(3) * 3**2)
    assert 1.2 * open_share < far_plane(3) < 1.7 * open_share
    assert far_plane(50) < 0.03 * far_plane(3)


def test_two_photons_square_the_excitation():
    fine = (0.2, 0.02, 0.02)
    one = grid(model("widefield", emission=900), voxel=fine)
    assert (
        misplaced_light(grid(model("two-photon", excitation=900, emission=None), voxel=fine), one**2) < 0.002
    )


def test_a_pixel_integrates_the_light_that_falls_on_it():
    fine = grid(model("widefield"), (2, 49, 49), (0.3, 0.03, 0.03))
    coarse = grid(model("widefield"), (2, 5, 5), (0.3, 0.27, 0.27))
    assert misplaced_light(coarse, fine.reshape(5, 11, 9, 11, 9).sum(axis=(2, 4))) < 0.002


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sample", [{}, {"sample_index": 1.4, "depth_um": 8}])
def test_every_model_is_symmetric_centred_and_clean(kind, sample):
    chosen = model(kind, 1.3, 1.518, **sample)
    psf = chosen.kernel((0.2, 0.07, 0.07), FAR)
    assert np.array_equal(psf, psf[:, ::-1]) and np.array_equal(psf, psf[:, :, ::-1])
    assert psf.max() == psf[tuple(size // 2 for size in psf.shape)]
    assert np.array_equal(prepare_psf(Psf((psf,), None, chosen), None, FAR, quiet()).kernel, psf)
    np.testing.assert_allclose(fwhm_um(psf, (0.2, 0.07, 0.07)), chosen.fwhm_um(), rtol=0.06)


@pytest.mark.parametrize(("kind", "least"), [("confocal", 0.92), ("two-photon", 0.92), ("widefield", 0.99)])
def test_the_chosen_extent_holds_the_light(kind, least):
    voxel = (0.3, 0.12, 0.12)
    own = np.array(model(kind).kernel(voxel, FAR, stack_um=1).shape) // 2
    reach = np.array([own[0] if kind == "widefield" else 40, 150, 150])
    whole = grid(model(kind), reach, voxel)
    held = whole[tuple(slice(r - h, r + h + 1) for r, h in zip(reach, own, strict=True))].sum()
    assert least < held < (1 if kind == "widefield" else 0.995)


def test_a_widefield_psf_reaches_further_for_a_thicker_stack():
    thin, thick = (model("widefield").kernel((0.3, 0.12, 0.12), FAR, stack_um=um).shape for um in (3, 15))
    assert thin[0] < thick[0] == 2 * 15 / 0.3 + 1


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"na": 1.4}, "NA of 1.4 is impossible"),
        ({"na": 0.5, "index": 0.9}, "immersion index"),
        ({"emission": 0.52}, "nanometres"),
        ({"excitation": 920}, "two-photon"),
    ],
)
def test_impossible_optics_are_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        model("confocal", **values)


def test_a_voxel_size_in_the_wrong_unit_is_refused_quickly():
    with pytest.raises(InputError, match="micrometres"):
        model("widefield").kernel((2e-4, 6e-5, 6e-5), (10**8,) * 3)
