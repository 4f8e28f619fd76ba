"""Rows that come as Arrow: data frames, and what the libraries of other sources hand over."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from govern.data import sql
from govern.data.sources.names import Wanted
from govern.data.sources.protocol import WHOLE, Column, Part, SourceFragment
from govern.errors import InputError


def declared_categories(schema: pa.Schema) -> set[str]:
    """Parquet keeps pandas' categories of numbers only in its notes."""
    noted = (schema.pandas_metadata or {}).get("columns", [])
    names = {each["field_name"] for each in noted if each["pandas_type"] == "categorical"}
    return names | {each.name for each in schema if pa.types.is_dictionary(each.type)}


def _readable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """In a type that DuckDB has."""
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    if pa.types.is_decimal256(column.type):
        return column.cast(pa.string())
    if pa.types.is_list(column.type) and pa.types.is_float16(column.type.value_type):
        return column.cast(pa.list_(pa.float32()))
    return column


def _numbered(table: pa.Table, first: int) -> pa.Table:
    columns = {f"f{at}": _readable(column) for at, column in enumerate(table.columns)}
    return pa.table(columns | {"nth": np.arange(first, first + len(table))})


def _header(
    db: sql.Database, relation: str, schema: pa.Schema, names: Sequence[str], wanted: Wanted
) -> list[tuple[str, Column | None]]:
    """`schema` has the wanted ones of `names`."""
    categorical, kinds = declared_categories(schema), db.sql(f"FROM {relation}").types
    columns = []
    for at, field in enumerate(schema):
        half = pa.types.is_float16(getattr(field.type, "value_type", field.type))
        columns.append(Column(f"f{at}", str(kinds[at]), half, field.name in categorical, field=field.name))
    return [(name, columns.pop(0) if name in wanted else None) for name in names]


def _of_wanted(table: pa.Table, wanted: Wanted) -> pa.Table:
    return table.select([at for at, name in enumerate(table.column_names) if name in wanted])


def stored(
    db: sql.Database, schema: pa.Schema, wanted: Wanted, tables: Iterable[tuple[str, pa.Table]]
) -> SourceFragment:
    """Copy the wanted columns into DuckDB, which can spill them to disk. Each table comes with its part's name."""
    empty, relation, rows = _of_wanted(schema.empty_table(), wanted), sql.fresh("fetched"), 0
    with sql.lent(db, _numbered(empty, 0)) as lent:
        db.execute(f"CREATE TABLE {relation} AS SELECT *, '' AS part FROM {lent}")
    parts: dict[str, None] = {}
    for part, table in tables:
        parts[part] = None
        with sql.lent(db, _numbered(_of_wanted(table, wanted), rows)) as lent:
            db.execute(f"INSERT INTO {relation} SELECT *, {sql.text(part)} FROM {lent}")
        rows += len(table)
    return SourceFragment(
        relation, _header(db, relation, empty.schema, schema.names, wanted), list(parts), schema=schema
    )


def _from_pandas(values: Any) -> Any:
    if hasattr(values.dtype, "freq"):  # periods
        values = values.dt.to_timestamp()
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # numbers mixed with text, or too long for 64 bits
        return pa.array(values.astype("str"), from_pandas=True)
    is_object = values.dtype == object
    if isinstance(getattr(array.type, "value_type", array.type), pa.ExtensionType) or (
        is_object and pa.types.is_floating(array.type)
    ):  # intervals, or long whole numbers beside floats
        return pa.array(values.astype("str"), from_pandas=True)
    return array


class Frame:
    """Of pandas, Polars, Arrow or anything else that Arrow takes."""

    label = "the data frame"

    def __init__(self, frame: Any) -> None:
        self.frame, self.parts = frame, {WHOLE: Part("")}

    def _table(self, wanted: Wanted) -> tuple[list[str], pa.Table]:
        """The names of all columns, and the wanted ones."""
        frame = self.frame
        if not hasattr(frame, "columns") or not hasattr(frame, "iloc"):
            try:
                table = pa.table(frame)
            except (TypeError, ValueError, OverflowError):
                raise InputError(f"expected a file path or a data frame, not {type(frame).__name__}.") from None
            return table.column_names, _of_wanted(table, wanted)
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        names = [str(name) for name in (*frame.columns, *levels)]
        arrays = [_from_pandas(frame.iloc[:, at]) for at, name in enumerate(frame.columns) if str(name) in wanted]
        for name in levels:
            if str(name) in wanted:
                arrays.append(_from_pandas(frame.index.get_level_values(name).to_series()))
        return names, pa.table(arrays, [name for name in names if name in wanted])

    def fragments(self, db: sql.Database, wanted: Wanted, parts: Collection[str]) -> Iterator[SourceFragment]:
        names, table = self._table(wanted)
        db.register(relation := sql.fresh("frame"), _numbered(table, 0))
        header = _header(db, relation, table.schema, names, wanted)
        yield SourceFragment(relation, header, [WHOLE], sql.text(WHOLE), schema=table.schema)
