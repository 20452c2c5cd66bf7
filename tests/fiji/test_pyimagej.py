"""The Python side: with a gateway from the user's own `imagej.init`, and with plain ImageJ and no window."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import xarray

import rltv_fiji
import rltv_fiji.fiji
from rltv_fiji.errors import InputError
from tests.conftest import ROOT
from tests.fiji.conftest import (
    FIXED,
    FIXED_OPTIONS,
    VOXEL,
    blurred_points,
    gaussian_psf,
    private_home,
    restored,
    save_stack,
)
from tests.fiji.desk import pixels
from tests.fiji.hosting import in_imagej


def labelled(stack):
    coordinates = {
        name: step * np.arange(size) for name, step, size in zip("zyx", VOXEL, stack.shape, strict=True)
    }
    return xarray.DataArray(stack, coordinates, tuple("zyx"), name="cell", attrs={"sample": "control"})


def test_an_xarray_comes_back_with_its_axes_in_their_order():
    channels = [labelled(blurred_points(seed=seed)) for seed in range(2)]
    image = xarray.concat(channels, "ch").transpose("y", "z", "x", "ch")
    result, outcome = rltv_fiji.fiji.deconvolve(image, labelled(gaussian_psf()), full_output=True, **FIXED)
    assert (result.dims, result.attrs, result.dtype) == (image.dims, image.attrs, np.float32)
    np.testing.assert_array_equal(result.coords["z"], image.coords["z"])
    np.testing.assert_array_equal(result.isel(ch=1).transpose(*"zyx"), restored(blurred_points(seed=1)))
    assert len(outcome.history) == 10


def test_it_takes_settings_progress_and_frames_as_the_plain_function_does():
    series = labelled(blurred_points()).expand_dims(t=[0, 30, 60])
    fractions = []
    result = rltv_fiji.fiji.deconvolve(
        series, gaussian_psf(), settings=FIXED, frames=[3, 1], progress=lambda done, _: fractions.append(done)
    )
    assert (list(result.t), fractions[-1]) == ([0, 60], pytest.approx(1))
    np.testing.assert_array_equal(result[1], restored(blurred_points()))


def test_register_names_a_gateway_that_did_not_start():
    with pytest.raises(InputError, match="not False"):
        rltv_fiji.fiji.register(False)


def test_an_xarray_that_does_not_say_enough_is_refused():
    image = labelled(blurred_points())
    for unclear, message in [
        (image.rename(z="dim_0"), "dim_0"),
        (image.assign_coords(z=np.arange(10.0) ** 2), "evenly"),
        (image.assign_coords({name: np.arange(size) for name, size in image.sizes.items()}), "voxel"),
        (image.to_numpy(), "ImagePlus"),
        (None, "cannot open"),
    ]:
        with pytest.raises(InputError, match=message):
            rltv_fiji.fiji.deconvolve(unclear, gaussian_psf(), **FIXED)


@in_imagej
def test_an_image_with_no_window_gives_the_numbers_of_the_python_call(headless, files):
    image = headless.ij.openImage(str(files / "cell.tif"))
    result = rltv_fiji.fiji.deconvolve(image, headless.ij.openImage(str(files / "psf.tif")), **FIXED)
    np.testing.assert_array_equal(pixels(result), restored(blurred_points()))
    assert result.getCalibration().pixelDepth == pytest.approx(VOXEL[0])
    assert headless.titles == []

    with pytest.raises(InputError, match="holds None"):
        rltv_fiji.fiji.deconvolve(image, [None, gaussian_psf()])
    # This solves a system that overflows the stack of the thread that started Java.
    optics = {"microscope": "widefield", "na": 1.2, "immersion_index": 1.33, "emission_nm": 520}
    assert rltv_fiji.model_psf(voxel_size_um=VOXEL, size=(101, 9, 9), **optics).image.shape == (101, 9, 9)


@pytest.mark.imagej2
@in_imagej
def test_a_dataset_keeps_its_units_and_times_before_ij_py_is_used(gateway, files):
    series = save_stack(files / "series.tif", np.stack([blurred_points()] * 4), "TZYX")
    dataset = gateway.gateway.io().open(str(series))
    units = "nm", "nm", r"\u00B5m", "s"  # the third as ImageJ2 reads ImageJ's µm
    for axis, unit, step in zip(dataset.dim_axes, units, (80, 80, 0.2, 30), strict=True):
        axis.setUnit(unit)
        axis.setScale(step)
    for frames in ([2], [2, 4], [1, 2, 4]):
        result, details = rltv_fiji.fiji.deconvolve(
            dataset, files / "psf.tif", frames=frames, full_output=True, **FIXED
        )
        times = [result.axis(3).calibratedValue(index) for index in range(len(frames))]
        assert times == [30 * (frame - 1) for frame in frames]
        np.testing.assert_array_equal(details.image[0], restored(blurred_points()))
    sliced = gateway.gateway.dataset().create(dataset[:, :, :, :2])
    _, details = rltv_fiji.fiji.deconvolve(sliced, files / "psf.tif", axes="TZYX", full_output=True, **FIXED)
    np.testing.assert_array_equal(details.image[1], restored(blurred_points()))
    with pytest.raises(InputError, match="or a Dataset, not"):
        rltv_fiji.fiji.deconvolve(dataset.getImgPlus(), files / "psf.tif")
    with pytest.raises(InputError, match="from_java"):
        rltv_fiji.measure_psf(dataset)


@pytest.mark.imagej2
@in_imagej
def test_register_lets_macros_and_ij_run_reach_the_commands(gateway, files):
    ij, options = gateway.gateway, f"psf=[{(files / 'psf.tif').as_posix()}] {FIXED_OPTIONS}"
    commands = rltv_fiji.fiji.register(ij)
    assert rltv_fiji.fiji.register(ij) is commands
    expected = restored(blurred_points())
    ij.IJ.run(ij.IJ.openImage(str(files / "cell.tif")), "RL-TV Deconvolve", options)
    np.testing.assert_array_equal(pixels(ij.WindowManager.getCurrentImage()), expected)
    assert len(commands.tables["tau"]) == 5

    macro = """#@ String path
