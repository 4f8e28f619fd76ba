"""How each rule's figure moves, for each group, from the champion to a challenger on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from scipy.special import stdtrit

from govern.config import limits
from govern.config.task import Task
from govern.data.rows import Rows
from govern.data.subgroups import GroupKey
from govern.data.windows import Window
from govern.metrics.evidence.group_stats import Evidence
from govern.metrics.evidence.grouping import tallies
from govern.metrics.registry import METRICS
from govern.metrics.stats.intervals import TAIL
from govern.policy.evidence import History, Span, Version, WindowEvidence
from govern.policy.schema import Policy, Rule
from govern.repair.entrant import SURE, Entrant

BLOCKS, MOST_RESAMPLED = 20, 50_000
Subject = tuple[str, GroupKey, str | None]
"""A rule's name, a group, and the class or feature that the figure is about."""


@dataclass(frozen=True)
class RuleChange:
    rule: str
    subgroup: GroupKey
    about: str | None
    rows: int
    champion: float
    challenger: float
    worse: bool
    """It moves further beyond the limit, by more than is harmless and beyond chance."""


def affected(policy: Policy) -> tuple[Rule, ...]:
    """The rules that a model can affect, as they apply to one sample."""
    metrics = {rule.name: METRICS[rule.metric] for rule in policy.rules}
    return tuple(
        rule.model_copy(update={"lasting": 1})
        for rule in policy.rules
        if metrics[rule.name].compute and rule.pooled and metrics[rule.name].needs & {"outcomes", "decisions"}
    )


def as_window(rows: Rows, task: Task, entrant: Entrant) -> WindowEvidence:
    groups = tallies(rows.with_scores(entrant.scores), task, entrant.threshold, {})
    return WindowEvidence(Window.starting(datetime(2000, 1, 1), "day"), {key: each.condensed() for key, each in groups})


def figures(rules: Sequence[Rule], version: Version, window: WindowEvidence) -> dict[Subject, Span]:
    """What each rule limits: a metric, its gap to another group, or its change from the reference."""
    history, spans = History(version, [window]), {}
    for rule in rules:
        for key in history.groups(rule):
            for about in history.subjects(rule, key):
                span = history.spans(rule, key, about, None, TAIL)[0]
                if isinstance(span, Span) and (not key or span.rows >= limits.SMALLEST_GROUP):
                    spans[rule.name, key, about] = span
    return spans


def worsening(rule: Rule, champion: float, challenger: float) -> float:
    """A move within the limit is the policy's to allow, so only the distance beyond it counts."""
    return rule.limit.excess(challenger) - max(rule.limit.excess(champion), 0)


def harmless(rule: Rule, challenger: float) -> float:
    bound = abs(rule.limit.high if challenger > rule.limit.high else rule.limit.low)
    is_share = METRICS[rule.metric].percent or "auc" in rule.metric
    return max(min(0.02, bound / 10) if is_share else bound / 20, 1e-3)


def _blocks(rows: Rows) -> np.ndarray:
    """One entity's rows stay together."""
    if "entity" not in rows.roles.column_names:
        return np.random.default_rng(0).integers(BLOCKS, size=len(rows))
    codes = rows.roles["entity"].combine_chunks().dictionary_encode().indices.fill_null(0).to_numpy()
    return np.asarray(np.random.default_rng(0).integers(BLOCKS, size=codes.max() + 1)[codes])


def _errors(
    rows: Rows, task: Task, rules: Sequence[Rule], entrants: Sequence[Entrant], reference: Evidence | None
) -> dict[Subject, float]:
    """Of each worsening, by leaving out each block of rows in turn. Both models lose the same rows, so it is paired."""
    any_size = [rule.model_copy(update={"min_rows": 1, "min_events": 0, "hard": True}) for rule in rules]
    by_name = {rule.name: rule for rule in rules}
    task = task.model_copy(update={"subgroups": tuple(cuts for rule in rules for cuts in rule.for_each)})
    sampled = np.random.default_rng(1).random(len(rows)) < MOST_RESAMPLED / len(rows)
    blocks, moves = _blocks(rows), dict[Subject, list[float]]()
    for block in range(BLOCKS):
        at = np.flatnonzero(sampled & (blocks != block))
        some = rows.take(at)
        old, new = (
            figures(any_size, Version(task, each.threshold, reference), as_window(some, task, each.take(at)))
            for each in entrants
        )
        for subject in old.keys() & new.keys():
            move = worsening(by_name[subject[0]], old[subject].estimate.value, new[subject].estimate.value)
            moves.setdefault(subject, []).append(move)
    return {subject: float(np.sqrt((BLOCKS - 1) * np.var(own) * sampled.mean())) for subject, own in moves.items()}


def rule_changes(
    rows: Rows,
    task: Task,
    policy: Policy,
    entrants: Sequence[Entrant],
    windows: Sequence[WindowEvidence],
    reference: Evidence | None,
) -> list[RuleChange]:
    """`entrants` are the champion and the challenger, and `windows` the rows as each scored them."""
    rules = {rule.name: rule for rule in affected(policy)}
    old, new = (
        figures(list(rules.values()), Version(task, entrant.threshold, reference), window)
        for entrant, window in zip(entrants, windows, strict=True)
    )
    values = {each: (old[each].estimate.value, new[each].estimate.value) for each in old if each in new}
    moves = {each: worsening(rules[each[0]], *pair) for each, pair in values.items()}
    suspects = [each for each, move in moves.items() if move > harmless(rules[each[0]], values[each][1])]
    worse = set()
    if suspects:
        doubtful = [rules[name] for name in dict.fromkeys(each[0] for each in suspects)]
        errors = _errors(rows, task, doubtful, entrants, reference)
        sure = -float(stdtrit(BLOCKS - 1, SURE / len(values)))
        worse = {each for each in suspects if rules[each[0]].hard or moves[each] > sure * errors.get(each, np.inf)}
    return [RuleChange(*each, new[each].rows, float(a), float(b), each in worse) for each, (a, b) in values.items()]
