"""Fit a plan into the workers' memory: one set of tiles for all its channels and time points."""

from dataclasses import dataclass, replace

import numpy as np

from rltv_fiji.batch.memory import spell_bytes
from rltv_fiji.batch.plan import Plan
from rltv_fiji.batch.task import Method
from rltv_fiji.batch.tiles import Axis, Tiling, choose_tiling, halo_for
from rltv_fiji.batch.workers import Workers
from rltv_fiji.compute.geometry import Shape
from rltv_fiji.compute.solver import bytes_needed
from rltv_fiji.errors import RltvError
from rltv_fiji.monitor import Monitor
from rltv_fiji.psf.prepare import spell
from rltv_fiji.restore.clean import WAVELET_GRID

_PLANE_TILE = (1, 2048, 2048)  # a plane uses one thread, so a very large one is divided for speed alone
_WASTEFUL = 3.0  # times the work of the undivided stack


@dataclass(frozen=True)
class Layout:
    plan: Plan
    methods: dict[int, Method]  # by channel
    tiling: Tiling
    task_bytes: int


def lay_out(plan: Plan, workers: Workers, with_truth: bool, monitor: Monitor) -> Layout:
    settings, image = plan.settings, plan.image
    methods = {
        channel: Method(
            own.psf, plan.spacing, replace(own.choice, trials=()), settings, image.saturation, keep_step(plan)
        )
        for channel, own in plan.channels.items()
    }
    item_bytes = image.pixels.dtype.itemsize

    def task_bytes(window: Shape) -> int:
        needs = [m.host_bytes(window, item_bytes, workers.threads, with_truth) for m in methods.values()]
        return max([*needs, (item_bytes + 4) * int(np.prod(window))])

    def card_bytes(window: Shape) -> int:
        return max(
            (bytes_needed(m.geometry(window), 1, settings.device) for m in methods.values()), default=0
        )

    def fits(window: Shape) -> bool:
        on_card = workers.card_room is None or card_bytes(window) <= workers.card_room
        return on_card and task_bytes(window) <= workers.room

    halos = np.max([[0] * 3, *(halo_for(m.psf, m.choice.recipe) for m in methods.values())], axis=0).tolist()
    grid = WAVELET_GRID if settings.denoise else 1
    axes = tuple(Axis(*pair, settings.classic, grid) for pair in zip(image.stack_shape, halos, strict=True))
    large_plane = image.stack_shape[0] == 1 and np.prod(image.stack_shape) > 4 * np.prod(_PLANE_TILE)
    tiling = choose_tiling(axes, settings.tile_size or (_PLANE_TILE if large_plane else None), fits)
    if not fits(tiling.window):
        host = task_bytes(tiling.window) > workers.room
        needs, has = (
            (task_bytes(tiling.window), workers.room)
            if host
            else (card_bytes(tiling.window), workers.card_room)
        )
        raise RltvError(
            f"With this PSF even the smallest tile needs {spell_bytes(needs)}, "
            f"and {spell_bytes(max(has or 0, 0))} "
            + ("is left for it; free some memory, or raise max_memory." if host else "is free on the card.")
        )
    if tiling.divided:
        monitor.note(
            f"Working in {len(tiling.tiles):,} overlapping tiles of {spell(tiling.window, 6)} voxels."
        )
        work = tiling.work / Tiling(axes, (1, 1, 1)).work
        if not settings.tile_size and work > _WASTEFUL:
            monitor.warn(f"Memory is short for this PSF: the tiles' overlap makes {work:.0f} times the work.")
    return Layout(plan, methods, tiling, task_bytes(tiling.window))


def keep_step(plan: Plan) -> int | None:
    """The step between kept iterates, or None if it depends on where a τ rule stops."""
    settings, recipes = plan.settings, [own.choice.recipe for own in plan.channels.values()]
    if settings.keep_every or not settings.keep or any(recipe.stop != "count" for recipe in recipes):
        return settings.keep_every
    return max([1, *(-(-recipe.iterations // settings.keep) for recipe in recipes)])


def most_iterates(plan: Plan) -> int:
    """How many stacks may be kept, of all channels together."""
    step, keep = keep_step(plan), plan.settings.keep or 0
    return sum(own.choice.recipe.iterations // step if step else keep for own in plan.channels.values())
