import io
from functools import cache

import numpy as np
import pytest
import tifffile
from scipy import signal

import rltv_fiji
from rltv_fiji.commands.run import run_command
from rltv_fiji.commands.table import COMMANDS
from rltv_fiji.errors import InputError
from rltv_fiji.psf.measure import fwhm_um
from rltv_fiji.volume import Channel, Optics, Volume
from tests.psf.spots import (
    FWHM_PER_SIGMA,
    VOXEL,
    gaussian,
    misplaced_light,
    quiet,
    record,
    said,
    scalar_widefield,
)

SHAPE = (28, 128, 128)
SIGMAS = np.array([1.7, 1.4, 1.4])
WIDTHS = FWHM_PER_SIGMA * SIGMAS * VOXEL
GOOD = np.array([(13.2, 20.4, 19.7), (14.6, 21.1, 63.5), (12.9, 19.8, 107.3),
                 (15.3, 61.5, 20.2), (13.5, 62.3, 64.9), (14.1, 60.7, 106.6)])  # fmt: skip
CONFOCAL = {"microscope": "confocal", "na": 1.2, "immersion_index": 1.33, "excitation_nm": 488,
            "emission_nm": 520, "pinhole_au": 1}  # fmt: skip


def run(name, source=None, **options):
    command, monitor = COMMANDS[f"psf {name}"], quiet()
    settings = command.settings.build(options)
    return run_command(command, {settings.inputs[0].name: source}, settings, monitor), monitor


def spot(centre, sigmas=SIGMAS):
    return gaussian(SHAPE, sigmas, centre)


def good_beads(make=spot):
    return sum(
        height * make(centre) for height, centre in zip((900, 1200, 1000, 800, 1100, 1300), GOOD, strict=True)
    )


def reason_at(table, y, x):
    return [row["reason"] for row in table if np.hypot(row["y_px"] - y, row["x_px"] - x) < 6]


def beads(light, **options):
    return run("beads", record(light), voxel_size=VOXEL, **options)[0]


@pytest.mark.parametrize(
    "make", [spot, lambda centre: scalar_widefield(SHAPE, centre)], ids=["gaussian", "widefield"]
)
def test_six_good_beads_are_used_and_each_other_has_its_reason(make):
    pair, saturated, at_edge = (
        make((14, 105, 18)) + make((14, 105, 25)),
        8 * make((14, 105, 64)),
        make((14, 105, 126)),
    )
    outcome = beads(good_beads(make) + 1000 * (pair + saturated + at_edge))
    table = outcome.tables["beads"]
    used = np.array([[row[f"{axis}_px"] for axis in "zyx"] for row in table if row["used"]])
    assert len(table) == 10 and len(used) == 6
    assert np.linalg.norm(used[:, None] - GOOD, axis=2).min(axis=0).max() < 0.15
    assert reason_at(table, 105, 21) == ["too close to another bead"] * 2
    assert reason_at(table, 105, 64) == ["saturated"]
    assert reason_at(table, 105, 126) == ["cut off by the edge"]
    np.testing.assert_allclose(fwhm_um(outcome.image, VOXEL), fwhm_um(make((14, 64, 64)), VOXEL), rtol=0.03)
    assert outcome.images["psf"].voxel_size_um == VOXEL and outcome.image.sum() == pytest.approx(1)


def test_aggregates_dirt_and_hot_pixels_stay_out_of_the_average():
    light = good_beads() + 900 * (spot((14, 105, 20)) + spot((14, 107, 22))) + 3000 * spot((14, 105, 60))
    light += 120 * spot((14, 105, 90)) + 900 * spot((1, 105, 112))
    light[14, 24, 24] = light[5, 40, 40] = 3500
    outcome = beads(light)
    table = outcome.tables["beads"]
    assert table["used"].sum() == 6 and len(table) == 10
    reasons = [reason_at(table, 105, x)[0].split(":")[0] for x in (21, 60, 90, 112)]
    assert reasons == ["aggregate", "aggregate", "too faint", "cut off by the first or last plane"]
    assert misplaced_light(outcome.image, gaussian((21, 21, 21), SIGMAS)) < 0.03


def test_an_uneven_background_is_removed():
    outcome = beads(good_beads() + np.linspace(0, 30, 128))
    np.testing.assert_allclose(fwhm_um(outcome.image, VOXEL), WIDTHS, rtol=0.03)
    assert misplaced_light(outcome.image, gaussian((21, 21, 21), SIGMAS)) < 0.08


