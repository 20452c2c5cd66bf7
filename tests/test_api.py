import inspect
import subprocess
import sys

import numpy as np
import pytest
import xarray

import rltv_fiji
from tests import scenes

PSF = scenes.gaussian()
IMAGE = scenes.recorded(scenes.points_and_sphere((8, 24, 20)), PSF)
FIXED = {"method": "rltv", "lambda_": 0.01, "iterations": 3}


def test_an_xarray_brings_its_axes_and_voxel_size():
    steps = dict(zip("zyx", scenes.VOXEL, strict=True))
    coords = {
        axis: step * np.arange(size) for (axis, step), size in zip(steps.items(), IMAGE.shape, strict=True)
    }
    labelled = xarray.DataArray(IMAGE, coords, list(steps)).transpose("y", "x", "z")
    expected = rltv_fiji.deconvolve(IMAGE, PSF, voxel_size_um=scenes.VOXEL, **FIXED).image
    np.testing.assert_allclose(
        rltv_fiji.deconvolve(labelled, PSF, **FIXED).image, expected.transpose(1, 2, 0), rtol=1e-4
    )


def test_an_xarrays_channels_are_not_taken_for_planes():
    labelled = xarray.DataArray(np.stack([IMAGE[4], 0 * IMAGE[4]]), dims=["c", "y", "x"])
    assert not rltv_fiji.deconvolve(labelled, PSF[4], **FIXED).image[1].any()


def test_the_input_is_left_untouched():
    image = IMAGE.astype("f4")
    rltv_fiji.deconvolve(image, PSF, voxel_size_um=scenes.VOXEL, denoise=True, max_iterations=3)
    np.testing.assert_array_equal(image, IMAGE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lamda": 0.1}, "did you mean 'lambda'"),
        ({"lambda_": -1}, "'lambda' cannot be -1"),
        ({"method": "rl", "lambda_": 0.1}, "belongs to method rltv"),
        ({"lambda_": (0.1, 0.2), "voxel_size_um": scenes.VOXEL}, "2 values but the image has 1"),
        ({}, "states a voxel size"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(rltv_fiji.InputError, match=message):
        rltv_fiji.deconvolve(IMAGE, PSF, **options)


def test_functions_show_their_options():
    assert list(inspect.signature(rltv_fiji.deconvolve).parameters)[:2] == ["image", "psf"]
    assert "lambda_: Weight of total variation" in rltv_fiji.deconvolve.__doc__


def test_importing_loads_nothing_heavy():
    code = "import sys, rltv_fiji; assert not {'numpy', 'pydantic', 'jpype'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
