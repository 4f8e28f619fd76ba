"""A Delta table, through delta-rs. Its log says which files are current, and so which have changed."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import pyarrow as pa

from govern.data import sql
from govern.data.sources import arrow
from govern.data.sources.lake import failures
from govern.data.sources.names import Wanted
from govern.data.sources.protocol import WHOLE, Part, SourceFragment
from govern.data.sources.storage import Storage


class DeltaLake:
    def __init__(self, storage: Storage) -> None:
        self.url, self.label = storage.pattern, storage.label

    @cached_property
    def _table(self) -> Any:
        """One version of it, whatever is written meanwhile."""
        with failures(self.label, "Delta"):
            from deltalake import DeltaTable

            return DeltaTable(self.url)

    @cached_property
    def _files(self) -> dict[str, Any] | None:
        """None where files cannot be read alone, as with deletion vectors or renamed columns."""
        table = self._table
        from deltalake.exceptions import DeltaProtocolError

        with failures(self.label, "Delta"):
            try:
                return {each.path: each for each in table.to_pyarrow_dataset().get_fragments()} or None
            except DeltaProtocolError:
                return None

    @cached_property
    def parts(self) -> dict[str, Part]:
        table = f"{self._table.metadata().id} {self._table.schema().to_json()}"
        if self._files is None:
            return {WHOLE: Part(f"{table} {self._table.version()}")}
        return dict.fromkeys(sorted(self._files), Part(table))  # a file never changes

    def _tables(self, schema: pa.Schema, columns: list[str], parts: Collection[str]) -> Iterator[tuple[str, pa.Table]]:
        with failures(self.label, "Delta"):
            if self._files is None:
                for batch in pa.RecordBatchReader.from_stream(self._table.scan(columns=columns)):
                    yield WHOLE, pa.table(batch)
                return
            for part in sorted(parts):
                yield part, self._files[part].to_table(schema=schema, columns=columns)

    def fragments(self, db: sql.Database, wanted: Wanted, parts: Collection[str]) -> Iterator[SourceFragment]:
        schema = pa.schema(self._table.schema().to_arrow())
        columns = [name for name in schema.names if name in wanted]
        yield arrow.stored(db, schema, wanted, self._tables(schema, columns, parts) if columns else [])
