"""Drift from the reference. The statistic is Evidently's; the frozen bins and the interval are added here."""

import math

import numpy as np
from scipy.special import ndtri

from govern.metrics.definitions.decisions import EXACT
from govern.metrics.evidence.binning import NULL, UNSEEN
from govern.metrics.evidence.sample import Undefined
from govern.metrics.registry import Group, metric
from govern.metrics.stats.intervals import Estimate, clopper_pearson


class _Counted:
    """Bin counts behind the few Series methods that Evidently's PSI calls, so that no rows are needed."""

    ROWS = 2**40

    def __init__(self, weights: np.ndarray) -> None:
        scaled = (weights / weights.sum() * self.ROWS).tolist()
        self.counts = {code: rows for code, rows in enumerate(scaled) if rows > 0}

    def __len__(self) -> int:
        return self.ROWS

    def dropna(self) -> "_Counted":
        return self

    def unique(self) -> list[int]:
        return list(self.counts)

    def nunique(self) -> int:
        return len(self.counts)

    def value_counts(self) -> dict[int, float]:
        return self.counts


def evidently_psi(reference: np.ndarray, current: np.ndarray) -> float:
    from evidently.legacy.calculations.stattests import psi_stat_test
    from evidently.legacy.core import ColumnType

    return float(psi_stat_test.func(_Counted(reference), _Counted(current), ColumnType.Categorical, 0.1)[0])


def _statistic(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """From counts: the smoothed PSI times the effective size, a noncentral chi-square, and its root's standard
    error."""
    m, n = before.sum(), after.sum()
    p, q = (before + 0.5) / (m + len(before) / 2), (after + 0.5) / (n + len(after) / 2)
    size, log = m * n / (m + n), np.log(q / p)
    value = float((q - p) @ log)
    by_after, by_before = log + 1 - p / q, 1 - log - q / p
    variance = (q @ by_after**2 - (q @ by_after) ** 2) / n + (p @ by_before**2 - (p @ by_before) ** 2) / m
    return value * size, math.sqrt(max(1.0, variance * size / (4 * value))) if value > 0 else 1.0


def drifted(group: Group) -> list[str]:
    return list(group.tally.bins)


def _bins(group: Group, column: str) -> tuple[np.ndarray, np.ndarray]:
    """The reference's and the group's bins, scaled to their effective numbers of rows."""
    assert group.reference
    if column not in group.tally.bins or column not in group.reference.bins:
        raise Undefined(f"the reference has no column '{column}'")
    before, after = group.reference.bins[column], group.tally.bins[column]
    if len(before) != len(after):
        raise Undefined("the window was counted in other bins than the reference's")
    if before.sum() <= 0 or after.sum() <= 0:
        raise Undefined("no rows")
    return before / before.sum() * group.reference.samples[0].effective, after / after.sum() * group.sample.effective


@metric("drift (PSI)", "noncentral chi-square", "reference", about=drifted, better="lower")
def psi(group: Group, column: str) -> Estimate:
    """Evidently's population stability index over the reference's deciles or categories, with bins for nulls and
    for unseen categories. Subgroups have it for the score alone."""
    before, after = _bins(group, column)
    value = evidently_psi(before, after)
    m, n = before.sum(), after.sum()
    size, used = m * n / (m + n), before + after > 0
    # Chi-square theory fails in nearly empty bins. Merging them can only lower the true PSI, so the low bound holds.
    sparse = used & ((before + after) * min(m, n) / (m + n) < 5)
    if sparse.any():
        merged = [np.r_[side[used & ~sparse], side[sparse].sum()] for side in (before, after)]
    else:
        merged = [side[used] for side in (before, after)]
    (least, least_error), (most, most_error) = _statistic(*merged), _statistic(before[used], after[used])
    half = max(len(merged[0]) - 2, 0) / 2

    def bounds(tail: float) -> tuple[float, float]:
        # Sankaran: the root of a noncentral chi-square, less half its spare freedom, is nearly normal.
        z = -float(ndtri(tail))
        low = max(math.sqrt(max(least - half, 0)) - z * least_error, 0) ** 2 - half
        high = (math.sqrt(max(most - half, half)) + z * most_error) ** 2 - half
        return min(max(low, 0) / size, value), max(high / size, value)

    return Estimate(value, group.sample.n, bounds)


def features(group: Group) -> list[str]:
    return [name for name in group.task.features if name in group.tally.bins]


def _share(group: Group, column: str, at: int) -> Estimate:
    counts = _bins(group, column)[1]
    share = float(counts[at] / counts.sum())
    return Estimate(share, group.sample.n, lambda tail: clopper_pearson(share, group.sample.effective, tail))


@metric("the share of nulls", EXACT, "reference", about=features, percent=True, better="lower")
def null_share(group: Group, column: str) -> Estimate:
    """The share of rows in which the feature is missing."""
    return _share(group, column, NULL)


@metric("the share of unseen categories", EXACT, "reference", about=features, percent=True, better="lower")
def unseen_share(group: Group, column: str) -> Estimate:
    """The share of rows with a category that the reference lacks."""
    return _share(group, column, UNSEEN)
