"""Which features moved the score, and Evidently's other drift tests."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from govern.config.task import Task
from govern.data.rows import Rows
from govern.data.subgroups import category
from govern.errors import InputError, suggest
from govern.metrics.evidence.binning import Binning
from govern.metrics.evidence.sample import Undefined
from govern.metrics.registry import Group, Measurement, record, register
from govern.metrics.stats.intervals import Estimate, normal

SWEEPS, SHRINK = 6, 10.0

register(
    "score_shift_explained",
    "the shift in the mean score due to a feature",
    """The change in a feature's bins times their effects on the score, from an additive fit on the reference.
    The features' parts add up to the explained shift. With many classes: half the sum of the absolute shifts.""",
    "normal",
    None,
    "reference",
)
register(
    "drift_test",
    "the drift test's score",
    "Evidently's score for each test under `drift_tests`, as `column (test)`. Nulls are left out.",
    None,
    None,
    "reference",
)
register(
    "drift_detected",
    "drift by Evidently's test",
    "1 where that score passes Evidently's default threshold, else 0.",
    None,
    None,
    "reference",
)


def effects(rows: Rows, codes: dict[str, np.ndarray], binnings: dict[str, Binning]) -> dict[str, np.ndarray]:
    """By feature, each score's additive effect of each bin. Backfitting lets correlated features share the credit."""
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight / rows.weight.mean()
    left = np.ascontiguousarray((rows.scores - weight @ rows.scores / weight.sum()).T)
    wide = {name: code.astype(np.intp) for name, code in codes.items()}
    sizes = {name: np.bincount(code, weight, binnings[name].size) for name, code in wide.items()}
    by_feature = {name: np.zeros((len(left), binnings[name].size)) for name in codes}
    for _ in range(SWEEPS):
        for name, code in wide.items():
            for residual, effect in zip(left, by_feature[name], strict=True):
                step = (
                    np.bincount(code, residual if rows.weight is None else residual * weight, len(effect))
                    - SHRINK * effect
                ) / (sizes[name] + SHRINK)
                effect += step
                residual -= step[code]
    return by_feature


def _explained(group: Group, name: str, effect: np.ndarray) -> Estimate:
    assert group.reference
    shares = [bins / bins.sum() for bins in (group.tally.bins[name], group.reference.bins[name])]
    sizes = group.sample.effective, group.reference.samples[0].effective
    change = effect @ (shares[0] - shares[1])
    spread = np.max([effect**2 @ share - (effect @ share) ** 2 for share in shares], axis=0).clip(0)
    # Both samples' bins are noisy, and so are the effects, which were learned from the reference's rows in each bin.
    learned = ((shares[0] - shares[1]) ** 2 / (shares[1] * sizes[1] + SHRINK)).sum()
    error = np.sqrt(spread * (1 / sizes[0] + 1 / sizes[1] + learned) + (np.abs(effect).max(axis=1) / sizes[0]) ** 2)
    if len(change) == 1:
        return normal(float(change[0]), float(error[0]) ** 2, group.sample.n)
    return normal(float(np.abs(change).sum()) / 2, (float(error.sum()) / 2) ** 2, group.sample.n).within(0, 1)


def explained(group: Group, found: dict[str, np.ndarray], window: str | None) -> list[Measurement]:
    """The feature that explains most comes first."""
    figures = [
        record("score_shift_explained", (), name, window, partial(_explained, group, name, effect))
        for name, effect in found.items()
        if name in group.tally.bins
    ]
    return sorted(figures, key=lambda each: -abs(each.value or 0))


Values = tuple[np.ndarray, list[str]]
"""A column without its nulls or its order: sorted numbers, or the count of each listed category."""


def values(rows: Rows, task: Task) -> dict[str, Values]:
    if not task.drift_tests:
        return {}
    by_feature: dict[str, Values] = {}
    for name in task.features:
        if rows.is_number(name):
            by_feature[name] = np.sort(rows.numbers(name)[np.isfinite(rows.numbers(name))]), []
        else:
            codes, names = rows.categories(name)
            counts = np.bincount(codes, minlength=len(names))
            present = np.flatnonzero(counts[:-1])
            by_feature[name] = counts[present], [category(names[at]) for at in present]
    scores = zip(task.columns.score.values(), rows.scores.T, strict=True)
    return by_feature | {name: (np.sort(score), []) for name, score in scores}


def stat_tests(task: Task) -> dict[str, dict[Any, Any]]:
    """Each configured test, by the kinds of column that it takes."""
    if not task.drift_tests:
        return {}
    from evidently.legacy.calculations.stattests import registry

    known = registry._registered_stat_tests
    for name in (name for name in task.drift_tests if name not in known):
        raise InputError(f"drift_tests: Evidently has no test '{name}'. {suggest(name, known, 30)}")
    return {
        name: {kind.value: partial(test, feature_type=kind, threshold=None) for kind, test in known[name].items()}
        for name in task.drift_tests
    }


def _tested(test: Any, before: Values, after: Values) -> Any:
    import pandas as pd

    sides = [pd.Series(np.repeat(names, data) if names else data) for data, names in (before, after)]
    if not all(map(len, sides)):
        raise Undefined("the column has no values")
    try:
        with warnings.catch_warnings(action="ignore"):
            return test(*sides)
    except (ValueError, ArithmeticError, IndexError, np.linalg.LinAlgError):
        raise Undefined("Evidently cannot run this test on these values") from None


def drift_tests(rows: Rows, task: Task, reference: dict[str, Values], window: str | None) -> Iterator[Measurement]:
    for column, after in values(rows, task).items():
        for name, kinds in stat_tests(task).items():
            kind = "cat" if after[1] or reference.get(column, after)[1] else "num"
            if kind not in kinds or column not in reference:
                continue
            about = f"{column} ({name})"
            try:
                result = _tested(kinds[kind], reference[column], after)
            except Undefined as why:
                yield Measurement("drift_test", (), about, window, n=len(rows), reason=str(why))
                continue
            yield record("drift_test", (), about, window, partial(Estimate, float(result.drift_score), len(rows)))
            yield Measurement("drift_detected", (), about, window, float(result.drifted), n=len(rows))
