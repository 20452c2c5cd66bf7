"""`rltv-fiji deconvolve` on one file, and on batches."""

import os
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tifffile

import rltv_fiji
from rltv_fiji.batch import run as batch_run
from rltv_fiji.batch.finding import result_names
from rltv_fiji.engine import stacks
from tests.cli.jobs import names, run, summary
from tests.engine.scenes import FIXED, FLAGS, apart, recorded, restored, write
from tests.io.lsm_builder import GREEN, RED, write_lsm

pytestmark = pytest.mark.usefixtures("here")
PSF = ["--psf", "psf.tif"]


def chosen(name):
    return tomllib.loads(Path(f"out/{name}_deconvolved_settings.toml").read_text())


def statuses():
    return {Path(row["file"]).stem: row["status"] for row in summary()}


def folder(*photons):
    for name, level in zip("abcdefg", photons, strict=False):
        write(Path(f"raw/{name}.tif"), recorded(seed=ord(name), photons=level))


def test_one_image_gives_three_files_whose_settings_repeat_it():
    assert run("deconvolve", "cell.tif", *PSF, "-o", "x.tif") == 0
    assert names() == ["cell.tif", "psf.tif", "x.tif", "x_settings.toml", "x_tau.csv"]
    result = tifffile.imread("x.tif")
    np.testing.assert_array_equal(result, rltv_fiji.deconvolve("cell.tif", "psf.tif").image)
    assert run("deconvolve", "cell.tif", "--settings", "x_settings.toml") == 0
    np.testing.assert_array_equal(tifffile.imread("cell_deconvolved.tif"), result)
    np.testing.assert_array_equal(rltv_fiji.deconvolve("cell.tif", settings="x_settings.toml").image, result)


@pytest.mark.parametrize("name", ["x.tif", "x.ome.tif", "x.ome.zarr"])
@pytest.mark.parametrize("bits", ["32", "16"])
def test_tiles_of_a_hyperstack_land_in_their_places_in_every_format(name, bits):
    pixels = np.stack([recorded((6, 70, 50), seed) for seed in range(6)]).reshape(3, 2, 6, 70, 50)
    write(Path("in.tif"), pixels.swapaxes(1, 2), "TZCYX")
    options = ["--tile-size", 6, 32, 32, "--frames", 1, "--frames", 3, "--keep", 2, "--bits", bits]
    assert run("deconvolve", "in.tif", *PSF, *FLAGS, *options, "-o", name) == 0
    expected = restored(pixels[::2], axes="TCZYX", keep=2, **FIXED).images
    for path, key in ((name, "deconvolved"), (name.replace("x", "x_iterates"), "iterates")):
        assert apart(rltv_fiji.read(path).pixels[...], np.asarray(expected[key].pixels)) < 1e-3


@pytest.mark.parametrize("existing", ["x.tif", "x_tau.csv"])
def test_an_existing_output_is_refused_before_any_work(existing, monkeypatch, capsys):
    Path(existing).write_text("mine")
    with monkeypatch.context() as patch:
        patch.setattr(stacks, "psfs_for", None)
        assert run("deconvolve", "cell.tif", *PSF, "-o", "x.tif") == 1
    assert "exists" in capsys.readouterr().err and Path(existing).read_text() == "mine"
    assert run("deconvolve", "cell.tif", *PSF, *FLAGS, "-o", "x.tif", "--overwrite") == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name the images"),
        (["cell.tif", "-o", "x.png"], "must end in .tif"),
        (["cell.tif", "-o", "psf.tif", "--overwrite"], "would change the input"),
        (["cell.tif", "-o", "cell.tif", "--overwrite"], "would change the input"),
        (["cell.tif", "absent.tif", "-o", "x.tif"], "name a folder"),
        (["*.czi", "-o", "out"], "no image to deconvolve in '*.czi'"),
        (["absent.tif"], "does not exist"),
    ],
)
def test_what_cannot_be_meant_is_refused(arguments, words, capsys):
    assert run("deconvolve", *arguments, *PSF) == 1
    assert words in capsys.readouterr().err and names() == ["cell.tif", "psf.tif"]


def test_a_bad_file_does_not_stop_the_rest_and_shows_in_the_exit_status(capsys):
    folder(200, 200, 200)
    Path("raw/b.tif").write_bytes(Path("raw/b.tif").read_bytes()[:9000])
    write(Path("raw/bb.tif"), np.full((4, 20, 20), np.nan, np.float32))
    for name in ("notes.txt", "._a.tif"):
        Path("raw", name).write_text("no image")
    assert run("deconvolve", "raw", "gone.tif", *PSF, *FLAGS, "-o", "out") == 1
    assert statuses() == {"a": "done", "b": "failed", "bb": "failed", "c": "done", "gone": "failed"}
    assert (
        "NaN" in summary()[2]["message"] and "2 done, 0 finished earlier, 3 failed" in capsys.readouterr().err
    )
    assert [path.name for path in sorted(Path("out").glob("*.tif"))] == [
        "a_deconvolved.tif",
        "c_deconvolved.tif",
    ]
    expected = restored(tifffile.imread("raw/c.tif"), **FIXED).image
    np.testing.assert_array_equal(tifffile.imread("out/c_deconvolved.tif"), expected)