def test_a_bead_off_centre_in_z_wraps_nothing_to_the_far_end():
    light = 2000 * spot((20, 64, 64))
    light[0] += 300 * spot((0, 64, 64))[0]
    psf = beads(light).image
    assert psf[len(psf) // 2 + 8 :].max(initial=0) < 0.002 * psf.max()
    np.testing.assert_allclose(fwhm_um(psf, VOXEL), WIDTHS, rtol=0.05)


def test_neighbours_leave_no_ghost_in_a_widefield_psf():
    psf = beads(3 * good_beads(lambda centre: scalar_widefield(SHAPE, centre))).image
    truth = scalar_widefield(psf.shape, np.array(psf.shape) // 2)
    assert np.abs(psf / psf.max() - truth)[truth < 0.01].max() < 0.01
    assert misplaced_light(psf, truth) < 0.12


def test_the_size_of_the_beads_is_taken_out():
    offsets = np.linspace(-0.125, 0.125, 9)
    inside = [
        p for p in np.stack(np.meshgrid(*[offsets] * 3), -1).reshape(-1, 3) if np.linalg.norm(p) <= 0.125
    ]
    bead = np.mean([gaussian((21, 21, 21), SIGMAS, 10 + point / VOXEL) for point in inside], axis=0)
    points = np.zeros(SHAPE)
    points[tuple(GOOD.astype(int).T)] = 3000
    light = signal.fftconvolve(points, bead, "same").clip(0)
    assert fwhm_um(beads(light).image, VOXEL)[2] > 1.1 * WIDTHS[2]
    np.testing.assert_allclose(fwhm_um(beads(light, bead_diameter_um=0.25).image, VOXEL), WIDTHS, rtol=0.04)
    with pytest.raises(InputError, match="too large"):
        beads(light, bead_diameter_um=250)


def test_several_stacks_and_channels_give_a_psf_for_each_channel():
    light = np.array([good_beads(), np.zeros(SHAPE), good_beads(lambda centre: spot(centre, 1.3 * SIGMAS))])
    channels = (Channel("green"), Channel(transmitted=True), Channel("red"))
    stacks = [Volume(record(light, seed)[None], VOXEL, channels, f"${seed}$_") for seed in (1, 2)]
    outcome, _ = run("beads", stacks)
    assert outcome.tables["beads"]["used"].sum() == 24
    assert [channel.name for channel in outcome.images["psf"].channels] == ["green", "red"]
    np.testing.assert_allclose(
        [fwhm_um(psf, VOXEL) for psf in outcome.image], [WIDTHS, 1.3 * WIDTHS], rtol=0.03
    )
    for draw in outcome.pictures.values():
        draw().savefig(io.BytesIO(), dpi=30)


def test_beads_in_a_single_plane_give_a_plane():
    outcome = beads(good_beads()[14] * 2)
    np.testing.assert_allclose(outcome.tables["fwhm"]["fwhm_um"], WIDTHS[:0:-1], rtol=0.04)
    assert outcome.image.ndim == 2


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (lambda: Volume.from_array(record(np.zeros(SHAPE)), voxel_size_um=VOXEL), "No beads"),
        (lambda: Volume.from_array(np.zeros(SHAPE), voxel_size_um=VOXEL), "No beads"),
        (lambda: Volume.from_array(record(20 * good_beads()), voxel_size_um=VOXEL), "6 saturated"),
        (lambda: Volume.from_array(np.full(SHAPE, np.nan), voxel_size_um=VOXEL), "NaN"),
        (lambda: Volume.from_array(good_beads(), "TYX", voxel_size_um=VOXEL), "z-stack"),
        (good_beads, "--voxel-size"),
        (
            lambda: [Volume.from_array(good_beads(), voxel_size_um=v) for v in (VOXEL, (1, 1, 1))],
            "recorded alike",
        ),
    ],
)
def test_stacks_that_give_no_psf_are_refused_with_the_cause(source, cause):
    with pytest.raises(InputError, match=cause):
        run("beads", source())


@pytest.mark.parametrize(
    ("stack", "average", "voxel"),
    [
        ("beads_confocal", "confocal_measured", (0.125, 0.02249, 0.02249)),
        ("beads_200nm_widefield", "widefield_na095_averaged", (0.06, 0.0216, 0.0216)),
    ],
)
def test_real_beads_agree_with_their_sources_own_averages(data, stack, average, voxel):
    ours = run("beads", data / "beads" / f"{stack}.tif")[0].tables["fwhm"]["fwhm_um"]
    theirs = run("measure", tifffile.imread(data / "psf" / f"{average}.tif"), voxel_size=voxel)[0]
    np.testing.assert_allclose(ours, theirs.tables["fwhm"]["fwhm_um"], rtol=0.08)


@cache
def modelled():
    return run("model", voxel_size=(0.15, 0.05, 0.05), **CONFOCAL)[0]


