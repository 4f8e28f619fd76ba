"""A group's evidence in one window, in a form that can be stored and pooled."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from propcache import cached_property

from govern.data.subgroups import GroupKey
from govern.metrics.evidence.sample import Sample, merge


@dataclass(frozen=True, eq=False)
class GroupStats:
    samples: tuple[Sample, ...]
    """One for a binary model; else each class against the rest."""
    bins: dict[str, np.ndarray] = field(default_factory=dict)
    """By column, the weight in each of the reference's bins."""
    repeats: np.ndarray | None = None
    """By class and for all rows: their number, then the sums of `Rows.repeats` over them."""

    def condensed(self, without: Collection[str] = ()) -> "GroupStats":
        """`without` names extra values that are not worth keeping."""
        samples = [sample.condensed for sample in self.samples]
        extras = [{name: values for name, values in each.extra.items() if name not in without} for each in samples]
        return replace(
            self, samples=tuple(replace(each, extra=extra) for each, extra in zip(samples, extras, strict=True))
        )

    def without_outcomes(self) -> "GroupStats":
        return replace(
            self, samples=tuple(replace(each, label=np.full(len(each), -1, np.int8)) for each in self.samples)
        )

    @cached_property
    def matrix(self) -> np.ndarray:
        """Weights, squared weights and rows, each by actual and predicted class."""
        if len(self.samples) == 1:
            return self.samples[0].cells
        chosen = [sample.where(sample.flagged).known for sample in self.samples]
        lines = [
            [np.bincount(s.label, None if s.mass is None else s.mass[line], len(chosen)) for s in chosen]
            for line in range(3)
        ]
        return np.transpose(lines, (0, 2, 1)) * np.array([1, self.samples[0].design_effect, 1])[:, None, None]


Evidence = dict[GroupKey, GroupStats]


def _earlier_rows(by_lag: np.ndarray, windows: int) -> np.ndarray:
    """An entity's rows in that many earlier windows. Past the lags that were counted, it recurs as it did in them."""
    return np.asarray(by_lag[:, :windows].sum(axis=1) * max(windows / by_lag.shape[1], 1))


def design_effect(repeats: Sequence[tuple[int, np.ndarray]]) -> float:
    """The design effect if an entity's rows were copies of one another: rows per entity, as a row sees it.

    Each window comes with how many pooled windows lie before it. The worst class counts, since fraud may be one
    entity's many rows among everyone else's few.
    """
    rows = sum(table[:, 0] for _, table in repeats)
    pairs = sum(table[:, 1] + 2 * _earlier_rows(table[:, 2:], before) for before, table in repeats)
    return float(np.max(pairs / np.maximum(rows, 1), initial=1.0)) if repeats else 1.0


def pool(tallies: Sequence[tuple[int, GroupStats]]) -> GroupStats:
    """Windows as one. Each tally comes with its window's number in the calendar, oldest first."""
    first, latest = tallies[0][0], tallies[-1][1]
    if len(tallies) == 1:
        return latest
    widened = design_effect([(at - first, tally.repeats) for at, tally in tallies if tally.repeats is not None])
    samples = tuple(merge([tally.samples[at] for _, tally in tallies], widened) for at in range(len(latest.samples)))
    bins = {}
    for name, own in latest.bins.items():
        alike = [tally.bins[name] for _, tally in tallies if len(tally.bins.get(name, ())) == len(own)]
        bins[name] = np.sum(alike, axis=0)
    return GroupStats(samples, bins)
