"""Solvers kept from one stack for the next of the same shape and PSF."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import NamedTuple

from rltv_fiji.compute.devices import bytes_needed, make_solver
from rltv_fiji.compute.geometry import Geometry
from rltv_fiji.compute.solver import Solver


class _Idle(NamedTuple):
    key: Hashable
    size: int
    solver: Solver


class SolverPool:
    def __init__(self, spare_bytes: int) -> None:
        """`spare_bytes` is what idle solvers may hold while others are made."""
        self.spare_bytes = spare_bytes
        self._idle: list[_Idle] = []
        self._lock = Lock()

    @contextmanager
    def lend(
        self, geometry: Geometry, device: str, threads: int, more_to_come: bool
    ) -> Iterator[Solver | None]:
        """Lend a solver. A large last stack gets None, so that the loop makes one and can free it early."""
        key = (
            geometry.field,
            geometry.psf.shape,
            geometry.psf.tobytes(),
            geometry.periodic,
            geometry.margin,
            device,
            threads,
        )
        with self._lock:
            found = next((index for index, idle in enumerate(self._idle) if idle.key == key), None)
            lent = None if found is None else self._idle.pop(found)
        if lent is None:
            self.trim()
            size = bytes_needed(geometry, threads, device)
            if more_to_come or size <= self.spare_bytes:
                lent = _Idle(key, size, make_solver(geometry, device, threads))
        yield lent and lent.solver
        if lent:
            with self._lock:
                self._idle.append(lent)

    def trim(self) -> None:
        with self._lock:
            while sum(idle.size for idle in self._idle) > self.spare_bytes:
                del self._idle[0]
