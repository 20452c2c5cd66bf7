import json

import numpy as np
import pytest
import tifffile
import zarr

from rltv_fiji.errors import InputError
from rltv_fiji.io.read import list_scenes, read_volume
from rltv_fiji.settings.files import ReadOptions

CZYX = np.random.default_rng(4).integers(4096, size=(2, 5, 12, 14), dtype=np.uint16)
XML = """<?xml version="1.0" encoding="UTF-8"?>
<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">
<Instrument ID="Instrument:0"><Microscope Model="{model}"/>
  <Objective ID="Objective:0" LensNA="0.3" Immersion="Air" NominalMagnification="10"/>
  <Objective ID="Objective:1" LensNA="1.4" Immersion="Oil" NominalMagnification="63"/>
  <Filter ID="Filter:0"><TransmittanceRange CutIn="500" CutOut="550"/></Filter></Instrument>
<Image ID="Image:0" Name="cell"><InstrumentRef ID="Instrument:0"/><ObjectiveSettings ID="Objective:1"/>
<Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SignificantBits="12" SizeX="14" SizeY="12"
  SizeZ="5" SizeC="2" SizeT="1" {sizes}>
  <Channel ID="Channel:0" Name="GFP" Color="16711935" AcquisitionMode="LaserScanningConfocalMicroscopy"
    ExcitationWavelength="0.488" ExcitationWavelengthUnit="&#181;m" PinholeSize="55">
    <LightPath><EmissionFilterRef ID="Filter:0"/></LightPath></Channel>
  <Channel ID="Channel:1" ContrastMethod="DIC"/>
  <TiffData/></Pixels></Image></OME>"""
SIZES = 'PhysicalSizeX="80" PhysicalSizeXUnit="nm" PhysicalSizeY="0.09" PhysicalSizeZ="-0.2"'


def ome_tiff(path, sizes=SIZES, model="LSM 880"):
    tifffile.imwrite(path, CZYX, description=XML.format(sizes=sizes, model=model), ome=False)
    return path


def test_units_and_optics(tmp_path):
    volume = read_volume(ome_tiff(tmp_path / "my cell.ome.tif"))
    assert (volume.name, volume.voxel_size_um, volume.saturation) == ("my cell", (0.2, 0.09, 0.08), 4095)
    np.testing.assert_array_equal(volume.pixels[0], CZYX)
    green, bright = volume.channels
    assert (green.name, green.color, green.transmitted, bright.transmitted) == (
        "GFP",
        (0, 255, 0),
        False,
        True,
    )
    optics = green.optics
    assert (optics.microscope, optics.na, optics.immersion_index) == ("confocal", 1.4, 1.518)
    assert (optics.excitation_nm, optics.emission_nm, optics.pinhole_um) == (488, 525, 55)
    assert optics.magnification == pytest.approx(120, rel=1e-3)
    assert (bright.optics.microscope, bright.optics.emission_nm) == (None, None)


def test_an_unknown_scan_head_gets_no_magnification(tmp_path):
    optics = read_volume(ome_tiff(tmp_path / "a.ome.tif", model="home-built")).channels[0].optics
    assert (optics.pinhole_um, optics.magnification) == (55, None)


def test_a_size_of_one_throughout_is_a_placeholder(tmp_path):
    volume = read_volume(
        ome_tiff(tmp_path / "a.tif", 'PhysicalSizeX="1" PhysicalSizeY="1" PhysicalSizeZ="1.0"')
    )
    assert volume.voxel_size_um == (None, None, None) and "exactly 1 µm" in volume.notes[0]