@pytest.mark.parametrize("sources", [["."], ["*.tif"], ["**/*.tif", "cell.tif"], None])
def test_the_psf_and_earlier_results_are_no_inputs(sources):
    run("deconvolve", "cell.tif", *PSF, *FLAGS, "-o", "x.tif", "--keep", 2)
    for status in ("done", "skipped"):
        assert run("deconvolve", *(sources or sorted(Path().glob("*.tif"))), *PSF, *FLAGS, "-o", ".") == 0
        assert [(Path(row["file"]).name, row["status"]) for row in summary(".")] == [("cell.tif", status)]


def test_brackets_in_a_name_that_exists_are_no_pattern():
    write(Path("day [1]/a [2].tif"), recorded())
    for source in ("day [1]", "day [1]/*.tif", "day [1]/a [2].tif"):
        assert run("deconvolve", source, *PSF, *FLAGS, "-o", "out") == 0
    assert statuses() == {"a [2]": "skipped"}


def test_two_inputs_never_share_a_name():
    paths = [
        "p/a.tif",
        "p/a.lsm",
        "q/A.tif",
        "p/a_tif.tif",
        "r/s/q/a.tif",
        "t/s/q/a.tif",
        "é.tif",
        "e\u0301.tif",
        "b.tif",
    ]
    stems = result_names([(Path("/data", path), None) for path in paths])
    assert len({stem.lower() for stem in stems}) == len(paths) and stems[-1] == "b_deconvolved"
    for seed, path in enumerate(paths[0:3:2]):
        write(Path(path), recorded(seed=seed))
    assert run("deconvolve", "p", "q", *PSF, *FLAGS, "-o", "out") == 0
    assert [row["output"] for row in summary()] == ["p_a_deconvolved.tif", "q_A_deconvolved.tif"]


def test_each_scene_of_a_file_is_an_image():
    pixels = np.stack([recorded(seed=seed) for seed in range(2)])
    write_lsm(Path("wells.lsm"), pixels[:, None, None])
    assert run("deconvolve", "wells.lsm", *PSF, *FLAGS, "-o", "out") == 0
    result = tifffile.imread("out/wells_scene2_deconvolved.tif")
    assert apart(result, restored(pixels[1], **FIXED).image) < 1e-4
    assert (
        run("deconvolve", "wells.lsm", "--settings", "out/wells_scene2_deconvolved_settings.toml", "-o", "b")
        == 0
    )
    assert [row["scene"] for row in summary("b")] == ["1", "2"]


def write_set(pixels):
    """An OME-TIFF with each time point in a file of its own."""
    planes, height, width = pixels.shape[1:]
    parts = "".join(
        f'<TiffData FirstT="{t}" PlaneCount="{planes}">'
        f'<UUID FileName="t{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(len(pixels))
    )
    Path("raw").mkdir(exist_ok=True)
    for t, stack in enumerate(pixels):
        xml = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{t}">'
            '<Image ID="Image:0">'
            f'<Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SizeX="{width}" SizeY="{height}" '
            f'SizeZ="{planes}" SizeC="1" SizeT="{len(pixels)}">{parts}</Pixels></Image></OME>'
        )
        tifffile.imwrite(f"raw/t{t}.ome.tif", stack, description=xml, metadata=None)


def test_a_set_of_files_is_one_image_and_each_of_them_is_an_input(capsys):
    write_set(np.stack([recorded(seed=seed) for seed in range(2)]))
    command = ["deconvolve", *PSF, *FLAGS, "--overwrite"]
    for seed, status in ((1, "done"), (1, "skipped"), (2, "done")):
        write_set(np.stack([recorded(seed=0), recorded(seed=seed)]))
        assert run(*command, "raw", "-o", "out") == 0 and statuses() == {"t0.ome": status}
    assert run(*command, "raw/t0.ome.tif", "-o", "raw/t1.ome.tif") == 1
    assert "would change the input" in capsys.readouterr().err


def test_an_input_is_not_taken_for_the_result_that_shares_its_stem():
    run("deconvolve", "cell.tif", *PSF, *FLAGS, "-o", "cell.ome.tif")
    assert run("deconvolve", ".", *PSF, *FLAGS, "-o", "out") == 0 and statuses() == {"cell": "done"}


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems hold only names that are Unicode.")
def test_names_in_an_old_encoding_cost_no_result():
    image, psf = (Path(name).rename(os.fsdecode(b"\xb5" + name.encode())) for name in ("cell.tif", "psf.tif"))
    assert run("deconvolve", image, "--psf", psf, *FLAGS, "-q", "-o", "out") == 0


