"""Where tasks run: on this process's threads, or with a scheduler on a cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from rltv_fiji.compute.devices import free_device_bytes
from rltv_fiji.compute.geometry import Shape
from rltv_fiji.compute.threads import allowed_threads
from rltv_fiji.engine.lanes import Value, Work, lanes_for, side_by_side
from rltv_fiji.engine.memory import room_in_process
from rltv_fiji.engine.solvers import SolverPool
from rltv_fiji.engine.task import Task
from rltv_fiji.monitor import Monitor
from rltv_fiji.restore.stack import StackResult
from rltv_fiji.settings.deconvolve import DeconvolveSettings

_SPARE_SHARE, _MOST_SPARE_A_THREAD = 0.04, 100_000_000


class Workers(Protocol):
    @property
    def threads(self) -> int:
        """The threads of one process."""

    @property
    def room(self) -> int:
        """The bytes that one process has for arrays."""

    @property
    def card_room(self) -> int | None: ...

    def call(self, work: Work[Value], monitor: Monitor, *, on_files: bool) -> Value:
        """Run one piece of work, which may log. A cluster can take it only if its pixels are `on_files`."""

    def each(self, works: Sequence[Work[Value]], monitor: Monitor, *, on_files: bool) -> list[Value]:
        """Run light work, such as a pass over each of many stacks."""

    def run(
        self, tasks: Sequence[Task], window: Shape, each_bytes: int, monitor: Monitor
    ) -> list[StackResult]: ...

    def shared(self, count: int, shape: Shape, each_bytes: int) -> tuple[int, "Workers"]:
        """How many of `count` such files to work on at once, and the workers for each."""

    def beside(self, held_bytes: int) -> "Workers":
        """These workers, with less room because this process holds that many bytes of results."""


@dataclass(frozen=True)
class LocalWorkers:
    threads: int
    room: int
    card_room: int | None
    solvers: SolverPool

    def call(self, work: Work[Value], monitor: Monitor, *, on_files: bool) -> Value:
        return work(monitor)

    def each(self, works: Sequence[Work[Value]], monitor: Monitor, *, on_files: bool) -> list[Value]:
        return side_by_side(works, 1, monitor)

    def run(
        self, tasks: Sequence[Task], window: Shape, each_bytes: int, monitor: Monitor
    ) -> list[StackResult]:
        lanes, own = self.shared(len(tasks), window, each_bytes)
        options = {"solvers": self.solvers, "threads": own.threads, "more_to_come": len(tasks) > lanes}
        try:
            return side_by_side([partial(task.run, **options) for task in tasks], lanes, monitor)  # type: ignore[arg-type]
        finally:
            self.solvers.trim()

    def shared(self, count: int, shape: Shape, each_bytes: int) -> tuple[int, "LocalWorkers"]:
        lanes = 1 if self.card_room else lanes_for(count, shape, each_bytes, self.threads, self.room)
        return lanes, self if lanes == 1 else replace(self, threads=1, room=self.room // lanes)

    def beside(self, held_bytes: int) -> "LocalWorkers":
        return replace(self, room=self.room - held_bytes)


@contextmanager
def open_workers(settings: DeconvolveSettings, monitor: Monitor) -> Iterator[Workers]:
    if settings.scheduler:
        from rltv_fiji.engine.cluster import open_cluster

        with open_cluster(settings, monitor) as cluster:
            yield cluster
        return
    card_room = free_device_bytes(settings.device)
    threads = settings.threads or allowed_threads()
    room = room_in_process(settings.max_memory)
    spare = min(int(_SPARE_SHARE * min(room, card_room or room)), _MOST_SPARE_A_THREAD * threads)
    yield LocalWorkers(threads, room, card_room and card_room - spare, SolverPool(spare))
