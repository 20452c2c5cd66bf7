"""The optics of a channel: what the file says, corrected by the options, and whether that is possible."""

from collections.abc import Mapping
from dataclasses import fields, replace

from rltv_fiji.errors import InputError
from rltv_fiji.settings.optics import OpticsOptions
from rltv_fiji.volume import Channel, Optics, Spacing

_COMMON = ("microscope", "na", "immersion_index")
_WITH_PINHOLE = (*_COMMON, "excitation_nm", "emission_nm", "pinhole_au")
_NEEDED = {
    "widefield": (*_COMMON, "emission_nm"),
    "two-photon": (*_COMMON, "excitation_nm"),
    "confocal": _WITH_PINHOLE,
    "spinning-disk": _WITH_PINHOLE,
}
_WORDING = {
    "microscope": "{}",
    "na": "NA {:g}",
    "immersion_index": "immersion index {:g}",
    "excitation_nm": "excitation {:.4g} nm",
    "emission_nm": "emission {:.4g} nm",
    "pinhole_au": "pinhole {:.3g} AU",
}


def resolve_optics(channel: Channel, options: OpticsOptions, index: int, count: int) -> Optics:
    """Override the optics of channel `index` of `count` by the options. What neither gives stays None."""
    names = [field.name for field in fields(Optics) if field.name in OpticsOptions.model_fields]
    given = {name: value for name in names if (value := options.of_channel(name, index, count)) is not None}
    sources = {**channel.optics.sources, **dict.fromkeys(given, "the options")}
    optics = replace(channel.optics, **given, sources=sources)
    if "pinhole_um" in given and "pinhole_au" not in given:
        optics = replace(optics, pinhole_au=None)
    if "pinhole_au" in given or (optics.pinhole_au is not None and "magnification" not in given):
        return optics
    if not (optics.pinhole_um and optics.magnification and optics.na and optics.emission_nm):
        return optics
    source = f"{optics.pinhole_um:.4g} µm at a magnification of {optics.magnification:.4g}"
    pinhole_au = optics.pinhole_um / optics.magnification / airy_unit_um(optics.emission_nm, optics.na)
    return replace(optics, pinhole_au=pinhole_au, sources=sources | {"pinhole_au": source})


def airy_unit_um(emission_nm: float, na: float) -> float:
    """The diameter of the Airy disc in the sample."""
    return 1.22e-3 * emission_nm / na


def needed(optics: Optics) -> tuple[str, ...]:
    """Name the values that a model of this kind of microscope takes."""
    return _NEEDED.get(optics.microscope or "", _NEEDED["widefield"])


def missing(optics: Optics) -> list[str]:
    return [name for name in needed(optics) if getattr(optics, name) is None]


def ask_for(names: list[str]) -> str:
    """Name missing options as Python and macros spell them, and as the command line does."""
    hints = {
        "microscope": f"; {', '.join(_NEEDED)}",
        "pinhole_au": "; or pinhole_um with magnification",
        "voxel_size": " Z Y X",
    }
    return ", ".join(f"{name} (--{name.replace('_', '-')}{hints.get(name, '')})" for name in names)


def require_optics(optics: Mapping[int, Optics], voxel: Spacing | None, count: int, subject: str) -> None:
    """Raise one error, which begins with `subject`, for all values that models of these channels lack."""
    lacking = {index: missing(values) for index, values in optics.items()}
    names = [name for name in _WITH_PINHOLE if any(name in names for names in lacking.values())]
    if optics and voxel is None:
        names.append("voxel_size")
    if names:
        which = ", ".join(str(index + 1) for index in lacking if lacking[index])
        where = f" for channel(s) {which}" if count > 1 and which else ""
        more = [
            n for n in _WITH_PINHOLE if n not in names and None in {getattr(o, n) for o in optics.values()}
        ]
        also = f"; with a pinhole, also {ask_for(more)}" if "microscope" in names and more else ""
        raise InputError(f"{subject} needs values that are not stated{where}: {ask_for(names)}{also}.")


def describe(optics: Optics, *, with_sources: bool = True) -> str:
    """Word each value that the model takes and, unless that is turned off, where it came from."""
    words = {name: _WORDING[name].format(getattr(optics, name)) for name in needed(optics)}
    if not with_sources:
        return ", ".join(words.values())
    by_source: dict[str, list[str]] = {}
    for name, wording in words.items():
        by_source.setdefault(optics.sources.get(name, "the image"), []).append(wording)
    return "; ".join(f"{', '.join(values)} (from {source})" for source, values in by_source.items())


def check_possible(optics: Optics) -> None:
    """Refuse complete optics that no microscope can have."""
    na, index = optics.na or 0, optics.immersion_index or 0
    if not 1 <= index <= 2:
        raise InputError(f"An immersion index of {index:g} is impossible: air has 1, water 1.333, oil 1.518.")
    if na >= index:
        raise InputError(
            f"An NA of {na:g} is impossible with an immersion index of {index:g}: the NA must be the smaller."
        )
    if na < 0.01:
        raise InputError(f"An NA of {na:g} is below that of any objective.")
    for name in ("excitation_nm", "emission_nm"):
        if name in needed(optics) and not 200 <= getattr(optics, name) <= 2500:
            raise InputError(f"{name} is {getattr(optics, name):g}; give it in nanometres, from 200 to 2500.")
    if "pinhole_au" in needed(optics) and (optics.emission_nm or 0) < (optics.excitation_nm or 0):
        raise InputError(
            f"Emission at {optics.emission_nm:g} nm cannot come from excitation at "
            f"{optics.excitation_nm:g} nm; swap them, or set the microscope to two-photon."
        )
