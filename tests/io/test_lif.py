import struct

import numpy as np

from rltv_fiji.io.read import read_volume

ZCYX = np.random.default_rng(10).integers(4096, size=(4, 3, 6, 8), dtype=np.uint16)


def scan_pass(laser_nm, *detectors):
    listed = "".join(f'<Detector Name="{n}" Channel="{c}" IsActive="1"/>' for n, c in detectors)
    return f"""<ATLConfocalSettingDefinition>
        <LaserLineSetting LaserLine="{laser_nm}" IntensityDev="2"/>
        <LaserLineSetting LaserLine="514" IntensityDev="0"/>
        <Detector Name="PMT 4" Channel="4" IsActive="0"/>{listed}</ATLConfocalSettingDefinition>"""


def write_lif(path):
    """From the format's layout: a 12-bit stack, scanned in two passes, with z running downwards."""
    channel = """<ChannelDescription DataType="0" ChannelTag="0" Resolution="12" NameOfMeasuredQuantity=""
        Min="0" Max="4095" Unit="" LUTName="Red" IsLUTInverted="0" BytesInc="{}" BitInc="0"/>"""
    dimension = """<DimensionDescription DimID="{}" NumberOfElements="{}" Origin="0" Length="{}" Unit="m"
        BitInc="0" BytesInc="{}"/>"""
    dimensions = [(1, 8, 7e-7, 2), (2, 6, 5e-7, 16), (3, 4, -9e-7, 288)]
    xml = f"""<LMSDataContainerHeader Version="2"><Element Name="project"><Children><Element Name="cell">
        <Data><Image><ImageDescription>
            <Channels>{"".join(channel.format(96 * n) for n in range(3))}</Channels>
            <Dimensions>{"".join(dimension.format(*one) for one in dimensions)}</Dimensions>
        </ImageDescription><Attachment Name="HardwareSetting">
            <ATLConfocalSettingDefinition NumericalAperture="1.4" RefractionIndex="1.518" Pinhole="9.55e-5"
                PinholeAiry="1"><MultiBand Channel="1" LeftWorld="420" RightWorld="480"/>
                <MultiBand Channel="3" LeftWorld="570" RightWorld="630"/></ATLConfocalSettingDefinition>
            <LDM_Block_Sequential><LDM_Block_Sequential_List>
                {scan_pass(561, ("HyD 3", 3), ("PMT Trans", 100))}{scan_pass(405, ("PMT 1", 1))}
            </LDM_Block_Sequential_List></LDM_Block_Sequential>
        </Attachment></Image></Data><Memory Size="{ZCYX.nbytes}" MemoryBlockID="M"/>
        </Element></Children></Element></LMSDataContainerHeader>"""
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, ZCYX.nbytes, 0x2A, 1) + "M".encode("utf-16-le")
    path.write_bytes(header + block + ZCYX.tobytes())
    return path


def test_a_sequential_scan(tmp_path):
    volume = read_volume(write_lif(tmp_path / "a.lif"))
    assert (volume.axes, volume.voxel_size_um, volume.saturation) == ("ZCYX", (0.3, 0.1, 0.1), 4095)
    np.testing.assert_array_equal(volume.to_array(), ZCYX)
    found = [(c.optics.excitation_nm, c.optics.emission_nm, c.transmitted) for c in volume.channels]
    assert found == [(561, 600, False), (None, None, True), (405, 450, False)]
    assert round(volume.channels[2].optics.magnification) == 3 * 63
