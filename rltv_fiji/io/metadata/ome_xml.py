"""Read and write OME-XML, which OME-TIFF and some OME-Zarr carry."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import numpy as np

from rltv_fiji.io.metadata import optics
from rltv_fiji.io.metadata import record as records
from rltv_fiji.io.metadata.units import micrometres, positive, seconds, step_um
from rltv_fiji.io.source import StoredImage, check_size
from rltv_fiji.volume import Channel, Volume

_SCHEMA = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
_NOTHING = Element("nothing")


class OmeDocument:
    """A parsed OME-XML text, which describes one image or several."""

    def __init__(self, text: str | bytes) -> None:
        root = fromstring(text)
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]  # each release of the schema has its own namespace
        self.images, self.planes = root.findall("Image"), 0
        for pixels in root.iterfind("Image/Pixels"):
            t, c, z, y, x = (int(pixels.get(f"Size{axis}", 1)) for axis in "TCZYX")
            check_size(t * c * z, y * x)
            self.planes += t * c * z
        self.companion = _child(root, "BinaryOnly").get("MetadataFile")  # holds the metadata instead
        self.file_names = {name for file in root.iter("UUID") if (name := file.get("FileName"))}
        defined = (element for element in root.iter() if not element.tag.endswith(("Ref", "Settings")))
        self._by_id = {element.attrib["ID"]: element for element in defined if "ID" in element.attrib}

    def describe(self, stored: StoredImage, image: Element) -> StoredImage:
        """Return `stored` with the metadata of `image`, which is one of `self.images`."""
        pixels, annotations = _child(image, "Pixels"), map(self._follow, image.iterfind("AnnotationRef"))
        record = records.from_pairs((m.get("K", ""), m.text or "") for a in annotations for m in a.iter("M"))
        steps = {axis: step_um(*_quantity(pixels, f"PhysicalSize{axis}", "µm")) for axis in "ZYX"}
        notes = stored.notes
        if steps["X"] == steps["Y"] == 1 and steps["Z"] in (1, None) and not record:
            steps = {}
            notes += ("Its voxel size of exactly 1 µm is what programs write for none, so it is not used.",)
        steps["T"] = seconds(*_quantity(pixels, "TimeIncrement", "s"))
        channels = tuple(self._channel(image, channel) for channel in pixels.iterfind("Channel"))
        name, bit_depth = image.get("Name", ""), int(positive(pixels.get("SignificantBits")) or 0) or None
        stored = replace(stored, name=name, steps=steps, channels=channels, bit_depth=bit_depth, notes=notes)
        return records.with_record(stored, record)

    def _channel(self, image: Element, channel: Element) -> Channel:
        immersion = _child(image, "ObjectiveSettings")
        objective, instrument = self._follow(immersion), self._follow(_child(image, "InstrumentRef"))
        if objective is _NOTHING and len(instrument.findall("Objective")) == 1:
            objective = _child(instrument, "Objective")
        mode, laser = channel.get("AcquisitionMode", ""), _child(channel, "LightSourceSettings")
        found = optics.OpticsBuilder()
        found.add("microscope", optics.MICROSCOPES.get(mode), "OME AcquisitionMode")
        found.add("na", objective.get("LensNA"), "OME LensNA")
        found.add("immersion_index", immersion.get("RefractiveIndex"), "OME RefractiveIndex")
        found.add_immersion(objective.get("Immersion"), "OME Immersion")
        found.add_objective(objective.get("Model"), "OME objective")
        found.add("excitation_nm", _nanometres(channel, "ExcitationWavelength"), "OME ExcitationWavelength")
        found.add("excitation_nm", _nanometres(laser, "Wavelength"), "OME LightSourceSettings")
        found.add("emission_nm", _nanometres(channel, "EmissionWavelength"), "OME EmissionWavelength")
        passed = _child(self._follow(_child(channel, "LightPath/EmissionFilterRef")), "TransmittanceRange")
        if cut_in := _nanometres(passed, "CutIn"):
            found.add_band((cut_in, _nanometres(passed, "CutOut")), "OME emission filter")
        found.add("pinhole_um", micrometres(*_quantity(channel, "PinholeSize", "µm")), "OME PinholeSize")
        model = _child(instrument, "Microscope").get("Model")
        found.add_scan_head(model, objective.get("NominalMagnification"))
        color = optics.color((int(channel.get("Color", 0)) % 2**32).to_bytes(4))
        transmitted = optics.is_transmitted(mode, *map(channel.get, ("IlluminationType", "ContrastMethod")))
        return Channel(channel.get("Name") or channel.get("Fluor", ""), color, found.build(), transmitted)

    def _follow(self, reference: Element) -> Element:
        return self._by_id.get(reference.get("ID", ""), _NOTHING)


def _quantity(element: Element, name: str, default_unit: str) -> tuple[str | None, str]:
    return element.get(name), element.get(f"{name}Unit", default_unit)


def _nanometres(element: Element, name: str) -> float | None:
    return positive(micrometres(*_quantity(element, name, "nm")), 1000)


def _child(parent: Element, path: str) -> Element:
    return next(parent.iterfind(path), _NOTHING)


def to_xml(volume: Volume, dtype: np.dtype[Any], record: Mapping[str, Any]) -> str:
    """Describe `volume` and its record for an OME-TIFF that holds planes of `dtype` in TZC order."""
    root = Element("OME", xmlns=_SCHEMA, Creator=f"rltv-fiji {record['version']}")
    lens = next((channel.optics for channel in volume.channels if channel.optics.na), None)
    if lens:
        _add(_add(root, "Instrument", ID="Instrument:0"), "Objective", ID="Objective:0", LensNA=lens.na)
    image = _add(root, "Image", ID="Image:0", Name=volume.name)
    if lens:
        _add(image, "InstrumentRef", ID="Instrument:0")
        _add(image, "ObjectiveSettings", ID="Objective:0", RefractiveIndex=lens.immersion_index)
    pixels = _add(
        image, "Pixels", ID="Pixels:0", DimensionOrder="XYCZT", BigEndian="false",
        Type="float" if dtype.kind == "f" else dtype.name, TimeIncrement=volume.frame_interval_s,
        **{f"Size{axis}": size for axis, size in zip("TCZYX", volume.shape, strict=True)},
        **{f"PhysicalSize{axis}": step for axis, step in zip("ZYX", volume.voxel_size_um, strict=True)},
    )  # fmt: skip
    modes = {microscope: mode for mode, microscope in optics.MICROSCOPES.items()}
    for number, channel in enumerate(volume.channels):
        _add(
            pixels, "Channel", ID=f"Channel:0:{number}", SamplesPerPixel=1, Name=channel.name or None,
            Color=channel.color and int.from_bytes([*channel.color, 255], signed=True),
            IlluminationType="Transmitted" if channel.transmitted else None,
            AcquisitionMode=modes.get(channel.optics.microscope or ""), PinholeSize=channel.optics.pinhole_um,
            ExcitationWavelength=channel.optics.excitation_nm, EmissionWavelength=channel.optics.emission_nm,
        )  # fmt: skip
    _add(pixels, "TiffData", IFD=0, PlaneCount=math.prod(volume.shape[:3]))
    _add(image, "AnnotationRef", ID="Annotation:0")
    pairs = _add(_add(_add(root, "StructuredAnnotations"), "MapAnnotation", ID="Annotation:0"), "Value")
    for key, text in records.to_pairs(record).items():
        _add(pairs, "M", K=key).text = text
    return '<?xml version="1.0" encoding="UTF-8"?>' + tostring(root, encoding="us-ascii").decode()


def _add(parent: Element, tag: str, **attributes: Any) -> Element:
    """Add a child with the attributes that are not None, less control characters, which XML cannot hold."""
    stated = {key: filter(str.isprintable, str(v)) for key, v in attributes.items() if v is not None}
    return SubElement(parent, tag, {key: "".join(characters) for key, characters in stated.items()})
