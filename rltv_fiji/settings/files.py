"""Options about reading and writing image files."""

from typing import Literal

from rltv_fiji.settings.base import Count, ImageInput, Positive, Settings, option

IMAGE = ImageInput("image", "Image", "The recorded image or stack.")


class ReadOptions(Settings):
    """Corrections to what the command's first image says about itself."""

    voxel_size_um: tuple[Positive, Positive, Positive] | None = option(
        None, "Voxel size (µm)", "Z, Y and X in micrometres, in place of the image's own.",
        advanced=True, name="voxel_size",
    )  # fmt: skip
    axes: str | None = option(
        None,
        "Axes",
        "The image's dimensions, such as ZYX or TZCYX; sizes, as in TZ16C2YX, divide its planes.",
        advanced=True,
    )
    scene: Count | None = option(
        None, "Scene", "Which image of a file that holds several, counted from 1.", advanced=True
    )


class WriteOptions(Settings):
    overwrite: bool = option(False, "Overwrite", "Replace output files that exist.", advanced=True)
    bits: Literal["32", "16"] = option(
        "32",
        "Output bits",
        "32 is float. 16 is unsigned integer with one recorded scale factor.",
        advanced=True,
    )


class InfoSettings(ReadOptions):
    inputs = (IMAGE,)

    scene: Count | None = option(1, "Scene", "Which image of a file that holds several, counted from 1.")
