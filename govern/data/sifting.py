"""Set a window's bad rows aside, count them, and say whether the rest can stand for the window."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import bdtrc

from govern.config.task import Task
from govern.data import subgroups
from govern.data.checks import FAR, Check, failure_text, failures
from govern.data.faults import Fault, faults
from govern.data.repeats import repeats
from govern.data.rows import UNLABELLED, Rows

BY_CHANCE = 1e-3
"""How often bad rows that fall at random are taken for uneven ones."""
FEWEST_UNEVEN = 3
HIDDEN_EVENTS = 0.2
"""Rows whose outcome cannot be read may all be events, so they must be fewer than this share of the events."""
READERS_ROLES = ("astray", "problem", "part", "nth", "scored_before", "scored_again")


@dataclass(frozen=True)
class Unplaced:
    """Rows of the source that have no usable time, and no neighbour to take a window from."""

    rows: int = 0
    share: float = 0.0


@dataclass(frozen=True, eq=False)
class Sifted:
    rows: Rows
    """Those to measure. A quarantined window keeps its bad rows, which are then counted but not measured."""
    logged: Rows
    """The same, with the scorings that were replaced. History is compared with these."""
    checks: list[Check]
    set_aside: dict[str, int] = field(default_factory=dict)
    """By check, the rows that do not count: copies, replaced scorings and bad rows."""
    place: str | None = None
    """Of a quarantined window's first bad row."""

    def failure(self, label: str) -> str:
        return f"{self.place or label}: {failure_text(self.checks)}."

    @property
    def located_checks(self) -> list[Check]:
        checks = list(self.checks)
        if self.place:
            last = checks.index(failures(checks)[-1])
            checks[last] = replace(checks[last], detail=f"{checks[last].detail}. The first is at {self.place}")
        return checks

    @property
    def valid(self) -> bool:
        return not failures(self.checks)


def _is_uneven(codes: np.ndarray, bad: np.ndarray, among: np.ndarray, limit: float) -> bool:
    """Whether one of the kinds `among` loses more than the limit of its rows, and more than chance would take."""
    sizes, lost = np.bincount(codes, minlength=len(among)), np.bincount(codes[bad], minlength=len(among))
    chance = bdtrc(lost - 1, int(bad.sum()), sizes / len(codes))
    return bool((among & (lost >= FEWEST_UNEVEN) & (lost > limit * sizes) & (chance * among.sum() < BY_CHANCE)).any())


def _uneven(rows: Rows, task: Task, bad: np.ndarray) -> Iterator[str]:
    """Of what the bad rows hold more than their share."""
    label, classes = rows.label.astype(np.intp), len(rows.labels)
    events = np.arange(classes + 1) > (0 if task.classes else 1)
    if _is_uneven(np.maximum(label, UNLABELLED) + 1, bad, events, task.bad_rows):
        yield "one class" if task.classes else "the events"
    unread = int((bad & (label < UNLABELLED)).sum())
    rarest = np.bincount(label[label >= 0], minlength=classes)[events[1:]].min()
    if unread >= FEWEST_UNEVEN and unread > HIDDEN_EVENTS * rarest and not task.classes:
        yield "the outcomes that may be events"
    for cuts in dict.fromkeys(task.subgroups):
        if all(cut.column in rows.columns.column_names for cut in cuts):
            codes, keys = subgroups.split(rows, cuts)
            named = np.array([subgroups.MISSING not in dict(key).values() for key in keys])
            if _is_uneven(codes, bad, named, task.bad_rows):
                yield f"a group by {' and '.join(repr(cut.column) for cut in cuts)}"


def _in_turn(every: Sequence[Fault], dropped: np.ndarray) -> Iterator[Fault]:
    """Each row under its first fault alone."""
    for fault in every:
        yield replace(fault, rows=fault.rows & ~dropped)
        dropped = dropped | fault.rows


def _first(rows: Rows, among: np.ndarray) -> tuple[int, int]:
    parts, order = (rows.roles[name].to_numpy()[among] for name in ("part", "nth"))
    first = np.lexsort((order, parts))[0]
    return int(parts[first]), int(order[first])


def _checks(rows: Rows, task: Task, found: list[Fault], own: int, unplaced: Unplaced) -> Iterator[Check]:
    """`own` counts the rows without their copies and replaced scorings."""
    bad = np.logical_or.reduce([each.rows for each in found if each.check != FAR])
    too_many = int(bad.sum()) / max(own, 1) + unplaced.share > task.bad_rows + 1e-12
    for fault in found:
        count = int(fault.rows.sum())
        detail = f"{count:,} of {own:,} rows {fault.what}" if count else ""
        yield Check(fault.check, not (count and too_many and fault.check != FAR), detail)
    if unplaced.rows:
        what = f"{unplaced.rows:,} rows of the source ({unplaced.share:.2%}) have no usable time, and fit no window"
        yield Check("times readable", not too_many, what)
    if too_many or bad.sum() < FEWEST_UNEVEN:
        return
    garbled = np.logical_or.reduce([each.rows & (each.check == "lines readable") for each in found])
    if uneven := list(_uneven(rows, task, bad & ~garbled)):
        reasons = " or ".join(dict.fromkeys(each.what for each in found if each.rows.any()))
        what = f"the {int(bad.sum()):,} bad rows hold more than their share of {' and of '.join(uneven)}"
        yield Check("bad rows even", False, f"{what}. They {reasons}")


def sift(
    rows: Rows,
    task: Task,
    place: Callable[[int, int], str],
    more: Sequence[Fault] = (),
    unplaced: Unplaced | None = None,
) -> Sifted:
    """`place` finds a row in its source, by its part and its order there."""
    count = len(rows)
    if not count:
        return Sifted(rows, rows, [Check("rows present", False, "there are no predictions")])
    every = [*faults(rows, task), *more]
    copies = replaced = np.zeros(count, bool)
    if "id" in rows.roles.column_names:
        repeated = repeats(rows, task, ~np.logical_or.reduce([each.rows for each in every]))
        copies, replaced = repeated.copies, repeated.replaced
        what = f"have a missing or repeated '{task.columns.id or task.columns.entity}' (see `repeated_ids`)"
        every.append(Fault("ids unique", what, repeated.unclear))
    found = list(_in_turn(every, copies | replaced))
    bad = np.logical_or.reduce([each.rows for each in found])
    aside = bad | copies | replaced

    checks = list(_checks(rows, task, found, count - int((copies | replaced).sum()), unplaced or Unplaced()))
    none_left = bool(aside.all()) and not failures(checks)
    checks.insert(0, Check("rows present", not none_left, "no prediction is left" if none_left else ""))
    dropped = [
        Fault("copies", "are exact copies of others, and count once", copies),
        Fault("rescorings", "were scored again later, and the last scoring counts", replaced),
    ]
    for each in dropped:
        if each.rows.any():
            checks.append(Check(each.check, True, f"{int(each.rows.sum()):,} of {count:,} rows {each.what}"))
    set_aside: Counter[str] = Counter()
    for each in (*found, *dropped):
        set_aside[each.check] += int(each.rows.sum())

    plain = rows.without_roles(*READERS_ROLES)
    if failures(checks):
        whole = plain.take(~copies) if copies.any() else plain
        return Sifted(whole, whole, checks, dict(+set_aside), place(*_first(rows, bad)) if bad.any() else None)
    kept = plain.take(~aside) if aside.any() else plain
    return Sifted(kept, plain.take(~aside | replaced) if replaced.any() else kept, checks, dict(+set_aside))
