"""Where a version stands now: each rule on the latest window that it can judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from govern.data.windows import Window
from govern.policy.schema import Policy, Rule
from govern.policy.verdicts import Status, Verdict, rule_status, worst

LASTING = 3
"""Windows in a row that a rule must be unknown before people are told."""


class Judged(Protocol):
    """A window with its verdicts."""

    @property
    def window(self) -> Window: ...
    @property
    def final(self) -> bool: ...
    @property
    def quarantined(self) -> bool: ...
    @property
    def verdicts(self) -> list[Verdict]: ...


@dataclass(frozen=True)
class RuleState:
    rule: str
    status: Status
    verdicts: list[Verdict]
    window: str | None = None
    """The name of the window that the verdicts are on."""
    since: datetime | None = None
    """When the trouble began."""
    unjudged: int = 0
    """How many windows in a row should have been judged and could not be."""


def _of(rule: Rule, revision: Judged) -> list[Verdict]:
    return [verdict for verdict in revision.verdicts if verdict.rule == rule.name]


def rule_state(rule: Rule, windows: Sequence[Judged]) -> RuleState:
    """`windows` are one version's, oldest first."""
    due = [each for each in reversed(windows) if each.final or not rule.needs_outcomes]
    unjudged = next((at for at, each in enumerate(due) if rule_status(_of(rule, each)) != "unknown"), len(due))
    foreseen = [verdict for each in windows[-1:] for verdict in _of(rule, each) if verdict.estimated]
    if not due:
        waiting = [
            Verdict(
                rule.name,
                (),
                None,
                "unknown",
                reason="no window has final outcomes yet" if windows else "no window has closed yet",
            )
        ]
        return RuleState(rule.name, "unknown", foreseen or waiting)
    # Missing data ends no breach, and an older pass does not speak for a window that could not be judged.
    at = unjudged if unjudged < len(due) and rule_status(_of(rule, due[unjudged])) == "breach" else 0
    verdicts, since = _of(rule, due[at]), None
    status = rule_status(verdicts)
    for each in due[at:] if status == "breach" else ():
        if not (
            troubled := [
                v.since or each.window.start for v in _of(rule, each) if v.harm is not None or v.status == "watch"
            ]
        ):
            break
        since = min(*troubled, since or datetime.max)
    if status == "pass" and foreseen:
        return RuleState(rule.name, "watch", foreseen, windows[-1].window.name)
    return RuleState(rule.name, status, verdicts, due[at].window.name, since, unjudged)


def standings(policy: Policy, windows: Sequence[Judged]) -> list[RuleState]:
    return [rule_state(rule, windows) for rule in policy.rules if rule.metric != "staleness"]


def version_status(found: Sequence[RuleState], windows: Sequence[Judged]) -> Status:
    blind: list[Status] = ["unknown"] if not windows or windows[-1].quarantined else []
    return worst([*(each.status for each in found), *blind])
