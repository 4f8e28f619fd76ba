"""SQL that casts each column to its role or its type, and the result as `Rows`."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from govern.config.task import Task
from govern.data import casts, labels, sql, times
from govern.data.decimals import with_decimal_marks
from govern.data.labels import Counts, Labels
from govern.data.rows import NARROW_FLOATS, UNLABELLED, UNREADABLE, Rows
from govern.data.schema import Schema
from govern.data.sources.protocol import Column
from govern.data.sources.table import Table, TableFragment

SURE_DIGITS = {16: 3, 32: 6}


def problem(check: str, what: str) -> str:
    """SQL for the text that a bad row carries: the check that it fails, and what such rows have."""
    return sql.text(f"{check}: {what}")


MALFORMED = problem(
    "lines readable", "cannot be read: the wrong number of fields, broken JSON, or a value that `where` cannot compare"
)


def absent(name: str) -> str:
    return problem("columns present", f"come from a file that has no column '{name}'")


def _unreadable(name: str, kind: str) -> str:
    return problem(
        "values readable", f"have a value of the wrong kind in '{name}', which is read as {kind} (see `types`)"
    )


def _bits(column: Column) -> int:
    if column.type != "FLOAT":
        return 64
    return 16 if column.half else 32


@dataclass(frozen=True)
class Reading:
    """How one monitor's sources are read: its predictions, its outcomes and its reference alike."""

    task: Task
    labels: Labels
    schema: Schema

    def with_marks(self, table: Table) -> Table:
        numbers = [name for name, each in self.schema.types.items() if each.kind == "number"]
        named = self.task.columns
        return with_decimal_marks(table, [*named.score.values(), *filter(None, [named.weight]), *numbers], self.task)

    def outcome(self, fragment: TableFragment, seen: Counts, spelling: times.Spelling, listed: bool) -> dict[str, str]:
        """`listed` says that a row with no outcome column is an event."""
        named = self.task.columns
        label = f"{1 if listed else UNLABELLED}::TINYINT"
        if named.outcome in fragment.columns:
            label = self.labels.outcome(fragment, named.outcome, seen)
        known, spoilt = "NULL::TIMESTAMP", "malformed"
        if named.outcome_time in fragment.columns:
            column = fragment[named.outcome_time]
            known = times.moment(column, spelling)
            spoilt += f" OR (known IS NULL AND NOT {casts.blank(column)} AND {label} <> {UNLABELLED})"
        return {"known": known, "label": f"(CASE WHEN {spoilt} THEN {UNREADABLE} ELSE {label} END)::TINYINT"}

    def _score(self, column: Column) -> str:
        if self.task.score_kind != "percent":
            return casts.number_or_nan(column)
        score = casts.as_written(column)
        # Rounding gives the double that 0.701 has, which 70.1 / 100 misses.
        return f"CASE WHEN contains({column.sql}::VARCHAR, '%') THEN {score} ELSE round({score} / 100, 14) END"

    def _value(self, column: Column, name: str) -> str:
        kind = self.schema.types[name].kind
        if kind == "boolean":
            return casts.boolean(column)
        if kind == "number":
            compared = name in self.task.grouping_columns or name in self.task.money_columns
            return casts.as_written(column) if compared else casts.number_or_nan(column)
        if casts.is_number(column):
            return casts.exact_text(column)
        return f"nullif({column.sql}::VARCHAR, '\\N')"  # `rows` trims it

    def require_decisions(self, table: Table) -> None:
        name = self.task.columns.decision or ""
        self.labels.require_decisions(labels.values(table, name), f"{table.label}: column '{name}'")

    def values(self, table: Table, expected: set[str]) -> Mapping[TableFragment, dict[str, str]]:
        """For each fragment: the scores and other roles, `x0..` for the columns without one, and `problem`.

        A row is bad where its file lacks one of the `expected` columns. Others are read where they are.
        """
        named = self.task.columns
        decisions = labels.values(table, named.decision or "")
        narrow = self.task.score_kind != "percent" and any(
            _bits(each[name]) < 64 for each in table.fragments for name in named.score.values()
        )
        return {each: self._values(table, each, expected, decisions, narrow) for each in table.fragments}

    def _values(
        self, table: Table, fragment: TableFragment, expected: set[str], decisions: Counts, narrow: bool
    ) -> dict[str, str]:
        named, reads = self.task.columns, {}
        lacking = (
            expected - fragment.columns.keys() - {name for name in self.task.other_columns if fragment.can_omit(name)}
        )
        problems = [("true", absent(name)) for name in sorted(lacking)]

        def is_read(name: str | None) -> bool:
            return name in expected or name in table

        def check(read: str, name: str, kind: str) -> None:
            column = fragment[name]
            if column.type != "BOOLEAN" and (kind == "true or false" or not casts.is_number(column)):
                problems.append((f"{read} IS NULL AND NOT {casts.blank(column)}", _unreadable(name, kind)))

        for at, name in enumerate(named.score.values()):
            reads[f"score{at}"] = self._score(fragment[name])
        if narrow:
            reads["bits"] = f"{min(_bits(fragment[name]) for name in named.score.values())}::TINYINT"
        if named.decision and is_read(named.decision):
            reads["decision"] = self.labels.decision(fragment, named.decision, decisions)
        if named.weight and is_read(named.weight):
            reads["weight"] = casts.as_written(fragment[named.weight])
        if named.treated and is_read(named.treated):
            reads["treated"] = f"coalesce({casts.boolean(fragment[named.treated])}, false)"
            check(f"({casts.boolean(fragment[named.treated])})", named.treated, "true or false")
        for at, (name, typed) in enumerate(self.schema.types.items()):
            if is_read(name):
                reads[f"x{at}"] = self._value(fragment[name], name)
                if typed.kind in ("number", "boolean") and (typed.basis != "the suite" or fragment.source.textual):
                    check(f"x{at}", name, "numbers" if typed.kind == "number" else "true or false")
        cases = "".join(f" WHEN {condition} THEN {text}" for condition, text in problems)
        return reads | {"problem": f"CASE{cases} END" if cases else "NULL::VARCHAR"}

    def rows(self, table: pa.Table) -> Rows:
        names = {f"x{at}": name for at, name in enumerate(self.schema.types)}
        others = [key for key in table.column_names if key in names]
        columns = pa.table({names[key]: _tidy(table[key]) for key in others})
        rows = Rows(table.drop_columns(others), columns, self.labels.names, self.schema.spellings)
        bits = rows.role("bits")
        if bits is None:
            return rows
        return rows.with_roles(**{f"score{at}": _as_meant(score, bits) for at, score in enumerate(rows.scores.T)})