def test_results_of_separate_batches_are_not_finished_as_one():
    folder(15, 2000)
    for name in "ab":
        assert run("deconvolve", f"raw/{name}.tif", *PSF, "-o", "out") == 0
    assert run("deconvolve", "raw", *PSF, "-o", "out") == 1 and chosen("a") != chosen("b")
    assert "other settings than those chosen on a.tif" in summary()[1]["message"]
    assert run("deconvolve", "raw", *PSF, "-o", "out", "--overwrite") == 0 and chosen("a") == chosen("b")
    assert statuses() == {"a": "skipped", "b": "done"}


def test_a_second_run_skips_only_what_is_finished_with_the_same_input_and_settings():
    folder(*[200] * 5)
    command = ["deconvolve", "raw", *PSF, *FLAGS, "-o", "out"]
    assert run(*command) == 0
    write(Path("raw/a.tif"), recorded(seed=99))
    Path("out/b_deconvolved.tif").unlink()
    Path("out/c_deconvolved_tau.csv").unlink()
    Path("out/d_deconvolved.tif").write_text("edited")
    assert run(*command, "--threads", 1) == 1
    assert list(statuses().values()) == ["failed", "done", "done", "failed", "skipped"]
    assert Path("out/d_deconvolved.tif").read_text() == "edited"
    assert run(*command, "--overwrite") == 0
    assert list(statuses().values()) == ["done", "skipped", "skipped", "done", "skipped"]
    assert run(*command, "--denoise") == 1 and set(statuses().values()) == {"failed"}
    write(Path("psf.tif"), tifffile.imread("psf.tif") ** 2)
    assert run(*command, "--overwrite") == 0 and set(statuses().values()) == {"done"}


def test_one_choice_is_locked_across_a_batch_unless_each_is_asked_for():
    folder(15, 2000, 1500)
    assert run("deconvolve", "raw", *PSF, "-o", "out") == 0
    assert chosen("a") == chosen("b") == chosen("c") and {row["chosen_on"] for row in summary()} == {"b.tif"}
    again = rltv_fiji.deconvolve(
        "raw/a.tif", "psf.tif", settings=rltv_fiji.deconvolve("raw/b.tif", "psf.tif").settings
    )
    np.testing.assert_array_equal(tifffile.imread("out/a_deconvolved.tif"), again.image)
    locked = chosen("b")
    assert run("deconvolve", "raw", *PSF, "-o", "out", "--choose", "each", "--overwrite") == 0
    assert chosen("a") != chosen("b") == locked


def test_a_batch_that_was_stopped_keeps_its_lock_when_files_are_added(monkeypatch):
    folder(2000, 2000)
    restore_file = batch_run.restore_file

    def stop_at_b(entry, *arguments):
        if entry.image.name == "b":
            raise KeyboardInterrupt
        return restore_file(entry, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(batch_run, "restore_file", stop_at_b)
        assert run("deconvolve", "raw", *PSF, "-o", "out", "--threads", 1) == 130
    assert statuses() == {"a": "done", "b": "not run"}
    for name in "cde":
        write(Path(f"raw/{name}.tif"), recorded(photons=9000))
    assert run("deconvolve", "raw", *PSF, "-o", "out") == 0
    assert chosen("a") == chosen("b") == chosen("e") and statuses()["a"] == "skipped"


def test_each_channel_is_chosen_on_a_file_where_it_shows():
    for name, levels in {"a": (300, 300), "b": (300, 0)}.items():
        write(Path(f"raw/{name}.tif"), np.stack([recorded(photons=level) for level in levels], 1), "ZCYX")
    assert run("deconvolve", "raw", *PSF, "-o", "out") == 0
    assert summary()[0]["chosen_on"] == "b.tif; a.tif" and len(set(chosen("b")["iterations"])) == 1


def test_files_of_other_optics_get_a_choice_of_their_own_and_models_are_made_once(monkeypatch, capsys):
    Path("raw").mkdir()
    for name, tracks in {"a": [GREEN], "b": [GREEN], "c": [GREEN], "d": [RED], "e": [GREEN, RED]}.items():
        write_lsm(Path(f"raw/{name}.lsm"), np.tile(recorded(), (1, len(tracks), 1, 1, 1)), tracks=tracks)
    made, psfs_for = [], stacks.psfs_for
    monkeypatch.setattr(stacks, "psfs_for", lambda *arguments: made.append(1) or psfs_for(*arguments))
    assert run("deconvolve", "raw", *FLAGS, "-o", "out") == 0
    assert [row["chosen_on"] for row in summary()] == ["b.lsm"] * 3 + ["d.lsm", "e.lsm"]
    assert len(made) == 3 and "they form 3 groups" in capsys.readouterr().err


def test_a_name_stays_text_in_the_summary():
    write(Path("raw/=1+1.tif"), recorded())
    batch = rltv_fiji.deconvolve_files("raw", "psf.tif", **FIXED)
    assert (batch.failures, batch.outputs) == (0, [Path("raw/deconvolved/=1+1_deconvolved.tif").absolute()])
    assert [summary("raw/deconvolved")[0][column][:2] for column in ("output", "chosen_on")] == ["'="] * 2
