"""Gaps and ratios between groups."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product

from govern.config.task import Task
from govern.data.subgroups import GroupKey, describe
from govern.metrics.definitions import calibration, decisions
from govern.metrics.evidence.group_stats import Evidence
from govern.metrics.evidence.sample import Undefined
from govern.metrics.registry import METRICS, Group, Measurement, record, register
from govern.metrics.stats.intervals import Estimate, difference, ratio

IS_THE_STANDARD = "this is the group that the others are compared with"
COMPARED = {
    decisions.selection_rate.__name__: "demographic parity",
    decisions.recall.__name__: "equal opportunity",
    decisions.false_positive_rate.__name__: "predictive equality",
    decisions.precision.__name__: "predictive parity",
    calibration.observed_to_expected.__name__: "calibration",
}
FEWEST_TO_LEAD = 30
"""A smaller group is the best one only when no group is larger, since it would often lead by luck."""
MOVER = "MOVER, corrected for choosing the best"

for _name, _known_as in COMPARED.items():
    _of = METRICS[_name]
    _needs = " ".join(_of.needs)
    register(
        f"{_name}_gap",
        f"the gap in {_of.title}",
        f"How far the group's `{_name}` is behind the best or named group's ({_known_as}).",
        MOVER,
        None,
        _needs,
        percent=_of.percent,
        by_class=True,
    )
    register(
        f"{_name}_ratio",
        f"the ratio in {_of.title}",
        "The same as a ratio, under 1 when the group is behind.",
        MOVER,
        None,
        _needs,
        by_class=True,
    )
register(
    "equalised_odds_gap",
    "the gap in equalised odds",
    "The larger of the gaps in recall and false positive rate.",
    MOVER,
    None,
    "outcomes decisions",
    percent=True,
    by_class=True,
)


def gap(own: Estimate, rival: Estimate, better: str | None) -> Estimate:
    """How much worse off the group is than its rival."""
    excess = difference(own, rival)
    return excess if better == "lower" else excess.map(lambda value: 0.0 - value)


def parity(own: Estimate, rival: Estimate, better: str | None) -> Estimate:
    """The ratio that is under 1 when the group is worse off."""
    first, second = (rival, own) if better == "lower" else (own, rival)
    return ratio(first, second, "the value to divide by is 0")


def best_other(
    found: Mapping[GroupKey, Estimate], better: str | None, tail: float | None, named: str | None
) -> Callable[[GroupKey], GroupKey]:
    """Whom each group is compared with: the named group, or the best of the others.

    With a `tail`, best means the best bound, so that a small group's luck does not hide a real gap to a large one.
    """

    def merit(key: GroupKey) -> float:
        estimate = found[key]
        low, high = estimate.bounds(tail) if tail and estimate.bounds else (estimate.value, estimate.value)
        return -high if better == "lower" else low if math.isfinite(low) else -math.inf

    if named is None:
        leaders = sorted(found, key=merit, reverse=True)[:2]
    else:
        leaders = [key for key in found if ", ".join(value for _, value in key).casefold() == named.casefold()]

    def rival(key: GroupKey) -> GroupKey:
        for leader in leaders:
            if leader != key:
                return leader
        if named is not None:
            raise Undefined(IS_THE_STANDARD if leaders else f"group '{named}' has too few rows to compare with")
        raise Undefined("no other group has enough rows to compare with")

    return rival


def _leader(name: str, estimates: Mapping[GroupKey, Estimate], task: Task) -> GroupKey:
    columns = [column for column, _ in next(iter(estimates))]
    if all(column in task.compare_to for column in columns):
        named = tuple((column, task.compare_to[column]) for column in columns)
        if named not in estimates:
            raise Undefined(f"{describe(named)} has no value to compare with")
        return named
    sign = -1 if METRICS[name].better == "lower" else 1
    merit = {
        key: -abs(each.value - 1) if name == "observed_to_expected" else sign * each.value
        for key, each in estimates.items()
    }
    return max(estimates, key=lambda key: (estimates[key].n >= FEWEST_TO_LEAD, merit[key]))


def _against(
    compare: Callable[[Estimate, Estimate, str | None], Estimate],
    name: str,
    key: GroupKey,
    estimates: Mapping[GroupKey, Estimate],
    leader: GroupKey | str,
    named: bool,
) -> Estimate:
    if key not in estimates or isinstance(leader, str):
        raise Undefined(leader if key in estimates else f"the group has no {METRICS[name].title.removeprefix('the ')}")
    result = compare(estimates[key], estimates[leader], METRICS[name].better)
    if key == leader:
        return Estimate(result.value, result.n, None, "the others are compared with this group")
    inner, rivals = result.bounds, 1 if named else len(estimates)
    # A small group's name stays out of the other groups' figures.
    note = f"against {describe(leader) if estimates[leader].n >= FEWEST_TO_LEAD else 'a small group'}"
    return replace(result, bounds=inner and (lambda tail: inner(tail / rivals)), note=note)


def compare_groups(
    evidence: Evidence, task: Task, threshold: float | None, figures: Sequence[Measurement], window: str | None
) -> Iterator[Measurement]:
    """Each group against the best of its kind, or against the one under `compare_to`."""
    kinds: dict[tuple[str, ...], dict[GroupKey, Group]] = defaultdict(dict)
    for key in filter(None, evidence):
        kinds[tuple(column for column, _ in key)][key] = Group(evidence[key], task, threshold)
    exact = {(each.metric, each.subgroup, each.feature): each.value for each in figures if each.metric in COMPARED}
    for (columns, groups), about in product(kinds.items(), task.classes or [None]):
        gaps, named = {}, all(column in task.compare_to for column in columns)
        for name in COMPARED:
            estimates = {}
            for key, group in groups.items():
                with suppress(Undefined):
                    estimates[key] = METRICS[name].estimate(group, about).at(exact[name, key, about])
            try:
                leader: GroupKey | str = (
                    _leader(name, estimates, task) if len(estimates) > 1 else "no other group to compare with"
                )
            except Undefined as why:
                leader = str(why)
            for key, (kind, compare) in product(groups, (("gap", gap), ("ratio", parity))):
                gaps[name, kind, key] = record(
                    f"{name}_{kind}",
                    key,
                    about,
                    window,
                    partial(_against, compare, name, key, estimates, leader, named),
                )
        yield from gaps.values()
        yield from (_larger(gaps["recall", "gap", key], gaps["false_positive_rate", "gap", key]) for key in groups)


def _larger(first: Measurement, second: Measurement) -> Measurement:
    if first.value is None or second.value is None:
        return replace(first if first.value is None else second, metric="equalised_odds_gap")
    ends = [
        (each.value or 0.0, each.value or 0.0) if each.low is None or each.high is None else (each.low, each.high)
        for each in (first, second)
    ]
    low, high = max(max(low, -high, 0) for low, high in ends), max(max(-low, high) for low, high in ends)
    larger = max(first, second, key=lambda each: abs(each.value or 0))
    return replace(
        larger,
        metric="equalised_odds_gap",
        value=abs(larger.value or 0),
        low=None if low == high else low,
        high=None if low == high else high,
    )
