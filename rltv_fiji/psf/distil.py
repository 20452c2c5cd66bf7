"""Average the good beads of one or more stacks into a PSF."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import fft, ndimage, special

from rltv_fiji.compute.geometry import Region
from rltv_fiji.compute.threads import map_threads
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.background import Background, estimate_background, without_noise
from rltv_fiji.psf.beads import Bead, BeadStack, usable_beads
from rltv_fiji.psf.measure import fwhm_um
from rltv_fiji.psf.prepare import trimmed
from rltv_fiji.psf.psf import Psf
from rltv_fiji.psf.resample import PerAxis, box_around, corner, cut_centred, sample_centred, shifted
from rltv_fiji.volume import Spacing, Stack

_REACH = np.array([8, 14, 14])  # widths from a bead's centre: room for the cone of a widefield PSF
_SECTIONED_REACH = np.array([6, 6, 6])
_PASSES = 3
_AT_ONCE = 8  # beads in memory while averaging

Surroundings = tuple[int, Background]  # the plane at which a bead's box begins, and the background in it


def distil(fields: Sequence[BeadStack], voxel: Spacing, diameter_um: float | None, monitor: Monitor) -> Psf:
    """Average the usable beads, of which there must be one, and take out their diameter if it is given.

    Out of focus the light of neighbouring beads overlaps. Each pass shares every voxel among the beads in
    proportion to what the last pass's PSF predicts there, so neighbours leave no ghosts in the average.
    """
    fields = [field for field in fields if usable_beads(field.beads)]
    widths = np.median([field.widths for field in fields], axis=0)
    beads = [(bead.centre, field.pixels.shape) for field in fields for bead in usable_beads(field.beads)]
    room = [np.maximum(centre, np.array(shape) - 1 - centre) for centre, shape in beads]
    half = np.minimum(np.ceil(_REACH * widths), np.floor(np.median(room, axis=0))).astype(int)
    backgrounds = [
        map_threads(partial(_background, field, half), usable_beads(field.beads)) for field in fields
    ]
    sectioned = np.mean([found.sectioned for each in backgrounds for _, found in each]) > 0.5
    if sectioned:
        half = np.minimum(half, np.ceil(_SECTIONED_REACH * widths)).astype(int)
    offsets = np.ix_(*(np.arange(-h, h + 1, dtype=np.float32) for h in half))
    squares = sum((2 * d / float(width)) ** 2 for d, width in zip(offsets, widths, strict=True))
    falloff = np.asarray((1 + squares) ** -1.5)

    template = falloff
    for done in range(_PASSES):
        monitor.progress(done / _PASSES, "Averaging beads")
        average, noise = _average(fields, backgrounds, template)
        if sectioned:
            average -= _level_at_sides(average, noise)
        light = without_noise(average, noise)
        template = light / light.max() + 0.01 * falloff
    if diameter_um:
        light = without_noise(_without_bead(average, voxel, diameter_um), noise)
    psf = trimmed(light)
    return Psf(((psf / psf.sum(dtype=float)).astype(np.float32),), voxel, "beads")


def _background(field: BeadStack, half: PerAxis, bead: Bead) -> Surroundings:
    box = box_around(bead.centre, half, field.pixels.shape)
    return box[0].start, estimate_background(field.pixels[box], bead.centre - corner(box), field.widths)


def _placed(template: Stack, bead: Bead, field: BeadStack) -> tuple[Region, Stack]:
    """Where a bead's light falls, and how much of it, to the nearest voxel."""
    half = np.array(template.shape) // 2
    box = box_around(bead.centre, half, field.pixels.shape)
    return box, np.float32(max(bead.height, 1e-20)) * template[shifted(box, half - np.rint(bead.centre))]


def _average(
    fields: Sequence[BeadStack], backgrounds: list[list[Surroundings]], template: Stack
) -> tuple[Stack, Stack]:
    """The aligned beads' weighted mean at a height of about 1, and the noise of each of its voxels."""
    sums = np.zeros((3, *template.shape), np.float32)
    for field, surroundings in zip(fields, backgrounds, strict=True):
        everyone = np.zeros_like(field.pixels)
        for bead in field.beads:
            box, expected = _placed(template, bead, field)
            everyone[box] += expected
        beads = list(zip(usable_beads(field.beads), surroundings, strict=True))
        aligned = partial(_terms, field, template, everyone)
        for start in range(0, len(beads), _AT_ONCE):
            for terms in map_threads(aligned, beads[start : start + _AT_ONCE]):
                for running, term in zip(sums, terms, strict=True):
                    running += term
    total, weights, variance = sums
    weights = np.maximum(weights, 0.05 * weights.max())
    return total / weights, np.sqrt(variance) / weights


def _terms(field: BeadStack, template: Stack, everyone: Stack, one: tuple[Bead, Surroundings]) -> list[Stack]:
    """One aligned bead's light, weight and variance.

    The weight is the bead's height, the square of its S/N, which is the best choice for photon noise. Each
    voxel counts by the bead's share once more, since a neighbour's light is known less well.
    """
    bead, (first, background) = one
    box, expected = _placed(template, bead, field)
    share = expected / everyone[box]
    planes = slice(box[0].start - first, box[0].stop - first)
    level, noise = (values[planes].astype(np.float32) for values in (background.level, background.noise))
    centre, half = bead.centre - corner(box), np.array(template.shape) // 2
    return [
        sample_centred((field.pixels[box] - level) * share**2, centre, half),
        bead.height * sample_centred(share, centre, half).clip(0),
        cut_centred((noise * share) ** 2 * share, centre, half),
    ]


def _level_at_sides(average: Stack, noise: Stack) -> Stack:
    """Measure each plane's remaining background, which summed over all voxels could outweigh the PSF."""
    y, x = np.ix_(*(np.linspace(-1, 1, size) for size in average.shape[1:]))
    known = (np.hypot(y, x) > 0.7) & (average != 0)
    weights = known / (noise + np.median(noise) + 1e-9) ** 2
    sums = [values.sum(axis=(1, 2), keepdims=True) for values in (average * weights, weights)]
    return (average != 0) * (sums[0] / sums[1].clip(1e-9))


def _without_bead(average: Stack, voxel: Spacing, diameter_um: float) -> Stack:
    """Undo the blur of a solid sphere, at the frequencies where the average holds more than noise."""
    width = float(np.nanmin(fwhm_um(average, voxel)[1:]))
    if diameter_um > 1.1 * width:
        raise InputError(
            f"Beads of {diameter_um:g} µm are too large to show a PSF: their images are {width:.3g} µm wide. "
            "Check bead_diameter_um and the voxel size."
        )
    # A cosine transform mirrors the borders, so that light does not wrap around.
    spectrum = fft.dctn(average, norm="ortho")
    axes = np.ix_(*(np.arange(n) / (2 * n * size) for n, size in zip(average.shape, voxel, strict=True)))
    phase = (np.pi * diameter_um * np.sqrt(sum(axis**2 for axis in axes))).clip(1e-3)
    sphere = 3 * special.spherical_jn(1, phase) / phase
    power = ndimage.uniform_filter(spectrum.astype(float) ** 2, 4).clip(1e-300)
    floor = np.median(power[phase >= np.quantile(phase, 0.8)])
    signal = (1 - 3 * floor / power).clip(0)
    inverse = sphere * 1.01 / (sphere**2 + 0.01)
    return fft.idctn(spectrum * (1 + signal * (inverse - 1)), norm="ortho").astype(np.float32)
