"""A CZI channel's optics, from the file's XML or from the copy that Bio-Formats puts in ImageJ's Info."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element

from rltv_fiji.io.metadata import optics
from rltv_fiji.io.metadata.optics import Stated
from rltv_fiji.volume import Channel

_CHANNEL = (
    "Name", "Color", "AcquisitionMode", "IlluminationType", "ContrastMethod", "ExcitationWavelength",
    "EmissionWavelength", "DetectionWavelength/Ranges", "PinholeSizeAiry", "ChannelType",
)  # fmt: skip
_OBJECTIVE = ("LensNA", "Immersion", "ImmersionRefractiveIndex", "Manufacturer/Model")
_CONFOCAL = "LaserScanningConfocalMicroscopy"

Fields = Mapping[str, str | None]


def channels_from_xml(information: Element) -> tuple[Channel, ...]:
    objectives = information.findall("Instrument/Objectives/Objective")
    used = {reference.get("Id") for reference in information.iterfind("Image//ObjectiveRef")}
    objectives = [one for one in objectives if one.get("Id") in used] or objectives
    shared = {key: objectives[0].findtext(key) for key in _OBJECTIVE} if len(objectives) == 1 else {}
    shared["RefractiveIndex"] = information.findtext("Image/ObjectiveSettings/RefractiveIndex")
    return tuple(
        _channel(shared | {key: channel.findtext(key) or channel.get(key) for key in _CHANNEL}, "CZI")
        for channel in information.iterfind("Image/Dimensions/Channels/Channel")
    )


def channels_from_pairs(pairs: Mapping[str, str]) -> tuple[Channel, ...]:
    """Bio-Formats numbers a key's occurrences, not the channels, so a list with gaps needs care."""

    def listed(key: str) -> list[str]:
        key = f"Information|Image|Channel|{key.replace('/', '|')}"
        return [value for name, value in pairs.items() if name.partition(" #")[0] == key]

    shared = {
        key: pairs.get(f"Information|Instrument|Objective|{key.replace('/', '|')}") for key in _OBJECTIVE
    }
    shared["RefractiveIndex"] = pairs.get("Information|Image|RefractiveIndex")
    channels = [dict(shared) for _ in listed("Id")]
    modes = listed("AcquisitionMode")
    scanned = [c for c, mode in zip(channels, modes, strict=False) if mode == _CONFOCAL]
    for key in _CHANNEL:
        values = listed(key)
        # Beside scanned channels, those of a camera have no wavelengths.
        owners = scanned if len(values) < len(channels) == len(modes) else channels
        if len(values) == len(owners):
            for owner, value in zip(owners, values, strict=True):
                owner[key] = value
    return tuple(_channel(fields, "ImageJ Info: CZI") for fields in channels)


def _channel(fields: Fields, source: str) -> Channel:
    def stated(field: str, key: str) -> Stated:
        return Stated(field, fields.get(key), f"{source} {key}")

    mode = fields.get("AcquisitionMode") or ""
    if (fields.get("ChannelType") or "").startswith("AiryScan"):
        mode = ""  # it is listed as confocal, but its PSF is not that of its wide pinhole
    pinhole = [stated("pinhole_au", "PinholeSizeAiry")] if mode == _CONFOCAL else []  # a camera's says 1
    found = optics.collect(
        Stated("microscope", optics.MICROSCOPES.get(mode), f"{source} AcquisitionMode"),
        stated("na", "LensNA"),
        stated("immersion_index", "RefractiveIndex"),
        stated("immersion_index", "ImmersionRefractiveIndex"),
        *optics.from_immersion(fields.get("Immersion"), f"{source} Immersion"),
        *optics.from_objective(fields.get("Manufacturer/Model"), f"{source} objective"),
        stated("excitation_nm", "ExcitationWavelength"),
        stated("emission_nm", "EmissionWavelength"),
        *optics.from_band(
            optics.filter_band(fields.get("DetectionWavelength/Ranges")), f"{source} detection"
        ),
        *pinhole,
    )
    name = fields.get("Name") or ""
    terms = [mode, fields.get("IlluminationType"), fields.get("ContrastMethod")]
    transmitted = optics.is_transmitted(terms) or optics.names_transmitted_detector(name)
    return Channel(name, optics.hex_color(fields.get("Color")), found, transmitted)
