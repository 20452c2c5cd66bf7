"""`run(...)` in a real ImageJ, on both routes."""

import json
import os
import threading
import time

import jpype
import numpy as np
import psutil
import pytest
import tifffile

import rltv_fiji
from rltv_fiji.commands.table import COMMANDS
from rltv_fiji.fiji.convert.spill import spill_folder
from rltv_fiji.io.read import read_volume
from rltv_fiji.io.write import write_volume
from rltv_fiji.settings.files import ReadOptions
from rltv_fiji.volume import Volume
from tests.fiji.conftest import (
    FIXED,
    FIXED_OPTIONS,
    VOXEL,
    blurred_points,
    gaussian_psf,
    only,
    restored,
    save_stack,
)
from tests.fiji.desk import pixels, until
from tests.fiji.hosting import in_imagej
from tests.io.lsm_builder import GREEN, TRANSMITTED, write_lsm


def run_line(files, options=FIXED_OPTIONS):
    return f'run("RL-TV Deconvolve", "psf=[{(files / "psf.tif").as_posix()}] {options}");'


def colour_of(image, channel):
    lut = image.getChannelLut(channel)
    return lut.getRed(jpype.JInt(255)), lut.getGreen(jpype.JInt(255)), lut.getBlue(jpype.JInt(255))


def voxel_of(image):
    calibration = image.getCalibration()
    return calibration.pixelDepth, calibration.pixelHeight, calibration.pixelWidth


@in_imagej
def test_the_menu_has_every_command_of_the_table(desk):
    titles = [str(item.getLabel()) for item in desk.menu_items()]
    assert {command.title for command in COMMANDS.values()} < set(titles)
    assert len(titles) == len(set(titles))


@in_imagej
def test_in_batch_mode_each_run_blocks_and_leaves_its_result_current(desk, files):
    stacks = [blurred_points(seed=seed) for seed in range(3)]
    for number, stack in enumerate(stacks):
        save_stack(files / f"cell no. {number}.tif", stack)
    desk.macro(
        f"""setBatchMode(true);
        for (i = 0; i < 3; i++) {{
            open(getArgument() + "/cell no. " + i + ".tif");
            {run_line(files)}
            saveAs("Tiff", getArgument() + "/out " + i + ".tif");
            close("*");
        }}""",
        str(files),
    )
    assert desk.titles == []
    for number, stack in enumerate(stacks):
        np.testing.assert_array_equal(tifffile.imread(files / f"out {number}.tif"), restored(stack))


@in_imagej
def test_the_input_its_selection_and_the_results_table_stay_untouched(desk, files):
    cell = desk.open(files / "cell.tif")
    desk.open(files / "psf.tif").setTitle('PSF "a" [µ]')
    desk.macro(f"""selectImage("cell.tif"); setSlice(4); run("Fire"); makeOval(3, 4, 10, 12); run("Measure");
        psf = 'PSF "a" [µ]';
        run("RL-TV Deconvolve", "psf=&psf {FIXED_OPTIONS}");""")
    result = desk.current
    assert result.getTitle() == "cell_deconvolved"
    np.testing.assert_array_equal(pixels(result), restored(blurred_points()))
    assert voxel_of(result) == pytest.approx(VOXEL)
    assert bytes(result.getLuts()[0].getBytes()) == bytes(cell.getLuts()[0].getBytes())
    np.testing.assert_array_equal(pixels(cell), blurred_points())
    assert (cell.getRoi().getTypeAsString(), cell.getRoi().getBounds().width) == ("Oval", 10)
    assert (cell.getCurrentSlice(), cell.changes, cell.isLocked()) == (4, False, False)
    assert desk.table("Results").size() == 1


