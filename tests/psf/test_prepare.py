import numpy as np
import pytest
import tifffile
from scipy import ndimage

from benchmarks import phantoms
from rltv_fiji.errors import InputError
from rltv_fiji.psf.measure import fwhm_um
from rltv_fiji.psf.prepare import prepare_psf
from rltv_fiji.psf.psf import Psf
from tests.psf.spots import centroid, gaussian, misplaced_light, quiet, record, said, scalar_widefield

SIGMAS = (2.0, 1.5, 1.5)
SMALL = (11, 15, 15)


def prepare(psf, step=(1, 1, 1), image_shape=(64, 256, 256)):
    monitor = quiet()
    out = prepare_psf(Psf((np.asarray(psf),), (1, 1, 1), "given"), tuple(step), image_shape, monitor).kernel
    assert out.dtype == np.float32 and out.min() >= 0 and all(size % 2 for size in out.shape)
    assert out.sum(dtype=float) == pytest.approx(1, abs=1e-6)
    return out, said(monitor)


def skewed(psf):
    ramp = 1 + 0.3 * np.tanh(np.linspace(-3, 3, psf.shape[2]))
    return psf * ramp * ramp[:, None]


CLEAN = {
    "confocal": lambda: phantoms.psf("confocal"),
    "widefield": lambda: phantoms.psf("widefield"),
    "narrow crop of widefield": lambda: phantoms.psf("widefield")[:, 24:37, 24:37],
    "skewed confocal": lambda: skewed(phantoms.psf("confocal")),
    "skewed widefield": lambda: skewed(phantoms.psf("widefield")),
    "gaussian": lambda: gaussian((21, 25, 25), SIGMAS),
    "gaussian with its tails cut": lambda: gaussian((7, 7, 7), (3, 3, 3)),
    "plane": lambda: gaussian((1, 15, 15), SIGMAS),
    "lopsided": lambda: gaussian(SMALL, SIGMAS) + 0.3 * gaussian(SMALL, SIGMAS, (6, 9, 8)),
    "point": lambda: np.ones((1, 1, 1)),
}


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_psf_passes_bit_for_bit(name):
    psf = CLEAN[name]()
    psf = (psf / psf.sum(dtype=float)).astype("f4")
    out, log = prepare(psf)
    assert np.array_equal(out, psf) and "unchanged" in log
    scaled, log = prepare(1000 * psf)
    np.testing.assert_allclose(scaled, psf, rtol=1e-6, atol=1e-30)
    assert "Normalised" in log


