"""How small a harm each rule can detect at the data's volume."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from govern.data.subgroups import GroupKey
from govern.data.windows import SPANS, Window
from govern.metrics.registry import METRICS
from govern.metrics.stats.intervals import Estimate, clopper_pearson
from govern.policy.evidence import History, NotJudged, Span, Version, WindowEvidence
from govern.policy.judge import breach_tail, crosses, tests_of
from govern.policy.schema import Policy, Rule

RANGES = {"roc_auc": (0.0, 1.0), "observed_to_expected": (0.0, math.inf), "psi": (0.0, math.inf), "f1": (0.0, 1.0)}


@dataclass(frozen=True)
class DetectableEffect:
    """The mildest values that are caught half the time: by one window's evidence, and by that of the longest span."""

    rule: str
    subgroup: GroupKey
    feature: str | None
    in_one_window: list[float]
    in_longest_span: list[float]
    """One for each side of the limit that can be crossed. Empty if the rule can never fire."""
    reason: str | None = None


def _supposing(
    rule: Rule, span: Span, history: History, key: GroupKey, about: str | None
) -> Callable[[float], Estimate]:
    """The estimate that the same rows would give if its value were another. A share's noise depends on that value."""
    found, classes = span.estimate, history.version.task.classes
    sample = history.group(key, tuple(span.windows)).tally.samples[classes.index(about) if about in classes else 0]
    rows = sample.known if rule.needs_outcomes else sample
    if rule.limit.kind != "value" or not (METRICS[rule.metric].percent or rule.metric == "observed_to_expected"):
        return found.at
    scale = rows.sum(rows.score) / rows.total if rule.metric == "observed_to_expected" else 1.0
    trials = found.n * rows.effective / rows.n
    return lambda value: Estimate(share := min(value * scale, 1), found.n, partial(clopper_pearson, share, trials)).map(
        lambda end: end / scale
    )


def _mildest(rule: Rule, supposing: Callable[[float], Estimate], tail: float) -> list[float]:
    limit, found = rule.limit, []
    floor, ceiling = (0.0, 1.0) if METRICS[rule.metric].percent else RANGES.get(rule.metric, (-math.inf, math.inf))
    if limit.kind != "value":
        floor, ceiling = {"ratio": (0.0, 1.0), "relative change": (-1.0, math.inf)}.get(
            limit.kind, (floor - ceiling, ceiling - floor)
        )
    for edge, end in ((limit.low, floor), (limit.high, ceiling)):
        if math.isinf(edge):
            continue
        near, far = edge, end if math.isfinite(end) else math.copysign(1e9, end)
        if crosses(supposing(far), limit, tail):
            for _ in range(60):
                middle = (near + far) / 2
                near, far = (near, middle) if crosses(supposing(middle), limit, tail) else (middle, far)
            found.append(far)
    return found


def reaches(policy: Policy, version: Version, windows: Sequence[WindowEvidence]) -> Iterator[DetectableEffect]:
    """`windows` are recent, final and valid. If there are too few, they are repeated to fill the longest span."""
    filled, window = [], windows[-1].window
    for at in range(-SPANS[-1], 0):
        window = Window.starting(window.end, version.task.window or "month")
        filled.append(replace(windows[at % len(windows)], window=window))
    history = History(version, filled)
    for rule in (rule for rule in policy.rules if rule.budgeted):
        keys = history.groups(rule)
        subjects = [(key, about) for key in keys for about in history.subjects(rule, key)]
        tail = breach_tail(policy, version, tests_of(rule, len(subjects), len(keys)))
        for key, about in subjects:
            spans = history.spans(rule, key, about, None, tail)
            first, last = spans[0], spans[-1]
            one, longest = (
                [] if isinstance(span, NotJudged) else _mildest(rule, _supposing(rule, span, history, key, about), tail)
                for span in (first, last)
            )
            reason = (
                None
                if longest
                else last.reason
                if isinstance(last, NotJudged)
                else "no possible value would be clear of chance"
            )
            yield DetectableEffect(rule.name, key, about, one, longest, reason)