@in_imagej
def test_iterates_tau_and_picking_another_iterate(desk, files):
    desk.open(files / "cell.tif")
    desk.macro(run_line(files))
    expected = rltv_fiji.deconvolve(files / "cell.tif", files / "psf.tif", **FIXED)
    taus = expected.history["tau"]
    np.testing.assert_allclose(
        desk.table("cell_tau").getColumnAsDoubles(desk.table("cell_tau").getColumnIndex("tau")), taus
    )
    plot = desk.image("cell_tau_plot").getWindow().getPlot()
    np.testing.assert_allclose(plot.getYValues(), taus, rtol=1e-6)
    assert list(map(list, plot.getDataObjectArrays(1)[:2])) == [[5], [pytest.approx(taus[-1])]]  # the stop
    assert plot.getFlags() & plot.Y_LOG_NUMBERS
    iterates = desk.image("cell_iterates")
    assert (iterates.getNSlices(), iterates.getNFrames()) == (10, 5)
    label = str(iterates.getStack().getSliceLabel(iterates.getStackIndex(1, 1, 3)))
    assert "3" in label
    assert float(label.split()[-1]) == pytest.approx(taus[2], rel=0.05)
    desk.macro(f"""selectImage("cell_iterates"); Stack.setFrame(3); run("RL-TV Use Iterate");
        run("RL-TV Save Settings", "path=[{files.as_posix()}/third.toml]");
        selectImage("cell.tif");
        run("RL-TV Deconvolve", "settings=[{files.as_posix()}/third.toml] keep=0");""")
    desk.macro(f"""selectImage("cell_iteration_3");
        run("RL-TV Save Settings", "path=[{files.as_posix()}/third.toml]");""")  # the same again is no loss
    assert "overwrite" in desk.macro_error(f"""selectImage("cell_deconvolved");
        run("RL-TV Save Settings", "path=[{files.as_posix()}/third.toml]");""")
    third = restored(blurred_points(), iterations=3)
    np.testing.assert_array_equal(pixels(desk.image("cell_iteration_3")), third)
    np.testing.assert_array_equal(pixels(desk.image("cell_deconvolved-1")), third)
    assert desk.table("cell_tau").size() == 5  # the second run has a table of its own
    assert "cell_iterates-1" not in desk.titles


@only("in-process")
@in_imagej
def test_an_iterate_carries_the_count_of_each_channel_whatever_its_label_says(desk, files):
    stacks = np.stack([blurred_points(seed=seed) for seed in range(3)], 1)
    desk.open(save_stack(files / "three.tif", stacks, "ZCYX"))
    desk.macro(run_line(files, "method=rl channels=1,3 iterations=2,9,4 keep_every=1"))
    iterates = desk.image("three_iterates")
    iterates.setProperty("Info", str(iterates.getInfoProperty()).replace('"iteration ', '"step '))
    desk.macro('selectImage("three_iterates"); run("RL-TV Use Iterate", "frame=3");')
    assert desk.current.getTitle() == "three_iteration_3"
    assert json.loads(str(desk.current.getStringProperty("rltv_fiji_settings")))["iterations"] == [2, 0, 3]


@in_imagej
def test_every_pixel_type_and_virtual_stacks(desk, files):
    stack = blurred_points()
    small = np.minimum(stack, 255).astype(np.uint8)
    signed = stack.astype(np.int16) - 3
    for name, array in {"8": small, "32": stack / np.float32(7), "signed": signed, "virtual": stack}.items():
        path = save_stack(files / f"{name}.tif", array)
        (desk.ij.openVirtual if name == "virtual" else desk.ij.openImage)(str(path)).show()
        desk.macro(f'selectImage("{name}.tif");' + run_line(files, f"{FIXED_OPTIONS} keep=0"))
        np.testing.assert_array_equal(pixels(desk.current), restored(array), name)
        assert not desk.current.getCalibration().calibrated()


@in_imagej
def test_rgb_becomes_three_channels(desk, files):
    colours = [np.minimum(blurred_points(seed=seed), 255).astype(np.uint8) for seed in range(3)]
    desk.open(save_stack(files / "rgb.tif", np.stack(colours, -1), "ZYXS"))
    assert desk.current.getBitDepth() == 24
    desk.macro(run_line(files, f"{FIXED_OPTIONS} keep=0"))
    np.testing.assert_array_equal(pixels(desk.current), np.stack([restored(c) for c in colours], 1))


