"""Assemble a Java class with one method. Users have no Java compiler, and the project ships no binaries."""

import struct
from collections.abc import Mapping, Sequence

# Class files of Java 5 need no stack maps, and every later Java loads them.
_VERSION = 49
_PUBLIC, _STATIC, _SUPER = 0x01, 0x08, 0x20
_MAX_STACK, _MAX_LOCALS = 8, 16

_PLAIN = {
    "aaload": 0x32, "aastore": 0x53, "pop": 0x57, "dup": 0x59, "swap": 0x5F, "return": 0xB1,
    "arraylength": 0xBE,
}  # fmt: skip
_WITH_BYTE = {"bipush": 0x10, "iload": 0x15, "aload": 0x19, "istore": 0x36, "astore": 0x3A}
_JUMPS = {"ifeq": 0x99, "iflt": 0x9B, "if_icmpge": 0xA2, "goto": 0xA7, "ifnull": 0xC6}
_WITH_CLASS = {"new": 0xBB, "anewarray": 0xBD, "instanceof": 0xC1}
_WITH_METHOD = {"invokevirtual": 0xB6, "invokespecial": 0xB7, "invokestatic": 0xB8}


def modified_utf8(text: str) -> bytes:
    """Text with its length in front, as class files and `DataInput.readUTF` hold it."""
    wide = text.encode("utf-16-be", "surrogatepass")
    units = "".join(map(chr, struct.unpack(f">{len(wide) // 2}H", wide)))
    data = units.encode("utf-8", "surrogatepass").replace(b"\0", b"\xc0\x80")
    return _shorts(len(data)) + data


def plugin_class(
    name: str,
    listing: str,
    *,
    texts: Mapping[str, str] | None = None,
    handlers: Sequence[tuple[str, str, str]] = (),
    static_fields: Mapping[str, str] | None = None,
) -> bytes:
    """An `ij.plugin.PlugIn` whose `run(String)` is `listing`.

    Instructions are separated by newlines or commas, and `#` begins a comment. `ldc_w` takes a key of
    `texts`. Each handler holds three labels: where its `try` begins and ends, and where Exception is caught.
    """
    pool = _Pool()
    constructor = "aload 0, invokespecial java/lang/Object.<init> ()V, return"
    methods = _method(pool, "<init>", "()V", constructor, {}, ()) + _method(
        pool, "run", "(Ljava/lang/String;)V", listing, texts or {}, handlers
    )
    fields = [
        _shorts(_PUBLIC | _STATIC, pool.text(field), pool.text(kind), 0)
        for field, kind in (static_fields or {}).items()
    ]
    classes = pool.type(name), pool.type("java/lang/Object"), 1, pool.type("ij/plugin/PlugIn")
    body = _shorts(_PUBLIC | _SUPER, *classes, len(fields)) + b"".join(fields) + _shorts(2) + methods
    return b"\xca\xfe\xba\xbe" + _shorts(0, _VERSION, len(pool) + 1) + b"".join(pool) + body + _shorts(0)


class _Pool(dict[bytes, int]):
    """The constant pool: each entry's bytes, and its number."""

    def add(self, tag: int, data: bytes) -> int:
        return self.setdefault(bytes([tag]) + data, len(self) + 1)

    def text(self, text: str) -> int:
        return self.add(1, modified_utf8(text))

    def type(self, name: str) -> int:
        return self.add(7, _shorts(self.text(name)))

    def member(self, tag: int, path: str, descriptor: str) -> int:
        owner, name = path.split(".")
        signature = self.add(12, _shorts(self.text(name), self.text(descriptor)))
        return self.add(tag, _shorts(self.type(owner), signature))


def _method(
    pool: _Pool,
    name: str,
    descriptor: str,
    listing: str,
    texts: Mapping[str, str],
    handlers: Sequence[tuple[str, str, str]],
) -> bytes:
    code = bytearray()
    labels: dict[str, int] = {}
    jumps: dict[int, str] = {}
    lines = (line.partition("#")[0] for line in listing.splitlines())
    for operation, *operands in filter(None, map(str.split, ",".join(lines).split(","))):
        if operation.endswith(":"):
            labels[operation[:-1]] = len(code)
        elif operation in _JUMPS:
            jumps[len(code)] = operands[0]
            code += bytes([_JUMPS[operation], 0, 0])
        else:
            code += _instruction(pool, operation, operands, texts)
    for place, label in jumps.items():
        struct.pack_into(">h", code, place + 1, labels[label] - place)
    table = [_shorts(*map(labels.__getitem__, marks), pool.type("java/lang/Exception")) for marks in handlers]
    body = (
        _shorts(_MAX_STACK, _MAX_LOCALS) + _sized(code) + _shorts(len(table)) + b"".join(table) + _shorts(0)
    )
    return _shorts(_PUBLIC, pool.text(name), pool.text(descriptor), 1, pool.text("Code")) + _sized(body)


def _instruction(pool: _Pool, operation: str, operands: list[str], texts: Mapping[str, str]) -> bytes:
    if operation in _PLAIN:
        return bytes([_PLAIN[operation]])
    if operation in _WITH_BYTE:
        return bytes([_WITH_BYTE[operation], int(operands[0])])
    if operation in _WITH_CLASS:
        return bytes([_WITH_CLASS[operation]]) + _shorts(pool.type(operands[0]))
    if operation in _WITH_METHOD:
        return bytes([_WITH_METHOD[operation]]) + _shorts(pool.member(10, *operands))
    match operation:
        case "iinc":
            return bytes([0x84, *map(int, operands)])
        case "sipush":
            return b"\x11" + _shorts(int(operands[0]))
        case "ldc_w":
            return b"\x13" + _shorts(pool.add(8, _shorts(pool.text(texts[operands[0]]))))
        case "getstatic":
            return b"\xb2" + _shorts(pool.member(9, *operands))
        case "invokeinterface":
            return b"\xb9" + _shorts(pool.member(11, *operands[:2])) + bytes([int(operands[2]), 0])
    raise ValueError(f"Unknown instruction '{operation}'.")


def _shorts(*values: int) -> bytes:
    return struct.pack(f">{len(values)}H", *values)


def _sized(data: bytes | bytearray) -> bytes:
    return struct.pack(">I", len(data)) + data
