"""Which outcome and decision values mean which class."""

import difflib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from govern.config.task import Task
from govern.config.values import label
from govern.data import casts, sql
from govern.data.rows import UNKNOWN_LABEL, UNLABELLED
from govern.data.sources.table import Table
from govern.errors import InputError, suggest

MOST_VALUES = 1_000
SAME = {"true": "1", "false": "0", "1,0": "1", "0,0": "0"}
YES, NO = ("1", "yes", "y"), ("0", "no", "n")


def key(value: str) -> str:
    text = label(value).casefold()
    return SAME.get(text, text)


def values(db: sql.Database, table: Table, name: str) -> dict[str, int]:
    """The column's values as written, with their counts, most common first."""
    raw = table.columns[name].sql
    with sql.reading(table.label):
        counts = db.execute(
            f"SELECT {raw}::VARCHAR, count(*) AS n FROM {table.relation} WHERE {raw} IS NOT NULL "
            f"GROUP BY {raw} ORDER BY n DESC, 1 LIMIT {MOST_VALUES + 1}"
        ).fetchall()
    if len(counts) > MOST_VALUES:
        raise InputError(f"{table.label}: column '{name}' holds over {MOST_VALUES:,} different values, so not labels.")
    return dict(counts)


@dataclass(frozen=True)
class Labels:
    names: tuple[str, ...]
    """By class number. For a binary model: the negative, then the positive."""
    codes: dict[str, int]
    decisions: dict[str, int]
    otherwise: int
    """The decision meant by a value that `decisions` lacks."""

    def outcome(self, table: Table, name: str, seen: dict[str, int]) -> str:
        return _coded(table, name, seen, self.codes, UNKNOWN_LABEL)

    def decision(self, db: sql.Database, table: Table, name: str) -> str:
        seen = values(db, table, name)
        if seen and self.otherwise == UNKNOWN_LABEL and not set(map(key, seen)) & set(self.decisions):
            raise InputError(
                f"{table.label}: the decisions in column '{name}' are not outcome labels. Name the ones that "
                f"mean a positive decision with `flagged`. {suggest('', seen)}"
            )
        return _coded(table, name, seen, self.decisions, self.otherwise)


def _coded(table: Table, name: str, seen: dict[str, int], codes: dict[str, int], otherwise: int) -> str:
    column = table.columns[name]
    meant = {value: codes.get(key(value), UNLABELLED if key(value) in casts.BLANKS else otherwise) for value in seen}
    kind = column.type if casts.is_number(column) or column.type == "BOOLEAN" else "VARCHAR"
    cases = "".join(
        f" WHEN {column.sql}::{kind} = {sql.text(value)}::{kind} THEN {code}" for value, code in meant.items()
    )
    return f"(CASE WHEN {column.sql} IS NULL THEN {UNLABELLED}{cases} ELSE {otherwise} END)::TINYINT"


def resolve(task: Task, seen: Sequence[dict[str, int]], place: str) -> Labels:
    """`seen` holds the values of each source of outcomes, the most trusted first."""
    spelled: dict[str, str] = {}
    for counts in seen:
        totals: Counter[str] = Counter()
        for value, rows in counts.items():
            totals[key(value)] += rows
        for common, _ in totals.most_common():
            spelled.setdefault(common, next(label(value) for value in counts if key(value) == common))
    declared = {key(name) for name in (*task.classes, *task.negative, task.positive or "1")}
    spelled = {
        label_key: name for label_key, name in spelled.items() if label_key in declared or label_key not in casts.BLANKS
    }
    if task.classes:
        codes = {key(name): at for at, name in enumerate(task.classes)}
        if spelled and not set(spelled) & set(codes):
            raise InputError(f"{place} holds none of the classes named under `score`. {suggest('', spelled.values())}")
        return Labels(task.classes, codes, codes, UNKNOWN_LABEL)
    positive = key(task.positive or "1")
    others = [label_key for label_key in spelled if label_key != positive]
    if task.positive is None and others and others[0] != "0":
        raise InputError(f"{place} is not 0/1 or true/false, so set `positive`. {suggest('', spelled.values())}")
    # One class alone is a fair sample of a rare event, unless it looks like the positive label mistyped.
    if (
        positive not in spelled
        and task.positive
        and (len(others) > 1 or difflib.get_close_matches(positive, others, 1, 0.65))
    ):
        raise InputError(
            f"{place} never holds the positive label '{task.positive}'. {suggest(task.positive, spelled.values())}"
        )
    negatives = [key(name) for name in task.negative] or others[:1]
    codes = {**dict.fromkeys(negatives, 0), positive: 1}
    names = (
        spelled.get(negatives[0], negatives[0]) if negatives else "other",
        spelled.get(positive, task.positive or "1"),
    )
    if task.flagged:
        return Labels(names, codes, {key(name): 1 for name in task.flagged}, 0)
    return Labels(names, codes, {**dict.fromkeys(NO, 0), **dict.fromkeys(YES, 1), **codes}, UNKNOWN_LABEL)
