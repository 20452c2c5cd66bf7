import _thread
import inspect
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest
import xarray

import rltv_fiji
from rltv_fiji.io.xarrays import from_xarray
from tests import scenes

PSF = scenes.gaussian()
IMAGE = scenes.recorded(scenes.points_and_sphere((8, 24, 20)), PSF)
FIXED = {"method": "rltv", "lambda_": 0.01, "iterations": 3}
STEPS = dict(zip("zyx", scenes.VOXEL, strict=True))
LABELLED = xarray.DataArray(
    IMAGE, {axis: STEPS[axis] * np.arange(size) for axis, size in zip("zyx", IMAGE.shape, strict=True)}
)
PLANES = np.arange(len(IMAGE))


def restored(image=IMAGE, psf=PSF, **options):
    return rltv_fiji.deconvolve(image, psf, **{"voxel_size_um": scenes.VOXEL} | FIXED | options)


@pytest.mark.parametrize("chunks", [None, 4], ids=["numpy", "dask"])
def test_an_xarray_brings_its_axes_and_voxel_size(chunks):
    labelled = (LABELLED.chunk(chunks) if chunks else LABELLED).transpose("y", "x", "z")
    np.testing.assert_allclose(
        restored(labelled, voxel_size_um=None).image, restored().image.transpose(1, 2, 0), rtol=1e-4
    )


@pytest.mark.parametrize(
    ("z", "step"),
    [
        (PLANES, None),
        (PLANES * 1.0, 1),
        (("z", PLANES, {"units": "µm"}), 1),
        (("z", PLANES * -200, {"unit": "nm"}), 0.2),
        (("z", PLANES * 2.0, {"units": "pixel"}), None),
        (np.round(31 + PLANES / 7 * 0.875, 2), pytest.approx(0.125, rel=0.01)),
    ],
)
def test_the_z_step_of_an_xarray(z, step):
    assert from_xarray(LABELLED.assign_coords(z=z)).voxel_size_um == (step, *scenes.VOXEL[1:])


@pytest.mark.parametrize(
    ("z", "message"),
    [
        (PLANES**2, "not evenly spaced"),
        (PLANES * 200.0, "unlikely to be micrometres"),
        (PLANES * 2e-7, "unlikely to be micrometres"),
        (("z", PLANES, {"units": "steps"}), "unknown unit 'steps'"),
    ],
)
def test_unclear_coordinates_are_refused_unless_the_voxel_size_is_given(z, message):
    unclear = LABELLED.assign_coords(z=z)
    with pytest.raises(rltv_fiji.InputError, match=message):
        restored(unclear, voxel_size_um=None)
    np.testing.assert_array_equal(restored(unclear).image, restored().image)


def test_an_xarray_with_no_names_is_an_array():
    np.testing.assert_array_equal(restored(xarray.DataArray(IMAGE)).image, restored().image)


def test_an_xarray_is_saved_with_its_channel_names_and_frame_interval(tmp_path):
    series = LABELLED.expand_dims(t=np.array([0, 30], "m8[s]"), c=["GFP", "RFP"])
    rltv_fiji.save(series, tmp_path / "series.ome.tif")
    volume = rltv_fiji.read(tmp_path / "series.ome.tif")
    assert [channel.name for channel in volume.channels] == ["GFP", "RFP"]
    assert (volume.frame_interval_s, volume.voxel_size_um) == (30, scenes.VOXEL)
    np.testing.assert_array_equal(volume.stack(1, 1), IMAGE)


def test_axes_describe_a_truth_too_but_not_a_psf():
    turned = IMAGE.transpose(1, 2, 0)[..., None]
    result = restored(turned, truth=turned, axes="YXZC")
    np.testing.assert_allclose(result.history["mse"], restored(truth=IMAGE).history["mse"], rtol=1e-4)
    assert "'psf' is taken as ZYX" in result.log[0]


def test_a_result_gives_its_settings_and_its_plots():
    first = restored()
    again = rltv_fiji.deconvolve(IMAGE, PSF, settings=first, progress=None, cancel=None)
    np.testing.assert_array_equal(again.image, first.image)
    figure = rltv_fiji.draw(first)
    np.testing.assert_array_equal(figure.axes[0].lines[0].get_ydata(), first.history["tau"])
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(rltv_fiji.InputError, match="has tau"):
        rltv_fiji.draw(first, "taus")


def test_progress_is_shown_on_one_line(capsys):
    restored(progress=True)
    shown = capsys.readouterr().err
    assert "\r100% Iteration 3" in shown
    assert shown.count("\n") == 1


def test_ctrl_c_stops_a_job_that_runs_beside_java(monkeypatch, request):
    # A shell's background jobs ignore Ctrl-C.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    monkeypatch.setitem(sys.modules, "jpype", sys.modules.get("jpype"))
    seen = []

    def interrupt_once(fraction, label):
        if not seen:
            _thread.interrupt_main()
        seen.append(fraction)

    with pytest.raises(KeyboardInterrupt):
        restored(iterations=10_000, progress=interrupt_once)
    assert seen[-1] < 1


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
        ({"progress": "bar"}, "'progress' must be"),
        ({"cancel": True}, "'cancel' must be"),
        ({"psf": [PSF, None]}, "holds None"),
        ({"psf": np.stack([PSF, PSF])}, "array for 'psf'"),
        ({"image": LABELLED.to_dataset(name="cell")}, "give one of them"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(rltv_fiji.InputError, match=message):
        rltv_fiji.deconvolve(**{"image": IMAGE, "psf": PSF} | options)


def test_functions_show_their_options():
    assert list(inspect.signature(rltv_fiji.deconvolve).parameters)[:2] == ["image", "psf"]
    assert "lambda_: Weight of total variation" in rltv_fiji.deconvolve.__doc__


def test_functions_can_be_sent_to_other_processes():
    assert pickle.loads(pickle.dumps(rltv_fiji.deconvolve)) is rltv_fiji.deconvolve


def test_importing_loads_nothing_heavy():
    code = "import sys, rltv_fiji; assert not {'numpy', 'pydantic', 'jpype'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_voxel_size_that_contradicts_the_image_is_logged():
    volume = rltv_fiji.Volume.from_array(np.ones((4, 16, 16)), voxel_size_um=(0.5, 0.08, 0.08))
    options = {"method": "rl", "iterations": 1, "voxel_size_um": (0.2, 0.08, 0.08)}
    result = rltv_fiji.deconvolve(volume, scenes.gaussian(), **options)
    assert "0.2 µm in Z replaces the image's own 0.5 µm." in " ".join(result.log)
    np.testing.assert_array_equal(np.asarray(result), result.image)
