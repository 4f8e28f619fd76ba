"""Parquet files, read where they lie."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from govern.data import sql
from govern.data.sources.arrow import declared_categories
from govern.data.sources.files import Opening, decoding
from govern.data.sources.protocol import Column, SourceFragment


@dataclass(frozen=True)
class Layout:
    """Files are read together only where this is the same, so that no type is widened to fit another file's."""

    fields: tuple[tuple[str, pa.DataType], ...]
    in_utc: frozenset[str]
    """Spark's INT96 times are instants, and carry no zone."""
    categorical: frozenset[str]
    counted: tuple[tuple[str, int, int], ...]
    """pandas stores an index of consecutive numbers as its name, start and step."""
    schema: pa.Schema = field(compare=False)


def _layout(opening: Opening, name: str) -> Layout:
    with decoding(name, "Parquet", pa.ArrowException, json.JSONDecodeError), opening.storage.open(name) as file:
        stored = pq.ParquetFile(file)
        schema = stored.schema_arrow
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    in_utc = {column.path.partition(".")[0] for column in stored.schema if column.physical_type == "INT96"}
    counted = [(each["name"], each["start"], each["step"]) for each in indexes if isinstance(each, dict)]
    return Layout(
        tuple(zip(schema.names, schema.types, strict=True)),
        frozenset(in_utc),
        frozenset(declared_categories(schema)),
        tuple(each for each in counted if isinstance(each[0], str)),
        schema,
    )


def read(opening: Opening, names: Sequence[str]) -> Iterator[SourceFragment]:
    alike: dict[Layout, list[str]] = {}
    for name in names:
        alike.setdefault(_layout(opening, name), []).append(name)
    for layout, same in alike.items():
        # By position, since DuckDB renames columns that differ only in case.
        numbered = ", ".join(f"f{at}" for at in range(len(layout.fields)))
        relation = f"read_parquet({opening.listed(same)}, hive_partitioning=false) AS {sql.fresh('files')}({numbered})"
        header: list[tuple[str, Column | None]] = []
        kinds = opening.db.sql(f"FROM {relation}").types
        for at, ((name, stored), kind) in enumerate(zip(layout.fields, kinds, strict=True)):
            half = pa.types.is_float16(getattr(stored, "value_type", stored))
            column = Column(f"f{at}", str(kind), half, name in layout.categorical, name in layout.in_utc, field=name)
            header.append((name, column))
        for name, start, step in layout.counted:
            header.append((name, Column(f"({int(start)} + {int(step)} * file_row_number)", "BIGINT")))
        yield SourceFragment(relation, header, same, opening.part, "file_row_number", schema=layout.schema)
