"""Estimates, and the few kinds of interval that all metrics share. docs/metrics.md gives each one's method."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv, gammainccinv, gammaincinv, ndtri, stdtrit

from govern.metrics.evidence.sample import Sample, Undefined

Bounds = Callable[[float], tuple[float, float]]
"""The low and high bound, each of which the truth passes with at most the given chance."""
TAIL = 0.025
FEWEST_EVENTS = 10
"""Large-sample intervals are withheld below this many events, or non-events."""


@dataclass(frozen=True)
class Estimate:
    value: float
    n: int
    bounds: Bounds | None = None
    note: str | None = None

    def map(self, function: Callable[[float], float]) -> "Estimate":
        """Through a function that only rises or only falls."""
        inner = self.bounds

        def bounds(tail: float) -> tuple[float, float]:
            low, high = sorted(map(function, inner(tail))) if inner else (0, 0)
            return low, high

        return replace(self, value=function(self.value), bounds=bounds if inner else None)

    def at(self, value: float | None) -> "Estimate":
        """Moved to the value measured on the rows, from which a histogram's is a hair off."""
        return self if value is None else replace(self.map(lambda own: own + value - self.value), value=value)

    def within(self, low: float, high: float) -> "Estimate":
        return self.map(lambda value: min(max(value, low), high))

    def needing_events(self, sample: Sample) -> "Estimate":
        if fewer_class(sample) >= FEWEST_EVENTS - 1e-9:
            return self
        return replace(self, bounds=None, note=f"no interval: fewer than {FEWEST_EVENTS} events or non-events")


def fewer_class(sample: Sample) -> float:
    return min(sample.events.effective, sample.others.effective)


def exact(value: float, n: int) -> Estimate:
    """A fact about the rows, which says nothing of other rows and so has no noise."""
    return Estimate(value, n, lambda tail: (value, value))


def clopper_pearson(share: float, trials: float, tail: float) -> tuple[float, float]:
    hits, misses = share * trials, (1 - share) * trials
    low = betaincinv(hits, misses + 1, tail) if hits > 1e-9 else 0.0
    high = 1 - betaincinv(misses, hits + 1, tail) if misses > 1e-9 else 1.0
    return float(low), float(high)


def proportion(hits: Sequence[float] | np.ndarray, misses: Sequence[float] | np.ndarray, reason: str) -> Estimate:
    """From the weight, squared weight and rows of each side. Weights act through an effective size (Korn and
    Graubard)."""
    (a, a2, a_rows), (b, b2, b_rows) = map(float, hits), map(float, misses)
    if a + b <= 0:
        raise Undefined(reason)
    trials = (a + b) ** 2 / (a2 + b2)
    if a > 0 and b > 0:
        trials = min(trials, a * b * (a + b) ** 2 / (b * b * a2 + a * a * b2))
    share = a / (a + b)
    return Estimate(share, round(a_rows + b_rows), lambda tail: clopper_pearson(share, trials, tail))


def share_of(sample: Sample, part: np.ndarray, reason: str = "no rows") -> Estimate:
    """`part` is a mask, or the fraction of each row that counts."""
    hits = np.array([sample.sum(part), sample.sum2(part), sample.count(part)])
    return proportion(hits, np.maximum(np.array([sample.total, sample.sum2(), sample.n]) - hits, 0), reason)


def student(tail: float, freedom: float) -> float:
    return -float(stdtrit(max(freedom, 1), tail))


def normal(value: float, variance: float, n: int, freedom: float = math.inf, bias: float = 0.0) -> Estimate:
    """`bias` is how far noise alone may have raised the value."""
    error = math.sqrt(max(variance, 0))

    def bounds(tail: float) -> tuple[float, float]:
        margin = student(tail, freedom) * error
        return value - margin - max(bias, 0), value + margin - min(bias, 0)

    return Estimate(value, n, bounds)


def bounded(value: float, trials: float, n: int, freedom: float) -> Estimate:
    """A value in 0 to 1 that varies like a share of `trials`, that number being estimated with `freedom`."""
    return Estimate(
        value, n, lambda tail: clopper_pearson(value, trials * (ndtri(tail) / student(tail, freedom)) ** 2, tail)
    )


