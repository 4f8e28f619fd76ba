"""Judge the latest window: a pure function of the policy, the evidence and the previous window's verdicts."""

from collections.abc import Sequence
from dataclasses import replace

from govern.config import limits
from govern.data.windows import A_YEAR, SPANS
from govern.metrics.evidence.sample import Undefined
from govern.metrics.registry import METRICS, finite
from govern.metrics.stats.intervals import TAIL, Estimate
from govern.policy.evidence import History, NotJudged, Span, Version, WindowEvidence, recorded
from govern.policy.schema import Limit, Policy, Rule
from govern.policy.verdicts import Status, Verdict

EDITION = 2
"""Raise this when a change here should have each monitor's latest final window judged again."""
RECOVERY = 0.01
"""The chance, in each span, that unchanged harm looks like a recovery."""


def judge(
    policy: Policy, version: Version, windows: Sequence[WindowEvidence], before: Sequence[Verdict] = ()
) -> list[Verdict]:
    """`windows` are one version's, oldest first; `before` is what this returned for the one before the last."""
    return judge_latest(policy, History(version, windows), before)


def judge_latest(policy: Policy, history: History, before: Sequence[Verdict]) -> list[Verdict]:
    earlier = {verdict.subject: verdict for verdict in before}
    oldest = history.windows[0].window.start
    verdicts = []
    for rule in policy.rules:
        if rule.metric == "staleness":
            continue
        subjects = [(key, about) for key in history.groups(rule) for about in history.subjects(rule, key)]
        tests = tests_of(rule, len(subjects), len(history.groups(rule)))
        tail = breach_tail(policy, history.version, tests * history.latest.versions)
        # A group that was in breach stays on the list when its rows vanish.
        remembered = [
            (key, about)
            for (name, key, about), old in earlier.items()
            if name == rule.name
            and (old.harm is not None or (old.fresh_from or oldest) > oldest)
            and not (rule.is_fact and key and old.rows < limits.SMALLEST_GROUP)
        ]
        vanished = [(key, about) for key in history.vanished(rule) for about in history.subjects(rule, key)]
        for key, about in dict.fromkeys([*subjects, *remembered, *vanished]) or [((), None)]:
            blank = Verdict(rule.name, key, about, "unknown")
            old = earlier.get(blank.subject, blank)
            verdict = _verdict(history, rule, old, tail)
            # A group that could be named when it was harmed still can, when it has shrunk.
            still_harmed = key and old.harm is not None and verdict.harm is not None
            verdicts.append(replace(verdict, rows=max(verdict.rows, old.rows)) if still_harmed else verdict)
    return verdicts


def tests_of(rule: Rule, subjects: int, groups: int) -> int:
    """How many one-sided tests a rule makes in a window. The budget is split evenly over them (Bonferroni)."""
    rivals = max(groups - 1, 1) if rule.limit.kind in ("gap", "ratio") and not rule.against else 1
    return max(subjects, 1) * rivals * rule.limit.sides * (len(SPANS) if METRICS[rule.metric].pooled else 1)


def breach_tail(policy: Policy, version: Version, tests: int) -> float:
    rules = sum(rule.budgeted for rule in policy.rules) or 1
    return policy.false_alarm_budget / (rules * A_YEAR[version.task.window or "month"] * tests)


def crosses(estimate: Estimate, limit: Limit, tail: float) -> bool:
    """Whether the whole interval lies beyond the limit."""
    if limit.excess(estimate.value) <= 0 or estimate.bounds is None:
        return False
    low, high = estimate.bounds(tail)
    return low > limit.high or high < limit.low


def _verdict(history: History, rule: Rule, old: Verdict, tail: float) -> Verdict:
    latest, key = history.latest, old.subgroup
    rows = latest.evidence[key].samples[0].n if key in latest.evidence else 0
    blank = Verdict(
        rule.name, key, old.feature, "unknown", rows=rows, streak=old.streak, harm=old.harm, fresh_from=old.fresh_from
    )
    if rule.needs_outcomes and history.version.task.population:
        blank = replace(blank, population=history.version.task.population_text)
    if obstacle := latest.obstacle(rule):
        return _foreseen(latest, rule, replace(blank, reason=obstacle))
    if not rule.is_fact and (not rows or (rule.for_each and not key)):
        return replace(blank, reason="no rows")
    if rows and history.is_blank(key):
        return replace(blank, reason="no row has a value in that column")
    tried = history.spans(rule, key, old.feature, old.fresh_from, tail)
    spans = [span for span in tried if isinstance(span, Span)]
    reasons = [span.reason for span in tried if isinstance(span, NotJudged)]
    if not spans:
        return _too_small(history, rule, replace(blank, reason=reasons[-1]))
    verdict = _judged(rule, blank, spans, tail)
    too_short = tried[: tried.index(spans[0])]
    if not too_short or verdict.status == "breach" or verdict.streak:
        return verdict
    # A trickle of new rows, or of new events, must not pass on the strength of older windows.
    assert isinstance(too_short[-1], NotJudged)
    trickle = 4 * rows * len(spans[0].windows) < spans[0].rows
    if not trickle and not history.dried_up(rule, key, old.feature, too_short[-1], spans[0]):
        return verdict
    if key and verdict.status == "watch" and old.harm is None:
        return replace(verdict, tentative=True)
    return replace(blank, reason=reasons[0])


