"""One automatic choice for each channel across a batch, so that its results can be compared."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any

from rltv_fiji.batch.plan import (
    Plan,
    Psfs,
    chosen_values,
    first_lively,
    frames_of,
    of_channel,
    pick_frame,
    spread,
)
from rltv_fiji.batch.stacks import LazyStack
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Message, Monitor
from rltv_fiji.psf.select import about_channel
from rltv_fiji.restore.choose import Choice, choose
from rltv_fiji.restore.survey import Survey
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.volume import Volume

_TOLERANCE = 0.02
_COMPARED = 3


@dataclass(frozen=True)
class Lock:
    values: dict[str, Any]  # of the options that were chosen
    chosen_on: str
    choices: dict[int, Choice] = field(default_factory=dict)  # none in a batch that is resumed
    log: list[Message] = field(default_factory=list)

    def explain(self, plan: Plan) -> Plan:
        """The plan with the trials that led to its values."""
        channels = {
            channel: replace(own, choice=replace(own.choice, trials=self.choices[channel].trials))
            for channel, own in plan.channels.items()
            if channel in self.choices
        }
        return replace(plan, channels=plan.channels | channels)


def alike(first: Volume, second: Volume) -> bool:
    """Whether one choice suits both: the same channels, optics and voxel size, and both 3D or both 2D."""

    def traits(image: Volume) -> list[Any]:
        is_stack = image.stack_shape[0] > 1
        optics = [v for c in image.channels for v in (c.transmitted, *astuple(replace(c.optics, sources={})))]
        return [str((image.shape[1], is_stack)), *image.voxel_size_um[not is_stack :], *optics]

    return all(
        a == b or (isinstance(a, float) and isinstance(b, float) and math.isclose(a, b, rel_tol=_TOLERANCE))
        for a, b in zip(traits(first), traits(second), strict=False)
    )


def needs_lock(settings: DeconvolveSettings) -> bool:
    """Whether anything is left to choose."""
    return any(getattr(settings, option) is None for option in chosen_values({}, 1, settings))


def make_lock(images: Sequence[Volume], psfs: Psfs, settings: DeconvolveSettings, monitor: Monitor) -> Lock:
    """Each channel is chosen on a file in which it shows something: a control may be blank."""
    monitor = replace(monitor, log=[])
    quiet = replace(monitor, on_message=lambda message: None, log=[])  # each file's own run will say it
    channels = list(psfs.of(images[0], settings, quiet.part(0, 0))[1])
    count, choices, names = images[0].shape[1], {}, []
    for index, channel in enumerate(channels):
        part = monitor.part(index / len(channels), (index + 1) / len(channels))
        samples = _samples(images, channel, settings, quiet.part(0, 0))
        while True:
            image, frame, found = samples.pop(first_lively([found for *_, found in samples]))
            spacing, prepared = psfs.of(image, settings, quiet.part(0, 0))
            named = about_channel(part.part(0, 1, image.name), channel, count)
            choices[channel] = choose(
                LazyStack(image.pixels, frame, channel), found, prepared[channel], spacing,
                of_channel(settings, channel, count), named,
            )  # fmt: skip
            if choices[channel].recipe.iterations or not samples:
                break
        names.append(image.name)
    values = chosen_values({channel: choice.recipe for channel, choice in choices.items()}, count, settings)
    return Lock(values, "; ".join(names if len(set(names)) > 1 else names[:1]), choices, monitor.log)


def _samples(
    images: Sequence[Volume], channel: int, settings: DeconvolveSettings, monitor: Monitor
) -> list[tuple[Volume, int, Survey]]:
    """Of the middle, first and last file, with others in place of those that cannot be read."""
    samples, fault = [], InputError()
    for index in dict.fromkeys([*spread(range(len(images))), *range(len(images))]):
        try:
            frame, surveys = pick_frame(images[index], frames_of(images[index], settings), channel, monitor)
            samples.append((images[index], frame, surveys[frame]))
        except InputError as error:
            fault = error
        if len(samples) == _COMPARED:
            break
    if not samples:
        raise fault
    return samples
