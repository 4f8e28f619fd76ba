"""Open any source as one DuckDB relation of the wanted columns, with text left as text."""

import glob
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import duckdb
import pyarrow as pa

from govern.config import limits
from govern.config.task import Source
from govern.config.yamlfile import shown
from govern.data import delimited, files, sql
from govern.data.delimited import Layout, plain
from govern.errors import InputError, suggest

_serial = count()


@dataclass(frozen=True)
class Piece:
    """Rows that share one header."""

    relation: str
    header: Sequence[tuple[str, str]]
    """Each column's name, and the SQL that reads it."""
    file: str = "NULL"
    decimal_comma: bool = False
    textual: bool = False


@dataclass(frozen=True)
class Column:
    sql: str
    type: str


@dataclass(frozen=True)
class Table:
    """A source's wanted columns, beside `file` and `comma` (whether the row's file uses decimal commas)."""

    label: str
    relation: str
    columns: dict[str, Column]
    header: tuple[str, ...]
    layouts: dict[str, Layout] = field(default_factory=dict)

    def place(self, file: str | None, column: str, value: str | None) -> str:
        line = delimited.line_of(file, self.layouts[file], column, value) if file in self.layouts else None
        return (shown(file) if file else self.label) + (f":{line}" if line else "")


def _pieces(db: sql.Database, source: Source | Any, wanted: list[str], layouts: dict[str, Layout]) -> list[Piece]:
    if isinstance(source, Source):
        return list(_file_pieces(db, list(files.find(source.path or "")), wanted, layouts))
    return [_frame_piece(db, source, wanted)]


def _label(source: Source | Any) -> str:
    return shown(source.path or "") if isinstance(source, Source) else "the data frame"


def _header(pieces: list[Piece], label: str) -> tuple[str, ...]:
    header = tuple(dict.fromkeys(name.strip() for piece in pieces for name, _ in piece.header if name.strip()))
    if not header:
        raise InputError(f"{label} is empty.")
    if len(header) > limits.COLUMNS:
        raise InputError(f"{label} has {len(header):,} columns. The limit is {limits.COLUMNS:,}.")
    return header


def header_of(source: Source | Any, known: Collection[str]) -> tuple[str, ...]:
    """`known` are columns that it should have, by which its header is found."""
    with sql.reading(_label(source)), duckdb.connect(config=sql.OFFLINE) as db:
        return _header(_pieces(db, source, list(known), {}), _label(source))


def open_source(
    db: sql.Database, source: Source | Any, required: Collection[str], optional: Collection[str] = ()
) -> Table:
    """`source` is a setting or a data frame. Names match whatever their letter case and spacing."""
    wanted, label = list(dict.fromkeys([*required, *optional])), _label(source)
    layouts: dict[str, Layout] = {}
    with sql.reading(label):
        pieces = _pieces(db, source, wanted, layouts)
        header = _header(pieces, label)
        known = set(map(plain, header))
        if missing := [name for name in dict.fromkeys(required) if plain(name) not in known]:
            raise InputError("\n".join(f"{label}: no column '{name}'. {suggest(name, header)}" for name in missing))
        present = [name for name in wanted if plain(name) in known]
        relation = _combine(db, pieces, present, label)
        types = db.sql(f"FROM {relation}").types
    columns = {name: Column(f"c{at}", str(types[at])) for at, name in enumerate(present)}
    return Table(label, relation, columns, header, layouts)


def _combine(db: sql.Database, pieces: list[Piece], wanted: list[str], label: str) -> str:
    selects = []
    for piece in pieces:
        by_name = defaultdict(list)
        for name, read in piece.header:
            by_name[plain(name)].append((name, read))
        reads = [_only(by_name[plain(name)], name, label) for name in wanted]
        select = ", ".join(f"{read} AS c{at}" for at, read in enumerate(reads))
        # A spreadsheet's empty row is saved as separators alone.
        filled = f" WHERE trim(concat({', '.join(reads)})) <> ''" * piece.textual
        selects.append(
            f"SELECT {select}, {piece.file}::VARCHAR AS file, "
            f"{piece.decimal_comma} AS comma FROM {piece.relation}{filled}"
        )
    relation = f"source{next(_serial)}"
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


def _typed_header(db: sql.Database, relation: str, hidden: Collection[str] = ()) -> list[tuple[str, str]]:
    return [(name, sql.name(name)) for name in db.sql(f"FROM {relation}").columns if name not in hidden]


def _file_pieces(db: sql.Database, paths: list[str], wanted: list[str], layouts: dict[str, Layout]) -> Iterator[Piece]:
    if parquet := [path for path in paths if files.kind(path) == "parquet"]:
        options = "union_by_name=true, hive_types_autocast=false, filename='govern:file'"
        relation = f"read_parquet([{sql.texts(map(glob.escape, parquet))}], {options})"
        yield Piece(relation, _typed_header(db, relation, ["govern:file"]), '"govern:file"')
    alike = defaultdict(list)
    for path in paths:
        if files.kind(path) in ("csv", None) and (found := delimited.layout(path, wanted)):
            layouts[path] = found
            alike[found].append(path)
    for found, same in alike.items():
        columns = ", ".join(f"f{at}: 'VARCHAR'" for at in range(len(found.header)))
        relation = (
            f"read_csv([{sql.texts(map(glob.escape, same))}], delim={sql.text(found.separator)}, quote='\"', "
            f"escape='\"', skip={found.skip}, header=true, auto_detect=false, columns={{{columns}}}, "
            "null_padding=true, parallel=true, filename=true, hive_partitioning=false)"
        )
        header = [(name, f"f{at}") for at, name in enumerate(found.header)]
        yield Piece(relation, header, "filename", found.decimal_comma, textual=True)


def _frame_piece(db: sql.Database, frame: Any, wanted: list[str]) -> Piece:
    if not hasattr(frame, "iloc"):
        try:
            frame = pa.table(frame).to_pandas()
        except (TypeError, ValueError):
            raise InputError(f"expected a file path or a data frame, not {type(frame).__name__}.") from None
    names = set(map(plain, wanted))
    used = {f"f{at}": frame.iloc[:, at] for at, name in enumerate(frame.columns) if plain(str(name)) in names}
    relation = f"frame{next(_serial)}"
    db.register(relation, pa.table({key: _arrow(column) for key, column in used.items()} or {"f": []}))
    return Piece(relation, [(str(name), f"f{at}") for at, name in enumerate(frame.columns)])


def _arrow(column: Any) -> Any:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers mixed with text
        return pa.array(column.astype("str"), from_pandas=True)
