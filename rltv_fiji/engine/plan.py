"""Decide beforehand each channel's PSF and its one recipe for all time points and tiles."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from rltv_fiji.engine.tiles import Tiling
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Message, Monitor
from rltv_fiji.psf.psf import Psf
from rltv_fiji.psf.select import about_channel, psfs_for
from rltv_fiji.restore.auto.choose import choose
from rltv_fiji.restore.recipe import Recipe
from rltv_fiji.restore.survey import Blocks, Survey, survey_stack
from rltv_fiji.restore.treatment import Treatment
from rltv_fiji.settings.deconvolve import CHOSEN, DeconvolveSettings
from rltv_fiji.volume import LazyStack, Spacing, Volume

_MOST_REMEMBERED = 16


class Place(NamedTuple):
    """Which stack of an image, counted from 0."""

    frame: int
    channel: int

    def numbers(self, image: Volume) -> dict[str, int]:
        """Its frame and its channel counted from 1, each only if the image has several."""
        counts = zip(self._fields, self, image.shape, strict=False)
        return {name: index + 1 for name, index, count in counts if count > 1}

    def label(self, image: Volume) -> str:
        words = {"channel": "channel", "frame": "time point"}
        numbers = self.numbers(image)
        return ", ".join(f"{word} {numbers[name]}" for name, word in words.items() if name in numbers)


@dataclass(frozen=True)
class Plan:
    image: Volume
    settings: DeconvolveSettings  # as they were given
    frames: list[int]
    treatments: dict[int, Treatment]  # by channel; the other channels are copied
    surveys: dict[Place, Survey]  # of the stacks that planning has read
    busiest: dict[int, tuple[int, ...]]  # by channel: the frame, z, y and x with the most detail
    tiling: Tiling  # one tile, until `layout.fit_into_memory` divides it

    @property
    def voxel_um(self) -> Spacing | None:
        """The voxel size that the PSFs are sampled at, or None if the image is uncalibrated."""
        return next((treatment.psf.voxel_um for treatment in self.treatments.values()), None)

    @property
    def keep_step(self) -> int | None:
        """The step between kept iterates, or None if it depends on where a τ rule stops."""
        settings, recipes = self.settings, [treatment.recipe for treatment in self.treatments.values()]
        if settings.keep_every or not settings.keep or any(recipe.stop != "count" for recipe in recipes):
            return settings.keep_every
        return max([1, *(-(-recipe.iterations // settings.keep) for recipe in recipes)])

    def blank_result(self) -> Volume:
        """The result's shape and metadata, with pixels that take no memory."""
        image = self.image
        steps = set(np.diff(self.frames).tolist()) or {1}
        interval = image.frame_interval_s
        # A size that only the PSF stated is kept too.
        sizes = zip(image.voxel_size_um, self.voxel_um or (None,) * 3, image.stack_shape, strict=True)
        z, y, x = (own or (used if count > 1 else None) for own, used, count in sizes)
        return replace(
            image,
            pixels=np.broadcast_to(np.float32(0), (len(self.frames), *image.shape[1:])),
            voxel_size_um=(z, y, x),
            frame_interval_s=interval * steps.pop() if interval and len(steps) == 1 else None,
            frame_labels=tuple(image.frame_labels[frame] for frame in self.frames if image.frame_labels),
            frame_iterations=(),
            saturation=None,
            notes=(),
        )

    def final_settings(self) -> DeconvolveSettings:
        """The settings with each choice filled in, and the tiles, so that any machine repeats this run."""
        values = chosen_values(self.treatments, self.image.shape[1], self.settings)
        if self.tiling.divided:
            values["tile_size"] = self.tiling.size
        return self.settings.replace(**values)


