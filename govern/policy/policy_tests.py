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

    def tally(self, threshold: float) -> GroupStats:
        """Without `scores`, flagged rows share one score and the others another, which add up to `expected`."""
        levels = [(each.score, each.score >= threshold, each.events, each.others) for each in self.scores]
        if not levels:
            cells, events = ((False, self.fn, self.tn), (True, self.tp, self.fp)), self.tp + self.fn
            wanted, rows = events if self.expected is None else self.expected, max(events + self.fp + self.tn, 1)
            levels = [
                (
                    min(hits / max(hits + misses, 1) * wanted / events, 1.0) if events else wanted / rows,
                    flagged,
                    hits,
                    misses,
                )
                for flagged, hits, misses in cells
            ]
        lines = [
            (score, label, flagged, count)
            for score, flagged, *counts in levels
            for label, count in zip((1, 0), counts, strict=True)
        ]
        table = np.array(
            sorted(line for line in [*lines, (levels[0][0], -1, False, self.unlabelled)] if line[3]), float
        ).reshape(-1, 4)
        score, label, flagged, count = table.T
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
        found: Evidence = {(): self.tally(threshold)}
        found |= {
            ((column, value),): each.tally(threshold)
            for column, values in self.groups.items()
            for value, each in values.items()
        }
        if not len(found[()].samples[0]) and (
            first := [tally.samples[0] for key, tally in found.items() if key and key[0][0] == next(iter(self.groups))]
        ):
            found[()] = GroupStats((merge(first, 1.0),), found[()].bins)
        return found


class PolicyTest(Strict):
    name: str
    reference: Given | None = None
    windows: tuple[Given, ...] = Field(min_length=1)
    expect: Any

    @model_validator(mode="after")
    def _statuses(self) -> Self:
        wanted = list(self.expect.values()) if isinstance(self.expect, dict) else [self.expect]
        for status in (each for one in wanted for each in (one.values() if isinstance(one, dict) else [one])):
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


def _verdicts(case: PolicyTest, policy: Policy, task: Task) -> list[Verdict]:
    threshold = 0.5 if task.threshold is None else task.threshold
    columns = tuple(
        (Cut(column=name),) for name in dict.fromkeys(name for each in case.windows for name in each.groups)
    )
    rules = []
    for rule in policy.rules:
        each = [
            found
            for cuts in rule.for_each
            for found in (
                columns
                if cuts[0].column in (EVERY_SUBGROUP, EVERY_PROTECTED)
                else [tuple(Cut(column=cut.column) for cut in cuts)]
            )
        ]
        rules += [rule.model_copy(update={"for_each": tuple(each)})] * bool(each or not rule.for_each)
    policy = policy.model_copy(update={"rules": tuple(rules)})
    version = Version(task, threshold, case.reference.evidence(threshold) if case.reference else None)
    window, seen, verdicts = (
        Window.starting(datetime(2024, 1, 1), task.window or "month"),
        list[WindowEvidence](),
        list[Verdict](),
    )
    for given in (each for each in case.windows for _ in range(each.repeat)):
        evidence = given.evidence(threshold)
        facts: list[tuple[str, GroupKey, int]] = [("rows", key, tally.samples[0].n) for key, tally in evidence.items()]
        facts.append(("failed_expectations", (), given.failed_expectations))
        figures: Figures = {
            (name, key, None): Measurement(name, key, value=value, n=value) for name, key, value in facts
        }
        known = evidence[()].samples[0]
        thin = "too few predictions have an outcome" if known.known.n < policy.min_coverage * known.n else None
        seen = [
            *seen,
            WindowEvidence(
                window, {} if given.quarantined else evidence, figures, given.final, given.quarantined, thin
            ),
        ]
        verdicts, window = judge(policy, version, seen, verdicts), Window.starting(window.end, task.window or "month")
    return verdicts


def _failures(
    case: PolicyTest, policy: Policy, verdicts: list[Verdict], period: str, document: Document, at: int
) -> Iterator[str]:
    place, judged = ("cases", at, "expect"), by_rule(verdicts)
    if not isinstance(case.expect, dict):
        if (status := window_status(verdicts)) != case.expect:
            each = ", ".join(f"'{name}' is {rule_status(found)}" for name, found in judged.items())
            yield document.problem(place, f"expected {case.expect}, got {status}: {each}.")
        return
    for name, wanted in case.expect.items():
        if not (rule := policy.rule(name)):
            raise InputError(
                document.problem(
                    (*place, name),
                    f"the policy has no rule '{name}'. {suggest(name, (each.name for each in policy.rules))}",
                )
            )
        for group, status in wanted.items() if isinstance(wanted, dict) else [(None, wanted)]:
            own = [
                each
                for each in judged.get(name, ())
                if group in (None, each.feature, describe(each.subgroup), *(value for _, value in each.subgroup))
            ]
            if group and not own:
                raise InputError(
                    document.problem((*place, name), f"the last window has no group '{group}' under '{name}'.")
                )
            if rule_status(own) != status:
                why = (
                    wording.sentence(rule, wording.most_telling(rule, own)[0], period)
                    if own
                    else "The case gives it no groups."
                )
                yield document.problem(
                    (*place, name),
                    f"'{name}'{f' for {group}' if group else ''}: expected {status}, got {rule_status(own)}. {why}",
                )


def run_cases(path: Path) -> Iterator[PolicyTestResult]:
    document = yamlfile.read(path)
    file = document.parse(PolicyTestFile)
    policy = load_policy(file.policy).policy
    try:
        task = yamlfile.parse_arguments(Task, {"columns": {"score": "score"}, "window": file.window} | file.settings)
    except InputError as error:
        raise InputError(document.problem(("settings",), str(error))) from None
    for at, case in enumerate(file.cases):
        yield PolicyTestResult(
            case.name, list(_failures(case, policy, _verdicts(case, policy, task), file.window, document, at))
        )
