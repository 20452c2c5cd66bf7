"""Where a result and its iterates are put while they are made: in memory, or in files."""

import math
import os
import shutil
import socket
import tempfile
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import psutil
from numpy.typing import NDArray

from rltv_fiji.compute.geometry import Region, Shape
from rltv_fiji.engine.plan import Plan
from rltv_fiji.engine.stacks import Place
from rltv_fiji.io.atomic import write_errors
from rltv_fiji.io.write import Output, create_output
from rltv_fiji.monitor import Monitor
from rltv_fiji.settings.batch import portable
from rltv_fiji.volume import Stack

FLOAT = np.dtype("<f4")
_SHARE_HELD = 0.4  # of the memory, for a result and its iterates


@dataclass
class Target:
    """With a `file` the result goes there and the iterates beside it; with none, into memory if they fit."""

    file: Path | None = None
    pixels: Any = None  # TCZYX, once the target is open
    _stack_shape: Shape = ()
    _scratch: "ScratchFolder | None" = None
    _iterates: dict[tuple[int, int], NDArray[Any]] = field(default_factory=dict)

    def reserve(self, plan: Plan, room: int, monitor: Monitor) -> int:
        """Decide what stays in memory, of which there are `room` bytes, and return how many that takes."""
        self._stack_shape = plan.image.stack_shape
        if self.file:
            return 0
        shape, step, keep = plan.blank_result().shape, plan.keep_step, plan.settings.keep or 0
        count = sum(own.recipe.iterations // step if step else keep for own in plan.treatments.values())
        result_bytes = FLOAT.itemsize * math.prod(shape)
        all_bytes = result_bytes + FLOAT.itemsize * math.prod(self._stack_shape) * count
        if all_bytes <= _SHARE_HELD * room:
            self.pixels = np.empty(shape, FLOAT)
            return all_bytes
        self._scratch = scratch = ScratchFolder()
        if result_bytes <= _SHARE_HELD * room:
            monitor.note(
                f"The iterates do not fit in memory; they lie in {scratch.path} while they are in use."
            )
            self.pixels = np.empty(shape, FLOAT)
            return result_bytes
        monitor.note(f"The result does not fit in memory; it lies in {scratch.path} while it is in use.")
        self.pixels = DiskArray(scratch.path / "result", shape, scratch)
        return 0

    def open(self, plan: Plan) -> None:
        """Create the file, if there is one. Its metadata hold the tiles, so it waits for the final plan."""
        if self.file:
            self.pixels = create_output(
                plan.blank_result(), self.file, settings=portable(plan.final_settings())
            )

    def write(self, place: Place, core: Region, block: Stack) -> None:
        self.pixels[*place, *core] = block

    def iterate(self, iteration: int, channel: int) -> Any:
        """One kept iterate, as a TCZYX array."""
        shape, scratch = (1, 1, *self._stack_shape), self._scratch
        if folder := self.file.parent if self.file else scratch and scratch.path:
            return DiskArray(folder / f"iterate_{iteration}_{channel}", shape, scratch)
        return self._iterates.setdefault((iteration, channel), np.empty(shape, FLOAT))

    def write_iterate(self, iteration: int, channel: int, core: Region, block: Stack) -> None:
        self.iterate(iteration, channel)[0, 0, *core] = block

    def drop_iterate(self, iteration: int, channel: int) -> None:
        if isinstance(stored := self.iterate(iteration, channel), DiskArray):
            stored.path.unlink(missing_ok=True)
        self._iterates.pop((iteration, channel), None)


class ScratchFolder:
    """A folder that is removed with the last array in it. The temporary folder is often memory itself."""

    def __init__(self) -> None:
        parent = platformdirs.user_cache_path("rltv-fiji", appauthor=False) / "results"
        with write_errors(parent):
            parent.mkdir(parents=True, exist_ok=True)
            _remove_orphans(parent)
            self.path = Path(tempfile.mkdtemp(prefix=f"{socket.gethostname()}@{os.getpid()}@", dir=parent))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def _remove_orphans(parent: Path) -> None:
    """Remove the folders that killed processes of this machine left behind."""
    for folder in parent.glob("*@[0-9]*@*"):
        host, process, _ = folder.name.rsplit("@", 2)
        if host == socket.gethostname() and not psutil.pid_exists(int(process)):
            shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class DiskArray:
    """A TCZYX array of floats in a bare file."""

    path: Path
    shape: Shape
    folder: ScratchFolder | None = None  # is kept alive by this reference
    dtype = FLOAT

    def __setitem__(self, key: Any, block: Stack) -> None:
        with write_errors(self.path):
            self.path.touch()
        Output(self.path, self.shape, FLOAT, start=0)[key] = block

    def __getitem__(self, key: Any) -> NDArray[Any]:
        frames, channels, planes, *plane = self.shape
        stored = np.memmap(self.path, FLOAT, "r", shape=(frames, planes, channels, *plane))
        return np.array(stored.swapaxes(1, 2)[key])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)
