"""The menu and its dialogs in a real ImageJ, on both routes."""

import subprocess
import sys
from itertools import combinations
from pathlib import Path

import jpype
import numpy as np
import pytest
import tifffile

import rltv_fiji
from rltv_fiji.commands.table import COMMANDS
from tests.conftest import ROOT
from tests.fiji.conftest import FIXED, FIXED_OPTIONS, VOXEL, blurred_points, only, restored, save_stack
from tests.fiji.desk import pixels, until
from tests.fiji.hosting import in_imagej
from tests.io.lsm_builder import GREEN, TRANSMITTED, write_lsm

TITLE = "RL-TV Deconvolve"
FIELDS = {"method": "rltv", "lambda": "0.01", "iterations": "5"}


def open_dialog(desk, title=TITLE):
    desk.pick(title)
    return desk.dialog(title)


def run_dialog(desk, dialog, title=TITLE):
    dialog.press("OK")
    desk.finish(title)
    return desk.current


@in_imagej
def test_the_dialog_runs_is_recorded_replays_and_remembers(desk, files):
    desk.open(files / "psf.tif").setTitle('my "PSF" ]µ\\')
    desk.open(files / "cell.tif")
    lines = desk.record()
    dialog = open_dialog(desk).fill({"psf:0": 'my "PSF" ]µ\\'} | FIELDS)
    until(lambda: not dialog.field("na").isEnabled(), "the optics to be greyed out")
    dialog.press("More options...")
    desk.dialog(f"{TITLE}: more options").fill({"max_iterations": "40", "classic": True}).press("OK")
    dialog = desk.dialog(TITLE)
    assert "classic" in dialog.words
    expected = restored(blurred_points(), classic=True)
    np.testing.assert_array_equal(pixels(run_dialog(desk, dialog)), expected)
    assert {"cell_deconvolved", "cell_iterates", "cell_tau_plot"} < set(desk.titles)

    *selections, line = lines()
    assert set(selections) <= {'selectImage("cell.tif");', 'selectImage("my "PSF" ]µ\\");'}
    desk.macro(f'selectImage("cell.tif"); {line}')
    assert desk.current.getTitle() == "cell_deconvolved-1"
    np.testing.assert_array_equal(pixels(desk.current), expected)

    desk.macro('selectImage("cell.tif");')
    dialog = open_dialog(desk)
    assert (dialog["psf:0"], dialog["lambda"]) == ('my "PSF" ]µ\\', "0.01")
    dialog.press("Defaults")
    dialog = desk.dialog(TITLE)
    assert (dialog["method"], dialog["lambda"]) == ("auto", "")
    dialog.press("Cancel")
    desk.finish(TITLE)
    assert sum("RL-TV" in line for line in lines()) == 1


@in_imagej
def test_the_optics_come_filled_in_with_their_sources_and_can_be_corrected(desk, files):
    path = files / "cell.lsm"
    write_lsm(
        path, np.array([[blurred_points(), blurred_points(seed=1)]]), VOXEL, tracks=[GREEN, TRANSMITTED]
    )
    lines = desk.record()
    desk.pick("RL-TV Open LSM/TIFF")
    desk.choose_file(path)
    desk.finish("RL-TV Open LSM/TIFF")
    dialog = open_dialog(desk)
    assert (dialog["microscope"], dialog["na"], dialog["voxel_size"]) == (
        "confocal",
        "1.4",
        "0.2, 0.08, 0.08",
    )
    assert "LSM" in dialog.words
    result = run_dialog(desk, dialog.fill(FIELDS | {"na": "1.3"}))
    expected = rltv_fiji.deconvolve(path, na=1.3, **FIXED).images["deconvolved"].pixels[0]
    np.testing.assert_array_equal(pixels(result), expected.swapaxes(0, 1))
    assert lines()[0].startswith('run("RL-TV Open LSM/TIFF", "path=')
    assert "na=1.3" in lines()[-1]
    assert "emission" not in lines()[-1]  # so that the line suits the next file too

    desk.macro('selectImage("cell.lsm");')
    dialog = open_dialog(desk)
    assert dialog["na"] == "1.4"  # a file's own value wins over a remembered one
    dialog.press("Cancel")
    desk.finish(TITLE)


