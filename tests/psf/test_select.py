import numpy as np
import pytest

from rltv_fiji.errors import InputError
from rltv_fiji.psf.checks import check_sampling, nyquist_um, saturation_level
from rltv_fiji.psf.measure import fwhm_um
from rltv_fiji.psf.optics import resolve_optics
from rltv_fiji.psf.psf import Psf
from rltv_fiji.psf.select import psfs_for
from rltv_fiji.settings.optics import OpticsOptions
from rltv_fiji.volume import Channel, Optics, Volume
from tests.psf.spots import FWHM_PER_SIGMA, gaussian, quiet, record, said

VOXEL = (0.18, 0.06, 0.06)
UNKNOWN = (None, None, None)
GREEN = Optics("confocal", 1.2, 1.33, 488, 520, 1.0, sources={"na": "the objective's name"})
RED = Optics("confocal", 1.2, 1.33, 633, 670, 1.0)
THREE = (Channel(optics=GREEN), Channel(transmitted=True), Channel(optics=RED))


def image(channels=(Channel(),), planes=16, voxel=VOXEL, frames=1):  # noqa: B008
    return Volume(np.zeros((frames, len(channels), planes, 64, 64), "u1"), voxel, channels)


def psf(*sigmas, planes=21, voxel=UNKNOWN, channels=()):
    pixels = np.array([gaussian((planes, 41, 41), (1.3, sigma, sigma)) for sigma in sigmas])
    return Volume(pixels[None], voxel, channels)


def select(volume, given=(), channels=None, **options):
    monitor = quiet()
    wanted = range(volume.shape[1]) if channels is None else channels
    return psfs_for(volume, list(given), OpticsOptions.build(options), wanted, monitor), monitor


def sigmas(psfs):
    return {i: round(fwhm_um(each.kernel, (1, 1, 1))[2] / FWHM_PER_SIGMA, 1) for i, each in psfs.items()}


@pytest.mark.parametrize(
    ("given", "channels", "expected"),
    [
        ([psf(2)], None, {0: 2, 2: 2}),
        ([psf(1.5), psf(3), psf(2)], None, {0: 1.5, 2: 2}),
        ([psf(1.5, 2)], None, {0: 1.5, 2: 2}),
        ([psf(1.5, 3, 2)], [2], {2: 2}),
        ([psf(1.5), psf(2)], [2], {2: 2}),
        ([psf(1.5), psf(2)], [2, 0], {2: 1.5, 0: 2}),
    ],
)
def test_each_channel_gets_its_own_psf(given, channels, expected):
    assert sigmas(select(image(THREE), given, channels)[0]) == expected


def test_a_number_of_psfs_that_fits_nothing_is_refused():
    with pytest.raises(InputError, match="2 PSFs"):
        select(image(), [psf(2, 2)])


def test_the_voxel_size_comes_from_the_image_or_else_from_its_psf():
    psfs, monitor = select(image(), [psf(3, voxel=(0.18, 0.03, 0.03))])
    assert psfs[0].voxel_um == VOXEL and sigmas(psfs) == {0: 1.5} and "Resampled" in said(monitor)
    assert select(image(voxel=UNKNOWN), [psf(2, voxel=VOXEL)])[0][0].voxel_um == VOXEL
    assert "sampled as the image is" in said(select(image(), [psf(2)])[1])
    assert select(image(voxel=UNKNOWN, planes=1), [psf(2, planes=1)])[0][0].voxel_um is None
    for lacking in (UNKNOWN, (None, 0.06, 0.06)):
        with pytest.raises(InputError, match="--voxel-size Z Y X"):
            select(image(voxel=lacking), [psf(2)])


def test_a_partly_calibrated_psf_is_not_resampled_to_pixels_of_one_micrometre():
    partly = (None, None, 0.1)
    psfs, _ = select(image(voxel=partly, planes=1), [psf(2, planes=1, voxel=partly)])
    assert sigmas(psfs) == {0: 2}


def test_planes_and_stacks_that_do_not_match_are_explained():
    psfs, monitor = select(image(planes=1, frames=30), [psf(2)])
    assert (
        len(psfs[0].kernel) == 1
        and "plane of focus" in said(monitor)
        and "really a z-stack" in said(monitor, True)
    )
    psfs, monitor = select(image(), [psf(2, planes=1)])
    assert len(psfs[0].kernel) == 1 and "only within planes" in said(monitor, True)
    as_frames = Volume.from_array(psf(2).stack(), "TYX")
    assert len(select(image(), [as_frames])[0][0].kernel) == 21


