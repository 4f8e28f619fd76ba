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
    classes = history.version.task.classes
    class_number = classes.index(about) if about in classes else 0
    sample = history.group(key, tuple(span.windows)).tally.samples[class_number]
    rows = sample.known if rule.needs_outcomes else sample
    if rule.limit.kind != "value" or not (METRICS[rule.metric].percent or rule.metric == "observed_to_expected"):
        return span.estimate.at
    scale = rows.sum(rows.score) / rows.total if rule.metric == "observed_to_expected" else 1.0
    trials = span.estimate.n * rows.effective / rows.n

    def estimate_at(value: float) -> Estimate:
        share = min(value * scale, 1)
        estimate = Estimate(share, span.estimate.n, partial(clopper_pearson, share, trials))
        return estimate.map(lambda end: end / scale)

    return estimate_at


def _possible_range(rule: Rule) -> tuple[float, float]:
    """The least and the most that the figure under the rule's limit can be."""
    if rule.limit.kind == "ratio":
        return 0.0, 1.0
    if rule.limit.kind == "relative change":
        return -1.0, math.inf
    floor, ceiling = (0.0, 1.0) if METRICS[rule.metric].percent else RANGES.get(rule.metric, (-math.inf, math.inf))
    if rule.limit.kind == "value":
        return floor, ceiling
    return floor - ceiling, ceiling - floor


def _mildest(rule: Rule, supposing: Callable[[float], Estimate], tail: float) -> list[float]:
    limit = rule.limit
    floor, ceiling = _possible_range(rule)
    mildest = []
    for edge, end in ((limit.low, floor), (limit.high, ceiling)):
        if math.isinf(edge):
            continue
        near = edge
        far = end if math.isfinite(end) else math.copysign(1e9, end)
        if not crosses(supposing(far), limit, tail):
            continue
        for _ in range(60):
            middle = (near + far) / 2
            if crosses(supposing(middle), limit, tail):
                far = middle
            else:
                near = middle
        mildest.append(far)
    return mildest


def _detectable(rule: Rule, history: History, key: GroupKey, about: str | None, tail: float) -> DetectableEffect:
    def mildest_in(span: Span | NotJudged) -> list[float]:
        if isinstance(span, NotJudged):
            return []
        return _mildest(rule, _supposing(rule, span, history, key, about), tail)

    spans = history.spans(rule, key, about, None, tail)
    longest = spans[-1]
    in_one_window = mildest_in(spans[0])
    in_longest_span = mildest_in(longest)
    if in_longest_span:
        reason = None
    elif isinstance(longest, NotJudged):
        reason = longest.reason
    else:
        reason = "no possible value would be clear of chance"
    return DetectableEffect(rule.name, key, about, in_one_window, in_longest_span, reason)


def reaches(policy: Policy, version: Version, windows: Sequence[WindowEvidence]) -> Iterator[DetectableEffect]:
    """`windows` are recent, final and valid. If there are too few, they are repeated to fill the longest span."""
    filled = []
    window = windows[-1].window
    for at in range(-SPANS[-1], 0):
        window = Window.starting(window.end, version.task.window or "month")
        filled.append(replace(windows[at % len(windows)], window=window))
    history = History(version, filled)
    for rule in policy.rules:
        if not rule.budgeted:
            continue
        keys = history.groups(rule)
        subjects = [(key, about) for key in keys for about in history.subjects(rule, key)]
        tail = breach_tail(policy, version, tests_of(rule, len(subjects), len(keys)))
        for key, about in subjects:
            yield _detectable(rule, history, key, about, tail)
