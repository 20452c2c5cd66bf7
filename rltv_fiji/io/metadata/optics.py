"""Turn what files say about objectives, filters and lasers into `Optics`, keeping each value's source."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rltv_fiji.io.metadata.units import positive
from rltv_fiji.volume import Optics


class Stated(NamedTuple):
    field: str
    value: Any
    source: str


Band = tuple[float, float | None]
"""A range of detected wavelengths in nanometres; a long-pass filter has no upper end."""

# Files put 0, -1 and the like for "not set".
_PLAUSIBLE = {
    "na": (0.01, 1.8),
    "immersion_index": (1.0, 1.9),
    "excitation_nm": (200, 2500),
    "emission_nm": (200, 2500),
    "pinhole_au": (0.01, 100),
    "pinhole_um": (0.01, 10_000),
    "magnification": (0.1, 100_000),
}
_IMMERSION_INDEX = {
    r"multi|imm": None,  # the objective takes several media
    r"sil(?:icone?)?(?: ?oil)?": 1.406,
    r"oil": 1.518,
    r"glyc\w*": 1.456,
    r"water(?:dipping)?|w|wi": 1.333,
    r"air|dry": 1.0,
}
# The acquisition modes of the OME schema, which CZI shares.
MICROSCOPES = {
    "WideField": "widefield",
    "LaserScanningConfocalMicroscopy": "confocal",
    "SpinningDiskConfocal": "spinning-disk",
    "MultiPhotonMicroscopy": "two-photon",
}
_TRANSMITTED = {
    "transmitted",
    "brightfield",
    "phase",
    "dic",
    "hoffmanmodulation",
    "obliqueillumination",
    "darkfield",
}

# How much a scan head magnifies between the objective's image and the pinhole. See docs/files.md.
SCAN_HEADS = {"LSM 510": 3.33, "LSM 700": 1.53, "LSM 710": 1.9048, "LSM 780": 1.9048, "LSM 880": 1.9048}
_SHORTEST_TWO_PHOTON_NM = 680


def collect(*statements: Stated) -> Optics:
    """For each field, the first plausible statement."""
    values: dict[str, Any] = {}
    sources = {}
    for field, value, source in statements:
        if field in _PLAUSIBLE:
            low, high = _PLAUSIBLE[field]
            value = number if (number := positive(value)) and low <= number <= high else None
        if value and field not in values:
            values[field], sources[field] = value, source
    if "pinhole_um" not in values and values.pop("magnification", None):
        del sources["magnification"]
    return Optics(**values, sources=sources)


def from_immersion(medium: str | None, source: str) -> list[Stated]:
    for pattern, index in _IMMERSION_INDEX.items():
        if match := re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])", medium or "", re.IGNORECASE):
            return [Stated("immersion_index", index, f"{source} (usual index of '{match[0]}')")]
    return []


def from_objective(name: str | None, source: str) -> list[Stated]:
    """From a name such as 'Plan-Apochromat 63x/1.4 Oil'."""
    source = f"{source} '{' '.join((name or '').split())}'"
    match = re.search(r"\dx\s*/\s*(\d[.,]\d+)", name or "", re.IGNORECASE)
    return [Stated("na", match and match[1].replace(",", "."), source), *from_immersion(name, source)]


def objective_magnification(name: str | None) -> float | None:
    match = re.search(r"(\d+(?:\.\d+)?)x", name or "", re.IGNORECASE)
    return positive(match and match[1])


def from_scan_head(model: str | None, objective: Any) -> list[Stated]:
    """The magnification from the sample to the pinhole, if the instrument is a known one."""
    for head, relay in SCAN_HEADS.items():
        if head.replace(" ", "") in (model or "").replace(" ", "").upper() and (
            nominal := positive(objective)
        ):
            return [
                Stated("magnification", nominal * relay, f"{nominal:g}× objective × {relay:g} in an {head}")
            ]
    return []


def filter_band(name: str | None) -> Band | None:
    """From a name such as 'BP 505-530' or 'LP 560', or from a bare range. None if there are several bands."""
    ranges = re.findall(r"(\d{3}(?:\.\d+)?)\s*-\s*(\d{3}(?:\.\d+)?)", name or "")
    edges = re.findall(r"LP\s*(\d{3})", name or "")
    if len(ranges) + len(edges) != 1:
        return None
    return (float(ranges[0][0]), float(ranges[0][1])) if ranges else (float(edges[0]), None)


def from_band(band: Band | None, source: str) -> list[Stated]:
    if band is None:
        return []
    low, high = band
    if high is None:
        return [Stated("emission_nm", low, f"{source} (edge of the long-pass filter)")]
    return [
        Stated("emission_nm", round((low + high) / 2, 1), f"{source} (middle of {low:.0f}-{high:.0f} nm)")
    ]


def from_lasers(lines_nm: Iterable[Any], band: Band | None, source: str) -> list[Stated]:
    """Of the lines that were on together, the one that excites a band is the nearest below it."""
    lines = sorted({line for stated in lines_nm if (line := positive(stated))})
    if band is None:
        return [Stated("excitation_nm", lines[0], source)] if len(lines) == 1 else []
    if below := [line for line in lines if line < (band[0] + (band[1] or band[0])) / 2]:
        nearest = " (nearest below the detected band)" if len(lines) > 1 else ""
        return [Stated("excitation_nm", below[-1], source + nearest)]
    if len(infrared := [line for line in lines if line >= _SHORTEST_TWO_PHOTON_NM]) == 1:
        return [
            Stated("microscope", "two-photon", f"{source} (infrared, beyond the detected band)"),
            Stated("excitation_nm", infrared[0], source),
        ]
    return []


def is_transmitted(terms: Sequence[str | None]) -> bool:
    """From illumination types, contrast methods and acquisition modes, as OME and CZI name them."""
    stated = {term.lower() for term in terms if term}
    return bool(stated & _TRANSMITTED) and "fluorescence" not in stated


def names_transmitted_detector(name: str) -> bool:
    """Zeiss's ChD, T-PMT and ESID, Nikon's TD and Leica's PMT Trans; files often call these fluorescence."""
    return bool(re.match(r"(ChD|T.?PMT|ESID|TD|PMT Trans|Trans PMT)(?![A-Za-z0-9])", name))


def hex_color(text: Any) -> tuple[int, int, int] | None:
    """From RRGGBB or #AARRGGBB. Black stands for no colour."""
    match = re.search(r"[0-9A-Fa-f]{6}$", str(text))
    return color(bytes.fromhex(match[0])) if match else None


def color(levels: Iterable[Any]) -> tuple[int, int, int] | None:
    red, green, blue, *_ = map(int, levels)
    return (red, green, blue) if red or green or blue else None