@in_imagej
def test_a_hyperstack_keeps_its_channels_times_units_and_colours(desk, files):
    stacks = np.array([[blurred_points(seed=2 * t + c) for c in range(2)] for t in range(2)])
    nanometres = tuple(1000 * step for step in VOXEL)
    save_stack(files / "time.tif", stacks.swapaxes(1, 2), "TZCYX", nanometres, unit="nm", finterval=2.5)
    save_stack(files / "wide.tif", gaussian_psf(1.6))
    desk.open(files / "time.tif")
    desk.macro(f"""Stack.setDisplayMode("composite"); Stack.setChannel(2); run("Magenta");
        {run_line(files, f"psf=[{files.as_posix()}/wide.tif] {FIXED_OPTIONS}")}""")
    result = desk.current
    expected = restored(stacks, [gaussian_psf(), gaussian_psf(1.6)], axes="TCZYX")
    np.testing.assert_array_equal(pixels(result), expected.swapaxes(1, 2))
    assert voxel_of(result) == pytest.approx(nanometres)
    assert (result.getCalibration().getUnit(), result.getCalibration().frameInterval) == ("nm", 2.5)
    assert (result.getMode(), colour_of(result, 2)) == (1, (255, 0, 255))


@only("in-process")
@in_imagej
def test_what_imagej_only_assumes_is_not_used(desk, files):
    desk.open(save_stack(files / "frames.tif", blurred_points(), "TYX"))
    assert "axes=ZYX" in desk.macro_error(run_line(files))
    desk.macro(run_line(files, f"{FIXED_OPTIONS} axes=ZYX keep=0"))
    np.testing.assert_array_equal(pixels(desk.current), restored(blurred_points()))
    assert desk.current.getNSlices() == 10
    desk.macro('selectImage("frames.tif");' + run_line(files, f"{FIXED_OPTIONS} axes=ZC2YX keep=0"))
    np.testing.assert_array_equal(
        pixels(desk.current), restored(blurred_points().reshape(5, 2, 32, 40), axes="ZCYX")
    )
    # With no z step in the file, ImageJ shows 1 µm.
    tifffile.imwrite(files / "psf.tif", gaussian_psf())
    metadata = {"axes": "ZYX", "unit": "micron"}
    tifffile.imwrite(
        files / "flat.tif", blurred_points(), imagej=True, resolution=(10, 10), metadata=metadata
    )
    desk.open(files / "flat.tif")
    assert "voxel" in desk.macro_error(run_line(files))
    opened = f'run("RL-TV Open LSM/TIFF", "path=[{files.as_posix()}/flat.tif]");'
    assert "voxel" in desk.macro_error(opened + run_line(files))


@in_imagej
def test_a_utf8_macro_file_finds_its_paths_though_imagej_reads_it_as_latin1(desk, files):
    line = f'run("RL-TV Open LSM/TIFF", "path=[{files.as_posix()}/cell.tif]");'
    (files / "recorded.ijm").write_text(line, encoding="utf-8")
    desk.macro("runMacro(getArgument());", str(files / "recorded.ijm"))
    assert desk.titles == ["cell.tif"]


@in_imagej
def test_an_error_is_a_sentence_and_stops_the_macro(desk, files):
    assert "No image is open" in desk.macro_error(run_line(files))
    desk.open(files / "cell.tif")
    assert "did you mean 'lambda'" in desk.macro_error(run_line(files, "lamda=0.1"))
    assert "neither the title" in desk.macro_error('run("RL-TV Deconvolve", "psf=nowhere");')
    assert "emission_nm" in desk.macro_error('run("RL-TV Deconvolve");')
    assert desk.titles == ["cell.tif"]


@in_imagej
def test_a_full_heap_is_explained(desk, files):
    """A single plane is larger than the heap, so that even a virtual stack does not help."""
    tifffile.imwrite(files / "huge.tif", shape=(11_000, 11_000), dtype=np.float32)
    opened = f'run("RL-TV Open LSM/TIFF", "path=[{files.as_posix()}/huge.tif]");'
    assert "ImageJ's memory is full" in desk.macro_error(opened)
    (virtual_stack,) = spill_folder().iterdir()
    virtual_stack.unlink()  # later tests share this folder