def _judged(rule: Rule, blank: Verdict, spans: Sequence[Span], tail: float) -> Verdict:
    limit = rule.limit
    verdict = replace(blank, streak=0)
    if rule.hard or rule.is_fact:
        spans = spans[:1]
        proven = [span for span in spans if _beyond(span, limit)]
        verdict = replace(verdict, harm=None)
    else:
        if recovery := _recovery(spans, limit, blank.harm):
            spans = spans[: spans.index(recovery) + 1]
            verdict = replace(verdict, harm=None, fresh_from=recovery.windows[0].window.start)
        proven = [span for span in spans if rule.budgeted and crosses(span.estimate, limit, tail)]
    if proven:
        # One terrible window must not fill `for: 2 windows` merely by staying in the pool.
        still = blank.streak >= rule.lasting or _beyond(spans[0], limit)
        streak = blank.streak + 1 if still else 0
        clearest = max(proven, key=lambda span: limit.excess(span.estimate.value) ** 2 * span.estimate.n)
        verdict = replace(verdict, harm=clearest.estimate.value, streak=streak)
        if streak >= rule.lasting:
            return _quoting(verdict, "breach", proven[0])
        return replace(_quoting(verdict, "watch", proven[0]), reason=f"{streak} of the {rule.lasting} windows needed")
    if probable := [span for span in spans if crosses(span.estimate, limit, TAIL)]:
        return _quoting(verdict, "watch", probable[0])
    if _beyond(spans[-1], limit):
        return _quoting(verdict, "watch", spans[-1])
    if verdict.harm is not None:
        return replace(_quoting(verdict, "watch", spans[0]), reason="not yet shown to have recovered")
    # The pass rests on the pooled figure, so that is the one to quote when the latest alone is beyond the limit.
    return _quoting(verdict, "pass", spans[-1] if _beyond(spans[0], limit) else spans[0])


def _beyond(span: Span, limit: Limit) -> bool:
    return limit.excess(span.estimate.value) > 0


def _too_small(history: History, rule: Rule, unknown: Verdict) -> Verdict:
    """A group under the rule's minimum cannot pass or breach, but its interval can still lie beyond the limit."""
    if not unknown.subgroup or unknown.harm is not None:
        return unknown
    span = history.below_minimum(rule, unknown.subgroup, unknown.feature, unknown.fresh_from)
    if span and span.rows >= limits.SMALLEST_GROUP and crosses(span.estimate, rule.limit, TAIL):
        return replace(_quoting(unknown, "watch", span), tentative=True)
    return unknown


def _recovery(spans: Sequence[Span], limit: Limit, harm: float | None) -> Span | None:
    """The recent windows that are within the limit and clearly better than the harm was; or all, if they are within
    it."""
    if harm is None:
        return None
    as_harmful = Limit(harm, float("inf"), limit.kind) if harm > limit.high else Limit(float("-inf"), harm, limit.kind)
    within = [span for span in spans if limit.excess(span.estimate.value) <= 0]
    clear = [span for span in within if crosses(span.estimate, as_harmful, RECOVERY)]
    if clear:
        return clear[0]
    return spans[-1] if len(within) == len(spans) and len(spans[-1].windows) > SPANS[-2] else None


def _quoting(verdict: Verdict, status: Status, span: Span) -> Verdict:
    estimate = span.estimate
    low, high = map(finite, estimate.bounds(TAIL)) if estimate.bounds else (None, None)
    windows = span.windows[-1].number - span.windows[0].number + 1
    return replace(
        verdict,
        status=status,
        value=float(estimate.value),
        low=low,
        high=high,
        n=estimate.n,
        rows=span.rows,
        windows=windows,
        since=span.windows[0].window.start,
        versus=span.versus,
    )


def _foreseen(latest: WindowEvidence, rule: Rule, verdict: Verdict) -> Verdict:
    """Before outcomes are final, an estimate made without them can raise `watch`, and nothing more."""
    if latest.final or rule.limit.kind != "value" or verdict.rows < rule.min_rows:
        return verdict
    try:
        estimate = recorded(latest.figures.get((f"estimated_{rule.metric}", verdict.subgroup, verdict.feature)))
    except Undefined:
        return verdict
    if not crosses(estimate, rule.limit, TAIL):
        return verdict
    return replace(
        _quoting(verdict, "watch", Span((latest,), estimate, verdict.rows)), estimated=True, reason=estimate.note
    )
