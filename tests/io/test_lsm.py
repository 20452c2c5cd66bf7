import numpy as np
import pytest
import tifffile

from rltv_fiji.errors import InputError
from rltv_fiji.io.read import read_volume
from rltv_fiji.settings.files import ReadOptions
from tests.io.lsm_builder import GREEN, TRANSMITTED, Track, write_lsm

BLANK = np.zeros((1, 1, 2, 4, 4), np.uint8)


def airy_units(optics):
    return optics.pinhole_um / optics.magnification / (1.22e-3 * optics.emission_nm / optics.na)


@pytest.mark.parametrize(("frames", "planes", "axes"), [(1, 5, "ZCYX"), (4, 1, "TCYX"), (4, 5, "TZCYX")])
def test_channels_stay_apart_and_time_is_never_z(tmp_path, frames, planes, axes):
    pixels = np.empty((frames, 2, planes, 6, 7), np.uint8)
    pixels[:, 0], pixels[:, 1] = 10, 200
    volume = read_volume(write_lsm(tmp_path / "cell.lsm", pixels, (0.5, 0.2, 0.1), interval_s=2.5))
    assert (volume.name, volume.axes, volume.shape) == ("cell", axes, pixels.shape)
    assert (volume.pixels[:, 0] == 10).all() and (volume.pixels[:, 1] == 200).all()
    assert volume.voxel_size_um == (0.5 if planes > 1 else None, 0.2, 0.1)
    assert volume.frame_interval_s == (2.5 if frames > 1 else None)


@pytest.mark.parametrize("lzw", [False, True])
@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize("tracks", [None, ()])
def test_every_depth_reads_exactly(tmp_path, bits, channels, lzw, tracks):
    pixels = np.random.default_rng(bits).integers(2**bits, size=(2, channels, 3, 9, 11))
    pixels = pixels.astype(np.uint8 if bits == 8 else np.uint16)
    volume = read_volume(write_lsm(tmp_path / "a.lsm", pixels, bits=bits, lzw=lzw, tracks=tracks))
    np.testing.assert_array_equal(volume.pixels[...], pixels, strict=True)
    np.testing.assert_array_equal(volume.pixels[1, -1, 1:, 2:5, 3:], pixels[1, -1, 1:, 2:5, 3:])
    assert volume.saturation == 2**bits - 1


def test_positions_are_scenes(tmp_path):
    pixels = np.random.default_rng(0).integers(255, size=(3, 2, 2, 2, 4, 5), dtype=np.uint8)
    path = write_lsm(tmp_path / "a.lsm", pixels)
    with pytest.raises(InputError, match=r"holds 3 image.*'scene'.*3: position 3"):
        read_volume(path)
    np.testing.assert_array_equal(read_volume(path, ReadOptions(scene=2)).pixels[...], pixels[1])


def test_optics_come_from_the_detectors_and_lasers_in_use(tmp_path):
    tracks = [
        GREEN,
        TRANSMITTED,
        Track("Ch3", (488, 543, 633), "BP 560-615"),
        Track("NDD1", (900,), pinhole_um=0),
    ]
    path = write_lsm(tmp_path / "a.lsm", BLANK.repeat(4, axis=1), tracks=tracks)
    green, bright, red, deep = read_volume(path).channels
    assert (green.name, green.color, green.transmitted) == ("Ch2-T1", (0, 255, 0), False)
    assert (green.optics.na, green.optics.immersion_index) == (1.4, 1.518)
    assert (green.optics.microscope, green.optics.excitation_nm, green.optics.emission_nm) == (
        "confocal",
        488,
        527.5,
    )
    assert airy_units(green.optics) == pytest.approx(1, abs=0.02)
    assert bright.transmitted and bright.optics.emission_nm is None
    assert red.optics.excitation_nm == 543
    assert (deep.optics.microscope, deep.optics.excitation_nm, deep.optics.pinhole_um) == (
        "two-photon",
        900,
        None,
    )


@pytest.mark.parametrize(
    ("objective", "na", "index"),
    [
        ("C-Apochromat 40x/1.2 W Korr", 1.2, 1.333),
        ("W Plan-Apochromat 20x/1.0 DIC", 1.0, 1.333),
        ("LCI Plan-Neofluar 25x/0.8 Imm Korr DIC", 0.8, None),
        ("Plan-Apochromat 20x/0.8 M27", 0.8, 1.0),
        ("Plan-Neofluar 63x/1,3 Glyc", 1.3, 1.456),
        ("Plan-Apochromat 63x/1.4", 1.4, None),
        ("none", None, None),
    ],
)
def test_objective_names(tmp_path, objective, na, index):
    optics = read_volume(write_lsm(tmp_path / "a.lsm", BLANK, objective=objective)).channels[0].optics
    assert (optics.na, optics.immersion_index) == (na, index)


@pytest.mark.parametrize(
    ("splitter", "relay"), [("MBS 488/561", 1.9048), ("MBS 405/488/555/639", 1.53), ("?", None)]
)
def test_the_relay_is_that_of_the_instrument_or_unknown(tmp_path, splitter, relay):
    optics = read_volume(write_lsm(tmp_path / "a.lsm", BLANK, splitter=splitter)).channels[0].optics
    assert optics.magnification == (relay and pytest.approx(63 * relay))


@pytest.mark.parametrize(
    ("name", "shape", "pixel", "lens", "channels"),
    [
        ("brain_1ch_16bit", (512, 512), 0.6919, (1.3, 1.518), [(561, 601.1, 38.4666)]),
        ("tissue_2ch_8bit", (2, 1024, 1024), 1.2725, (0.3, 1.0), [(543, 560, 454), (488, 525, 123)]),
        ("neuron_3ch_8bit", (3, 512, 512), 0.1130, (1.4, 1.518), [(488, 517.5, 647), None, (543, 560, 659)]),
    ],
)
def test_real_files(data, name, shape, pixel, lens, channels):
    path = data / "lsm" / f"{name}.lsm"
    volume = read_volume(path)
    assert volume.to_array().shape == shape
    np.testing.assert_array_equal(volume.to_array(), tifffile.imread(path))
    assert volume.voxel_size_um == (None, pytest.approx(pixel, abs=5e-5), pytest.approx(pixel, abs=5e-5))
    for channel, expected in zip(volume.channels, channels, strict=True):
        optics = channel.optics
        assert (optics.na, optics.immersion_index) == lens
        assert channel.transmitted == (expected is None)
        if expected:
            assert (optics.excitation_nm, optics.emission_nm, optics.pinhole_um) == expected
            assert optics.microscope == "confocal" and 0.8 < airy_units(optics) < 6.5
            assert set(optics.sources) == {key for key, value in vars(optics).items() if value} - {"sources"}