@pytest.mark.parametrize("shape", [(25, 33, 33), (24, 32, 32), (25, 32, 31)])
@pytest.mark.parametrize("offset", [(3, 5, 0), (-0.5, -0.5, -0.5), (2.3, -1.6, 0.25), (0.3, -0.2, 0)])
def test_an_off_centre_psf_is_recentred_and_reported(shape, offset):
    out, log = prepare(gaussian(shape, SIGMAS, np.array(shape) // 2 + offset))
    assert np.abs(centroid(out)).max() < 0.02
    assert misplaced_light(out, gaussian((25, 33, 33), SIGMAS)) < 0.005
    assert "Recentred" in log and f"{offset[0]:+.2f}" in log


def test_a_bead_near_the_first_plane_wraps_nothing_to_the_far_end():
    psf = gaussian((21, 21, 21), SIGMAS, (14, 10, 10))
    psf[0, 10, 10] = 0.05
    out, _ = prepare(psf)
    axis = out[:, out.shape[1] // 2, out.shape[2] // 2] / out.max()
    assert axis[len(out) // 2 - 14] == pytest.approx(0.05)
    assert not axis[len(out) // 2 + 7 :].any()


def test_a_psf_stored_around_its_corners_is_unwrapped():
    psf = gaussian((16, 20, 21), SIGMAS)
    out, log = prepare(np.fft.ifftshift(psf))
    assert misplaced_light(out, gaussian((17, 21, 21), SIGMAS)) < 0.001 and "unwrapped" in log


def test_a_psf_at_40_nm_matches_one_made_at_80():
    def on_pixels(factor):  # from 10 nm, by adding up what falls on each pixel
        fine = gaussian((21, 241, 241), (2, 12, 12))
        box = np.r_[0.5, np.ones(factor - 1), 0.5]
        return ndimage.convolve1d(ndimage.convolve1d(fine, box, 1), box, 2)[:, ::factor, ::factor]

    out, log = prepare(on_pixels(4), step=(1, 2, 2))
    assert misplaced_light(out, on_pixels(8)) < 0.002 and "Resampled" in log
    assert np.array_equal(out, out[:, ::-1, ::-1])


@pytest.mark.parametrize("step", [(0.5, 0.5, 0.5), (1.7, 0.8, 0.8), (1, 0.976, 0.976)])
def test_resampling_keeps_the_width_in_micrometres(step):
    psf = gaussian((31, 25, 25), (3, 2, 2))
    np.testing.assert_allclose(fwhm_um(prepare(psf, step)[0], step), fwhm_um(psf, (1, 1, 1)), rtol=0.01)


@pytest.mark.parametrize("optics", phantoms.OPTICS)
def test_an_offset_is_removed_and_the_light_at_the_borders_is_not(optics):
    psf = phantoms.psf(optics)
    out, log = prepare(psf / psf.max() * 1000 + 100)
    assert misplaced_light(out, psf) < 0.002 and "background of 100 " in log


def test_a_raw_bead_loses_its_offset_and_its_margins_of_noise():
    truth = gaussian((41, 65, 65), SIGMAS)
    out, log = prepare(record(2000 * gaussian(truth.shape, SIGMAS, (22.4, 30, 33.3))))
    assert misplaced_light(out, truth) < 0.04 and "background of 103" in log
    assert out.size < truth.size / 4


def test_a_raw_widefield_bead_keeps_its_cone():
    truth = scalar_widefield((41, 81, 81), (20, 40, 40))
    out, _ = prepare(record(3000 * truth))
    middle = len(out) // 2
    assert out[middle - 3 : middle + 4].sum() == pytest.approx(truth[17:24].sum() / truth.sum(), rel=0.12)


def test_a_background_that_changes_with_depth_is_removed():
    truth = gaussian((41, 49, 49), SIGMAS)
    glow = 8 / (1 + np.exp((20 - np.arange(41)) / 3))[:, None, None]
    assert misplaced_light(prepare(record(2000 * truth + glow))[0], truth) < 0.06


def test_a_hot_pixel_and_a_slope_are_not_taken_for_the_psf():
    truth = gaussian((21, 33, 33), SIGMAS)
    raw = record(1000 * truth + np.linspace(0, 10, 33))
    raw[3, 4, 4] = 4000
    out, log = prepare(raw)
    assert misplaced_light(out, truth) < 0.07 and "1 hot pixel" in log


def test_calibrations_in_different_units_are_refused():
    with pytest.raises(InputError, match="micrometres"):
        prepare(gaussian(SMALL, SIGMAS), step=(0.001, 0.001, 0.001))


def test_noise_around_zero_leaves_no_pedestal():
    truth = gaussian((31, 49, 49), SIGMAS)
    assert (
        misplaced_light(prepare(truth + np.random.default_rng(1).normal(0, 0.005, truth.shape))[0], truth)
        < 0.05
    )


@pytest.mark.parametrize("seed", range(12))
def test_preparing_twice_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(20, 44, 3)
    centre = shape / 2 + rng.uniform(-3, 3, 3)
    psf = scalar_widefield(shape, centre) if seed % 2 else gaussian(shape, rng.uniform(1.2, 2.5, 3), centre)
    once, _ = prepare(record(3000 * psf, seed) if seed % 3 else psf, rng.choice([0.8, 1, 1.3], 3))
    assert np.array_equal(prepare(once)[0], once)


def test_padding_is_trimmed_and_hides_no_offset():
    psf = gaussian((21, 25, 25), SIGMAS)
    assert prepare(np.pad(psf, 9))[0].shape == psf.shape
    assert misplaced_light(prepare(np.pad(psf + 0.1, 9))[0], psf) < 0.001


def test_the_psf_is_no_larger_than_can_matter():
    psf = gaussian((101, 101, 101), (10, 10, 10))
    assert prepare(psf, image_shape=(8, 40, 200))[0].shape == (65, 79, 101)


def test_a_psf_that_is_cut_off_is_reported():
    assert "cut off in Z:" in prepare(gaussian((5, 21, 21), SIGMAS))[1]
    assert "cut off" not in prepare(phantoms.psf("widefield"))[1]


@pytest.mark.parametrize(
    ("psf", "cause"),
    [
        (np.zeros(SMALL), "empty"),
        (np.full(SMALL, np.nan), "NaN"),
        (np.where(gaussian(SMALL, SIGMAS) == 1, np.inf, 1), "infinite"),
        (np.full(SMALL, 7), "no peak"),
        (-gaussian(SMALL, SIGMAS), "no peak"),
        (1 - gaussian(SMALL, SIGMAS), "no peak"),
        (record(np.zeros((21, 31, 31))), "no peak"),
    ],
)
def test_what_is_no_psf_is_refused(psf, cause):
    with pytest.raises(InputError, match=cause):
        prepare(psf)


def test_a_real_psf_with_background_padding_and_an_offset(data):
    raw = tifffile.imread(data / "psf" / "confocal_measured.tif")
    out, log = prepare(raw)
    assert "background" in log and "Recentred" in log
    assert np.abs(centroid((out - out.max() / 2).clip(0))).max() < 0.7
    assert out.max() > 2 * raw.max() / raw.sum()  # over half of the file's sum is background
    assert np.array_equal(prepare(out)[0], out)


def test_a_field_of_beads_is_not_taken_for_a_psf():
    shape, centres = (31, 64, 96), [(15, 30, 25), (15, 34, 70)]
    with pytest.raises(InputError, match="psf beads"):
        prepare(record(3000 * sum(scalar_widefield(shape, centre) for centre in centres)))
    out, log = prepare(record(3000 * sum(gaussian(shape, SIGMAS, centre) for centre in centres)))
    assert "Only the brightest" in log and misplaced_light(out, gaussian(SMALL, SIGMAS)) < 0.04
