"""Infer a channel's optics, colour and kind from what files say about objectives, filters and lasers."""

import re
from collections.abc import Iterable
from typing import Any

from rltv_fiji.io.metadata.units import positive
from rltv_fiji.volume import Optics

Passband = tuple[float, float | None]  # detected wavelengths in nm; a long-pass filter has no upper end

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
_TRANSMITTED = r"transmitted|brightfield|phase|dic|hoffmanmodulation|obliqueillumination|darkfield"
# How much a scan head magnifies between the objective's image and the pinhole. See docs/files.md.
_SCAN_HEADS = {"LSM 510": 3.33, "LSM 700": 1.53, "LSM 710": 1.9048, "LSM 780": 1.9048, "LSM 880": 1.9048}
_SHORTEST_TWO_PHOTON_NM = 680


class OpticsBuilder:
    """Collects what a file states or implies about one channel. Each field keeps its first plausible value.

    Every `source` tells the user where in the file a value came from. It is only ever displayed.
    """

    def __init__(self) -> None:
        self._found: dict[str, tuple[Any, str]] = {}

    def build(self) -> Optics:
        if "pinhole_um" not in self._found:  # the magnification serves only to convert that size
            self._found.pop("magnification", None)
        values = {field: value for field, (value, _) in self._found.items()}
        return Optics(**values, sources={field: source for field, (_, source) in self._found.items()})

    def add(self, field: str, value: Any, source: str) -> None:
        """Offer a value for a field of `Optics`. It may be a number as text, or None."""
        if field in _PLAUSIBLE:
            low, high = _PLAUSIBLE[field]
            value = number if (number := positive(value)) and low <= number <= high else None
        if value:
            self._found.setdefault(field, (value, source))

    def add_immersion(self, text: str | None, source: str) -> bool:
        """Take the usual index of the medium that `text` names, and return whether it names one."""
        for pattern, index in _IMMERSION_INDEX.items():
            if match := re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])", text or "", re.IGNORECASE):
                self.add("immersion_index", index, f"{source} (usual index of '{match[0]}')")
                return True
        return False

    def add_objective(self, name: str | None, source: str, dry_by_default: bool = False) -> None:
        """Take the NA and the immersion from a name such as 'Plan-Apochromat 63x/1.4 Oil'."""
        source = f"{source} '{' '.join((name or '').split())}'"
        match = re.search(r"\dx\s*/\s*(\d[.,]\d+)", name or "", re.IGNORECASE)
        na = positive(match and match[1].replace(",", "."))
        self.add("na", na, source)
        if not self.add_immersion(name, source) and dry_by_default and na and na < 1:
            self.add("immersion_index", 1.0, f"{source} (names no immersion: air)")

    def add_scan_head(self, model: str | None, objective_magnification: Any) -> None:
        """Take the magnification from the sample to the pinhole, if the instrument is a known one."""
        nominal = positive(objective_magnification)
        for head, relay in _SCAN_HEADS.items():
            if nominal and head.replace(" ", "") in (model or "").replace(" ", "").upper():
                self.add("magnification", nominal * relay, f"{nominal:g}× objective × {relay:g} in an {head}")

    def add_band(self, band: Passband | None, source: str) -> None:
        """Take the emission wavelength from the detected band."""
        low, high = band or (0, None)
        if high is None:
            self.add("emission_nm", low, f"{source} (edge of the long-pass filter)")
        else:
            middle = round((low + high) / 2, 1)
            self.add("emission_nm", middle, f"{source} (middle of {low:.0f}-{high:.0f} nm)")

    def add_lasers(self, lines_nm: Iterable[Any], band: Passband | None, source: str) -> None:
        """Of the laser lines that were on together, take the nearest below the band as its excitation."""
        lines = sorted({line for stated in lines_nm if (line := positive(stated))})
        if band is None:
            self.add("excitation_nm", lines[0] if len(lines) == 1 else None, source)
        elif below := [line for line in lines if line < (band[0] + (band[1] or band[0])) / 2]:
            nearest = " (nearest below the detected band)" if len(lines) > 1 else ""
            self.add("excitation_nm", below[-1], source + nearest)
        elif len(infrared := [line for line in lines if line >= _SHORTEST_TWO_PHOTON_NM]) == 1:
            self.add("microscope", "two-photon", f"{source} (infrared, beyond the detected band)")
            self.add("excitation_nm", infrared[0], source)


def filter_band(name: str | None) -> Passband | None:
    """Read a filter's name, such as 'BP 505-530' or 'LP 560'. Return None unless it has exactly one band."""
    ranges = re.findall(r"(\d{3}(?:\.\d+)?)\s*-\s*(\d{3}(?:\.\d+)?)", name or "")
    edges = re.findall(r"LP\s*(\d{3})", name or "")
    if len(ranges) + len(edges) != 1:
        return None
    return (float(ranges[0][0]), float(ranges[0][1])) if ranges else (float(edges[0]), None)


def is_transmitted(*terms: str | None) -> bool:
    """Recognise transmitted light by OME's and CZI's illumination types, contrast methods and modes."""
    stated = {term.lower() for term in terms if term}
    return any(re.fullmatch(_TRANSMITTED, term) for term in stated) and "fluorescence" not in stated


def names_transmitted_detector(name: str) -> bool:
    """Recognise Zeiss's, Nikon's and Leica's transmission detectors, which files often call fluorescence."""
    return bool(re.match(r"(ChD|T.?PMT|ESID|TD|PMT Trans|Trans PMT)(?![A-Za-z0-9])", name))


def hex_color(text: Any) -> tuple[int, int, int] | None:
    """Read RRGGBB or #AARRGGBB as `color` does."""
    match = re.search(r"[0-9A-Fa-f]{6}$", str(text))
    return color(bytes.fromhex(match[0])) if match else None


def color(levels: Iterable[Any]) -> tuple[int, int, int] | None:
    """Return the first three levels as red, green and blue, or None for black, which stands for no colour."""
    red, green, blue, *_ = map(int, levels)
    return (red, green, blue) if red or green or blue else None