def _as_meant(scores: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """A narrow float that stands for a short decimal becomes that decimal, and so falls in the same bins."""
    for width, kind in NARROW_FLOATS.items():
        if (own := bits == width).any():
            short = np.round(scores, SURE_DIGITS[width])
            scores = np.where(own & (short.astype(kind) == scores.astype(kind)), short, scores)
    return scores


def _tidy(column: pa.ChunkedArray) -> pa.Array:
    """Text as codes into its distinct values, trimmed and with accents composed, with null for what is then empty.
    Numbers with null for NaN."""
    if pa.types.is_floating(column.type) and pc.any(is_nan := pc.is_nan(column)).as_py():
        column = pc.if_else(is_nan, None, column)
    if not pa.types.is_string(column.type):
        return column.combine_chunks()
    coded = pc.dictionary_encode(column).combine_chunks()
    trimmed = pc.utf8_trim_whitespace(coded.dictionary)
    if pc.any(pc.invert(pc.string_is_ascii(trimmed))).as_py():
        trimmed = pa.array([unicodedata.normalize("NFC", text) for text in trimmed.to_pylist()], pa.string())
    merged = pc.dictionary_encode(pc.if_else(pc.equal(trimmed, ""), None, trimmed))
    return coded if merged.dictionary.equals(coded.dictionary) else merged.take(coded.indices)
