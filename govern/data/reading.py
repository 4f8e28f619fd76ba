"""Read a source's columns in their roles, and hand the result over as `Rows`."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from govern.config.task import Task
from govern.data import casts, dates, sql
from govern.data.casts import Kind
from govern.data.labels import Labels
from govern.data.rows import TRUE, Rows
from govern.data.sources.table import Table


@dataclass(frozen=True)
class Reading:
    """What was learned about a log's columns. Its predictions and its reference are read alike."""

    task: Task
    labels: Labels
    kinds: dict[str, Kind]

    def columns(self, table: Table) -> dict[str, str]:
        """SQL for `x0..`, the columns without a role, and for `unreadable`, the first that is not of its kind."""
        expressions, broken = {}, ""
        for at, (name, kind) in enumerate(self.kinds.items()):
            if column := table.columns.get(name):
                expressions[f"x{at}"] = casts.value(column, kind)
                if kind != "text" and not casts.is_number(column) and column.type != "BOOLEAN":
                    broken += f" WHEN x{at} IS NULL AND NOT {casts.blank(column)} THEN {at}"
        return expressions | ({"unreadable": f"(CASE{broken} END)::SMALLINT"} if broken else {})

    def roles(self, db: sql.Database, table: Table) -> dict[str, str]:
        named, has = self.task.columns, table.columns
        expressions = {}
        for at, name in enumerate(named.score.values()):
            score = casts.number(has[name])
            if self.task.score_kind == "percent":
                score = f"{score} / CASE WHEN contains({has[name].sql}::VARCHAR, '%') THEN 1 ELSE 100 END"
            expressions[f"score{at}"] = score
        if named.decision in has:
            expressions["decision"] = self.labels.decision(db, table, named.decision)
        if named.weight in has:
            expressions["weight"] = casts.number(has[named.weight])
        if named.treated in has:
            expressions["treated"] = (
                f"coalesce(lower({casts.identifier(has[named.treated])}) IN ({sql.texts(TRUE)}), false)"
            )
        if named.version in has:
            expressions["version"] = rf"regexp_replace({casts.identifier(has[named.version])}, '^[vV]\s*', '')"
        return expressions

    def known_at(self, db: sql.Database, table: Table, whole: Table) -> str:
        """When each outcome became known; null where the log does not say. `table` is part of `whole`."""
        name = self.task.columns.outcome_time
        if name not in table.columns:
            return "NULL::TIMESTAMP"
        read = dates.moment(table, name, dates.order(db, whole, name, self.task))
        dates.refuse_unreadable(db, table, name, read, blank_is_fine=self.task.match_outcomes_by == "id")
        return read

    def rows(self, table: pa.Table) -> Rows:
        names = {f"x{at}": name for at, name in enumerate(self.kinds)}
        others = [key for key in table.column_names if key in names]
        roles = table.drop_columns(others)
        if "unreadable" in roles.column_names:
            culprit = pa.array(list(self.kinds), pa.string()).take(roles["unreadable"])
            roles = roles.drop_columns("unreadable").append_column("unreadable", culprit)
        return Rows(roles, pa.table({names[key]: _tidy(table[key]) for key in others}), self.labels.names)


def _tidy(column: pa.ChunkedArray) -> pa.Array:
    """Text as codes into its distinct values, trimmed and with accents composed, with null for what is then empty."""
    if not pa.types.is_string(column.type):
        return column.combine_chunks()
    coded = pc.dictionary_encode(column).combine_chunks()
    trimmed = pc.utf8_trim_whitespace(coded.dictionary)
    if pc.any(pc.invert(pc.string_is_ascii(trimmed))).as_py():
        trimmed = pa.array([unicodedata.normalize("NFC", text) for text in trimmed.to_pylist()], pa.string())
    merged = pc.dictionary_encode(pc.if_else(pc.equal(trimmed, ""), None, trimmed))
    return coded if merged.dictionary.equals(coded.dictionary) else merged.take(coded.indices)


def select(reads: Mapping[str, str], table: Table) -> str:
    return f"SELECT {', '.join(f'{read} AS {sql.name(key)}' for key, read in reads.items())} FROM {table.relation}"
