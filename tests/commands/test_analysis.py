"""The commands noise, denoise, simulate, sweep and compare."""

import io

import numpy as np
import pytest
from scipy import ndimage

from rltv_fiji.commands import noise
from rltv_fiji.commands.phantom import thesis_phantom
from rltv_fiji.commands.run import run_command
from rltv_fiji.commands.table import COMMANDS
from rltv_fiji.errors import InputError
from rltv_fiji.io.plots import draw_plot
from rltv_fiji.monitor import Monitor
from rltv_fiji.report.sections import draw_sections
from rltv_fiji.restore.noise.denoise import denoise_stack
from rltv_fiji.volume import Channel, Volume

SIZE, VOXEL = (16, 64, 64), (0.18, 0.06, 0.06)


def run(name, images=None, **options):
    command = COMMANDS[name]
    return run_command(command, images or {}, command.settings.build(options), Monitor())


@pytest.fixture(scope="module")
def simulation():
    images = run("simulate", size=SIZE).images
    return {"image": images["simulated"], "truth": images["truth"], "psf": images["psf"]}


def test_the_phantom_has_five_separate_shapes():
    phantom = thesis_phantom((32, 160, 160), VOXEL)
    assert ndimage.label(phantom > phantom.min())[1] == 5
    assert np.unique(phantom).tolist() == [10, 70, 100, 120, 150, 200]


def test_a_simulation_has_the_asked_snr_around_an_independent_convolution():
    truth = np.random.default_rng(0).random((12, 50, 50)) ** 8
    psf = np.zeros((3, 5, 5))
    psf[1, 2, 1:4], psf[:, 2, 2] = 1, (1, 4, 1)
    images = run("simulate", {"truth": truth, "psf": psf}, snr=9, voxel_size=VOXEL).images
    mean = ndimage.convolve(images["truth"].to_array(), psf / psf.sum(), mode="nearest")
    residual = images["simulated"].to_array() - mean
    assert np.sqrt(np.mean(mean**2) / np.mean(residual**2)) == pytest.approx(9, rel=0.03)


def test_the_seed_decides_the_noise(simulation):
    assert np.array_equal(run("simulate", size=SIZE).image, simulation["image"].to_array())
    assert not np.array_equal(run("simulate", size=SIZE, seed=1).image, simulation["image"].to_array())


def test_an_object_without_light_is_refused(simulation):
    with pytest.raises(InputError, match="must hold light"):
        run("simulate", {"truth": np.zeros(SIZE), "psf": simulation["psf"]})


@pytest.mark.parametrize("voxel", [(1.0, 1.0, 1.0), (None, None, None)])
def test_voxels_of_one_micrometre_are_calibrated_and_unknown_ones_are_not(voxel):
    plane = thesis_phantom((1, 64, 64), VOXEL)
    psf = Volume.from_array(np.outer(*[np.array([1.0, 4, 6, 4, 1])] * 2), voxel_size_um=voxel)
    images = run("simulate", {"truth": plane, "psf": psf}).images
    swept = run("sweep", {"image": images["simulated"].stack(), "psf": psf}, iterations=2, lambda_=0).images
    assert {volume.voxel_size_um for volume in (images | swept).values()} == {voxel}


def test_a_simulation_states_the_optics_that_it_was_made_with():
    images = run("simulate", size=SIZE, na=1.0).images
    assert {volume.channels[0].optics.na for volume in images.values()} == {1.0}


def test_noise_recovers_a_simulated_camera():
    image = run("simulate", gain=2, dark_level=100, read_noise=6, snr=5).images["simulated"]
    row = run("noise", {"image": image}, dark_level=100).tables["noise"][0]
    assert row["gain"] == pytest.approx(2, rel=0.06)
    assert row["offset"] == pytest.approx(100 - 6**2 / 2, abs=2)
    assert row["read_noise"] == pytest.approx(6, rel=0.06)


def test_noise_recovers_the_snr_and_has_no_figures_for_a_blank(simulation):
    stack = simulation["image"].stack()
    table = run("noise", {"image": np.stack([stack, 0 * stack])}, axes="CZYX").tables["noise"]
    assert table[0]["snr"] == pytest.approx(6, rel=0.05)
    assert table["reliable"].tolist() == [True, False]
    assert np.isnan(table[1]["gain"])


