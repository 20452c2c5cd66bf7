"""Every real file, against what its source says about it."""

import czifile
import liffile
import nd2
import numpy as np
import pytest
import tifffile

from rltv_fiji.errors import InputError
from rltv_fiji.io.read import list_scenes, read_volume
from rltv_fiji.settings.files import ReadOptions

NONE = (None, None, None)
FILES = {
    "stacks/nucleus_widefield_dapi.tif": ("ZYX", (40, 201, 101), "uint16", NONE),
    "stacks/nucleus_confocal_and_widefield.tif": (
        "ZCYX",
        (45, 2, 130, 133),
        "uint16",
        (0.4994, 0.5119, 0.5119),
    ),
    "stacks/lines_confocal_lowcount.tif": ("ZYX", (21, 150, 150), "uint8", (0.125, 0.02196, 0.02196)),
    "beads/beads_confocal.tif": ("ZYX", (41, 150, 150), "uint8", (0.125, 0.02249, 0.02249)),
    "beads/beads_200nm_widefield.tif": ("ZYX", (34, 512, 512), "uint8", (0.3, 0.108, 0.108)),
    "psf/confocal_measured.tif": ("ZYX", (45, 45, 45), "float64", NONE),
    "psf/widefield_na095_averaged.tif": ("ZYX", (115, 155, 155), "uint8", NONE),
    "formats/spindle_t3z5c2.czi": ("TCZYX", (3, 2, 5, 170, 240), "uint16", (0.32, 0.09058, 0.09058)),
    "formats/particles_t3z10c2.nd2": ("TZCYX", (3, 10, 2, 31, 38), "uint16", (0.5, 0.1678, 0.1678)),
    "formats/imagej_wrong_axes.tif": ("TYX", (96, 196, 171), "uint8", (None, 0.0885, 0.0885)),
    "formats/ome_c3z5_int8.ome.tif": ("CZYX", (3, 5, 167, 439), "int8", NONE),
    "formats/scanimage_bigtiff_int16.tif": ("TYX", (3, 512, 512), "int16", NONE),
}
WHOLE_FILE_READERS = {".tif": tifffile.imread, ".czi": czifile.imread, ".nd2": nd2.imread}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", FILES)
def test_axes_pixels_and_voxel_size(data, name):
    axes, shape, dtype, voxel = FILES[name]
    volume = read_volume(data / name)
    array = volume.to_array()
    assert (volume.axes, array.shape, array.dtype) == (axes, shape, np.dtype(dtype))
    assert volume.voxel_size_um == tuple(step and pytest.approx(step, rel=3e-4) for step in voxel)
    np.testing.assert_array_equal(array, WHOLE_FILE_READERS[(data / name).suffix](data / name).squeeze())
    key = np.s_[-1, -1, ::2, 5:20, 9:]
    np.testing.assert_array_equal(volume.pixels[key], volume.pixels[...][key])


def test_lif_scenes_and_xz_planes(data):
    path = data / "formats" / "particles_xzy.lif"
    with pytest.raises(InputError, match=r"holds 3 image.*1: xzt.*2: xzy, 23 × 2 × 128 × 128 YCZX; 3: xz"):
        read_volume(path)
    with pytest.raises(InputError, match="holds 3 image"):
        read_volume(path, ReadOptions(scene=4))
    volumes = [read_volume(path, ReadOptions(scene=n + 1)) for n in range(len(list_scenes(path)))]
    assert [volume.shape for volume in volumes] == [
        (20, 2, 128, 1, 128),
        (1, 2, 128, 23, 128),
        (1, 2, 512, 1, 512),
    ]
    assert volumes[1].voxel_size_um == pytest.approx((0.1403, 0.2291, 0.1403), rel=3e-4)
    for number, volume in enumerate(volumes):
        np.testing.assert_array_equal(volume.to_array().squeeze(), liffile.imread(path, number))


@pytest.mark.parametrize(
    ("name", "scene", "top", "lens", "channels"),
    [
        (
            "formats/spindle_t3z5c2.czi",
            1,
            16383,
            (1.2, 1.33),
            [("widefield", 553, 568), ("widefield", 493, 517)],
        ),
        (
            "formats/particles_t3z10c2.nd2",
            1,
            4095,
            (0.95, 1),
            [("confocal", 488, 525), ("confocal", 561, 700)],
        ),
        (
            "formats/particles_xzy.lif",
            2,
            255,
            (1.3, 1.46),
            [("confocal", 488, 517), ("confocal", 552, 659.2)],
        ),
        (
            "stacks/nucleus_confocal_and_widefield.tif",
            1,
            None,
            (1.2, 1.333),
            [("confocal", 405, 454.785), ("widefield", None, None)],
        ),
    ],
)
def test_optics(data, name, scene, top, lens, channels):
    volume = read_volume(data / name, ReadOptions(scene=scene))
    found = [channel.optics for channel in volume.channels]
    assert [(one.microscope, one.excitation_nm, one.emission_nm) for one in found] == channels
    assert {(one.na, one.immersion_index) for one in found} == {lens}
    assert volume.saturation == top


def test_pinholes(data):
    leica = read_volume(data / "formats/particles_xzy.lif", ReadOptions(scene=2)).channels[0].optics
    assert leica.pinhole_um / leica.magnification == pytest.approx(0.80 * 1.22 * 0.580 / 1.3, rel=0.01)
    nikon = read_volume(data / "formats/particles_t3z10c2.nd2").channels[0].optics
    assert (nikon.pinhole_um, nikon.magnification) == (pytest.approx(38.3, abs=0.05), 60)
    confocal, camera = read_volume(data / "stacks/nucleus_confocal_and_widefield.tif").channels
    assert (confocal.optics.pinhole_au, camera.optics.pinhole_au) == (pytest.approx(1.24, abs=0.005), None)


@pytest.mark.parametrize("share", [0.001, 0.3, 0.9])
def test_each_is_refused_when_cut_short(data, tmp_path, share):
    for path in data.glob("*/*"):
        whole = path.read_bytes()
        (tmp_path / path.name).write_bytes(whole[: int(len(whole) * share)])
        with pytest.raises(InputError, match=r"cut short(?!.*\\x0)"):
            read_volume(tmp_path / path.name, ReadOptions(scene=len(list_scenes(path))))


def test_a_czi_cut_in_its_last_plane_is_refused_on_opening(data, tmp_path):
    (tmp_path / "a.czi").write_bytes((data / "formats/spindle_t3z5c2.czi").read_bytes()[:-30_000])
    with pytest.raises(InputError, match="cut short"):
        read_volume(tmp_path / "a.czi")
