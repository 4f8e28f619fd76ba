"""Each kind of source, as DuckDB relations whose rows share one header."""

import glob
import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from typing import Any

import pyarrow as pa

from govern.config.task import Source
from govern.config.yamlfile import shown
from govern.data import sql
from govern.data.sources import delimited, files
from govern.data.sources.delimited import plain
from govern.errors import InputError, suggest

serial = count()
LineFinder = Callable[[str, str | None], int | None]
"""The first line of a file on which a column holds a value, for an error message."""


@dataclass(frozen=True)
class SourceFragment:
    relation: str
    header: Sequence[tuple[str, str]]
    """Each column's name, and the SQL that reads it."""
    file: str = "NULL"
    decimal_comma: bool = False
    textual: bool = False
    lines: dict[str, LineFinder] = field(default_factory=dict)


def _list(paths: Sequence[str]) -> str:
    return f"[{sql.texts(path if path.startswith(files.S3) else glob.escape(path) for path in paths)}]"


def _parquet(db: sql.Database, paths: list[str]) -> SourceFragment:
    relation = f"read_parquet({_list(paths)}, union_by_name=true, hive_types_autocast=false, filename='govern:file')"
    names = [name for name in db.sql(f"FROM {relation}").columns if name != "govern:file"]
    return SourceFragment(relation, [(name, sql.name(name)) for name in names], '"govern:file"')


def _delimited(paths: list[str], wanted: Collection[str]) -> Iterator[SourceFragment]:
    alike = defaultdict(list)
    for path in paths:
        if layout := delimited.layout(path, wanted):
            alike[layout].append(path)
    for layout, same in alike.items():
        columns = ", ".join(f"f{at}: 'VARCHAR'" for at in range(len(layout.header)))
        relation = (
            f"read_csv({_list(same)}, delim={sql.text(layout.separator)}, quote='\"', escape='\"', skip={layout.skip}, "
            f"header=true, auto_detect=false, columns={{{columns}}}, null_padding=true, parallel=true, filename=true, "
            "hive_partitioning=false)"
        )
        header = [(name, f"f{at}") for at, name in enumerate(layout.header)]
        lines: dict[str, LineFinder] = {path: partial(delimited.line_of, path, layout) for path in same}
        yield SourceFragment(relation, header, "filename", layout.decimal_comma, True, lines)


def _keys(path: str) -> tuple[str, ...]:
    """Those of the first lines."""
    keys: dict[str, Any] = {}
    try:
        with files.open_text(path) as file:
            for number, line in enumerate(islice(file, delimited.SAMPLE_LINES), 1):
                try:
                    keys |= dict.fromkeys(json.loads(line.strip() or "{}").keys())
                except (ValueError, AttributeError):
                    raise InputError(
                        f"{shown(path)}:{number}: not a JSON object. JSON Lines has one on each line."
                    ) from None
    except UnicodeDecodeError:
        raise InputError(f"{shown(path)}: not UTF-8 text. Save the file as UTF-8.") from None
    return tuple(keys)


def _first(rows: Iterable[dict[str, Any]], start: int, column: str, value: str | None) -> int | None:
    for number, row in enumerate(rows, start):
        cells = {plain(name): "" if cell is None else str(cell).strip() for name, cell in row.items()}
        if any(cells.values()) and cells.get(plain(column), "") == (value or "").strip():
            return number
    return None


def _json_line(path: str, column: str, value: str | None) -> int | None:
    try:
        with files.open_text(path) as file:
            rows = (json.loads(line.strip() or "{}", parse_constant=str) or {} for line in file)
            return _first(rows, 1, column, value)
    except ValueError:  # DuckDB reads some JSON that Python does not
        return None


def _json(paths: list[str]) -> Iterator[SourceFragment]:
    alike = defaultdict(list)
    for path in paths:
        alike[_keys(path)].append(path)
    for keys, same in (each for each in alike.items() if each[0]):
        columns = ", ".join(f"{sql.text(key)}: 'VARCHAR'" for key in keys)
        relation = (
            f"read_json({_list(same)}, format='newline_delimited', columns={{{columns}}}, filename='govern:file', "
            "hive_partitioning=false)"
        )
        lines: dict[str, LineFinder] = {path: partial(_json_line, path) for path in same}
        yield SourceFragment(
            relation, [(key, sql.name(key)) for key in keys], '"govern:file"', textual=True, lines=lines
        )


def _registered(db: sql.Database, table: Any) -> str:
    db.register(relation := f"arrow{next(serial)}", table)
    return relation


def _cell(value: Any, decimal_comma: bool) -> str:
    """Beside text with decimal commas, the number 1.234 is written 1.2340 so that its point marks no thousands."""
    text = str(value)
    return text + "0" if decimal_comma and isinstance(value, float) and re.search(r"\.\d{3}$", text) else text


