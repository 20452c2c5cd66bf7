"""Divide a stack into overlapping tiles of one shape, with as little overlap as the memory allows."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from rltv_fiji.compute.geometry import Region, Shape
from rltv_fiji.psf.psf import Psf
from rltv_fiji.restore.recipe import Recipe
from rltv_fiji.volume import Pixels, Stack

_LEAST_HALO = 8
_SPREADS = (6.5, 5, 5)  # how many of the PSF's standard deviations a halo holds, beyond most of its half


class Span(NamedTuple):
    """A tile along one axis."""

    core: slice
    runs: tuple[slice, ...]  # what is read; two where a periodic window passes the stack's edge
    core_in_window: slice


@dataclass(frozen=True)
class Tile:
    """A tile reads a window, and writes only its core. The overlap between the two is the halo."""

    spans: tuple[Span, ...]

    @property
    def core(self) -> Region:
        return tuple(span.core for span in self.spans)

    @property
    def core_in_window(self) -> Region:
        return tuple(span.core_in_window for span in self.spans)

    @property
    def corner(self) -> list[int]:
        """Where the window's first voxel lies in the stack."""
        return [span.core.start - span.core_in_window.start for span in self.spans]

    def read(self, stack: Pixels) -> Stack:
        z, y, x = (span.runs for span in self.spans)
        blocks = [[[stack[planes, rows, columns] for columns in x] for rows in y] for planes in z]
        return blocks[0][0][0] if len(z) * len(y) * len(x) == 1 else np.block(blocks)


@dataclass(frozen=True)
class Axis:
    length: int
    halo: int
    periodic: bool
    grid: int = 1  # windows begin at its multiples

    def window(self, count: int) -> int:
        """The width that each of `count` tiles reads."""
        if count > 1 and self.periodic:  # it is the length of the transform too
            return min(-(-(math.ceil(self.length / count) + 2 * self.halo) // 16) * 16, self.length)
        width = math.ceil((self.length + 2 * self.halo * (count - 1)) / count) + self.grid - 1
        return min(width + (self.length - width) % self.grid, self.length)

    def counts(self, most: int) -> list[int]:
        """The numbers of tiles that are worth trying, rising. None has cores much thinner than its halo."""
        thinnest = min(max(self.halo // 2, 1), most)
        counts = {math.ceil(self.length / size) for size in range(thinnest, min(most, self.length) + 1)}
        return sorted({count if self.window(count) < self.length else 1 for count in counts or {1}})

    def spans(self, count: int) -> list[Span]:
        width = self.window(count)
        if self.periodic and count > 1:
            cuts = np.linspace(0, self.length, count + 1).astype(int).tolist()
            starts = [(cut - self.halo) % self.length for cut in cuts[:-1]]
        else:
            starts = (
                (np.linspace(0, self.length - width, count) // self.grid * self.grid).astype(int).tolist()
            )
            cuts = [0, *((first + width + second) // 2 for first, second in pairwise(starts)), self.length]
        spans = []
        for start, (begin, end) in zip(starts, pairwise(cuts), strict=True):
            # What wraps around comes first, so that the window's own edges are the stack's.
            wrapped = max(start + width - self.length, 0)
            runs = (slice(0, wrapped),) * bool(wrapped) + (slice(start, start + width - wrapped),)
            shift = 0 if begin < wrapped else start - wrapped
            spans.append(Span(slice(begin, end), runs, slice(begin - shift, end - shift)))
        return spans


@dataclass(frozen=True)
class Tiling:
    axes: tuple[Axis, ...]
    counts: tuple[int, ...]

    @classmethod
    def undivided(cls, shape: Shape) -> "Tiling":
        return cls(tuple(Axis(length, 0, False) for length in shape), (1, 1, 1))

    @cached_property
    def tiles(self) -> list[Tile]:
        return [Tile(spans) for spans in product(*map(Axis.spans, self.axes, self.counts))]

    @property
    def window(self) -> Shape:
        return tuple(map(Axis.window, self.axes, self.counts))

    @property
    def size(self) -> Shape:
        """The value of the option tile_size that gives these tiles again."""
        return tuple(math.ceil(a.length / count) for a, count in zip(self.axes, self.counts, strict=True))

    @property
    def divided(self) -> bool:
        return max(self.counts) > 1

    @property
    def work(self) -> float:
        """Voxels computed, the estimate's margins included, for each voxel of the stack."""
        return math.prod(
            count * (axis.window(count) + axis.halo * (not axis.periodic)) / axis.length
            for axis, count in zip(self.axes, self.counts, strict=True)
        )


def halo_for(psf: Psf, recipe: Recipe) -> list[int]:
    """How many voxels deep a tile's edge disturbs it: more with more iterations, and with a wider PSF.

    The factors are measured; they keep the seams of dense objects below 1% of the peak.
    """
    depth = recipe.iterations / (1 if recipe.momentum and not recipe.classic else 3)
    growth = float(np.clip((depth / 30) ** 0.37, 1, 2.5)) * (1.5 if recipe.classic else 1)
    # Haze from further away than two margins is smooth enough for the margin to stand in for it.
    kernel, halos = psf.within([2 * margin for margin in psf.geometry((1, 1, 1)).margin]).kernel, []
    for axis, size in enumerate(kernel.shape):
        profile = kernel.sum(axis=tuple({0, 1, 2} - {axis}), dtype=np.float64)
        spread = math.sqrt(np.average((np.arange(size) - size // 2) ** 2, weights=profile))
        halos.append(max(math.ceil(growth * (0.35 * size + _SPREADS[axis] * spread)), _LEAST_HALO))
    return halos


def choose_tiling(
    axes: tuple[Axis, ...], most: Sequence[int] | None, fits: Callable[[Shape], bool]
) -> Tiling:
    """Of the tilings with cores up to `most`, the least work whose window `fits`, or else the smallest."""
    options = [axis.counts(size) for axis, size in zip(axes, most or [a.length for a in axes], strict=True)]
    fewest, smallest = (Tiling(axes, tuple(counts[end] for counts in options)) for end in (0, -1))
    if fits(fewest.window):
        return fewest
    best = smallest
    in_z, in_y, in_x = options
    starts = (Tiling(axes, (z, y, in_x[0])) for z, y in product(in_z, in_y))
    for start in sorted(starts, key=lambda tiling: tiling.work) if fits(smallest.window) else ():
        if start.work >= best.work:
            break
        tilings = [Tiling(axes, (*start.counts[:2], x)) for x in in_x]
        first = bisect_left(tilings, True, key=lambda tiling: fits(tiling.window))
        best = min([best, *tilings[first : first + 1]], key=lambda tiling: tiling.work)
    return best
