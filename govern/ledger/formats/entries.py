"""The payload of each kind of ledger entry, as JSON. Large values are blobs, named here by their digests.

Times are naive: UTC where the name or its note says so, else in the monitor's zone.
"""

from datetime import datetime
from typing import Any, ClassVar, Literal

from govern.ledger.formats import Stored

FORMAT = 2
"""Entries of format 1 stay in the chain, and the migration restates what they said in this one."""

StoredStatus = Literal["pass", "watch", "unknown", "breach"]
Identity = Literal["authenticated", "self-declared"]
FindingKind = Literal["breach", "unjudged", "silence", "lost", "alias", "failure", "edit", "removed", "mismatch"]
Ending = Literal["closed", "superseded", "edited", "retired"]
Presence = Literal["scoring", "leaving", "replaced", "absent"]
"""Of a version in the latest window. A former champion is `leaving` until the log can show that it has stopped, and
then `replaced`."""
KeptBecause = Literal["vanished", "rewritten", "invalid", "edited"]
RepairResult = Literal["failed", "rejected", "waiting", "promoted", "would run"]
Scope = Literal["nothing", "rule", "policy", "decisions", "reference", "measuring"]
"""Which verdicts an edit can change: none, one rule's, any by their judging, those that rest on the threshold or on
the reference, or any by their measuring."""


class Payload(Stored, frozen=True):
    KIND: ClassVar[str]


class Decision(Payload, frozen=True):
    """What a person decided, or govern in their place. The entry's actor says who."""

    reason: str
    identity: Identity | None


# The server, the model and its monitors


class ServerStarted(Payload, frozen=True):
    KIND = "review server"
    authentication: bool


class LedgerMigrated(Payload, frozen=True):
    KIND = "ledger migrated"
    problems: list[str]
    """Where the old tables disagreed with the chain."""


class ModelLocated(Payload, frozen=True):
    KIND = "model located"
    created: int
    """When MLflow registered it, which tells it from another model of the same name."""
    address: str
    starts_anew: bool
    """It takes the name of a retired model."""


class MonitorDeclared(Payload, frozen=True):
    """What govern.yaml says of a monitor that has no bearing on its verdicts."""

    KIND = "monitor declared"
    project: str
    written: str
    """A digest of all its settings, which tells a slip in govern.yaml from a change in the data."""
    zone: str
    owner: str | None
    tier: str | None
    schedule: str | None
    smallest_group: int
    protected: list[str]
    card: dict[str, str | None]
    recipients: dict[str, list[str]]
    mlflow_url: str
    approvers: list[str]
    automatic: bool
    """These two stand in for its policy until one is adopted."""


class Terms(Stored, frozen=True):
    """The settings and the policy that a monitor is judged under. None is what format 1 did not record."""

    policy: dict[str, Any]
    policy_hash: str
    policy_files: list[tuple[str, str]]
    """Names and texts: the policy itself, then those it extends."""
    task: dict[str, Any]
    pauses: list[tuple[str, str]]
    threshold: float | None
    """As given, or as it followed from costs and capacity."""
    suite: str | None
    sources: dict[str, str] | None
    reference: dict[str, str] | None
    """Digests: of the suite, of each source's place, and of each of the reference's columns."""


class Change(Stored, frozen=True):
    text: str
    scope: Scope
    rule: str | None
    loosens: bool
    """It may hide harm, or move the right to decide."""


class TermsAdopted(Payload, frozen=True):
    KIND = "settings adopted"
    terms: Terms
    changes: list[Change]
    as_of: datetime


class RunFinished(Payload, frozen=True):
    KIND = "run finished"
    as_of: datetime
    started_utc: datetime
    overdue_utc: datetime
    """When the monitor is overdue, if no other run has finished."""
    replayed: bool
    paused: bool
    """It fell within a declared pause."""


# Windows


class SourceMark(Stored, frozen=True):
    """What the source held for a window, and how it was read."""

    fingerprint: str
    settings: str
    edition: int
    reading: str
    sketch: list[int]
    """The sum of the hashes of the rows' times and scores, and then the lowest of them. Empty where it is unknown."""
    rows: int
    labelled: int
    corrected: int
    """Rows that have outcomes of more than one time."""
    answered: tuple[int, ...] = ()
    """The lowest hashes of the rows that have outcomes. Arrivals hide a loss from a count, but not from these."""


class VersionMeasured(Stored, frozen=True):
    version: str
    rows: int
    eligible: int
    """Rows in the population that has outcomes."""
    outcomes: int
    bias: str | None
    """Why the rows with outcomes do not stand for all the rows."""
    last_scored: datetime
    threshold: float | None
    summary: str
    figures: str
    evidence: str | None


class WindowMeasured(Payload, frozen=True):
    KIND = "window measured"
    start: datetime
    end: datetime
    source: SourceMark
    final: bool
    failed_checks: list[str]
    """The names of those that quarantine it."""
    threshold: float | None
    """That of the versions which have none of their own."""
    reference: int
    versions: list[VersionMeasured]
    set_aside: dict[str, int]
    """By check, the rows that do not count: copies, replaced scorings and bad rows."""


class WindowKept(Payload, frozen=True):
    """The source or the settings changed, and the window stands as it was measured."""

    KIND = "window kept"
    start: datetime
    end: datetime
    source: SourceMark
    because: KeptBecause | None
    """None when the source agrees with the record again."""


class WindowJudged(Payload, frozen=True):
    KIND = "window judged"
    measurement: int
    """The number of its WindowMeasured entry."""
    version: str
    revision: int
    status: StoredStatus
    policy: str
    edition: int
    verdicts: str
    as_of: datetime
    run_key: str
    """The tag by which its MLflow run is found."""


