"""Show images too large for the Java heap as virtual stacks, and remove their files afterwards."""

import platform
import time
import uuid
from contextlib import suppress
from pathlib import Path

import platformdirs
import psutil

from rltv_fiji.fiji.bridge.java import Java, JavaObject, text
from rltv_fiji.fiji.convert.windows import open_images
from rltv_fiji.io.atomic import write_errors
from rltv_fiji.io.write import write_volume
from rltv_fiji.volume import Volume

_GRACE_S = 60  # another command may be about to show a file that it has just written


def spill_folder() -> Path:
    """The files lie in the cache folder, since the temporary folder is often held in memory."""
    return platformdirs.user_cache_path("rltv-fiji", appauthor=False) / "virtual-stacks"


def heap_has_room(java: Java, size: float) -> bool:
    runtime = java.type("java.lang.Runtime").getRuntime()

    def free() -> int:
        return int(runtime.maxMemory()) - int(runtime.totalMemory()) + int(runtime.freeMemory())

    if free() < size:
        runtime.gc()
    return free() >= size


def spill(java: Java, volume: Volume) -> JavaObject:
    """Write a volume to a file, and return a virtual stack over it."""
    # Machines may share a home folder, so the name holds the machine's as well as ImageJ's process.
    path = spill_folder() / f"{java.process_id}@{platform.node()}@{uuid.uuid4().hex}.tif"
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
    """Remove the files of closed windows, and those left by an ImageJ of this machine that was killed."""
    paths = list(spill_folder().glob("*@*@*.tif"))
    if not paths:
        return
    stacks = [image.getImageStack() for image in open_images(java)]
    shown = {text(stack.getFileName(1)) for stack in stacks if _has_file(stack)}
    for path in paths:
        process, host, _ = path.name.split("@", 2)
        with suppress(OSError, ValueError):
            closed = path.name not in shown and time.time() - path.stat().st_mtime > _GRACE_S
            unused = closed if int(process) == java.process_id else not psutil.pid_exists(int(process))
            if unused and host == platform.node():
                path.unlink()


def _has_file(stack: JavaObject) -> bool:
    return str(stack.getClass().getName()) == "ij.plugin.FileInfoVirtualStack"
