"""A model's state: one pure function of its record and a moment. Every view shows this, and works nothing out."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import Literal, get_args

from cronsim import CronSim

from govern.config.values import DAYS
from govern.data.windows import to_local, to_utc
from govern.governance.findings import Finding, Waiver
from govern.governance.monitors import MonitorRecord, version_order
from govern.governance.record import ModelRecord
from govern.ledger.formats.entries import FindingKind, RuleSummary
from govern.policy.verdicts import EXIT_STATUS, Status, worst

GRACE, SLACK = timedelta(hours=1), timedelta(days=2)
StepKind = Literal[
    "settle the alias",
    "review the challenger",
    "decide on the edit",
    "stop the version",
    "serve the champion",
    "plan a repair",
    "await the repair",
    "mend the run",
    "run the monitor",
    "settle the monitor",
    "keep the log longer",
    "check the scoring",
    "restore the data",
    "await the handover",
    "await the edit",
]
STEP_FOR: dict[FindingKind, StepKind] = {
    "alias": "settle the alias",
    "edit": "decide on the edit",
    "failure": "mend the run",
    "removed": "settle the monitor",
    "mismatch": "serve the champion",
    "lost": "keep the log longer",
    "silence": "check the scoring",
    "unjudged": "restore the data",
}


@dataclass(frozen=True)
class Step:
    """Something that a person should do, or wait for."""

    kind: StepKind
    monitor: str = ""
    version: str | None = None
    finding: Finding | None = None


@dataclass(frozen=True)
class VersionState:
    """One version under one monitor."""

    version: str
    status: Status
    live: bool
    """It is the champion, or it still scores."""
    rules: list[RuleSummary]
    quarantined: bool = False
    unseen: bool = False
    """It is the champion, and the latest window has none of its rows."""
    leaving: bool = False
    """It was replaced while in breach, and the log cannot yet show that it has stopped."""


@dataclass(frozen=True)
class MonitorState:
    record: MonitorRecord
    status: Status
    versions: dict[str, VersionState]
    holds_until: datetime | None
    """In UTC. After that it is overdue. None if no run has finished."""
    overdue: bool

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def live(self) -> list[VersionState]:
        return [each for each in self.versions.values() if each.live]


@dataclass(frozen=True)
class ModelState:
    record: ModelRecord
    at: datetime
    """In UTC."""
    status: Status
    monitors: dict[str, MonitorState]
    """Those that are not retired."""
    findings: list[Finding]
    """Those that are open."""
    waivers: dict[int, Waiver]
    """Those in force, by finding."""
    steps: list[Step]

    @property
    def model(self) -> str:
        return self.record.model

    @property
    def champion(self) -> str | None:
        return self.record.champion

    @property
    def live_versions(self) -> list[str]:
        scoring = {each.version for monitor in self.monitors.values() for each in monitor.live}
        return sorted(scoring, key=version_order)

    @property
    def as_of(self) -> datetime | None:
        """The date that its latest run judged it as of."""
        return max((each.as_of for each in self.record.monitors.values() if each.as_of), default=None)

    @property
    def holds_until(self) -> datetime | None:
        """When the mere passing of time next changes the status or the advice, in UTC."""
        moments = [each.holds_until for each in self.monitors.values() if each.holds_until and not each.overdue]
        moments += [to_utc(waiver.until, self.record.zone) for waiver in self.waivers.values()]
        return min(moments, default=None)


def _version_state(monitor: MonitorRecord, version: str, champion: str | None) -> VersionState:
    judged = monitor.versions.get(version)
    if judged is None:
        return VersionState(version, "unknown", version == champion, [], unseen=True)
    unseen = version == champion and judged.presence == "absent"
    statuses: list[Status] = [rule.status for rule in judged.rules]
    if judged.quarantined or unseen:
        statuses.append("unknown")
    status = worst(statuses)
    live = version == champion or judged.presence == "scoring"
    leaving = not live and judged.presence == "leaving" and status == "breach"
    return VersionState(version, status, live, judged.rules, judged.quarantined, unseen, leaving)


def _holds_until(monitor: MonitorRecord, at: datetime) -> datetime | None:
    run = monitor.last_run
    if run is None:
        return None
    if run.replayed and at < run.started_utc:
        # On a date within a replay, no schedule was in force.
        zone = monitor.declared.zone
        return overdue_at(None, monitor.period, zone, to_utc(run.as_of, zone))
    return run.overdue_utc


def overdue_at(schedule: str | None, period: str, zone: str, ran_utc: datetime) -> datetime:
    """When two scheduled runs have been missed; or with no schedule, when a window and two days have passed."""
    window = timedelta(days=DAYS[period])
    ticks = list(islice(CronSim(schedule, to_local(ran_utc, zone)), 2)) if schedule else []
    if len(ticks) < 2:
        return ran_utc + window + SLACK
    # A schedule that hardly ever runs must not keep a model green.
    return min(to_utc(ticks[-1], zone) + GRACE, ran_utc + max(2 * window, timedelta(days=DAYS["month"])) + SLACK)


def _monitor_state(record: ModelRecord, monitor: MonitorRecord, at: datetime) -> MonitorState:
    names = sorted({*monitor.versions, *filter(None, [record.champion])}, key=version_order)
    versions = {name: _version_state(monitor, name, record.champion) for name in names}
    holds_until = _holds_until(monitor, at)
    overdue = holds_until is None or holds_until < at
    statuses = [each.status for each in versions.values() if each.live]
    statuses += [each.account.status for each in record.open_findings() if each.monitor in ("", monitor.name)]
    if overdue or any(each.leaving for each in versions.values()):
        statuses.append("unknown")
    return MonitorState(monitor, worst(statuses), versions, holds_until, overdue)


def _finding_step(record: ModelRecord, finding: Finding) -> Step | None:
    if finding.kind != "breach":
        kind = "await the edit" if finding.accepted_by else STEP_FOR[finding.kind]
    elif finding.version != record.champion:
        kind = "stop the version"
    elif finding.repair.state == "waiting":
        return None
    else:
        kind = "await the repair" if finding.repair.state == "requested" else "plan a repair"
    return Step(kind, finding.monitor, finding.version, finding)


def _monitor_steps(monitor: MonitorState, findings: list[Finding]) -> list[Step]:
    """For what no finding covers."""
    own = [each for each in findings if each.monitor == monitor.name]
    kinds = {each.kind for each in own}
    steps = []
    if monitor.overdue and not kinds & {"failure", "removed", "edit"}:
        steps.append(Step("run the monitor", monitor.name))
    for version in monitor.versions.values():
        has_finding = any(each.kind == "breach" and each.version == version.version for each in own)
        if version.live and version.status == "breach" and not has_finding:
            steps.append(Step("plan a repair", monitor.name, version.version))
        if version.live and version.quarantined and not kinds & {"unjudged", "silence"}:
            steps.append(Step("restore the data", monitor.name, version.version))
        if version.leaving:
            steps.append(Step("await the handover", monitor.name, version.version))
    return steps


def exit_status(states: Iterable[ModelState]) -> int:
    """That of the worst. A retired model has no say."""
    watched = [each.status for each in states if not each.record.retired]
    return EXIT_STATUS[worst(watched)] if watched else 0


def model_state(record: ModelRecord, at: datetime) -> ModelState:
    """The status is the worst over the monitors, over every version that still scores, and over the open findings."""
    monitors = {each.name: _monitor_state(record, each, at) for each in record.active}
    findings = record.open_findings()
    waivers = {}
    steps = []
    if record.waiting:
        steps.append(Step("review the challenger", record.waiting.monitor, record.waiting.version))
    for finding in findings:
        if waiver := finding.waiver(record.local(at, finding.monitor)):
            waivers[finding.id] = waiver
        elif step := _finding_step(record, finding):
            steps.append(step)
    for monitor in monitors.values():
        steps += _monitor_steps(monitor, findings)
    steps.sort(key=lambda step: get_args(StepKind).index(step.kind))
    return ModelState(record, at, worst(each.status for each in monitors.values()), monitors, findings, waivers, steps)
