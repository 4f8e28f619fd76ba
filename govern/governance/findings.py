"""A finding and its repair, as state machines over ledger entries."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from govern.ledger.formats import entries as e
from govern.ledger.session import Entry

RepairState = Literal["none", "requested", "failed", "waiting", "promoted", "declined", "withdrawn", "noted"]
"""`declined` is by a person, and is not tried again unless asked for. `failed` and `withdrawn` are. `noted` is a
backtest's."""
AFTER_ATTEMPT: dict[e.RepairResult, RepairState] = {
    "failed": "failed",
    "rejected": "failed",
    "waiting": "waiting",
    "promoted": "promoted",
    "would run": "noted",
}


@dataclass(frozen=True)
class Repair:
    state: RepairState = "none"
    attempts: int = 0
    last: e.RepairAttempted | None = None
    requested_action: str | None = None
    requested_by: str | None = None

    @property
    def challenger(self) -> str | None:
        return self.last.version if self.last else None


def next_repair(repair: Repair, entry: Entry) -> Repair:
    match entry.payload:
        case e.RepairRequested(action=action):
            return replace(repair, state="requested", requested_action=action, requested_by=entry.actor)
        case e.RepairAttempted(result=result) as attempt:
            return Repair(AFTER_ATTEMPT[result], repair.attempts + 1, attempt)
        case e.ChampionApproved(version=version) if repair.state == "waiting" and version == repair.challenger:
            return replace(repair, state="promoted")
        case e.ChallengerRejected(version=version) if repair.state == "waiting" and version == repair.challenger:
            return replace(repair, state="declined")
        case e.ChallengerEnded(version=version) if repair.state == "waiting" and version == repair.challenger:
            return replace(repair, state="withdrawn")
        case e.ChampionRolledBack(previous=version) if repair.state == "promoted" and version == repair.challenger:
            return replace(repair, state="declined")
    return repair


@dataclass(frozen=True)
class Waiver:
    until: datetime
    actor: str
    reason: str
    ended_early: bool = False


@dataclass(frozen=True)
class Touch:
    """The edits that bear on a finding, and the number of the entry for the last."""

    edit: str
    measuring: bool
    seq: int


@dataclass(frozen=True)
class Finding:
    id: int
    monitor: str
    """Empty where it is about the model as a whole."""
    kind: e.FindingKind
    version: str | None
    subject: str
    account: e.Account
    since: datetime
    opened: datetime
    state: Literal["open"] | e.Ending = "open"
    ended: datetime | None = None
    why_ended: str | None = None
    told: e.FindingTold | None = None
    acknowledged_by: str | None = None
    accepted_by: str | None = None
    waivers: tuple[Waiver, ...] = ()
    touch: Touch | None = None
    repair: Repair = Repair()

    @property
    def is_open(self) -> bool:
        return self.state == "open"

    @property
    def title(self) -> str:
        return self.account.title

    @property
    def text(self) -> str:
        return self.account.text

    def waiver(self, on: datetime) -> Waiver | None:
        """The latest one, if it is in force."""
        if self.waivers and not self.waivers[-1].ended_early and on < self.waivers[-1].until:
            return self.waivers[-1]
        return None


def opened_finding(entry: Entry, said: e.FindingOpened) -> Finding:
    return Finding(
        said.finding, entry.monitor, said.kind, said.version, said.subject, said.account, said.since, said.as_of
    )


def next_finding(finding: Finding, entry: Entry) -> Finding:
    """`entry` names this finding, or a version that may be its repair."""
    match entry.payload:
        case e.FindingUpdated(account=account):
            return replace(finding, account=account)
        case e.FindingEnded(state=state, as_of=as_of, why=why):
            return replace(finding, state=state, ended=as_of, why_ended=why)
        case e.FindingReopened():
            return replace(finding, state="open", ended=None, why_ended=None, told=None, acknowledged_by=None)
        case e.FindingTouched(edit=edit, measuring=measuring):
            earlier = finding.touch
            if edit and earlier:
                edit, measuring = f"{earlier.edit} {edit}", measuring or earlier.measuring
            return replace(finding, touch=Touch(edit, measuring, entry.seq) if edit else None)
        case e.FindingTold() as told:
            return replace(finding, told=told)
        case e.FindingAcknowledged():
            return replace(finding, acknowledged_by=entry.actor)
        case e.EditAccepted():
            return replace(finding, accepted_by=entry.actor)
        case e.FindingWaived(until=until, reason=reason):
            return replace(finding, waivers=(*finding.waivers, Waiver(until, entry.actor, reason)))
        case e.WaiverEnded():
            ended = replace(finding.waivers[-1], until=entry.dated, ended_early=True)
            return replace(finding, waivers=(*finding.waivers[:-1], ended), told=None)
    repair = next_repair(finding.repair, entry)
    return finding if repair is finding.repair else replace(finding, repair=repair)
