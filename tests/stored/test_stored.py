"""What version 0.1 wrote still opens whole. `make.py` wrote the files, and says what they hold."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tifffile

import rltv_fiji
from rltv_fiji.io.read import read_settings

STORED = Path(__file__).parent / "v0.1"
VOXEL = (0.2, 0.068, 0.06)
OPTICS = ("microscope", "na", "immersion_index", "excitation_nm", "emission_nm")
PINHOLE = ("pinhole_au", "pinhole_um", "magnification")
SETTINGS = {
    "method": "rltv",
    "lambda": [0.004, 0.002],
    "iterations": [3, 5],
    "offset": [0, 0],
    "floor": [0, 0],
}
every_format = pytest.mark.parametrize("suffix", ["tif", "ome.tif", "ome.zarr"])


def optics_of(channel):
    return tuple(getattr(channel.optics, name) for name in OPTICS + PINHOLE)


def assert_describes_the_series(volume):
    green, red = volume.channels
    assert volume.voxel_size_um == VOXEL
    assert (green.name, green.color, red.name, red.color) == ("α-tubulin", (0, 255, 0), "actin", (255, 0, 64))
    assert optics_of(green) == ("confocal", 1.4, 1.518, 488, 520, 1, None, None)
    assert optics_of(red) == ("confocal", 1.4, 1.518, 561, 600, None, 55, 120)
    assert green.optics.sources == {"na": "lens"}


def assert_restored_alike(pixels, stored_path):
    """Another processor rounds differently, which the iterations amplify."""
    stored = tifffile.imread(stored_path)
    np.testing.assert_allclose(pixels, stored, rtol=0, atol=1e-3 * stored.max())


def choices_in(path):
    return {key: value for key, value in tomllib.loads(path.read_text("utf-8")).items() if key != "psf"}


@every_format
def test_a_result(suffix):
    volume = rltv_fiji.read(path := STORED / f"results/32.{suffix}")
    np.testing.assert_array_equal(
        volume.pixels[...], np.load(STORED / "results/deconvolved.npy"), strict=True
    )
    assert_describes_the_series(volume)
    assert volume.frame_interval_s == 1.5
    assert read_settings(path) == SETTINGS | {"keep_every": 2}


@every_format
def test_a_result_of_16_bits(suffix):
    volume = rltv_fiji.read(path := STORED / f"results/16.{suffix}")
    exact = np.load(STORED / "results/deconvolved.npy")
    np.testing.assert_allclose(volume.pixels[...], exact, rtol=0, atol=exact.max() / 65535)
    assert_describes_the_series(volume)
    assert volume.frame_interval_s == 1.5
    assert read_settings(path) == SETTINGS


@every_format
def test_a_stack_of_iterates(suffix):
    volume = rltv_fiji.read(STORED / f"results/32_iterates.{suffix}")
    np.testing.assert_array_equal(volume.pixels[...], np.load(STORED / "results/iterates.npy"), strict=True)
    assert_describes_the_series(volume)
    assert volume.frame_iterations == ((2, 2), (3, 2), (3, 4), (3, 5))
    assert [label.split(",")[0] for label in volume.frame_labels] == [
        f"iteration {counts}" for counts in ("2 | 2", "3 | 2", "3 | 4", "3 | 5")
    ]


def test_a_modelled_psf():
    psf = rltv_fiji.read(path := STORED / "settings/confocal_psf.tif")
    np.testing.assert_array_equal(psf.to_array(), tifffile.imread(path), strict=True)
    assert (psf.stack_shape, psf.voxel_size_um) == ((7, 9, 11), VOXEL)
    assert optics_of(psf.channels[0]) == ("confocal", 1.4, 1.518, 488, 520, 1, None, None)
    assert read_settings(path)["size"] == [7, 9, 11]


@pytest.mark.parametrize(
    "name",
    [
        "confocal_auto_modelled",
        "confocal_auto_given",
        "confocal_rltv_given",
        "confocal_map_modelled",
        "confocal_classic_given",
        "widefield_rltv_given",
    ],
)
def test_a_settings_file_restores_as_it_did(name, tmp_path):
    folder, output = STORED / "settings", tmp_path / "again.tif"
    image = folder / f"{name.partition('_')[0]}.tif"
    rltv_fiji.deconvolve_files(image, output=output, settings=folder / f"{name}_settings.toml")
    assert_restored_alike(tifffile.imread(output), folder / f"{name}.tif")


def test_a_settings_file_with_a_widefield_model_restores_as_it_did_but_for_the_scale():
    folder, name = STORED / "settings", "widefield_auto_modelled"
    again = rltv_fiji.deconvolve(folder / "widefield.tif", settings=folder / f"{name}_settings.toml")
    assert again.settings.changed().items() < choices_in(folder / f"{name}_settings.toml").items()
    assert np.corrcoef(again.image.ravel(), tifffile.imread(folder / f"{name}.tif").ravel())[0, 1] > 0.99


@pytest.fixture
def batch(tmp_path):
    return Path(shutil.copytree(STORED / "batch", tmp_path / "batch"))


def run_again(batch):
    return rltv_fiji.deconvolve_files(batch / "raw", batch / "psf.tif", batch / "restored").summary


def test_a_finished_batch_is_skipped(batch):
    results = {path: path.read_bytes() for path in (batch / "restored").glob("*_deconvolved*")}
    summary = run_again(batch)
    count = choices_in(batch / "restored/a_deconvolved_settings.toml")["iterations"]
    assert [(row["status"], row["iterations"]) for row in summary] == [("skipped", count)] * 2
    assert len(results) == 6 and results == {path: path.read_bytes() for path in results}


def test_a_copy_that_version_0_1_called_done_is_not_finished(batch):
    path = batch / "restored/.rltv-fiji/a_deconvolved.tif.json"
    receipt = json.loads(path.read_text())
    path.write_text(json.dumps(receipt | {"row": receipt["row"] | {"iterations": 0}}))
    assert list(run_again(batch)["status"]) == ["failed", "skipped"]


def test_a_missing_result_of_a_batch_is_made_as_it_was(batch):
    (batch / "restored/a_deconvolved.tif").unlink()
    assert list(run_again(batch)["status"]) == ["done", "skipped"]
    again = tifffile.imread(batch / "restored/a_deconvolved.tif")
    assert_restored_alike(again, STORED / "batch/restored/a_deconvolved.tif")


def test_a_file_added_to_a_batch_gets_its_locked_choice(batch):
    """The added file is dimmer, and sorts into the middle, where a new choice would be made."""
    (batch / "added.tif").rename(batch / "raw/added.tif")
    summary = run_again(batch)
    assert list(summary["status"]) == ["skipped", "done", "skipped"]
    assert list(summary["chosen_on"]) == ["b.tif"] * 3
    locked = choices_in(STORED / "batch/restored/a_deconvolved_settings.toml")
    assert choices_in(batch / "restored/added_deconvolved_settings.toml").items() >= locked.items()
