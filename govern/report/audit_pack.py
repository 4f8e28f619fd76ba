"""The pack for an auditor: one model over one period. It presents evidence, and claims no legal compliance."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from govern.data.subgroups import describe
from govern.governance.findings import Finding
from govern.governance.monitors import MonitorRecord, Revision
from govern.governance.state import ModelState
from govern.ledger.formats import blobs
from govern.ledger.session import LedgerSession
from govern.ledger.tables import Event
from govern.metrics.disclosure import hidden_groups, large_enough
from govern.policy.disclosure import visible
from govern.policy.schema import Policy
from govern.report.exports import write_csv
from govern.report.history import DECISION, champion_rows, decision_rows
from govern.report.pages import render
from govern.report.summary import VersionSummary

FINDING = (
    "id",
    "kind",
    "title",
    "version",
    "state",
    "since",
    "opened",
    "ended",
    "text",
    "acknowledged_by",
    "monitor",
    "why_ended",
)
WAIVER = ("finding", "until", "actor", "reason", "ended_early")


@dataclass(frozen=True)
class Period:
    start: datetime = datetime.min
    end: datetime = datetime.max
    """The first moment after it."""

    def touches(self, start: datetime, end: datetime | None) -> bool:
        return start < self.end and (end is None or end > self.start)


@dataclass(frozen=True)
class MonitorPart:
    """One monitor's part of the pack."""

    monitor: MonitorRecord
    revisions: list[Revision]
    """Every one in the period."""
    current: list[Revision]

    @classmethod
    def of(cls, monitor: MonitorRecord, period: Period) -> "MonitorPart":
        revisions = [each for each in monitor.revisions.values() if period.touches(each.window.start, each.window.end)]
        revisions.sort(key=lambda each: each.window)
        current = {each.seq for window in monitor.windows.values() for each in window.current}
        return cls(monitor, revisions, [each for each in revisions if each.seq in current])

    @property
    def policies(self) -> list[tuple[str, datetime, Policy]]:
        """Those that the period was judged under: the hash, when it was adopted, and the policy."""
        assert self.monitor.terms
        used = {each.judged.policy for each in self.revisions} or {self.monitor.terms.policy_hash}
        adopted = {name: entry for name, entry in self.monitor.policies.items() if name in used}
        return [(name, entry.dated, self.monitor.policy_named(name)) for name, entry in adopted.items()]

    def _about(self, revision: Revision, current: bool) -> dict[str, Any]:
        return {
            "window": revision.window.key,
            "version": revision.version,
            "revision": revision.judged.revision,
            "current": current,
            "final": revision.final,
        }

    def results(self, session: LedgerSession, model: str) -> Iterator[dict[str, Any]]:
        for revision in self.current:
            about, figures = self._about(revision, True), session.get(model, blobs.FIGURES, revision.part.figures)
            for figure in large_enough(figures, self.monitor.declared.smallest_group):
                yield about | figure.to_row() | {"monitor": self.monitor.name}

    def verdicts(self, session: LedgerSession, model: str) -> Iterator[dict[str, Any]]:
        current = {each.seq for each in self.current}
        for revision in self.revisions:
            about = self._about(revision, revision.seq in current)
            verdicts = session.get(model, blobs.VERDICTS, revision.judged.verdicts)
            sizes = session.get(model, blobs.figures_of(("rows", "prevalence")), revision.part.figures)
            smallest = self.monitor.declared.smallest_group
            for verdict in visible(verdicts, smallest, hidden_groups(sizes, smallest)):
                where = {"subgroup": describe(verdict.subgroup), "policy": revision.judged.policy}
                yield about | verdict.to_dict() | where | {"monitor": self.monitor.name}


def _decisions(
    state: ModelState, period: Period, findings: list[Finding], champions: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Those made in the period, and those about its findings and its versions whenever they were made."""
    numbers = {each.id for each in findings}
    versions = {each["version"] for each in champions}
    versions |= {each.version for each in state.record.challengers.values() if numbers & set(each.built.findings)}
    rows = []
    for row in decision_rows(state.record):
        moment = datetime.fromisoformat(row["at"].removesuffix("Z"))
        restates = row["decision"] == "history restated"
        if restates or row["finding"] in numbers or row["version"] in versions or period.start <= moment < period.end:
            rows.append(row)
    return rows


def write_pack(session: LedgerSession, state: ModelState, period: Period, problems: list[str], folder: Path) -> None:
    """`problems` are what is wrong with the ledger."""
    record, model = state.record, state.model
    parts = [MonitorPart.of(monitor, period) for monitor in record.monitors.values() if monitor.terms]
    # A finding belongs to the period of the harm, though it opens only when the outcomes are final.
    findings = [each for each in record.findings.values() if period.touches(min(each.since, each.opened), each.ended)]
    champions = [each for each in champion_rows(record) if period.touches(each["from"] or datetime.min, each["until"])]
    decisions = _decisions(state, period, findings, champions)
    waivers = [{"finding": finding.id} | vars(waiver) for finding in findings for waiver in finding.waivers]
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(folder / "results.csv", (row for part in parts for row in part.results(session, model)))
    write_csv(folder / "verdicts.csv", (row for part in parts for row in part.verdicts(session, model)))
    write_csv(folder / "findings.csv", ({name: getattr(each, name) for name in FINDING} for each in findings), FINDING)
    write_csv(folder / "waivers.csv", waivers, WAIVER)
    write_csv(folder / "approvals.csv", decisions, DECISION)
    write_csv(folder / "champions.csv", champions)
    with (folder / "events.jsonl").open("w", encoding="utf-8") as file:
        for event in session.events(model):
            print(
                json.dumps({column.name: getattr(event, column.name) for column in Event.__table__.columns}), file=file
            )
    page = render(
        "audit.html",
        state=state,
        champion=VersionSummary(session, state, record.champion or ""),
        parts=parts,
        problems=problems,
        findings=findings,
        champions=champions,
        decisions=decisions,
    )
    (folder / "index.html").write_text(page, encoding="utf-8")
    sums = (f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in sorted(folder.iterdir()))
    (folder / "SHA256SUMS").write_text("".join(sums))
