"""The default result is local and comparable, raw data are restored, and what is not restored is named."""

import tomllib

import numpy as np
import pytest
import tifffile
from scipy import signal

import rltv_fiji
from benchmarks import null_study, phantoms
from rltv_fiji import Volume
from tests import scenes
from tests.engine.scenes import FIXED, VOXEL, recorded, restored, small_psf, write

PSF = scenes.gaussian()
PUNCTA = (np.full(12, 8), *np.transpose(null_study.PLACES))


def cell(seed, photons=200, background=5):
    """The truth and a camera's image of puncta in a pool. Columns from 100 on are far from them."""
    rng, truth = np.random.default_rng(seed), np.zeros((16, 86, 128))
    truth[PUNCTA] = 0.85 / PSF.max()
    truth[4:13, 4:82, 4:64] += 0.15
    truth = (
        photons * signal.fftconvolve(truth, scenes.gaussian((3, 5, 5), (0.6, 0.9, 0.9)), "same") + background
    )
    image = 2 * rng.poisson(scenes.blurred(truth, PSF)) + rng.normal(100, 2.5, truth.shape)
    return 2 * truth + 100, image.round().astype("u2")


def run(image, **options):
    return rltv_fiji.deconvolve(image, PSF, voxel_size_um=scenes.VOXEL, **options)


def height(image):
    return image[PUNCTA].mean() - np.median(image[:, :, 72:90])


def with_far_defects(image):
    kinds = {
        name: image.copy() for name in ("hot", "dead", "streak", "cluster", "clipped", "shadow", "corner")
    }
    kinds["hot"][8, 20, 120] = kinds["streak"][8, 20, 115:120] = kinds["cluster"][8, 20:23, 115:118] = 30_000
    kinds["dead"][:, 20, 120], kinds["clipped"][6:10, 60:70, 110:122] = 0, 65_535
    kinds["shadow"][:, 60:80, 108:] = 100
    kinds["corner"][:, :, 96:][:, np.tri(86, 32, dtype=bool)] = 0
    return kinds


@pytest.mark.parametrize("background", [2, 500])
def test_a_far_defect_changes_neither_a_locked_result_nor_the_choice(background):
    image = cell(0, background=background)[1]
    first = run(image)
    format_1 = {"lambda_": 0, "roughness": 0.01, "iterations": 20, "floor": 1, "offset": 97}
    for name, other in with_far_defects(image).items():
        assert height(run(other, settings=first).image) == pytest.approx(height(first.image), rel=0.02), name
        if name != "shadow":
            assert height(run(other, **format_1).image) == pytest.approx(
                height(run(image, **format_1).image), rel=0.05
            ), name
        assert height(run(other).image) == pytest.approx(height(first.image), rel=0.1), name


@pytest.mark.parametrize(("optics", "photons"), [("confocal", 100), ("widefield", 1000)])
def test_a_null_study_finds_no_effect(optics, photons):
    for name, ratios in null_study.study(optics, photons, seed=3).items():
        np.testing.assert_allclose(ratios, 1, atol=0.05, err_msg=name)


def test_a_hole_is_restored_below_the_background_in_tiles_too_and_the_table_sums_the_result():
    truth = np.full((12, 96, 96), 1000.0)
    truth[:, 44:52, 44:52] = 300
    image, options = scenes.recorded(truth, PSF), {"settings": run(cell(0, 500, 1000)[1]).settings}
    whole, tiled = (run(image, truth=truth, tile_size=size, **options) for size in (None, 48))
    assert (
        np.square(whole.image - truth)[:, 40:56, 40:56].mean()
        < 0.6 * np.square(image - truth)[:, 40:56, 40:56].mean()
    )
    np.testing.assert_allclose(tiled.image, whole.image, atol=10)
    assert whole.history[-1]["total_intensity"] == pytest.approx(whole.image.sum(dtype="f8"), rel=1e-5)


def test_dim_time_points_and_files_do_not_set_the_choice(tmp_path):
    images = [cell(n, 300 if n in (1, 3) else 1.5, 0.2)[1] for n in range(5)]
    alone = [run(images[n]).settings.peak for n in (1, 3)]
    assert run(np.stack(images), axes="TZYX").settings.peak in alone
    paths = [write(tmp_path / f"{n}.tif", image) for n, image in enumerate(images)]
    batch = rltv_fiji.deconvolve_files(paths, write(tmp_path / "psf.tif", PSF), tmp_path / "out")
    assert batch.summary[0]["chosen_on"] in ("1.tif", "3.tif")