def skewed_mean(value: float, square: float, extremes: tuple[float, float], sample: Sample) -> Estimate:
    """The mean of a value that a rare row can move far, from its mean square and its plausible extremes.

    A score interval whose variance grows as if the distance to the bound were made up of extreme rows. With none
    seen, it leaves room for about four.
    """
    variance = max(square, 0) / sample.effective
    down, up = (abs(extreme - value) / sample.effective for extreme in extremes)

    def bounds(tail: float) -> tuple[float, float]:
        z = -float(ndtri(tail))
        low, high = (z * z * jump / 2 + z * math.sqrt(variance + (z * jump / 2) ** 2) for jump in (down, up))
        return value - low, value + high

    return Estimate(value, sample.n, bounds)


def of_cells(function: Callable[[np.ndarray], np.ndarray], cells: np.ndarray, reason: str) -> Estimate:
    """Any function of a confusion matrix's shares. Each cell moves to its exact Poisson bounds, and the changes
    add in quadrature (MOVER). `function` takes a stack of matrices."""
    weights, squares, rows = cells
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(function(weights[None])[0])
    if not math.isfinite(value):
        raise Undefined(reason)
    mass, square, each = weights.ravel(), squares.ravel(), np.arange(weights.size)
    # Fay and Feuer's gamma bounds: the high one makes room for one more row, at least as heavy as the usual.
    unit = np.where(mass > 0, square / np.where(mass > 0, mass, 1), 1)
    more = np.where(mass > 0, np.maximum(unit, square.sum() / mass.sum()), square.sum() / mass.sum())
    wider = (square + more**2) / (mass + more)

    def bounds(tail: float) -> tuple[float, float]:
        moved = np.tile(mass, (2, mass.size, 1))
        moved[0, each, each] = np.where(mass > 0, gammaincinv(np.maximum(mass / unit, 1e-9), tail), 0) * unit
        moved[1, each, each] = gammainccinv((mass + more) / wider, tail) * wider
        with np.errstate(divide="ignore", invalid="ignore"):
            change = np.nan_to_num(function(moved.reshape(-1, *weights.shape)) - value).reshape(2, -1)
        falls, rises = np.minimum(change.min(axis=0), 0), np.maximum(change.max(axis=0), 0)
        return value - math.sqrt(falls @ falls), value + math.sqrt(rises @ rises)

    return Estimate(value, round(rows.sum()), bounds)


def combine(
    parts: Sequence[Estimate], factors: Sequence[float], *, independent: bool, n: int | None = None
) -> Estimate:
    """A weighted sum. Independent margins add in quadrature (MOVER); others add up, which holds for any correlation."""
    value = sum(factor * part.value for factor, part in zip(factors, parts, strict=True))
    n = min(part.n for part in parts) if n is None else n
    if withheld := [part for part in parts if part.bounds is None]:
        return Estimate(value, n, None, withheld[0].note)

    def bounds(tail: float) -> tuple[float, float]:
        ends = [
            sorted(factor * (end - part.value) for end in part.bounds(tail))
            for factor, part in zip(factors, parts, strict=True)
            if part.bounds
        ]
        down, up = (math.hypot(*side) if independent else sum(map(abs, side)) for side in zip(*ends, strict=True))
        return value - down, value + up

    return Estimate(value, n, bounds)


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Of estimates from separate rows."""
    return combine([first, second], [1, -1], independent=True, n=first.n)


def ratio(first: Estimate, second: Estimate, reason: str) -> Estimate:
    """Of non-negative estimates from separate rows (MOVER-R, Donner and Zou). The high bound may be infinite."""
    if second.value <= 0:
        raise Undefined(reason)
    a, b, top, bottom = first.value, second.value, first.bounds, second.bounds
    if top is None or bottom is None:
        return Estimate(a / b, first.n, None, first.note or second.note)

    def bounds(tail: float) -> tuple[float, float]:
        (a_low, a_high), (b_low, b_high) = top(tail), bottom(tail)
        least, most = max(a_low, 0) * (2 * a - max(a_low, 0)), a_high * (2 * a - a_high)
        floor = max(b_low, 0) * (2 * b - max(b_low, 0))
        low = (
            least / (a * b + math.sqrt(max((a * b) ** 2 - least * b_high * (2 * b - b_high), 0))) if least > 0 else 0.0
        )
        return low, (a * b + math.sqrt(max((a * b) ** 2 - most * floor, 0))) / floor if floor > 0 else math.inf

    return Estimate(a / b, first.n, bounds)