def test_scenes(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        writer.write(CZYX, metadata={"axes": "CZYX", "Name": "left"})
        writer.write(
            CZYX[1], metadata={"axes": "TYX", "Name": "right", "TimeIncrement": 20, "TimeIncrementUnit": "ms"}
        )
    with pytest.raises(InputError, match="1: left, 2 × 5 × 12 × 14 CZYX; 2: right, 5 × 12 × 14 TYX"):
        read_volume(tmp_path / "a.ome.tif")
    right = read_volume(tmp_path / "a.ome.tif", ReadOptions(scene=2))
    assert right.frame_interval_s == 0.02
    np.testing.assert_array_equal(right.pixels[:, 0, 0], CZYX[1])


def test_a_set_of_files_with_a_companion(tmp_path):
    uuids = [f"urn:uuid:0000000{number}-0000-0000-0000-000000000000" for number in range(2)]
    planes = "".join(
        f'<TiffData FirstC="{c}" PlaneCount="5"><UUID FileName="c{c}.ome.tif">{uuid}</UUID></TiffData>'
        for c, uuid in enumerate(uuids)
    )
    (tmp_path / "set.companion.ome").write_text(
        XML.format(sizes=SIZES, model="").replace("<TiffData/>", planes)
    )
    for c, uuid in enumerate(uuids):
        stub = f'<?xml version="1.0"?><OME UUID="{uuid}"><BinaryOnly MetadataFile="set.companion.ome"/></OME>'
        tifffile.imwrite(tmp_path / f"c{c}.ome.tif", CZYX[c], description=stub, metadata=None, ome=False)
    np.testing.assert_array_equal(read_volume(tmp_path / "c0.ome.tif").pixels[0], CZYX)
    (tmp_path / "c1.ome.tif").unlink()
    with pytest.raises(InputError, match="files of its set are missing"):
        read_volume(tmp_path / "c0.ome.tif")
    (tmp_path / "set.companion.ome").unlink()
    with pytest.raises(InputError, match=r"set\.companion\.ome"):
        read_volume(tmp_path / "c0.ome.tif")


def zarr_image(group, pixels, version):
    axes = [
        {"name": "c", "type": "channel"},
        *({"name": a, "type": "space", "unit": "nanometer"} for a in "zyx"),
    ]
    level = {"path": "s0", "coordinateTransformations": [{"type": "scale", "scale": [1, 100, 45, 40]}]}
    overall = [{"type": "scale", "scale": [1, 2, 2, 2]}]
    metadata = {
        "multiscales": [{"axes": axes, "datasets": [level], "coordinateTransformations": overall}],
        "omero": {"channels": [{"label": "DAPI", "color": "0000FF"}, {}]},
    }
    group.attrs.update({"ome": metadata} if version == 3 else metadata)
    group.create_array("s0", data=pixels, chunks=(1, 2, 8, 8))


@pytest.mark.parametrize("version", [2, 3])
def test_zarr(tmp_path, version):
    zarr_image(zarr.create_group(tmp_path / "a.ome.zarr", zarr_format=version), CZYX, version)
    volume = read_volume(tmp_path / "a.ome.zarr")
    assert (volume.name, volume.axes, volume.voxel_size_um) == ("a", "CZYX", (0.2, 0.09, 0.08))
    assert (volume.channels[0].name, volume.channels[0].color) == ("DAPI", (0, 0, 255))
    np.testing.assert_array_equal(volume.pixels[0, 1, 1:4, 3:], CZYX[1, 1:4, 3:])


def test_zarr_plate(tmp_path):
    root = zarr.create_group(tmp_path / "plate.zarr", zarr_format=2)
    for column in (10, 2):
        zarr_image(root.create_group(f"A/{column}/0"), CZYX + column, 2)
    assert [title.split(",")[0] for title in list_scenes(tmp_path / "plate.zarr")] == ["A/2/0", "A/10/0"]
    np.testing.assert_array_equal(
        read_volume(tmp_path / "plate.zarr", ReadOptions(scene=2)).pixels[0], CZYX + 10
    )


def test_converted_zarr_keeps_its_optics(tmp_path):
    root = zarr.create_group(tmp_path / "a.zarr", zarr_format=2)
    zarr_image(root.create_group("0"), CZYX, 2)
    root.create_group("OME")
    (tmp_path / "a.zarr/OME/METADATA.ome.xml").write_text(XML.format(sizes=SIZES, model=""))
    assert read_volume(tmp_path / "a.zarr").channels[0].optics.na == 1.4


def test_zarr_of_absurd_size(tmp_path):
    zarr_image(zarr.create_group(tmp_path / "a.zarr", zarr_format=2), CZYX, 2)
    header = tmp_path / "a.zarr/s0/.zarray"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"shape": [2, 10**5, 10**5, 10**5]}))
    with pytest.raises(InputError, match="past the limit"):
        read_volume(tmp_path / "a.zarr")