@dataclass
class PsfCache:
    """The given PSFs, or with none the models, prepared once for all images of one shape and optics."""

    given: list[Volume]
    _prepared: dict[str, tuple[dict[int, Psf], list[Message]]] = field(default_factory=dict)

    def of(self, image: Volume, settings: DeconvolveSettings, monitor: Monitor) -> dict[int, Psf]:
        """The PSF of each channel that is to be restored. Each image's log says how they were made."""
        key = repr((image.shape, image.voxel_size_um, image.channels))
        if known := self._prepared.get(key):
            monitor.say(*known[1])
            return known[0]
        wanted = _selected(settings.channels, image.shape[1], "channel")
        own = Monitor(monitor.progress, monitor.say)
        psfs = psfs_for(image, self.given, settings, wanted, own)
        if len(self._prepared) >= _MOST_REMEMBERED:
            self._prepared.clear()
        self._prepared[key] = psfs, own.log
        return psfs


def make_plan(image: Volume, psfs: PsfCache, settings: DeconvolveSettings, monitor: Monitor) -> Plan:
    frames, prepared = frames_of(image, settings), psfs.of(image, settings, monitor.part(0, 0))
    plan = Plan(image, settings, frames, {}, {}, {}, Tiling.undivided(image.stack_shape))
    for channel, share in monitor.each(list(prepared)):
        part = about_channel(share, channel, image.shape[1])
        place, surveys = pick_stack(image, channel, settings, part)
        plan.treatments[channel] = choose_on(image, place, *surveys[place], prepared[channel], settings, part)
        plan.busiest[channel] = (place.frame, *surveys[place][1].busiest())
        plan.surveys.update({place: survey for place, (survey, _) in surveys.items()})
    return plan


def choose_on(
    image: Volume,
    place: Place,
    survey: Survey,
    blocks: Blocks,
    psf: Psf,
    settings: DeconvolveSettings,
    monitor: Monitor,
) -> Treatment:
    own = {name: settings.of_channel(name, place.channel, image.shape[1]) for name in CHOSEN}
    given = Treatment(psf, settings.model_copy(update=own), image.saturation)
    return choose(LazyStack(image.pixels, *place), survey, blocks, given, monitor)


def frames_of(image: Volume, settings: DeconvolveSettings) -> list[int]:
    return _selected(settings.frames, image.shape[0], "time point")


def pick_stack(
    image: Volume, channel: int, settings: DeconvolveSettings, monitor: Monitor
) -> tuple[Place, dict[Place, tuple[Survey, Blocks]]]:
    places = [Place(frame, channel) for frame in spread(frames_of(image, settings))]
    surveys = {place: survey_of(image, place, settings, monitor) for place in places}
    return places[first_lively([blocks for _, blocks in surveys.values()])], surveys


def spread(numbers: Sequence[int]) -> list[int]:
    return list(dict.fromkeys((numbers[len(numbers) // 2], numbers[0], numbers[-1])))


def first_lively(maps: Sequence[Blocks]) -> int:
    contrast = [blocks.means.std() for blocks in maps]
    return next(index for index, own in enumerate(contrast) if own >= 0.5 * max(contrast))


def survey_of(
    image: Volume, place: Place, settings: DeconvolveSettings, monitor: Monitor
) -> tuple[Survey, Blocks]:
    with named_errors(place.label(image).capitalize()):
        return survey_stack(LazyStack(image.pixels, *place, lambda: monitor.progress(0, "Reading")), settings)


def chosen_values(
    treatments: dict[int, Treatment], count: int, settings: DeconvolveSettings
) -> dict[str, Any]:
    """The options that fix these channels' recipes, for an image of `count` channels."""
    recipes = [treatments[channel].recipe if channel in treatments else Recipe() for channel in range(count)]
    values = {name: tuple(getattr(recipe, name) for recipe in recipes) for name in settings.lockable()}
    return {name: each[0] if count == 1 else each for name, each in values.items()}


@contextmanager
def named_errors(label: str) -> Iterator[None]:
    """Begin the message of an input error with the label of the stack that is at fault."""
    try:
        yield
    except InputError as error:
        raise (InputError(f"{label}: {error}") if label else error) from None


def _selected(numbers: int | tuple[int, ...] | None, count: int, noun: str) -> list[int]:
    """The indices that an option counts from 1; all of them if it is left out."""
    chosen = sorted({int(number) for number in np.ravel(numbers or range(1, count + 1))})
    if chosen[-1] > count:
        raise InputError(f"There is no {noun} {chosen[-1]}: the image has {count}.")
    return [number - 1 for number in chosen]
