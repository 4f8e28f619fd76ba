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
FEWEST_FOR_A_BIN, MOST_SINGLES = 20, 0.005
FEWEST_TIED, TIED_SHARE = 5, 0.001
"""A value that so many rows have is a step on a scale, and no point on a line."""
LONE_SLACK = 0.002
LOTS = tuple(f"(rare categories, lot {at + 1})" for at in range(10))
"""Rare categories share these bins by their checksums, so that one which swells still shows."""


@dataclass(frozen=True, eq=False)
class Binning:
    edges: np.ndarray | None = None
    """For numbers: each bin but the last ends at its edge, inclusive."""
    categories: tuple[str, ...] = ()
    rare: np.ndarray | None = None
    """Checksums of the reference's other categories, which may be too personal to keep."""
    marks: np.ndarray | None = None
    """The reference's own value at each edge. The edge lies a little beyond it."""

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
        if self.edges is not None:  # frozen when the column was still read as numbers
            import pandas as pd

            return self.of_numbers(np.asarray(pd.to_numeric(values, errors="coerce"), float)).take(codes)
        common, rare = self._places

        def place(value: object) -> int:
            if value is None:
                return NULL
            name = category(value)
            if name in common or not rare:
                return common.get(name, UNSEEN)
            return common.get(LOTS[_checksum(name) % len(LOTS)], RARE) if _checksum(name) in rare else UNSEEN

        return np.array([place(value) % self.size for value in values], np.uint8).take(codes)


def _checksum(name: str) -> int:
    return zlib.crc32(name.encode())


def _slack(present: np.ndarray, value: float, side: int) -> float:
    """How far a value may move to one side, by a narrower float or another rounding, and still be the same value."""
    first, end = np.searchsorted(present, value), np.searchsorted(present, value, "right")
    gaps = [value - present[first - 1] if first else None, present[end] - value if end < len(present) else None]
    single = abs(value) * 2.0**-23
    gap = gaps[side > 0] or gaps[side < 0] or 4 * (LONE_SLACK + single)
    is_step = end - first >= max(FEWEST_TIED, TIED_SHARE * len(present))
    return float(gap / 4 if is_step else min(gap / 4, single))


def deciles(numbers: np.ndarray) -> Binning:
    present = np.sort(numbers[np.isfinite(numbers)])
    if not len(present):
        return Binning(np.array([]))
    edges, times = np.unique(present[(np.arange(1, 10) * (len(present) - 1)) // 10], return_counts=True)
    # A value that fills several deciles gets a bin of its own; else a mostly-ones column could never drift.
    heavy = edges[(times > 1) | (edges == present[-1])]
    ends = [edge + _slack(present, edge, 1) for edge in edges]
    starts = [np.nextafter(edge - _slack(present, edge, -1), -np.inf) for edge in heavy]
    moved, firsts = np.unique([*ends, *starts], return_index=True)
    return Binning(moved, marks=np.r_[edges, np.nextafter(heavy, -np.inf)][firsts])


def _people(rows: Rows, name: str) -> np.ndarray:
    """In each category. One entity's many rows show no more of a category than one row does."""
    codes, values = rows.categories(name)
    return np.bincount(codes, None if rows.repeats is None else 1 / rows.repeats[:, 0], len(values)).round()


def freeze(rows: Rows, name: str) -> Binning:
    """Where many categories are thinly filled, those that look common did so by luck, and would seem to shrink."""
    if rows.is_number(name):
        return deciles(rows.numbers(name))
    values, counts = rows.categories(name)[1][:-1], _people(rows, name)[:-1]
    ranked = sorted((-count, category(value)) for count, value in zip(counts, values, strict=True) if count)
    singles = int((counts == 1).sum())
    is_thin = len(ranked) > MOST_CATEGORIES or singles > max(1, MOST_SINGLES * counts.sum())
    own = min(int((counts >= FEWEST_FOR_A_BIN).sum()), MOST_CATEGORIES) if is_thin else len(ranked)
    rare = np.array([_checksum(name) for _, name in ranked[own:]], np.uint32)
    return Binning(None, (*(name for _, name in ranked[:own]), *(LOTS if len(rare) else ())), rare)


def own_codes(rows: Rows, name: str, binning: Binning) -> np.ndarray:
    """The bins of the reference's own rows. A category that it has once is unseen to its other rows, so those rows
    show what share of new ones to expect there (Good and Turing)."""
    codes = binning.of(rows, name)
    if binning.rare is None or not len(binning.rare):
        return codes
    is_single = _people(rows, name) == 1
    is_single[-1] = False  # the missing value
    return np.where(is_single[rows.categories(name)[0]], UNSEEN % binning.size, codes).astype(np.uint8)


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
