"""The gate: champion and challenger on the same later rows, which neither was fitted on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from govern.config import limits
from govern.config.task import Task
from govern.data import subgroups
from govern.data.rows import Rows
from govern.data.subgroups import GroupKey, describe
from govern.metrics.definitions import money
from govern.metrics.evidence.group_stats import Evidence
from govern.metrics.evidence.grouping import decide, row_prices
from govern.metrics.registry import METRICS
from govern.metrics.stats.intervals import FEWEST_EVENTS, TAIL, Estimate, normal
from govern.policy.evidence import Version, WindowEvidence
from govern.policy.judge import judge
from govern.policy.schema import Policy
from govern.policy.verdicts import Status, by_rule, rule_status
from govern.policy.wording import figure, in_percent, limit_text
from govern.repair.entrant import SURE, Entrant
from govern.repair.losses import log_losses, mean_and_variance, paired
from govern.repair.rule_changes import RuleChange, affected, as_window, rule_changes

LUCKY_GAIN = 0.03
"""The chance of calling a challenger better, by any of its figures, when it is not."""
# On enough rows any two models differ somewhere. Harm is a loss shown to be larger than these.
HARMLESS_AUC = 0.01
HARMLESS_SHARE = {"log_loss": 0.01, "expected_cost": 0.05}


@dataclass(frozen=True)
class Comparison:
    metric: str
    subgroup: GroupKey
    rows: int
    champion: float
    challenger: float
    low: float
    high: float
    """The 95% interval of challenger minus champion."""
    verdict: str
    """better, worse or no clear change."""


@dataclass(frozen=True)
class Decided:
    """How a group's decisions would change."""

    subgroup: GroupKey
    rows: int
    changed: float
    """The share that would be decided differently."""
    flagged: tuple[float, float] | None
    """The shares that the champion and the challenger flag. None with many classes."""
    gained: float | None
    """The money that the challenger would have saved on these rows."""


@dataclass(frozen=True)
class Gate:
    passed: bool
    reason: str
    rows: int
    start: datetime
    end: datetime
    comparisons: list[Comparison]
    rules: dict[str, tuple[Status, Status]]
    """Each rule's status for the champion and for the challenger."""
    rule_changes: list[RuleChange]
    decided: list[Decided]
    """All rows first. Empty where there is no threshold."""
    harmed: bool
    """It failed for being worse somewhere, and not merely for being no better."""


def _placements(score: np.ndarray, event: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For an event, the share of non-events that it outranks; for a non-event, of events that outrank it."""
    level = np.unique(score, return_inverse=True)[1]
    events, others = np.bincount(level, weight * event), np.bincount(level, weight * ~event)
    below, above = (np.cumsum(others) - others / 2) / others.sum(), 1 - (np.cumsum(events) - events / 2) / events.sum()
    return np.where(event, below[level], above[level])


def paired_auc(
    first: np.ndarray, second: np.ndarray, event: np.ndarray, weight: np.ndarray
) -> tuple[float, float, float]:
    """Both AUCs, and DeLong's variance of their difference."""
    places = [_placements(score, event, weight) for score in (first, second)]
    change = places[1] - places[0]
    variance = sum(
        mean_and_variance(change[side], weight[side])[1] * side.sum() / (side.sum() - 1) for side in (event, ~event)
    )
    return (
        float(np.average(places[0][event], weights=weight[event])),
        float(np.average(places[1][event], weights=weight[event])),
        variance,
    )


def costs(rows: Rows, task: Task, entrant: Entrant) -> np.ndarray:
    chosen = decide(entrant.scores, task, entrant.threshold)
    if task.classes:
        return np.asarray(money.cost_matrix(task)[rows.label, chosen])
    return money.paid(row_prices(rows, task) or {}, rows.label == 1, chosen == 1)


def _groups(rows: Rows, task: Task) -> Iterator[tuple[GroupKey, np.ndarray]]:
    yield (), np.arange(len(rows))
    for cuts in task.subgroups:
        codes, keys = subgroups.split(rows, cuts)
        yield from zip(
            keys, np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]), strict=True
        )


