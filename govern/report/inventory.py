"""All governed models at a glance."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from govern.governance.record import ModelRecord, fold
from govern.governance.state import ModelState, model_state
from govern.ledger.formats import entries as e
from govern.ledger.session import Entry, LedgerSession
from govern.policy.verdicts import ORDER
from govern.report import wording

DETAIL = (e.WindowMeasured, e.WindowKept, e.WindowJudged, e.AlertQueued)
"""No status or advice depends on these, and they are most of the ledger."""
SILENT = {"failure": "its last run failed", "silence": "predictions have stopped", "removed": "it has left govern.yaml"}


@dataclass(frozen=True)
class Line:
    state: ModelState

    @property
    def silent(self) -> str | None:
        """Why nobody is watching it."""
        kinds = {finding.kind for finding in self.state.findings}
        reasons = [text for kind, text in SILENT.items() if kind in kinds]
        reasons += [wording.overdue_text(self.state, each) for each in self.state.monitors.values() if each.overdue]
        return reasons[0] if reasons else None

    @property
    def last_run(self) -> datetime | None:
        runs = [each.last_run for each in self.state.record.monitors.values() if each.last_run]
        return max((run.started_utc for run in runs), default=None)

    @property
    def declared(self) -> e.MonitorDeclared:
        record = self.state.record
        return next(iter(record.active or record.monitors.values())).declared

    @property
    def urgency(self) -> tuple[bool, bool, bool, int, str]:
        record = self.state.record
        tier = self.declared.tier or "~"
        return record.retired, not record.waiting, not self.silent, -ORDER.index(self.state.status), tier


def inventory(session: LedgerSession, readable: Callable[[str], bool], now: datetime) -> list[Line]:
    """One line for each model. Those that need someone come first."""
    by_model: dict[str, list[Entry]] = defaultdict(list)
    for entry in session.entries_without(DETAIL):
        by_model[entry.model].append(entry)
    records = [
        fold(ModelRecord(model), entries) for model, entries in sorted(by_model.items()) if model and readable(model)
    ]
    return sorted((Line(model_state(each, now)) for each in records if each.monitors), key=lambda line: line.urgency)