def test_a_model_measures_as_its_own_theory():
    outcome, _ = run("measure", modelled().images["psf"])
    table = outcome.tables["fwhm"]
    assert list(table["axis"]) == ["x", "y", "z"]
    np.testing.assert_allclose(table["ratio"], 1, atol=0.002)
    assert table["asymmetry"].max() < 0.001 and len(outcome.plots["axial"].curves) == 2
    outcome.pictures["projections"]().savefig(io.BytesIO(), dpi=30)


def test_a_list_of_wavelengths_gives_a_channel_for_each():
    options = CONFOCAL | {"excitation_nm": (488, 640), "emission_nm": (520, 680)}
    green, red = run("model", voxel_size=(0.15, 0.05, 0.05), **options)[0].image
    assert misplaced_light(green, modelled().image) < 1e-6
    assert fwhm_um(red, VOXEL)[2] / fwhm_um(green, VOXEL)[2] == pytest.approx(640 / 488, rel=0.02)


def test_a_model_takes_what_is_left_out_from_an_image():
    channel = Channel(optics=Optics("widefield", 1.2, 1.33, None, 520))
    image = Volume(np.zeros((1, 1, 1, 64, 64)), (None, 0.1, 0.1), (channel,))
    outcome, monitor = run("model", image, na=1.0)
    assert outcome.image.ndim == 2 and "NA 1 (from the options)" in said(monitor)


def test_size_and_flip_shape_a_model():
    options = CONFOCAL | {"voxel_size": VOXEL, "size": (20, 31, 15), "sample_index": 1.45, "depth_um": 20}
    plain, flipped = (run("model", flip_z=flip, **options)[0].image for flip in (False, True))
    assert plain.shape == (21, 31, 15)
    assert np.array_equal(flipped, plain[::-1]) and misplaced_light(flipped, plain) > 0.05


@pytest.mark.parametrize("planes", [1, 8])
@pytest.mark.parametrize("microscope", ["confocal", "widefield", "spinning-disk", "two-photon"])
def test_the_model_of_an_image_is_the_psf_that_deconvolve_uses(microscope, planes):
    sample = {"sample_index": 1.4, "depth_um": 6, "flip_z": True, "pinhole_spacing": 3}
    options = CONFOCAL | sample | {"microscope": microscope}
    image = Volume.from_array(record(500 * gaussian((planes, 40, 40), (2, 4, 4))), voxel_size_um=VOXEL)
    saved = run("model", image, **options)[0].images["psf"]
    modelled, given = (
        rltv_fiji.deconvolve(image, psf, method="rl", iterations=3, **options).plan for psf in (None, saved)
    )
    assert np.array_equal(modelled.treatments[0].psf.kernel, given.treatments[0].psf.kernel)


def test_a_model_asks_for_what_is_missing():
    with pytest.raises(InputError, match=r"--microscope.*--immersion-index.*--emission-nm.*--voxel-size"):
        run("model", na=1.2)


def test_an_uncalibrated_raw_bead_is_measured_in_voxels():
    outcome, monitor = run("measure", record(3000 * gaussian((25, 33, 33), SIGMAS)))
    np.testing.assert_allclose(
        outcome.tables["fwhm"]["fwhm_voxels"], FWHM_PER_SIGMA * SIGMAS[::-1], rtol=0.04
    )
    assert "--voxel-size" in said(monitor, True)


TUNED = {"method": "rltv", "lambda_": 0.002, "iterations": 15}


def test_a_real_widefield_nucleus_loses_its_haze_with_its_optics_alone(data):
    raw = tifffile.imread(data / "stacks" / "nucleus_widefield_dapi.tif")
    optics = {"microscope": "widefield", "na": 1.45, "immersion_index": 1.512, "emission_nm": 461}
    restored = rltv_fiji.deconvolve(raw, voxel_size_um=(0.3, 0.13, 0.13), **optics, **TUNED).image
    # The nucleus ends well inside the stack, so the first and last planes hold only haze and background.
    columns = (np.percentile(stack, 99, axis=(1, 2)) for stack in (raw, restored))
    before, after = (column[[0, 1, -2, -1]].mean() / column.max() for column in columns)
    assert after < 0.5 * before


@pytest.mark.parametrize("name", ["brain_1ch_16bit", "tissue_2ch_8bit", "neuron_3ch_8bit"])
def test_a_real_lsm_file_is_restored_from_its_own_metadata(data, name):
    raw = rltv_fiji.read(data / "lsm" / f"{name}.lsm")
    restored = next(iter(rltv_fiji.deconvolve(raw, **TUNED).images.values()))
    for index, channel in enumerate(raw.channels):
        before, after = raw.stack(0, index), restored.stack(0, index)
        assert np.array_equal(before, after) == channel.transmitted
        assert after.sum(dtype=float) == pytest.approx(before.sum(dtype=float), rel=0.02)
