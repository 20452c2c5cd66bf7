"""Find the user's Fiji or ImageJ, and a Java that can run inside Python."""

import os
import platform
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import jpype

from rltv_fiji.errors import InputError, RltvError

OLDEST_JAVA = 11
HOW_TO_NAME = "name the folder that holds its 'plugins' folder, or set FIJI_HOME to it"
HOW_TO_GET_JAVA = (
    f"install Java {OLDEST_JAVA} or newer (for example 'conda install openjdk' or 'apt install default-jre') "
    "or set JAVA_HOME"
)
_NAMES = ("Fiji.app", "Fiji", "fiji", "ImageJ2.app", "ImageJ.app", "ImageJ")
_LAUNCHERS = ("fiji", "fiji-linux-x64", "ImageJ-linux64", "ImageJ", "fiji-windows-x64", "ImageJ-win64")
_JVM_LIBRARIES = ("lib/server/libjvm.so", "lib/libjli.dylib", "bin/server/jvm.dll")  # as JPype loads them
_PROCESSORS = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "arm64", "arm64": "arm64"}


@dataclass(frozen=True)
class Host:
    """An installation of Fiji, ImageJ2 or ImageJ."""

    folder: Path
    is_imagej2: bool
    jars: tuple[Path, ...]

    def __str__(self) -> str:
        return f"{'Fiji or ImageJ2' if self.is_imagej2 else 'ImageJ'} in {self.folder}"


@dataclass(frozen=True)
class JavaRuntime:
    home: Path
    version: int
    library: Path  # what JPype loads


def find_host(named: Path | None = None) -> Host | None:
    """Find Fiji in `named`, or else in FIJI_HOME or a usual place. A named folder must hold one."""
    if folder := named or os.environ.get("FIJI_HOME"):
        if host := _host_in(Path(folder).expanduser().absolute()):
            return host
        raise InputError(f"'{folder}' is not a Fiji or an ImageJ; {HOW_TO_NAME}.")
    return next(filter(None, map(_host_in, _usual_places())), None)


def find_runtime(host: Host | None) -> JavaRuntime:
    """Find a Java that is new enough. The host's own comes first, since its plugins run there."""
    found = list(filter(None, map(_runtime_in, _java_homes(host))))
    if usable := next((runtime for runtime in found if runtime.version >= OLDEST_JAVA), None):
        return usable
    problem = f"Only Java {found[0].version} was found" if found else "No Java was found"
    raise RltvError(f"{problem}; {HOW_TO_GET_JAVA}.")


def has_display() -> bool:
    return sys.platform in ("win32", "darwin") or bool(os.environ.get("DISPLAY"))


def _host_in(folder: Path) -> Host | None:
    # On macOS, the application bundle of a recent Fiji lies inside the folder that holds the rest.
    for root in (folder, folder.parent) if folder.suffix == ".app" else (folder,):
        if not os.path.isdir(root / "plugins"):  # noqa: PTH112 (Path.is_dir raises where it may not look)
            continue
        if any(root.glob("jars/ij-*.jar")):
            jars = *sorted(root.glob("jars/**/*.jar")), *sorted(root.glob("plugins/**/*.jar"))
            return Host(root, True, jars)
        for jar in ("ij.jar", "Contents/Java/ij.jar", "ImageJ.app/Contents/Java/ij.jar"):
            if (root / jar).is_file():
                return Host(root, False, (root / jar,))
    return None


def _usual_places() -> Iterator[Path]:
    yield from (Path(found).resolve().parent for found in map(shutil.which, _LAUNCHERS) if found)
    home = Path.home()
    parents = [home / name for name in ("", "Applications", "Desktop", "Documents", "Downloads")]
    parents += (home / "OneDrive" / name for name in ("Desktop", "Documents"))  # where Windows moves them
    parents += map(Path, ("/Applications", "/opt", "/usr/local", os.environ.get("SYSTEMDRIVE", "") + os.sep))
    parents += (Path(os.environ[key]) for key in ("LOCALAPPDATA", "PROGRAMFILES") if key in os.environ)
    for name in _NAMES:
        for parent in parents:
            yield parent / name
            yield from parent.glob(f"[fF]iji-*/{name}")  # as unpacked from a download


def _java_homes(host: Host | None) -> Iterator[Path]:
    if host:
        for pattern in ("java/*/*", "java/*/*/Contents/Home", "java/*/*/*/Contents/Home", "jre"):
            yield from sorted(host.folder.glob(pattern), reverse=True)
    if "JAVA_HOME" in os.environ:
        yield Path(os.environ["JAVA_HOME"])
    yield from (Path(sys.prefix, folder) for folder in ("lib/jvm", "Library/lib/jvm"))  # conda's
    if java := shutil.which("java"):
        yield Path(java).resolve().parent.parent
    yield from sorted(Path("/Library/Java/JavaVirtualMachines").glob("*/Contents/Home"), reverse=True)
    with suppress(ValueError, OSError):  # JPype asks the registry too: the java.exe on the PATH may be a stub
        yield from Path(jpype.getDefaultJVMPath()).parents[1:3]


def _runtime_in(home: Path) -> JavaRuntime | None:
    if not (home / "release").is_file():
        return None
    release = (home / "release").read_text(encoding="utf-8", errors="replace")
    stated = re.search(r'JAVA_VERSION="(?:1\.)?(\d+)', release)
    library = next((home / name for name in _JVM_LIBRARIES if (home / name).is_file()), None)
    if stated and _suits_processor(release) and (library or int(stated[1]) < OLDEST_JAVA):
        return JavaRuntime(home, int(stated[1]), library or home)
    return None


def _suits_processor(release: str) -> bool:
    """An Intel Fiji runs on Apple's processors, but its Java cannot be loaded into a native Python."""
    stated = re.search(r'OS_ARCH="(\w+)"', release)
    own, its = (_PROCESSORS.get(name.lower()) for name in (platform.machine(), stated[1] if stated else ""))
    return None in (own, its) or own == its