def start_long_job(desk, files):
    desk.open(save_stack(files / "long.tif", blurred_points((16, 96, 96))))
    desk.start_macro(run_line(files, "method=rltv lambda=0.01 iterations=100000"))
    main = desk.ij.getInstance()
    status, shows = (
        main.getClass().getDeclaredField("statusLine"),
        main.getProgressBar().getClass().getDeclaredField("showBar"),
    )
    status.setAccessible(True)
    shows.setAccessible(True)
    until(lambda: "teration" in str(status.get(main).getText()), "progress")
    until(lambda: bool(shows.getBoolean(main.getProgressBar())), "the progress bar")


@in_imagej
def test_escape_cancels_and_imagej_stays_responsive(desk, files):
    start_long_job(desk, files)
    jpype.JClass("java.awt.EventQueue").invokeAndWait(lambda: None)
    desk.press_escape()
    assert not desk.finish_macro()
    assert (desk.titles, desk.dialogs()) == (["long.tif"], [])
    until(
        lambda: not psutil.Process().children() and "rltv-job" not in str(threading.enumerate()),
        "the work to end",
    )


@only("installed")
@in_imagej
def test_a_python_that_dies_gets_a_message(desk, files):
    start_long_job(desk, files)
    for child in psutil.Process().children(recursive=True):
        child.kill()
    assert "stopped before it had finished" in desk.dismiss()
    assert not desk.finish_macro()
    assert not desk.current.isLocked()


@in_imagej
def test_iterates_too_large_for_the_heap_are_a_virtual_stack_that_is_cleaned_up(desk, files):
    stack = blurred_points((16, 256, 256))
    desk.open(save_stack(files / "large.tif", stack))
    desk.macro(run_line(files, "method=rl iterations=32 keep_every=1"))
    iterates = desk.image("large_iterates")
    assert iterates.getStack().isVirtual()
    assert (iterates.getNSlices(), iterates.getNFrames()) == (16, 32)
    assert "32" in str(iterates.getStack().getSliceLabel(512))
    (path,) = spill_folder().iterdir()
    os.utime(path, (time.time() - 100,) * 2)
    desk.macro(
        'selectImage("large_iterates"); run("RL-TV Use Iterate", "frame=32"); run("RL-TV Image Info");'
    )
    np.testing.assert_array_equal(
        pixels(desk.image("large_iteration_32")), pixels(desk.image("large_deconvolved"))
    )
    assert path.exists()
    desk.macro('close("large_iterates"); selectImage("large.tif"); run("RL-TV Image Info");')
    assert not path.exists()


@in_imagej
def test_optics_follow_their_channels_from_open_to_deconvolve(desk, files):
    path = files / "cell.lsm"
    write_lsm(
        path, np.array([[blurred_points(), blurred_points(seed=1)]]), VOXEL, tracks=[GREEN, TRANSMITTED]
    )
    expected = rltv_fiji.deconvolve(path, **FIXED)
    expected = expected.images["deconvolved"].pixels[0]
    deconvolve = f'run("RL-TV Deconvolve", "{FIXED_OPTIONS} keep=0");'
    desk.macro(f'run("RL-TV Open LSM/TIFF", "path=[{path.as_posix()}]");' + deconvolve)
    opened = desk.image("cell.lsm")
    assert voxel_of(opened) == pytest.approx(VOXEL)
    assert colour_of(opened, 2) == (255, 255, 255)  # transmitted light, for which the file has no colour
    assert read_volume(path).channels[0].name in str(opened.getStack().getSliceLabel(1))
    np.testing.assert_array_equal(pixels(desk.current), expected.swapaxes(0, 1))
    np.testing.assert_array_equal(pixels(desk.current)[:, 1], blurred_points(seed=1))
    desk.macro(
        'selectImage("cell.lsm"); run("Duplicate...", "duplicate");'
        + 'run("Arrange Channels...", "new=21");'
        + deconvolve
    )
    np.testing.assert_array_equal(pixels(desk.current), expected[::-1].swapaxes(0, 1))
    desk.macro('selectImage("cell.lsm"); run("Split Channels"); selectImage("C1-cell.lsm");' + deconvolve)
    np.testing.assert_array_equal(pixels(desk.current), expected[0])


