"""Pick the stack that stands for a series or a batch, and make the automatic choice on it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np

from rltv_fiji.engine.stacks import Place, PsfCache, frames_of, reading
from rltv_fiji.errors import InputError
from rltv_fiji.io.read import FilePixels, read_volume
from rltv_fiji.monitor import Message, Monitor
from rltv_fiji.psf.psf import Psf
from rltv_fiji.psf.select import about_channel
from rltv_fiji.restore.auto.choose import choose
from rltv_fiji.restore.auto.regions import typical_contrast
from rltv_fiji.restore.recipe import Recipe, Trial
from rltv_fiji.restore.survey import Survey, first_look
from rltv_fiji.restore.treatment import Treatment
from rltv_fiji.settings.deconvolve import CHOSEN, ChoiceOptions, DeconvolveSettings
from rltv_fiji.settings.files import ReadOptions
from rltv_fiji.volume import Volume

_TOLERANCE = 0.02  # between the optics or voxel sizes of images that share a choice
_MOST_STACKS = 64  # that are compared, but at least one of each image
_BRIGHT_QUANTILE = 0.9


@dataclass(frozen=True)
class SharedChoice:
    """An automatic choice that was made on one image, and is applied unchanged to others."""

    values: dict[str, Any]  # of the options that were chosen
    chosen_on: str  # names the file or files
    messages: list[Message]  # what was logged while choosing
    trials: dict[int, tuple[Trial, ...]] = field(default_factory=dict)  # by channel; receipts hold none


def choose_for_all(
    images: Sequence[Volume], psfs: PsfCache, settings: DeconvolveSettings, monitor: Monitor
) -> SharedChoice:
    """Choose on the reference file, or else for each channel on the stack that stands best for all images."""
    if settings.reference:
        images, settings = [_reference(images[0], settings)], settings.replace(frames=None)
    monitor = replace(monitor, log=[])
    quiet = monitor.silenced().part(0, 0)  # each image's own run will say it
    first_psfs = psfs.of(images[0], settings, quiet)
    count, treatments, names = images[0].shape[1], {}, []
    for channel, part in monitor.each(list(first_psfs)):
        refusal = InputError()
        for image, place in ranked_stacks(images, channel, first_psfs[channel], settings, quiet):
            named = about_channel(part.part(0, 1, image.name), channel, count)
            try:
                given = given_treatment(image, channel, psfs, settings, quiet)
                treatments[channel] = choose_on(image, place, given, named, settings.iterations is None)[0]
                names.append(image.name)
                break
            except InputError as error:  # that image fails in its own turn, and another stands in
                refusal = error
        else:
            raise refusal
    return SharedChoice(
        chosen_values(treatments, count, settings),
        "; ".join(names if len(set(names)) > 1 else names[:1]),
        monitor.log,
        {channel: treatment.trials for channel, treatment in treatments.items()},
    )


def ranked_stacks(
    images: Sequence[Volume], channel: int, psf: Psf, settings: DeconvolveSettings, monitor: Monitor
) -> list[tuple[Volume, Place]]:
    """Of each readable image its best stack to choose on, with the best of all first.

    That is the median of the bright stacks. Settings from a dim or blank control would blur the others.
    """
    stacks = []
    for image in images:
        frames = [0]
        with suppress(InputError):  # an image that lacks a selected time point fails in its own turn
            frames = frames_of(image, settings)
        count = min(len(frames), max(_MOST_STACKS // len(images), 3))
        stacks += [
            (image, Place(frames[i], channel)) for i in np.linspace(0, len(frames) - 1, count).astype(int)
        ]
    if len(stacks) == 1:
        return stacks
    contrasts, fault = {}, InputError()
    for index, (image, place) in enumerate(stacks):
        try:
            with reading(image, place, monitor) as stack:
                blocks = first_look(stack, settings).blocks
            assert blocks
            # Over the noise of the bright parts, so that a higher detector gain does not count.
            contrasts[index] = typical_contrast(blocks, psf) / (np.quantile(blocks.scatter, 0.99) or math.inf)
        except InputError as error:
            fault = error
    if not contrasts:
        raise fault
    least = np.quantile(list(contrasts.values()), _BRIGHT_QUANTILE, method="higher") / 2
    typical = np.quantile([own for own in contrasts.values() if own >= least], 0.5, method="higher")
    best: dict[int, tuple[Volume, Place]] = {}
    for index in sorted(
        contrasts, key=lambda index: (abs(contrasts[index] - typical), abs(index - len(stacks) // 2))
    ):
        best.setdefault(id(stacks[index][0]), stacks[index])
    return list(best.values())


def given_treatment(
    image: Volume, channel: int, psfs: PsfCache, settings: DeconvolveSettings, monitor: Monitor
) -> Treatment:
    """A channel's PSF and the values that were given for it."""
    own = {name: settings.of_channel(name, channel, image.shape[1]) for name in CHOSEN}
    return Treatment(
        psfs.of(image, settings, monitor)[channel], settings.model_copy(update=own), image.saturation
    )


def choose_on(
    image: Volume, place: Place, given: Treatment, monitor: Monitor, judge: bool
) -> tuple[Treatment, Survey]:
    with reading(image, place, monitor) as stack:
        return choose(stack, first_look(stack, given.settings), given, monitor, judge=judge)


def chosen_values(
    treatments: dict[int, Treatment], count: int, settings: DeconvolveSettings
) -> dict[str, Any]:
    """The options that fix these channels' recipes, for an image of `count` channels."""
    recipes = [treatments[channel].recipe if channel in treatments else Recipe() for channel in range(count)]
    values: dict[str, Any] = dict.fromkeys(ChoiceOptions.model_fields)  # they have done their work
    for name in settings.lockable():
        each = tuple(getattr(recipe, name) or 0 for recipe in recipes)
        if name == "aperture":
            each = tuple(value or 1 for value in each)
        if name != "aperture" or min(each) < 1:
            values[name] = each[0] if count == 1 else each
    return values


def alike(first: Volume, second: Volume) -> bool:
    """Whether one choice suits both: the same channels, optics and voxel size, and both 3D or both 2D."""

    def traits(image: Volume) -> list[Any]:
        is_stack = image.stack_shape[0] > 1
        optics = [v for c in image.channels for v in (c.transmitted, *astuple(replace(c.optics, sources={})))]
        return [(image.shape[1], is_stack), *image.voxel_size_um[0 if is_stack else 1 :], *optics]

    return all(
        a == b or (isinstance(a, float) and isinstance(b, float) and math.isclose(a, b, rel_tol=_TOLERANCE))
        for a, b in zip(traits(first), traits(second), strict=False)
    )


def _reference(image: Volume, settings: DeconvolveSettings) -> Volume:
    """Open the reference file as an image that was recorded as `image` was."""
    assert settings.reference
    axes = settings.axes if isinstance(image.pixels, FilePixels) else None
    reference = read_volume(
        settings.reference.expanduser(), ReadOptions(voxel_size_um=settings.voxel_size_um, axes=axes)
    )
    sizes = zip(reference.voxel_size_um, image.voxel_size_um, strict=True)
    z, y, x = (own or other for own, other in sizes)
    reference = replace(reference, voxel_size_um=(z, y, x), name=settings.reference.name)
    states_optics = any(channel.optics.sources for channel in reference.channels)
    if reference.shape[1] == image.shape[1] and not states_optics:
        reference = replace(reference, channels=image.channels)
    if not alike(reference, image):
        raise InputError(
            f"The reference {reference.name} differs from {image.name} in its channels, optics or "
            "voxel size; name one that was recorded in the same way."
        )
    return reference
