"""A scoring log: predictions joined to their outcomes, served one calendar window at a time.

The relation `keys` has every prediction's id and time. `scored` has all the columns, of all the source's parts, or
of just those that are needed when most are known from an earlier run.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from threading import RLock
from typing import Any

import numpy as np

from govern.config.task import Task
from govern.data import joins, sql, strays, times
from govern.data.as_logged import without_own
from govern.data.contents import NO_TIME, Contents, WindowDigests, merged, span
from govern.data.faults import Fault
from govern.data.feed import NOT_BY_CHANCE
from govern.data.index import Index
from govern.data.inputs import Inputs, Needs, Sources
from govern.data.reference import Reference
from govern.data.rows import Rows
from govern.data.sifting import Sifted, Unplaced, sift
from govern.data.sources.table import Table
from govern.data.windows import ALL_TIME, SPANS, Window
from govern.errors import InputError

BATCH_ROWS, BATCH_VALUES = 300_000, 15_000_000
ALWAYS = 0.99
MOST_UNSTAGED = 4
"""A view of more fragments than this takes longer to plan, for each window, than its rows take to copy."""


class ScoringLog:
    """`held` says what each part of the predictions held when last read. It lacks the new and the changed ones."""

    def __init__(
        self, task: Task, sources: Sources, needs: Needs | None = None, held: Mapping[str, WindowDigests] | None = None
    ) -> None:
        self.task, self.db, self._turn = task, sql.connect(self, task.timezone), RLock()
        self.label, self._parts = sources.predictions.label, sources.parts(sources.predictions)
        self._held = {part: held[part] for part in self._parts if held and part in held}
        whole = len(self._parts) < 2 or not self._held
        self._loaded = set(self._parts) if whole else set(self._parts) - set(self._held) or {self._parts[-1]}
        with sql.reading(self.label):
            self.inputs = Inputs(self.db, task, sources, needs or Needs(), None if whole else self._loaded)
            self.reading, self.header = self.inputs.reading, self.inputs.whole.header
            self.reference = Reference(self.inputs, self._turn) if sources.reference else None
            self._table = self.inputs.first
            self._staged = self._stage(self._table)
            keys = self._staged
            # Ids that are text are tidied once, and not in each pass over the keys.
            apart = not whole or self.inputs.has_text_ids
            if apart:
                narrow = ", ".join(map(sql.name, self.inputs.key_reads(self._table.fragments[0])))
                rows = f"SELECT {narrow} FROM {keys}" if whole else self.inputs.whole.select(self.inputs.key_reads)
                self.db.execute(f"CREATE TABLE own_keys AS {rows}")
                keys = "own_keys"
            self._span, self._fallbacks = self._find_strays(keys)
            keys, unplaced = self._placed(keys)
            self.db.execute(f"CREATE VIEW keys AS FROM {keys}")
            self._serve(self._placed(self._staged)[0] if apart else keys)
            self.index = Index(self.db, task, self.inputs.given(), self.inputs.outcomes.label)
        self.unplaced = Unplaced(unplaced, unplaced / max(unplaced + sum(self.index.sizes.values()), 1))

    def _stage(self, table: Table) -> str:
        """Where reading it window by window would cost many passes, its rows are copied and sorted once."""
        columns = [each[self.task.columns.time or ""] for each in table.fragments]
        stamped = all(map(times.is_local, columns)) and len({each.type for each in columns}) == 1
        query, name = self.inputs.scored(table, stamped), sql.fresh("staged")
        in_place = not self.task.window or (stamped and len(columns) <= MOST_UNSTAGED and self._in_order(query))
        self.db.execute(
            f"CREATE VIEW {name} AS {query}" if in_place else f"CREATE TABLE {name} AS FROM ({query}) ORDER BY start"
        )
        return name

    def _serve(self, relation: str) -> None:
        """A clean log's windows are read without the columns that say what is wrong with a row."""
        self.db.execute(f"CREATE OR REPLACE VIEW scored AS FROM {relation}")
        [counts] = self.db.execute("SELECT count(astray), count(problem) FROM scored").fetchall()
        self._unused = [name for name, count in zip(("astray", "problem"), counts, strict=True) if not count]

    def _in_order(self, query: str) -> bool:
        [(runs, windows)] = self.db.execute(
            "SELECT count(DISTINCT (place // 100_000, start)) / (max(place) // 100_000 + 1), count(DISTINCT start) "
            f"FROM (SELECT start, row_number() OVER () AS place FROM (FROM ({query}) LIMIT 3_000_000)) "
            "WHERE place % 100 = 1"
        ).fetchall()
        return bool(windows <= 3 or runs <= max(2.5, windows / 3))

    def _find_strays(self, keys: str) -> tuple[strays.Span | None, str]:
        """No span where every row has a time that is believed."""
        if not self.task.window:
            return None, ""
        query = f"SELECT {strays.OWN_START}, count(*) FROM {keys} GROUP BY 1"
        sizes = dict(self.db.execute(query).fetchall())
        timeless = sizes.pop(None, 0)
        if timeless and not sizes:
            raise InputError(
                f"{self.inputs.whole.first(lambda each: 'true')}: column '{self.task.columns.time}' holds no time that "
                "can be read. Say how it is written with `time_format`."
            )
        believed = strays.believed(sizes, self.task) if sizes else None
        if not believed or (not timeless and (believed.first, believed.last) == (min(sizes), max(sizes))):
            return None, ""
        origin = self.inputs.sources.predictions
        files = [at for at, name in enumerate(self._parts) if origin.parts[name].modified]
        return believed, strays.fallbacks(self.db, keys, believed, files)

    def _placed(self, relation: str) -> tuple[str, int]:
        return strays.placed(self.db, relation, self._span, self._fallbacks, self.task) if self._span else (relation, 0)

    def windows(self) -> list[Window]:
        return self._windows

    @cached_property
    def _windows(self) -> list[Window]:
        return span(list(self.index.sizes), self.task, self.label) if self.task.window else [ALL_TIME]

    @cached_property
    def held(self) -> dict[str, WindowDigests]:
        """What each part holds. Only the new and changed ones are read for this."""
        fresh = set(self._parts) - set(self._held)
        # A row with no id is told from its fellows by all that it holds, its outcome too.
        apart = ("stamp", "part", "nth", "bits", "shape", *(("label", "known") if self.task.columns.id else ()))
        names = [name for name in self.db.sql(f"FROM {self._staged}").columns if name not in apart]
        columns = ", ".join(sql.name(name) for name in sorted(names) if name == "own" or not name.startswith("own"))
        with sql.reading(self.label):
            rows = self.db.execute(
                f'SELECT part, {strays.OWN_START}, sum(hash({columns})), max("time") FROM {self._staged} GROUP BY 1, 2'
            ).fetchall()
        held: dict[str, WindowDigests] = {part: self._held.get(part, {}) for part in self._parts}
        # A source that is one part has rows with any name for it; a day that came since the parts were listed waits.
        for at, start, digest, newest in rows:
            if (at >= 0 or len(self._parts) == 1) and self._parts[at] in fresh:
                own = {start: (str(digest), newest)} if start else {NO_TIME: (str(digest), NO_TIME)}
                held[self._parts[at]] = merged([held[self._parts[at]], own])
        return held

    @cached_property
    def contents(self) -> dict[datetime, Contents]:
        """A digest of each window's rows, and of its outcomes by the day on which they became known."""
        own = sorted(merged(self.held.values()).items())
        contents = {start: Contents(digest, newest, []) for start, (digest, newest) in own if start in self.index.sizes}
        for start, day, digest in self.index.later_digests():
            if start in contents:
                contents[start].outcomes.append((day, str(digest)))
        return contents

    @cached_property
    def _parts_by_window(self) -> dict[datetime, list[int]]:
        return dict(
            self.db.execute("SELECT start, list(DISTINCT part) FROM keys WHERE part >= 0 GROUP BY 1").fetchall()
        )

    def prepare(self, windows: Collection[Window]) -> None:
        """Have `scored` hold these windows."""
        with self._turn, sql.reading(self.label):
            if len(self._loaded) == len(self._parts):
                return
            needed = {self._parts[at] for window in windows for at in self._parts_by_window.get(window.start, ())}
            if needed - self._loaded:
                self.held  # noqa: B018  (it is read from the parts that were loaded first)
                self._loaded, self._table = needed, self.inputs.open(needed)
                self._serve(self._placed(self._stage(self._table))[0])

    def batches(self, windows: Sequence[Window]) -> list[list[Window]]:
        """Small windows are read a few at a time, since a file gives up its rows in large blocks anyway."""
        self.prepare(windows)
        batches: list[list[Window]] = []
        held, most = (
            0,
            min(BATCH_ROWS, BATCH_VALUES // (len(self.reading.schema.types) + len(self.reading.labels.names))),
        )
        for window in windows:
            size = self.index.sizes.get(window.start, 0)
            if not batches or held + size > most or self.task.columns.entity or batches[-1][-1].end != window.start:
                batches.append([])
                held = 0
            batches[-1].append(window)
            held += size
        return batches

    def rows(self, window: Window, as_of: datetime = ALL_TIME.end) -> Rows:
        """The window's predictions, good and bad, each with the outcome known by `as_of`, if any."""
        return self.read([window], as_of)[0]

    def read(self, batch: Sequence[Window], as_of: datetime = ALL_TIME.end) -> list[Rows]:
        """The same for each window of one of `batches`. Threads may call this, and take turns."""
        with self._turn, sql.reading(self.label):
            self.prepare(batch)
            table = self.db.sql(self._query(Window(batch[0].start, batch[-1].end), as_of)).to_arrow_table()
        rows = self.reading.rows(table)
        if len(batch) == 1:
            return [rows]
        places = np.searchsorted(np.array([window.end for window in batch], "datetime64[us]"), rows.time, "right")
        order = np.argsort(places.astype(np.uint16), kind="stable")
        return [rows.take(at) for at in np.split(order, np.cumsum(np.bincount(places, minlength=len(batch)))[:-1])]

    def _query(self, days: Window, as_of: datetime) -> str:
        within = "true"
        if self.task.window:
            # With time to spare, since an hour can occur twice where clocks go back.
            spare = timedelta(hours=2 if self.task.timezone != "UTC" else 0)
            within = (
                f"stamp >= '{days.start - spare}' AND stamp <= '{days.end + spare}' AND \"time\" >= "
                f'{joins.at(days.start)} AND "time" < {joins.at(days.end)}'
            )
        query = joins.labelled(days, as_of, within, self.index.answers == "keys")
        if self.index.rescorings:
            query = joins.with_rescorings(query, self.index.rescorings, as_of, bool(self.task.columns.version))
        if self.task.columns.entity:
            end = bisect_right(self._windows, days)
            earlier = [window.start for window in reversed(self._windows[max(end - SPANS[-1], 0) : end])]
            query = joins.with_repeats(query, self.index.entities, earlier or [days.start])
        unused = ["start", *self._unused, *(() if self.task.columns.outcome_time else ("known", "corrected"))]
        return f"SELECT * EXCLUDE ({', '.join(unused)}) FROM ({query})"

    def _place(self, part: int, nth: int) -> str:
        with self._turn:
            return self._table.place(self._parts[part], nth) if part >= 0 else self.label

    def _vanished(self, rows: Rows) -> Iterator[Fault]:
        """JSON leaves a key out and says nothing. It has vanished where the rest of a file lacks it, beyond chance."""
        for name in self.task.other_columns:
            in_json = {part for each in self._table.fragments if each.can_omit(name) for part in each.source.parts}
            if not in_json or not rows.columns[name].null_count:
                continue
            usual = min(self.reading.schema.filled.get(name, 0), ALWAYS)
            present = np.asarray(rows.columns[name].is_valid().to_numpy())
            parts, part = np.unique(rows.roles["part"].to_numpy(), return_inverse=True)
            nth, last = rows.roles["nth"].to_numpy(), np.full(len(parts), -1)
            np.maximum.at(last, part[present], nth[present])
            after = nth > last[part]
            unlikely = np.bincount(part, after) * -np.log1p(-usual) > NOT_BY_CHANCE
            unlikely &= [self._parts[at] in in_json for at in parts]
            # Rows may be sorted so that an optional key's absences come last.
            gone = after & (unlikely & ((last < 0) | (usual == ALWAYS)))[part]
            yield Fault("columns present", f"come from a part of the log in which no row has '{name}'", gone)

    def sift(self, rows: Rows, more: Sequence[Fault] = ()) -> Sifted:
        return sift(without_own(rows), self.task, self._place, [*self._vanished(rows), *more], self.unplaced)

    def sound(self, window: Window, as_of: datetime = ALL_TIME.end) -> Rows:
        """The rows that count, of a window that is known to be valid."""
        return self.sift(self.rows(window, as_of)).rows

    def as_logged(self, rows: Rows) -> Any:
        return self.inputs.as_logged(self._table).frame(rows)
