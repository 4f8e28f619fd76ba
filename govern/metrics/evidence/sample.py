"""What every metric reads: one group's rows for one class, sorted by score.

A row may stand for many. That is how a window is condensed to a score histogram for the ledger, and how the same
metric code then runs on several windows pooled.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import NamedTuple, TypeVar

import numpy as np
from propcache import cached_property  # on Python 3.11 the standard one makes threads queue
from scipy.special import expit

# A histogram bin holds at most 1% of the rows and spans at most 0.2 in log odds.
QUANTILES = np.arange(100) / 100
EDGES = np.r_[np.nextafter(0, 1), expit(np.arange(-14, 14.1, 0.2)), 1]
SMALL = 5_000


class Undefined(Exception):
    """A value does not exist. The text says why."""


class Steps(NamedTuple):
    """Rising scores: the non-events below the lowest event, its score, those up to the next event, and so on."""

    score: np.ndarray
    """The distinct scores of events. They are the odd steps."""
    events: np.ndarray
    others: np.ndarray
    events2: np.ndarray
    others2: np.ndarray


@dataclass(frozen=True, eq=False)
class Sample:
    score: np.ndarray
    label: np.ndarray
    """The class number; negative where the outcome is not known."""
    flagged: np.ndarray
    positive: int = 1
    mass: np.ndarray | None = None
    """Three lines: weights, sums of squared weights, numbers of rows. None when all are 1."""
    extra: dict[str, np.ndarray] = field(default_factory=dict)
    """Further values of each row, which condense to their mean."""
    design_effect: float = 1.0
    """How much repeated entities widen every variance."""

    def __len__(self) -> int:
        return len(self.score)

    def take(self, at: np.ndarray) -> "Sample":
        mass = None if self.mass is None else self.mass[:, at]
        extra = {name: values[at] for name, values in self.extra.items()}
        return Sample(
            self.score.take(at),
            self.label.take(at),
            self.flagged.take(at),
            self.positive,
            mass,
            extra,
            self.design_effect,
        )

    def where(self, mask: np.ndarray) -> "Sample":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def value(self, name: str, reason: str) -> np.ndarray:
        if name not in self.extra:
            raise Undefined(reason)
        return self.extra[name]

    def _sum(self, line: int, values: np.ndarray | None) -> float:
        if self.mass is not None:
            return float(self.mass[line].sum() if values is None else self.mass[line] @ values)
        if values is None:
            return float(len(self))
        return float(np.count_nonzero(values) if values.dtype == bool else values.sum())

    def sum(self, values: np.ndarray | None = None) -> float:
        """The weighted sum of `values`, or of ones."""
        return self._sum(0, values)

    def sum2(self, values: np.ndarray | None = None) -> float:
        """The same with squared weights, which is what variances need."""
        return self._sum(1, values) * self.design_effect

    def count(self, mask: np.ndarray | None = None) -> int:
        return round(self._sum(2, mask))

    @cached_property
    def total(self) -> float:
        return self.sum()

    @cached_property
    def n(self) -> int:
        return self.count()

    @cached_property
    def effective(self) -> float:
        """Kish's effective number of rows."""
        return self.total**2 / self.sum2() if self.total else 0.0

    @cached_property
    def weight(self) -> np.ndarray:
        return np.ones(len(self)) if self.mass is None else self.mass[0]

    @cached_property
    def event(self) -> np.ndarray:
        return np.asarray(self.label == self.positive)

    @cached_property
    def _known(self) -> "Sample | None":
        # None for the sample itself, since a reference cycle would keep a window in memory after its turn.
        return None if (mask := self.label >= 0).all() else self.take(np.flatnonzero(mask))

    @property
    def known(self) -> "Sample":
        return self if self._known is None else self._known

    @cached_property
    def events(self) -> "Sample":
        return self.take(np.flatnonzero(self.event))

    @cached_property
    def others(self) -> "Sample":
        return self.take(np.flatnonzero(~self.event & (self.label >= 0)))

    @cached_property
    def cells(self) -> np.ndarray:
        """Weights, squared weights and rows, each as [[tn, fp], [fn, tp]]."""
        cells = np.array(
            [
                [side._sum(line, mask) for side in (self.others, self.events) for mask in (~side.flagged, side.flagged)]
                for line in range(3)
            ]
        )
        cells[1] *= self.design_effect
        return cells.reshape(3, 2, 2)

    @cached_property
    def log_odds(self) -> np.ndarray:
        return log_odds(self.score)

    def below(self, at: np.ndarray, line: int = 0) -> np.ndarray:
        """The weight of the rows before each position."""
        return at.astype(float) if self.mass is None else np.r_[0, np.cumsum(self.mass[line])][at]

    @cached_property
    def steps(self) -> Steps:
        """All that ranking and isotonic regression need, in a size that follows the events and not the rows."""
        events, others = self.events, self.others
        firsts = np.flatnonzero(np.diff(events.score, prepend=-np.inf))
        score = events.score[firsts]
        event_cuts = np.r_[firsts, len(events)].repeat(2)
        other_cuts = np.zeros(2 * len(score) + 2, np.intp)
        other_cuts[1:-1:2] = np.searchsorted(others.score, score, "left")
        other_cuts[2::2] = np.searchsorted(others.score, score, "right")
        other_cuts[-1] = len(others)
        weights = [
            np.diff(side.below(cuts, line)) * (self.design_effect if line else 1)
            for line in (0, 1)
            for side, cuts in ((events, event_cuts), (others, other_cuts))
        ]
        return Steps(score, *weights)

    @cached_property
    def condensed(self) -> "Sample":
        """The score histogram by outcome and decision."""
        if not len(self):
            return replace(self)
        marks = np.r_[self.score[(QUANTILES * len(self)).astype(np.intp)], EDGES]
        starts = np.unique(np.searchsorted(self.score, marks))
        starts = starts[starts < len(self)]
        sizes = np.diff(starts, append=len(self))
        lowest, highest = self.score[starts], self.score[starts + sizes - 1]
        weights = sizes if self.mass is None else np.add.reduceat(self.mass[0], starts)
        sums = np.add.reduceat(self.score if self.mass is None else self.score * self.mass[0], starts)
        centre = np.clip(sums / np.where(weights > 0, weights, 1), lowest, highest)
        width = 2 * (int(self.label.max()) + 2)
        cell = np.repeat(np.arange(len(starts)) * width, sizes)
        cell += (self.label + 1) * 2 + self.flagged
        rows = np.bincount(cell)
        kept = np.flatnonzero(rows)
        mass = np.array(
            [rows[kept]] * 3 if self.mass is None else [np.bincount(cell, line)[kept] for line in self.mass], float
        )
        extra = {
            name: np.bincount(cell, values * self.weight)[kept] / np.where(mass[0] > 0, mass[0], 1)
            for name, values in self.extra.items()
        }
        labels = (kept % width // 2 - 1).astype(np.int8)
        return Sample(centre[kept // width], labels, kept % 2 == 1, self.positive, mass, extra, self.design_effect)

    @property
    def coarse(self) -> "Sample":
        """Few enough rows for the variances and starting values that need no more."""
        return self if len(self) <= SMALL else self.condensed


Result = TypeVar("Result")


def once(function: Callable[[Sample], Result]) -> Callable[[Sample], Result]:
    """Keep a result on its sample, for work that several metrics share."""

    @wraps(function)
    def remembered(sample: Sample) -> Result:
        kept, key = vars(sample), f"{function.__module__}.{function.__name__}"
        if key not in kept:
            kept[key] = function(sample)
        return kept[key]

    return remembered


def merge(samples: Sequence[Sample], design_effect: float) -> Sample:
    """Condensed samples as one."""
    score = np.concatenate([sample.score for sample in samples])
    order = np.argsort(score, kind="stable")
    label = np.concatenate([sample.label for sample in samples])[order]
    flagged = np.concatenate([sample.flagged for sample in samples])[order]
    mass = np.concatenate([np.ones((3, len(s))) if s.mass is None else s.mass for s in samples], axis=1)[:, order]
    shared = [name for name in samples[-1].extra if all(name in sample.extra for sample in samples)]
    extra = {name: np.concatenate([sample.extra[name] for sample in samples])[order] for name in shared}
    return Sample(score[order], label, flagged, samples[-1].positive, mass, extra, design_effect)


def log_odds(sorted_scores: np.ndarray) -> np.ndarray:
    """A score of exactly 0 or 1 has no log odds. It counts as half as far from its end as the nearest other score."""
    inner = sorted_scores[np.searchsorted(sorted_scores, 0, "right") : np.searchsorted(sorted_scores, 1, "left")]
    if len(inner) < len(sorted_scores):
        low, high = (inner[0], 1 - inner[-1]) if len(inner) else (1, 1)
        sorted_scores = np.clip(sorted_scores, max(min(low / 2, 1e-3), 1e-300), 1 - max(min(high / 2, 1e-3), 2e-16))
    return np.asarray(np.log(sorted_scores / (1 - sorted_scores)))
