"""The little that the front end asks of Java, so that one implementation serves two kinds of ImageJ.

`embedded` reaches an ImageJ in this process, and `remote` one that started this process. Code that serves
both keeps to what they share: it only calls methods, passes a float wherever Java takes a double, wraps
returned text in `str`, compares objects only with None, and is never called back by Java.
"""

import builtins
from typing import Any, Protocol

from numpy.typing import DTypeLike, NDArray

JavaObject = Any


class Java(Protocol):
    @property
    def error(self) -> builtins.type[Exception]:
        """What a call raises when Java throws."""

    @property
    def process_id(self) -> int:
        """ImageJ's."""

    def type(self, name: str) -> JavaObject:
        """A class: call it to construct, or call its static methods."""

    def array(self, values: NDArray[Any]) -> JavaObject:
        """A flat Java copy of uint8, uint16, int32, float32 or float64 values, bit for bit."""

    def values(self, array: JavaObject, dtype: DTypeLike) -> NDArray[Any]:
        """The reverse of `array`. The result may share memory with Java, so copy it to keep it."""


def get_field(owner: JavaObject, name: str) -> JavaObject:
    return owner.getClass().getField(name).get(owner)


def set_number(owner: JavaObject, name: str, value: float) -> None:
    owner.getClass().getField(name).setDouble(owner, float(value))


def text(value: JavaObject) -> str:
    return "" if value is None else str(value)


def is_headless(java: Java) -> bool:
    return bool(java.type("java.awt.GraphicsEnvironment").isHeadless())
