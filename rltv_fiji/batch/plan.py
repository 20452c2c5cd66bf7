"""Decide beforehand each channel's PSF and its one recipe for all time points and tiles."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rltv_fiji.batch.stacks import LazyStack
from rltv_fiji.batch.task import named_errors
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Message, Monitor
from rltv_fiji.psf.select import about_channel, psfs_for
from rltv_fiji.restore.choose import Choice, choose
from rltv_fiji.restore.recipe import Exposure, Recipe
from rltv_fiji.restore.survey import Survey, survey
from rltv_fiji.settings.deconvolve import CHOSEN, DeconvolveSettings
from rltv_fiji.volume import Spacing, Stack, Volume

_MOST_REMEMBERED = 16


@dataclass(frozen=True)
class ChannelPlan:
    psf: Stack
    choice: Choice
    exposures: dict[int, Exposure]  # of the time points that were looked at
    busiest: tuple[int, ...]  # the time point that was chosen on, and its voxel with the most detail


@dataclass(frozen=True)
class Plan:
    image: Volume
    settings: DeconvolveSettings  # as they were given
    spacing: Spacing
    frames: list[int]
    channels: dict[int, ChannelPlan]  # the others are copied

    def blank_result(self) -> Volume:
        """The result's shape and metadata, with pixels that take no memory."""
        pixels = np.broadcast_to(np.float32(0), (len(self.frames), *self.image.shape[1:]))
        steps = set(np.diff(self.frames).tolist()) or {1}
        interval = self.image.frame_interval_s
        known = self.spacing != (1.0, 1.0, 1.0)  # a voxel size that came from the PSF is kept
        sizes = zip(self.image.voxel_size_um, self.spacing, self.image.stack_shape, strict=True)
        z, y, x = (own or (used if known and count > 1 else None) for own, used, count in sizes)
        return replace(
            self.image,
            pixels=pixels,
            voxel_size_um=(z, y, x),
            frame_interval_s=interval * steps.pop() if interval and len(steps) == 1 else None,
            frame_labels=tuple(self.image.frame_labels[f] for f in self.frames if self.image.frame_labels),
            saturation=None,
            notes=(),
        )

    def chosen_settings(self) -> DeconvolveSettings:
        """The settings with each choice filled in. They repeat this run, and lock it for other images."""
        recipes = {channel: own.choice.recipe for channel, own in self.channels.items()}
        return self.settings.replace(**chosen_values(recipes, self.image.shape[1], self.settings))


@dataclass
class Psfs:
    """The given PSFs, or with none the models, prepared once for all images of one shape and optics."""

    given: list[Volume]
    _prepared: dict[str, tuple[Spacing, dict[int, Stack], list[Message]]] = field(default_factory=dict)

    def of(
        self, image: Volume, settings: DeconvolveSettings, monitor: Monitor
    ) -> tuple[Spacing, dict[int, Stack]]:
        key = repr((image.shape, image.voxel_size_um, image.channels))
        if known := self._prepared.get(key):
            for text, warning in known[2]:
                (monitor.warn if warning else monitor.note)(text)
            return known[:2]
        wanted = _selected(settings.channels, image.shape[1], "channel")
        own = Monitor(
            monitor.progress,
            lambda line: (monitor.warn if line.warning else monitor.note)(line.text),
        )
        found = psfs_for(image, self.given, settings, wanted, own)
        spacing, psfs = (
            next((p.proportions for p in found.values()), (1.0, 1.0, 1.0)),
            {c: p.kernel for c, p in found.items()},
        )
        if len(self._prepared) >= _MOST_REMEMBERED:
            self._prepared.clear()
        self._prepared[key] = spacing, psfs, own.log
        return spacing, psfs


def make_plan(image: Volume, psfs: Psfs, settings: DeconvolveSettings, monitor: Monitor) -> Plan:
    frames = frames_of(image, settings)
    spacing, prepared = psfs.of(image, settings, monitor.part(0, 0))
    channels = {}
    for index, (channel, psf) in enumerate(prepared.items()):
        share = monitor.part(index / len(prepared), (index + 1) / len(prepared))
        part = about_channel(share, channel, image.shape[1])
        frame, surveys = pick_frame(image, frames, channel, part)
        found, stack = surveys[frame], LazyStack(image.pixels, frame, channel)
        choice = choose(stack, found, psf, spacing, of_channel(settings, channel, image.shape[1]), part)
        block = np.unravel_index(found.detail.argmax(), found.detail.shape)
        centre = (int(cuts[i] + cuts[i + 1]) // 2 for cuts, i in zip(found.cuts, block, strict=True))
        exposures = {number: each.exposure for number, each in surveys.items()}
        channels[channel] = ChannelPlan(psf, choice, exposures, (frame, *centre))
    return Plan(image, settings, spacing, frames, channels)


def frames_of(image: Volume, settings: DeconvolveSettings) -> list[int]:
    return _selected(settings.frames, image.shape[0], "time point")


def pick_frame(
    image: Volume, frames: list[int], channel: int, monitor: Monitor
) -> tuple[int, dict[int, Survey]]:
    """The time point to choose on, and the surveys of those that were considered."""
    surveys = {frame: survey_of(image, frame, channel, monitor) for frame in spread(frames)}
    return list(surveys)[first_lively(list(surveys.values()))], surveys


def spread(numbers: Sequence[int]) -> list[int]:
    """Where to look for a stack to choose on. The first time point may be blank and the last one bleached."""
    return list(dict.fromkeys((numbers[len(numbers) // 2], numbers[0], numbers[-1])))


def first_lively(surveys: Sequence[Survey]) -> int:
    """The first with at least half of the most contrast."""
    contrast = [found.means.std() for found in surveys]
    return next(index for index, own in enumerate(contrast) if own >= 0.5 * max(contrast))


def survey_of(image: Volume, frame: int, channel: int, monitor: Monitor) -> Survey:
    def watch() -> None:
        monitor.progress(0, "Reading")

    with named_errors(stack_label(image, frame, channel)):
        return survey(LazyStack(image.pixels, frame, channel, watch))


def stack_label(image: Volume, frame: int, channel: int) -> str:
    places = zip(("channel", "time point"), (channel, frame), image.shape[1::-1], strict=True)
    return ", ".join(f"{name} {index + 1}" for name, index, count in places if count > 1).capitalize()


def of_channel(settings: DeconvolveSettings, channel: int, count: int) -> DeconvolveSettings:
    return settings.model_copy(update={name: settings.of_channel(name, channel, count) for name in CHOSEN})


def chosen_values(recipes: dict[int, Recipe], count: int, settings: DeconvolveSettings) -> dict[str, Any]:
    """The options that fix these recipes, for an image of `count` channels."""
    values: dict[str, Any] = {}
    for option, name in CHOSEN.items():
        if settings.uses(option) and (option != "iterations" or settings.stop == "auto"):
            each = tuple(getattr(recipes.get(channel, Recipe()), name) for channel in range(count))
            values[option] = each[0] if count == 1 else each
    return values


def _selected(numbers: int | tuple[int, ...] | None, count: int, noun: str) -> list[int]:
    chosen = sorted({int(number) for number in np.ravel(numbers or range(1, count + 1))})
    if chosen[-1] > count:
        raise InputError(f"There is no {noun} {chosen[-1]}: the image has {count}.")
    return [number - 1 for number in chosen]
