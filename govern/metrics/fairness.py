"""Gaps and ratios between groups."""

import math
from collections.abc import Callable, Mapping

from govern.data.subgroups import GroupKey
from govern.metrics.intervals import Estimate, difference, ratio
from govern.metrics.sample import Undefined


def gap(own: Estimate, rival: Estimate, better: str | None) -> Estimate:
    """How much worse off the group is than its rival."""
    found = difference(own, rival)
    return found if better == "lower" else found.map(lambda value: 0.0 - value)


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
            raise Undefined(
                "this is the group that the others are compared with"
                if leaders
                else f"group '{named}' has too few rows to compare with"
            )
        raise Undefined("no other group has enough rows to compare with")

    return rival
