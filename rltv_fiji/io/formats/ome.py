"""OME-XML, as OME-TIFF and some OME-Zarr carry it: reading its images, and writing an OME-TIFF."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import numpy as np
import tifffile

from rltv_fiji.io.metadata import optics
from rltv_fiji.io.metadata import record as records
from rltv_fiji.io.metadata.optics import Stated
from rltv_fiji.io.metadata.units import micrometres, nanometres, positive, seconds, step_um
from rltv_fiji.io.source import Source, check_size
from rltv_fiji.io.suffixes import outgrows_tiff
from rltv_fiji.volume import Channel, Volume

_SCHEMA = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
_NOTHING = Element("nothing")


class Document(NamedTuple):
    images: list[Element]
    by_id: dict[str, Element]
    companion: str | None  # the file that holds the metadata in this one's place
    file_names: set[str]  # of a set that holds the planes
    planes: int

    def referred(self, parent: Element, path: str) -> Element:
        return self.by_id.get(_child(parent, path).get("ID", ""), _NOTHING)


def parse(text: str | bytes) -> Document:
    root = fromstring(text)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # each release of the schema has its own namespace
    planes = 0
    for pixels in root.iterfind("Image/Pixels"):
        t, c, z, y, x = (int(pixels.get(f"Size{axis}", 1)) for axis in "TCZYX")
        check_size(t * c * z, y * x)
        planes += t * c * z
    defined = (element for element in root.iter() if not element.tag.endswith(("Ref", "Settings")))
    by_id = {element.attrib["ID"]: element for element in defined if "ID" in element.attrib}
    companion = _child(root, "BinaryOnly").get("MetadataFile")
    names = {name for file in root.iter("UUID") if (name := file.get("FileName"))}
    return Document(root.findall("Image"), by_id, companion, names, planes)


def describe(source: Source, document: Document, image: Element) -> Source:
    pixels = _child(image, "Pixels")
    annotations = (document.by_id.get(ref.get("ID", ""), _NOTHING) for ref in image.iterfind("AnnotationRef"))
    record = records.from_pairs((m.get("K", ""), m.text or "") for a in annotations for m in a.iter("M"))
    steps = {
        axis: step_um(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
    }
    notes = source.notes
    if steps["X"] == steps["Y"] == 1 and steps["Z"] in (1, None) and not record:
        steps = {}
        notes += ("Its voxel size of exactly 1 µm is what programs write for none, so it is not used.",)
    steps["T"] = seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
    channels = tuple(_channel(document, image, channel) for channel in pixels.iterfind("Channel"))
    return replace(
        source,
        name=image.get("Name", ""),
        steps=steps,
        channels=records.recorded_channels(record) or channels,
        bit_depth=int(positive(pixels.get("SignificantBits")) or 0) or None,
        record=record,
        scaling=records.recorded_scaling(record),
        notes=notes,
    )


def _channel(document: Document, image: Element, channel: Element) -> Channel:
    objective = document.referred(image, "ObjectiveSettings")
    instrument = document.referred(image, "InstrumentRef")
    if objective is _NOTHING and len(instrument.findall("Objective")) == 1:
        objective = _child(instrument, "Objective")
    mode = channel.get("AcquisitionMode", "")
    excitation = _wavelength(channel, "ExcitationWavelength")
    laser = _wavelength(_child(channel, "LightSourceSettings"), "Wavelength")
    passed = _child(document.referred(channel, "LightPath/EmissionFilterRef"), "TransmittanceRange")
    cut_in = _wavelength(passed, "CutIn")
    pinhole = micrometres(channel.get("PinholeSize"), channel.get("PinholeSizeUnit", "µm"))
    found = optics.collect(
        Stated("microscope", optics.MICROSCOPES.get(mode), "OME AcquisitionMode"),
        Stated("na", objective.get("LensNA"), "OME LensNA"),
        Stated(
            "immersion_index",
            _child(image, "ObjectiveSettings").get("RefractiveIndex"),
            "OME RefractiveIndex",
        ),
        *optics.from_immersion(objective.get("Immersion"), "OME Immersion"),
        *optics.from_objective(objective.get("Model"), "OME objective"),
        Stated("excitation_nm", excitation, "OME ExcitationWavelength"),
        Stated("excitation_nm", laser, "OME LightSourceSettings"),
        Stated("emission_nm", _wavelength(channel, "EmissionWavelength"), "OME EmissionWavelength"),
        *optics.from_band((cut_in, _wavelength(passed, "CutOut")) if cut_in else None, "OME emission filter"),
        Stated("pinhole_um", pinhole, "OME PinholeSize"),
        *optics.from_scan_head(
            _child(instrument, "Microscope").get("Model"), objective.get("NominalMagnification")
        ),
    )
    return Channel(
        channel.get("Name") or channel.get("Fluor", ""),
        optics.color((int(channel.get("Color", 0)) % 2**32).to_bytes(4)),
        found,
        optics.is_transmitted([mode, channel.get("IlluminationType"), channel.get("ContrastMethod")]),
    )


def _wavelength(element: Element, name: str) -> float | None:
    return nanometres(element.get(name), element.get(f"{name}Unit", "nm"))


def _child(parent: Element, path: str) -> Element:
    return next(parent.iterfind(path), _NOTHING)


def create(path: Path, like: Volume, dtype: np.dtype[Any], record: Mapping[str, Any]) -> int:
    """Write an OME-TIFF of zeros and return where its planes begin. They follow in TZC order."""
    height, width = like.shape[3:]
    _, y, x = like.voxel_size_um
    with tifffile.TiffWriter(
        path, bigtiff=outgrows_tiff(like.shape, dtype.itemsize), byteorder="<", ome=False
    ) as writer:
        located = writer.write(
            shape=(math.prod(like.shape[:3]), height, width),
            dtype=dtype,
            photometric="minisblack",
            description=_xml(like, dtype, record),
            metadata=None,
            resolution=(1e4 / x, 1e4 / y) if x and y else None,
            resolutionunit="centimeter" if x and y else None,
            returnoffset=True,
        )
    assert located is not None
    return located[0]


def _xml(volume: Volume, dtype: np.dtype[Any], record: Mapping[str, Any]) -> str:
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
    """XML cannot hold control characters, even escaped."""
    stated = {key: str(value) for key, value in attributes.items() if value is not None}
    return SubElement(
        parent, tag, {key: "".join(filter(str.isprintable, text)) for key, text in stated.items()}
    )
