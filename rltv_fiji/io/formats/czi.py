"""Zeiss CZI through czifile. Python 3.11 gets its 2019 release and newer Pythons its rewrite; both work."""

import math
from collections import Counter, defaultdict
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
from rltv_fiji.io.regions import Slices, indices, overlap, region_shape
from rltv_fiji.io.source import CUT_SHORT, STOPPED_EARLY, StoredImage, Unreadable, check_fits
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


def open_images(path: Path) -> list[StoredImage]:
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
    images = []
    for scene, blocks in sorted(scenes.items()):
        name = " ".join(names.get(part) or "{}{}".format(*part) for part in scene if part not in shared)
        images.append(_assemble(path, blocks, name, metadata))
    return images


def _locate(entry: Any) -> tuple[tuple[tuple[str, int], ...], _Block]:
    """Return a directory entry's scene, which is its place along all axes but TCZYX, and its block."""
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


def _assemble(path: Path, blocks: list[_Block], name: str, metadata: Element) -> StoredImage:
    """Make one image of a scene's blocks. Where tiles overlap, the later one covers the earlier."""
    file_bytes, compressed = path.stat().st_size, any(block.compression for block in blocks)
    check_fits(sum(block.size for block in blocks), file_bytes, compressed)
    if any(block.position + (0 if block.compression else block.size) >= file_bytes for block in blocks):
        raise Unreadable(CUT_SHORT)
    blocks = sorted(blocks, key=lambda block: block.tile)
    starts = np.array([block.start for block in blocks])
    starts -= starts.min(axis=0)
    ends = starts + np.array([(1, 1, 1, *block.shape[:2]) for block in blocks])
    frames, channels, depth, height, width = ends.max(axis=0).tolist()
    planes = defaultdict(list)
    for block, start in zip(blocks, starts.tolist(), strict=True):
        planes[tuple(start[:3])].append(block._replace(start=tuple(start)))
    per_frame = Counter(frame for frame, _, _ in planes)
    whole = next((frame for frame in range(frames) if per_frame[frame] < channels * depth), frames)
    if whole < max(frames - 1, 1):
        raise Unreadable("lacks some planes: its channels or time points do not all have the same z-stack")
    notes: tuple[str, ...] = (STOPPED_EARLY.format(whole, frames),) if whole < frames else ()
    if len({block.start[3:] for block in blocks}) > 1:
        notes += ("Its tiles are placed at their recorded positions, with no stitching.",)
    dtype = np.result_type(*{block.dtype for block in blocks})

    def read(region: Slices) -> NDArray[Any]:
        out = np.zeros(region_shape(region), dtype)
        with (czifile.CziFile if _REWRITTEN else tifffile.FileHandle)(path) as file:
            for plane, index in zip(out.reshape(-1, *out.shape[3:]), indices(region[:3]), strict=True):
                for block in planes[index]:
                    overlaps = map(overlap, region[3:], (*block.start[3:], 0), block.shape)
                    inside, target = zip(*overlaps, strict=True)
                    if plane[target].size:  # tiles outside the region are not read
                        plane[target] = _decode(file, block)[inside]
        return out

    shape = (whole, channels, depth, height, width, max(block.shape[2] for block in blocks))
    information = next(metadata.iterfind("Metadata/Information"), metadata)
    image = StoredImage("TCZYXS", shape, dtype, read, "Zeiss CZI", name, _steps(metadata), notes=notes)
    bit_depth = int(positive(information.findtext("Image/ComponentBitCount")) or 0) or None
    return replace(image, channels=channels_from_xml(information), bit_depth=bit_depth)


def _decode(file: Any, block: _Block) -> NDArray[Any]:
    segment = (czifile.CziSegment if _REWRITTEN else czifile.Segment)(file, block.position).data()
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


def _steps(metadata: Element) -> dict[str, float | None]:
    distances = metadata.iterfind("Metadata/Scaling/Items/Distance")
    steps = {distance.get("Id", ""): step_um(distance.findtext("Value"), "m") for distance in distances}
    timing = "Metadata/Information/Image/Dimensions/T/Positions"
    gaps = np.diff([float(time) for time in metadata.findtext(f"{timing}/List/Offsets", "").split()])
    interval = np.median(gaps) if len(gaps) else metadata.findtext(f"{timing}/Interval/Increment")
    return steps | {"T": seconds(interval, "s")}
