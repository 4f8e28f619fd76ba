"""Which groups' figures are left out of what is shown, logged and sent, so that nobody can be picked out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

from govern.data.subgroups import GroupKey, describe
from govern.metrics.registry import METRICS, Measurement


def _columns(key: GroupKey) -> tuple[str, ...]:
    return tuple(column for column, _ in key)


def _sums(keys: Iterable[GroupKey]) -> list[list[GroupKey]]:
    """The sets of groups that add up to a larger one: those of a kind, and those of a kind within a wider group."""
    sums = defaultdict(list)
    for key in filter(None, keys):
        for length in range(len(key)):
            for wider in combinations(key, length):
                sums[_columns(key), wider].append(key)
    return list(sums.values())


def covered(sizes: Mapping[GroupKey, int], smallest: int) -> set[GroupKey]:
    """The groups that are too small, and as few others as keep those from being worked out by subtraction."""
    hidden = {key for key, size in sizes.items() if key and size < smallest}
    sums, changed = _sums(sizes) if hidden else [], True
    while changed:
        changed = False
        for members in sums:
            own = [sizes[key] for key in members if key in hidden and sizes[key]]
            others = [key for key in members if key not in hidden]
            if own and others and (len(own) == 1 or sum(own) < smallest):
                hidden.add(min(others, key=lambda key: (sizes[key], key)))
                changed = True
    return hidden


def _covered_by(figures: Sequence[Measurement], metric: str, smallest: int) -> set[tuple[str | None, GroupKey]]:
    sizes: dict[str | None, dict[GroupKey, int]] = defaultdict(dict)
    for each in figures:
        if each.metric == metric:
            sizes[each.window][each.subgroup] = max(each.n, sizes[each.window].get(each.subgroup, 0))
    hidden = {(window, key) for window, own in sizes.items() for key in covered(own, smallest)}
    return hidden | {(window, ()) for window, own in sizes.items() if metric != "rows" and own.get((), 0) < smallest}


def hidden_groups(figures: Sequence[Measurement], smallest: int) -> set[GroupKey]:
    """Of one window: those that `large_enough` leaves figures of out."""
    hidden = _covered_by(figures, "rows", smallest) | _covered_by(figures, "prevalence", smallest)
    return {key for _, key in hidden if key}


def large_enough(figures: Iterable[Measurement], smallest: int) -> list[Measurement]:
    """Without the groups that are covered for their few rows, or the outcomes of those with few known ones."""
    figures = list(figures)
    small, thin = _covered_by(figures, "rows", smallest), _covered_by(figures, "prevalence", smallest)
    # A gap to a hidden group gives that group's figure away.
    gaps = {
        (window, _columns(key), f"against {name}")
        for window, key in small | thin
        for name in (describe(key), "a small group")
    }
    kept = []
    for figure in figures:
        group = (figure.window, figure.subgroup)
        if group in small or (group in thin and "outcomes" in METRICS[figure.metric].needs):
            continue
        if (figure.window, _columns(figure.subgroup), figure.note) in gaps:
            continue
        if figure.metric.startswith("reliability_") and figure.n < smallest / 4:
            continue
        if figure.metric == "segment_brier_rise" and figure.feature and figure.n < smallest:
            continue
        kept.append(figure)
    return kept
