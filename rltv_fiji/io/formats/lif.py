"""Leica LIF through liffile. The optics are those of LAS X's hardware settings."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import liffile
from numpy.typing import NDArray

from rltv_fiji.io.metadata import optics
from rltv_fiji.io.metadata.units import micrometres, positive, seconds, step_um
from rltv_fiji.io.regions import Slices, gather
from rltv_fiji.io.source import CUT_SHORT, StoredImage
from rltv_fiji.volume import Channel

_DIMENSIONS = {"1": "X", "2": "Y", "3": "Z", "4": "T"}
_AXES = {axis: axis for axis in "TCZYXS"} | {"λ": "C", "Λ": "C"}  # sweeps of emission and excitation
_COLORS = {
    "Red": (255, 0, 0), "Green": (0, 255, 0), "Blue": (0, 0, 255), "Cyan": (0, 255, 255),
    "Magenta": (255, 0, 255), "Yellow": (255, 255, 0), "Gray": (255, 255, 255),
}  # fmt: skip
_CONFOCAL = "ATLConfocalSettingDefinition"


def open_images(path: Path) -> list[StoredImage]:
    with liffile.LifFile(path) as file:
        images = [(n, image) for n, image in enumerate(file.images) if not image.is_flim and image.ndim > 1]
        return [_stored_image(path, number, image) for number, image in images]


def _stored_image(path: Path, number: int, image: Any) -> StoredImage:
    stored = image.memory_block
    whole = stored.offset > 0 and image.nbytes <= stored.size <= path.stat().st_size - stored.offset
    dims, dtype = image.dims, image.dtype
    leading = len(dims) - (3 if dims[-1] == "S" else 2)

    def read(region: Slices) -> NDArray[Any]:
        def plane(index: tuple[int, ...]) -> NDArray[Any]:
            return reopened.frame(**dict(zip(dims, index, strict=False)))[region[leading:]]

        with liffile.LifFile(path) as file:
            reopened: Any = file.images[number]
            return gather(region, leading, dtype, plane)

    element = image.xml_element.find("Data/Image")
    described = element.findall("ImageDescription/Channels/ChannelDescription")
    colors = [_COLORS.get(channel.get("LUTName")) for channel in described]
    return StoredImage(
        "".join(_AXES.get(axis, "P") for axis in dims),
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
    """Leica's length of a dimension runs from the centre of its first element to that of its last."""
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
    channels = [_camera_channel(main, channel) for channel in main.iter("WideFieldChannelInfo")]
    if main.tag == _CONFOCAL:
        # A sequential scan has one setting for each pass, which holds only what changes.
        passes = hardware.findall(f"LDM_Block_Sequential/LDM_Block_Sequential_List/{_CONFOCAL}")
        for setting in passes or [main]:
            detectors = setting.iterfind(".//Detector[@IsActive='1']")
            channels += [_scanned_channel(main, setting, detector) for detector in detectors]
    if len(channels) != len(colors):
        channels = [Channel(optics=_objective(main).build())] * len(colors)
    return tuple(replace(channel, color=color) for channel, color in zip(channels, colors, strict=True))


def _objective(main: Element) -> optics.OpticsBuilder:
    found = optics.OpticsBuilder()
    found.add("na", main.get("NumericalAperture"), "LIF NumericalAperture")
    found.add("immersion_index", main.get("RefractionIndex"), "LIF RefractionIndex")
    found.add_objective(main.get("ObjectiveName"), "LIF objective")
    return found


def _camera_channel(main: Element, channel: Element) -> Channel:
    found = _objective(main)
    found.add("microscope", "widefield", "LIF camera channel")
    found.add("emission_nm", channel.get("EmissionWavelength"), "LIF EmissionWavelength")
    transmitted = channel.get("ContrastingMethodName", "").startswith("TL")
    return Channel(channel.get("UserDefName", ""), optics=found.build(), transmitted=transmitted)


def _scanned_channel(main: Element, setting: Element, detector: Element) -> Channel:
    name, found = detector.get("Name", ""), _objective(main)
    if detector.get("ScanType") == "TLD" or optics.names_transmitted_detector(name):
        return Channel(name, optics=found.build(), transmitted=True)
    bands = (*setting.iter("MultiBand"), *main.iter("MultiBand"))
    window = next((band.attrib for band in bands if band.get("Channel") == detector.get("Channel")), {})
    band = (float(window["LeftWorld"]), float(window["RightWorld"])) if window else None
    lasers_on = [line for line in setting.iter("LaserLineSetting") if positive(line.get("IntensityDev"))]
    found.add_band(band, "LIF detector")
    found.add_lasers((line.get("LaserLine") for line in lasers_on), band, "LIF laser line")
    if detector.get("ScanType", "Internal") == "Internal":  # other detectors are not behind the pinhole
        _add_pinhole(found, main.attrib | setting.attrib)
    return Channel(window.get("DyeName", "").removeprefix("Leica/") or name, optics=found.build())


def _add_pinhole(found: optics.OpticsBuilder, setting: dict[str, str]) -> None:
    """Leica's Airy units are for one reference wavelength, so they serve only to give the magnification."""
    size = micrometres(setting.get("Pinhole"), "m")
    airy, na = positive(setting.get("PinholeAiry")), positive(setting.get("NumericalAperture"))
    reference = micrometres(setting.get("EmissionWavelengthForPinholeAiryCalculation", 580), "nm")
    found.add("microscope", "confocal", "LIF confocal setting")
    found.add("pinhole_um", size, "LIF Pinhole")
    if size and airy and na and reference:
        source = f"LIF PinholeAiry ({airy:.2f} AU at {1000 * reference:.0f} nm)"
        found.add("magnification", round(size * na / (1.22 * reference * airy), 2), source)
