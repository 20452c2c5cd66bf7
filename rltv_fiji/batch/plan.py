"""Decide, before any pixel is restored, each channel's PSF and its one recipe for all time points and tiles."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rltv_fiji.batch.stacks import LazyStack
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.select import about_channel, psfs_for
from rltv_fiji.restore.choose import Choice, choose
from rltv_fiji.restore.recipe import Recipe
from rltv_fiji.restore.survey import Survey, survey
from rltv_fiji.settings.deconvolve import CHOSEN, DeconvolveSettings
from rltv_fiji.volume import Spacing, Stack, Volume


@dataclass(frozen=True)
class ChannelPlan:
    psf: Stack
    choice: Choice
    surveys: dict[int, Survey]  # of the time points that were looked at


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
        recipes = [
            self.channels[c].choice.recipe if c in self.channels else Recipe()
            for c in range(self.image.shape[1])
        ]
        values: dict[str, Any] = {}
        for option, field in CHOSEN.items():
            if self.settings.uses(option) and (option != "iterations" or self.settings.stop == "auto"):
                each = tuple(getattr(recipe, field) for recipe in recipes)
                values[option] = each[0] if len(each) == 1 else each
        return self.settings.replace(**values)


def make_plan(image: Volume, psfs: list[Volume], settings: DeconvolveSettings, monitor: Monitor) -> Plan:
    frame_count, channel_count = image.shape[:2]
    frames = _selected(settings.frames, frame_count, "time point")
    wanted = _selected(settings.channels, channel_count, "channel")
    spacing, prepared = psfs_for(image, psfs, settings, wanted, monitor)
    channels = {}
    for index, (channel, psf) in enumerate(prepared.items()):
        part = about_channel(
            monitor.part(index / len(prepared), (index + 1) / len(prepared)), channel, channel_count
        )
        # The first time point may be blank and the last one bleached.
        tried = dict.fromkeys((frames[len(frames) // 2], frames[0], frames[-1]))
        surveys = {frame: survey(LazyStack(image.pixels, frame, channel)) for frame in tried}
        contrast = {frame: found.means.std() for frame, found in surveys.items()}
        frame = next(frame for frame in tried if contrast[frame] >= 0.5 * max(contrast.values()))
        own = settings.replace(**{name: settings.of_channel(name, channel, channel_count) for name in CHOSEN})
        choice = choose(LazyStack(image.pixels, frame, channel), surveys[frame], psf, spacing, own, part)
        channels[channel] = ChannelPlan(psf, choice, surveys)
    return Plan(image, settings, spacing, frames, channels)


def _selected(numbers: int | tuple[int, ...] | None, count: int, noun: str) -> list[int]:
    chosen = sorted({int(number) for number in np.ravel(numbers or range(1, count + 1))})
    if chosen[-1] > count:
        raise InputError(f"There is no {noun} {chosen[-1]}: the image has {count}.")
    return [number - 1 for number in chosen]
