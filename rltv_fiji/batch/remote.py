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

from rltv_fiji.batch.lanes import Work
from rltv_fiji.batch.solvers import Solvers
from rltv_fiji.batch.task import Done, Task
from rltv_fiji.compute.geometry import Region
from rltv_fiji.errors import Cancelled, InputError, RltvError
from rltv_fiji.monitor import Monitor
from rltv_fiji.version import __version__
from rltv_fiji.volume import Stack

_SHARED_FILES = "workers must see the input and the output under the same paths as this machine"


@dataclass(frozen=True)
class Order:
    work: Work[Any]
    alone: bool = False  # it takes the worker's whole memory and all its threads
    file: Path | None = None  # that it writes; a job that is stopped removes it


class _Turns:
    """Dask starts a task on each of a worker's threads, whatever their size."""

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


_TURNS, _SOLVERS = _Turns(), Solvers(spare_bytes=30_000_000)


def carry_out(version: str, pickled: bytes) -> bytes:
    """The value and the log lines, pickled."""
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
class Parcel:
    """Stands in for a result and its iterates that lie in the client's memory."""

    image: Stack | None = None
    iterates: dict[int, Stack] = field(default_factory=dict)

    def __setitem__(self, key: Any, block: Stack) -> None:
        self.image = block

    def put(self, iteration: int, channel: int, core: Region, block: Stack) -> None:
        self.iterates[iteration] = block

    def drop(self, iteration: int, channel: int) -> None:
        del self.iterates[iteration]

    def deliver(self, task: Task) -> None:
        if task.target is not None:
            task.target[task.frame, task.channel, *task.core] = self.image
        if task.iterates is not None:
            for iteration, block in self.iterates.items():
                task.iterates.put(iteration, task.channel, task.core, block)


def _turn_to_write(file: Path) -> FileLock:
    """NFS writes back whole pages, so machines that wrote adjacent tiles at once could undo each other."""
    if not file.exists():  # the lock would bring its folder back
        raise Cancelled
    return FileLock(file.with_name(".writing"))


def for_a_worker(task: Task) -> Task:
    """A task on arrays takes its tile along, and brings its result back."""
    if task.file:
        return replace(task, writing=partial(_turn_to_write, task.file))
    parcel: Any = Parcel()
    return replace(
        task,
        read=partial(np.asarray, task.read()),
        read_truth=task.read_truth and partial(np.asarray, task.read_truth()),
        target=None if task.target is None else parcel,
        iterates=task.iterates and parcel,
    )


def run_task(task: Task, threads: int, monitor: Monitor) -> tuple[Done, Parcel | None]:
    done = task.run(monitor, _SOLVERS, threads, more_to_come=False)
    _SOLVERS.trim()
    return done, task.target if isinstance(task.target, Parcel) else None
