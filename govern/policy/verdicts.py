"""Verdicts, and how they add up to the status of a rule, a window and a model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from govern.data.subgroups import GroupKey
from govern.metrics.definitions.fairness import IS_THE_STANDARD
from govern.policy.schema import Limit

Status = Literal["pass", "watch", "unknown", "breach"]
ORDER: tuple[Status, ...] = ("pass", "watch", "unknown", "breach")
EXIT_STATUS: dict[Status, int] = {"pass": 0, "watch": 0, "breach": 1, "unknown": 4}


@dataclass(frozen=True)
class Verdict:
    rule: str
    subgroup: GroupKey
    feature: str | None
    status: Status
    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0
    windows: int = 1
    """How many windows the figure pools."""
    since: datetime | None = None
    """The start of the first of them."""
    reason: str | None = None
    versus: GroupKey | None = None
    """The group that a gap is measured from."""
    estimated: bool = False
    tentative: bool = False
    """A `watch` on too little evidence to judge the group by."""
    population: str | None = None
    """The only rows that it speaks for, where the monitor declares some."""
    rows: int = 0
    """Rows of the group behind the verdict, by which very small groups are kept out of reports."""

    # What the next window's verdict starts from.
    streak: int = 0
    """Windows in a row that were beyond the limit on the evidence that a breach demands."""
    harm: float | None = None
    """The figure that last had that evidence, until the group recovers."""
    fresh_from: datetime | None = None
    """After a recovery, older windows no longer count."""

    @property
    def subject(self) -> tuple[str, GroupKey, str | None]:
        return self.rule, self.subgroup, self.feature

    @property
    def judged(self) -> bool:
        return self.status != "unknown" and not (self.estimated or self.tentative)

    @property
    def lacks_evidence(self) -> bool:
        """It could not be judged. The group that the others are compared with is not meant to be."""
        return (self.status == "unknown" or self.tentative) and self.reason != IS_THE_STANDARD

    def clearly_beyond(self, limit: Limit) -> bool:
        """Whether its whole 95% interval is beyond the limit."""
        return self.low is not None and self.high is not None and (self.low > limit.high or self.high < limit.low)

    def to_dict(self) -> dict[str, Any]:
        shown = (
            "rule",
            "subgroup",
            "feature",
            "status",
            "value",
            "low",
            "high",
            "n",
            "windows",
            "estimated",
            "population",
            "reason",
        )
        return {name: getattr(self, name) for name in shown} | {"subgroup": dict(self.subgroup)}


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=ORDER.index, default="unknown")


def rule_status(verdicts: Sequence[Verdict]) -> Status:
    """A group too small to judge does not make its rule unknown, unless it was last seen in breach."""
    counted = [each for each in verdicts if each.status != "unknown" or each.harm is not None]
    if all(each.tentative for each in counted):
        return "unknown"
    return worst(each.status for each in counted)


def by_rule(verdicts: Iterable[Verdict]) -> dict[str, list[Verdict]]:
    grouped: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        grouped.setdefault(verdict.rule, []).append(verdict)
    return grouped


def window_status(verdicts: Iterable[Verdict]) -> Status:
    return worst(map(rule_status, by_rule(verdicts).values()))
