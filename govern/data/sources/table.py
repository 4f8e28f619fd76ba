"""Open any source as one DuckDB relation of the wanted columns, with text left as text."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import duckdb

from govern.config import limits
from govern.config.task import Source
from govern.config.yamlfile import shown
from govern.data import sql
from govern.data.sources import files, fragments
from govern.data.sources.delimited import plain
from govern.data.sources.fragments import LineFinder, SourceFragment
from govern.errors import InputError, suggest


@dataclass(frozen=True)
class Column:
    sql: str
    type: str


@dataclass(frozen=True)
class Table:
    """A source's wanted columns, beside `file` (the row's part) and `comma` (whether it uses decimal commas)."""

    label: str
    relation: str
    columns: dict[str, Column]
    header: tuple[str, ...]
    lines: dict[str, LineFinder]

    def place(self, file: str | None, column: str, value: str | None) -> str:
        line = self.lines[file](column, value) if file in self.lines else None
        return (shown(file) if file and "/" in file else self.label) + (f":{line}" if line else "")

    def require(self, names: Collection[str]) -> None:
        known = set(map(plain, self.header))
        if missing := [name for name in dict.fromkeys(names) if plain(name) not in known]:
            raise InputError(
                "\n".join(f"{self.label}: no column '{name}'. {suggest(name, self.header)}" for name in missing)
            )


def _fragments(
    db: sql.Database, source: Source | Any, wanted: list[str], time: str | None, only: Collection[str] | None
) -> list[SourceFragment]:
    if not isinstance(source, Source):
        return [fragments.of_frame(db, source, wanted)]
    if source.path is None:
        return [fragments.of_database(db, source, time, only, wanted)]
    return list(fragments.of_files(db, source, sorted(only or files.find(source.path)), wanted))


def _label(source: Source | Any) -> str:
    if not isinstance(source, Source):
        return "the data frame"
    return shown(source.path) if source.path else f"table {source.table}" if source.table else "the query"


def _header(pieces: list[SourceFragment], label: str) -> tuple[str, ...]:
    header = tuple(dict.fromkeys(name.strip() for piece in pieces for name, _ in piece.header if name.strip()))
    if len(header) > limits.COLUMNS:
        raise InputError(f"{label} has {len(header):,} columns. The limit is {limits.COLUMNS:,}.")
    return header


def header_of(source: Source | Any, known: Collection[str]) -> tuple[str, ...]:
    """`known` are columns that it should have, by which its header is found."""
    with sql.reading(_label(source)), duckdb.connect(config=sql.OFFLINE) as db:
        return _header(_fragments(db, source, list(known), None, None), _label(source))


def open_source(
    db: sql.Database,
    source: Source | Any,
    required: Collection[str],
    optional: Collection[str] = (),
    time: str | None = None,
    only: Collection[str] | None = None,
) -> Table:
    """`source` is a setting or a data frame. Names match whatever their letter case and spacing.

    With `only`, just those parts are read, and a required column that they lack is null: the whole has been checked.
    """
    wanted, label = list(dict.fromkeys([*required, *optional])), _label(source)
    with sql.reading(label):
        pieces = _fragments(db, source, wanted, time, only) or [SourceFragment("(SELECT 1 WHERE false)", [])]
        header = _header(pieces, label)
        if only is None and not header:
            raise InputError(f"{label} is empty.")
        Table(label, "", {}, header, {}).require(required if only is None else ())
        known = set(map(plain, header))
        present = [name for name in wanted if name in required or plain(name) in known]
        relation = _combine(db, pieces, present, label)
        types = db.sql(f"FROM {relation}").types
    columns = {name: Column(f"c{at}", str(types[at])) for at, name in enumerate(present)}
    return Table(
        label, relation, columns, header, {path: each for piece in pieces for path, each in piece.lines.items()}
    )


def _combine(db: sql.Database, pieces: list[SourceFragment], wanted: list[str], label: str) -> str:
    selects = []
    for piece in pieces:
        by_name = defaultdict(list)
        for name, read in piece.header:
            by_name[plain(name)].append((name, read))
        reads = [_only(by_name[plain(name)], name, label) for name in wanted]
        select = ", ".join(f"{read} AS c{at}" for at, read in enumerate(reads))
        # A spreadsheet's empty row is saved as separators alone, and joined files repeat their header.
        echo = " AND ".join(
            f"{read} = {sql.text(name)}" for name, read in piece.header if read in reads and read != "NULL"
        )
        filled = ""
        if piece.textual:
            filled = f" WHERE trim(concat({', '.join(reads)})) <> '' AND ({echo or 'false'}) IS NOT TRUE"
        selects.append(
            f"SELECT {select}, {piece.file}::VARCHAR AS file, "
            f"{piece.decimal_comma} AS comma FROM {piece.relation}{filled}"
        )
    relation = f"source{next(fragments.serial)}"
    create = f"CREATE {'TABLE' if any(piece.textual for piece in pieces) else 'VIEW'} {relation} AS "
    create += " UNION ALL ".join(selects)
    try:
        db.execute(create)
    except duckdb.Error as error:
        if "parallel=false" not in str(error):
            raise
        # DuckDB pads short lines beside quoted line breaks only on one thread.
        db.execute(create.replace("parallel=true", "parallel=false"))
    return relation


def _only(matches: list[tuple[str, str]], wanted: str, label: str) -> str:
    exact = [match for match in matches if match[0] == wanted] or matches
    if len(exact) > 1:
        raise InputError(f"{label}: {len(exact)} columns are named '{wanted}'. Rename all but one.")
    return exact[0][1] if exact else "NULL"
