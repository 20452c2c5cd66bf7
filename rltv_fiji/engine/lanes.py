"""Run several pieces of work at once, each on a thread, with one progress bar and one way to stop."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from threading import Event
from typing import TypeVar

from rltv_fiji.compute.geometry import Shape
from rltv_fiji.monitor import Monitor

Value = TypeVar("Value")
Work = Callable[[Monitor], Value]

POLL_S = 0.1
_VOXELS_A_THREAD = 2**18  # with fewer, handing planes to threads costs about what it gains


def lanes_for(count: int, shape: Shape, each_bytes: int, threads: int, room: int) -> int:
    """How many of `count` stacks to run at once on a thread each; 1 means in turn, on all threads."""
    lanes = max(min(threads, count, room // each_bytes), 1)
    return lanes if count / math.ceil(count / lanes) > threads_used(shape, threads) else 1


def threads_used(shape: Shape, threads: int) -> float:
    """How many threads one stack keeps busy. They share its planes."""
    most = min(threads, shape[0])
    return max(min(most, math.prod(shape) / _VOXELS_A_THREAD), 1)


def side_by_side(
    works: Sequence[Work[Value]],
    lanes: int,
    monitor: Monitor,
    finished: Callable[[int, Value], object] = lambda index, value: None,
) -> list[Value]:
    """Return the values of `works`, run `lanes` at a time. Only this thread calls the two listeners."""
    values: dict[int, Value] = {}
    if lanes == 1:
        for index, part in monitor.each(range(len(works))):
            values[index] = works[index](part)
            finished(index, values[index])
        return list(values.values())

    stop = Event()
    running: dict[int, tuple[float, str]] = {}
    done: SimpleQueue[Future[int]] = SimpleQueue()

    def run(index: int) -> int:
        own = Monitor(lambda *state: running.update({index: state}), cancelled=stop.is_set)
        values[index] = works[index](own)
        running.pop(index, None)
        return index

    pool, count = ThreadPoolExecutor(lanes, thread_name_prefix="rltv-lane"), 0
    share = 0.0
    try:
        for index in range(len(works)):
            pool.submit(run, index).add_done_callback(done.put)
        while count < len(works):
            try:
                index = done.get(timeout=POLL_S).result()
                finished(index, values[index])
                count += 1
            except Empty:
                pass
            states = list(running.values())
            share = max(share, (count + sum(fraction for fraction, _ in states)) / len(works))
            monitor.progress(min(share, 1), states[0][1] if states else "")
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    return [values[index] for index in range(len(works))]