#@ String options
#@output String title
open(path); run("RL-TV Deconvolve", options); title = getTitle();"""
    outputs = ij.py.run_macro(macro, {"path": str(files / "cell.tif"), "options": options})
    commands.check()
    np.testing.assert_array_equal(pixels(ij.WindowManager.getImage(outputs["title"])), expected)

    ij.py.run_macro('run("RL-TV Deconvolve", "lamda=1"); rename("went on");')
    assert "went on" not in gateway.titles
    with pytest.raises(InputError, match="lamda"):
        commands.check()
    with pytest.raises(Exception, match="Macro canceled"):
        ij.IJ.run(ij.IJ.openImage(str(files / "cell.tif")), "RL-TV Deconvolve", "iteratons=1")
    assert "iteratons" in str(commands.error)


@pytest.mark.imagej2
@in_imagej
def test_a_dataset_and_its_xarray_come_back_as_what_they_were(gateway, files):
    ij = gateway.gateway
    expected = restored(blurred_points())
    dataset = ij.io().open(str(files / "cell.tif"))
    result = rltv_fiji.fiji.deconvolve(dataset, ij.io().open(str(files / "psf.tif")), **FIXED)
    assert (type(result), result.dims) == (type(dataset), dataset.dims)
    assert result.axis(2).unit() == dataset.axis(2).unit()
    assert result.axis(2).averageScale(0, 1) == pytest.approx(VOXEL[0])
    np.testing.assert_allclose(ij.py.from_java(result), expected, rtol=1e-4)

    array = ij.py.from_java(dataset)
    result = rltv_fiji.fiji.deconvolve(array, files / "psf.tif", **FIXED)
    assert result.dims == array.dims
    np.testing.assert_allclose(result, expected, rtol=1e-4)
    result = rltv_fiji.fiji.deconvolve(ij.py.to_dataset(array), gaussian_psf(), **FIXED)
    np.testing.assert_allclose(ij.py.from_java(result), expected, rtol=1e-4)


@pytest.mark.imagej2
def test_the_headless_example(fiji_home, files, tmp_path):
    # With Java running, pyimagej downloads nothing.
    offline = """
import runpy, sys
from rltv_fiji.fiji.setup import hosts, jvm
jvm.start_java(hosts.find_host(), headless=True)
sys.argv.pop(0)
runpy.run_path(sys.argv[0])
"""
    arguments = (
        ROOT / "fiji-scripts" / "headless_pyimagej.py",
        fiji_home,
        files / "cell.tif",
        files / "psf.tif",
    )
    command = [sys.executable, "-c", offline, *arguments, files / "out.tif"]
    subprocess.run(command, env=os.environ | private_home(tmp_path), check=True, timeout=300)
    expected = rltv_fiji.deconvolve(files / "cell.tif", files / "psf.tif").image
    np.testing.assert_array_equal(tifffile.imread(files / "out.tif"), expected)