def test_a_widefield_result_has_the_scale_that_the_manual_states_in_any_stack():
    """A point that gives each plane a light of 1 comes out as the number of planes in 20 axial units."""
    voxel, optics = (0.25, 0.1, 0.1), null_study.WIDEFIELD
    light = phantoms.debye(0.52, voxel, (41, 161, 161))
    light *= 5000 / light[20].sum()
    unit = 0.52 / (1.33 - np.sqrt(1.33**2 - 1.2**2))
    for half in (3, 8, 20):
        image = light[20 - half : 21 + half, 48:113, 48:113].astype("f4")
        result = rltv_fiji.deconvolve(image, voxel_size_um=voxel, **optics, method="rl", iterations=60).image
        assert result[:, 26:39, 26:39].sum() == pytest.approx(5000 * 20 * unit / voxel[0], rel=0.06)


def test_a_given_psf_keeps_its_scale_when_a_thin_stack_cuts_it():
    psf = scenes.gaussian((161, 9, 9), (30, 1, 1))
    for planes in (11, 121):
        image = np.pad(1e5 * psf[80 - planes // 2 :][:planes], [(0, 0), (4, 4), (4, 4)])
        plan = rltv_fiji.deconvolve(image, psf, voxel_size_um=VOXEL, method="rl", iterations=1).plan
        used = plan.treatments[0].psf
        assert used.kernel.max() * used.light == pytest.approx(psf.max(), rel=1e-3)


@pytest.mark.parametrize(("true_na", "expected"), [(1.2, None), (1.0, pytest.approx(1 / 1.2, abs=0.04))])
def test_the_aperture_in_use_is_found_and_locked(true_na, expected):
    voxel, (z, y, x) = (0.3, 0.15, 0.15), np.ogrid[-10:10, -24:24, -24:24]
    ball = 1.0 * ((z / 4) ** 2 + (y / 9) ** 2 + (x / 9) ** 2 < 1)
    light = signal.fftconvolve(ball, phantoms.debye(0.52, voxel, (39, 95, 95), true_na), "same").clip(0)
    image = np.random.default_rng(0).poisson(3000 * light / light.max() + 20)
    options = null_study.WIDEFIELD | {
        "voxel_size_um": voxel,
        "lambda_": 0,
        "roughness": 0.001,
        "iterations": 9,
    }
    result = rltv_fiji.deconvolve(image, **options)
    assert result.settings.aperture == expected
    np.testing.assert_array_equal(rltv_fiji.deconvolve(image, settings=result).image, result.image)
    assert rltv_fiji.deconvolve(image, fit_psf="off", **options).settings.aperture is None


def test_a_raw_image_is_restored_under_a_psf_that_is_far_too_wide():
    image = cell(0, 3000)[1]
    result = rltv_fiji.deconvolve(image, scenes.gaussian((15, 21, 21), (3, 3.5, 3.5)), voxel_size_um=VOXEL)
    assert result.settings.iterations > 0 and not result.not_restored


def test_a_deconvolved_image_is_an_error_with_no_result_and_fails_alone_in_a_batch(tmp_path):
    image = cell(0, 1000)[1]
    once = run(image).image
    with pytest.raises(rltv_fiji.InputError, match="sharper than this PSF allows"):
        run(once)
    assert run(once, iterations=2).settings.iterations == 2
    paths = [
        write(tmp_path / f"{name}.tif", pixels)
        for name, pixels in {"a": image, "b": once, "c": image}.items()
    ]
    batch = rltv_fiji.deconvolve_files(paths, write(tmp_path / "psf.tif", PSF), tmp_path / "out")
    assert list(batch.summary["status"]) == ["done", "failed", "done"]
    assert not list((tmp_path / "out").glob("b_*"))


@pytest.mark.parametrize("suffix", ["tif", "ome.tif", "ome.zarr"])
def test_a_channel_that_is_not_restored_is_named_wherever_the_result_is(suffix, tmp_path):
    path = write(tmp_path / "in.tif", np.stack([recorded(seed=seed) for seed in range(3)], 1), "ZCYX")
    psf, options = (
        write(tmp_path / "psf.tif", small_psf()),
        FIXED | {"channels": (1, 2), "iterations": (3, 0, 3)},
    )
    result = rltv_fiji.deconvolve(path, psf, **options)
    assert result.not_restored == {2: "its settings give it no iterations", 3: "it was not selected"}
    assert any("Channel 2 is not restored" in line for line in result.warnings)
    assert "Channel 3 was not restored" in result.report()
    batch = rltv_fiji.deconvolve_files([path], psf, tmp_path / "out", format=suffix, **options)
    assert batch.summary[0]["not_restored"] == "channel 2; channel 3"
    assert [bool(own.not_restored) for own in rltv_fiji.read(batch.outputs[0]).channels] == [
        False,
        True,
        True,
    ]
    assert "not restored: it was not selected" in list(
        rltv_fiji.describe(batch.outputs[0]).tables["info"]["value"]
    )


def test_sharpness_trades_grain_for_height_around_the_choice_and_around_stored_settings():
    image = cell(1)[1]
    gentle, usual, sharp = (run(image, sharpness=value) for value in (-1, None, 1))
    assert height(gentle.image) < 0.9 * height(usual.image) < 0.9 * height(sharp.image) * 0.95
    assert sharp.settings.sharpness is None and sharp.settings.iterations == 2 * usual.settings.iterations
    for again in (run(image, settings=sharp), run(image, settings=usual, sharpness=1)):
        np.testing.assert_array_equal(again.image, sharp.image)


def test_a_region_or_a_reference_sets_the_choice(tmp_path):
    bright, dim = cell(0, 2000)[1], cell(1, 15)[1]
    both = np.concatenate([bright, dim], axis=1)
    on_dim = run(both, region_start=(1, 87, 1)).settings
    assert on_dim.lambda_ + on_dim.roughness > 3 * sum(
        getattr(run(both).settings, n) for n in ("lambda_", "roughness")
    )
    with pytest.raises(rltv_fiji.InputError, match="at least 16 × 16"):
        run(bright, region_start=(1, 80, 1))

    paths = [write(tmp_path / f"{name}.tif", image) for name, image in (("bright", bright), ("dim", dim))]
    expected = run(bright, settings=run(dim)).image
    np.testing.assert_array_equal(run(bright, reference=paths[1]).image, expected)
    batch = rltv_fiji.deconvolve_files(
        paths, write(tmp_path / "psf.tif", PSF), tmp_path / "out", reference=paths[1]
    )
    assert list(batch.summary["chosen_on"]) == ["dim.tif"] * 2
    np.testing.assert_allclose(tifffile.imread(batch.outputs[0]), expected, rtol=1e-3)
    assert "reference" not in tomllib.loads((tmp_path / "out/bright_deconvolved_settings.toml").read_text())
    with pytest.raises(rltv_fiji.InputError, match="recorded in the same way"):
        run(Volume.from_array(np.stack([dim, dim]), "CZYX"), reference=paths[0])


def test_the_gap_between_two_objects_is_no_dead_pixel():
    psf, truth = scenes.gaussian(sigma=(1, 1, 1)), np.full((12, 64, 64), 5.0)
    truth[6, 10:50, [30, 33]] = 30_000
    log = rltv_fiji.deconvolve(scenes.recorded(truth, psf), psf, voxel_size_um=VOXEL, iterations=2).log
    assert not any("hot or dead" in line for line in log)


def test_a_file_at_a_high_gain_does_not_set_the_choice_and_a_short_one_fails_alone(tmp_path):
    images = [np.stack([cell(n)[1]] * 2) for n in range(3)] + [
        (200 * (cell(3, 5, 0.2)[1] - 85)).astype("u2")[None]
    ]
    paths = [write(tmp_path / f"{n}.tif", image, "TZYX") for n, image in enumerate(images)]
    batch = rltv_fiji.deconvolve_files(paths, write(tmp_path / "psf.tif", PSF), tmp_path / "out", frames=2)
    assert list(batch.summary["status"]) == ["done"] * 3 + ["failed"]
    assert batch.summary[0]["chosen_on"] != "3.tif"


def test_each_repair_has_a_switch():
    image = recorded(photons=60) + 100
    image[5, 20, 20], image[:, :3] = 9000, 0
    logs = [
        " ".join(restored(image, iterations=2, **off).log)
        for off in ({}, {"hot_pixels": "off"}, {"blank_margins": "off"})
    ]
    assert [("hot or dead" in log, "not recorded" in log) for log in logs] == [
        (True, True),
        (False, True),
        (True, False),
    ]
