"""Rules and verdicts in an officer's words."""

import math
from collections.abc import Sequence

from govern.config.task import Amount, Task
from govern.data.subgroups import describe
from govern.metrics.registry import METRICS
from govern.policy.schema import Rule
from govern.policy.verdicts import ORDER, Verdict

ACTIONS = {
    "rethreshold": "choose a new threshold",
    "recalibrate": "recalibrate the model",
    "retrain": "retrain the model",
    "repair": "diagnose the cause and build the cheapest repair",
}


def figure(value: float | None, percent: bool = False) -> str:
    if value is None:
        return "n/a"
    if percent:
        return f"{value * 100:.{0 if abs(value) >= 0.2 or value == 0 else 1 if abs(value) >= 0.01 else 2}f}%"
    return (
        f"{value:,.0f}" if abs(value) >= 100 or value == round(value) else f"{value:.{2 if abs(value) >= 0.1 else 3}f}"
    )


def ranged(value: float | None, low: float | None, high: float | None, percent: bool = False) -> str:
    """`52% (45 to 59)`"""
    if value is None or low is None or high is None or low == high:
        return figure(value, percent)
    return f"{figure(value, percent)} ({figure(low, percent).rstrip('%')} to {figure(high, percent).rstrip('%')})"


def in_percent(rule: Rule) -> bool:
    return rule.limit.kind == "relative change" or (METRICS[rule.metric].percent and rule.limit.kind != "ratio")


def _bound(rule: Rule, value: float) -> str:
    return f"{value * 100:.6g}%" if in_percent(rule) else f"{value:,.6g}"


def limit_text(rule: Rule) -> str:
    """`at least 60%`"""
    limit, rival = rule.limit, rule.against or "the best group"
    low, high = (
        _bound(rule, abs(end) if limit.kind != "value" else end) if math.isfinite(end) else None
        for end in (limit.low, limit.high)
    )
    if limit.kind == "gap":
        return f"within {high} of {rival}"
    if limit.kind == "ratio":
        return (
            f"at least {low} times that of {rival}"
            if METRICS[rule.metric].better != "lower"
            else f"such that {rival}'s is at least {low} times it"
        )
    if limit.kind != "value":
        return (
            "no more than "
            f"{' or '.join(filter(None, [low and f'{low} below', high and f'{high} above']))} the reference"
        )
    return f"between {low} and {high}" if low and high else f"at least {low}" if low else f"at most {high}"


def subject_text(rule: Rule, verdict: Verdict) -> str:
    """`recall for region = north`"""
    metric = METRICS[rule.metric]
    about = f" of {'class ' * metric.by_class}{verdict.feature}" if verdict.feature else ""
    return metric.title + about + (f" for {describe(verdict.subgroup)}" if verdict.subgroup else "")


def sentence(rule: Rule, verdict: Verdict, period: str, last_judged: str | None = None) -> str:
    """`Over the last 4 weeks, recall for region = north was 52% (45 to 59), below 60%.`

    `last_judged` names the verdict's window, where later ones could not be judged.
    """
    subject, limit = subject_text(rule, verdict), rule.limit
    if verdict.value is None:
        return f"{subject[0].upper()}{subject[1:]} cannot be judged: {verdict.reason}."
    value = ranged(verdict.value, verdict.low, verdict.high, in_percent(rule))
    if limit.kind in ("gap", "ratio"):
        subject = f"the {limit.kind} in {subject}, against {describe(verdict.versus or ())},"
    elif limit.kind != "value":
        subject = f"the change from the reference in {subject}"
    side = f"within the limit ({limit_text(rule)})" if limit.kind == "value" else "within the limit"
    if limit.excess(verdict.value) > 0:
        side = f"below {_bound(rule, limit.low)}" if verdict.value < limit.low else f"above {_bound(rule, limit.high)}"
        ends = [end for end in (verdict.low, verdict.high) if end is not None]
        if verdict.status != "breach" and not rule.hard and any(limit.excess(end) <= 0 for end in ends):
            side += ", though chance may explain it"
    if rule.metric == "staleness":
        return f"The newest prediction is {value} days old, {side}."
    when = f"Over the last {verdict.windows} {period}s" if verdict.windows > 1 else f"In the latest {period}"
    if rule.needs_outcomes and not verdict.estimated:
        when += " with final outcomes"
    if last_judged:
        when = f"When it could last be judged ({last_judged})"
    if verdict.population and not verdict.estimated:
        when += f", among rows where {verdict.population}"
    verb = "is estimated at" if verdict.estimated else "was"
    note = f" ({verdict.reason})" if verdict.reason else ""
    return f"{when}, {subject} {verb} {value}, {side}{note}."


def most_telling(rule: Rule, verdicts: Sequence[Verdict]) -> list[Verdict]:
    """The worst first. Groups that could not be judged come last."""

    def rank(verdict: Verdict) -> tuple[bool, int, float]:
        excess = -math.inf if verdict.value is None else rule.limit.excess(verdict.value)
        return verdict.value is not None or verdict.harm is not None, ORDER.index(verdict.status), excess

    return sorted(verdicts, key=rank, reverse=True)


def rule_text(rule: Rule, period: str) -> str:
    """The rule as a monitoring plan would put it."""
    metric = METRICS[rule.metric]
    about = f" of {', '.join(rule.feature or rule.of_class)}" if rule.feature or rule.of_class else ""
    groups = ", ".join(" and ".join(cut.column for cut in cuts) for cuts in rule.for_each)
    text = f"{metric.title[0].upper()}{metric.title[1:]}{about} must be {limit_text(rule)}"
    text += f", for each group by {groups}." if groups else "."
    if rule.hard:
        text += " This is a hard limit: the measured value counts, with no allowance for chance."
    if rule.lasting > 1:
        text += f" It is breached after {rule.lasting} {period}s in a row."
    return text + (f" On a breach, govern will {ACTIONS[rule.action]}." if rule.action else "")


def money_text(task: Task) -> str:
    """`A false positive costs 8. A false negative costs 0.6 times amount.`"""
    said = [
        f"{'Acting on a row' if name == 'action' else 'A ' + name.replace('_', ' ')} {verb} "
        f"{amount.times:,g}{f' times {amount.column}' if amount.column else ''}."
        for cells, verb in ((task.costs, "costs"), (task.profits, "earns"))
        for name, amount in cells or ()
        if isinstance(amount, Amount)
    ]
    matrix = (task.costs and task.costs.matrix) or {}
    said += [
        f"Taking {actual} for {chosen} costs {cost:,g}."
        for actual, row in matrix.items()
        for chosen, cost in row.items()
    ]
    said += (
        [f"An action succeeds {task.costs.success_rate:.0%} of the time."]
        if task.costs and task.costs.success_rate < 1
        else []
    )
    return " ".join(said + ([f"{task.capacity:.0%} of rows can be acted on."] if task.capacity else []))
