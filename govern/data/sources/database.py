"""A table or query in any SQLAlchemy database. Only the wanted columns and days leave it."""

import json
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from govern.config.task import Source
from govern.config.urls import database_url
from govern.config.yamlfile import shown
from govern.data import sql
from govern.data.sources.names import Wanted, is_offered, matches
from govern.data.sources.protocol import WHOLE, Column, Part, SourceFragment
from govern.data.sources.storage import Storage
from govern.errors import InputError, ServiceError, redact, suggest

BATCH = 50_000


def _text(value: Any) -> str | None:
    """A driver may give one column's values in several types. A float's text is exact."""
    if isinstance(value, dict | list):
        return json.dumps(value, default=str)
    if isinstance(value, bytes | memoryview):
        return value.hex()
    return None if value is None else str(value)


def _written(text: str, form: str = "{}") -> sa.TextClause:
    """The user's own SQL, in which a colon marks no parameter and a comment may come last."""
    return sa.text(form.format(text.strip().rstrip(";").replace(":", r"\:") + "\n"))


class Database:
    """`time` names the column by whose days the rows fall into parts that can be read alone."""

    def __init__(self, source: Source, time: str | None) -> None:
        assert source.url
        self.source, self._time = source, time
        self.label = f"table {source.table}" if source.table else "the query"
        self.url = database_url(source.url.get_secret_value(), f"{self.label}: `url`")
        try:
            self.engine = sa.create_engine(self.url, poolclass=sa.NullPool, hide_parameters=True)
        except ImportError as error:
            raise InputError(
                f"{self.label}: the database needs the driver '{error.name}'. "
                "For PostgreSQL install the `postgres` extra."
            ) from None
        except (sa.exc.ArgumentError, ValueError):
            raise InputError(f"{self.label}: SQLAlchemy has no database '{self.url.drivername}'.") from None
        self.postgres, self.sqlite = (self.url.get_backend_name() == name for name in ("postgresql", "sqlite"))
        if self.sqlite and not Path(self.url.database or "").is_file():  # connecting would create it
            raise InputError(f"{shown(self.url.database or '')} does not exist.")

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        where = f"{self.url.host}:{self.url.port}" if self.url.port else self.url.host or self.url.database
        try:
            connection = self.engine.connect()
        except sa.exc.DBAPIError as error:
            raise ServiceError(
                f"The database at {where} cannot be reached: {redact(error.orig).splitlines()[0]}"
            ) from None
        try:
            with connection:
                yield connection.execution_options(**{"postgresql_readonly": True} if self.postgres else {})
        except sa.exc.DBAPIError as error:
            # Complaints about names and syntax are safe to repeat. Others may quote a row.
            if isinstance(error, sa.exc.ProgrammingError) or self.sqlite:
                raise InputError(f"{self.label}: {str(error.orig).splitlines()[0]}") from None
            kind = InputError if isinstance(error, sa.exc.DataError | sa.exc.InternalError) else ServiceError
            raise kind(f"{self.label}: the database at {where} failed ({type(error.orig).__name__}).") from None

    @cached_property
    def _rows(self) -> Any:
        if self.source.query:
            return _written(self.source.query).columns().subquery("govern_rows")
        schema, _, name = (self.source.table or "").rpartition(".")
        return sa.table(name, schema=schema or None).alias("govern_rows")

    def _select(self, *columns: Any) -> sa.Select[Any]:
        query = sa.select(*columns).select_from(self._rows)
        return query.where(_written(self.source.where, "({})")) if self.source.where else query

    @cached_property
    def header(self) -> list[str]:
        with self._connection() as connection:
            return list(connection.execute(self._select(sa.text("*")).where(sa.false())).keys())

    def _column(self, name: str) -> Any:
        for at in matches(name, self.header):
            return sa.column(self.header[at])
        raise InputError(f"{self.label}: no column '{name}'. {suggest(name, self.header)}")

    @cached_property
    def _day(self) -> Any:
        """The day of each row, where the database knows the time column to be one and can tell which days changed."""
        if not self._time or not (self.postgres or self.source.changed):
            return None
        if not matches(self._time, self.header) and is_offered(self._time, self.header):  # within a payload
            return None
        time = self._column(self._time)
        with self._connection() as connection:
            first = connection.scalar(self._select(time).where(time.is_not(None)).limit(1))
        return sa.cast(time, sa.Date) if isinstance(first, date) else None

    @cached_property
    def parts(self) -> dict[str, Part]:
        """Each day, or else the whole, with a signature that the database computes."""
        if self.source.changed:
            mark: Any = sa.func.max(self._column(self.source.changed))
        elif self.postgres:
            mark = sa.literal_column("sum(hashtextextended(govern_rows::text, 0)::numeric)")
        else:
            # Without either, the rows must be read to know. Unchanged windows are still not measured again.
            return {WHOLE: Part(str(Storage(f"{self.url.database}*").files) if self.sqlite else uuid.uuid4().hex)}
        query = self._select(sa.null() if self._day is None else self._day, sa.func.count(), mark)
        with self._connection() as connection:
            summaries: Sequence[Any] = connection.execute(
                query if self._day is None else query.group_by(self._day)
            ).all()
        parts = {str(day or WHOLE): Part(f"{count}:{value}") for day, count, value in summaries}
        return {name: parts[name] for name in sorted(parts)} or {WHOLE: Part("")}

    def _query(self, columns: Sequence[Any], parts: Collection[str]) -> sa.Select[Any]:
        query = self._select(
            *(each.label(f"f{at}") for at, each in enumerate(columns)),
            (sa.null() if self._day is None else self._day).label("part"),
        )
        if self._day is None or len(parts) == len(self.parts):
            return query
        # Runs of days, as ranges that an index on the time column can serve.
        days, time = sorted(date.fromisoformat(part) for part in parts if part), self._column(self._time or "")
        one, every = timedelta(days=1), set(days)
        runs = zip(
            (day for day in days if day - one not in every),
            (day + one for day in days if day + one not in every),
            strict=True,
        )
        timeless = time.is_(None) if WHOLE in parts else sa.false()
        return query.where(sa.or_(timeless, *((time >= first) & (time < after) for first, after in runs)))

    def fragments(self, db: sql.Database, wanted: Wanted, parts: Collection[str]) -> Iterator[SourceFragment]:
        used, relation = [name for name in self.header if name in wanted], sql.fresh("fetched")
        with self.read(used, parts) as reader, sql.lent(db, reader) as lent:
            db.execute(f"CREATE TABLE {relation} AS FROM {lent}")
        kinds = db.sql(f"FROM {relation}").types
        columns = {name: Column(f"f{at}", str(kinds[at]), field=name) for at, name in enumerate(used)}
        header = [(name, columns.get(name)) for name in self.header]
        part = f"coalesce(part::VARCHAR, {sql.text(WHOLE)})"
        yield SourceFragment(relation, header, sorted(parts), part, "rowid", textual=not self._is_typed, ordered=False)

    @property
    def _is_typed(self) -> bool:
        return self.postgres and bool(find_spec("adbc_driver_postgresql"))

    @contextmanager
    def read(self, names: Sequence[str], parts: Collection[str]) -> Iterator[pa.RecordBatchReader]:
        """The columns as `f0`, `f1` and so on, then the part."""
        columns: list[Any] = [sa.column(name) for name in names]
        if self._is_typed:
            with self._through_arrow(columns, parts) as reader:
                yield reader
            return
        schema = pa.schema([(name, pa.string()) for name in (*(f"f{at}" for at in range(len(names))), "part")])
        with self._connection() as connection:
            result = connection.execution_options(stream_results=True).execute(self._query(columns, parts))
            batches = [
                pa.record_batch([list(map(_text, column)) for column in zip(*rows, strict=True)], schema)
                for rows in result.partitions(BATCH)
            ]
        yield pa.RecordBatchReader.from_batches(schema, batches)

    @contextmanager
    def _through_arrow(self, columns: list[Any], parts: Collection[str]) -> Iterator[pa.RecordBatchReader]:
        import adbc_driver_postgresql.dbapi as adbc
        from sqlalchemy.dialects.postgresql.base import PGDialect

        def text(query: sa.Select[Any]) -> str:
            return str(query.compile(dialect=PGDialect(paramstyle="named"), compile_kwargs={"literal_binds": True}))

        try:
            with (
                adbc.connect(self.url.set(drivername="postgresql").render_as_string(hide_password=False)) as connection,
                connection.cursor() as cursor,
            ):
                cursor.execute("SET TRANSACTION READ ONLY")
                cursor.execute(text(self._query(columns, parts).where(sa.false())))
                kinds = cursor.fetch_arrow_table().schema.types
                plain = [_plainly(column, kind) for column, kind in zip(columns, kinds, strict=False)]
                cursor.execute(text(self._query(plain, parts)))
                yield cursor.fetch_record_batch()
        except adbc.Error as error:
            raise ServiceError(
                f"{self.label}: the database at {self.url.host} failed ({type(error).__name__})."
            ) from None


def _plainly(column: Any, kind: pa.DataType) -> Any:
    """UUIDs, enums, decimals and the like would arrive as bytes or in wrappers."""
    inner = getattr(kind, "value_type", kind)
    if not isinstance(inner, pa.BaseExtensionType) and not pa.types.is_binary(inner):
        return column
    return sa.cast(sa.func.to_json(column) if pa.types.is_list(kind) else column, sa.Text)