def _changes(
    rows: Rows, task: Task, entrants: tuple[Entrant, Entrant]
) -> Iterator[tuple[str, GroupKey, float, Estimate]]:
    """Each metric and group with the champion's value, and the challenger's change from it."""
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    losses = {"log_loss": [log_losses(each.scores, rows.label) for each in entrants]} if task.probabilities else {}
    if task.priced:
        losses["expected_cost"] = [costs(rows, task, each) for each in entrants]
    for key, at in _groups(rows, task):
        label, counts = rows.label[at], np.bincount(rows.label[at], minlength=len(rows.labels))
        if (fewer := len(at) - counts.max()) < FEWEST_EVENTS / 2 or (key and len(at) < limits.SMALLEST_GROUP):
            continue
        design_effect = 1.0 if rows.repeats is None else float(rows.repeats[at, 0].mean())
        for name, (old, new) in losses.items():
            yield (
                name,
                key,
                float(np.average(old[at], weights=weight[at])),
                paired(new[at] - old[at], weight[at], fewer - 1, design_effect),
            )
        classes = [(number if task.classes else 0, number) for number in (range(len(counts)) if task.classes else [1])]
        pairs = [
            paired_auc(entrants[0].scores[at, column], entrants[1].scores[at, column], label == number, weight[at])
            for column, number in classes
            if min(counts[number], len(at) - counts[number]) >= FEWEST_EVENTS
        ]
        if pairs:
            old_auc, new_auc, error = np.mean([(old, new, np.sqrt(variance)) for old, new, variance in pairs], axis=0)
            yield (
                "macro_roc_auc" if task.classes else "roc_auc",
                key,
                float(old_auc),
                normal(float(new_auc - old_auc), error**2 * design_effect, len(at), fewer - 1),
            )


def rule_statuses(
    task: Task, policy: Policy, entrant: Entrant, window: WindowEvidence, reference: Evidence | None
) -> dict[str, Status]:
    """Of the rules that a model can affect."""
    rules = policy.model_copy(update={"rules": affected(policy)})
    verdicts = judge(rules, Version(task, entrant.threshold, reference), [window])
    return {name: rule_status(rule_verdicts) for name, rule_verdicts in by_rule(verdicts).items()}


def _decided(rows: Rows, task: Task, champion: Entrant, challenger: Entrant) -> list[Decided]:
    if not task.classes and None in (champion.threshold, challenger.threshold):
        return []
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    old, new = (decide(each.scores, task, each.threshold) for each in (champion, challenger))
    saved = costs(rows, task, champion) - costs(rows, task, challenger) if task.priced else None
    decided = []
    for key, at in _groups(rows, task):
        if key and len(at) < limits.SMALLEST_GROUP:
            continue
        changed, before, after = (float(np.average(each[at], weights=weight[at])) for each in (old != new, old, new))
        flagged = None if task.classes else (before, after)
        decided.append(
            Decided(key, len(at), changed, flagged, None if saved is None else float(saved[at] @ weight[at]))
        )
    return decided


def _over_capacity(rows: Rows, task: Task, entrant: Entrant) -> bool:
    if not task.capacity:
        return False
    share, variance = mean_and_variance(decide(entrant.scores, task, entrant.threshold).astype(float), rows.weight)
    return bool(share - 2 * np.sqrt(variance) > task.capacity)


