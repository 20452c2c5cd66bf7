"""Zeiss LSM: a TIFF whose own header gives the voxel size, and whose scan information gives the optics."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rltv_fiji.io.metadata import optics
from rltv_fiji.io.metadata.units import positive, seconds, step_um
from rltv_fiji.io.source import StoredImage
from rltv_fiji.volume import Channel

_TWELVE_BIT = 2  # the header's DataType


class _Detection(NamedTuple):
    """One detector that recorded, in its track: the lasers and filters that were set together."""

    names: tuple[str, ...]
    detector: Mapping[str, Any]
    track: Mapping[str, Any]


def describe(image: StoredImage, header: Mapping[str, Any]) -> StoredImage:
    """Return `image` with the metadata of `header`, which is tifffile's `lsm_metadata`."""
    scan = header.get("ScanInformation") or {}
    objective, detections, count = scan.get("Objective", ""), _detections(scan), image.size("C")
    colors = header.get("ChannelColors") or {}
    names, rgba = colors.get("ColorNames", []), colors.get("Colors", [])
    bands = list(header.get("ChannelWavelength", []))
    channels = []
    for number in range(count):
        name = names[number] if number < len(names) else ""
        band = bands[number] * 1e9 if number < len(bands) else (0, 0)
        detection = _match(detections, name, number, count)
        channel = _channel(objective, detection, (band[0], band[1]) if band[1] > 0 else None)
        color = optics.color(rgba[number]) if number < len(rgba) else None
        channels.append(replace(channel, name=name, color=color))
    depths = {data.get("BitsPerSample") for one in detections for data in one.track.get("DataChannels", [])}
    stated_depth = positive(depths.pop()) if len(depths) == 1 else None
    twelve = image.dtype.itemsize == 2 and header["DataType"] == _TWELVE_BIT
    gaps = np.diff(header.get("TimeStamps", []))
    interval = header.get("TimeIntervall") or (np.median(gaps) if len(gaps) else None)
    steps = {axis: step_um(header[f"VoxelSize{axis}"], "m") for axis in "ZYX"}
    return replace(
        image,
        format="Zeiss LSM",
        steps=steps | {"T": seconds(interval, "s")},
        channels=tuple(channels),
        bit_depth=int(stated_depth or (12 if twelve else 8 * image.dtype.itemsize)),
    )


def _detections(scan: Mapping[str, Any]) -> list[_Detection]:
    tracks = [t for t in scan.get("Tracks", []) if t.get("Acquire") and not t.get("IsBleachTrack")]
    return [
        _Detection((name := detector.get("ChannelName", ""), f"{name}-T{number}"), detector, track)
        for number, track in enumerate(tracks, 1)
        for detector in track.get("DetectionChannels", [])
        if detector.get("Acquire")
    ]


def _match(detections: list[_Detection], name: str, number: int, count: int) -> _Detection | None:
    """Channels are named 'Ch2-T1' for a detector and a track, unless the user renamed them."""
    named = [detection for detection in detections if name in detection.names]
    if len(named) == 1:
        return named[0]
    if len(detections) == count:
        return detections[number]
    return detections[0] if len(detections) == 1 else None  # a spectral detector gives many channels


def _channel(objective: str, detection: _Detection | None, band: optics.Passband | None) -> Channel:
    found = optics.OpticsBuilder()
    found.add_objective(objective, "LSM objective", dry_by_default=True)  # Zeiss names every immersion
    if detection is None:
        found.add_band(band, "LSM channel")
        return Channel(optics=found.build())
    (name, _), detector, track = detection
    if detector.get("PointDetectorName") == "PmtD" or optics.names_transmitted_detector(name):
        return Channel(optics=found.build(), transmitted=True)
    if band is None and positive(detector.get("SpiWavelengthStop")):
        band = detector["SpiWavelengthStart"], detector["SpiWavelengthStop"]
    filter_name = "" if band else detector.get("FilterName", "")
    band = band or optics.filter_band(filter_name)
    found.add_band(band, f"LSM filter '{filter_name}'" if filter_name else "LSM spectral detector")
    lasers = track.get("IlluminationChannels", [])
    # Some versions list all lines and flag those in use ("Aquire", sic); others list only those, unflagged.
    lines = [laser.get("Wavelength") for laser in [one for one in lasers if one.get("Aquire")] or lasers]
    found.add_lasers(lines, band, "LSM laser line")
    # ChA is the Airyscan detector, whose PSF is not that of its wide pinhole.
    if name != "ChA" and (pinhole := positive(detector.get("PinholeDiameter"))):
        found.add("microscope", "confocal", "LSM detector with a pinhole")
        found.add("pinhole_um", pinhole, "LSM pinhole diameter")
    if magnification := re.search(r"(\d+(?:\.\d+)?)x", objective, re.IGNORECASE):
        found.add_scan_head(_scan_head(track), magnification[1])
    return Channel(optics=found.build())


def _scan_head(track: Mapping[str, Any]) -> str | None:
    """The file does not name its instrument, but each generation names its main beam splitter differently."""
    splitters = " ".join(str(splitter.get("Filter")) for splitter in track.get("BeamSplitters", []))
    if "MBS" in splitters:
        return "LSM 700" if re.search("555|639", splitters) else "LSM 710"
    return "LSM 510" if re.search("HFT|NT 80/20", splitters) else None
