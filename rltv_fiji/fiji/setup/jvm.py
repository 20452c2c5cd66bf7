"""Start ImageJ inside this process: the user's own, or plain ImageJ from Maven Central."""

import os
from pathlib import Path

import platformdirs
import scyjava
from jgo.maven import MavenContext

from rltv_fiji.errors import RltvError
from rltv_fiji.fiji.bridge.embedded import JAVA
from rltv_fiji.fiji.bridge.java import JavaObject
from rltv_fiji.fiji.setup.hosts import HOW_TO_NAME, Host, find_runtime

IMAGEJ = "net.imagej:ij:1.54p"
# What lets Fiji's ImageJ run with no display does the same for plain ImageJ.
_HEADLESS_PATCHES = ("net.imagej:ij1-patcher:2.0.0", "org.javassist:javassist:3.30.2-GA")
_OPENED = ("java.base/java.lang", "java.base/java.util", "java.base/java.nio", "java.desktop/sun.awt")


def fetch_jar(coordinates: str) -> Path:
    """Return a jar's path in Maven's local repository, to which it is downloaded once.

    scyjava's endpoints would do this too, but resolving them may download a JDK even with `fetch="never"`.
    """
    group, artifact, version = coordinates.split(":")
    try:
        return MavenContext(timeout=30).project(group, artifact).at_version(version).artifact().resolve()
    except (OSError, RuntimeError) as error:
        raise RltvError(
            f"{coordinates} could not be downloaded; connect to the internet once, or use your own Fiji: "
            f"{HOW_TO_NAME}."
        ) from error


def start_java(host: Host | None, *, headless: bool) -> None:
    """Start the JVM with ImageJ on its class path. No `ij` class is loaded, so it can still be patched."""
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

    # scyjava looks for Java in JAVA_HOME, but on Windows only on the PATH.
    os.environ["JAVA_HOME"] = str(runtime.home)
    os.environ["PATH"] = os.pathsep.join([str(runtime.home / "bin"), *os.get_exec_path()])
    # With no version to meet, jgo skips its check, which fails on versions such as 21.0.4-internal.
    scyjava.config.set_java_constraints(fetch="never", version="")
    scyjava.config.endpoints.clear()  # importing pyimagej adds one
    scyjava.config.add_kwargs(jvmpath=runtime.library, classpath=jars, interrupt=not headless)
    try:
        scyjava.start_jvm(options)
    except (OSError, RuntimeError, ValueError) as error:
        raise RltvError(f"The Java in '{runtime.home}' cannot run inside this Python: {error}.") from error
    if patch:
        loader = JAVA.type("java.lang.ClassLoader").getSystemClassLoader()
        environment = JAVA.type("net.imagej.patcher.LegacyEnvironment")(loader, True)
        environment.disableInitializer()
        environment.applyPatches()


def start_gateway(host: Host, *, headless: bool) -> JavaObject:
    """Start ImageJ2 after `start_java`. Left to start Java, pyimagej would download what the user has."""
    try:
        JAVA.type("net.imglib2.python.Helpers")
    except TypeError:  # pyimagej cannot be imported without this library, which not every Fiji has
        return JAVA.type("net.imagej.ImageJ")()
    import imagej

    return imagej.init(str(host.folder), mode="headless" if headless else "interactive:force")


def open_main_window(host: Host | None) -> None:
    try:
        JAVA.type("java.awt.Toolkit").getDefaultToolkit()
    except (JAVA.error, RuntimeError) as error:
        raise RltvError(
            f"Java cannot open windows ({error}); it needs a display, and a Java that is not 'headless'."
        ) from None
    if host and host.is_imagej2:
        start_gateway(host, headless=False).ui().showUI()
    else:
        JAVA.type("ij.ImageJ")().exitWhenQuitting(True)
