"""What people decide. Each decision has a name and a reason, and is checked against MLflow before it is recorded.

Sent again while it still stands, a decision changes nothing and gets the same answer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Literal

from govern.alerts.message import Alert
from govern.errors import InputError
from govern.governance import audit, authority, promotions
from govern.governance.alerting import tell_everyone
from govern.governance.authority import Actor, NotAllowed
from govern.governance.challengers import Challenger
from govern.governance.findings import Finding
from govern.governance.recorder import Recorder
from govern.integrations.registry import CHAMPION, RegisteredModel
from govern.ledger.formats import entries as e
from govern.ledger.session import SYSTEM, Entry
from govern.policy.schema import Action

LONGEST_REASON, LONGEST_NAME, LONGEST_WAIVER = 2_000, 200, timedelta(days=366)
Verb = Literal[
    "approve",
    "reject",
    "rollback",
    "acknowledge",
    "waive",
    "unwaive",
    "repair",
    "accept-edit",
    "restate",
    "retire",
    "reinstate",
    "accept",
]


@dataclass(frozen=True)
class Request:
    action: Verb
    model: str
    actor: Actor
    reason: str
    monitor: str = ""
    """The one to restate, retire or reinstate."""
    version: str | None = None
    """The challenger; or for a rollback, the champion that the actor saw."""
    to: str | None = None
    finding: int | None = None
    since: date | None = None
    until: date | None = None
    remedy: Action = "repair"

    def __post_init__(self) -> None:
        name = self.actor.name.strip()
        if not name or name.casefold() == SYSTEM or len(name) > LONGEST_NAME or not name.isprintable():
            raise InputError("A decision needs the name of the person who makes it.")
        if not self.reason.strip() or len(self.reason) > LONGEST_REASON:
            raise InputError(f"A decision needs a reason, of at most {LONGEST_REASON:,} characters.")


@dataclass(frozen=True)
class Decider:
    """One request, against the record and against MLflow as it is now. `at` is in UTC."""

    recorder: Recorder
    request: Request
    registered: RegisteredModel | None
    at: datetime

    def decide(self) -> Entry:
        """The entry that records the decision."""
        server = self.recorder.session.latest(e.ServerStarted)
        if server and server.authentication and not self.request.actor.authenticated:
            raise NotAllowed(
                "Authentication is on for this ledger's MLflow server, so a self-declared name is refused. "
                "Decide through that server."
            )
        if self.recorder.record.retired and self.request.action not in ("retire", "reinstate", "accept"):
            raise InputError(f"'{self.request.model}' is retired. `govern reinstate` brings it back.")
        actions: dict[Verb, Callable[[], Entry]] = {
            "approve": self._approve,
            "reject": self._reject,
            "rollback": self._roll_back,
            "acknowledge": self._acknowledge,
            "waive": self._waive,
            "unwaive": self._end_waiver,
            "repair": self._request_repair,
            "accept-edit": self._accept_edit,
            "restate": self._restate,
            "retire": self._retire,
            "reinstate": self._reinstate,
            "accept": self._accept_break,
        }
        return actions[self.request.action]()

    @property
    def _grounds(self) -> tuple[str, e.Identity]:
        return self.request.reason, self.request.actor.identity

    def _add(self, decision: e.Decision, monitor: str = "") -> Entry:
        return self.recorder.add(decision, monitor, self.request.actor.name)

    def _own(self, kind: type[e.Decision], **fields: object) -> Entry | None:
        """The latest decision of this kind and about this, if this actor made it for this reason."""
        for entry in reversed(self.recorder.record.decisions):
            said = entry.payload
            if isinstance(said, kind) and all(getattr(said, name) == value for name, value in fields.items()):
                return (
                    entry if self.request.actor.is_named(entry.actor) and said.reason == self.request.reason else None
                )
        return None

    def _countersigned(self, subject: str, first_from: str = "") -> Entry | None:
        """The actor's signature, if the decision must wait for another policy's approver."""
        record, actor, action = self.recorder.record, self.request.actor, self.request.action
        earlier = record.signers(action, subject, self.at)
        authority.require_approver(record, actor)
        first = authority.approvers(record, first_from)
        if first and not earlier and not actor.is_among(first):
            raise NotAllowed(
                f"Version {subject} was built under monitor {first_from}, so {' or '.join(first)} must approve it "
                "first. It then takes your signature too."
            )
        if not authority.unsigned_lists(record, [actor, *(Actor(name, actor.authenticated) for name in earlier)]):
            return None
        repeated = self._own(e.Signed, action=action, subject=subject) if actor.is_among(earlier) else None
        return repeated or self._add(e.Signed(*self._grounds, action, subject))

    def _announce(self, kind: str, title: str, did: str, version: str | None, monitor: str = "") -> None:
        record, request = self.recorder.record, self.request
        alert = Alert(kind, record.model, version, title, f"{request.actor.name} {did}: {request.reason}")
        tell_everyone(self.recorder, monitor or next(iter(record.active or record.monitors.values())).name, alert)

    # The champion

    def _promote(self, how: type[e.ChampionChanged], version: str, did: str) -> Entry:
        actor, record = self.request.actor, self.recorder.record
        promotions.promote(self.recorder, how, version, self.request.reason, actor.name, actor.identity, self.at)
        self._announce("promoted", f"version {version}", did, version)
        return record.decisions[-1]

    def _last_change(self) -> Entry | None:
        """The latest change of champion, if it was this actor's, for this reason, and nothing has undone it."""
        return None if self.recorder.record.open_findings(kind="alias") else self._own(e.ChampionChanged)

    def _alias_is_missing(self) -> bool:
        record = self.recorder.record
        return bool(self.registered and CHAMPION not in self.registered.aliases and not record.alias_due)

    def _challenger(self) -> Challenger:
        record, version = self.recorder.record, self.request.version
        challenger = record.challengers.get(version) if version else record.waiting
        if challenger is None and version:
            raise InputError(f"Version {version} is not a challenger.")
        if challenger is None:
            gone = [each for each in record.challengers.values() if each.state == "deleted"]
            deleted = f" Version {gone[-1].version} was deleted in MLflow." if gone else ""
            raise InputError(f"No challenger of '{record.model}' is waiting.{deleted}")
        if challenger.state != "waiting":
            by = "" if challenger.decided_by == SYSTEM else f" by {challenger.decided_by}"
            raise InputError(
                f"Version {challenger.version} is no longer waiting: it was {challenger.state}{by}. "
                f"{challenger.outcome}"
            )
        if self.request.actor.is_named(challenger.submitted_by):
            raise NotAllowed(
                f"'{challenger.submitted_by}' submitted version {challenger.version}, so someone else must decide it."
            )
        return challenger

    def _approve(self) -> Entry:
        """Promote the waiting challenger, or accept a champion that was put in place without approval."""
        record, asked = self.recorder.record, self.request.version
        champion = record.promotions[-1]
        version = asked or (record.waiting.version if record.waiting else champion.version)
        repeated = self._last_change()
        if repeated and version == champion.version and champion.how in ("approved", "restored"):
            return repeated
        authority.require_approver(record, self.request.actor)
        waits = record.waiting and record.waiting.version == version
        if not asked and version != champion.version and champion.how == "unapproved":
            raise InputError(
                f"Version {champion.version} has the alias without approval, and version {version} waits. "
                "Say which you approve, with --version."
            )
        if version == champion.version and not waits and record.open_findings(kind="alias"):
            self._require_registered(version)
            if champion.how != "unapproved":
                return self._restore(version)
            return self._countersigned(version) or self._promote(e.ChampionApproved, version, "approved it")
        challenger = self._challenger()
        signature = self._countersigned(version, challenger.monitor)
        return signature or self._promote(e.ChampionApproved, version, "approved it")

    def _require_registered(self, version: str, hint: str = "") -> None:
        if version in self.recorder.record.deleted:
            raise InputError(f"Version {version} has been deleted in MLflow, so it cannot be the champion.{hint}")

    def _restore(self, version: str) -> Entry:
        return self._promote(e.ChampionRestored, version, "gave it the champion alias again")

    def _reject(self) -> Entry:
        record, version = self.recorder.record, self.request.version
        if not version and not record.waiting and record.challengers:
            version = list(record.challengers)[-1]
        if repeated := version and self._own(e.ChallengerRejected, version=version):
            return repeated
        authority.require_approver(record, self.request.actor)
        challenger = self._challenger()
        authority.require_approver(record, self.request.actor, challenger.monitor)
        in_place, approved = challenger.version == record.champion, promotions.approved(record).version
        if in_place:
            self._require_registered(approved, " The challenger holds the alias: roll back to another version first.")
        entry = self._add(e.ChallengerRejected(*self._grounds, challenger.version))
        if in_place:
            self._promote(e.ChampionRolledBack, approved, f"rejected version {challenger.version}, which had the alias")
        return entry

    def _roll_back(self) -> Entry:
        record, seen, to = self.recorder.record, self.request.version, self.request.to
        champion = record.promotions[-1]
        repeated = self._last_change()
        names_it = (seen or to) and seen in (None, champion.previous) and to in (None, champion.version)
        if repeated and ((champion.how == "rolled back" and names_it) or champion.how == "restored"):
            return repeated
        authority.require_approver(record, self.request.actor)
        if seen not in (None, champion.version):
            raise InputError(f"The champion is now version {champion.version}, not {seen}. Look again first.")
        restorable = champion.how != "unapproved" and champion.version not in record.deleted
        if self._alias_is_missing() and restorable and to in (None, champion.version):
            return self._restore(champion.version)
        earlier = promotions.earlier_champions(record)
        if not earlier:
            raise InputError(f"Version {champion.version} has no earlier champion to go back to.")
        if to not in (None, *earlier):
            raise InputError(f"Version {to} is not an earlier champion. Choose from: {', '.join(earlier)}.")
        target = to or earlier[0]
        remaining = [each for each in earlier if each not in record.deleted]
        self._require_registered(target, f" Name another, as in --to {remaining[0]}." if remaining else "")
        did = f"rolled back from version {champion.version}"
        return self._countersigned(target) or self._promote(e.ChampionRolledBack, target, did)

    # Findings

    def _finding(self, approvers_only: bool = True) -> Finding:
        finding = self.recorder.record.findings.get(self.request.finding or 0)
        if not finding or not finding.is_open:
            raise InputError(
                f"Finding {self.request.finding} is not an open finding of this model. `govern status` lists them."
            )
        if approvers_only:
            authority.require_approver(self.recorder.record, self.request.actor, finding.monitor)
        return finding

    def _acknowledge(self) -> Entry:
        """Someone is on it: reminders stop, while news of a worsening and repairs go on."""
        finding = self._finding()
        repeated = self._own(e.FindingAcknowledged, finding=finding.id) if finding.acknowledged_by else None
        return repeated or self._add(e.FindingAcknowledged(*self._grounds, finding.id), finding.monitor)

    def _waive(self) -> Entry:
        """No alerts and no repairs before `until`. The status stays what it is."""
        finding, until = self._finding(), self.request.until
        if until is None:
            raise InputError("A waiver needs the date on which it ends.")
        end, today = datetime.combine(until, time()), self.recorder.record.local(self.at, finding.monitor)
        if not today < end <= today + LONGEST_WAIVER:
            raise InputError(f"A waiver must end in the future and within a year, and {until} does not.")
        waiver = finding.waiver(today)
        repeated = self._own(e.FindingWaived, finding=finding.id) if waiver and waiver.until == end else None
        return repeated or self._add(e.FindingWaived(*self._grounds, finding.id, end), finding.monitor)

    def _end_waiver(self) -> Entry:
        finding = self._finding()
        if finding.waiver(self.recorder.record.local(self.at, finding.monitor)):
            return self._add(e.WaiverEnded(*self._grounds, finding.id), finding.monitor)
        repeated = self._own(e.WaiverEnded, finding=finding.id)
        if repeated and finding.waivers[-1].ended_early:
            return repeated
        raise InputError(f"Finding {finding.id} has no waiver in force.")

    def _request_repair(self) -> Entry:
        """The next run builds it, whatever the cooldown. Whoever asks may not approve the result."""
        record, remedy = self.recorder.record, self.request.remedy
        finding = self._finding(approvers_only=False)
        champions_breach = finding.kind == "breach" and finding.version == record.champion
        if not champions_breach or not any(each.final for each in record.monitors[finding.monitor].current()):
            raise InputError(f"Finding {finding.id} is not a breach by the champion with final outcomes to learn from.")
        pending = finding.repair.state == "requested" and finding.repair.requested_action == remedy
        repeated = self._own(e.RepairRequested, finding=finding.id) if pending else None
        return repeated or self._add(e.RepairRequested(*self._grounds, finding.id, remedy), finding.monitor)

    def _accept_edit(self) -> Entry:
        if repeated := self._own(e.EditAccepted, finding=self.request.finding):
            return repeated
        finding = self._finding()
        if finding.kind != "edit":
            raise InputError(f"Finding {finding.id} is not about an edit.")
        if finding.accepted_by:
            raise InputError(f"{finding.accepted_by} has accepted that edit already. The next run applies it.")
        return self._add(e.EditAccepted(*self._grounds, finding.id), finding.monitor)

    # The record

    def _restate(self) -> Entry:
        """The next run measures and judges those windows afresh, from the source as it then is."""
        record, request = self.recorder.record, self.request
        if not request.monitor or not request.since:
            raise InputError("Restating needs a monitor, and the first day to restate.")
        authority.require_approver(record, request.actor, request.monitor)
        monitor = record.monitors[request.monitor]
        last = request.until or record.local(self.at, monitor.name).date()
        start, end = datetime.combine(request.since, time()), datetime.combine(last, time()) + timedelta(days=1)
        windows = [each for each in monitor.series() if each.window.start < end and each.window.end > start]
        if not windows or end <= start:
            raise InputError(f"'{monitor.name}' has no window from {request.since} to {last}.")
        repeated = self._own(e.Restated, start=start, end=end)
        if repeated and repeated.monitor == monitor.name and all(each.restate for each in windows):
            return repeated
        entry = self._add(e.Restated(*self._grounds, start, end), monitor.name)
        did = f"restated {windows[0].window.name} to {windows[-1].window.name}"
        for finding in record.open_findings(monitor.name):
            if finding.kind in ("breach", "unjudged", "lost"):
                touch = e.FindingTouched(finding.id, f"{request.actor.name} {did}: {request.reason}", False)
                self.recorder.add(touch, monitor.name)
        self._announce("restated", f"monitor {monitor.name}", did, record.champion, monitor.name)
        return entry

    def _retire(self) -> Entry:
        record, name = self.recorder.record, self.request.monitor
        what = f"monitor {name}" if name else f"model {record.model}"
        if earlier := record.retirement or (record.monitors[name].retired if name else None):
            if earlier is self._own(e.Retired):
                return earlier
            raise InputError(f"The {what} was retired already, by {earlier.actor}.")
        if name:
            authority.require_approver(record, self.request.actor, name)
        elif signature := self._countersigned(""):
            return signature
        self._announce("retired", what, "retired it", record.champion, name)
        entry = self._add(e.Retired(*self._grounds), name)
        why = f"{self.request.actor.name} retired the {what}."
        for finding in record.open_findings(None if record.retired else name):
            self.recorder.end_finding(finding, "retired", why, record.local(self.at))
        if record.waiting and (record.retired or record.waiting.monitor == name):
            self.recorder.add(e.ChallengerEnded(record.waiting.version, "superseded", why))
        return entry

    def _reinstate(self) -> Entry:
        record = self.recorder.record
        name = "" if record.retirement else self.request.monitor
        if not (record.monitors[name].retired if name else record.retirement):
            if repeated := self._own(e.Reinstated):
                return repeated
            retired = ", ".join(each.name for each in record.monitors.values() if each.retired)
            raise InputError(f"Name a retired monitor: {retired}." if retired else "Nothing of it is retired.")
        authority.require_approver(record, self.request.actor, name)
        entry = self._add(e.Reinstated(*self._grounds), name)
        what = f"monitor {name}" if name else f"model {record.model}"
        self._announce("reinstated", what, "reinstated it", record.champion, name)
        return entry

    def _accept_break(self) -> Entry:
        session, model = self.recorder.session, self.request.model
        authority.require_approver(self.recorder.record, self.request.actor)
        head = self.registered.tags.get(audit.HEAD, "") if self.registered else ""
        broken = head and not audit.in_ledger(session, head) and head not in audit.accepted_breaks(session, model)
        if broken or audit.inherited_problems(session.entries(model)):
            return self._add(e.BreakAccepted(*self._grounds, head))
        if repeated := self._own(e.BreakAccepted):
            return repeated
        raise InputError("The head in MLflow is in this ledger, so there is no break to accept.")
