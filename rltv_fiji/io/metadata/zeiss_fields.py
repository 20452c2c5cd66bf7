"""A CZI channel's optics, from the file's XML or from the copy that Bio-Formats puts in ImageJ's Info."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element

from rltv_fiji.io.metadata import optics
from rltv_fiji.volume import Channel

_CHANNEL = (
    "Name", "Color", "AcquisitionMode", "IlluminationType", "ContrastMethod", "ExcitationWavelength",
    "EmissionWavelength", "DetectionWavelength/Ranges", "PinholeSizeAiry", "ChannelType",
)  # fmt: skip
_OBJECTIVE = ("LensNA", "Immersion", "ImmersionRefractiveIndex", "Manufacturer/Model")
_CONFOCAL = "LaserScanningConfocalMicroscopy"


def channels_from_xml(information: Element) -> tuple[Channel, ...]:
    """Read the channels from the element Metadata/Information of a CZI."""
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
    """Read the channels from Info's pairs, in which Bio-Formats numbers occurrences and not channels."""

    def listed(key: str) -> list[str]:
        return [value for name, value in fields.items() if name.partition(" #")[0] == f"Image/Channel/{key}"]

    own = (name for name in pairs if name.startswith("Information|"))
    fields = {name.removeprefix("Information|").replace("|", "/"): pairs[name] for name in own}
    shared = {key: fields.get(f"Instrument/Objective/{key}") for key in _OBJECTIVE}
    shared["RefractiveIndex"] = fields.get("Image/RefractiveIndex")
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


def _channel(fields: Mapping[str, str | None], source: str) -> Channel:
    name, mode = fields.get("Name") or "", fields.get("AcquisitionMode") or ""
    if (fields.get("ChannelType") or "").startswith("AiryScan"):
        mode = ""  # it is listed as confocal, but its PSF is not that of its wide pinhole
    found = optics.OpticsBuilder()
    found.add("microscope", optics.MICROSCOPES.get(mode), f"{source} AcquisitionMode")
    found.add("na", fields.get("LensNA"), f"{source} LensNA")
    for key in ("RefractiveIndex", "ImmersionRefractiveIndex"):
        found.add("immersion_index", fields.get(key), f"{source} {key}")
    found.add_immersion(fields.get("Immersion"), f"{source} Immersion")
    found.add_objective(fields.get("Manufacturer/Model"), f"{source} objective")
    found.add("excitation_nm", fields.get("ExcitationWavelength"), f"{source} ExcitationWavelength")
    found.add("emission_nm", fields.get("EmissionWavelength"), f"{source} EmissionWavelength")
    found.add_band(optics.filter_band(fields.get("DetectionWavelength/Ranges")), f"{source} detection")
    if mode == _CONFOCAL:  # a camera's channel states a pinhole of 1
        found.add("pinhole_au", fields.get("PinholeSizeAiry"), f"{source} PinholeSizeAiry")
    transmitted = optics.is_transmitted(mode, fields.get("IlluminationType"), fields.get("ContrastMethod"))
    transmitted |= optics.names_transmitted_detector(name)
    return Channel(name, optics.hex_color(fields.get("Color")), found.build(), transmitted)
