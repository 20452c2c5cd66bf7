"""Zeiss CZI through czifile. Python 3.11 gets its 2019 release and newer Pythons its rewrite; both work."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, fromstring

import czifile
import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray

from rltv_fiji.io.metadata.units import positive, seconds, step_um
from rltv_fiji.io.metadata.zeiss_fields import channels_from_xml
from rltv_fiji.io.source import (
    CUT_SHORT,
    Region,
    Source,
    Unreadable,
    check_fits,
    indices,
    region_shape,
    stopped_early,
)
from rltv_fiji.volume import AXES

_REWRITTEN = hasattr(czifile, "CziSegment")
_ZSTD, _ZSTD_WITH_HEADER = 5, 6


class _Block(NamedTuple):
    """One stored plane, or one tile of it."""

    tile: int
    start: tuple[int, ...]  # TCZYX
    shape: tuple[int, ...]  # YXS
    dtype: np.dtype[Any]
    compression: int
    position: int

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def open_sources(path: Path) -> list[Source]:
    scenes = defaultdict(list)
    with czifile.CziFile(path) as czi:
        metadata = fromstring(czi.metadata() or "<none/>")
        for entry in czi.subblock_directory:
            if entry.shape == entry.stored_shape:  # the others are reduced copies
                scene, block = _locate(entry)
                scenes[scene].append(block)
    named = metadata.iterfind("Metadata/Information/Image/Dimensions/S/Scenes/Scene")
    names = {("S", int(scene.get("Index", -1))): scene.get("Name") for scene in named}
    shared = {part for part in min(scenes, default=()) if all(part in scene for scene in scenes)}
    return [
        replace(
            _describe(_source(path, blocks), metadata),
            name=" ".join(names.get(part) or "{}{}".format(*part) for part in scene if part not in shared),
        )
        for scene, blocks in sorted(scenes.items())
    ]


def _locate(entry: Any) -> tuple[tuple[tuple[str, int], ...], _Block]:
    """The entry's place along every other axis than TCZYX, which tells its scene, and the block itself."""
    axes = (entry.dims if _REWRITTEN else entry.axes)[:-1]
    start, size = dict(zip(axes, entry.start, strict=False)), dict(zip(axes, entry.shape, strict=False))
    if _REWRITTEN and entry.scene_index >= 0:
        start["S"] = entry.scene_index
    if math.prod(size.values()) != size["Y"] * size["X"]:
        raise Unreadable("is a line scan or holds several planes in one block, which cannot be read")
    block = _Block(
        entry.mosaic_index or 0,
        tuple(start.get(axis, 0) for axis in AXES),
        (size["Y"], size["X"], entry.shape[-1]),
        np.dtype(entry.dtype).base,
        int(entry.compression),
        entry.file_position,
    )
    return tuple(sorted((axis, index) for axis, index in start.items() if axis not in AXES)), block


def _source(path: Path, blocks: list[_Block]) -> Source:
    stored = sum(block.size for block in blocks)
    check_fits(stored, path.stat().st_size, compressed=any(block.compression for block in blocks))
    if max(block.position + block.size * (not block.compression) for block in blocks) >= path.stat().st_size:
        raise Unreadable(CUT_SHORT)
    starts = np.array([block.start for block in blocks])
    origin = starts.min(axis=0)
    ends = starts - origin + [(1, 1, 1, *block.shape[:2]) for block in blocks]
    frames, channels, depth, height, width = ends.max(axis=0).tolist()
    planes = defaultdict(list)
    for block, start in sorted(
        zip(blocks, (starts - origin).tolist(), strict=True), key=lambda pair: pair[0].tile
    ):
        planes[tuple(start[:3])].append(block._replace(start=tuple(start)))
    per_frame = Counter(frame for frame, _, _ in planes)
    whole = next((frame for frame in range(frames) if per_frame[frame] < channels * depth), frames)
    if whole < max(frames - 1, 1):
        raise Unreadable("lacks some planes: its channels or time points do not all have the same z-stack")
    notes = stopped_early(whole, frames)
    if len({block.start[3:] for block in blocks}) > 1:
        notes += ("Its tiles are placed at their recorded positions, with no stitching.",)
    dtype = np.result_type(*{block.dtype for block in blocks})

    def read(region: Region) -> NDArray[Any]:
        out = np.zeros(region_shape(region), dtype)
        with _segments(path) as segment:
            for plane, index in zip(out.reshape(-1, *out.shape[3:]), indices(region[:3]), strict=True):
                for block in planes[index]:
                    _paste(plane, region[3:], block, segment)
        return out

    shape = (whole, channels, depth, height, width, max(block.shape[2] for block in blocks))
    return Source("TCZYXS", shape, dtype, read, "Zeiss CZI", notes=notes)


def _paste(plane: NDArray[Any], region: Region, block: _Block, segment: Callable[[int], Any]) -> None:
    target, inside = [], []
    for part, start, size in zip(region, (*block.start[3:], 0), block.shape, strict=True):
        low, high = max(part.start, start), min(part.stop, start + size)
        if low >= high:
            return
        target.append(slice(low - part.start, high - part.start))
        inside.append(slice(low - start, high - start))
    plane[tuple(target)] = _decode(segment(block.position), block)[tuple(inside)]


@contextmanager
def _segments(path: Path) -> Iterator[Callable[[int], Any]]:
    with (czifile.CziFile if _REWRITTEN else tifffile.FileHandle)(path) as file:
        yield lambda position: (czifile.CziSegment if _REWRITTEN else czifile.Segment)(file, position).data()


def _decode(segment: Any, block: _Block) -> NDArray[Any]:
    if _REWRITTEN or block.compression not in (_ZSTD, _ZSTD_WITH_HEADER):
        return segment.data().reshape(block.shape)
    # The 2019 release predates ZEN's Zstandard. Its header is its own length, then perhaps 1 and a flag for
    # all low bytes being stored before all high bytes.
    packed = segment.data(raw=True)
    header = packed[: packed[0]] if block.compression == _ZSTD_WITH_HEADER else b""
    raw = np.frombuffer(imagecodecs.zstd_decode(packed[len(header) :]), np.uint8)
    if header[1:] == b"\x01\x01" and block.dtype.itemsize == 2:
        raw = np.ascontiguousarray(raw.reshape(2, -1).T)
    return raw.view(block.dtype).reshape(block.shape)[..., ::-1]  # colours are stored as BGR


def _describe(source: Source, metadata: Element) -> Source:
    information = next(metadata.iterfind("Metadata/Information"), metadata)
    distances = metadata.iterfind("Metadata/Scaling/Items/Distance")
    steps = {distance.get("Id", ""): step_um(distance.findtext("Value"), "m") for distance in distances}
    times = [
        float(time) for time in information.findtext("Image/Dimensions/T/Positions/List/Offsets", "").split()
    ]
    interval = information.findtext("Image/Dimensions/T/Positions/Interval/Increment")
    return replace(
        source,
        steps=steps | {"T": seconds(np.median(np.diff(times)) if len(times) > 1 else interval, "s")},
        channels=channels_from_xml(information),
        bit_depth=int(positive(information.findtext("Image/ComponentBitCount")) or 0) or None,
    )
