"""Builds Zeiss LSM files byte by byte, from the format's layout and with no TIFF library."""

import struct
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np

SHORT, LONG, BYTE = 3, 4, 1
END = struct.pack("<III", 0xFFFFFFFF, 0, 0)


@dataclass(frozen=True)
class Track:
    """One channel, recorded in a track of its own. The pinhole is 1 Airy unit with the default objective."""

    detector: str = "Ch2"
    lasers_nm: tuple = (488,)
    filter: str = "BP 505-550"
    pinhole_um: float = 96.0
    color: tuple = (0, 255, 0)


GREEN = Track()
RED = Track("Ch3", (543,), "BP 560-615", 107.0, (255, 0, 0))
TRANSMITTED = Track("ChD", (488,), "", 0.0, (0, 0, 0))


def write_lsm(
    path,
    pixels_tczyx,
    voxel_size_um=(0.2, 0.08, 0.08),
    *,
    bits=None,
    lzw=False,
    interval_s=0.0,
    tracks=None,
    objective="Plan-Apochromat 63x/1.4 Oil DIC",
    splitter="HFT 488/543",
):
    """`pixels_tczyx` is uint8 or uint16; a leading sixth dimension gives stage positions.

    `bits` may be 12 for uint16. With `tracks=()` the file has no scan information.
    """
    pixels = np.asarray(pixels_tczyx)
    assert pixels.dtype in (np.uint8, np.uint16)
    positions, frames, channels, planes, height, width = (
        pixels.shape if pixels.ndim == 6 else (1, *pixels.shape)
    )
    bits = bits or 8 * pixels.itemsize
    tracks = [(GREEN, RED)[number % 2] for number in range(channels)] if tracks is None else tracks
    file = bytearray(b"II*\0\0\0\0\0")

    def put(data):
        file.extend(bytes(len(file) % 2))
        file.extend(data)
        return len(file) - len(data)

    header = bytearray(464)
    data_type = {8: 1, 12: 2, 16: 3}[bits]
    struct.pack_into(
        "<I9i", header, 0, 0x0400494C, 464, width, height, planes, channels, frames, data_type, 2, 2
    )
    z, y, x = (step * 1e-6 if step else 1e-19 for step in voxel_size_um)
    struct.pack_into("<3d", header, 40, x, y, z)
    struct.pack_into("<H", header, 88, 0 if frames == 1 else 3 if planes == 1 else 6)  # the scan type
    struct.pack_into("<d", header, 112, interval_s)
    struct.pack_into("<i", header, 264, positions)
    if tracks:
        struct.pack_into("<I", header, 108, put(_names_and_colors(tracks)))
        struct.pack_into("<I", header, 124, put(_scan_information(tracks, bits, objective, splitter)))

    link = 4

    def directory(tags):
        nonlocal link
        entries = []
        for code, (kind, values) in sorted(tags.items()):
            data = struct.pack(f"<{len(values)}{ {SHORT: 'H', LONG: 'I', BYTE: 'B'}[kind] }", *values)
            # Zeiss stores two BitsPerSample behind an offset, although they would fit.
            inline = len(data) <= 4 and (code, len(values)) != (258, 2)
            field = data.ljust(4, b"\0") if inline else struct.pack("<I", put(data))
            entries.append(struct.pack("<HHI", code, kind, len(values)) + field)
        struct.pack_into(
            "<I", file, link, put(struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4))
        )
        link = len(file) - 4

    def page(samples, thumbnail, extra):
        compressed = lzw and not thumbnail
        strips = [_lzw(sample) if compressed else sample.tobytes() for sample in samples]
        tags = {
            254: (LONG, [int(thumbnail)]),
            256: (LONG, [samples.shape[2]]),
            257: (LONG, [samples.shape[1]]),
            258: (SHORT, [8 * samples.itemsize] * len(samples)),
            259: (SHORT, [5 if compressed else 1]),
            262: (SHORT, [2 if len(samples) > 1 else 1]),
            273: (LONG, [put(strip) for strip in strips]),
            277: (SHORT, [len(samples)]),
            279: (LONG, [sample.nbytes for sample in samples]),  # the size before compression, even with LZW
            284: (SHORT, [2]),
        }
        directory(tags | ({317: (SHORT, [2])} if compressed else {}) | extra)

    stacks = pixels.reshape(-1, channels, planes, height, width)
    for number, samples in enumerate(stacks.swapaxes(1, 2).reshape(-1, channels, height, width)):
        page(samples, False, {} if number else {34412: (BYTE, header)})
        page(np.zeros((3, 2, 2), np.uint8), True, {})
    Path(path).write_bytes(file)
    return path


def _lzw(plane):
    return imagecodecs.lzw_encode(np.diff(plane, axis=1, prepend=plane.dtype.type(0)).tobytes())


def _names_and_colors(tracks):
    colors = b"".join(bytes([*track.color, 0]) for track in tracks)
    names = [f"{track.detector}-T{number}\0".encode() for number, track in enumerate(tracks, 1)]
    text = b"".join(struct.pack("<I", len(name)) + name for name in names)
    count, start = len(tracks), 40 + len(colors)
    return struct.pack("<10I", start + len(text), count, count, 40, start, 0, 0, 0, 0, 0) + colors + text


def _scan_information(tracks, bits, objective, splitter):
    def track(one):
        unused = _block(0x70000000, {0x7000000B: 0, 0x70000014: "Ch1", 0x70000009: 1000.0})
        used = {
            0x7000000B: -1,
            0x70000014: one.detector,
            0x70000009: float(one.pinhole_um),
            0x70000010: one.filter,
        }
        lasers = [_block(0x90000000, {0x90000003: float(nm), 0x90000004: -1}) for nm in one.lasers_nm]
        return _block(
            0x40000000,
            {0x40000006: -1},
            _block(0x60000000, {}, unused, _block(0x70000000, used)),
            _block(0x80000000, {}, _block(0x90000000, {0x90000003: 514.0, 0x90000004: 0}), *lasers),
            _block(0xA0000000, {}, _block(0xB0000000, {0xB0000002: splitter})),
            _block(0xC0000000, {}, _block(0xD0000000, {0xD0000001: one.detector, 0xD0000006: bits})),
        )

    return _block(0x10000000, {0x10000004: objective}, _block(0x20000000, {}, *map(track, tracks)))


def _block(code, fields, *children):
    entries = []
    for field, value in fields.items():
        if isinstance(value, str):
            kind, data = 2, value.encode() + b"\0"
        else:
            kind, data = (
                (5, struct.pack("<d", value)) if isinstance(value, float) else (4, struct.pack("<i", value))
            )
        entries.append(struct.pack("<III", field, kind, len(data)) + data)
    return struct.pack("<III", code, 0, 0) + b"".join([*entries, *children]) + END
