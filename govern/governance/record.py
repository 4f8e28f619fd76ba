"""A model's entries, folded into what they amount to. Nothing here reads or writes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from msgspec.structs import replace

from govern.data.windows import to_local
from govern.errors import DamagedLedger
from govern.governance.challengers import Challenger, next_challenger
from govern.governance.findings import Finding, next_finding, opened_finding
from govern.governance.monitors import MonitorRecord
from govern.ledger.formats import entries as e
from govern.ledger.session import Entry

SIGNATURE_LASTS = timedelta(days=30)
How = Literal["found", "approved", "rolled back", "restored", "unapproved"]
HOW: dict[type[e.ChampionChanged], How] = {
    e.ChampionFound: "found",
    e.ChampionApproved: "approved",
    e.ChampionRolledBack: "rolled back",
    e.ChampionRestored: "restored",
    e.ChampionUnapproved: "unapproved",
}


@dataclass(frozen=True)
class Promotion:
    """A version became champion. `found` is at the first run, and `unapproved` by a hand on the alias."""

    version: str
    previous: str | None
    how: How
    actor: str
    reason: str
    at: datetime
    replayed_at: datetime
    """Where a replay of the past had got to by then. Both are in UTC."""


@dataclass
class ModelRecord:
    model: str
    located: e.ModelLocated | None = None
    monitors: dict[str, MonitorRecord] = field(default_factory=dict)
    promotions: list[Promotion] = field(default_factory=list)
    alias_due: bool = False
    """The latest promotion has yet to reach MLflow's alias."""
    deleted: set[str] = field(default_factory=set)
    """Versions that MLflow no longer has."""
    challengers: dict[str, Challenger] = field(default_factory=dict)
    findings: dict[int, Finding] = field(default_factory=dict)
    attempts: list[Entry] = field(default_factory=list)
    decisions: list[Entry] = field(default_factory=list)
    edits: list[Entry] = field(default_factory=list)
    signatures: dict[tuple[str, str], list[Entry]] = field(default_factory=dict)
    """By action and subject, those of decisions that are not complete."""
    retirement: Entry | None = None
    replayed_to: datetime | None = None
    """While every run has been a replay of the past, the latest date that one reached, in UTC."""
    has_run_live: bool = False
    first_hash: str = ""
    last: int = 0
    """The number of its latest entry."""

    @property
    def champion(self) -> str | None:
        return self.promotions[-1].version if self.promotions else None

    @property
    def active(self) -> list[MonitorRecord]:
        return [] if self.retirement else [each for each in self.monitors.values() if not each.retired]

    @property
    def retired(self) -> bool:
        return bool(self.monitors) and not self.active

    @property
    def zone(self) -> str:
        return next((each.declared.zone for each in self.monitors.values()), "UTC")

    def local(self, utc: datetime, monitor: str = "") -> datetime:
        return to_local(utc, self.monitors[monitor].declared.zone if monitor else self.zone)

    @property
    def waiting(self) -> Challenger | None:
        return next((each for each in self.challengers.values() if each.state == "waiting"), None)

    def signers(self, action: str, subject: str, at: datetime) -> list[str]:
        signed = self.signatures.get((action, subject), [])
        return [each.actor for each in signed if at - each.dated < SIGNATURE_LASTS]

    def open_findings(self, monitor: str | None = None, kind: e.FindingKind | None = None) -> list[Finding]:
        return [
            each
            for each in self.findings.values()
            if each.is_open and monitor in (None, each.monitor) and kind in (None, each.kind)
        ]

    def apply(self, entry: Entry) -> None:
        said = entry.payload
        self.first_hash = self.first_hash or entry.hash
        self.last = entry.seq
        if isinstance(said, e.MonitorDeclared) and entry.monitor not in self.monitors:
            self.monitors[entry.monitor] = MonitorRecord(entry.monitor, said)
        if entry.monitor:
            self.monitors[entry.monitor].apply(entry)
        if isinstance(said, e.WindowMeasured | e.WindowJudged | e.VersionJudged | e.AlertQueued):
            return
        if isinstance(said, e.Decision):
            self.decisions.append(entry)
        self._apply_to_findings(entry)
        match said:
            case e.ModelLocated():
                self.located = said
            case e.TermsAdopted(changes=changes) if changes:
                self.edits.append(entry)
            case e.RunFinished(replayed=replayed):
                self.has_run_live |= not replayed
                self.replayed_to = None if self.has_run_live else entry.dated
            case e.RepairAttempted():
                self.attempts.append(entry)
            case e.ChallengerBuilt():
                terms = self.monitors[entry.monitor].terms
                assert terms
                self.challengers[said.version] = Challenger(said, entry.monitor, terms, entry.actor, said.seen_until)
            case e.ChampionChanged():
                self._promote(entry, said)
            case e.AliasSet(version=version) if version == self.champion:
                self.alias_due = False
            case e.VersionDeleted(version=version):
                self.deleted.add(version)
            case e.Signed(action=action, subject=subject):
                self.signatures.setdefault((action, subject), []).append(entry)
            case e.Retired() | e.Reinstated() if not entry.monitor:
                self.retirement = entry if isinstance(said, e.Retired) else None
                self.signatures.clear()
                for monitor in self.monitors.values():
                    monitor.last_run = None  # nobody has watched it meanwhile
        if isinstance(said, e.ChampionChanged | e.ChallengerRejected | e.ChallengerEnded | e.ChallengerShadowed):
            self.challengers = {version: next_challenger(each, entry) for version, each in self.challengers.items()}

    def _apply_to_findings(self, entry: Entry) -> None:
        match entry.payload:
            case e.FindingOpened() as said:
                self.findings[said.finding] = opened_finding(entry, said)
                return
            case e.RepairAttempted(findings=findings):
                numbers = findings
            case e.ChampionChanged() | e.ChallengerRejected() | e.ChallengerEnded():
                numbers = list(self.findings)
            case (
                e.FindingUpdated(finding=number)
                | e.FindingEnded(finding=number)
                | e.FindingReopened(finding=number)
                | e.FindingTouched(finding=number)
                | e.FindingTold(finding=number)
                | e.FindingDecided(finding=number)
            ):
                numbers = [number]
            case _:
                return
        for number in numbers:
            self.findings[number] = next_finding(self.findings[number], entry)

    def _promote(self, entry: Entry, said: e.ChampionChanged) -> None:
        how = HOW[type(said)]
        replayed_at = entry.dated if entry.dated < said.effective_utc.replace(microsecond=0) else self.replayed_to
        self.promotions.append(
            Promotion(
                said.version,
                said.previous,
                how,
                entry.actor,
                said.reason,
                said.effective_utc,
                min(said.effective_utc, replayed_at or datetime.max),
            )
        )
        self.alias_due = how in ("approved", "rolled back", "restored")
        self.signatures.clear()
        if not said.previous or said.previous == said.version:
            return
        for monitor in self.monitors.values():
            former = monitor.versions.get(said.previous)
            if former and former.presence != "absent":
                presence: e.Presence = "leaving" if monitor.logs_versions else "replaced"
                monitor.versions[said.previous] = replace(former, presence=presence)


def fold(record: ModelRecord, entries: Iterable[Entry]) -> ModelRecord:
    """`record` with these later entries applied; or a new one, where another model has taken the name."""
    for entry in entries:
        if isinstance(entry.payload, e.ModelLocated) and entry.payload.starts_anew:
            record = ModelRecord(record.model)
        try:
            record.apply(entry)
        except (KeyError, IndexError, ValueError):
            raise DamagedLedger(f"event {entry.seq} refers to one that is not there") from None
    return record


def known_by(entries: Sequence[Entry], moment: datetime) -> Sequence[Entry]:
    """The record as it stood then. What a replayed run knew counts from that run's date, whenever it was decided."""
    count = max((at for at, entry in enumerate(entries, 1) if entry.dated <= moment), default=0)
    return entries[:count]
