"""Queue alerts, in the transaction of what they are about, and decide when a finding is worth one."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from datetime import datetime, timedelta

from govern.alerts.message import Alert
from govern.governance.findings import Finding
from govern.governance.monitors import MonitorRecord
from govern.governance.recorder import Recorder
from govern.integrations.registry import version_path
from govern.ledger.formats import entries as e
from govern.ledger.session import Entry
from govern.policy.schema import Policy, Rule

SUMMARY = "summary"
"""The recipient that stands for whoever reads the run's own output."""
DAY = timedelta(days=1)


def alert_of(entry: Entry) -> Alert:
    said = entry.payload
    assert isinstance(said, e.AlertQueued)
    return Alert(model=entry.model, **{name: getattr(said, name) for name in said.__struct_fields__})


def channels_of(monitor: MonitorRecord, rule: Rule | None = None) -> list[str]:
    """The rule's, else the policy's, else all. A policy that waits to be replaced may name some that are gone."""
    known = monitor.declared.recipients
    for source in (rule, monitor.policy):
        if source and source.notify is not None and set(source.notify) <= set(known):
            return list(source.notify)
    return list(known)


def enqueue(recorder: Recorder, alert: Alert, channels: Mapping[str, Collection[str]]) -> None:
    """`channels` are by monitor, since the run of a monitor is what delivers. Nobody gets an alert twice."""
    monitors = recorder.record.monitors
    first = next(iter(channels))
    link = f"{monitors[first].declared.mlflow_url}/{version_path(alert.model, alert.version)}"
    fields = asdict(replace(alert, link=link))
    del fields["model"]
    entry = recorder.add(e.AlertQueued(**fields), first)
    deliveries = {("", SUMMARY): first}
    for name, named in channels.items():
        for channel in named:
            for recipient in monitors[name].declared.recipients[channel]:
                deliveries.setdefault((channel, recipient), name)
    for (channel, recipient), name in deliveries.items():
        recorder.session.enqueue(entry, name, channel, recipient)


def tell_monitor(recorder: Recorder, name: str, alert: Alert, rule: Rule | None = None) -> None:
    enqueue(recorder, alert, {name: channels_of(recorder.record.monitors[name], rule)})


def tell_everyone(recorder: Recorder, first: str, alert: Alert) -> None:
    """News of the model as a whole goes to the channels of all its monitors."""
    monitors = [recorder.record.monitors[first], *recorder.record.active]
    enqueue(recorder, alert, {each.name: channels_of(each) for each in monitors})


class FindingAlerts:
    """Tells of findings in one monitor's run."""

    def __init__(self, recorder: Recorder, monitor: str, as_of: datetime) -> None:
        self.recorder = recorder
        self.monitor = recorder.record.monitors[monitor]
        self.policy = self.monitor.policy or Policy()
        self.as_of = as_of

    def _rule(self, finding: Finding) -> Rule | None:
        return self.policy.rule(finding.subject) if finding.kind == "breach" else None

    def _channels(self, finding: Finding) -> list[str]:
        if finding.kind == "failure":
            return list(self.monitor.declared.recipients)
        return channels_of(self.monitor, self._rule(finding))

    def _send(self, finding: Finding, kind: str, text: str, doing: str, covered_by: int | None) -> None:
        record, rule = self.recorder.record, self._rule(finding)
        alert = Alert(
            kind,
            record.model,
            finding.version or record.champion,
            f"monitor {finding.monitor}" if kind == "failure" else finding.title,
            text,
            doing,
            finding.id,
            rule.severity if rule else None,
            (rule.owner if rule else None) or self.monitor.declared.owner,
        )
        if not finding.monitor:
            tell_everyone(self.recorder, self.monitor.name, alert)
            return
        channels = self._channels(finding)
        if covered_by:
            channels = [name for name in channels if name not in self._channels(record.findings[covered_by])]
        if channels or not covered_by:
            enqueue(self.recorder, alert, {self.monitor.name: channels})

    def keep_told(
        self,
        finding: Finding,
        doing: str,
        *,
        news: str | None = None,
        excess: dict[str, float] | None = None,
        covered_by: int | None = None,
        also: str = "",
        quiet: timedelta = timedelta(0),
    ) -> None:
        """People hear when a finding opens, when there is `news` of that kind, and in reminders that grow further
        apart. Those who hear of the finding that it is `covered_by` do not hear of it again."""
        if finding.waiver(self.as_of):
            return
        told, text = finding.told, f"{finding.text} {also}".strip()
        quiet = max(quiet, self.policy.remind_every)
        lapsed = finding.waivers[-1] if finding.waivers else None
        if lapsed and (told is None or (not lapsed.ended_early and told.as_of < lapsed.until)):
            kind, text = "reminder", f"Its waiver ended on {lapsed.until:%Y-%m-%d}. {text}"
        elif told is None or (told.covered_by and not covered_by):
            kind = "opened" if finding.kind == "breach" else finding.kind
        elif news:
            kind = news
        elif self.as_of - told.as_of >= max(told.quiet_days * DAY, self.policy.remind_every):
            if finding.acknowledged_by or finding.accepted_by:
                return
            kind, quiet = "reminder", 2 * (self.as_of - told.as_of)
        else:
            return
        self._send(finding, kind, text, doing, covered_by)
        excess = (told.excess if told else {}) | (excess or {})
        self.recorder.add(e.FindingTold(finding.id, self.as_of, quiet / DAY, excess, covered_by), finding.monitor)

    def close(self, finding: Finding, text: str) -> None:
        """The trouble is no longer seen. If an edit bore on it, that is not told as a recovery."""
        if finding.touch:
            self.end_by_edit(finding, finding.touch.edit)
            return
        if finding.told and not finding.waiver(self.as_of):
            self._send(finding, "closed", text, "", finding.told.covered_by)
        self.recorder.end_finding(finding, "closed", text, self.as_of)

    def end_by_edit(self, finding: Finding, edit: str) -> None:
        text = f"The finding has ended after an edit, which shows no change in the model itself. {edit}"
        self._send(finding, "edited", text, "", None)
        self.recorder.end_finding(finding, "edited", text, self.as_of)