def compare(
    rows: Rows, task: Task, policy: Policy, champion: Entrant, challenger: Entrant, reference: Evidence | None
) -> Gate:
    changes = list(_changes(rows, task, (champion, challenger)))
    # Flagging more rows than can be acted on only looks cheap, so such a champion's cost is no standard to meet.
    overloaded = _over_capacity(rows, task, champion)
    comparisons, overall = [], max(sum(not key for _, key, _, _ in changes), 1)
    for metric, key, before, change in changes:
        assert change.bounds
        loss = change if METRICS[metric].better == "lower" else change.map(lambda value: -value)
        assert loss.bounds
        harmless = HARMLESS_SHARE[metric] * abs(before) if metric in HARMLESS_SHARE else HARMLESS_AUC
        worse = loss.bounds(SURE / len(changes))[0] > harmless and not (overloaded and metric == "expected_cost")
        better = loss.bounds(LUCKY_GAIN / overall)[1] < -1e-9
        verdict = "worse" if worse else "better" if better else "no clear change"
        comparisons.append(
            Comparison(metric, key, change.n, before, before + change.value, *change.bounds(TAIL), verdict)
        )
    entrants = (champion, challenger)
    windows = [as_window(rows, task, each) for each in entrants]
    old, new = (rule_statuses(task, policy, *each, reference) for each in zip(entrants, windows, strict=True))
    moved = rule_changes(rows, task, policy, entrants, windows, reference)
    if overloaded:  # nor is what it catches that way
        moved = [replace(each, worse=each.worse and not _rests_on_decisions(policy, each)) for each in moved]
    rules = {name: (old[name], new[name]) for name in old}
    relieved = (
        overloaded and not _over_capacity(rows, task, challenger) and np.array_equal(champion.scores, challenger.scores)
    )
    harm = _harm(comparisons, rules, moved, policy)
    passed, reason = (False, harm) if harm else _decision(comparisons, rules, relieved)
    first, last, decided = rows.time[0].item(), rows.time[-1].item(), _decided(rows, task, champion, challenger)
    return Gate(passed, reason, len(rows), first, last, comparisons, rules, moved, decided, harmed=bool(harm))


def _said(each: Comparison) -> str:
    digits = 4 if abs(each.champion) < 1 else 2
    return f"{METRICS[each.metric].title} {each.champion:,.{digits}f} to {each.challenger:,.{digits}f}"


def _rests_on_decisions(policy: Policy, change: RuleChange) -> bool:
    rule = policy.rule(change.rule)
    return bool(rule and "decisions" in METRICS[rule.metric].needs)


def _harm(
    comparisons: list[Comparison], rules: dict[str, tuple[Status, Status]], moved: list[RuleChange], policy: Policy
) -> str | None:
    for each in comparisons:
        if each.verdict == "worse":
            return f"It is worse for {describe(each.subgroup)}: {_said(each)}."
    for name, (old, new) in rules.items():
        if new == "breach" and old != "breach":
            return f"It would breach the rule '{name}', which the champion does not."
    for change in moved:
        if change.worse and (rule := policy.rule(change.rule)):
            before, after = (figure(each, in_percent(rule)) for each in (change.champion, change.challenger))
            return (
                f"It is worse under the rule '{rule.name}' for {describe(change.subgroup)}: {before} to {after}, "
                f"where the limit is {limit_text(rule)}."
            )
    return None


def _decision(
    comparisons: list[Comparison], rules: dict[str, tuple[Status, Status]], relieved: bool
) -> tuple[bool, str]:
    overall = [each for each in comparisons if not each.subgroup]
    # A gain in one figure counts only while the others are no worse, even by a little.
    gains = [each for each in overall if each.verdict == "better"]
    main = overall[0] if overall else None
    if (
        gains
        and main
        and (
            main in gains
            or (main.challenger - main.champion) * (1 if METRICS[main.metric].better == "lower" else -1) <= 1e-9
        )
    ):
        still = [name for name, (_, new) in rules.items() if new == "breach"]
        remains = f" It still breaches '{still[0]}'." if still else ""
        return (
            True,
            f"It is better beyond chance ({'; '.join(map(_said, gains))}), "
            f"and no subgroup is shown to be worse off.{remains}",
        )
    if relieved:
        return True, "It flags no more rows than capacity allows, which the champion does not, and ranks them alike."
    return False, f"It is not shown to be better ({'; '.join(map(_said, overall)) or 'too few events to compare'})."
