"""What can be wrong with a row, whatever the monitor's suite says."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from govern.config.task import Task
from govern.data.casts import BLANKS
from govern.data.categories import FALSE, TRUE, key
from govern.data.rows import CONFLICTING, UNKNOWN_LABEL, UNREADABLE, Rows

SUM_TOLERANCE = 0.02
"""Class scores rounded to two decimals miss 1 by about this much."""


@dataclass(frozen=True, eq=False)
class Fault:
    check: str
    what: str
    """It follows "3 of 100 rows"."""
    rows: np.ndarray


def _found_by_the_reader(rows: Rows, role: str) -> Iterator[Fault]:
    if role in rows.roles.column_names and rows.roles[role].null_count < len(rows):
        coded = pc.dictionary_encode(rows.roles[role]).combine_chunks()
        codes = coded.indices.fill_null(-1).to_numpy()
        for text, at in sorted((text, at) for at, text in enumerate(coded.dictionary.to_pylist())):
            check, _, what = text.partition(": ")
            yield Fault(check, what, codes == at)


def _of_scores(rows: Rows, task: Task) -> Iterator[Fault]:
    scores, columns = rows.scores, ", ".join(f"'{name}'" for name in task.columns.score.values())
    yield Fault("scores present", f"have no number in {columns}", np.asarray(~np.isfinite(scores).all(axis=1)))
    if task.probabilities:
        what = f"have {columns} outside 0 to 1 (for other scales set `score_kind` to percent or rank)"
        yield Fault("scores in range", what, np.asarray(((scores < 0) | (scores > 1)).any(axis=1)))
    if task.classes:
        with np.errstate(invalid="ignore"):
            off = np.abs(scores.sum(axis=1) - 1) > SUM_TOLERANCE + 0.001 * len(task.classes)
        yield Fault("scores add up", "have class scores that do not add up to 1", off)


def _of_outcomes(rows: Rows, task: Task) -> Iterator[Fault]:
    named = task.columns
    what = f"have a '{named.outcome}' other than {', '.join(rows.labels)} (see `negative` and `missing`)"
    yield Fault("known labels", what, rows.label == UNKNOWN_LABEL)
    yield Fault("outcomes agree", "have outcomes that contradict each other", rows.label == CONFLICTING)
    if (unreadable := rows.label == UNREADABLE).any():
        which = f"line or '{named.outcome_time}'" if named.outcome_time else "line"
        yield Fault("outcomes readable", f"have an outcome whose {which} cannot be read", unreadable)


def _of_flag(rows: Rows, name: str) -> Iterator[Fault]:
    codes, values = rows.categories(name)
    unknown = np.array([value is not None and key(str(value)) not in (*TRUE, *FALSE, *BLANKS) for value in values])
    if unknown.any():
        yield Fault("values readable", f"have neither true nor false in '{name}'", unknown[codes])


def faults(rows: Rows, task: Task) -> Iterator[Fault]:
    """A row with several is counted under the first."""
    named, columns = task.columns, rows.columns.column_names
    yield from _found_by_the_reader(rows, "astray")
    yield from _found_by_the_reader(rows, "problem")
    yield from _of_scores(rows, task)
    yield from _of_outcomes(rows, task)
    if (decision := rows.role("decision")) is not None:
        yield Fault("known decisions", f"have an unknown '{named.decision}'", decision == UNKNOWN_LABEL)
    if rows.weight is not None:
        bad = ~(np.isfinite(rows.weight) & (rows.weight >= 0)) | (not np.nan_to_num(rows.weight).any())
        yield Fault("weights valid", f"have a missing or negative '{named.weight}', or all are 0", bad)
    for name in dict.fromkeys(task.money_columns):
        if name in columns:
            yield Fault(f"{name} present", f"have no amount in '{name}'", ~np.isfinite(rows.numbers(name)))
    for name in task.flags:
        if name in columns and not rows.is_number(name):
            yield from _of_flag(rows, name)