@in_imagej
def test_a_mistake_is_explained_and_the_dialog_comes_back_as_it_was(desk, files):
    desk.open(save_stack(files / "frames.tif", blurred_points(), "TYX"))
    dialog = open_dialog(desk).fill(FIELDS | {"lambda": "0,01"})
    dialog.press("File...")
    desk.choose_file(files / "psf.tif")
    desk.dialog(TITLE).press("OK")
    assert "write 0.01" in desk.dismiss()
    dialog = desk.dialog(TITLE)
    assert (dialog["psf:0"], dialog["iterations"]) == ("psf.tif (file)", "5")
    dialog.fill({"lambda": "0.01"}).press("OK")
    assert "z slices" in desk.dismiss()
    dialog = desk.dialog(TITLE).fill({"axes": "z slices", "voxel_size": "0.2, 0.08, 0.08"})
    np.testing.assert_array_equal(pixels(run_dialog(desk, dialog)), restored(blurred_points()))


@in_imagej
def test_preview_restores_the_selection_and_leaves_nothing_behind(desk, files):
    desk.open(files / "psf.tif")
    cell = desk.open(files / "cell.tif")
    dialog = open_dialog(desk).fill({"psf:0": "psf.tif"} | FIELDS)
    cell.setRoi(4, 6, 24, 20)  # the dialog does not block ImageJ
    dialog.press("Preview", closes=False)
    preview, part = desk.image("RL-TV Preview: before | after"), blurred_points()[:, 6:26, 4:28]
    np.testing.assert_array_equal(pixels(preview)[..., -24:], restored(part))
    assert np.corrcoef(pixels(preview)[..., :24].ravel(), part.ravel())[0, 1] == pytest.approx(1)
    until(
        lambda: preview.getCanvas() is not None and preview.getCanvas().getMagnification() > 4,
        "it to be enlarged",
    )
    dialog.press("Cancel")
    desk.finish(TITLE)
    assert desk.titles == ["psf.tif", "cell.tif"]


@only("in-process")
@in_imagej
def test_saved_settings_give_the_automatic_result_again(desk, files):
    desk.open(files / "psf.tif")
    desk.open(files / "cell.tif")
    first = pixels(run_dialog(desk, open_dialog(desk).fill({"psf:0": "psf.tif"})))
    np.testing.assert_array_equal(first, rltv_fiji.deconvolve(files / "cell.tif", files / "psf.tif").image)
    desk.pick("RL-TV Save Settings")
    desk.choose_file(files / "chosen.toml")
    desk.finish("RL-TV Save Settings")
    desk.macro('selectImage("cell.tif");')
    open_dialog(desk).press("Load settings...")
    desk.choose_file(files / "chosen.toml")
    dialog = desk.dialog(TITLE)
    assert dialog["iterations"].isdigit()
    assert dialog["psf:0"] == "psf.tif (file)"
    assert dialog.field("psf:0").getItemCount() == 5  # with the model, three windows and no plot
    np.testing.assert_array_equal(pixels(run_dialog(desk, dialog)), first)


@in_imagej
def test_all_that_the_recorder_holds_replays_though_other_commands_ran_meanwhile(desk, files):
    desk.open(files / "cell.tif")
    lines = desk.record()
    dialog = open_dialog(desk).fill(FIELDS)
    dialog.press("File...")
    desk.choose_file(files / "psf.tif")
    dialog = desk.dialog(TITLE)
    desk.ij.doCommand("Duplicate...")
    desk.dismiss()
    desk.image("cell-1.tif")
    desk.finish("Duplicate...")
    dialog.press("Preview", closes=False)
    desk.image("RL-TV Preview: before | after")
    run_dialog(desk, dialog)
    recorded = "\n".join(lines())
    desk.clear()
    desk.open(files / "cell.tif")
    desk.macro(recorded)
    assert desk.current.getTitle() == "cell_deconvolved"
    np.testing.assert_array_equal(pixels(desk.current), restored(blurred_points()))


@in_imagej
def test_warnings_get_a_window_and_results_hide_neither_the_input_nor_each_other(desk, files):
    desk.open(files / "psf.tif").getProcessor().add(1e-9)  # so that no file holds this PSF
    cell = desk.open(save_stack(files / "bright.tif", np.minimum(blurred_points(), 255).astype(np.uint8)))
    result = run_dialog(desk, open_dialog(desk).fill({"psf:0": "psf.tif"} | FIELDS))
    assert "saturated" in str(desk.table("bright_warnings").getRowAsString(0))
    frames = [cell, result, desk.image("bright_tau_plot")]
    frames = [image.getWindow() for image in frames] + [desk.manager.getWindow("bright_tau")]
    assert not any(a.getBounds().intersects(b.getBounds()) for a, b in combinations(frames, 2))
    desk.pick("RL-TV Save Settings")
    desk.choose_file(files / "chosen.toml")
    assert "by its window, 'psf.tif'" in desk.dismiss()
    desk.finish("RL-TV Save Settings")


