"""Java in the process that started this one, reached through the pipes that `launcher_class` serves.

Java keeps objects in numbered slots and knows one request: call a method of a slot with slots as arguments.
Values get in and out by the same means, as calls of the pipes' own `readInt`, `readFully` or `write`.
"""

import os
import struct
import threading
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Integral, Real
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rltv_fiji.fiji.bytecode import modified_utf8
from rltv_fiji.fiji.plugin_classes import INPUT_SLOT, LOADER_SLOT, NULL_SLOT, OUTPUT_SLOT, SLOTS

_SCALARS: dict[str, Callable[[str], Any]] = {
    "": lambda _: None,
    "java.lang.String": str,
    "java.lang.Boolean": "true".__eq__,
    **{f"java.lang.{name}": int for name in ("Byte", "Short", "Integer", "Long")},
    **{f"java.lang.{name}": float for name in ("Float", "Double")},
}
_ELEMENTS = {"u1": "Byte", "u2": "Short", "i4": "Int", "f4": "Float", "f8": "Double"}
_CHARACTERS_AT_ONCE = 10_000  # readUTF takes 65,535 bytes, and a character up to 6
_LITERALS_KEPT = 4096


class JavaError(Exception):
    """Java threw."""


class Disconnected(BaseException):
    """ImageJ has gone, so there is no one left to tell."""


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
    error = JavaError

    def __init__(self, source: BinaryIO, sink: BinaryIO) -> None:
        self._source, self._sink = source, sink
        self._lock = threading.RLock()
        self.free_slots = list(range(SLOTS - 1, NULL_SLOT, -1))
        self._input, self._output, self._loader, self._null = (
            RemoteObject(self, slot) for slot in (INPUT_SLOT, OUTPUT_SLOT, LOADER_SLOT, NULL_SLOT)
        )
        self._types: dict[str, RemoteObject] = {}
        self._literals: dict[tuple[Any, Any], RemoteObject] = {}
        self._buffers: dict[tuple[str, int], tuple[RemoteObject, RemoteObject]] = {}

    @property
    def process_id(self) -> int:
        import psutil

        # On Windows, the python.exe of a virtual environment stays between ImageJ and the real one.
        parent = psutil.Process(os.getppid())
        return parent.ppid() if os.name == "nt" and parent.name().lower().startswith("python") else parent.pid

    def type(self, name: str) -> Any:
        if name not in self._types:
            self._types[name] = self._loader.loadClass(name)
        return self._types[name]

    def array(self, values: NDArray[Any]) -> Any:
        element = _ELEMENTS[values.dtype.str[1:]]
        data = np.ascontiguousarray(values, values.dtype.newbyteorder(">")).reshape(-1)
        with self._lock:
            staged, view = self._buffer(element, data.nbytes)
            self._request(self._input, "readFully", [staged], payload=data.data)
            array = self._allocate(element, data.size)
            view.duplicate().get(array)
        return array

    def values(self, array: Any, dtype: DTypeLike) -> NDArray[Any]:
        dtype = np.dtype(dtype)
        data = np.empty(self.type("java.lang.reflect.Array").getLength(array), dtype.newbyteorder(">"))
        with self._lock:
            staged, view = self._buffer(_ELEMENTS[dtype.str[1:]], data.nbytes)
            view.duplicate().put(array)
            self._request(self._output, "write", [staged], into=data.view(np.uint8).data)
        return data.astype(dtype, copy=False)

    def call(self, target: RemoteObject, method: str, *arguments: Any) -> Any:
        with self._lock:
            result, kind, text = self._request(target, method, [self._slot_of(value) for value in arguments])
        return _SCALARS[kind](text) if kind in _SCALARS else result

    def close(self) -> None:
        """Let the menu command or macro go on."""
        with self._lock:
            self._send(struct.pack(">i", -1))
            self._sink.close()

    def _slot_of(self, value: Any) -> RemoteObject:
        if value is None or isinstance(value, RemoteObject):
            return self._null if value is None else value
        if isinstance(value, list):
            strings = self.type("java.lang.reflect.Array").newInstance(
                self.type("java.lang.String"), len(value)
            )
            for index, item in enumerate(value):
                strings.set(index, item)
            return strings
        key = value.__class__, value
        if (slot := self._literals.get(key)) is None:
            slot = self._literal(value)
            if len(self._literals) < _LITERALS_KEPT:
                self._literals[key] = slot
        return slot

    def _literal(self, value: Any) -> RemoteObject:
        if isinstance(value, str):
            head, rest = value[:_CHARACTERS_AT_ONCE], value[_CHARACTERS_AT_ONCE:]
            slot = self._request(self._input, "readUTF", [], payload=modified_utf8(head))[0]
            return self._request(slot, "concat", [self._literal(rest)])[0] if rest else slot
        kinds = (bool, "Boolean", ">?"), (Integral, "Int", ">i"), (Real, "Double", ">d")
        name, layout = next(kind[1:] for kind in kinds if isinstance(value, kind[0]))
        return self._request(self._input, f"read{name}", [], payload=struct.pack(layout, value))[0]

    def _allocate(self, element: str, size: int) -> RemoteObject:
        if element not in self._types:
            boxed = self.type(f"java.lang.{'Integer' if element == 'Int' else element}")
            self._types[element] = boxed.getField("TYPE").get(None)
        return self.type("java.lang.reflect.Array").newInstance(self._types[element], size)

    def _buffer(self, element: str, size: int) -> tuple[RemoteObject, RemoteObject]:
        """Bytes that the pipes can fill or drain, and a view of them as numbers."""
        if (element, size) not in self._buffers:
            staged = self._allocate("Byte", size)
            view = self.type("java.nio.ByteBuffer").wrap(staged)
            self._buffers[element, size] = (
                staged,
                view if element == "Byte" else self.call(view, f"as{element}Buffer"),
            )
        return self._buffers[element, size]

    def _request(
        self,
        target: RemoteObject,
        method: str,
        arguments: list[RemoteObject],
        payload: bytes | memoryview = b"",
        into: memoryview | None = None,
    ) -> tuple[RemoteObject, str, str]:
        """`payload` is for the called method to read, and `into` takes what it writes."""
        result = RemoteObject(self, self.free_slots.pop())
        slots = struct.pack(f">{len(arguments) + 1}i", len(arguments), *(item._slot for item in arguments))
        self._send(struct.pack(">2i", result._slot, target._slot) + modified_utf8(method) + slots, payload)
        if into is not None and self._source.readinto(into) < len(into):  # type: ignore[attr-defined]
            raise Disconnected
        failed, length = struct.unpack(">?H", self._receive(3))
        kind = self._receive(length).decode()
        text = self._receive(*struct.unpack(">i", self._receive(4))).decode()
        if failed:
            wrapped = kind == "java.lang.reflect.InvocationTargetException"
            raise JavaError((result.getCause() if wrapped else result).toString())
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
