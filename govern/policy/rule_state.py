"""Where a version stands now: each rule on the latest window that it can judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from govern.data.subgroups import describe
from govern.data.windows import Window
from govern.policy.schema import Rule
from govern.policy.verdicts import Status, Verdict, rule_status

LASTING = 3
"""Windows in a row that a rule must be unknown before people are told."""


class Judged(Protocol):
    """A window with its verdicts."""

    @property
    def seq(self) -> int: ...
    @property
    def window(self) -> Window: ...
    @property
    def final(self) -> bool: ...
    @property
    def empty(self) -> bool: ...
    @property
    def verdicts(self) -> list[Verdict]: ...


@dataclass(frozen=True)
class RuleState:
    rule: str
    status: Status
    verdicts: list[Verdict]
    revision: int | None = None
    """The `seq` of the window that the verdicts are on."""
    since: datetime | None = None
    """When the trouble began."""
    unjudged: int = 0
    """How many windows with rows should have been judged, since the last that could be."""
    why_unjudged: str | None = None
    last_judged: str | None = None
    """The name of the verdicts' window, where later ones could not be judged."""

    @property
    def breaches(self) -> list[Verdict]:
        return [each for each in self.verdicts if each.status == "breach"]


def _of(rule: Rule, window: Judged) -> list[Verdict]:
    return [verdict for verdict in window.verdicts if verdict.rule == rule.name]


def _unknown(rule: Rule, reason: str) -> RuleState:
    return RuleState(rule.name, "unknown", [Verdict(rule.name, (), None, "unknown", reason=reason)])


def _onset(rule: Rule, newest_first: Sequence[Judged]) -> datetime | None:
    """The start of the unbroken run of windows that show signs of harm."""
    since = None
    for window in newest_first:
        signs = [each for each in _of(rule, window) if each.harm is not None or each.clearly_beyond(rule.limit)]
        if not signs:
            break
        since = min(since or datetime.max, *(each.since or window.window.start for each in signs))
    return since


def rule_state(rule: Rule, windows: Sequence[Judged], latest_final: Window | None = None) -> RuleState:
    """`windows` are one version's, oldest first. It must have scored in `latest_final` or since."""
    if not windows:
        return _unknown(rule, "this version has scored no closed window yet")
    foreseen = [verdict for verdict in _of(rule, windows[-1]) if verdict.estimated]
    due = [each for each in reversed(windows) if each.final or not rule.needs_outcomes]
    if not due and foreseen:
        return RuleState(rule.name, "unknown", foreseen, windows[-1].seq)
    if not due:
        return _unknown(rule, "no window has final outcomes yet")
    blind = next((at for at, each in enumerate(due) if rule_status(_of(rule, each)) != "unknown"), len(due))
    # Missing data ends no breach, and an older pass does not speak for a window that could not be judged.
    at = blind if blind < len(due) and rule_status(_of(rule, due[blind])) == "breach" else 0
    verdicts = _of(rule, due[at])
    status = rule_status(verdicts)
    if not verdicts:
        return _unknown(rule, "no window has been judged under it yet")
    if status != "breach" and latest_final and due[0].window < latest_final:
        return _unknown(rule, f"this version scored nothing in {latest_final.name} or in any final window since")
    if status == "pass" and foreseen:
        return RuleState(rule.name, "watch", foreseen, windows[-1].seq)
    unjudged = [each for each in due[:blind] if not each.empty and _of(rule, each)]
    why = _why_unjudged(_of(rule, unjudged[0])) if unjudged else None
    since = _onset(rule, due[at:]) if status == "breach" else None
    last_judged = due[at].window.name if at else None
    return RuleState(rule.name, status, verdicts, due[at].seq, since, len(unjudged), why, last_judged)


def _why_unjudged(verdicts: Sequence[Verdict]) -> str | None:
    """Where other groups could be judged, it is for want of one that was in breach."""
    for verdict in verdicts:
        if verdict.subgroup and verdict.harm is not None and verdict.reason == "no rows":
            return (
                f"{describe(verdict.subgroup)} was in breach, and has no rows now. "
                "If the group is gone or renamed, `govern restate` the windows since"
            )
    return next((verdict.reason for verdict in verdicts if verdict.reason), None)


def staleness_state(rule: Rule, days: float, newest: datetime) -> RuleState:
    status: Status = "breach" if rule.limit.excess(days) > 0 else "pass"
    return RuleState(rule.name, status, [Verdict(rule.name, (), None, status, days, days, days)], since=newest)
