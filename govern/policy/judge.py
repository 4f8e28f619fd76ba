"""Judge the latest window: a pure function of the policy, the evidence and the previous window's verdicts."""

from collections.abc import Sequence
from dataclasses import replace

from govern.data.windows import A_YEAR, SPANS
from govern.metrics.evidence.sample import Undefined
from govern.metrics.registry import METRICS, finite
from govern.metrics.stats.intervals import TAIL, Estimate
from govern.policy.evidence import History, Span, Version, WindowEvidence, recorded
from govern.policy.schema import Limit, Policy, Rule
from govern.policy.verdicts import Status, Verdict

WATCH = 0.05
"""The chance of a false `watch`, for each rule and window."""
RECOVERY = 0.01
"""The chance, in each span, that unchanged harm looks like a recovery."""


def judge(
    policy: Policy, version: Version, windows: Sequence[WindowEvidence], before: Sequence[Verdict] = ()
) -> list[Verdict]:
    """`windows` are one version's, oldest first; `before` is what this returned for the one before the last."""
    return judge_latest(policy, History(version, windows), before)


def judge_latest(policy: Policy, history: History, before: Sequence[Verdict]) -> list[Verdict]:
    earlier = {verdict.subject: verdict for verdict in before}
    verdicts = []
    for rule in policy.rules:
        if rule.metric == "staleness":
            continue
        subjects = [(key, about) for key in history.groups(rule) for about in history.subjects(rule, key)]
        tests = tests_of(rule, len(subjects), len(history.groups(rule)))
        tails = breach_tail(policy, history.version, tests * history.latest.versions), min(WATCH / tests, TAIL)
        # A group that was in breach stays on the list when its rows vanish.
        remembered = [
            (key, about)
            for (name, key, about), old in earlier.items()
            if name == rule.name and (old.harm is not None or old.fresh_from)
        ]
        for key, about in dict.fromkeys([*subjects, *remembered]) or [((), None)]:
            blank = Verdict(rule.name, key, about, "unknown")
            verdicts.append(_verdict(history, rule, earlier.get(blank.subject, blank), tails))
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


def _verdict(history: History, rule: Rule, old: Verdict, tails: tuple[float, float]) -> Verdict:
    latest, key, about, limit = history.latest, old.subgroup, old.feature, rule.limit
    here = latest.evidence[key].samples[0].n if key in latest.evidence else 0
    fresh_from = old.fresh_from if old.fresh_from and old.fresh_from > history.windows[0].window.start else None
    blank = Verdict(
        rule.name, key, about, "unknown", rows=here, streak=old.streak, harm=old.harm, fresh_from=fresh_from
    )
    if rule.needs_outcomes and history.version.task.population:
        blank = replace(blank, population=history.version.task.population_text)
    if obstacle := latest.obstacle(rule):
        return _foreseen(latest, rule, replace(blank, reason=obstacle))
    if not rule.is_fact and (not here or (rule.for_each and not key)):
        return replace(blank, reason="no rows")
    tried = list(history.spans(rule, key, about, fresh_from, tails[0]))
    spans = [span for span in tried if isinstance(span, Span)]
    if not spans:
        return replace(blank, reason=str(tried[-1]))
    if rule.hard or rule.is_fact:
        spans = spans[:1]
        proven = [span for span in spans if limit.excess(span.estimate.value) > 0]
        harm = old.harm if proven else None
    else:
        recovery = _recovery(spans, limit, old.harm)
        if recovery:
            spans = spans[: spans.index(recovery) + 1]
        harm, fresh_from = (None, recovery.windows[0].window.start) if recovery else (old.harm, fresh_from)
        proven = [span for span in spans if rule.budgeted and crosses(span.estimate, limit, tails[0])]
    state = replace(blank, harm=harm, fresh_from=fresh_from, streak=0)
    if proven:
        # One terrible window must not fill `for: 2 windows` merely by staying in the pool.
        still = old.streak >= rule.lasting or limit.excess(spans[0].estimate.value) > 0
        streak = old.streak + 1 if still else 0
        clearest = max(proven, key=lambda span: limit.excess(span.estimate.value) ** 2 * span.estimate.n)
        state = replace(state, harm=clearest.estimate.value, streak=streak)
        if streak >= rule.lasting:
            return _quoting(state, "breach", proven[0])
        return replace(_quoting(state, "watch", proven[0]), reason=f"{streak} of the {rule.lasting} windows needed")
    # A trickle of new rows must not pass on the strength of older windows.
    if isinstance(tried[0], str) and 4 * here * len(spans[0].windows) < spans[0].rows:
        return replace(blank, reason=tried[0])
    if probable := [span for span in spans if not rule.hard and crosses(span.estimate, limit, tails[1])]:
        return _quoting(state, "watch", probable[0])
    if harm is not None:
        return replace(_quoting(state, "watch", spans[0]), reason="not yet shown to have recovered")
    return _quoting(state, "pass", spans[0])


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
    found = span.estimate
    low, high = map(finite, found.bounds(TAIL)) if found.bounds else (None, None)
    windows = span.windows[-1].number - span.windows[0].number + 1
    return replace(
        verdict,
        status=status,
        value=float(found.value),
        low=low,
        high=high,
        n=found.n,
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
        found = recorded(latest.figures.get((f"estimated_{rule.metric}", verdict.subgroup, verdict.feature)))
    except Undefined:
        return verdict
    if not crosses(found, rule.limit, TAIL):
        return verdict
    return replace(_quoting(verdict, "watch", Span([latest], found, verdict.rows)), estimated=True, reason=found.note)