class RuleSummary(Stored, frozen=True):
    rule: str
    status: StoredStatus
    revision: int | None
    """The number of the WindowJudged entry whose verdicts it rests on."""
    estimated: bool
    reason: str | None
    """Why it rests on none."""
    days: float | None
    """For staleness."""
    groups_not_judged: int


class VersionJudged(Payload, frozen=True):
    """Where a version stands under one monitor."""

    KIND = "version judged"
    version: str
    policy: str
    presence: Presence
    quarantined: bool
    rules: list[RuleSummary]


class EvidenceErased(Payload, frozen=True):
    KIND = "evidence erased"
    blobs: list[str]


# Findings and alerts


class StoredDiagnosis(Stored, frozen=True):
    cause: Literal["bad data", "prevalence shift", "covariate shift", "miscalibration", "lost ranking", "unclear"]
    segment: str | None
    text: str


class Account(Stored, frozen=True):
    """What a finding says."""

    title: str
    text: str
    status: StoredStatus
    """The best that the model can be while it is open."""
    diagnosis: StoredDiagnosis | None = None
    evidence: str | None = None
    """A digest of what the diagnosis read."""


class FindingOpened(Payload, frozen=True):
    KIND = "finding opened"
    finding: int
    kind: FindingKind
    version: str | None
    subject: str
    """What tells it from others of its kind: a rule's name, or the digest of an edit."""
    account: Account
    since: datetime
    as_of: datetime


class FindingUpdated(Payload, frozen=True):
    KIND = "finding updated"
    finding: int
    account: Account


class FindingEnded(Payload, frozen=True):
    KIND = "finding ended"
    finding: int
    state: Ending
    why: str
    as_of: datetime


class FindingReopened(Payload, frozen=True):
    KIND = "finding reopened"
    finding: int


class FindingTouched(Payload, frozen=True):
    """An edit bears on the finding, so its end would be no proof of recovery."""

    KIND = "finding touched by an edit"
    finding: int
    edit: str | None
    """None once the harm has been seen under the edited settings too."""
    measuring: bool


class FindingTold(Payload, frozen=True):
    KIND = "finding told"
    finding: int
    as_of: datetime
    quiet_days: float
    """The least time until a reminder."""
    excess: dict[str, float]
    """How far beyond the limit each group was."""
    covered_by: int | None
    """The finding with which it was told, as the same harm."""


class AlertQueued(Payload, frozen=True):
    KIND = "alert queued"
    kind: str
    version: str | None
    title: str
    text: str
    doing: str
    finding: int | None
    severity: str | None
    owner: str | None
    link: str


# Repairs


class RepairAttempted(Payload, frozen=True):
    KIND = "repair attempted"
    findings: list[int]
    action: str
    result: RepairResult
    version: str | None
    reason: str | None
    text: str
    cause: str
    window: int | None
    """The number of the WindowJudged entry that called for it."""
    until: datetime
    """The end of the rows that it could learn from."""
    fitted: bool
    as_of: datetime


class ChallengerBuilt(Payload, frozen=True):
    KIND = "challenger built"
    version: str
    parent: str
    method: str
    findings: list[int]
    threshold: float | None
    gate: str
    run_id: str | None
    seen_until: datetime
    as_of: datetime
    details: str
    profile: str | None


class ChallengerShadowed(Payload, frozen=True):
    KIND = "challenger shadowed"
    version: str
    until: datetime
    gate: str | None


class ChallengerEnded(Payload, frozen=True):
    """By govern, and not by a person."""

    KIND = "challenger ended"
    version: str
    state: Literal["rejected", "superseded", "deleted"]
    reason: str


class AliasSet(Payload, frozen=True):
    KIND = "alias set"
    version: str


class VersionDeleted(Payload, frozen=True):
    KIND = "version deleted"
    version: str


# Decisions


class ChampionChanged(Decision, frozen=True):
    version: str
    previous: str | None
    effective_utc: datetime


class ChampionFound(ChampionChanged, frozen=True):
    KIND = "champion found"


class ChampionApproved(ChampionChanged, frozen=True):
    KIND = "champion approved"


class ChampionRolledBack(ChampionChanged, frozen=True):
    KIND = "champion rolled back"


class ChampionRestored(ChampionChanged, frozen=True):
    KIND = "champion restored"


class ChampionUnapproved(ChampionChanged, frozen=True):
    KIND = "champion unapproved"


class ChallengerRejected(Decision, frozen=True):
    KIND = "challenger rejected"
    version: str


class Signed(Decision, frozen=True):
    """One approver's part of a decision that several policies must agree to."""

    KIND = "decision signed"
    action: str
    subject: str


class FindingDecided(Decision, frozen=True):
    finding: int


class FindingAcknowledged(FindingDecided, frozen=True):
    KIND = "finding acknowledged"


class FindingWaived(FindingDecided, frozen=True):
    KIND = "finding waived"
    until: datetime


class WaiverEnded(FindingDecided, frozen=True):
    KIND = "waiver ended"


class RepairRequested(FindingDecided, frozen=True):
    KIND = "repair asked for"
    action: str


class EditAccepted(FindingDecided, frozen=True):
    KIND = "edit accepted"


class Restated(Decision, frozen=True):
    KIND = "history restated"
    start: datetime
    end: datetime


class Retired(Decision, frozen=True):
    """Of the entry's monitor, or of the model if it has none."""

    KIND = "retired"


class Reinstated(Decision, frozen=True):
    KIND = "reinstated"


class BreakAccepted(Decision, frozen=True):
    KIND = "break accepted"
    head: str


PAYLOADS: dict[str, type[Payload]] = {
    each.KIND: each for each in list(globals().values()) if isinstance(each, type) and hasattr(each, "KIND")
}