@in_imagej
def test_optics_are_recovered_from_the_file_of_a_window_opened_another_way(desk, files):
    write_lsm(files / "cell.lsm", blurred_points()[None, None], VOXEL)
    image = desk.open(files / "cell.tif")
    image.getOriginalFileInfo().fileName = "cell.lsm"  # as Bio-Formats leaves it
    desk.macro(f'run("RL-TV Deconvolve", "{FIXED_OPTIONS} keep=0");')
    np.testing.assert_array_equal(
        pixels(desk.current), rltv_fiji.deconvolve(files / "cell.lsm", **FIXED).image.squeeze()
    )


@in_imagej
def test_open_shows_real_files_as_the_reader_sees_them(desk, data):
    names = {
        "lsm/neuron_3ch_8bit.lsm": None, "formats/spindle_t3z5c2.czi": None,
        "formats/particles_t3z10c2.nd2": None,
        "formats/particles_xzy.lif": 1,
        "formats/scanimage_bigtiff_int16.tif": None,
    }  # fmt: skip
    for name, scene in names.items():
        volume = read_volume(data / name, ReadOptions(scene=scene))
        options = f"path=[{(data / name).as_posix()}]" + (f" scene={scene}" if scene else "")
        desk.macro(f'run("RL-TV Open LSM/TIFF", "{options}");')
        image = desk.current
        np.testing.assert_array_equal(pixels(image), volume.pixels[:].swapaxes(1, 2).squeeze(), name)
        assert voxel_of(image) == pytest.approx([step or 1 for step in volume.voxel_size_um])
        if colour := volume.channels[0].color:
            assert colour_of(image, 1) == colour


@in_imagej
def test_imagej_sees_the_axes_and_calibration_that_we_write(desk, tmp_path):
    stack = np.arange(57 * 16 * 16, dtype=np.float32).reshape(57, 16, 16)
    write_volume(Volume.from_array(stack, voxel_size_um=(0.3, 0.11, 0.07)), tmp_path / "out.tif")
    image = desk.open(tmp_path / "out.tif")
    assert (image.getNChannels(), image.getNSlices(), image.getNFrames()) == (1, 57, 1)
    assert voxel_of(image) == pytest.approx((0.3, 0.11, 0.07))
    assert image.getCalibration().getUnit() in ("micron", "µm")
    np.testing.assert_array_equal(pixels(image), stack)


@in_imagej
def test_the_other_commands_of_the_table_run(desk, files):
    optics = "microscope=widefield na=1.2 immersion_index=1.33 emission_nm=520 "
    optics += "voxel_size=[0.3 0.1 0.1] size=9,15,15"
    desk.macro(f'run("RL-TV Model PSF", "{optics}"); rename("model"); run("RL-TV Measure PSF");')
    assert desk.current.getTitle() == "model"  # not one of the figures
    assert pixels(desk.current).shape == (9, 15, 15)
    until(lambda: desk.slider(desk.current) == desk.current.getZ() == 5, "the slider at the middle slice")
    assert desk.image("model_projections").getBitDepth() == 24
    desk.open(files / "cell.tif")
    desk.macro("""run("RL-TV Denoise"); rename("denoised");
        selectImage("cell.tif"); run("RL-TV Compare", "restored=denoised");
        selectImage("cell.tif"); run("RL-TV Sweep", "psf=model lambda=[0.001, 0.01] iterations=3");
        run("RL-TV Use Iterate", "frame=1");""")
    np.testing.assert_array_equal(pixels(desk.image("denoised")), rltv_fiji.denoise(files / "cell.tif").image)
    assert pixels(desk.current).shape == (10, 32, 40)


@in_imagej
def test_output_saves_the_result_and_replaces_nothing_unasked(desk, files):
    desk.macro(f'run("RL-TV Open LSM/TIFF", "path=[{files.as_posix()}/cell.tif]");')
    saved = 'selectImage("cell.tif");' + run_line(
        files, f"{FIXED_OPTIONS} output=[{files.as_posix()}/out.tif]"
    )
    desk.macro(saved)
    np.testing.assert_array_equal(tifffile.imread(files / "out.tif"), pixels(desk.current))
    assert desk.titles == ["cell.tif", "cell_deconvolved"]
    assert "overwrite" in desk.macro_error(saved)
    assert "input" in desk.macro_error(saved.replace("out.tif]", "cell.tif] overwrite"))
