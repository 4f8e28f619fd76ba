"""Where each version stands under a monitor now, and whether it still scores."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from govern.clock import Clock
from govern.config.project import Monitor
from govern.data.windows import Window, to_local
from govern.governance.monitors import MonitorRecord, Revision
from govern.governance.record import ModelRecord
from govern.ledger.formats import entries as e
from govern.ledger.session import LedgerSession
from govern.pipeline.judge.evidence import JudgedWindow
from govern.pipeline.log_reader import Newest
from govern.pipeline.settings import MonitorSettings
from govern.policy.rule_state import RuleState, rule_state, staleness_state

DAY, WEEK = timedelta(days=1), timedelta(days=7)


@dataclass(frozen=True)
class Standing:
    version: str
    presence: e.Presence
    windows: list[Revision]
    rules: list[RuleState]

    def entry(self, policy: str) -> e.VersionJudged:
        quarantined = bool(self.windows) and self.windows[-1].quarantined
        return e.VersionJudged(self.version, policy, self.presence, quarantined, [summary(each) for each in self.rules])


def summary(state: RuleState) -> e.RuleSummary:
    verdicts = state.verdicts
    return e.RuleSummary(
        rule=state.rule,
        status=state.status,
        revision=state.revision,
        estimated=any(each.estimated for each in verdicts),
        reason=verdicts[0].reason if state.revision is None else None,
        days=verdicts[0].value if state.revision is None else None,
        groups_not_judged=len({each.subgroup for each in verdicts if each.subgroup and each.lacks_evidence}),
    )


def presences(record: ModelRecord, monitor: MonitorRecord, as_of: datetime) -> dict[str, e.Presence]:
    """Of the versions in the latest valid window or week, and in quarantined windows since: bad data stops nobody
    scoring, and neither does a weekend."""
    series = monitor.series()
    since = max((each.window.end for each in series if each.valid), default=datetime.min + WEEK) - WEEK
    recent = [
        part for each in reversed(series) if each.window.end > since for part in each.measured.versions if part.rows
    ]
    last_scored = {part.version: part.last_scored for part in reversed(recent)}
    handovers = {}
    for promotion in record.promotions:
        moment = to_local(promotion.at, monitor.declared.zone)
        handovers[promotion.previous] = (
            moment if moment <= as_of else to_local(promotion.replayed_at, monitor.declared.zone)
        )
    present: dict[str, e.Presence] = {}
    for version, last in last_scored.items():
        handover, newest = handovers.get(version), max(last_scored.values())
        if version == record.champion or handover is None:
            present[version] = "scoring"
        elif newest <= handover:
            present[version] = "leaving" if monitor.logs_versions else "replaced"
        else:
            # Serving takes a while to reload, so only the later half of the time since the handover counts.
            present[version] = "scoring" if last > handover + (newest - handover) / 2 else "replaced"
    return present


def unpaused_days(monitor: Monitor, since: datetime, until: datetime) -> float:
    days = (since + DAY * count for count in range(1, (until - since).days + 1))
    paused = sum(monitor.paused(day, day + DAY) for day in days) if monitor.pauses else 0
    return round((until - since) / DAY - paused, 2 if monitor.window == "hour" else 1)


def standing(
    settings: MonitorSettings,
    clock: Clock,
    session: LedgerSession,
    record: ModelRecord,
    version: str,
    presence: e.Presence,
    newest: Newest | None,
) -> Standing:
    monitor = record.monitors[settings.name]
    closed = [
        each
        for each in monitor.current()
        if each.window.end <= clock.as_of
        and not (each.empty and settings.monitor.paused(each.window.start, each.window.end))
    ]
    own = [each for each in closed if each.version == version]
    judged = [JudgedWindow(session, record.model, each) for each in own]
    final = [each.window for each in closed if each.final]
    latest_final = min((each for each in final if each.end > final[-1].end - WEEK), default=None)
    rules = []
    for rule in settings.policy.rules:
        if rule.metric != "staleness":
            # The empty windows of a pause have their finding, and are not a breach of volume as well.
            windows = [
                each
                for each in judged
                if not (rule.is_fact and each.empty and in_silence(record, monitor, each.window))
            ]
            rules.append(rule_state(rule, windows, latest_final))
        elif version == record.champion and newest:
            rules.append(staleness_state(rule, unpaused_days(settings.monitor, newest.time, clock.as_of), newest.time))
    return Standing(version, presence, own, rules)


def in_silence(record: ModelRecord, monitor: MonitorRecord, window: Window) -> bool:
    """Whether a finding has already told of the pause that the window lies in."""
    policy = monitor.policy
    for finding in record.findings.values():
        rule = policy.rule(finding.subject) if policy and finding.kind == "breach" else None
        about_silence = finding.kind == "silence" or (rule is not None and rule.metric == "staleness")
        lasted = finding.since <= window.start < (finding.ended or datetime.max)
        if finding.monitor == monitor.name and about_silence and lasted:
            return True
    return False
