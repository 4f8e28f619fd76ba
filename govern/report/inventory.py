"""All governed models at a glance."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

from govern.config.values import DAYS
from govern.data.windows import to_local
from govern.ledger.book import Book
from govern.ledger.tables import Finding, MonitorState
from govern.policy.verdicts import ORDER, Status, worst


@dataclass(frozen=True)
class Line:
    state: MonitorState
    status: Status
    silent: str | None
    findings: list[Finding]
    waiting: str | None


def overdue(state: MonitorState, now: datetime) -> bool:
    """Two scheduled runs are missed; or with no schedule, a window and two days have passed."""
    if state.ran_at is None:
        return True
    if not state.about.get("schedule"):
        return now - state.ran_at > timedelta(days=DAYS[state.about["task"]["window"]] + 2)
    from cronsim import CronSim

    due = list(islice(CronSim(state.about["schedule"], to_local(state.ran_at, state.zone)), 2))
    return len(due) == 2 and due[-1] + timedelta(hours=1) < to_local(now, state.zone)


def silence(state: MonitorState, findings: list[Finding], now: datetime) -> str | None:
    if overdue(state, now):
        return f"no run since {state.ran_at:%Y-%m-%d}" if state.ran_at else "no run has finished"
    kinds = {each.kind for each in findings}
    return "its last run failed" if "failure" in kinds else "predictions have stopped" if "silence" in kinds else None


def inventory(book: Book, readable: Callable[[str], bool], now: datetime) -> list[Line]:
    """Those that need someone come first. It reads no window, so its cost does not grow with history."""
    findings = defaultdict(list)
    for finding in book.findings(state="open"):
        findings[finding.monitor].append(finding)
    waiting = {each.model: each.version for each in book.versions(state="waiting")}
    lines = [
        # A monitor that no longer runs is not passing, whatever it last said.
        Line(
            state,
            worst([state.status, "unknown"]) if overdue(state, now) else state.status,
            silence(state, findings[state.key], now),
            findings[state.key],
            waiting.get(state.model),
        )
        for state in book.monitors()
        if readable(state.model)
    ]
    return sorted(
        lines,
        key=lambda line: (
            not line.waiting,
            not line.silent,
            -ORDER.index(line.status),
            str(line.state.about.get("tier") or "~"),
        ),
    )
