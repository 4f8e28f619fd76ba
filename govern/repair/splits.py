"""Chronological splits. The gate's rows come last, and nothing is fitted or chosen on them."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from govern.data.rows import Rows
from govern.repair.packaging.model import TooEarly

GATE_SHARE = 0.3
"""Of the rows since the harm began."""
FEWEST_ROWS, FEWEST_EVENTS = 100, 20
"""For the gate and for each fit: this many rows, and this many each of the commonest class and of all others."""
ORIGINS = 12
PLENTY = 5_000
"""Events past which held-out rows would gain nothing by growing, and the fit would lose its freshest rows."""


def _scarcer(label: np.ndarray) -> np.ndarray:
    """After each row, the lesser of: rows of the commonest class, and all other rows."""
    common = label == np.bincount(label).argmax()
    return np.asarray(np.minimum(np.cumsum(common), np.cumsum(~common)))


def enough(label: np.ndarray) -> bool:
    return len(label) >= FEWEST_ROWS and bool(_scarcer(label)[-1] >= FEWEST_EVENTS)


def require(label: np.ndarray, purpose: str) -> None:
    if not enough(label):
        events = int(_scarcer(label)[-1]) if len(label) else 0
        raise TooEarly(
            f"too few matured events {purpose}: {events:,} in {len(label):,} rows, "
            f"where {FEWEST_EVENTS} in at least {FEWEST_ROWS} rows are needed"
        )


def hold_out(rows: Rows, usable: np.ndarray, onset: datetime, share: float, purpose: str) -> np.ndarray:
    """The last of the positions `usable`: `share` of those since `onset`, or as many more as it takes to have
    enough."""
    label, time = rows.label[usable], rows.time[usable]
    require(label, purpose)
    scarcer, recent = _scarcer(label[::-1]), int((time >= np.datetime64(onset)).sum())
    size = min(int(recent * share), int(np.searchsorted(scarcer, PLENTY)) + 1)
    size = max(size, FEWEST_ROWS, int(np.searchsorted(scarcer, FEWEST_EVENTS)) + 1)
    # Rows of one moment stay together, unless a whole batch has one timestamp and that would leave too little.
    together = len(time) - int(np.searchsorted(time, time[-size]))
    return usable[-(together if together <= 2 * size else size) :]


def histories(rows: Rows, usable: np.ndarray, onset: datetime) -> list[np.ndarray]:
    """Ever shorter tails of `usable`: all of it, then each a third of the last, and the rows since the harm began."""
    sizes = {len(usable) // 3**step for step in range(6)} | {int((rows.time[usable] >= np.datetime64(onset)).sum())}
    return [usable[-size:] for size in sorted(sizes, reverse=True) if size and enough(rows.label[usable[-size:]])]


def steady_rows(rows: Rows, end: int, period: timedelta, delay: timedelta) -> int:
    """The fewest recent rows that the level of the scores may be set from, judging by the rows before `end`.

    Where the event rate has had blips before, following the latest rows chases them. So each of the last periods is
    forecast from the rate in ever longer runs of the rows that were known when it began. The answer is the shortest
    run that did no worse than the best, beyond what its small size explains. On a calm history that is the shortest.

    It is also at least half of a usual period's rows, so that a quiet spell does not set the level for a busy one.
    """
    time, count = rows.time[:end], len(rows.labels)
    weight = np.ones(end) if rows.weight is None else rows.weight[:end] / rows.weight[:end].mean()
    edges = time[-1] + np.timedelta64(1, "us") - np.arange(ORIGINS + 1) * np.timedelta64(period)
    ends, known = np.searchsorted(time, edges), np.searchsorted(time, edges[1:] - np.timedelta64(delay))
    sizes = FEWEST_ROWS * 2 ** np.arange(int(np.log2(max(end / FEWEST_ROWS, 1))) + 1)
    losses, luck = np.zeros(len(sizes)), np.zeros(len(sizes))

    def counts(first: int, last: int) -> np.ndarray:
        return np.bincount(rows.label[first:last], weight[first:last], count)

    for last, first, until in zip(ends, ends[1:], known, strict=False):
        for at, size in enumerate(sizes if until and last > first else ()):
            seen = counts(max(until - size, 0), until) + 0.5
            losses[at] -= counts(first, last) @ np.log(seen / seen.sum())
            luck[at] += (count - 1) * (last - first) / seen.sum() / 2
    volumes = -np.diff(ends)
    usual = float(volumes @ volumes) / max(volumes.sum(), 1)
    return max(int(sizes[np.argmax(losses - 3 * luck <= losses.min() + 3)]), int(usual / 2))


@dataclass(frozen=True)
class Split:
    """Positions in time-ordered rows."""

    train: np.ndarray
    validation: np.ndarray


def for_training(rows: Rows, gate: np.ndarray, onset: datetime, delay: timedelta) -> Split:
    """Training ends a whole outcome delay before the gate, so its outcomes were known when the gate's first row was
    scored. The rows in between choose among models, calibrate them and set the threshold."""
    before = np.arange(gate[0])
    validation = hold_out(rows, before, onset, GATE_SHARE, "to choose a model on")
    known = int(
        np.searchsorted(rows.time[before], rows.time[gate[0]] - np.timedelta64(delay), "right" if not delay else "left")
    )
    end = min(int(validation[0]), known)
    require(rows.label[:end], "to train on, once the outcome delay is left as a gap before the test rows")
    return Split(before[:end], before[end:])