@in_imagej
def test_the_toolbar_buttons_open_the_dialogs(desk, files):
    desk.open(files / "cell.tif")
    installer = jpype.JClass("ij.plugin.MacroInstaller")()
    installer.installFile(str(ROOT / "fiji-scripts" / "RL-TV_Tools.ijm"))
    installer.runMacroTool("RL-TV Deconvolve Action Tool")
    desk.dialog(TITLE).press("Cancel")
    desk.finish(TITLE)


@in_imagej
def test_open_offers_the_scenes_of_a_file(desk, data):
    title = "RL-TV Open LSM/TIFF"
    desk.pick(title)
    desk.choose_file(data / "formats" / "particles_xzy.lif")
    dialog = desk.dialog(title)
    assert dialog.field("scene").getItemCount() == 3
    dialog.field("scene").select(2)
    assert run_dialog(desk, dialog, title).getTitle() == "particles_xzy.lif scene 3"


@only("in-process")
@in_imagej
def test_every_command_has_a_dialog_with_its_options(desk, files):
    desk.open(files / "cell.tif")
    for command in COMMANDS.values():
        dialog = open_dialog(desk, command.title)
        wanted = {option.name for option in command.settings.options() if not option.advanced}
        assert all(dialog.field(name) for name in wanted - {"scene"})  # a window is one scene
        dialog.press("Cancel")
        desk.finish(command.title)


@in_imagej
def test_batch_takes_a_folder_in_and_a_folder_out(desk, files):
    (files / "in").mkdir()
    for seed in range(2):
        save_stack(files / "in" / f"cell {seed}.tif", blurred_points(seed=seed))
    paths = {"sources": str(files / "in"), "psf": str(files / "psf.tif"), "output": str(files / "out")}
    dialog = open_dialog(desk, "RL-TV Batch")
    assert [dialog.buttons_beside(name) for name in paths] == [
        ["File...", "Folder..."], ["File..."], ["File...", "Folder..."]
    ]  # fmt: skip
    assert dialog.words.count("empty: automatic") == 2  # Lambda and Iterations
    dialog.press("Folder...", closes=False)
    desk.choose_file(files / "in")
    until(lambda: Path(dialog["sources"]) == files / "in", "the folder in its field")
    run_dialog(desk, dialog.fill(FIELDS | paths), "RL-TV Batch")
    rltv_fiji.deconvolve_files(sources=files / "in", psf=files / "psf.tif", output=files / "python", **FIXED)
    for name in ("cell 0_deconvolved.tif", "cell 1_deconvolved.tif"):
        np.testing.assert_array_equal(
            *(tifffile.imread(files / folder / name) for folder in ("out", "python"))
        )
    summary = desk.table("summary")
    assert [summary.getStringValue("status", row) for row in range(summary.size())] == ["done"] * 2
    assert "NaN" not in str(summary.getRowAsString(0))

    (files / "in" / "broken.tif").write_text("no image")
    options = " ".join(f"{name}=[{Path(path).as_posix()}]" for name, path in paths.items())
    said = desk.macro_error(f'run("RL-TV Batch", "{options} {FIXED_OPTIONS}");')
    assert "1 of 3 images failed" in said
    assert "broken.tif" in said


def valley_between_the_close_lines(stack):
    """As a share of the lower peak."""
    profile = stack[8:13].mean(axis=(0, 1))
    return profile[73:81].min() / min(profile[66:75].max(), profile[79:88].max())


@only("installed")
@in_imagej
def test_two_close_lines_come_apart_with_the_numbers_of_the_command_line(desk, data, tmp_path):
    image, psf = data / "stacks" / "lines_confocal_lowcount.tif", data / "psf" / "confocal_measured.tif"
    command = [
        sys.executable,
        "-m",
        "rltv_fiji",
        "deconvolve",
        image,
        "--psf",
        psf,
        "-o",
        tmp_path / "cli.tif",
    ]
    subprocess.run(command, check=True, capture_output=True)
    desk.open(image)
    open_dialog(desk).press("File...")
    desk.choose_file(psf)
    before, after = tifffile.imread(image), pixels(run_dialog(desk, desk.dialog(TITLE)))
    np.testing.assert_array_equal(after, tifffile.imread(tmp_path / "cli.tif"))
    assert after.sum() == pytest.approx(before.sum(), rel=0.05)
    assert valley_between_the_close_lines(before) > 0.8
    assert valley_between_the_close_lines(after) < 0.6
