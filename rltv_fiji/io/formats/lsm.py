"""Zeiss LSM: a TIFF whose own header gives the voxel size, and whose scan information gives the optics."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rltv_fiji.io.metadata import optics
from rltv_fiji.io.metadata.optics import Band, Stated
from rltv_fiji.io.metadata.units import positive, seconds, step_um
from rltv_fiji.io.source import Source
from rltv_fiji.volume import Channel

Fields = Mapping[str, Any]
_TWELVE_BIT = 2  # the header's DataType


class _Detection(NamedTuple):
    """One detector that recorded, in its track: the lasers and filters that were set together."""

    names: tuple[str, ...]
    detector: Fields
    track: Fields


def describe(source: Source, header: Fields) -> Source:
    scan = header.get("ScanInformation") or {}
    detections = _detections(scan)
    count = source.size("C")
    colors = header.get("ChannelColors") or {}
    names, rgba = colors.get("ColorNames", []), colors.get("Colors", [])
    bands = list(header.get("ChannelWavelength", []))
    channels = []
    for number in range(count):
        name = names[number] if number < len(names) else ""
        band = bands[number] * 1e9 if number < len(bands) else (0, 0)
        detection = _match(detections, name, number, count)
        channel = _channel(scan, detection, (band[0], band[1]) if band[1] > 0 else None)
        color = optics.color(rgba[number]) if number < len(rgba) else None
        channels.append(replace(channel, name=name, color=color))
    depths = {data.get("BitsPerSample") for one in detections for data in one.track.get("DataChannels", [])}
    stated_depth = positive(depths.pop()) if len(depths) == 1 else None
    twelve = source.dtype.itemsize == 2 and header["DataType"] == _TWELVE_BIT
    gaps = np.diff(header.get("TimeStamps", []))
    interval = header.get("TimeIntervall") or (np.median(gaps) if len(gaps) else None)
    steps = {axis: step_um(header[f"VoxelSize{axis}"], "m") for axis in "ZYX"}
    return replace(
        source,
        format="Zeiss LSM",
        steps=steps | {"T": seconds(interval, "s")},
        channels=tuple(channels),
        bit_depth=int(stated_depth or (12 if twelve else 8 * source.dtype.itemsize)),
    )


def _detections(scan: Fields) -> list[_Detection]:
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


def _channel(scan: Fields, detection: _Detection | None, band: Band | None) -> Channel:
    objective = scan.get("Objective", "")
    stated = optics.from_objective(objective, "LSM objective")
    # Zeiss names the medium of every immersion objective.
    if len(stated) == 1 and (positive(stated[0].value) or 1) < 1:
        stated.append(Stated("immersion_index", 1.0, f"{stated[0].source} (names no immersion: air)"))
    if detection is None:
        return Channel(optics=optics.collect(*stated, *optics.from_band(band, "LSM channel")))
    _, detector, track = detection
    if detector.get("PointDetectorName") == "PmtD" or optics.names_transmitted_detector(detection.names[0]):
        return Channel(optics=optics.collect(*stated), transmitted=True)
    if band is None and positive(detector.get("SpiWavelengthStop")):
        band = detector["SpiWavelengthStart"], detector["SpiWavelengthStop"]
    filter_name = "" if band else detector.get("FilterName", "")
    band = band or optics.filter_band(filter_name)
    lasers = track.get("IlluminationChannels", [])
    # Some versions list all lines and flag those in use ("Aquire", sic); others list only those, unflagged.
    lines = [laser.get("Wavelength") for laser in [one for one in lasers if one.get("Aquire")] or lasers]
    airyscan = detection.names[0] == "ChA"  # its PSF is not that of its wide pinhole
    pinhole = None if airyscan else positive(detector.get("PinholeDiameter"))
    return Channel(
        optics=optics.collect(
            *stated,
            *optics.from_band(
                band, f"LSM filter '{filter_name}'" if filter_name else "LSM spectral detector"
            ),
            *optics.from_lasers(lines, band, "LSM laser line"),
            Stated("microscope", pinhole and "confocal", "LSM detector with a pinhole"),
            Stated("pinhole_um", pinhole, "LSM pinhole diameter"),
            *optics.from_scan_head(_scan_head(track), optics.objective_magnification(objective)),
        )
    )


def _scan_head(track: Fields) -> str | None:
    """The file does not name its instrument, but each generation names its main beam splitter differently."""
    splitters = " ".join(str(splitter.get("Filter")) for splitter in track.get("BeamSplitters", []))
    if "MBS" in splitters:
        return "LSM 700" if re.search("555|639", splitters) else "LSM 710"
    return "LSM 510" if re.search("HFT|NT 80/20", splitters) else None