def _sheet_row(cells: pa.Table, start: int, column: str, value: str | None) -> int | None:
    return _first((row for batch in cells.to_batches(1_000) for row in batch.to_pylist()), start, column, value)


def _sheet(db: sql.Database, path: str, sheet: str | None, wanted: Collection[str]) -> SourceFragment:
    """The named sheet, or else the one that has the wanted columns."""
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise InputError(f"{shown(path)}: to read xlsx, install govern with the `xlsx` extra.") from None
    try:
        with files.open_bytes(path) as file:
            book = CalamineWorkbook.from_filelike(file)
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"{shown(path)}: no sheet '{sheet}'. {suggest(sheet, book.sheet_names)}")
        opened = {
            name: book.get_sheet_by_name(name, load_merged_cells=False)
            for name in ([sheet] if sheet else book.sheet_names)
        }
        sheets = {name: each.to_python() for name, each in opened.items()}
    except CalamineError:
        raise InputError(f"{shown(path)}: not a readable xlsx workbook.") from None
    headers = {
        name: delimited.header_row(([*map(str, row)] for row in rows[: delimited.TITLE_LINES]), wanted)
        for name, rows in sheets.items()
    }
    best = [name for name in sheets if headers[name][0] == max(each[0] for each in headers.values())]
    if len(best) > 1 and headers[best[0]][0]:
        raise InputError(
            f"{shown(path)}: sheets {', '.join(best)} all have the columns. Choose one, as {{path: ..., sheet: ...}}."
        )
    header, *rows = sheets[best[0]][-headers[best[0]][2] :] or [[]]
    names = set(map(plain, wanted))
    used = [at for at, name in enumerate(header) if plain(str(name)) in names]
    comma = delimited.has_decimal_comma(
        {cell for row in rows for at in used if isinstance(cell := row[at], str) and "," in cell}
    )
    columns = {f"f{at}": pa.array([_cell(row[at], comma) for row in rows], pa.string()) for at in used}
    relation = _registered(db, pa.table(columns or {"f": []}))
    start = (opened[best[0]].start or (0, 0))[0] - headers[best[0]][2] + 2
    line = partial(_sheet_row, pa.table(list(columns.values()), [str(header[at]) for at in used]), start)
    reads = [(str(name), f"f{at}") for at, name in enumerate(header)]
    return SourceFragment(relation, reads, sql.text(path), comma, True, {path: line})


def of_files(
    db: sql.Database, source: Source, paths: Sequence[str], wanted: Collection[str]
) -> Iterator[SourceFragment]:
    if paths[0].startswith(files.S3) and not db.filesystem_is_registered("s3"):
        from fsspec.implementations.arrow import ArrowFSWrapper

        db.register_filesystem(ArrowFSWrapper(files.s3(), skip_instance_cache=True))
    by_kind = defaultdict(list)
    for path in paths:
        by_kind[files.kind(path) or "csv"].append(path)
    yield from [_parquet(db, by_kind["parquet"])] if by_kind["parquet"] else ()
    yield from _delimited(by_kind["csv"], wanted)
    yield from _json(by_kind["json"])
    yield from (_sheet(db, path, source.sheet, wanted) for path in by_kind["xlsx"])


def of_database(
    db: sql.Database, source: Source, time: str | None, only: Collection[str] | None, wanted: Collection[str]
) -> SourceFragment:
    from govern.data.sources.database import PART, Database

    database, names, relation = Database(source, time), set(map(plain, wanted)), f"fetched{next(serial)}"
    used = [name for name in database.header if plain(name) in names]
    with database.read(used, only) as reader:
        db.execute(f"CREATE TABLE {relation} AS FROM {_registered(db, reader)}")
    return SourceFragment(
        relation, [(name, f"f{used.index(name)}" if name in used else "NULL") for name in database.header], PART
    )


def of_frame(db: sql.Database, frame: Any, wanted: Collection[str]) -> SourceFragment:
    if not hasattr(frame, "iloc"):
        try:
            frame = pa.table(frame).to_pandas()
        except (TypeError, ValueError):
            raise InputError(f"expected a file path or a data frame, not {type(frame).__name__}.") from None
    names = set(map(plain, wanted))
    used = {f"f{at}": _arrow(frame.iloc[:, at]) for at, name in enumerate(frame.columns) if plain(str(name)) in names}
    return SourceFragment(
        _registered(db, pa.table(used or {"f": []})), [(str(name), f"f{at}") for at, name in enumerate(frame.columns)]
    )


def _arrow(column: Any) -> Any:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers mixed with text
        return pa.array(column.astype("str"), from_pandas=True)
