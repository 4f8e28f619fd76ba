"""An Iceberg table, through PyIceberg. Its manifests say which files are current, and so which have changed."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import pyarrow as pa

from govern.config.task import Source
from govern.data import sql
from govern.data.sources import arrow
from govern.data.sources.lake import failures
from govern.data.sources.names import Wanted
from govern.data.sources.protocol import WHOLE, Part, SourceFragment
from govern.data.sources.storage import Storage
from govern.errors import InputError


def _number(metadata_file: str) -> int:
    """Of `00012-....metadata.json` or `v12.metadata.json`."""
    number = re.match(r"v?(\d+)", metadata_file.rpartition("/")[2])
    return int(number[1]) if number else -1


class Iceberg:
    """In a catalog, or else in `storage`."""

    def __init__(self, source: Source, storage: Storage | None) -> None:
        self.source, self.storage = source, storage
        self.label = storage.label if storage else f"table {source.table}"

    def _newest_metadata(self, storage: Storage) -> str:
        if not storage.is_folder:
            return storage.pattern
        *earlier, newest = sorted(storage.iceberg_versions(storage.path), key=_number)
        firsts = [each for each in earlier if _number(each) == 0]
        if len(firsts) > 1 or (earlier and _number(earlier[-1]) == _number(newest)):
            raise InputError(
                f"{self.label}: the folder does not show which version of the Iceberg table is current. "
                "Name it as {catalog: ..., table: ...}."
            )
        return newest

    @cached_property
    def _table(self) -> Any:
        """One snapshot of it, whatever is written meanwhile."""
        with failures(self.label, "Iceberg"):
            from pyiceberg.catalog import load_catalog
            from pyiceberg.exceptions import NoSuchTableError
            from pyiceberg.table import StaticTable

            if self.storage:
                return StaticTable.from_metadata(self._newest_metadata(self.storage))
            try:
                catalog = load_catalog(self.source.catalog)
            except ValueError:
                raise InputError(
                    f"PyIceberg cannot open a catalog '{self.source.catalog}'. Describe it in .pyiceberg.yaml."
                ) from None
            try:
                return catalog.load_table(str(self.source.table))
            except NoSuchTableError:
                raise InputError(f"catalog '{self.source.catalog}' has no table '{self.source.table}'.") from None

    @cached_property
    def _tasks(self) -> dict[str, Any]:
        with failures(self.label, "Iceberg"):
            return {task.file.file_path: task for task in self._table.scan().plan_files()}

    @cached_property
    def parts(self) -> dict[str, Part]:
        """A file never changes, but the rows that are deleted from it can."""
        parts = {}
        for name, task in sorted(self._tasks.items()):
            deletes = sorted(each.file_path for each in task.delete_files)
            parts[name] = Part(f"{self._table.schema().schema_id} {deletes}")
        return parts or {WHOLE: Part("")}

    def _tables(self, columns: list[str], parts: Collection[str]) -> Iterator[tuple[str, pa.Table]]:
        from pyiceberg.expressions import AlwaysTrue
        from pyiceberg.io.pyarrow import ArrowScan

        with failures(self.label, "Iceberg"):
            scan = ArrowScan(self._table.metadata, self._table.io, self._table.schema().select(*columns), AlwaysTrue())
            for part in sorted(self._tasks.keys() & set(parts)):
                yield part, scan.to_table([self._tasks[part]])

    def fragments(self, db: sql.Database, wanted: Wanted, parts: Collection[str]) -> Iterator[SourceFragment]:
        schema = self._table.schema().as_arrow()
        columns = [name for name in schema.names if name in wanted]
        yield arrow.stored(db, schema, wanted, self._tables(columns, parts) if columns else [])
