"""The ledger's tables. A change here needs a migration. Times are naive: `at` in UTC, the rest in the monitor's
zone."""

from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar

from sqlalchemy import JSON, ForeignKey, Index, LargeBinary, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from govern.data.windows import Window
from govern.ledger.packing import unpack
from govern.policy.verdicts import Status, Verdict


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {
        str: Text,
        Status: Text,
        bytes: LargeBinary,
        dict[str, Any]: JSON,
        list[dict[str, Any]]: JSON,
    }


class Event(Base):
    """Append-only. Each hash covers the event and the hash before it."""

    __tablename__ = "events"
    seq: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    at: Mapped[str]
    model: Mapped[str] = mapped_column(index=True)
    kind: Mapped[str]
    actor: Mapped[str]
    payload: Mapped[str]
    previous: Mapped[str]
    hash: Mapped[str]


class MonitorState(Base):
    """A monitor as its last run left it, so that reviewing needs no project folder."""

    __tablename__ = "monitors"
    key: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(index=True)
    name: Mapped[str]
    status: Mapped[Status]
    version: Mapped[str | None]
    as_of: Mapped[datetime | None]
    ran_at: Mapped[datetime | None]
    policy_hash: Mapped[str | None]
    policy: Mapped[dict[str, Any]]
    about: Mapped[dict[str, Any]]
    """The monitor's settings, without its sources."""
    standing: Mapped[bytes | None]
    """The verdicts on which the status rests."""
    pulled: Mapped[bytes | None] = mapped_column(deferred=True)
    """What the sources held when last read."""

    @property
    def zone(self) -> str:
        return str(self.about.get("task", {}).get("timezone", "UTC"))


class Measured(Base):
    """One version's rows in one window, as they were once measured."""

    __tablename__ = "measured"
    __table_args__ = (UniqueConstraint("monitor", "fingerprint", "version"),)
    id: Mapped[int] = mapped_column(primary_key=True)
    monitor: Mapped[str]
    start: Mapped[datetime]
    end: Mapped[datetime]
    version: Mapped[str]
    fingerprint: Mapped[str]
    final: Mapped[bool]
    quarantined: Mapped[bool]
    rows: Mapped[int]
    eligible: Mapped[int]
    """Rows in the population that has outcomes."""
    outcomes: Mapped[int]
    bias: Mapped[str | None]
    """Why the rows with outcomes do not stand for all the rows."""
    checks: Mapped[list[dict[str, Any]]]
    headline: Mapped[dict[str, Any]]
    """Value, low and high of the overall figures that are charted over time."""
    figures: Mapped[bytes] = mapped_column(deferred=True)
    evidence: Mapped[bytes | None] = mapped_column(deferred=True)

    @property
    def window(self) -> Window:
        return Window(self.start, self.end)


class Revision(Base):
    """The verdicts on a measured window. A change of data or policy adds a revision and keeps the old one."""

    __tablename__ = "windows"
    __table_args__ = (Index("ix_windows_monitor", "monitor", "current"),)
    id: Mapped[int] = mapped_column(primary_key=True)
    monitor: Mapped[str]
    measured_id: Mapped[int] = mapped_column(ForeignKey("measured.id"))
    revision: Mapped[int]
    current: Mapped[bool]
    as_of: Mapped[datetime]
    status: Mapped[Status]
    policy_hash: Mapped[str]
    judged: Mapped[bytes]
    actions: Mapped[list[dict[str, Any]]]
    run_id: Mapped[str | None]
    """Its MLflow run; null until that is complete."""
    measured: Mapped[Measured] = relationship(lazy="joined")

    @property
    def window(self) -> Window:
        return self.measured.window

    @property
    def final(self) -> bool:
        return self.measured.final

    @property
    def quarantined(self) -> bool:
        return self.measured.quarantined

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return unpack(self.judged, list[Verdict])


class Finding(Base):
    __tablename__ = "findings"
    id: Mapped[int] = mapped_column(primary_key=True)
    monitor: Mapped[str] = mapped_column(index=True)
    model: Mapped[str]
    version: Mapped[str | None]
    kind: Mapped[str]
    """breach, unjudged, silence, alias or failure."""
    title: Mapped[str]
    """For the first two, the rule's name."""
    state: Mapped[str] = mapped_column(index=True)
    """open, closed or superseded."""
    since: Mapped[datetime]
    opened: Mapped[datetime]
    ended: Mapped[datetime | None]
    text: Mapped[str]
    told: Mapped[datetime | None]
    told_about: Mapped[dict[str, Any]]
    """How far beyond the limit each group was when people were last told."""
    acknowledged_by: Mapped[str | None]
    diagnosis: Mapped[dict[str, Any]]
    repair: Mapped[dict[str, Any]]
    """Its repair's state (due, blocked, done), the time and outcome of the last attempt, and its challenger."""


class Waiver(Base):
    __tablename__ = "waivers"
    id: Mapped[int] = mapped_column(primary_key=True)
    finding_id: Mapped[int] = mapped_column(ForeignKey("findings.id"), index=True)
    until: Mapped[datetime]
    actor: Mapped[str]
    reason: Mapped[str]


class ModelVersion(Base):
    """What belongs to a version. The first one has a row only for what govern shows of it."""

    __tablename__ = "versions"
    model: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[str] = mapped_column(primary_key=True)
    monitor: Mapped[str]
    state: Mapped[str]
    """live (govern did not build it), or a challenger's: waiting, rejected, superseded or promoted."""
    threshold: Mapped[float | None]
    submitted_by: Mapped[str | None]
    lineage: Mapped[dict[str, Any]]
    gate: Mapped[dict[str, Any]]
    profile: Mapped[bytes | None] = mapped_column(deferred=True)
    report_run: Mapped[str | None]
    trend_run: Mapped[str | None]
    """The MLflow runs that hold its report as a challenger, and its main figures over time."""
    reported: Mapped[str | None]
    described: Mapped[str | None]
    """Digests of what its report and its description in MLflow last said."""


class Reign(Base):
    """The timeline of champions."""

    __tablename__ = "champions"
    id: Mapped[int] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(index=True)
    version: Mapped[str]
    at: Mapped[datetime]
    how: Mapped[str]
    """found (at the first run), approved, rolled back, or unapproved (the alias was moved by hand)."""
    actor: Mapped[str]
    reason: Mapped[str]
    applied: Mapped[bool]
    """Whether the alias has been moved."""


class Notice(Base):
    """The outbox: one piece of news for one recipient."""

    __tablename__ = "outbox"
    __table_args__ = (Index("ix_outbox_monitor", "monitor", "state"),)
    id: Mapped[int] = mapped_column(primary_key=True)
    monitor: Mapped[str]
    channel: Mapped[str]
    recipient: Mapped[str]
    """`slack`, `webhook` or an email address."""
    news: Mapped[dict[str, Any]]
    state: Mapped[str]
    """due, sent or refused."""
    at: Mapped[datetime]
    error: Mapped[str | None]
