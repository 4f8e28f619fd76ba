"""Verdicts as they may be shown, logged and sent: without the groups in which someone could be picked out."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from govern.data.subgroups import GroupKey
from govern.policy.verdicts import Verdict

UNNAMED = (("group", "one too small to name"),)
WITHHELD = "its figures are withheld, so that a smaller group's cannot be worked out"


def _can_be_named(verdict: Verdict, smallest: int) -> bool:
    vanished = not verdict.rows and verdict.harm is not None and verdict.value is None
    return not verdict.subgroup or verdict.rows >= smallest or vanished


def _blurred(verdict: Verdict) -> Verdict:
    """Harm is always told, to two digits."""
    if verdict.value is None:
        return verdict
    if verdict.status not in ("watch", "breach"):
        return replace(verdict, value=None, low=None, high=None, n=0, reason=WITHHELD)
    value, low, high = (each and float(f"{each:.2g}") for each in (verdict.value, verdict.low, verdict.high))
    return replace(verdict, value=value, low=low, high=high, n=0)


def visible(verdicts: Sequence[Verdict], smallest: int, hidden: Collection[GroupKey] = ()) -> list[Verdict]:
    """For a table of exact figures, `hidden` names the groups whose own figures are left out beside it."""
    shown = [each for each in verdicts if _can_be_named(each, smallest)]
    unnamed = {each.subgroup for each in verdicts} - {each.subgroup for each in shown}
    shown = [_blurred(each) if each.subgroup in hidden or each.versus in hidden else each for each in shown]
    return [replace(each, versus=UNNAMED) if each.versus in unnamed else each for each in shown]
