"""A version that govern built, as a state machine over ledger entries."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from govern.ledger.formats import entries as e
from govern.ledger.session import Entry

ChallengerState = Literal["waiting", "promoted", "rejected", "superseded", "rolled back", "deleted"]


@dataclass(frozen=True)
class Challenger:
    built: e.ChallengerBuilt
    monitor: str
    terms: e.Terms
    """Its monitor's, when it was built."""
    submitted_by: str
    seen_until: datetime
    """The end of the rows that it has been tested on."""
    state: ChallengerState = "waiting"
    decided_by: str | None = None
    outcome: str | None = None
    """Why it is no longer waiting."""
    shadow: str | None = None
    """The blob of its latest test in shadow."""

    @property
    def version(self) -> str:
        return self.built.version

    def suits(self, monitor: str, terms: e.Terms) -> bool:
        """Whether its threshold and reference hold under a monitor. They were sized for those of its own."""
        if monitor == self.monitor:
            return True
        own, theirs = self.terms.sources, terms.sources
        same_reference = own is None or theirs is None or own.get("reference") == theirs.get("reference")
        return same_reference and self.terms.threshold == terms.threshold


def next_challenger(challenger: Challenger, entry: Entry) -> Challenger:
    def became(state: ChallengerState, reason: str) -> Challenger:
        return replace(challenger, state=state, decided_by=entry.actor, outcome=reason)

    own = challenger.version
    match entry.payload:
        case e.ChallengerShadowed(version=version, until=until, gate=gate) if version == own:
            return replace(challenger, seen_until=until, shadow=gate or challenger.shadow)
        case e.ChallengerEnded(version=version, state=state, reason=reason) if version == own:
            return became(state, reason)
        case e.ChallengerRejected(version=version, reason=reason) if version == own:
            return became("rejected", reason)
        case e.ChampionApproved(version=version, reason=reason) if version == own:
            return became("promoted", reason)
        case e.ChampionRolledBack(previous=version, reason=reason) if version == own and challenger.state == "promoted":
            return became("rolled back", reason)
    return challenger
