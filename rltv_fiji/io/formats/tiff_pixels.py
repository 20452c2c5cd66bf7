"""Read regions of a TIFF series, decoding only the strips and tiles needed, and lay out a new TIFF."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from io import BufferedReader
from itertools import groupby, product
from operator import mul
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from numpy.typing import NDArray

from rltv_fiji.compute.threads import allowed_threads
from rltv_fiji.io.regions import Slices, flat_index, indices, overlap, region_shape
from rltv_fiji.io.source import CUT_SHORT, Unreadable, check_fits

SET_INCOMPLETE = "lacks some of its planes: it is cut short, or files of its set are missing"
_BYTES_WORTH_THREADS = 2**20


class _Page(NamedTuple):
    path: str
    offsets: Sequence[int]
    counts: Sequence[int]


class TiffPixels:
    """A series' pixels. The `leading` dimensions count pages; a page has samples, depth, Y, X, samples."""

    def __init__(self, series: Any, leading: tuple[int, ...]) -> None:
        key = series.keyframe
        self.leading, self.page_shape = leading, tuple(key.shaped)
        self.dtype = np.dtype(key.dtype)
        self._stored = self.dtype.newbyteorder(key.parent.byteorder)
        self._page_bytes = math.prod(self.page_shape) * self.dtype.itemsize
        unencoded = (key.compression, key.predictor, key.fillorder) == (1, 1, 1)
        self._raw = unencoded and key.bitspersample == 8 * self.dtype.itemsize
        self._decode, self._jpeg_tables = key.decode, key.jpegtables
        height, width = self.page_shape[2:4]
        strip = (1, 1, min(key.rowsperstrip or height, height), width)
        self._segment = (1, key.tiledepth, key.tilelength, key.tilewidth) if key.is_tiled else strip
        steps = zip(self.page_shape[:4], self._segment, strict=True)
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
        path = page.parent.filehandle.path
        offsets, counts = page.dataoffsets[:segments], page.databytecounts[:segments]
        if len(offsets) < segments:
            raise Unreadable(CUT_SHORT)
        ends = [offset + count for offset, count in zip(offsets, counts, strict=False)]
        joined = self._whole_rows and ends[:-1] == list(offsets[1:])
        return _Page(path, offsets[:1], [self._page_bytes]) if joined else _Page(path, offsets, counts)

    def read(self, region: Slices) -> NDArray[Any]:
        block = np.empty(region_shape(region), self._stored if self._raw else self.dtype)
        pages = [self._pages[flat_index(index, self.leading)] for index in indices(region[:-5])]
        jobs = list(zip(pages, block.reshape(-1, *block.shape[-5:]), strict=True))

        def read_share(share: list[tuple[_Page, NDArray[Any]]]) -> None:
            for path, group in groupby(share, lambda job: job[0].path):
                with Path(path).open("rb") as file:
                    for page, out in group:
                        self._read_page(file, page, region[-5:], out)

        threads = 1 if block.nbytes < _BYTES_WORTH_THREADS else min(allowed_threads(), len(jobs), 8)
        if threads == 1:
            read_share(jobs)
        else:  # a pool of its own, since the caller may be a thread of the shared one
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(read_share, (jobs[start::threads] for start in range(threads))))
        return block if block.dtype.isnative else block.byteswap(inplace=True).view(self.dtype)

    def _read_page(self, file: BufferedReader, page: _Page, region: Slices, out: NDArray[Any]) -> None:
        if self._whole_rows and len(page.offsets) in (1, self.page_shape[0]):
            self._read_rows(file, page, region, out)
            return
        steps = self._segment
        touched = (range(p.start // n, math.ceil(p.stop / n)) for p, n in zip(region, steps, strict=False))
        for position in product(*touched):  # of the strips or tiles
            inside, target = zip(*map(overlap, region, map(mul, position, steps), steps), strict=True)
            number = flat_index(position, self._grid)
            file.seek(page.offsets[number])
            decoded = self._decode(file.read(page.counts[number]), number, jpegtables=self._jpeg_tables)[0]
            out[target] = decoded[None][(*inside, region[4])]

    def _read_rows(self, file: BufferedReader, page: _Page, region: Slices, out: NDArray[Any]) -> None:
        """Read from an uncompressed page that lies in one piece, or in one piece for each separate sample."""
        row_shape = self.page_shape[3:]
        row_bytes = math.prod(row_shape) * self.dtype.itemsize
        planes = out.reshape(-1, *out.shape[2:])
        whole = planes.shape[2:] == row_shape
        for plane, (sample, depth) in zip(planes, indices(region[:2]), strict=True):
            rows = plane if whole else np.empty((len(plane), *row_shape), out.dtype)
            piece, within = (sample, 0) if len(page.offsets) > 1 else (0, sample)
            row = flat_index((within, depth, region[2].start), self.page_shape[:3])
            file.seek(page.offsets[piece] + row * row_bytes)
            if file.readinto(rows.reshape(-1).view(np.uint8).data) < rows.nbytes:
                raise Unreadable(CUT_SHORT)
            if not whole:
                plane[...] = rows[:, region[3], region[4]]


def outgrows_tiff(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    """Tell whether the planes, their directories and the metadata may pass the 4 GB of a plain TIFF."""
    return math.prod(shape[:-2]) * (math.prod(shape[-2:]) * dtype.itemsize + 512) > 2**32 - 2**25


def reserve_planes(path: Path, shape: tuple[int, ...], dtype: Any, resolution: Any, **options: Any) -> int:
    """Write a TIFF of zeros with the `options` of `tifffile.imwrite`, and return where its planes begin."""
    options |= {"resolution": resolution, "byteorder": "<"}
    located = tifffile.imwrite(path, shape=shape, dtype=dtype, returnoffset=True, **options)
    assert located is not None
    return located[0]