def test_with_no_psf_each_channel_is_modelled_from_its_metadata():
    psfs, monitor = select(image(THREE), excitation_nm=(491, 1, 640))
    assert list(psfs) == [0, 2] and sigmas(psfs)[2] > 1.2 * sigmas(psfs)[0]
    log = said(monitor)
    assert "Channel 2 is transmitted light" in log
    assert "NA 1.2 (from the objective's name)" in log and "excitation 640 nm (from the options)" in log
    assert not said(monitor, True)


def test_a_model_that_a_small_image_cuts_off_is_reported():
    assert "cut off in Z:" in said(select(image(THREE[:1], voxel=(0.005, 0.06, 0.06)))[1], True)


def test_all_missing_values_are_asked_for_at_once():
    with pytest.raises(InputError) as error:
        select(image((Channel(optics=Optics("confocal", 1.2)),), voxel=UNKNOWN))
    for name in ("--immersion-index", "--excitation-nm", "--emission-nm", "--pinhole-au", "--voxel-size"):
        assert name in str(error.value)
    assert "--na" not in str(error.value)


def test_a_pinhole_in_micrometres_becomes_airy_units():
    def pinhole(stated, **options):
        return resolve_optics(Channel(optics=stated), OpticsOptions.build(options), 0, 1).pinhole_au

    stated = Optics(na=1.22, emission_nm=500, pinhole_um=50, magnification=100)
    assert pinhole(stated) == pytest.approx(1)
    assert pinhole(stated, emission_nm=250) == pytest.approx(2)
    assert pinhole(stated, pinhole_au=0.7) == 0.7
    assert pinhole(
        Optics(na=1.22, emission_nm=500, pinhole_au=3), pinhole_um=0.25, magnification=1
    ) == pytest.approx(0.5)
    assert pinhole(Optics(pinhole_um=50)) is None


def test_nyquist_follows_the_band_limit():
    widefield = nyquist_um(Optics("widefield", 1.2, 1.5, None, 480))
    np.testing.assert_allclose(widefield, (0.4, 0.1, 0.1))
    np.testing.assert_allclose(
        nyquist_um(Optics("confocal", 1.2, 1.5, 480, 520, 1e-9)), np.divide(widefield, 2)
    )


def test_coarse_sampling_is_reported_by_the_optics_or_by_the_psf():
    assert "Nyquist in Y, X" in said(select(image(THREE[:1], voxel=(0.18, 0.2, 0.2)))[1], True)
    assert "Nyquist in Y, X" in said(select(image(), [psf(0.5)])[1], True)
    assert not said(select(image(), [psf(1.5)])[1], True)


@pytest.mark.parametrize(
    ("given", "warns"),
    [(psf(1.7), False), (psf(4), True), (psf(0.8), True), (psf(1.7, channels=THREE[2:]), True)],
)
def test_a_psf_of_other_optics_is_reported(given, warns):
    assert ("other optics" in said(select(image(THREE[:1]), [given])[1], True)) == warns


@pytest.mark.parametrize(
    ("clipped_at", "dtype", "top", "saturated"),
    [(255, "u1", None, True), (4095, "u2", None, True), (1000, "u2", 1000, True), (3000, "f4", None, True),
     (65535, "u2", None, False), (65535, "f4", 65535, False)],
)  # fmt: skip
def test_saturation_is_found(clipped_at, dtype, top, saturated):
    stack = record(9000 * gaussian((16, 32, 32), (3, 3, 3)), top=clipped_at).astype(dtype)
    assert saturation_level(stack, top) == (clipped_at if saturated else None)


def test_flat_and_dim_stacks_are_not_saturated():
    dim = np.random.default_rng(0).poisson(0.3, (9, 99, 99))
    for stack in (np.zeros((4, 9, 9)), np.full((4, 9, 9), 500), dim):
        assert saturation_level(stack, None) is None


@pytest.mark.parametrize(("voxel", "hint"), [((0.1, 0.1, 0.25), "Z, Y, X"), ((200, 80, 80), "nanometres")])
def test_a_mistyped_voxel_size_gets_a_hint(voxel, hint):
    monitor = quiet()
    check_sampling(Psf((gaussian((15, 15, 15), (2, 2, 2)),), voxel, "given"), Optics(), (9, 9, 9), monitor)
    assert hint in said(monitor)
