"""Java in the process that started this one, reached through the pipes that PythonCommand.java serves.

Java keeps objects in numbered slots and knows one request: call a method of a slot with slots as arguments.
Values get in and out by the same means, as calls of the pipes' own `readInt`, `readFully` or `write`.
A jar stays installed when the package is upgraded, so a change to this protocol needs a new worker module.
"""

import os
import struct
import threading
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from io import BufferedIOBase
from numbers import Integral, Real
from typing import Any

import numpy as np
import psutil
from numpy.typing import DTypeLike, NDArray

_SLOTS = 32767
_SCALARS: dict[str, Callable[[str], Any]] = {
    "": lambda _: None,
    "java.lang.String": str,
    "java.lang.Boolean": "true".__eq__,
    **{f"java.lang.{name}": int for name in ("Byte", "Short", "Integer", "Long")},
    **{f"java.lang.{name}": float for name in ("Float", "Double")},
}
_ELEMENTS = {"u1": "Byte", "u2": "Short", "i4": "Int", "f4": "Float", "f8": "Double"}
_CHARACTERS_AT_ONCE = 10_000  # readUTF takes 65,535 bytes, and a character up to 6


class JavaError(Exception):
    """A call threw in Java. `getClass` gives the class of what it threw, as on JPype's exceptions."""

    def __init__(self, thrown: "RemoteObject") -> None:
        super().__init__(thrown.toString())
        self.getClass = thrown.getClass


class Disconnected(BaseException):
    """ImageJ has gone. It is no Exception, since the handlers of those would try to show it in ImageJ."""


class RemoteObject:
    def __init__(self, java: "RemoteJava", slot: int) -> None:
        self._java, self._slot = java, slot

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._java.call, self, method)

    def __call__(self, *arguments: Any) -> Any:
        return self._java.call(self, "new", *arguments)

    def __iter__(self) -> Iterator[Any]:
        return map(self.get, range(self._java.type("java.lang.reflect.Array").getLength(self)))

    def __del__(self) -> None:
        self._java.free_slots.append(self._slot)


class RemoteJava:
    error: type[Exception] = JavaError

    def __init__(self, source: BufferedIOBase, sink: BufferedIOBase) -> None:
        self._source, self._sink = source, sink
        self._lock = threading.RLock()
        self._input, self._output, self._loader, self._null = (RemoteObject(self, slot) for slot in range(4))
        self.free_slots = list(reversed(range(4, _SLOTS)))
        # Each request is a round trip, so classes, literals and buffers are made in Java only once.
        self._load_class = lru_cache(None)(self._loader.loadClass)
        self._literal = lru_cache(4096, typed=True)(self._new_literal)
        self._buffer = lru_cache(None)(self._new_buffer)
        # On Windows, the python.exe of a virtual environment stays between ImageJ and the real one.
        parent = psutil.Process(os.getppid())
        is_stub = os.name == "nt" and parent.name().lower().startswith("python")
        self.process_id: int = parent.ppid() if is_stub else parent.pid

    def type(self, name: str) -> Any:
        return self._load_class(name)

    def array(self, values: NDArray[Any]) -> Any:
        data = np.ascontiguousarray(values, values.dtype.newbyteorder(">")).reshape(-1)
        with self._lock:
            staged, view, element = self._buffer(_ELEMENTS[values.dtype.str[1:]], data.nbytes)
            self._request(self._input, "readFully", [staged], payload=data.data)
            array = self.type("java.lang.reflect.Array").newInstance(element, data.size)
            view.duplicate().get(array)
        return array

    def values(self, array: Any, dtype: DTypeLike) -> NDArray[Any]:
        dtype = np.dtype(dtype)
        data = np.empty(self.type("java.lang.reflect.Array").getLength(array), dtype.newbyteorder(">"))
        with self._lock:
            staged, view, _ = self._buffer(_ELEMENTS[dtype.str[1:]], data.nbytes)
            view.duplicate().put(array)
            self._request(self._output, "write", [staged], into=data.view(np.uint8).data)
        return data.astype(dtype, copy=False)

    def call(self, target: RemoteObject, method: str, *arguments: Any) -> Any:
        """Call a Java method. Null, strings, numbers and booleans come back as Python values."""
        with self._lock:
            slots = [item if isinstance(item, RemoteObject) else self._literal(item) for item in arguments]
            result, kind, text = self._request(target, method, slots)
        return _SCALARS[kind](text) if kind in _SCALARS else result

    def close(self) -> None:
        """End the conversation, so that the menu command or macro goes on."""
        with self._lock:
            self._send(struct.pack(">i", -1))
            self._sink.close()

    def _new_literal(self, value: Any) -> RemoteObject:
        if value is None:
            return self._null
        if isinstance(value, str):
            head, rest = value[:_CHARACTERS_AT_ONCE], value[_CHARACTERS_AT_ONCE:]
            slot = self._request(self._input, "readUTF", [], payload=_modified_utf8(head))[0]
            return self._request(slot, "concat", [self._new_literal(rest)])[0] if rest else slot
        kinds = (bool, "Boolean", ">?"), (Integral, "Int", ">i"), (Real, "Double", ">d")
        name, layout = next(kind[1:] for kind in kinds if isinstance(value, kind[0]))
        return self._request(self._input, f"read{name}", [], payload=struct.pack(layout, value))[0]

    def _new_buffer(self, element: str, size: int) -> tuple[RemoteObject, RemoteObject, RemoteObject]:
        """Return bytes for the pipes to fill or drain, a view of them as numbers, and the numbers' class."""
        buffer = self.type("java.nio.ByteBuffer").allocate(size)
        view = buffer if element == "Byte" else self.call(buffer, f"as{element}Buffer")
        boxed = self.type(f"java.lang.{'Integer' if element == 'Int' else element}")
        return buffer.array(), view, boxed.getField("TYPE").get(None)

    def _request(
        self,
        target: RemoteObject,
        method: str,
        arguments: list[RemoteObject],
        payload: bytes | memoryview = b"",
        into: memoryview | None = None,
    ) -> tuple[RemoteObject, str, str]:
        """Return the result, its class and its text. The method reads `payload`, and writes `into`."""
        result = RemoteObject(self, self.free_slots.pop())
        slots = struct.pack(f">{len(arguments) + 1}i", len(arguments), *(item._slot for item in arguments))
        self._send(struct.pack(">2i", result._slot, target._slot) + _modified_utf8(method) + slots, payload)
        if into is not None and self._source.readinto(into) < len(into):
            raise Disconnected
        failed, length = struct.unpack(">?H", self._receive(3))
        kind = self._receive(length).decode()
        text = self._receive(*struct.unpack(">i", self._receive(4))).decode()
        if failed:
            wrapped = kind == "java.lang.reflect.InvocationTargetException"
            raise JavaError(result.getCause() if wrapped else result)
        return result, kind, text

    def _send(self, *parts: bytes | memoryview) -> None:
        try:
            self._sink.writelines(parts)
            self._sink.flush()
        except (OSError, ValueError):  # ValueError: already closed
            raise Disconnected from None

    def _receive(self, size: int) -> bytes:
        if len(data := self._source.read(size)) < size:
            raise Disconnected
        return data


def _modified_utf8(text: str) -> bytes:
    """Encode text for `DataInput.readUTF`: its length, and then each UTF-16 unit by itself as UTF-8."""
    wide = text.encode("utf-16-be", "surrogatepass")
    units = "".join(map(chr, struct.unpack(f">{len(wide) // 2}H", wide)))
    data = units.encode("utf-8", "surrogatepass").replace(b"\0", b"\xc0\x80")
    return struct.pack(">H", len(data)) + data
