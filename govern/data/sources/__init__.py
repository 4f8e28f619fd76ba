"""Where rows lie: files, lake tables, databases and data frames. Each kind is one file, behind `protocol.Origin`."""

from typing import Any

from govern.config.task import Source, Task
from govern.data.sources.protocol import Origin


def origin_of(source: Source | Any, task: Task, by_day: bool = False) -> Origin:
    """`source` is a setting or a data frame. With `by_day`, a database falls into parts by the day of each row."""
    if not isinstance(source, Source):
        from govern.data.sources.arrow import Frame

        return Frame(source)
    if source.url:
        from govern.data.sources.database import Database

        return Database(source, task.columns.time if by_day else None)
    from govern.data.sources.query import Queried
    from govern.data.sources.where import Filtered

    origin = _stored(source)
    if source.query:
        origin = Queried(origin, source.query)
    return Filtered(origin, source.where, task) if source.where else origin


def _stored(source: Source) -> Origin:
    from govern.data.sources.delta import DeltaLake
    from govern.data.sources.files import Files
    from govern.data.sources.iceberg import Iceberg
    from govern.data.sources.storage import Storage

    if source.path is None:
        return Iceberg(source, None)
    storage = Storage(source.path)
    match storage.table_format():
        case "Delta":
            return DeltaLake(storage)
        case "Iceberg":
            return Iceberg(source, storage)
    return Files(source, storage)