@pytest.mark.parametrize("limit", [0, 2**28])
def test_denoise_treats_each_stack_alone_in_memory_or_on_demand(simulation, monkeypatch, limit):
    monkeypatch.setattr(noise, "_MOST_VOXELS_AT_ONCE", limit)
    stack = simulation["image"].stack()
    pixels = np.array([[stack, 0 * stack, stack], [stack[::-1], 3 * stack, stack]])
    image = Volume(pixels, VOXEL, (Channel(), Channel(), Channel(transmitted=True)))
    result = run("denoise", {"image": image}).images["denoised"]
    assert isinstance(result.pixels, np.ndarray) == bool(limit)
    assert result.voxel_size_um == VOXEL
    np.testing.assert_array_equal(result.pixels[1, 1, 3:5], denoise_stack(3 * stack)[3:5])
    np.testing.assert_array_equal(result.to_array()[0, 1:], pixels[0, 1:])


def test_a_given_gain_decides_how_much_is_removed(simulation):
    image = {"image": simulation["image"]}
    gentle, usual = (run("denoise", image, gain=gain, offset=0).image for gain in (1e-4, 1))
    assert np.abs(gentle - simulation["image"].stack()).mean() < 0.1 * np.abs(usual - gentle).mean()


def test_a_sweep_holds_what_deconvolve_gives_for_each_value(simulation):
    outcome = run("sweep", simulation, iterations=10, **{"lambda": (0.01, 0)})
    alone = run("deconvolve", simulation, method="rltv", lambda_=0.01, iterations=10).image
    np.testing.assert_allclose(outcome.image[1], alone, rtol=0.01, atol=0.05)
    assert outcome.images["sweep"].frame_labels == ("lambda 0", "lambda 0.01")
    truth, image = simulation["truth"].stack(), simulation["image"].stack()
    q2 = 1 - np.linalg.norm(outcome.image[1] - truth) / np.linalg.norm(image - truth)
    assert outcome.tables["sweep"][1]["q2"] == pytest.approx(q2, abs=1e-4)
    assert len(outcome.tables["history"]) == 20
    assert list(outcome.plots) == ["tau", "chi2", "mse", "i_divergence", "q2"]
    assert all(draw_plot(plot).axes[0].lines for plot in outcome.plots.values())


def test_chi_squared_rises_through_one_with_the_temperature(simulation):
    outcome = run("sweep", simulation | {"truth": None}, temperature=(0.0005, 0.2), classic=True)
    cold, hot = outcome.tables["sweep"]["chi2"]
    assert cold < 1.05 < hot
    assert list(outcome.plots) == ["tau", "chi2"]


def test_a_sweep_takes_one_list(simulation):
    with pytest.raises(InputError, match="not both"):
        run("sweep", simulation, temperature=0.1, lambda_=0.1)


def test_compare_cuts_where_asked_and_on_one_scale(simulation):
    outcome = run("compare", simulation | {"restored": simulation["truth"]}, plane=8, row=20)
    assert outcome.tables["measures"]["q2"].tolist() == [0, 1, 1]
    np.testing.assert_array_equal(outcome.plots["profile"].curves[0].y, simulation["image"].stack()[7, 19])
    assert [sum(curve.y) for curve in outcome.plots["histogram"].curves] == [np.prod(SIZE)] * 2
    shown = [image for axes in outcome.pictures["sections"]().axes for image in axes.images]
    assert len(shown) == 6
    assert len({image.get_clim() for image in shown}) == 1
    np.testing.assert_array_equal(shown[3].get_array(), simulation["image"].stack()[:, 19])


@pytest.mark.parametrize(
    ("restored", "options", "words"),
    [
        ((8, 64, 64), {}, "must agree"),
        (SIZE, {"channel": 2}, "no channel 2"),
        (SIZE, {"plane": 17}, "no plane 17"),
    ],
)
def test_compare_names_what_does_not_fit(simulation, restored, options, words):
    with pytest.raises(InputError, match=words):
        run("compare", {"image": simulation["image"], "restored": np.ones(restored)}, **options)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 40, 300), (200, 9, 9)])
def test_sections_of_any_shape_are_drawn(shape):
    figure = draw_sections({"$a_$": np.zeros(shape, "u2")}, (None, None, None))
    figure.savefig(io.BytesIO(), format="png")
    assert max(figure.get_size_inches()) < 13
