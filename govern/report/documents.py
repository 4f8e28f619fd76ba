"""A model's state, as the JSON that `--json` prints."""

from collections import defaultdict
from datetime import datetime
from typing import Any

import msgspec

from govern.governance.findings import Finding
from govern.governance.monitors import MonitorRecord, Revision
from govern.governance.record import ModelRecord
from govern.governance.state import ModelState
from govern.ledger.formats import blobs
from govern.ledger.formats.entries import RepairAttempted
from govern.ledger.session import LedgerSession
from govern.report import wording

Document = dict[str, Any]


def _day(moment: datetime | None) -> str | None:
    return f"{moment:%Y-%m-%d}" if moment else None


def _actions(record: ModelRecord, monitor: MonitorRecord) -> dict[tuple[datetime, str], list[Document]]:
    """By the start and version of the window that called for each."""
    actions = defaultdict(list)
    for entry in record.attempts:
        attempt = entry.payload
        if entry.monitor == monitor.name and isinstance(attempt, RepairAttempted) and attempt.window:
            revision = monitor.revisions[attempt.window]
            action = {name: getattr(attempt, name) for name in ("action", "result", "version", "reason", "cause")}
            rules = [record.findings[number].title for number in attempt.findings]
            actions[revision.window.start, revision.version].append(
                action | {"rules": rules, "as_of": _day(attempt.as_of)}
            )
    return actions


def _window(session: LedgerSession, model: str, monitor: MonitorRecord, revision: Revision) -> Document:
    part, judged = revision.part, revision.judged
    return {
        "start": revision.window.key,
        "end": revision.window.written(revision.window.end),
        "version": revision.version,
        "revision": judged.revision,
        "status": revision.status,
        "rows": part.rows,
        "outcomes": part.outcomes,
        "final": revision.final,
        "quarantined": revision.quarantined,
        "set_aside": revision.measured.set_aside,
        "threshold": part.threshold,
        "kept": monitor.windows[revision.window].kept,
        "checks": msgspec.to_builtins(session.get(model, blobs.SUMMARY, part.summary).checks),
        "measurements": [each.to_dict() for each in session.get(model, blobs.FIGURES, part.figures)],
        "verdicts": [
            each.to_dict() | {"policy": judged.policy} for each in session.get(model, blobs.VERDICTS, judged.verdicts)
        ],
    }


def _finding(record: ModelRecord, finding: Finding) -> Document:
    diagnosis = finding.account.diagnosis
    return {
        **{name: getattr(finding, name) for name in ("id", "kind", "title", "state", "version", "text")},
        **{name: _day(getattr(finding, name)) for name in ("since", "opened", "ended")},
        "why_ended": finding.why_ended,
        "acknowledged_by": finding.acknowledged_by,
        "waived_until": _day(finding.waivers[-1].until) if finding.waivers else None,
        "diagnosis": msgspec.to_builtins(diagnosis) if diagnosis else {},
        "repair": wording.repair_text(record, finding),
    }


def model_document(state: ModelState) -> Document:
    versions = [version for monitor in state.monitors.values() for version in monitor.live]
    return {
        "name": state.model,
        "status": state.status,
        "summary": wording.headline(state),
        "advice": wording.advice(state),
        "champion": state.champion,
        "live_versions": state.live_versions,
        "waiting": state.record.waiting.version if state.record.waiting else None,
        "monitors": list(state.monitors),
        "groups_not_judged": max((rule.groups_not_judged for each in versions for rule in each.rules), default=0),
        "holds_until": f"{state.holds_until:%Y-%m-%dT%H:%M}Z" if state.holds_until else None,
        "retired": state.record.retired,
    }


def monitor_document(state: ModelState, name: str, session: LedgerSession | None = None) -> Document:
    """With a `session` to read them from, it has the windows too."""
    record = state.record
    monitor, watched = record.monitors.get(name), state.monitors.get(name)
    document = {
        "name": name,
        "model": state.model,
        "status": watched.status if watched else "unknown",
        "model_status": state.status,
        "retired": monitor is not None and watched is None,
        "champion": state.champion,
        "as_of": _day(monitor.as_of) if monitor else None,
        "findings": [_finding(record, each) for each in record.findings.values() if each.monitor in ("", name)],
        "challengers": [
            {"version": each.version, "state": each.state, "method": each.built.method, "gate": each.built.gate}
            for each in record.challengers.values()
        ],
    }
    if session is None:
        return document
    windows = []
    if monitor:
        actions = _actions(record, monitor)
        for each in monitor.current():
            windows.append(
                _window(session, state.model, monitor, each) | {"actions": actions[each.window.start, each.version]}
            )
    return document | {"windows": windows}
