"""An officer's test cases: given these counts, expect this verdict. They are judged by the code that judges real
windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from govern.config import yamlfile
from govern.config.task import Cut, Period, Task
from govern.config.values import FilePath, Label, Number
from govern.config.yamlfile import Document, Strict
from govern.data.subgroups import GroupKey, describe
from govern.data.windows import Window
from govern.errors import InputError, suggest
from govern.metrics.evidence.group_stats import Evidence, GroupStats
from govern.metrics.evidence.sample import Sample, merge
from govern.metrics.registry import Measurement
from govern.policy import wording
from govern.policy.evidence import Figures, Version, WindowEvidence
from govern.policy.judge import judge
from govern.policy.load import load_policy
from govern.policy.schema import EVERY_PROTECTED, EVERY_SUBGROUP, Policy
from govern.policy.verdicts import ORDER, Verdict, by_rule, rule_status, window_status

Count = Annotated[int, Field(ge=0)]


class Level(Strict):
    score: Annotated[Number, Field(ge=0, le=1)]
    events: Count = 0
    others: Count = 0


class Counts(Strict):
    tp: Count = 0
    fp: Count = 0
    fn: Count = 0
    tn: Count = 0
    expected: Annotated[Number, Field(ge=0)] | None = None
    scores: tuple[Level, ...] = ()
    unlabelled: Count = 0
    flags: dict[Label, Count] = Field(default_factory=dict)
    bins: dict[Label, list[Count]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        rows = self.tp + self.fp + self.fn + self.tn
        if self.scores and (rows or self.expected is not None):
            raise ValueError("give either tp, fp, fn and tn, or `scores`")
        if (self.expected or 0) > rows:
            raise ValueError("`expected` is more than the number of rows")
        return self

    def _levels(self, threshold: float) -> list[tuple[float, bool, int, int]]:
        """Each score, whether it is flagged, and how many events and others have it."""
        if self.scores:
            return [(level.score, level.score >= threshold, level.events, level.others) for level in self.scores]
        all_events = self.tp + self.fn
        expected = all_events if self.expected is None else self.expected
        levels = []
        for flagged, events, others in ((False, self.fn, self.tn), (True, self.tp, self.fp)):
            if all_events:
                event_rate = events / max(events + others, 1)
                score = min(event_rate * expected / all_events, 1.0)
            else:
                score = expected / max(self.fp + self.tn, 1)
            levels.append((score, flagged, events, others))
        return levels

    def _histogram(self, threshold: float) -> np.ndarray:
        """Sorted lines of score, label, flagged and count. Unlabelled rows take the first level's score."""
        levels = self._levels(threshold)
        lines = []
        for score, flagged, events, others in levels:
            if events:
                lines.append((score, 1, flagged, events))
            if others:
                lines.append((score, 0, flagged, others))
        if self.unlabelled:
            lines.append((levels[0][0], -1, False, self.unlabelled))
        return np.array(sorted(lines), float).reshape(-1, 4)

    def tally(self, threshold: float) -> GroupStats:
        """Without `scores`, flagged rows share one score and the others another, which add up to `expected`."""
        score, label, flagged, count = self._histogram(threshold).T
        extra = {
            f"flag {name}": np.full(len(score), min(raised / max(count.sum(), 1), 1))
            for name, raised in self.flags.items()
        }
        sample = Sample(score, label.astype(np.int8), flagged == 1, 1, np.array([count] * 3), extra)
        return GroupStats((sample,), {name: np.array([*bins, 0, 0, 0], float) for name, bins in self.bins.items()})


class Given(Counts):
    groups: dict[Label, dict[Label, Counts]] = Field(default_factory=dict)
    repeat: Annotated[int, Field(ge=1, le=1_000)] = 1
    final: bool = True
    quarantined: bool = False
    failed_expectations: Count = 0

    def evidence(self, threshold: float) -> Evidence:
        """All rows are the first subgroup's together, unless they have counts of their own."""
        whole = self.tally(threshold)
        evidence: Evidence = {(): whole}
        for column, values in self.groups.items():
            for value, counts in values.items():
                evidence[((column, value),)] = counts.tally(threshold)
        if self.groups and not len(whole.samples[0]):
            first_column = next(iter(self.groups))
            parts = [evidence[((first_column, value),)].samples[0] for value in self.groups[first_column]]
            if parts:
                evidence[()] = GroupStats((merge(parts, 1.0),), whole.bins)
        return evidence


class PolicyTest(Strict):
    name: str
    reference: Given | None = None
    windows: tuple[Given, ...] = Field(min_length=1)
    expect: Any

    @model_validator(mode="after")
    def _statuses(self) -> Self:
        wanted = list(self.expect.values()) if isinstance(self.expect, dict) else [self.expect]
        for for_rule in wanted:
            statuses = list(for_rule.values()) if isinstance(for_rule, dict) else [for_rule]
            for status in statuses:
                if status not in ORDER:
                    raise ValueError(f"'{status}' is no status. {suggest(status, ORDER)}")
        if not wanted:
            raise ValueError("`expect` is empty")
        return self


