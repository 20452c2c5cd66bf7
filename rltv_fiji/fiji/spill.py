"""Images too large for the Java heap, as virtual stacks over files that go when they are no longer shown."""

import platform
import time
import uuid
from contextlib import suppress
from pathlib import Path

import platformdirs
import psutil

from rltv_fiji.fiji.java import Java, JavaObject, text
from rltv_fiji.fiji.windows import open_images
from rltv_fiji.io.atomic import write_errors
from rltv_fiji.io.write import write_volume
from rltv_fiji.volume import Volume

_GRACE_S = 60  # another command may be about to show a file that it has just written


def spill_folder() -> Path:
    """Not the temporary folder, which is often memory."""
    return platformdirs.user_cache_path("rltv-fiji", appauthor=False) / "virtual-stacks"


def heap_has_room(java: Java, size: float) -> bool:
    runtime = java.type("java.lang.Runtime").getRuntime()

    def free() -> int:
        return int(runtime.maxMemory()) - int(runtime.totalMemory()) + int(runtime.freeMemory())

    if free() < size:
        runtime.gc()
    return free() >= size


def spill(java: Java, volume: Volume) -> JavaObject:
    """A virtual stack with the volume's planes and labels."""
    path = spill_folder() / f"{java.process_id}@{_machine()}@{uuid.uuid4().hex}.tif"
    with write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    java.type("java.io.File")(str(path)).deleteOnExit()
    try:
        write_volume(volume, path)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return java.type("ij.IJ").openVirtual(str(path)).getImageStack()


def remove_unused(java: Java) -> None:
    """The files of closed windows, and those left by an ImageJ of this machine that was killed."""
    paths = list(spill_folder().glob("*@*@*.tif"))
    if not paths:
        return
    stacks = [image.getImageStack() for image in open_images(java)]
    shown = {text(stack.getFileName(1)) for stack in stacks if stack.isVirtual() and _has_file(stack)}
    for path in paths:
        process, host, _ = path.name.split("@", 2)
        with suppress(OSError, ValueError):
            closed = path.name not in shown and time.time() - path.stat().st_mtime > _GRACE_S
            if host == _machine() and (
                closed if int(process) == java.process_id else not psutil.pid_exists(int(process))
            ):
                path.unlink()


def _machine() -> str:
    """Machines may share a home folder."""
    return platform.node()


def _has_file(stack: JavaObject) -> bool:
    return str(stack.getClass().getName()) == "ij.plugin.FileInfoVirtualStack"
