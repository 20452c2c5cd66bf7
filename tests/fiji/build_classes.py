"""Compile the Java classes that the package ships: python -m tests.fiji.build_classes"""

import hashlib
import subprocess

from rltv_fiji.fiji.bridge.java import CLASSES
from rltv_fiji.fiji.setup.jvm import IMAGEJ, fetch_jar

SOURCES = sorted(CLASSES.parent.glob("*.java"), key=lambda path: path.name)
DIGEST = "sources.sha256"


def compile_classes(folder):
    """Write the classes, and a digest of their source: each javac gives other bytes for the same source."""
    options = ["--release", "8", "-encoding", "UTF-8", "-cp", fetch_jar(IMAGEJ), "-d", folder]
    subprocess.run(["javac", *options, *SOURCES], check=True)
    source = "".join(path.read_text(encoding="utf-8") for path in SOURCES)
    (folder / DIGEST).write_text(hashlib.sha256(source.encode()).hexdigest() + "\n")


if __name__ == "__main__":
    compile_classes(CLASSES)
