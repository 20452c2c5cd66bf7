import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import tifffile

from rltv_fiji.errors import InputError
from rltv_fiji.io.formats.imagej import channels_from_info
from rltv_fiji.io.read import is_image_path, read_volume
from rltv_fiji.settings.files import ReadOptions

TCZYX = np.random.default_rng(1).integers(60000, size=(2, 3, 5, 37, 41), dtype=np.uint16)
TZCYX = TCZYX.swapaxes(1, 2)
STACK = TCZYX[0, 0]


def imagej(path, pixels=STACK, axes="ZYX", resolution=(10, 10), **metadata):
    tifffile.imwrite(path, pixels, imagej=True, resolution=resolution, metadata={"axes": axes, **metadata})
    return path


def random_key(rng, shape):
    def part(size):
        start, stop = (int(end) for end in rng.integers(-size, size + 2, 2))
        kinds = [
            start % size,
            slice(None),
            slice(start, stop),
            slice(start, None, 2),
            slice(None, stop, -3),
            -1,
        ]
        return kinds[rng.integers(len(kinds))]

    return tuple(map(part, shape[: rng.integers(1, 6)]))


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"byteorder": ">"},
        {"bigtiff": True},
        {"truncate": True},
        {"rowsperstrip": 4},
        {"compression": "packbits"},
        {"compression": "lzw", "predictor": True, "rowsperstrip": 5},
        {"compression": "zlib", "byteorder": ">"},
        {"compression": "zstd", "tile": (16, 32)},
        {"tile": (16, 16)},
        {"tile": (2, 16, 16), "volumetric": True},
        {"ome": True},
        {"ome": True, "compression": "lzw"},
    ],
    ids=str,
)
def test_any_region_of_any_layout_equals_the_array(tmp_path, layout):
    tifffile.imwrite(
        tmp_path / "a.tif", TCZYX, photometric="minisblack", metadata={"axes": "TCZYX"}, **layout
    )
    pixels = read_volume(tmp_path / "a.tif").pixels
    rng = np.random.default_rng(2)
    for key in [..., (..., 3), *(random_key(rng, TCZYX.shape) for _ in range(60))]:
        np.testing.assert_array_equal(pixels[key], TCZYX[key], strict=True)


@pytest.mark.parametrize(
    "layout", [{}, {"byteorder": ">"}, {"truncate": True}, {"compression": "zlib"}], ids=str
)
def test_hyperstack(tmp_path, layout):
    tifffile.imwrite(tmp_path / "a.tif", TZCYX, imagej=True, metadata={"axes": "TZCYX"}, **layout)
    volume = read_volume(tmp_path / "a.tif")
    assert volume.axes == "TZCYX"
    np.testing.assert_array_equal(volume.pixels[...], TCZYX, strict=True)
    np.testing.assert_array_equal(volume.to_array(), TZCYX)


def test_packed_12_bit_states_its_saturation(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[0] >> 4, bitspersample=12)
    volume = read_volume(tmp_path / "a.tif")
    assert volume.saturation == 4095
    np.testing.assert_array_equal(volume.to_array(), STACK[0] >> 4)


@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_colour_samples_are_channels(tmp_path, planar):
    czyx = TCZYX[0].astype(np.uint8)
    stored = np.moveaxis(czyx, 0, -1 if planar == "contig" else 1)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", planarconfig=planar, metadata=None)
    np.testing.assert_array_equal(read_volume(tmp_path / "a.tif").pixels[0, 1:, :, 3:9], czyx[1:, :, 3:9])


@pytest.mark.parametrize("metadata", [None, {}])
def test_pages_appended_one_by_one_are_z_with_a_note(tmp_path, metadata):
    for plane in STACK:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True, metadata=metadata)
    volume = read_volume(tmp_path / "a.tif")
    assert (volume.axes, volume.voxel_size_um) == ("ZYX", (None, None, None))
    assert "taken as z" in volume.notes[0]
    np.testing.assert_array_equal(volume.to_array(), STACK)


