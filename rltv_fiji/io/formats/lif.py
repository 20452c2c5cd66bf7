"""Leica LIF through liffile. The optics are those of LAS X's hardware settings."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import liffile
from numpy.typing import NDArray

from rltv_fiji.io.metadata import optics
from rltv_fiji.io.metadata.optics import Stated
from rltv_fiji.io.metadata.units import micrometres, positive, seconds, step_um
from rltv_fiji.io.source import CUT_SHORT, Region, Source, gather
from rltv_fiji.volume import Channel, Optics

_DIMENSIONS = {"1": "X", "2": "Y", "3": "Z", "4": "T"}
_AXES = {axis: axis for axis in "TCZYXS"} | {"λ": "C", "Λ": "C"}  # sweeps of emission and excitation
_COLORS = {
    "Red": (255, 0, 0), "Green": (0, 255, 0), "Blue": (0, 0, 255), "Cyan": (0, 255, 255),
    "Magenta": (255, 0, 255), "Yellow": (255, 255, 0), "Gray": (255, 255, 255),
}  # fmt: skip
_CONFOCAL = "ATLConfocalSettingDefinition"


def open_sources(path: Path) -> list[Source]:
    with liffile.LifFile(path) as file:
        images = [(n, image) for n, image in enumerate(file.images) if not image.is_flim and image.ndim > 1]
        return [_source(path, number, image) for number, image in images]


def _source(path: Path, number: int, image: Any) -> Source:
    stored = image.memory_block
    whole = stored.offset > 0 and image.nbytes <= stored.size <= path.stat().st_size - stored.offset
    dims, dtype = image.dims, image.dtype
    leading = len(dims) - (3 if dims[-1] == "S" else 2)

    def read(region: Region) -> NDArray[Any]:
        with liffile.LifFile(path) as file:
            reopened: Any = file.images[number]
            frame = reopened.frame
            return gather(region, leading, dtype, lambda index: frame(**dict(zip(dims, index, strict=False))))

    element = image.xml_element.find("Data/Image")
    described = element.findall("ImageDescription/Channels/ChannelDescription")
    axes = "".join(_AXES.get(axis, "P") for axis in dims)
    colors = [_COLORS.get(channel.get("LUTName")) for channel in described]
    return Source(
        axes,
        image.shape,
        dtype,
        read,
        "Leica LIF",
        name=image.path,
        steps=_steps(element),
        channels=_channels(element, colors * image.sizes.get("λ", image.sizes.get("Λ", 1))),
        bit_depth=int(described[0].get("Resolution")),
        fault=None if whole else CUT_SHORT,  # the file's other images may still be good
    )


def _steps(image: Element) -> dict[str, float | None]:
    """A dimension's length runs from the centre of its first element to that of its last."""
    steps = {}
    for dimension in image.iterfind("ImageDescription/Dimensions/DimensionDescription"):
        axis, gaps = _DIMENSIONS.get(dimension.attrib["DimID"]), int(dimension.attrib["NumberOfElements"]) - 1
        if axis and gaps > 0:
            convert = seconds if axis == "T" else step_um
            steps[axis] = convert(float(dimension.attrib["Length"]) / gaps, dimension.get("Unit"))
    return steps


def _channels(image: Element, colors: list[Any]) -> tuple[Channel, ...]:
    hardware = next(image.iterfind("Attachment[@Name='HardwareSetting']"), Element("none"))
    main = next((child for child in hardware if child.tag.endswith("SettingDefinition")), Element("none"))
    objective = [
        Stated("na", main.get("NumericalAperture"), "LIF NumericalAperture"),
        Stated("immersion_index", main.get("RefractionIndex"), "LIF RefractionIndex"),
        *optics.from_objective(main.get("ObjectiveName"), "LIF objective"),
    ]
    found = [_camera_channel(channel, objective) for channel in main.iter("WideFieldChannelInfo")]
    if main.tag == _CONFOCAL:
        # A sequential scan has one setting for each pass, which holds only what changes.
        for setting in hardware.findall(f"LDM_Block_Sequential/LDM_Block_Sequential_List/{_CONFOCAL}") or [
            main
        ]:
            detectors = setting.iterfind(".//Detector[@IsActive='1']")
            found += [_scanned_channel(main, setting, detector, objective) for detector in detectors]
    if len(found) != len(colors):
        found = [("", optics.collect(*objective), False)] * len(colors)
    return tuple(
        Channel(name, color, stated, transmitted)
        for (name, stated, transmitted), color in zip(found, colors, strict=True)
    )


def _camera_channel(channel: Element, objective: list[Stated]) -> tuple[str, Optics, bool]:
    stated = optics.collect(
        *objective,
        Stated("microscope", "widefield", "LIF camera channel"),
        Stated("emission_nm", channel.get("EmissionWavelength"), "LIF EmissionWavelength"),
    )
    return channel.get("UserDefName", ""), stated, channel.get("ContrastingMethodName", "").startswith("TL")


def _scanned_channel(
    main: Element, setting: Element, detector: Element, objective: list[Stated]
) -> tuple[str, Optics, bool]:
    name = detector.get("Name", "")
    if detector.get("ScanType") == "TLD" or optics.names_transmitted_detector(name):
        return name, optics.collect(*objective), True
    bands = (*setting.iter("MultiBand"), *main.iter("MultiBand"))
    window = next((band.attrib for band in bands if band.get("Channel") == detector.get("Channel")), {})
    band = (float(window["LeftWorld"]), float(window["RightWorld"])) if window else None
    lines = [
        line.get("LaserLine")
        for line in setting.iter("LaserLineSetting")
        if positive(line.get("IntensityDev"))
    ]
    behind_pinhole = detector.get("ScanType", "Internal") == "Internal"
    stated = optics.collect(
        *objective,
        *optics.from_band(band, "LIF detector"),
        *optics.from_lasers(lines, band, "LIF laser line"),
        *(_pinhole(main.attrib | setting.attrib) if behind_pinhole else []),
    )
    return window.get("DyeName", "").removeprefix("Leica/") or name, stated, False


def _pinhole(setting: dict[str, str]) -> list[Stated]:
    """Leica's Airy units are for one reference wavelength, so they serve only to give the magnification."""
    size = micrometres(setting.get("Pinhole"), "m")
    airy, na = positive(setting.get("PinholeAiry")), positive(setting.get("NumericalAperture"))
    reference = micrometres(setting.get("EmissionWavelengthForPinholeAiryCalculation", 580), "nm")
    stated = [
        Stated("microscope", "confocal", "LIF confocal setting"),
        Stated("pinhole_um", size, "LIF Pinhole"),
    ]
    if size and airy and na and reference:
        source = f"LIF PinholeAiry ({airy:.2f} AU at {1000 * reference:.0f} nm)"
        stated.append(Stated("magnification", round(size * na / (1.22 * reference * airy), 2), source))
    return stated
