"""Read a model's record, and add to it."""

from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from govern.clock import Clock
from govern.config.project import Project
from govern.governance.findings import Finding
from govern.governance.record import ModelRecord, fold
from govern.integrations.registry import Registry
from govern.ledger.formats import entries as e
from govern.ledger.formats.blobs import Codec
from govern.ledger.session import SYSTEM, Entry, LedgerSession
from govern.ledger.store import Ledger

Value = TypeVar("Value")


def read_record(session: LedgerSession, model: str) -> ModelRecord:
    return fold(ModelRecord(model), session.entries(model))


class Recorder:
    """Adds a model's entries within one transaction, and keeps `record` in step with them."""

    def __init__(self, session: LedgerSession, record: ModelRecord, clock: Clock | None = None) -> None:
        self.session = session
        entries = session.entries(record.model)
        self.record = fold(record, entries[bisect(entries, record.last, key=lambda entry: entry.seq) :])
        self._clock = clock

    @property
    def _dated(self) -> datetime | None:
        """A replay's entries bear its date. Once a model has run live its past is closed, and they bear today's."""
        if self._clock and self._clock.replays and not self.record.has_run_live:
            return max(self._clock.as_of_utc, self.record.replayed_to or datetime.min)
        return None

    def add(self, payload: e.Payload, monitor: str = "", actor: str = SYSTEM) -> Entry:
        entry = self.session.append(self.record.model, payload, monitor, actor, self._dated)
        self.record = fold(self.record, [entry])
        return entry

    def put(self, codec: Codec[Value], value: Value) -> str:
        return self.session.put(self.record.model, codec.encode(value))

    def open_finding(
        self,
        monitor: str,
        kind: e.FindingKind,
        account: e.Account,
        as_of: datetime,
        version: str | None = None,
        subject: str = "",
        since: datetime | None = None,
    ) -> Finding:
        """Open it, or bring the open one up to date. One that ended only because nobody was watching reopens."""
        same = [
            each
            for each in self.record.findings.values()
            if (each.monitor, each.kind, each.version, each.subject) == (monitor, kind, version, subject)
        ]
        if same and kind == "breach" and same[-1].state in ("superseded", "retired"):
            self.add(e.FindingReopened(same[-1].id), monitor)
        elif not same or not same[-1].is_open:
            last = self.session.latest(e.FindingOpened)
            number = last.finding + 1 if last else 1
            self.add(e.FindingOpened(number, kind, version, subject, account, since or as_of, as_of), monitor)
            return self.record.findings[number]
        if same[-1].account != account:
            self.add(e.FindingUpdated(same[-1].id, account), monitor)
        return self.record.findings[same[-1].id]

    def end_finding(self, finding: Finding, state: e.Ending, why: str, as_of: datetime) -> None:
        """A challenger that was built only for findings that are now over stops waiting."""
        self.add(e.FindingEnded(finding.id, state, why, as_of), finding.monitor)
        waiting = self.record.waiting
        if not waiting or finding.id not in waiting.built.findings:
            return
        endings = {self.record.findings[number].state for number in waiting.built.findings}
        if endings == {"closed"}:
            reason = "The champion has recovered, so it is no longer needed."
        elif endings <= {"closed", "edited", "retired"}:
            reason = "The findings that it was built for have ended."
        else:
            return
        self.add(e.ChallengerEnded(waiting.version, "superseded", reason))


@dataclass(frozen=True)
class Services:
    """The ledger and MLflow: all that reviewing and deciding need."""

    ledger: Ledger
    registry: Registry

    @classmethod
    def of(cls, project: Project) -> "Services":
        return cls(Ledger(project.ledger_url), Registry(project.mlflow_uri, project.settings.mlflow_ui))

    def record(self, model: str) -> ModelRecord:
        with self.ledger.read() as session:
            return read_record(session, model)

    @contextmanager
    def recording(
        self, model: str, clock: Clock | None = None, record: ModelRecord | None = None
    ) -> Iterator[Recorder]:
        """A `record` that was read earlier saves reading it again, and is brought up to date."""
        with self.ledger.write() as session:
            yield Recorder(session, record or ModelRecord(model), clock)
