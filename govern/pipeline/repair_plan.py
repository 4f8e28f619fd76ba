"""Which findings are due a repair now. Nothing here reads or writes."""

from dataclasses import dataclass
from datetime import datetime

from govern.governance.findings import Finding
from govern.governance.monitors import MonitorRecord
from govern.governance.record import ModelRecord
from govern.ledger.formats.entries import RepairAttempted
from govern.policy.schema import Policy, Rule

STRONGEST_FIRST = ("retrain", "repair", "recalibrate", "rethreshold")


@dataclass(frozen=True)
class DueRepair:
    finding: Finding
    action: str
    until: datetime
    """The end of the rows to learn from."""


def cooled_down(
    record: ModelRecord, monitor: str, policy: Policy, rule: Rule, before: datetime = datetime.max
) -> datetime:
    """When the monitor may next fit a model, for whichever finding it last did."""
    attempts = [each.payload for each in record.attempts if each.monitor == monitor]
    fitted = [
        each.as_of for each in attempts if isinstance(each, RepairAttempted) and each.fitted and each.as_of < before
    ]
    return max(fitted) + (policy.cooldown if rule.cooldown is None else rule.cooldown) if fitted else datetime.min


def due_repairs(record: ModelRecord, monitor: MonitorRecord, policy: Policy, as_of: datetime) -> list[DueRepair]:
    """The strongest first. A finding has one repair: until that yields a sound challenger it is tried again, on new
    rows, after the cooldown."""
    final = [each.window.end for each in monitor.current() if each.final and not each.quarantined]
    until = max(final, default=None)
    standing = monitor.versions.get(record.champion or "")
    breached = {each.rule for each in standing.rules if each.status == "breach"} if standing else set()
    due = []
    for finding in record.open_findings(monitor.name, "breach"):
        repair, rule, diagnosis = finding.repair, policy.rule(finding.subject), finding.account.diagnosis
        if until is None or finding.version != record.champion or finding.version in record.deleted or not diagnosis:
            continue
        if repair.state == "requested" and repair.requested_action:
            due.append(DueRepair(finding, repair.requested_action, until))
            continue
        if not rule or not rule.action or rule.name not in breached:
            continue
        if diagnosis.cause == "bad data" or finding.waiver(as_of):
            continue
        may_try = repair.state in ("none", "failed") or (repair.state == "withdrawn" and not record.waiting)
        # Another monitor may have seen the same harm, and a second repair would only displace its own.
        may_try = may_try and not (record.waiting and record.waiting.monitor != monitor.name)
        has_new_rows = repair.last is None or repair.last.until < until
        # When the strongest remedy fails, the others that were due with it still get their turn.
        rested = cooled_down(record, monitor.name, policy, rule, as_of) <= as_of
        if may_try and has_new_rows and rested:
            due.append(DueRepair(finding, rule.action, until))
    return sorted(due, key=lambda each: STRONGEST_FIRST.index(each.action))
