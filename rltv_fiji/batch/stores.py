"""Where results and iterates are put while they are made: in memory, or in files where that is short."""

import os
import shutil
import socket
import tempfile
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import platformdirs
import psutil
from numpy.typing import NDArray

from rltv_fiji.compute.geometry import Region, Shape
from rltv_fiji.io.atomic import write_errors
from rltv_fiji.io.write import Output
from rltv_fiji.volume import Stack

FLOAT = np.dtype("<f4")


class Target(Protocol):
    def __setitem__(self, key: Any, block: Any, /) -> None: ...


class OwnFolder:
    """A folder that goes with the last array in it. Not in the temporary folder, which is often memory."""

    def __init__(self) -> None:
        parent = platformdirs.user_cache_path("rltv-fiji", appauthor=False) / "results"
        with write_errors(parent):
            parent.mkdir(parents=True, exist_ok=True)
            _remove_orphans(parent)
            self.path = Path(tempfile.mkdtemp(prefix=f"{socket.gethostname()}@{os.getpid()}@", dir=parent))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def _remove_orphans(parent: Path) -> None:
    """The folders of this machine's processes that were killed."""
    for folder in parent.glob("*@[0-9]*@*"):
        host, process, _ = folder.name.rsplit("@", 2)
        if host == socket.gethostname() and not psutil.pid_exists(int(process)):
            shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class DiskArray:
    """TCZYX floats in a bare file."""

    path: Path
    shape: Shape
    owner: OwnFolder | None = None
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


@dataclass
class Iterates:
    """A stack for each kept iteration of each channel: in `folder`, or with none in memory."""

    stack_shape: Shape
    folder: Path | None = None
    owner: OwnFolder | None = None
    _held: dict[tuple[int, int], Any] = field(default_factory=dict)

    def put(self, iteration: int, channel: int, core: Region, block: Stack) -> None:
        self.get(iteration, channel)[0, 0, *core] = block

    def get(self, iteration: int, channel: int) -> Any:
        shape = (1, 1, *self.stack_shape)
        if self.folder:
            return DiskArray(self.folder / f"iterate_{iteration}_{channel}", shape, self.owner)
        return self._held.setdefault((iteration, channel), np.empty(shape, FLOAT))

    def drop(self, iteration: int, channel: int) -> None:
        if self.folder:
            self.get(iteration, channel).path.unlink(missing_ok=True)
        self._held.pop((iteration, channel), None)