def test_unnamed_dimensions_are_not_guessed(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", TCZYX[0], photometric="minisblack")
    with pytest.raises(InputError, match=r"does not say which is which.*'axes'"):
        read_volume(tmp_path / "a.tif")
    np.testing.assert_array_equal(
        read_volume(tmp_path / "a.tif", ReadOptions(axes="czyx")).pixels[0], TCZYX[0]
    )


@pytest.mark.parametrize("axes", ["TZ5C3YX", "T2 Z5 C Y X", "t=2,z=5,c=3,y,x"])
def test_sizes_divide_flattened_planes(tmp_path, axes):
    path = imagej(tmp_path / "a.tif", TZCYX.reshape(-1, 37, 41), "TYX")
    np.testing.assert_array_equal(
        read_volume(path, ReadOptions(axes=axes)).pixels[:, 1:, 2:], TCZYX[:, 1:, 2:]
    )


def test_options_override_the_file(tmp_path):
    path = imagej(tmp_path / "a.tif", axes="TYX", unit="um", finterval=3)
    assert read_volume(path).shape[:3] == (5, 1, 1)
    assert read_volume(path, ReadOptions(axes="TZCYX")).shape[:3] == (5, 1, 1)
    volume = read_volume(path, ReadOptions(axes="ZYX"))
    assert (volume.shape[:3], volume.voxel_size_um, volume.frame_interval_s) == (
        (1, 1, 5),
        (None, 0.1, 0.1),
        None,
    )
    assert read_volume(path, ReadOptions(axes="ZYX", voxel_size_um=(3, 2, 1))).voxel_size_um == (3, 2, 1)


@pytest.mark.parametrize("axes", ["ZZX", "ZYQ", "CZYX", "YX", "Z2CYX", "Z0CYX", "TCZ5YX", "5", " ", "Z5Y9X"])
def test_axes_that_do_not_fit_are_refused(tmp_path, axes):
    with pytest.raises(InputError, match="axes"):
        read_volume(imagej(tmp_path / "a.tif", axes="TYX"), ReadOptions(axes=axes))


@pytest.mark.parametrize(
    ("metadata", "per_unit", "expected"),
    [
        *(
            ({"unit": u, "spacing": 0.3}, 10, (0.3, 0.1, 0.1))
            for u in ("um", "micron", "Microns", "\\u00B5m", "\\u03BCm")
        ),
        ({"unit": "nm", "spacing": 300}, 0.01, (0.3, 0.1, 0.1)),
        ({"unit": "mm", "spacing": 3e-4}, 1e4, (0.3, 0.1, 0.1)),
        ({"unit": "nm", "zunit": "um", "spacing": 0.3}, 0.01, (0.3, 0.1, 0.1)),
        ({"unit": "um", "spacing": -0.3}, 10, (0.3, 0.1, 0.1)),
        ({"unit": "um", "spacing": 0}, 10, (None, 0.1, 0.1)),
        ({"unit": "um", "spacing": 1e-13}, 10, (None, 0.1, 0.1)),
        ({"unit": "um"}, 10, (None, 0.1, 0.1)),
        ({"unit": "inch"}, 72, (None, None, None)),
        ({"unit": "cm"}, 118.11, (None, None, None)),
        ({"unit": "pixel", "spacing": 2}, 1, (None, None, None)),
        ({"unit": "furlong", "spacing": 2}, 10, (None, None, None)),
    ],
)
def test_imagej_units(tmp_path, metadata, per_unit, expected):
    path = imagej(tmp_path / "a.tif", resolution=(per_unit, per_unit), **metadata)
    assert read_volume(path).voxel_size_um == expected


@pytest.mark.parametrize(
    ("count", "unit", "pixel"),
    [(72, "inch", None), (1200, "inch", None), (1, "none", None), (1e5, "centimeter", 0.1)],
)
def test_plain_resolution(tmp_path, count, unit, pixel):
    tifffile.imwrite(tmp_path / "a.tif", STACK, resolution=(count, count), resolutionunit=unit)
    assert read_volume(tmp_path / "a.tif").voxel_size_um == (None, pixel, pixel)


def test_imagej_keys_in_a_plain_file(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK, resolution=(10, 10), metadata={"unit": "um", "spacing": 0.3})
    assert read_volume(tmp_path / "a.tif").voxel_size_um == (0.3, 0.1, 0.1)


def test_imagej_signed_pixels_lose_their_shift(tmp_path):
    path = imagej(tmp_path / "a.tif", cf=0, c0=-32768.0, c1=1.0)
    np.testing.assert_array_equal(
        read_volume(path).to_array(), (STACK - 32768.0).astype(np.int16), strict=True
    )


def test_info_text_is_used_only_where_the_channel_is_known(data):
    with tifffile.TiffFile(data / "stacks" / "nucleus_confocal_and_widefield.tif") as tiff:
        info, labels = tiff.imagej_metadata["Info"], tiff.imagej_metadata["Labels"]

    def kinds(count, labels=()):
        return [channel.optics.microscope for channel in channels_from_info(info, count, labels)]

    assert kinds(2) == ["confocal", "widefield"]
    assert kinds(2, labels[1::-1]) == ["widefield", "confocal"]
    assert kinds(1, labels[1:2]) == ["widefield"]
    assert kinds(1) == [None]


def test_pixels_are_lazy_shareable_and_hold_no_file_open(tmp_path):
    stack = np.random.default_rng(3).integers(255, size=(16, 1024, 1024), dtype=np.uint8)
    path = imagej(tmp_path / "a.tif", stack)
    tracemalloc.start()
    pixels = read_volume(path).pixels
    corner = pixels[0, 0, :, :32, :32]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < stack[0].nbytes and np.array_equal(corner, stack[:, :32, :32])
    copy = pickle.loads(packed := pickle.dumps(pixels))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            np.concatenate(list(pool.map(lambda z: copy[0, 0, z : z + 2], range(0, 16, 2)))), stack
        )
    assert len(packed) < 1000
    assert str(path) not in [file.path for file in psutil.Process().open_files()]


def test_which_names_are_images(tmp_path):
    (tmp_path / "b.ome.zarr").mkdir()
    (tmp_path / "folder.tif").mkdir()
    names = [
        "a.TIF",
        "a.lsm",
        "b.ome.zarr",
        "folder.tif",
        "._a.tif",
        ".a.tif.partial",
        "a.tif.partial",
        "a.csv",
    ]
    assert [name for name in names if is_image_path(tmp_path / name)] == names[:3]
