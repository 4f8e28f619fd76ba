"""The questions and entries of one transaction."""

import json
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import Select, func, select, update
from sqlalchemy.orm import Session

from govern.data.windows import now
from govern.ledger import chain
from govern.ledger.tables import (
    Base,
    Event,
    Finding,
    Measured,
    ModelVersion,
    MonitorState,
    Notice,
    Reign,
    Revision,
    Waiver,
)

Row = TypeVar("Row", bound=Base)
SYSTEM = "govern"


def _having(query: Select[Any], table: type[Base], **equal: Any) -> Select[Any]:
    return query.where(*(getattr(table, name) == value for name, value in equal.items() if value is not None))


class Book:
    def __init__(self, session: Session) -> None:
        self._session = session

    def add(self, row: Row) -> Row:
        self._session.add(row)
        self._session.flush()
        return row

    def _all(self, table: type[Row], *order: Any, **equal: Any) -> list[Row]:
        return list(self._session.scalars(_having(select(table), table, **equal).order_by(*order)))

    def record(self, model: str, kind: str, actor: str = SYSTEM, **payload: Any) -> Event:
        head = self.head()
        event = Event(
            seq=head.seq + 1 if head else 1,
            at=now().isoformat(timespec="seconds") + "Z",
            model=model,
            kind=kind,
            actor=actor,
            payload=json.dumps(payload, sort_keys=True, default=str),
            previous=head.hash if head else chain.GENESIS,
        )
        event.hash = chain.digest(event)
        return self.add(event)

    def head(self) -> Event | None:
        return self._session.scalar(select(Event).order_by(Event.seq.desc()).limit(1))

    def event(self, seq: int) -> Event | None:
        return self._session.get(Event, seq)

    def has_events_after(self, model: str, seq: int) -> bool:
        return self._session.scalar(select(Event.seq).where(Event.model == model, Event.seq > seq).limit(1)) is not None

    def events(self, model: str | None = None, kind: str | None = None) -> Iterable[Event]:
        query = _having(select(Event), Event, model=model, kind=kind).order_by(Event.seq)
        return self._session.scalars(query.execution_options(yield_per=1000))

    def monitor(self, key: str) -> MonitorState | None:
        return self._session.get(MonitorState, key)

    def monitors(self, model: str | None = None) -> list[MonitorState]:
        return self._all(MonitorState, MonitorState.key, model=model)

    def measured(self, monitor: str, fingerprints: Collection[str]) -> list[Measured]:
        query = select(Measured).where(Measured.monitor == monitor, Measured.fingerprint.in_(fingerprints))
        return list(self._session.scalars(query.order_by(Measured.start, Measured.version)))

    def first_window(self, monitor: str, version: str) -> Measured:
        return self._session.scalars(
            select(Measured).filter_by(monitor=monitor, version=version).order_by(Measured.start, Measured.id).limit(1)
        ).one()

    def blobs(self, measured: Measured) -> tuple[bytes, bytes | None]:
        """Its figures and its evidence. They are large, so they are fetched when needed and not kept."""
        query = select(Measured.figures, Measured.evidence).where(Measured.id == measured.id)
        figures, evidence = self._session.execute(query).one()
        return figures, evidence

    def windows(self, monitor: str, *, current: bool | None = True) -> list[Revision]:
        """Oldest first."""
        found = self._all(Revision, Revision.id, monitor=monitor, current=current)
        return sorted(
            found,
            key=lambda revision: (revision.measured.start, len(revision.measured.version), revision.measured.version),
        )

    def revision(self, id: int) -> Revision:
        return self._session.get_one(Revision, id)

    def unpublished(self, monitor: str) -> list[Revision]:
        return list(
            self._session.scalars(
                select(Revision).where(Revision.monitor == monitor, Revision.run_id.is_(None)).order_by(Revision.id)
            )
        )

    def findings(
        self, *, monitor: str | None = None, model: str | None = None, state: str | None = None
    ) -> list[Finding]:
        return self._all(Finding, Finding.id, monitor=monitor, model=model, state=state)

    def finding(self, id: int) -> Finding | None:
        return self._session.get(Finding, id)

    def waivers(self, findings: Collection[Finding]) -> list[Waiver]:
        query = select(Waiver).where(Waiver.finding_id.in_([finding.id for finding in findings]))
        return list(self._session.scalars(query.order_by(Waiver.id)))

    def waiver(self, finding: Finding, on: datetime) -> Waiver | None:
        """The latest one, if it is still in force."""
        return next((waiver for waiver in self.waivers([finding])[-1:] if on < waiver.until), None)

    def version(self, model: str, version: str) -> ModelVersion | None:
        return self._session.get(ModelVersion, (model, version))

    def amend_version(self, model: str, version: str, **values: Any) -> None:
        self._session.execute(update(ModelVersion).filter_by(model=model, version=version).values(**values))

    def versions(self, model: str | None = None, state: str | None = None) -> list[ModelVersion]:
        return self._all(
            ModelVersion, func.length(ModelVersion.version), ModelVersion.version, model=model, state=state
        )

    def reigns(self, model: str) -> list[Reign]:
        return self._all(Reign, Reign.id, model=model)

    def erase_evidence(self, monitor: str, before: datetime) -> int:
        """The score histograms of windows that ended by then. Figures and verdicts stay."""
        old = update(Measured).where(
            Measured.monitor == monitor, Measured.end <= before, Measured.evidence.is_not(None)
        )
        return self._session.connection().execute(old.values(evidence=None)).rowcount

    def mark(self, notices: Collection[int], state: str, error: str | None) -> None:
        self._session.execute(update(Notice).where(Notice.id.in_(notices)).values(state=state, error=error))

    def notices(self, monitor: str, state: str | None = "due") -> list[Notice]:
        return self._all(Notice, Notice.id, monitor=monitor, state=state)
