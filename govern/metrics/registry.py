"""The metric registry. Measuring, the policy schema, error suggestions and the docs table all read it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, cast

from govern.config.task import Task
from govern.data.subgroups import GroupKey, describe
from govern.metrics.evidence.group_stats import GroupStats
from govern.metrics.evidence.sample import Sample, Undefined
from govern.metrics.stats.intervals import TAIL, Estimate, combine

Need = Literal[
    "outcomes",
    "decisions",
    "probabilities",
    "reference",
    "costs",
    "capacity",
    "review",
    "logged",
    "binary",
    "multiclass",
]
SETTINGS: dict[Need, tuple[Callable[[Task], Any], str]] = {
    "costs": (lambda task: task.priced, "`costs`"),
    "capacity": (lambda task: task.capacity, "`capacity`"),
    "review": (lambda task: task.review_band, "`review_band`"),
    "logged": (lambda task: task.columns.decision, "a `decision` column"),
    "binary": (lambda task: not task.classes, "a single score column"),
    "multiclass": (lambda task: task.classes, "a score column for each class"),
}
"""Needs without which a metric is left out, and not merely null."""


@dataclass(frozen=True, eq=False)
class Group:
    """All that a metric may look at."""

    tally: GroupStats
    task: Task
    threshold: float | None = 0.5
    reference: GroupStats | None = None
    facts: dict[str, float] = field(default_factory=dict)

    @property
    def sample(self) -> Sample:
        return self.tally.samples[0]


@dataclass(frozen=True, slots=True)
class Measurement:
    metric: str
    subgroup: GroupKey = ()
    feature: str | None = None
    """What the figure is about: a column, a class, a bin or a segment."""
    window: str | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0
    reason: str | None = None
    """Why there is no value."""
    note: str | None = None
    """What the value assumes, or why it has no interval."""

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__} | {"subgroup": dict(self.subgroup)}

    def to_row(self) -> dict[str, Any]:
        """For a table, with the subgroup in words."""
        return self.to_dict() | {"subgroup": describe(self.subgroup)}


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    """How a sentence names it."""
    definition: str
    interval: str | None
    compute: Callable[[Group, str | None], Estimate] | None
    """None for a figure that is made from more than one group's tally, and so cannot be pooled."""
    about: Callable[[Group], Sequence[str | None]] = lambda group: [None]
    needs: frozenset[Need] = frozenset()
    percent: bool = False
    pooled: bool = True
    """False where the value grows with the number of windows, as a count does."""
    by_class: bool = False
    better: Literal["higher", "lower"] | None = None

    def lacks(self, task: Task) -> str | None:
        """The setting without which the metric does not apply."""
        return next((name for need, (has, name) in SETTINGS.items() if need in self.needs and not has(task)), None)

    def estimate(self, group: Group, about: str | None = None) -> Estimate:
        if "probabilities" in self.needs and not group.task.probabilities:
            raise Undefined("the score is a rank, which has no calibration")
        if "decisions" in self.needs and group.threshold is None and not group.task.columns.decision:
            raise Undefined("the score is a rank and no threshold is set")
        if "outcomes" in self.needs and group.sample.known.total <= 0:
            raise Undefined("no outcomes")
        if "reference" in self.needs and group.reference is None:
            raise Undefined("the reference has no such rows")
        if self.compute is None:
            raise Undefined("measured for single windows only")
        return self.compute(group, about)


METRICS: dict[str, Metric] = {}
Function = TypeVar("Function", bound=Callable[..., Estimate])


def register(
    name: str, title: str, definition: str, interval: str | None, compute: Any = None, needs: str = "", **more: Any
) -> None:
    METRICS[name] = Metric(
        name,
        title,
        " ".join(definition.split()),
        interval,
        compute,
        needs=frozenset(cast(list[Need], needs.split())),
        **more,
    )


def metric(title: str, interval: str | None, needs: str = "outcomes", **more: Any) -> Callable[[Function], Function]:
    """Register a function of a group, or of a group and each thing that `about` lists. Its docstring defines it."""

    def decorate(function: Function) -> Function:
        compute = function if "about" in more else lambda group, about: function(group)
        register(function.__name__, title, function.__doc__ or "", interval, compute, needs, **more)
        return function

    return decorate


def macro(parts: Sequence[Estimate], group: Group) -> Estimate:
    return combine(parts, [1 / len(parts)] * len(parts), independent=False, n=group.sample.known.n)


def class_metric(
    title: str,
    interval: str | None,
    needs: str = "outcomes",
    *,
    overall: Callable[[Group], Estimate] | Literal["macro"] | None = "macro",
    **more: Any,
) -> Callable[[Function], Function]:
    """Register a function of one class against the rest. With many classes, `overall` is the figure for them all."""

    def decorate(function: Function) -> Function:
        def of_class(group: Group, name: str) -> Estimate:
            return function(group.tally.samples[group.task.classes.index(name)], group)

        def compute(group: Group, about: str | None) -> Estimate:
            if not group.task.classes:
                return function(group.sample, group)
            if about is not None:
                return of_class(group, about)
            if callable(overall):
                return overall(group)
            parts = []
            for name in group.task.classes:
                try:
                    parts.append(of_class(group, name))
                except Undefined as why:
                    raise Undefined(f"class {name}: {why}") from None
            return macro(parts, group)

        def about(group: Group) -> list[str | None]:
            if overall or not group.task.classes:
                return [None, *group.task.classes]
            return list(group.task.classes)

        register(
            function.__name__,
            title,
            function.__doc__ or "",
            interval,
            compute,
            needs,
            about=about,
            by_class=True,
            **more,
        )
        return function

    return decorate


def finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def record(
    name: str, key: GroupKey, about: str | None, window: str | None, compute: Callable[[], Estimate], n: int = 0
) -> Measurement:
    """An estimate with its 95% interval, or the reason that there is none."""
    try:
        estimate = compute()
    except Undefined as why:
        return Measurement(name, key, about, window, n=n, reason=str(why))
    if not math.isfinite(estimate.value):
        return Measurement(name, key, about, window, n=estimate.n, reason="too large to represent")
    low, high = estimate.bounds(TAIL) if estimate.bounds else (math.nan, math.nan)
    value = float(estimate.value)
    return Measurement(
        name,
        key,
        about,
        window,
        value,
        finite(min(low, value)),
        finite(max(high, value)),
        estimate.n,
        None,
        estimate.note,
    )
