"""Fit a plan into the workers' memory: one set of tiles for all its channels and time points."""

import math
from dataclasses import replace

import numpy as np

from rltv_fiji.compute.devices import bytes_needed
from rltv_fiji.compute.geometry import Geometry, Shape
from rltv_fiji.engine.memory import spell_bytes
from rltv_fiji.engine.plan import Plan
from rltv_fiji.engine.tiles import Axis, Tiling, choose_tiling, halo_for
from rltv_fiji.engine.workers import Workers
from rltv_fiji.errors import RltvError
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.prepare import spell

_PLANE_TILE = (1, 2048, 2048)  # a plane uses one thread, so a very large one is divided for speed alone
_WASTEFUL = 3.0  # times the work of the undivided stack
_PLANNED_THREADS = 4  # fewer count as this many, so that small machines cut the same tiles
_DENOISING_BYTES = 26  # for each voxel, at its peak
_WAVELET_GRID = 16  # a tile that begins at a multiple of this has the wavelets of the whole stack


def fit_into_memory(plan: Plan, workers: Workers, with_truth: bool, monitor: Monitor) -> Plan:
    """Return the plan with the tiling that takes the least work among those that fit."""
    settings, shape = plan.settings, plan.image.stack_shape

    def shortage(window: Shape) -> str:
        """What a tile of this shape lacks, in words; empty if it fits."""
        if (needs := task_bytes(plan, window, workers.threads, with_truth)) > workers.room:
            has = spell_bytes(max(workers.room, 0))
            return f"{spell_bytes(needs)}, and {has} is left for it; free some memory, or raise max_memory"
        if workers.card_room is not None:
            needs = max((bytes_needed(g, 1, settings.device) for g in _geometries(plan, window)), default=0)
            if needs > workers.card_room:
                return (
                    f"{spell_bytes(needs)}, and {spell_bytes(max(workers.card_room, 0))} is free on the card"
                )
        return ""

    halos = np.max([halo_for(own.psf, own.recipe) for own in plan.treatments.values()], axis=0)
    grid = _WAVELET_GRID if settings.denoise else 1
    axes = tuple(Axis(*pair, settings.classic, grid) for pair in zip(shape, halos.tolist(), strict=True))
    large_plane = shape[0] == 1 and math.prod(shape) > 4 * math.prod(_PLANE_TILE)
    largest = settings.tile_size or (_PLANE_TILE if large_plane else None)
    tiling = choose_tiling(axes, largest, lambda window: not shortage(window))
    if lacking := shortage(tiling.window):
        raise RltvError(f"With this PSF even the smallest tile needs {lacking}.")
    if tiling.divided:
        monitor.note(
            f"Working in {len(tiling.tiles):,} overlapping tiles of {spell(tiling.window, 6)} voxels."
        )
        work = tiling.work / Tiling(axes, (1, 1, 1)).work
        if not settings.tile_size and work > _WASTEFUL:
            monitor.warn(f"Memory is short for this PSF: the tiles' overlap makes {work:.0f} times the work.")
    return replace(plan, tiling=tiling)


def task_bytes(plan: Plan, window: Shape, threads: int, with_truth: bool) -> int:
    """The peak memory of a task whose tile has this shape, on the host."""
    settings, item_bytes, voxels = plan.settings, plan.image.pixels.dtype.itemsize, math.prod(window)
    # A task holds its pixels, their corrected copy as floats, the last task's pixels, and the result.
    each = 2 * item_bytes + 4 + 4
    each += 4 * (settings.stop == "tau-minimum") + 8 * with_truth + _DENOISING_BYTES * settings.denoise
    if settings.device != "cpu":
        return voxels * (each + 8)
    threads = max(threads, _PLANNED_THREADS)
    return voxels * each + max(bytes_needed(g, min(threads, g.shape[0])) for g in _geometries(plan, window))


def _geometries(plan: Plan, window: Shape) -> list[Geometry]:
    return [own.psf.geometry(window, own.recipe.classic) for own in plan.treatments.values()]
