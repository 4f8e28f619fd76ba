"""Cut rows into subgroups: by a column's values, by bands, or by an intersection of those."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from govern.config import limits
from govern.config.task import Cut
from govern.config.values import label
from govern.data.rows import Rows
from govern.errors import InputError

GroupKey = tuple[tuple[str, str], ...]
"""Columns and their values. Empty for all rows."""
MISSING = "(missing)"


def category(value: Any) -> str:
    return MISSING if value is None else label(value)


def describe(key: GroupKey) -> str:
    return ", ".join(f"{column} = {value}" for column, value in key) or "all rows"


def band_names(edges: Sequence[float]) -> list[str]:
    text = [f"{edge:.10g}" for edge in edges]
    return [f"under {text[0]}", *(f"{low} to under {high}" for low, high in pairwise(text)), f"{text[-1]} and over"]


def _cut(rows: Rows, cut: Cut) -> tuple[np.ndarray, list[str]]:
    if cut.edges:
        numbers = rows.numbers(cut.column)
        bands = np.where(np.isnan(numbers), len(cut.edges) + 1, np.digitize(numbers, cut.edges))
        return bands, [*band_names(cut.edges), MISSING]
    codes, values = rows.categories(cut.column)
    _within_limit(len(values) - 1, [cut])
    order = sorted(range(len(values)), key=lambda at: (values[at] is None, values[at]))
    return np.argsort(order)[codes], [category(values[at]) for at in order]


def _within_limit(groups: int, cuts: Sequence[Cut]) -> None:
    if groups > limits.GROUPS:
        raise InputError(
            f"subgroup {' x '.join(cut.column for cut in cuts)} makes {groups:,} groups, and the limit is "
            f"{limits.GROUPS:,}. An id is no subgroup; cut a number into bands, as in {{age: [30, 45, 60]}}."
        )


def split(rows: Rows, cuts: Sequence[Cut]) -> tuple[np.ndarray, list[GroupKey]]:
    """Each row's group number, and the groups that occur."""
    codes = np.zeros(len(rows), np.intp)
    keys: list[GroupKey] = [()]
    for cut in cuts:
        within, names = _cut(rows, cut)
        joint = codes * len(names) + within
        occurs = np.bincount(joint, minlength=1) > 0
        _within_limit(int(occurs.sum()), cuts)
        keys = [(*keys[at // len(names)], (cut.column, names[at % len(names)])) for at in np.flatnonzero(occurs)]
        codes = (np.cumsum(occurs) - 1)[joint]
    return codes.astype(np.int16), keys
