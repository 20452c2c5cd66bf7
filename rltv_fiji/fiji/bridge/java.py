"""What the front end asks of Java, so that the same code serves both routes to ImageJ.

`embedded` reaches an ImageJ in this process, and `remote` one that started this process. Code that serves
both keeps to what they share: it only calls methods, passes a float wherever Java takes a double, wraps
returned text in `str`, compares objects only with None, and is never called back by Java.
"""

import builtins
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import DTypeLike, NDArray

CLASSES = Path(__file__).with_name("classes")  # compiled from the Java files of this folder
JavaObject = Any


class Java(Protocol):
    error: builtins.type[Exception]  # what a call raises when Java throws
    process_id: int  # of the process in which ImageJ runs

    def type(self, name: str) -> JavaObject:
        """Return a Java class. Call it to construct an object, or call its static methods."""

    def array(self, values: NDArray[Any]) -> JavaObject:
        """Copy uint8, uint16, int32, float32 or float64 values into a flat Java array, bit for bit."""

    def values(self, array: JavaObject, dtype: DTypeLike) -> NDArray[Any]:
        """Return a Java array's values. They may share memory with Java, so copy them to keep them."""


def class_file(name: str) -> str:
    return name.replace(".", "/") + ".class"


def compiled_class(name: str) -> bytes:
    return (CLASSES / class_file(name)).read_bytes()


def get_field(owner: JavaObject, name: str) -> JavaObject:
    return owner.getClass().getField(name).get(owner)


def set_number(owner: JavaObject, name: str, value: float) -> None:
    owner.getClass().getField(name).setDouble(owner, float(value))


def text(value: JavaObject) -> str:
    return "" if value is None else str(value)


def is_headless(java: Java) -> bool:
    return bool(java.type("java.awt.GraphicsEnvironment").isHeadless())
