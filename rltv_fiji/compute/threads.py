"""Share work among threads. The work must release the GIL, as FFTW and `nogil` kernels do."""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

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
    """`work` for each item, in order. `work` must not call this function with more than one thread."""
    items = list(items)
    threads = threads or allowed_threads()
    if min(threads, len(items)) <= 1:
        return [work(item) for item in items]
    return list(_pool(threads, os.getpid()).map(work, items))


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="rltv")
