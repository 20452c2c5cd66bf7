"""Start ImageJ inside this process: the user's own, or plain ImageJ from Maven."""

from pathlib import Path

import jpype
import platformdirs

from rltv_fiji.errors import RltvError
from rltv_fiji.fiji.hosts import HOW_TO_NAME, Host, find_runtime
from rltv_fiji.fiji.java import JavaObject

IMAGEJ = "net.imagej:ij:1.54p"
# What lets Fiji's ImageJ run with no display does the same for plain ImageJ.
_HEADLESS_PATCHES = ("net.imagej:ij1-patcher:2.0.0", "org.javassist:javassist:3.30.2-GA")
_OPENED = ("java.base/java.lang", "java.base/java.util", "java.base/java.nio", "java.desktop/sun.awt")


def fetch_jar(coordinates: str) -> Path:
    """Downloaded once, into Maven's local repository."""
    from jgo.maven import MavenContext

    group, artifact, version = coordinates.split(":")
    try:
        return MavenContext(timeout=30).project(group, artifact).at_version(version).artifact().resolve()
    except (OSError, RuntimeError) as error:
        raise RltvError(
            f"{coordinates} could not be downloaded; connect to the internet once, or use your own Fiji: "
            f"{HOW_TO_NAME}."
        ) from error


def start_gateway(host: Host, *, headless: bool) -> JavaObject:
    """The ImageJ2 of a JVM that `start_java` has started."""
    try:
        jpype.JClass("net.imglib2.python.Helpers")
    except TypeError:  # pyimagej cannot be imported without this library, which not every Fiji has
        return jpype.JClass("net.imagej.ImageJ")()
    import imagej

    return imagej.init(str(host.folder), mode="headless" if headless else "interactive:force")


def start_java(host: Host | None, *, headless: bool) -> None:
    """Start the JVM with ImageJ on its class path. No `ij` class is loaded yet, so it can still be patched.

    scyjava and pyimagej take over a JVM that runs. Left to start it, they would download a Java
    and parts of ImageJ2 that the user already has.
    """
    runtime = find_runtime(host)
    jars = list(host.jars) if host else [fetch_jar(IMAGEJ)]
    patch = headless and not (host and host.is_imagej2)
    if patch:
        jars += map(fetch_jar, _HEADLESS_PATCHES)
    home = host.folder if host else platformdirs.user_data_path("rltv-fiji", appauthor=False) / "ImageJ"
    (home / "plugins").mkdir(parents=True, exist_ok=True)
    options = [f"--add-opens={package}=ALL-UNNAMED" for package in _OPENED]
    options += [f"-Djava.awt.headless={str(headless).lower()}", "-XX:MaxRAMPercentage=50"]
    options += [f"-D{key}={home}" for key in ("plugins.dir", "imagej.dir", "ij.dir", "fiji.dir")]
    try:
        jpype.startJVM(str(runtime.library), *options, classpath=list(map(str, jars)), interrupt=not headless)
    except (OSError, RuntimeError) as error:
        raise RltvError(f"The Java in '{runtime.home}' cannot run inside this Python: {error}.") from error
    if patch:
        loader = jpype.JClass("java.lang.ClassLoader").getSystemClassLoader()
        environment = jpype.JClass("net.imagej.patcher.LegacyEnvironment")(loader, True)
        environment.disableInitializer()
        environment.applyPatches()
