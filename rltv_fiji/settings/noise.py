"""Options of the commands that measure and remove noise."""

from rltv_fiji.settings.base import Count, option
from rltv_fiji.settings.deconvolve import ChannelLevels
from rltv_fiji.settings.files import IMAGE, ReadOptions
from rltv_fiji.settings.optics import ChannelValues


class NoiseSettings(ReadOptions):
    inputs = (IMAGE,)

    dark_level: ChannelLevels = option(
        None, "Dark level",
        "The grey level of a recording with no light, if known; with it, the read noise is reported.",
    )  # fmt: skip


class DenoiseSettings(ReadOptions):
    inputs = (IMAGE,)

    gain: ChannelValues = option(
        None, "Gain", "Variance per grey level; 1 for photon counts. Estimated if left out.", advanced=True
    )
    offset: ChannelLevels = option(
        None, "Offset", "The grey level at which noise would vanish. Estimated if left out.", advanced=True
    )
    threads: Count | None = option(
        None, "Threads", "How many threads to use. By default, all that the process may use.", advanced=True
    )
