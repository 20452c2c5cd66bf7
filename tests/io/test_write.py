import multiprocessing
import os
import shutil
import subprocess
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from operator import setitem
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from rltv_fiji.errors import InputError
from rltv_fiji.fiji.setup.hosts import find_runtime
from rltv_fiji.io.atomic import staged
from rltv_fiji.io.read import read_settings, read_volume
from rltv_fiji.io.write import create_output, write_volume
from rltv_fiji.volume import Channel, Optics, Volume
from tests.fiji.conftest import display, ij_jar  # noqa: F401

PIXELS = np.random.default_rng(6).gamma(2, 4e4, (2, 3, 4, 9, 11)).astype(np.float32)
OPTICS = Optics("confocal", 1.4, 1.518, 488, 520, None, 55, 120, {"na": "LSM objective"})
VOLUME = Volume(
    PIXELS,
    (0.3, 0.09, 0.08),
    (
        Channel('α-tub <&"\n\0', (0, 255, 0), OPTICS),
        Channel("DIC", (9, 9, 9), transmitted=True),
        Channel("c", (1, 2, 3)),
    ),
    name="células\1",
    frame_interval_s=1.5,
    frame_labels=("λ = 0.01", "λ = 0.02"),
)
SETTINGS = {"method": "rltv", "lambda": [0.01, 0.02], "psf": "C:\\µ\\psf = 1.tif"}
every_format = pytest.mark.parametrize("name", ["out.tif", "out.ome.tif", "out.ome.zarr"])


@every_format
def test_everything_comes_back(tmp_path, name):
    with staged([tmp_path / name]) as (temporary,):
        write_volume(VOLUME, temporary, settings=SETTINGS)
    volume = read_volume(tmp_path / name)
    np.testing.assert_array_equal(volume.pixels[...], PIXELS, strict=True)
    for field in ("voxel_size_um", "channels", "frame_interval_s", "frame_labels"):
        assert getattr(volume, field) == getattr(VOLUME, field)
    assert read_settings(tmp_path / name) == SETTINGS


@every_format
@pytest.mark.parametrize(
    ("labels", "counts", "expected"),
    [
        (("iteration 1, τ 0.1", "iteration 2, τ 0.1"), ((5, 7), (5, 9)), ((5, 7), (5, 9))),
        (("iteration 1, τ 0.1", "iteration 12, τ 0.1"), (), ((1,), (12,))),  # as version 0.1 recorded them
        (("iteration 1, τ 0.1", "iteration |, τ 0.1"), (), ()),
        (("lambda 0", "lambda 0.01"), (), ()),
        ((), ((5, 7),), ()),  # not one for each frame
    ],
)
def test_iterate_numbers_come_back(tmp_path, name, labels, counts, expected):
    write_volume(Volume(PIXELS, frame_labels=labels, frame_iterations=counts), tmp_path / name)
    assert read_volume(tmp_path / name).frame_iterations == expected


@every_format
@pytest.mark.parametrize(
    "shape", [(1, 1, 1, 5, 6), (1, 1, 3, 5, 4), (3, 1, 1, 5, 3), (1, 4, 1, 1, 6), (1, 1, 5, 6, 1)]
)
@pytest.mark.parametrize("step", [None, 1.0])
def test_shapes_that_look_like_colour_or_lines(tmp_path, name, shape, step):
    pixels = np.arange(np.prod(shape), dtype=np.uint8).reshape(shape)
    write_volume(Volume(pixels, (step, step, step)), tmp_path / name)
    volume = read_volume(tmp_path / name)
    np.testing.assert_array_equal(volume.pixels[...], pixels.astype(np.float32), strict=True)
    assert volume.voxel_size_um == (step if shape[2] > 1 else None, step, step)


def test_57_planes_are_slices_to_other_readers(tmp_path):
    stack = np.random.default_rng(7).random((57, 16, 16), np.float32)
    write_volume(Volume.from_array(stack, voxel_size_um=(0.25, 0.1, 0.08)), tmp_path / "a.tif")
    with Image.open(tmp_path / "a.tif") as image:
        lines = set(image.tag_v2[270].splitlines())
        assert {"images=57", "slices=57", "spacing=0.25", "unit=micron"} <= lines
        assert not any(line.startswith(("channels", "frames")) for line in lines)
        assert (image.n_frames, image.tag_v2[282], image.tag_v2[283]) == (57, 12.5, 10)
        image.seek(56)
        np.testing.assert_array_equal(image, stack[56])


def test_what_imagej_itself_sees(tmp_path, ij_jar, display):  # noqa: F811
    stack = np.random.default_rng(7).random((57, 16, 16), np.float32) * 1e6
    volume = Volume.from_array(stack, voxel_size_um=(0.25, 0.1, 0.08))
    for bits in ("32", "16"):
        write_volume(volume, tmp_path / f"{bits}.tif", bits=bits, settings={"lambda": 0.01})
    (tmp_path / "look.ijm").write_text("""
        for (bits = 32; bits >= 16; bits -= 16) {
            open(getArgument() + "/" + bits + ".tif");
            getDimensions(width, height, channels, slices, frames);
            getVoxelSize(x, y, z, unit);
            setSlice(slices);
            print(bitDepth(), channels, slices, frames, z, y, x, unit, getInfo("rltv_fiji_settings"));
            print(d2s(getValue(3, 2), 1));
        }""")
    java = [find_runtime(None).home / "bin" / "java", f"-Duser.home={tmp_path}"]
    command = [*java, "-cp", ij_jar, "ij.ImageJ", "-batch", tmp_path / "look.ijm", tmp_path]
    lines = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=os.environ | display
    ).stdout.splitlines()
    assert lines[::2] == [f'{bits} 1 57 1 0.25 0.1 0.08 microns {{"lambda": 0.01}}' for bits in (32, 16)]
    assert [float(line) for line in lines[1::2]] == pytest.approx([stack[-1, 2, 3]] * 2, abs=8)


