"""Open a ledger, bring its schema up to date, and hand out transactions and locks."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.orm import Session

from govern.config.urls import database_url
from govern.errors import InputError, ServiceError
from govern.ledger.session import Entry, LedgerSession

MIGRATIONS = Path(__file__).with_name("migrations")


def _number(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)


class Ledger:
    """Nothing is created until the first write, so a run that is refused leaves no trace."""

    def __init__(self, url: str, durable: bool = True) -> None:
        self.durable = durable
        self._known: dict[str, tuple[Entry, ...]] = {}
        self.url = database_url(url, "`ledger`")
        if self.url.get_backend_name() not in ("sqlite", "postgresql"):
            raise InputError("`ledger` must be SQLite or PostgreSQL.")
        self.file = Path(self.url.database or "") if self.url.get_backend_name() == "sqlite" else None

    @property
    def exists(self) -> bool:
        return self.file is None or self.file.exists()

    @cached_property
    def engine(self) -> sa.Engine:
        if self.file is None:
            try:
                engine = sa.create_engine(
                    self.url, pool_pre_ping=True, hide_parameters=True, connect_args={"connect_timeout": 10}
                )
            except ImportError:
                raise InputError(
                    "A PostgreSQL ledger needs a driver: install govern with the `postgres` extra."
                ) from None
        else:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            engine = _sqlite(self.url, self.durable)
        self._migrate(engine)
        return engine

    @cached_property
    def _blank(self) -> sa.Engine:
        from govern.ledger.tables import Base

        engine = sa.create_engine("sqlite://", poolclass=sa.StaticPool, connect_args={"check_same_thread": False})
        Base.metadata.create_all(engine)
        return engine

    def _migrate(self, engine: sa.Engine) -> None:
        known = sorted(file.name.split("_")[0] for file in MIGRATIONS.glob("versions/[0-9]*.py"))
        with engine.connect() as connection:
            stamped = sa.inspect(connection).has_table("govern_version")
            current = connection.scalar(sa.text("SELECT version_num FROM govern_version")) if stamped else None
        if current == known[-1]:
            return
        if current and current not in known:
            raise InputError(f"The ledger has format {current}, from a newer govern. Upgrade govern to open it.")
        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        with engine.begin() as connection:
            self._exclude_writers(connection)
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def _exclude_writers(self, connection: sa.Connection) -> None:
        """Writers take turns, so that the chain never forks and a decision sees no stale state."""
        connection.exec_driver_sql(
            "BEGIN IMMEDIATE" if self.file else f"SELECT pg_advisory_xact_lock({_number('write')})"
        )

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            if isinstance(error, sa.exc.IntegrityError | sa.exc.ProgrammingError):
                raise
            where = self.file or f"{self.url.host}:{self.url.port or 5432}"
            raise ServiceError(f"The ledger at {where} failed: {str(error.orig).splitlines()[0]}") from None

    @contextmanager
    def read(self) -> Iterator[LedgerSession]:
        with self._failures(), Session(self.engine if self.exists else self._blank, autoflush=False) as session:
            yield LedgerSession(session, self._known)

    @contextmanager
    def write(self) -> Iterator[LedgerSession]:
        with self._failures(), Session(self.engine, expire_on_commit=False) as session, session.begin():
            self._exclude_writers(session.connection())
            yield LedgerSession(session, self._known)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Wait for `name`. The operating system or the database frees it when its holder dies."""
        number = _number(f"lock {name}")
        if self.file:
            folder = self.file.with_name(f"{self.file.name}.locks")
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / f"{abs(number):x}"):
                yield
            return
        with self._failures():
            connection = self.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        try:
            with self._failures():
                connection.exec_driver_sql(f"SELECT pg_advisory_lock({number})")
            yield
        finally:
            connection.invalidate()  # ending the session frees the lock, even if the server has gone


def _sqlite(url: sa.URL, durable: bool) -> sa.Engine:
    engine = sa.create_engine(url, hide_parameters=True, poolclass=sa.NullPool, connect_args={"timeout": 600})

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: Any, record: Any) -> None:
        connection.isolation_level = None  # transactions are begun by hand, to take the write lock at once
        if not durable:
            connection.execute("PRAGMA synchronous = OFF")

    return engine
