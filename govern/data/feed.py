"""Where only events are recorded, silence counts as a negative. That holds only while the feed of events is running."""

import math

import numpy as np
from scipy.special import bdtr

from govern.config.task import Task
from govern.data.population import members
from govern.data.rows import Rows

NOT_BY_CHANCE = 14
"""Where this many events are due, none comes once in a million times."""
SMALLEST_HOLE = 0.1
"""Of the window's events. Quiet nights and weekends leave smaller ones."""


def _hole(time: np.ndarray, risk: np.ndarray, event: np.ndarray) -> tuple[np.datetime64, np.datetime64] | None:
    """The first and last time of a stretch of rows that should have had many events, and had none."""
    moments, moment = np.unique(time, return_inverse=True)
    before = np.r_[0, np.cumsum(np.bincount(moment, risk))]
    ends = np.r_[-1, np.flatnonzero(np.bincount(moment, event)), len(moments)]
    gaps = before[ends[1:]] - before[ends[:-1] + 1]
    widest, events = int(gaps.argmax()), int(event.sum())
    share = gaps[widest] / before[-1]
    by_chance = events * math.log1p(-min(share, 1 - 1e-12)) + math.log(events + 1)
    if share < SMALLEST_HOLE or by_chance > -NOT_BY_CHANCE:
        return None
    return moments[ends[widest] + 1], moments[ends[widest + 1] - 1]


def _cut_short(time: np.ndarray, risk: np.ndarray, event: np.ndarray, known: np.ndarray) -> np.datetime64 | None:
    """The last day on which an event became known, if the later rows had too little time for theirs to come."""
    dated = event & ~np.isnat(known)
    if dated.sum() < NOT_BY_CHANCE:
        return None
    last, delays = known[dated].max(), np.sort(known[dated] - time[dated])
    too_late = 1 - np.searchsorted(delays, last - time, "right") / len(delays)
    lacking = len(delays) * (too_late @ risk) / risk.sum()
    busiest_day = np.unique(known[dated].astype("datetime64[D]"), return_counts=True)[1].max()
    later = time > np.sort(time)[len(time) // 2]
    fewer = bdtr(int(event[later].sum()), int(event.sum()), min(risk[later].sum() / risk.sum(), 1)) < 0.01
    return last if fewer and lacking > max(NOT_BY_CHANCE, 3 * busiest_day, SMALLEST_HOLE * len(delays)) else None


def _day(moment: np.datetime64) -> str:
    return str(moment.astype("datetime64[D]"))


def misleading(rows: Rows, task: Task, final: bool) -> str | None:
    """Why the window's silence cannot be taken for negatives."""
    if not task.positives_only:
        return None
    if not final:
        return "only events are recorded, and outcomes are not final yet"
    rows = rows.take(members(rows, task)) if task.population else rows
    event = rows.label == 1
    risk = np.maximum(rows.scores[:, 0], 1e-9) if task.probabilities else np.ones(len(rows))
    cause = "so the feed of events may have stopped"
    if not event.any():
        due = task.probabilities and risk.sum() > NOT_BY_CHANCE
        return f"no event is recorded where the scores expect {risk.sum():,.0f}, {cause}" if due else None
    if hole := _hole(rows.time, risk, event):
        return f"no event is recorded for the rows from {_day(hole[0])} to {_day(hole[1])}, {cause}"
    known = rows.role("known")
    last = None if known is None else _cut_short(rows.time, risk, event, known)
    return None if last is None else f"no event became known after {_day(last)}, too early for these rows, {cause}"
