"""Java in this process. It must have been started already, or scyjava would download one and start that."""

import os
from collections.abc import Callable
from typing import Any

import jpype
import numpy as np
import scyjava
from numpy.typing import DTypeLike, NDArray

from rltv_fiji.fiji.bridge.java import JavaObject, compiled_class

FORWARDER = "ij.plugin.RltvCommand"
_ELEMENTS = {
    "u1": (jpype.JByte, np.int8), "u2": (jpype.JShort, np.int16), "i4": (jpype.JInt, np.int32),
    "f4": (jpype.JFloat, np.float32), "f8": (jpype.JDouble, np.float64),
}  # fmt: skip


class EmbeddedJava:
    error: type[Exception] = jpype.JException
    process_id = os.getpid()

    def type(self, name: str) -> JavaObject:
        return scyjava.jimport(name)

    def array(self, values: NDArray[Any]) -> JavaObject:
        element, signed = _ELEMENTS[values.dtype.str[1:]]
        return jpype.JArray(element)(np.ascontiguousarray(values).reshape(-1).view(signed))

    def values(self, array: JavaObject, dtype: DTypeLike) -> NDArray[Any]:
        return np.asarray(memoryview(array)).view(dtype)


JAVA = EmbeddedJava()


def define_forwarder(run: Callable[[str], None]) -> None:
    """Load the plugin class `FORWARDER`, which calls `run` with a command's title. This works only once."""
    handles = JAVA.type("java.lang.invoke.MethodHandles")
    package = handles.privateLookupIn(JAVA.type("ij.plugin.PlugIn"), handles.lookup())
    handler = jpype.JProxy("java.util.function.Consumer", dict={"accept": lambda title: run(str(title))})
    package.defineClass(compiled_class(FORWARDER)).getField("handler").set(None, handler)
