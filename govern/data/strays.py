"""Rows with no usable time. Each is counted against the window of the row before it in its file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from govern.config.task import Task
from govern.data import joins, sql
from govern.data.checks import FAR
from govern.data.contents import LONGEST_GAP
from govern.data.reading import problem
from govern.data.windows import Window

FEW, HANDFUL = 5, 20
A_YEAR = timedelta(days=366)
OWN_START = "CASE WHEN start BETWEEN TIMESTAMP '1000-01-01' AND TIMESTAMP '9000-01-01' THEN start END"


@dataclass(frozen=True)
class Span:
    """The starts of the first and last windows that are believed."""

    first: datetime
    last: datetime
    far: tuple[datetime, ...] = ()

    @property
    def holds(self) -> str:
        return f"coalesce(start BETWEEN {joins.at(self.first)} AND {joins.at(self.last)}, false)"


def _runs(starts: Sequence[datetime], task: Task) -> list[list[datetime]]:
    """Windows that follow one another with no empty one between."""
    assert task.window
    runs: list[list[datetime]] = []
    for start in starts:
        if not runs or Window.starting(runs[-1][-1], task.window).end != start:
            runs.append([])
        runs[-1].append(start)
    return runs


def believed(sizes: Mapping[datetime, int], task: Task) -> Span:
    """Without a few rows long before the rest, and without a placeholder such as 1970 or 9999."""
    runs, total = _runs(sorted(sizes), task), sum(sizes.values())
    usual = sum(size**2 for size in sizes.values()) / total
    few, spare, far = (
        min(max(FEW, min(task.bad_rows * usual, HANDFUL)), usual / 20),
        max(FEW, task.bad_rows * total),
        [],
    )
    for outer, inner in ((0, 1), (-1, -2)):
        while len(runs) > 1:
            rows = sum(sizes[start] for start in runs[outer])
            gap = abs(runs[inner][outer] - runs[outer][-1 - outer])
            # After a pause, the first new rows are few too.
            if rows <= min(few, spare) and (outer == 0 or gap > A_YEAR):
                far += runs.pop(outer)
                spare -= rows
            elif gap > LONGEST_GAP and len(runs[outer]) == 1 and 2 * rows < total:
                runs.pop(outer)
            else:
                break
    return Span(runs[0][0], runs[-1][-1], tuple(far))


def fallbacks(db: sql.Database, keys: str, span: Span, files: Sequence[int]) -> str:
    """A table of the time that a part's stray row takes when no row comes before it: the part's first, or for one of
    `files` that has none, the last of the file before."""
    known = db.execute(
        f'SELECT part, arg_min("time", nth), max("time") FROM {keys} WHERE {span.holds} GROUP BY part ORDER BY part'
    ).fetchall()
    taken = {part: first for part, first, _ in known}
    lasts, before = {part: last for part, _, last in known}, known[0][1]
    for part in files:
        taken.setdefault(part, before)
        before = lasts.get(part, before)
    table = sql.fresh("fallbacks")
    db.execute(
        f"CREATE TABLE {table} AS SELECT unnest(?::INT[]) AS part, unnest(?::TIMESTAMP[]) AS fallback",
        [list(taken), list(taken.values())],
    )
    return table


def placed(db: sql.Database, relation: str, span: Span, fallback: str, task: Task) -> tuple[str, int]:
    """A relation in which each stray row has a borrowed time and says so in `astray`; and how many could get none."""
    strays, view = sql.fresh("strays"), sql.fresh("placed")
    db.execute(f"CREATE TABLE {strays}_own AS FROM {relation} WHERE NOT {span.holds}")
    parts = f"SELECT part FROM {strays}_own"
    timed = f'SELECT part, nth, "time" AS before FROM {relation} WHERE {span.holds} AND part IN ({parts})'
    reason = problem("times readable", f"have no usable time in '{task.columns.time}' (see `time_format`)")
    if span.far:
        far = problem(FAR, f"have a time in '{task.columns.time}' that is far from all others")
        reason = f"CASE WHEN start IN ({', '.join(map(joins.at, span.far))}) THEN {far} ELSE {reason} END"
    db.execute(
        f'CREATE TABLE {strays} AS SELECT * EXCLUDE (borrowed) REPLACE (borrowed AS "time", '
        f"date_trunc('{task.window}', borrowed)::TIMESTAMP AS start, cast_to_type(borrowed, stamp) AS stamp, "
        f"coalesce(astray, {reason}) AS astray) FROM (SELECT own.*, coalesce(before, fallback) AS borrowed "
        f"FROM {strays}_own AS own ASOF LEFT JOIN ({timed}) AS timed ON own.part = timed.part AND own.nth > timed.nth "
        f"LEFT JOIN {fallback} AS first ON own.part = first.part)"
    )
    [(unplaced,)] = db.execute(f'DELETE FROM {strays} WHERE "time" IS NULL').fetchall()
    db.execute(f"CREATE VIEW {view} AS FROM {relation} WHERE {span.holds} UNION ALL FROM {strays}")
    return view, unplaced
