"""What a cluster's worker does with an order."""

import pickle
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from threading import Condition
from typing import Any

import numpy as np
from filelock import FileLock

from rltv_fiji.compute.geometry import Region
from rltv_fiji.engine.lanes import Work
from rltv_fiji.engine.solvers import SolverPool
from rltv_fiji.engine.stacks import Place
from rltv_fiji.engine.targets import Target
from rltv_fiji.engine.task import Task
from rltv_fiji.errors import Cancelled, InputError, RltvError
from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.stack import StackResult
from rltv_fiji.version import __version__
from rltv_fiji.volume import Stack

_SHARED_FILES = "workers must see the input and the output under the same paths as this machine"


@dataclass(frozen=True)
class Order:
    work: Work[Any]
    alone: bool = False  # it takes the worker's whole memory and all its threads
    file: Path | None = None  # that it writes; a job that is stopped removes it


class _Turns:
    """Lets a large task have its worker to itself. Dask starts a task on each thread, whatever its size."""

    def __init__(self) -> None:
        self._running, self._alone, self._changed = 0, False, Condition()

    @contextmanager
    def take(self, alone: bool) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._running or not (alone or self._alone))
            self._running, self._alone = self._running + 1, alone
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()


_TURNS, _SOLVERS = _Turns(), SolverPool(spare_bytes=30_000_000)


def carry_out(version: str, pickled: bytes) -> bytes:
    """Run a pickled order on this worker, and return its value and its log lines, pickled."""
    worker = f"The worker on {socket.gethostname()}"
    if version != __version__:
        raise RltvError(f"{worker} has rltv-fiji {__version__}, not {version}; install the same.")
    try:
        order: Order = pickle.loads(pickled)
    except InputError as error:
        raise RltvError(
            f"{worker} cannot open an image ({str(error).rstrip('.')}); {_SHARED_FILES}."
        ) from None
    if order.file and not order.file.exists():
        raise RltvError(f"{worker} cannot see the output's folder; {_SHARED_FILES}.")
    monitor = Monitor(
        on_message=lambda _: None, cancelled=lambda: bool(order.file and not order.file.exists())
    )
    with _TURNS.take(order.alone):
        return pickle.dumps((order.work(monitor), monitor.log))


@dataclass
class Parcel(Target):
    """Stands in on a worker for a target in the client's memory, and carries back what was written."""

    writes: list[tuple[Place, Region, Stack]] = field(default_factory=list)
    iterates: dict[tuple[int, int], tuple[Region, Stack]] = field(default_factory=dict)

    def write(self, place: Place, core: Region, block: Stack) -> None:
        self.writes.append((place, core, block))

    def write_iterate(self, iteration: int, channel: int, core: Region, block: Stack) -> None:
        self.iterates[iteration, channel] = core, block

    def drop_iterate(self, iteration: int, channel: int) -> None:
        del self.iterates[iteration, channel]

    def deliver(self, target: Target) -> None:
        for written in self.writes:
            target.write(*written)
        for which, written_iterate in self.iterates.items():
            target.write_iterate(*which, *written_iterate)


def _turn_to_write(file: Path) -> FileLock:
    """NFS writes back whole pages, so machines that wrote adjacent tiles at once could undo each other."""
    if not file.exists():  # the lock would bring its folder back
        raise Cancelled
    return FileLock(file.with_name(".writing"))


def for_a_worker(task: Task) -> Task:
    """Prepare a task for a worker. One on arrays takes its tile along, and brings its result back."""
    if task.target.file:
        return replace(task, writing=partial(_turn_to_write, task.target.file))
    return replace(
        task,
        read=partial(np.asarray, task.read()),
        read_truth=task.read_truth and partial(np.asarray, task.read_truth()),
        target=Parcel(),
    )


def run_task(task: Task, threads: int, monitor: Monitor) -> tuple[StackResult, Parcel | None]:
    result = task.run(monitor, _SOLVERS, threads, more_to_come=False)
    _SOLVERS.trim()
    return result, task.target if isinstance(task.target, Parcel) else None
