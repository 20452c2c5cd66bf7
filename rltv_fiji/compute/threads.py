"""Share work among threads. The work must release the GIL, as FFTW and `nogil` kernels do."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


def allowed_threads() -> int:
    """The CPUs that this process may use: its affinity, within a container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroups v2, v1
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", f).read_text() for f in files).split())
            if quota > 0:
                count = min(count, math.ceil(quota / period))
    return count


def map_threads(
    work: Callable[[Item], Value], items: Iterable[Item], threads: int | None = None
) -> list[Value]:
    """`work` for each item, in order. The caller works too, so that no thread wakes only to wait again."""
    waiting = deque(enumerate(items))
    values: list[Any] = [None] * len(waiting)
    threads = threads or allowed_threads()

    def drain() -> None:
        try:
            while waiting:
                try:
                    index, item = waiting.popleft()
                except IndexError:  # another thread took the last
                    return
                values[index] = work(item)
        finally:
            waiting.clear()  # after an error, nothing more is begun

    helpers = [_pool(threads - 1, os.getpid()).submit(drain) for _ in range(min(threads, len(waiting)) - 1)]
    try:
        drain()
    finally:
        begun = [helper for helper in helpers if not helper.cancel()]
        wait(begun)
    for helper in begun:
        helper.result()
    return values


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="rltv")
