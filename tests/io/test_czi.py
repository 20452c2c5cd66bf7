import struct

import imagecodecs
import numpy as np
import pytest

from rltv_fiji.errors import InputError
from rltv_fiji.io.read import read_volume
from rltv_fiji.settings.files import ReadOptions

TZYX = np.random.default_rng(5).integers(60000, size=(3, 2, 8, 10), dtype=np.uint16)
ENCODERS = {
    0: lambda plane: plane.tobytes(),
    5: lambda plane: imagecodecs.zstd_encode(plane.tobytes()),
    6: lambda plane: b"\3\1\1" + imagecodecs.zstd_encode(plane.view(np.uint8).reshape(-1, 2).T.tobytes()),
}
XML = b"""<ImageDocument><Metadata><Information><Image><Dimensions><Channels><Channel Name="ChA-T1">
<ChannelType>AiryScanSr2D</ChannelType><AcquisitionMode>LaserScanningConfocalMicroscopy</AcquisitionMode>
<PinholeSizeAiry>2.8</PinholeSizeAiry><EmissionWavelength>522</EmissionWavelength></Channel></Channels><S><Scenes>
<Scene Index="0" Name="control"/><Scene Index="1" Name="treated"/>
</Scenes></S></Dimensions></Image></Information></Metadata></ImageDocument>"""


def write_czi(path, blocks, compression=0):
    """From the format's layout. Each block is its start along each axis and a uint16 plane."""

    def segment(name, body):
        return struct.pack("<16sqq", name, len(body), len(body)) + body

    body, entries = b"", []
    for start, plane in blocks:
        start, sizes = {"X": 0, "Y": 0} | start, {"Y": plane.shape[0], "X": plane.shape[1]}
        entry = struct.pack("<2siqii6xi", b"DV", 1, 544 + len(body), 0, compression, len(start))
        for axis, index in start.items():
            entry += struct.pack("<4siifi", axis.encode(), index, sizes.get(axis, 1), 0, sizes.get(axis, 1))
        entries.append(entry)
        packed = ENCODERS[compression](np.ascontiguousarray(plane))
        body += segment(
            b"ZISRAWSUBBLOCK", struct.pack("<iiq", 0, 0, len(packed)) + entry.ljust(240, b"\0") + packed
        )
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(XML), 0) + XML)
    header = struct.pack("<ii44xqq444x", 1, 0, 544 + len(body), 544 + len(body) + len(directory))
    path.write_bytes(segment(b"ZISRAWFILE", header) + body + directory + metadata)
    return path


def planes(pixels, **start):
    return [({"Z": z, "C": 0, "T": t, **start}, pixels[t, z]) for t, z in np.ndindex(pixels.shape[:2])]


@pytest.mark.parametrize("compression", ENCODERS)
def test_compression(tmp_path, compression):
    volume = read_volume(write_czi(tmp_path / "a.czi", planes(TZYX), compression))
    np.testing.assert_array_equal(volume.to_array(), TZYX, strict=True)


def test_airyscan_is_not_taken_for_a_confocal(tmp_path):
    optics = read_volume(write_czi(tmp_path / "a.czi", planes(TZYX))).channels[0].optics
    assert (optics.microscope, optics.pinhole_au, optics.emission_nm) == (None, None, 522)


def test_scenes_of_tiles(tmp_path):
    tiles = planes(TZYX[..., :6], S=1, M=0, X=-50, Y=70) + planes(TZYX[..., 4:], S=1, M=1, X=-46, Y=70)
    path = write_czi(tmp_path / "a.czi", planes(TZYX // 2, S=0, M=0) + tiles)
    with pytest.raises(InputError, match=r"1: control.*2: treated"):
        read_volume(path)
    volume = read_volume(path, ReadOptions(scene=2))
    assert "no stitching" in volume.notes[0]
    np.testing.assert_array_equal(volume.to_array(), TZYX)
    np.testing.assert_array_equal(volume.pixels[1, 0, :, 2:5, 3:8], TZYX[1, :, 2:5, 3:8])


def test_a_series_stopped_partway_keeps_its_whole_time_points(tmp_path):
    volume = read_volume(write_czi(tmp_path / "a.czi", planes(TZYX)[:-1]))
    assert "first 2 of its 3" in volume.notes[0]
    np.testing.assert_array_equal(volume.to_array(), TZYX[:2])


def test_a_gap_is_not_filled_with_zeros(tmp_path):
    with pytest.raises(InputError, match="lacks some planes"):
        read_volume(write_czi(tmp_path / "a.czi", planes(TZYX)[1:]))
