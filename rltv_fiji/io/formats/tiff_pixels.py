"""Regions of a TIFF series. tifffile finds and decodes strips and tiles; only those needed are read."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from io import FileIO
from itertools import groupby, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rltv_fiji.compute.threads import allowed_threads
from rltv_fiji.io.source import CUT_SHORT, Region, Unreadable, check_fits, flat_index, indices, region_shape

SET_INCOMPLETE = "lacks some of its planes: it is cut short, or files of its set are missing"
_BYTES_WORTH_THREADS = 2**20


class _Page(NamedTuple):
    path: str
    offsets: Sequence[int]
    counts: Sequence[int]


class TiffPixels:
    """Dimensions: `leading`, which count pages, then a page's separate samples, depth, Y, X and samples."""

    def __init__(self, series: Any, leading: tuple[int, ...]) -> None:
        key = series.keyframe
        self.leading, self.page_shape = leading, tuple(key.shaped)
        self.dtype = np.dtype(key.dtype)
        self._stored = self.dtype.newbyteorder(key.parent.byteorder)
        self._page_bytes = math.prod(self.page_shape) * self.dtype.itemsize
        self._raw = (key.compression, key.predictor, key.fillorder) == (1, 1, 1) and (
            key.bitspersample == 8 * self.dtype.itemsize
        )
        self._decode, self._jpeg_tables = key.decode, key.jpegtables
        height, width = self.page_shape[2:4]
        self._segment = (
            (key.tiledepth, key.tilelength, key.tilewidth)
            if key.is_tiled
            else (1, min(key.rowsperstrip or height, height), width)
        )
        steps = zip(self.page_shape[:4], (1, *self._segment), strict=True)
        self._grid = [math.ceil(size / step) for size, step in steps]
        self._whole_rows = self._raw and not key.is_tiled
        self._pages = self._locate(series, math.prod(leading))
        self.files = frozenset(map(Path, {page.path for page in self._pages}))

    def _locate(self, series: Any, count: int) -> list[_Page]:
        pages = [series[0]] if series.dataoffset is not None and self._raw else list(series)
        if any(page is None for page in pages):
            raise Unreadable(SET_INCOMPLETE)
        sizes = {page.parent.filehandle.path: page.parent.filehandle.size for page in pages}
        check_fits(count * self._page_bytes, sum(sizes.values()), compressed=not self._raw)
        found = [self._page(page) for page in pages]
        if len(found) == 1 and self._raw and len(found[0].offsets) == 1:
            # Planes that follow the first with no directory of their own, as in ImageJ's large files.
            path, (start,), _ = found[0]
            found = [_Page(path, [start + n * self._page_bytes], [self._page_bytes]) for n in range(count)]
        if len(found) < count:
            raise Unreadable(CUT_SHORT)
        for page in found:
            ends = (offset + size for offset, size in zip(page.offsets, page.counts, strict=True))
            if max(ends) > sizes[page.path] or 0 in page.offsets or 0 in page.counts:
                raise Unreadable(CUT_SHORT)
        return found

    def _page(self, page: Any) -> _Page:
        segments = math.prod(self._grid)  # two-channel LSM files list a third, empty strip
        path, offsets, counts = (
            page.parent.filehandle.path,
            page.dataoffsets[:segments],
            page.databytecounts[:segments],
        )
        if len(offsets) < segments:
            raise Unreadable(CUT_SHORT)
        joined = self._whole_rows and all(
            offset + count == following
            for offset, count, following in zip(offsets, counts, offsets[1:], strict=False)
        )
        return _Page(path, offsets[:1], [self._page_bytes]) if joined else _Page(path, offsets, counts)

    def read(self, region: Region) -> NDArray[Any]:
        block = np.empty(region_shape(region), self._stored if self._raw else self.dtype)
        pages = [self._pages[flat_index(index, self.leading)] for index in indices(region[:-5])]
        jobs = list(zip(pages, block.reshape(-1, *block.shape[-5:]), strict=True))

        def read_share(share: list[tuple[_Page, NDArray[Any]]]) -> None:
            for path, group in groupby(share, lambda job: job[0].path):
                with Path(path).open("rb", buffering=0) as file:
                    for page, out in group:
                        self._read_page(file, page, region[-5:], out)

        threads = 1 if block.nbytes < _BYTES_WORTH_THREADS else min(allowed_threads(), len(jobs), 8)
        if threads == 1:
            read_share(jobs)
        else:  # a pool of its own, since the caller may be a thread of the shared one
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(read_share, (jobs[start::threads] for start in range(threads))))
        return block if block.dtype.isnative else block.byteswap(inplace=True).view(self.dtype)

    def _read_page(self, file: FileIO, page: _Page, region: Region, out: NDArray[Any]) -> None:
        if self._whole_rows and len(page.offsets) in (1, self.page_shape[0]):
            self._read_rows(file, page.offsets, region, out)
            return
        spans = [_overlaps(part, step) for part, step in zip(region, (1, *self._segment), strict=False)]
        for cell in product(*spans):
            position, inside, target = zip(*cell, strict=True)
            number = flat_index(position, self._grid)
            file.seek(page.offsets[number])
            decoded = self._decode(file.read(page.counts[number]), number, jpegtables=self._jpeg_tables)[0]
            out[target] = decoded[None][(*inside, region[4])]

    def _read_rows(self, file: FileIO, starts: Sequence[int], region: Region, out: NDArray[Any]) -> None:
        """From a page that lies in one piece, or in one for each separate sample."""
        row_shape = self.page_shape[3:]
        row_bytes = math.prod(row_shape) * self.dtype.itemsize
        planes = out.reshape(-1, *out.shape[2:])
        whole = planes.shape[2:] == row_shape
        for plane, (sample, depth) in zip(planes, indices(region[:2]), strict=True):
            rows = plane if whole else np.empty((len(plane), *row_shape), out.dtype)
            piece, within = (sample, 0) if len(starts) > 1 else (0, sample)
            row = flat_index((within, depth, region[2].start), self.page_shape[:3])
            file.seek(starts[piece] + row * row_bytes)
            unread = rows.reshape(-1).view(np.uint8)
            while len(unread):  # one call reads at most 2 GB
                if not (count := file.readinto(unread.data)):
                    raise Unreadable(CUT_SHORT)
                unread = unread[count:]
            if not whole:
                plane[...] = rows[:, region[3], region[4]]


def _overlaps(part: slice, step: int) -> list[tuple[int, slice, slice]]:
    """For each segment that `part` touches: its number, and the overlap within it and within `part`."""
    overlaps = []
    for number in range(part.start // step, math.ceil(part.stop / step)):
        origin = number * step
        start, stop = max(origin, part.start), min(origin + step, part.stop)
        overlaps.append(
            (number, slice(start - origin, stop - origin), slice(start - part.start, stop - part.start))
        )
    return overlaps
