"""Run tasks on the workers of a Dask scheduler. They read and write the files; only figures come back."""

import os
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

from rltv_fiji.compute.devices import free_device_bytes
from rltv_fiji.compute.geometry import Shape
from rltv_fiji.engine.lanes import POLL_S, Value, Work, side_by_side, threads_used
from rltv_fiji.engine.memory import room_within, spell_bytes
from rltv_fiji.engine.remote import Order, Parcel, carry_out, for_a_worker, run_task
from rltv_fiji.engine.task import Task
from rltv_fiji.errors import RltvError
from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.stack import StackResult
from rltv_fiji.settings.deconvolve import DeconvolveSettings
from rltv_fiji.settings.work import CLIENTS
from rltv_fiji.version import __version__

_CONNECT_S = 10
_SHARE_OF_WORKER = 0.75  # Dask pauses a worker at 80% of its limit
_UNSTATED_LIMIT = 4_000_000_000
_MOST_FILES_AT_ONCE = 128
_HANDLES_A_FILE = 10  # mostly the locks on its outputs
_MOST_QUEUED = 5000


@dataclass(frozen=True)
class Cluster:
    client: Any
    slots: int  # the tasks that all workers together take at once
    threads: int
    room: int
    card_room: int | None

    def call(self, work: Work[Value], monitor: Monitor, *, on_files: bool) -> Value:
        return self._gather([lambda: Order(work)], monitor)[0] if on_files else work(monitor)

    def each(self, works: Sequence[Work[Value]], monitor: Monitor, *, on_files: bool) -> list[Value]:
        if not on_files:
            return side_by_side(works, 1, monitor)
        return self._gather([partial(Order, work) for work in works], monitor)

    def run(
        self, tasks: Sequence[Task], window: Shape, each_bytes: int, monitor: Monitor
    ) -> list[StackResult]:
        alone = bool(self.card_room) or threads_used(window, self.threads) >= self.threads
        alone |= each_bytes * self.threads > self.room

        def order(task: Task) -> Order:
            work = partial(run_task, for_a_worker(task), self.threads if alone else 1)
            return Order(work, alone, task.target.file)

        def unpack(index: int, value: Any) -> StackResult:
            result, parcel = value
            if isinstance(parcel, Parcel):
                parcel.deliver(tasks[index].target)
            return result

        most = _MOST_QUEUED if tasks[0].target.file else 2 * self.slots
        return self._gather([partial(order, task) for task in tasks], monitor, unpack, most)

    def shared(self, count: int, shape: Shape, each_bytes: int) -> tuple[int, "Cluster"]:
        """More files than there are workers now, since others may be on their way."""
        return min(count, max(2 * self.slots, 16), _most_files_at_once()), self

    def beside(self, held_bytes: int) -> "Cluster":
        return self

    def _gather(
        self,
        orders: Sequence[Callable[[], Order]],
        monitor: Monitor,
        unpack: Callable[[int, Any], Any] = lambda index, value: value,
        most: int = _MOST_QUEUED,
    ) -> list[Any]:
        waiting = enumerate(orders)
        values: dict[int, Any] = {}
        running: dict[Any, int] = {}
        finished: SimpleQueue[Any] = SimpleQueue()
        try:
            while len(values) < len(orders):
                for index, order in islice(waiting, most - len(running)):
                    # As bytes, so that only the task itself opens the image, and not the scheduler.
                    with _explained():
                        future = self.client.submit(carry_out, __version__, pickle.dumps(order()), pure=False)
                    running[future] = index
                    future.add_done_callback(finished.put)
                with suppress(Empty):
                    future = finished.get(timeout=POLL_S)
                    with _explained():
                        value, log = pickle.loads(future.result())
                    monitor.say(*log)
                    index = running.pop(future)
                    values[index] = unpack(index, value)
                    future.release()
                monitor.progress(len(values) / len(orders), f"{len(values)} of {len(orders)} tasks")
        finally:
            if running and self.client.status == "running":
                self.client.cancel(list(running))
        return [values[index] for index in range(len(orders))]


@contextmanager
def open_cluster(settings: DeconvolveSettings, monitor: Monitor) -> Iterator[Cluster]:
    try:
        from distributed import Client
    except ImportError:
        raise RltvError(
            "A scheduler needs Dask; install it with: pip install 'rltv-fiji[cluster]'."
        ) from None
    address = str(settings.scheduler)
    with ExitStack() as cleanup:
        client = CLIENTS.get(address)
        if client is None or client.status != "running":
            try:
                client = Client(address, timeout=_CONNECT_S, set_as_default=False)
            except (OSError, ValueError) as error:
                raise RltvError(f"No Dask scheduler answers at '{address}'; check the address.") from error
            cleanup.callback(client.close)
        workers = _wait_for_workers(client, monitor)
        counts = [worker["nthreads"] for worker in workers]
        limits = [int(_SHARE_OF_WORKER * (w["memory_limit"] or 0)) for w in workers]
        limit = min(filter(None, [*limits, settings.max_memory]), default=_UNSTATED_LIMIT)
        monitor.note(f"Computing on {len(workers)} worker(s), in at most {spell_bytes(limit)} each.")
        cluster = Cluster(client, sum(counts), settings.threads or min(counts), room_within(limit), None)
        if settings.device != "cpu":
            card_room = cluster.call(partial(_card_room, settings.device), monitor.part(0, 0), on_files=True)
            cluster = replace(cluster, card_room=card_room)
        yield cluster


def _most_files_at_once() -> int:
    """macOS lets a process hold only 256 handles."""
    handles = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return min(handles // _HANDLES_A_FILE, _MOST_FILES_AT_ONCE) if handles > 0 else _MOST_FILES_AT_ONCE


def _card_room(device: str, monitor: Monitor) -> int | None:
    return free_device_bytes(device)


def _wait_for_workers(client: Any, monitor: Monitor) -> list[dict[str, Any]]:
    with _explained():
        if not client.nthreads():
            monitor.note("The scheduler has no workers yet; waiting for the first.")
        while not client.nthreads():
            monitor.progress(0, "Waiting for a worker")
            time.sleep(5 * POLL_S)
        return list(client.scheduler_info(n_workers=-1)["workers"].values())


@contextmanager
def _explained() -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker:
        raise RltvError(
            "Each worker that took one part of the job died, probably for lack of memory; lower max_memory."
        ) from None
    except (CancelledError, CommClosedError, ClosedClientError):
        raise RltvError("The connection to the Dask scheduler was lost.") from None