class PolicyTestFile(Strict):
    policy: FilePath
    window: Period = "month"
    settings: dict[str, Any] = Field(default_factory=dict)
    cases: tuple[PolicyTest, ...] = Field(min_length=1)


@dataclass(frozen=True)
class PolicyTestResult:
    name: str
    failures: list[str]


def _fitted(policy: Policy, case: PolicyTest) -> Policy:
    """The policy with "every subgroup" spelled out as the case's columns, and with no bands."""
    columns = dict.fromkeys(name for given in case.windows for name in given.groups)
    rules = []
    for rule in policy.rules:
        subgroups: list[tuple[Cut, ...]] = []
        for cuts in rule.for_each:
            if cuts[0].column in (EVERY_SUBGROUP, EVERY_PROTECTED):
                subgroups += [(Cut(column=name),) for name in columns]
            else:
                subgroups.append(tuple(Cut(column=cut.column) for cut in cuts))
        if subgroups or not rule.for_each:
            rules.append(rule.model_copy(update={"for_each": tuple(subgroups)}))
    return policy.model_copy(update={"rules": tuple(rules)})


def _window_evidence(given: Given, window: Window, policy: Policy, threshold: float) -> WindowEvidence:
    evidence = given.evidence(threshold)
    facts: list[tuple[str, GroupKey, int]] = [("rows", key, tally.samples[0].n) for key, tally in evidence.items()]
    facts.append(("failed_expectations", (), given.failed_expectations))
    figures: Figures = {(name, key, None): Measurement(name, key, value=value, n=value) for name, key, value in facts}
    sample = evidence[()].samples[0]
    thin = "too few predictions have an outcome" if sample.known.n < policy.min_coverage * sample.n else None
    return WindowEvidence(window, {} if given.quarantined else evidence, figures, given.final, given.quarantined, thin)


def _verdicts(case: PolicyTest, policy: Policy, task: Task) -> list[Verdict]:
    threshold = 0.5 if task.threshold is None else task.threshold
    period = task.window or "month"
    policy = _fitted(policy, case)
    version = Version(task, threshold, case.reference.evidence(threshold) if case.reference else None)
    window = Window.starting(datetime(2024, 1, 1), period)
    history: list[WindowEvidence] = []
    verdicts: list[Verdict] = []
    for given in case.windows:
        for _ in range(given.repeat):
            history = [*history, _window_evidence(given, window, policy, threshold)]
            verdicts = judge(policy, version, history, verdicts)
            window = Window.starting(window.end, period)
    return verdicts


def _is_about(verdict: Verdict, group: str) -> bool:
    values = [value for _, value in verdict.subgroup]
    return group in (verdict.feature, describe(verdict.subgroup), *values)


def _failures(
    case: PolicyTest, policy: Policy, verdicts: list[Verdict], period: str, document: Document, at: int
) -> Iterator[str]:
    place = ("cases", at, "expect")
    judged = by_rule(verdicts)
    if not isinstance(case.expect, dict):
        status = window_status(verdicts)
        if status != case.expect:
            statuses = ", ".join(f"'{name}' is {rule_status(own)}" for name, own in judged.items())
            yield document.problem(place, f"expected {case.expect}, got {status}: {statuses}.")
        return
    for name, wanted in case.expect.items():
        rule = policy.rule(name)
        if not rule:
            hint = suggest(name, (each.name for each in policy.rules))
            raise InputError(document.problem((*place, name), f"the policy has no rule '{name}'. {hint}"))
        wanted_by_group = wanted if isinstance(wanted, dict) else {None: wanted}
        for group, status in wanted_by_group.items():
            own = [verdict for verdict in judged.get(name, ()) if group is None or _is_about(verdict, group)]
            if group and not own:
                message = f"the last window has no group '{group}' under '{name}'."
                raise InputError(document.problem((*place, name), message))
            if rule_status(own) == status:
                continue
            if own:
                why = wording.sentence(rule, wording.most_telling(rule, own)[0], period)
            else:
                why = "The case gives it no groups."
            subject = f"'{name}' for {group}" if group else f"'{name}'"
            yield document.problem((*place, name), f"{subject}: expected {status}, got {rule_status(own)}. {why}")


def run_cases(path: Path) -> Iterator[PolicyTestResult]:
    document = yamlfile.read(path)
    file = document.parse(PolicyTestFile)
    policy = load_policy(file.policy).policy
    try:
        task = yamlfile.parse_arguments(Task, {"columns": {"score": "score"}, "window": file.window} | file.settings)
    except InputError as error:
        raise InputError(document.problem(("settings",), str(error))) from None
    for at, case in enumerate(file.cases):
        verdicts = _verdicts(case, policy, task)
        failures = list(_failures(case, policy, verdicts, file.window, document, at))
        yield PolicyTestResult(case.name, failures)
