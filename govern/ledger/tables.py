"""The ledger's tables. A change here needs a migration.

`events` and `blobs` are the record, and only grow. The other two are working state that no view reads.
"""

from typing import ClassVar

from sqlalchemy import Index, LargeBinary, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {str: Text, bytes: LargeBinary}


class Event(Base):
    """One entry. Its hash covers all its fields and the hash before it."""

    __tablename__ = "events"
    seq: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    at: Mapped[str]
    """When it was written, in UTC."""
    model: Mapped[str] = mapped_column(index=True)
    kind: Mapped[str] = mapped_column(index=True)
    actor: Mapped[str]
    payload: Mapped[str]
    previous: Mapped[str]
    hash: Mapped[str]
    format: Mapped[int] = mapped_column(server_default="1")
    monitor: Mapped[str] = mapped_column(server_default="")
    dated: Mapped[str] = mapped_column(server_default="")
    """When it became known. That is `at`, but for a replay of the past and for what was migrated."""


class Blob(Base):
    """A large value, under its SHA-256, by which an entry names it."""

    __tablename__ = "blobs"
    model: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)
    data: Mapped[bytes]


class OutboxEntry(Base):
    """The delivery of one queued alert to one recipient."""

    __tablename__ = "deliveries"
    __table_args__ = (Index("ix_deliveries_due", "state"),)
    id: Mapped[int] = mapped_column(primary_key=True)
    alert: Mapped[int]
    """The number of its entry."""
    model: Mapped[str]
    monitor: Mapped[str]
    channel: Mapped[str]
    recipient: Mapped[str]
    """`slack`, `webhook` or an email address."""
    state: Mapped[str]
    """due, sent or refused."""
    error: Mapped[str | None]


class Cache(Base):
    """What was last seen in a source or in MLflow. Losing it costs only time."""

    __tablename__ = "caches"
    key: Mapped[str] = mapped_column(primary_key=True)
    data: Mapped[bytes]
