"""Deconvolve a volume, and give back the result with its τ table, plots and iterates."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rltv_fiji.batch.hyperstack import Job
from rltv_fiji.batch.layout import lay_out, most_iterates
from rltv_fiji.batch.memory import room_in_process
from rltv_fiji.batch.plan import Plan, Psfs, make_plan
from rltv_fiji.batch.stores import FLOAT, DiskArray, Iterates, OwnFolder
from rltv_fiji.batch.workers import open_workers
from rltv_fiji.commands.deconvolution import Deconvolution, describe
from rltv_fiji.errors import InputError
from rltv_fiji.monitor import Monitor
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.volume import Volume

PLANNING = 0.25  # of the progress bar
_SHARE_HELD = 0.4  # of the memory, for the result and its iterates


def deconvolve(
    settings: DeconvolveSettings,
    monitor: Monitor,
    image: Volume,
    psf: list[Volume],
    truth: Volume | None = None,
) -> Deconvolution:
    check_truth(truth, image)
    with open_workers(settings, monitor) as workers:
        planning = partial(make_plan, image, Psfs(psf), settings)
        plan = workers.call(planning, monitor.part(0, PLANNING), on_files=False)
        room = room_in_process(None) if settings.scheduler else workers.room
        pixels, iterates, held = _make_room(plan, int(_SHARE_HELD * room), monitor)
        workers = workers.beside(held)
        layout = lay_out(plan, workers, truth is not None, monitor)
        runs = Job(layout, workers, pixels, iterates, truth).run(monitor.part(PLANNING, 1))
    return describe(layout, runs, replace(plan.blank_result(), pixels=pixels), iterates, psf)


def check_truth(truth: Volume | None, image: Volume) -> None:
    if truth and truth.shape != image.shape:
        raise InputError(f"The truth's shape {truth.shape} is not the image's {image.shape} (T, C, Z, Y, X).")


def _make_room(plan: Plan, most_bytes: int, monitor: Monitor) -> tuple[Any, Iterates | None, int]:
    """The result's pixels, a store for its iterates, and the memory that they will take."""
    shape = plan.blank_result().shape
    result_bytes = FLOAT.itemsize * math.prod(shape)
    iterate_bytes = FLOAT.itemsize * math.prod(shape[2:]) * most_iterates(plan)
    folder = OwnFolder() if result_bytes + iterate_bytes > most_bytes else None
    keeping = plan.settings.keep or plan.settings.keep_every
    iterates = Iterates(shape[2:], folder.path if folder else None, folder) if keeping else None
    if not folder:
        return np.empty(shape, FLOAT), iterates, result_bytes + iterate_bytes
    if result_bytes <= most_bytes:
        monitor.note(f"The iterates do not fit in memory; they lie in {folder.path} while they are in use.")
        return np.empty(shape, FLOAT), iterates, result_bytes
    monitor.note(f"The result does not fit in memory; it lies in {folder.path} while it is in use.")
    return DiskArray(folder.path / "result", shape, folder), iterates, 0
