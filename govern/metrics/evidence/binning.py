"""Bins frozen on the reference, so that drift means the same in every window."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from govern.data.rows import Rows
from govern.data.subgroups import category

MOST_CATEGORIES, CROSSED_BINS = 100, 4_096
RARE, UNSEEN, NULL = -3, -2, -1
"""The last three bins of every column."""


@dataclass(frozen=True, eq=False)
class Binning:
    edges: np.ndarray | None = None
    """For numbers: each bin but the last ends at its edge, inclusive."""
    categories: tuple[str, ...] = ()
    rare: np.ndarray | None = None
    """Checksums of the reference's other categories, which may be too personal to keep."""

    @property
    def size(self) -> int:
        return (len(self.categories) if self.edges is None else len(self.edges) + 1) + 3

    @cached_property
    def _places(self) -> tuple[dict[str, int], set[int]]:
        return {name: at for at, name in enumerate(self.categories)}, set(
            () if self.rare is None else self.rare.tolist()
        )

    def of_numbers(self, numbers: np.ndarray) -> np.ndarray:
        # With so few edges, comparing to each is several times as fast as a binary search.
        codes = np.isnan(numbers).view(np.uint8) * np.uint8(self.size + NULL)
        if self.edges is not None:
            for edge in self.edges:
                codes += (numbers > edge).view(np.uint8)
        return codes

    def of(self, rows: Rows, name: str) -> np.ndarray:
        if self.edges is not None and rows.is_number(name):
            return self.of_numbers(rows.numbers(name))
        codes, values = rows.categories(name)
        common, rare = self._places

        def place(value: object) -> int:
            if value is None:
                return NULL
            return common.get(category(value), RARE if rare and _checksum(category(value)) in rare else UNSEEN)

        return np.array([place(value) % self.size for value in values], np.uint8).take(codes)


def _checksum(name: str) -> int:
    return zlib.crc32(name.encode())


def deciles(numbers: np.ndarray) -> Binning:
    present = np.sort(numbers[np.isfinite(numbers)])
    if not len(present):
        return Binning(np.array([]))
    edges, times = np.unique(present[(np.arange(1, 10) * (len(present) - 1)) // 10], return_counts=True)
    # A value that fills several deciles gets a bin of its own; else a mostly-ones column could never drift.
    heavy = edges[(times > 1) | (edges == present[-1])]
    return Binning(np.unique(np.r_[edges, np.nextafter(heavy, -np.inf)]))


def freeze(rows: Rows, name: str) -> Binning:
    if rows.is_number(name):
        return deciles(rows.numbers(name))
    codes, values = rows.categories(name)
    counts = np.bincount(codes, minlength=len(values))
    names = [
        name
        for _, name in sorted(
            (-counts[at], category(value)) for at, value in enumerate(values) if value is not None and counts[at]
        )
    ]
    rare = np.array([_checksum(name) for name in names[MOST_CATEGORIES:]], np.uint32)
    return Binning(None, tuple(names[:MOST_CATEGORIES]), rare)


def tabulate(
    codes: Mapping[str, np.ndarray], binnings: Mapping[str, Binning], lines: Sequence[np.ndarray | None]
) -> dict[str, np.ndarray]:
    """By column, the sum of each line in each bin; None counts rows.

    A pass over the rows costs the same for a few thousand bins as for ten, so columns are crossed and counted together.
    """
    tables, waiting = {}, list(codes)
    while waiting:
        names = [waiting.pop(0)]
        joint, shape = codes[names[0]].astype(np.uint16), [binnings[names[0]].size]
        while waiting and math.prod(shape) * binnings[waiting[0]].size <= CROSSED_BINS:
            names.append(waiting.pop(0))
            shape.append(binnings[names[-1]].size)
            joint *= shape[-1]
            joint += codes[names[-1]]
        wide = joint.astype(np.intp)
        crossed = np.array([np.bincount(wide, line, math.prod(shape)) for line in lines], float).reshape(-1, *shape)
        for at, name in enumerate(names):
            tables[name] = crossed.sum(axis=tuple(1 + other for other in range(len(names)) if other != at))
    return tables
