"""Options of the commands that model, distil and measure PSFs."""

from rltv_fiji.settings.base import Count, ImageInput, Positive, option
from rltv_fiji.settings.files import ReadOptions
from rltv_fiji.settings.optics import OpticsOptions


class ModelSettings(OpticsOptions, ReadOptions):
    inputs = (
        ImageInput("image", "Image", "An image whose optics and voxel size fill in what is left out.", False),
    )

    voxel_size_um: tuple[Positive, Positive, Positive] | None = option(
        None, "Voxel size (µm)", "Z, Y and X in micrometres, as in the image to restore.", name="voxel_size"
    )
    size: tuple[Count, Count, Count] | None = option(
        None, "Size (voxels)",
        "Z, Y and X; even sizes grow by one. By default, what the light needs. Z 1 is the focal plane.",
        advanced=True,
    )  # fmt: skip


class BeadSettings(ReadOptions):
    inputs = (
        ImageInput("stack", "Bead stack", "One or more z-stacks of small beads, recorded alike.", many=True),
    )

    bead_diameter_um: Positive | None = option(
        None, "Bead diameter (µm)", "The beads' diameter, to take their own size out of the PSF."
    )


class MeasureSettings(OpticsOptions, ReadOptions):
    inputs = (ImageInput("psf", "PSF", "A PSF, or a single bead."),)
