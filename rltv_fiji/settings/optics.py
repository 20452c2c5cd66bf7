"""Options that describe the microscope."""

from typing import Annotated, Literal

from pydantic import Field

from rltv_fiji.settings.base import Positive, Settings, option

Microscope = Literal["confocal", "widefield", "spinning-disk", "two-photon"]
ChannelValues = Positive | tuple[Positive, ...] | None


class OpticsOptions(Settings):
    """Each value replaces the one in the image's metadata. Fields are named as in `volume.Optics`."""

    microscope: Microscope | tuple[Microscope, ...] | None = option(
        None, "Microscope", "The kind of microscope; one, or one for each channel."
    )
    na: Positive | None = option(None, "Numerical aperture", "The objective's numerical aperture.")
    immersion_index: Positive | None = option(
        None, "Immersion index", "Refractive index of the immersion: air 1, water 1.333, oil 1.518."
    )
    excitation_nm: ChannelValues = option(
        None, "Excitation (nm)", "Excitation wavelength; one, or one for each channel."
    )
    emission_nm: ChannelValues = option(
        None, "Emission (nm)", "Emission wavelength; one, or one for each channel."
    )
    pinhole_au: ChannelValues = option(
        None, "Pinhole (AU)", "Pinhole diameter in Airy units; one, or one for each channel."
    )
    pinhole_um: ChannelValues = option(
        None, "Pinhole (µm)",
        "Pinhole diameter as the instrument states it, in place of Airy units; it needs the magnification.",
        advanced=True,
    )  # fmt: skip
    magnification: Positive | None = option(
        None, "Magnification at pinhole",
        "From the sample to the pinhole: the objective's times the scan head's. 1 for a back-projected size.",
        advanced=True,
    )  # fmt: skip
    sample_index: Annotated[float, Field(ge=1, le=2)] | None = option(
        None, "Sample index", "Refractive index of the sample, if unlike the immersion's.", advanced=True
    )
    depth_um: Annotated[float, Field(ge=0, le=10_000)] = option(
        0.0, "Depth (µm)", "How far into the sample the stack's middle lies.", advanced=True
    )
    pinhole_spacing: Annotated[float, Field(ge=2, le=100)] = option(
        5.0, "Pinhole spacing", "Distance between a spinning disk's pinholes, in diameters.", advanced=True
    )
    flip_z: bool = option(
        False, "Flip Z",
        "For stacks recorded towards the cover glass; it matters only with a sample index and a depth.",
        advanced=True,
    )  # fmt: skip
