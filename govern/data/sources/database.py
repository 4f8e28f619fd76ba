"""A table or query in any SQLAlchemy database. Only the wanted columns and days leave it."""

import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from govern.config.task import Source
from govern.data.sources import files
from govern.data.sources.delimited import plain
from govern.errors import InputError, ServiceError, redact, suggest

PART = "govern_part"
BATCH = 50_000


class Database:
    """`time` names the column by whose days the rows fall into parts that can be read alone."""

    def __init__(self, source: Source, time: str | None) -> None:
        assert source.url
        self.source, self._time = source, time
        self.label = f"table {source.table}" if source.table else "the query"
        try:
            self.url = sa.make_url(source.url.get_secret_value().replace("postgres://", "postgresql://", 1))
            self.engine = sa.create_engine(self.url, poolclass=sa.NullPool, hide_parameters=True)
        except ImportError as error:
            raise InputError(
                f"{self.label}: the database needs the driver '{error.name}'. "
                "For PostgreSQL install the `postgres` extra."
            ) from None
        except (sa.exc.ArgumentError, ValueError):
            raise InputError(
                f"{self.label}: `url` is not a SQLAlchemy URL such as postgresql://host/database."
            ) from None
        self.postgres, self.sqlite = (self.url.get_backend_name() == name for name in ("postgresql", "sqlite"))
        if self.sqlite:
            files.find(self.url.database or "")  # connecting would create a missing file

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
            query = self.source.query.strip().rstrip(";").replace(":", r"\:")
            return sa.text(f"{query}\n").columns().subquery("govern_rows")
        schema, _, name = (self.source.table or "").rpartition(".")
        return sa.table(name, schema=schema or None).alias("govern_rows")

    def _select(self, *columns: Any) -> sa.Select[Any]:
        return sa.select(*columns).select_from(self._rows)

    @cached_property
    def header(self) -> list[str]:
        with self._connection() as connection:
            return list(connection.execute(self._select(sa.text("*")).where(sa.false())).keys())

    def _column(self, name: str) -> Any:
        for own in (own for own in self.header if plain(own) == plain(name)):
            return sa.column(own)
        raise InputError(f"{self.label}: no column '{name}'. {suggest(name, self.header)}")

    @cached_property
    def _day(self) -> Any:
        """The day of each row, where the database knows the time column to be one and can tell which days changed."""
        if not self._time or not (self.postgres or self.source.changed):
            return None
        time = self._column(self._time)
        with self._connection() as connection:
            first = connection.scalar(self._select(time).where(time.is_not(None)).limit(1))
        return sa.cast(time, sa.Date) if isinstance(first, date) else None

    def parts(self) -> dict[str, str]:
        """Each day, or else the whole, with a signature that the database computes."""
        if self.source.changed:
            mark: Any = sa.func.max(self._column(self.source.changed))
        elif self.postgres:
            mark = sa.literal_column("sum(hashtextextended(govern_rows::text, 0)::numeric)")
        else:
            # Without either, the rows must be read to know. Unchanged windows are still not measured again.
            return {"": str(files.find(f"{self.url.database}*")) if self.sqlite else uuid.uuid4().hex}
        query = self._select(sa.null() if self._day is None else self._day, sa.func.count(), mark)
        with self._connection() as connection:
            summaries: Sequence[Any] = connection.execute(
                query if self._day is None else query.group_by(self._day)
            ).all()
        return dict(sorted((str(day or ""), f"{count}:{value}") for day, count, value in summaries)) or {"": ""}

    def _query(self, columns: Sequence[Any], only: Collection[str] | None) -> sa.Select[Any]:
        query = self._select(
            *(each.label(f"f{at}") for at, each in enumerate(columns)),
            (sa.null() if self._day is None else self._day).label(PART),
        )
        if self._day is None or only is None or "" in only:
            return query
        # Runs of days, as ranges that an index on the time column can serve.
        days, time = sorted(map(date.fromisoformat, only)), self._column(self._time or "")
        one, every = timedelta(days=1), set(days)
        runs = zip(
            (day for day in days if day - one not in every),
            (day + one for day in days if day + one not in every),
            strict=True,
        )
        return query.where(sa.or_(sa.false(), *((time >= first) & (time < after) for first, after in runs)))

    @contextmanager
    def read(self, names: Sequence[str], only: Collection[str] | None) -> Iterator[pa.RecordBatchReader]:
        """The columns as `f0`, `f1` and so on, then the part."""
        columns: list[Any] = [sa.column(name) for name in names]
        if self.postgres and find_spec("adbc_driver_postgresql"):
            with self._through_arrow(columns, only) as reader:
                yield reader
            return
        schema = pa.schema([(name, pa.string()) for name in (*(f"f{at}" for at in range(len(names))), PART)])
        with self._connection() as connection:
            result = connection.execution_options(stream_results=True).execute(self._query(columns, only))
            # As text, since a driver may give one column's values in several types. A float's text is exact.
            batches = [
                pa.record_batch(
                    [[None if value is None else str(value) for value in column] for column in zip(*rows, strict=True)],
                    schema,
                )
                for rows in result.partitions(BATCH)
            ]
        yield pa.RecordBatchReader.from_batches(schema, batches)

    @contextmanager
    def _through_arrow(self, columns: list[Any], only: Collection[str] | None) -> Iterator[pa.RecordBatchReader]:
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
                cursor.execute(text(self._query(columns, only).where(sa.false())))
                # UUIDs, enums, decimals and the like would arrive as bytes or in wrappers.
                exotic = [
                    bool(field.metadata)
                    or isinstance(field.type, pa.BaseExtensionType)
                    or pa.types.is_binary(field.type)
                    for field in cursor.fetch_arrow_table().schema
                ]
                cursor.execute(
                    text(
                        self._query(
                            [
                                sa.cast(each, sa.Text) if odd else each
                                for each, odd in zip(columns, exotic, strict=False)
                            ],
                            only,
                        )
                    )
                )
                yield cursor.fetch_record_batch()
        except adbc.Error as error:
            raise ServiceError(
                f"{self.label}: the database at {self.url.host} failed ({type(error).__name__})."
            ) from None
