"""Decide beforehand each channel's PSF and its one recipe for all time points and tiles."""

from dataclasses import dataclass, replace

import numpy as np

from rltv_fiji.engine.choice import (
    SharedChoice,
    choose_for_all,
    choose_on,
    chosen_values,
    given_treatment,
    ranked_stacks,
)
from rltv_fiji.engine.stacks import Place, PsfCache, frames_of
from rltv_fiji.engine.tiles import Tiling
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.select import about_channel
from rltv_fiji.restore.auto.regions import busiest_voxel
from rltv_fiji.restore.survey import Survey
from rltv_fiji.restore.treatment import Treatment
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.volume import Spacing, Volume


@dataclass(frozen=True)
class Plan:
    image: Volume
    settings: DeconvolveSettings  # as they were given, with the values of a shared choice
    frames: list[int]
    treatments: dict[int, Treatment]  # by channel; the other channels are copied
    surveys: dict[Place, Survey]  # of the stacks that planning has read
    busiest: dict[int, tuple[int, ...]]  # by channel: the frame, z, y and x with the most detail
    tiling: Tiling  # one tile, until `layout.fit_into_memory` divides it
    chosen_on: str = ""  # names the files that the choice was made on, unless it was this image's own

    @property
    def unrestored(self) -> dict[int, str]:
        """The channels that the result holds as they were recorded, each with the reason."""
        reasons = {}
        for index, channel in enumerate(self.image.channels):
            if index not in self.treatments:
                reasons[index] = "it is transmitted light" if channel.transmitted else "it was not selected"
            elif not self.treatments[index].recipe.iterations:
                reasons[index] = "its settings give it no iterations"
        return reasons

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
            channels=tuple(
                replace(own, not_restored=self.unrestored.get(i, "")) for i, own in enumerate(image.channels)
            ),
            saturation=None,
            notes=(),
        )

    def final_settings(self) -> DeconvolveSettings:
        """The settings with each choice filled in, and the tiles, so that any machine repeats this run."""
        values = chosen_values(self.treatments, self.image.shape[1], self.settings)
        if self.tiling.divided:
            values["tile_size"] = self.tiling.size
        return self.settings.replace(**values)


def make_plan(
    image: Volume, psfs: PsfCache, settings: DeconvolveSettings, shared: SharedChoice | None, monitor: Monitor
) -> Plan:
    """Plan an image. `shared` is the choice of its batch; with none, it gets its own or its reference's."""
    frames, channels = frames_of(image, settings), list(psfs.of(image, settings, monitor.part(0, 0)))
    if not channels:
        raise InputError(
            "There is nothing to restore: only transmitted light was selected, which has no PSF."
        )
    if not settings.left_to_choose() and (
        settings.reference or settings.region_start or settings.region_size
    ):
        raise InputError(
            "A reference or a region is for the automatic choice, but these settings leave nothing to "
            "choose. Leave out the settings file, or the values that should be chosen anew."
        )
    if settings.reference and not shared:
        shared, monitor = choose_for_all([image], psfs, settings, monitor), monitor.part(1, 1)
        monitor.log.extend(shared.messages)
    locked, quiet = settings.replace(**shared.values) if shared else settings, monitor.silenced().part(0, 0)
    plan = Plan(
        image,
        locked,
        frames,
        {},
        {},
        {},
        Tiling.undivided(image.stack_shape),
        shared.chosen_on if shared else "",
    )
    judge = settings.iterations is None
    for channel, share in monitor.each(channels):
        part = about_channel(share, channel, image.shape[1])
        given = given_treatment(image, channel, psfs, locked, quiet)
        place = Place(frames[len(frames) // 2], channel)
        # The choice, and any estimate of the noise, need a stack that shows the sample.
        if locked.left_to_choose() or settings.denoise or not given.settings.gain:
            place = ranked_stacks([image], channel, given.psf, locked, part)[0][1]
        treatment, survey = choose_on(image, place, given, part, judge)
        assert survey.blocks
        plan.treatments[channel] = (
            replace(treatment, trials=shared.trials.get(channel, ())) if shared else treatment
        )
        plan.busiest[channel] = (place.frame, *busiest_voxel(survey.blocks, given.psf))
        plan.surveys[place] = replace(survey, blocks=None)
    return plan