def test_display_ranges_span_each_channel(tmp_path):
    write_volume(VOLUME, tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        metadata = tiff.imagej_metadata
    assert list(metadata["Ranges"]) == [end(PIXELS[:, c]) for c in range(3) for end in (np.min, np.max)]
    assert metadata["max"] == pytest.approx(PIXELS[:, 0].max())


def test_ome_fields_are_there_for_other_readers(tmp_path):
    write_volume(VOLUME, tmp_path / "a.ome.tif")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.ome.tif"), PIXELS.swapaxes(1, 2))
    root = ElementTree.fromstring(tifffile.tiffcomment(tmp_path / "a.ome.tif"))
    assert root.find(".//{*}Objective").get("LensNA") == "1.4"
    assert root.find(".//{*}Pixels").get("PhysicalSizeZ") == "0.3"
    assert root.find(".//{*}Channel").get("EmissionWavelength") == "520"
    write_volume(VOLUME, tmp_path / "a.zarr")
    group = zarr.open_group(tmp_path / "a.zarr", mode="r")
    (level,) = group.attrs["multiscales"][0]["datasets"]
    assert level["coordinateTransformations"][0]["scale"] == [1.5, 1, 0.3, 0.09, 0.08]
    np.testing.assert_array_equal(group[level["path"]], PIXELS)


@every_format
@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (1e-9, 0), (1, -5e4), (-1, 0), (0, 0), (0, -3)])
def test_16_bits_never_clip(tmp_path, name, factor, shift):
    pixels = PIXELS * factor + shift
    write_volume(Volume(pixels), tmp_path / name, bits="16")
    stored = (
        zarr.open(tmp_path / name / "0", mode="r") if "zarr" in name else tifffile.imread(tmp_path / name)
    )
    assert stored.dtype == np.uint16
    span = max(pixels.max(), 0) - min(pixels.min(), 0)
    np.testing.assert_allclose(read_volume(tmp_path / name).pixels[...], pixels, atol=span / 65000, rtol=0)


def test_16_bits_keep_whole_numbers_and_refuse_nan(tmp_path):
    counts = np.array([[0, 1, 7], [4095, 65534, 65535]])
    write_volume(Volume.from_array(counts), tmp_path / "a.tif", bits="16")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), counts)
    with pytest.raises(InputError, match="NaN"):
        write_volume(Volume.from_array(counts * np.nan), tmp_path / "b.tif", bits="16")


def test_other_suffixes_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"'a\.lsm' must end in \.tif"):
        write_volume(VOLUME, tmp_path / "a.lsm")


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@every_format
def test_threads_and_processes_fill_an_output_in_any_order(tmp_path, name, processes):
    output = create_output(VOLUME, tmp_path / name)
    output[0] = -1
    rows, columns = (np.s_[:4], np.s_[4:]), (np.s_[:3], np.s_[3:10], np.s_[10:])
    keys = [(t, c, np.s_[:], y, x) for t, c in np.ndindex(2, 3) for y in rows for x in columns]
    np.random.default_rng(8).shuffle(keys)
    with ThreadPoolExecutor(3) as threads:
        jobs = [
            (threads, processes)[n % 2].submit(setitem, output, key, PIXELS[key])
            for n, key in enumerate(keys)
        ]
    for job in jobs:
        job.result()
    np.testing.assert_array_equal(read_volume(tmp_path / name).pixels[...], PIXELS)


def test_writing_streams(tmp_path):
    long_series = Volume(np.broadcast_to(np.uint8(7), (64, 1, 4, 256, 256)))
    write_volume(Volume(PIXELS), tmp_path / "warm.tif")
    tracemalloc.start()
    write_volume(long_series, tmp_path / "a.tif")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "a.tif").stat().st_size / 20


@pytest.mark.parametrize("name", ["big.tif", "big.ome.tif"])
def test_past_4_gb(tmp_path, name):
    if shutil.disk_usage(tmp_path).free < 6e9:
        pytest.skip("Needs 6 GB of free disk, which stays unused where files can be sparse.")
    like = Volume(np.broadcast_to(np.float32(0), (1, 2, 140, 2048, 2048)), (0.3, 0.1, 0.1))
    output = create_output(like, tmp_path / name)
    output[0, 1, -1, -2:, -3:] = 5
    output.set_display_ranges([(0, 1), (0, 5)])
    with tifffile.TiffFile(tmp_path / name) as tiff:
        assert tiff.is_bigtiff == ("ome" in name)
    volume = read_volume(tmp_path / name)
    assert volume.shape == like.shape and volume.pixels[0, :, -1, -9:].sum(axis=(1, 2)).tolist() == [0, 30]
    (tmp_path / name).unlink()
