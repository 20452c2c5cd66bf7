"""How much memory a job's arrays may take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from rltv_fiji.errors import InputError

PROGRAM_BYTES = 240_000_000
"""Python with the libraries and kernels of a job. A constant, so that one limit gives the same tiles."""
_YET_TO_LOAD = 80_000_000  # of that, what a process may still lack when a job begins
_FRESH_BYTES = 200_000_000  # a process that begins a job with more holds something else, such as Fiji
_SHARE_OF_FREE = 0.8
_LEAST_SLACK = 0.1  # of the room: for the allocator, tables, and small solvers kept for later
_COMPILER_BYTES = 120_000_000  # what a first run keeps after compiling the kernels
_MOST_SLACK = 0.4
_LEAST_ROOM = 20_000_000  # a little more than the buffers of the smallest solver
# Where each version of cgroups keeps the limit, the use, and how it names the file cache within that use.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "{}_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_{}_file"),
}


def room_in_process(max_memory: int | None) -> int:
    """The bytes that arrays may take: what is free, as far as this process stays below `max_memory`."""
    room = max(int(_SHARE_OF_FREE * free_bytes()) - _YET_TO_LOAD, _LEAST_ROOM)
    if max_memory is None:
        return room
    held = psutil.Process().memory_info().rss
    return min(room, room_within(max_memory, held + _YET_TO_LOAD if held > _FRESH_BYTES else PROGRAM_BYTES))


def room_within(limit: int, taken: int = PROGRAM_BYTES) -> int:
    if limit < taken + _LEAST_ROOM:
        raise InputError(
            f"A memory limit of {spell_bytes(limit)} leaves no room to work: the process itself takes about "
            f"{spell_bytes(taken)}. Give max_memory with its unit, such as 2GB."
        )
    room = limit - taken
    return int(room - max(_LEAST_SLACK * room, min(_COMPILER_BYTES, _MOST_SLACK * room)))


def free_bytes() -> int:
    """The machine's available memory, within the limits of a container, a cluster job and `ulimit -v`."""
    free = [psutil.virtual_memory().available, *free_in_cgroups()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(limit - process.memory_info().vms)
    return min(free)


def free_in_cgroups(
    membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> Iterator[int]:
    """Yield what is free in each control group above this process. Containers and SLURM set limits there."""
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit, used, cache = _CGROUP_FILES[controller]
        own = Path(name.lstrip("/"))
        for folder in (root / controller / group for group in (own, *own.parents)):
            with suppress(OSError, ValueError):  # no such group in this container, or "max"
                figures = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                # Both lists are given back on demand; a file that was read twice is on the active one.
                cached = sum(int(figures.get(cache.format(state), 0)) for state in ("active", "inactive"))
                yield int((folder / limit).read_text()) - int((folder / used).read_text()) + cached


def spell_bytes(count: float) -> str:
    unit, size = ("GB", 1e9) if count >= 1e9 else ("MB", 1e6) if count >= 1e6 else ("bytes", 1)
    return f"{count / size:,.{int(unit == 'GB')}f} {unit}"
