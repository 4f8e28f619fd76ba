"""A scoring log: predictions joined to their outcomes, served one calendar window at a time.

The relation `keys` has every prediction's id and time. `scored` has all the columns, of all the source's parts, or
of just those that are needed when most are known from an earlier run.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from threading import RLock
from typing import Any

import numpy as np

from govern.config.task import Source, Task
from govern.data import casts, dates, joins, labels, sql
from govern.data.contents import Contents, WindowDigests, merged, span
from govern.data.index import Index
from govern.data.reading import Reading, select
from govern.data.rows import UNLABELLED, Rows
from govern.data.sources.delimited import plain
from govern.data.sources.table import Table, open_source
from govern.data.windows import SPANS, Window
from govern.errors import InputError

ALL_TIME = Window(datetime(1, 1, 1), datetime(9999, 1, 1))
"""The one window of a log that is not cut by time."""
BATCH_ROWS, BATCH_VALUES = 300_000, 15_000_000


def _given(*names: str | None) -> list[str]:
    return [name for name in names if name]


class ScoringLog:
    """`extra` names more columns to read, where the predictions have them. `parts` are the predictions' files or
    days, each with what it held when last read, or None if it is new or changed."""

    def __init__(
        self,
        task: Task,
        predictions: Source | Any,
        outcomes: Source | Any = None,
        reference: Source | Any = None,
        extra: Collection[str] = (),
        parts: Mapping[str, WindowDigests | None] | None = None,
    ) -> None:
        self.task, self.db, self._turn = task, sql.connect(self, task.timezone), RLock()
        self._source, self._parts, named = predictions, dict(parts or {"": None}), task.columns
        scores, outcome = list(named.score.values()), _given(named.outcome, named.outcome_time)
        self._inline = outcomes is None
        keys = _given(named.id, named.time, named.entity) + outcome * self._inline
        wide = [
            *scores,
            *keys,
            *_given(named.version, named.decision, named.weight, named.treated),
            *task.other_columns,
        ]
        whole = len(self._parts) < 2 or all(held is None for held in self._parts.values())
        self.predictions = open_source(
            self.db, predictions, wide if whole else keys, extra if whole else (), named.time
        )
        self.predictions.require(wide)
        self.header, self._outcomes = self.predictions.header, self.predictions
        self._wide = [*wide, *(name for name in extra if plain(name) in set(map(plain, self.header)))]
        if outcomes is not None:
            # A list of the positives alone needs no outcome column.
            listed = outcome[:1] if task.positives_only else []
            self._outcomes = open_source(
                self.db, outcomes, [*_given(self._matched_by), *outcome[len(listed) :]], listed
            )
        self._reference = None
        if reference is not None:
            optional = [*task.other_columns, *_given(named.decision, named.weight, named.entity, named.treated)]
            self._reference = open_source(self.db, reference, [*scores, *outcome[:1], *task.features], optional)
        self._seen = {
            table.relation: labels.values(self.db, table, named.outcome)
            for table in (self._reference, self._outcomes)
            if table and named.outcome in table.columns
        }
        found = labels.resolve(task, list(self._seen.values()), f"{self._outcomes.label}: column '{named.outcome}'")
        self._loaded = (
            set(self._parts)
            if whole
            else {part for part, held in self._parts.items() if held is None} or {max(self._parts)}
        )
        self._table = self.predictions if whole else self._open(self._loaded)
        others = dict.fromkeys([*task.other_columns, *(name for name in extra if name in self._table.columns)])
        with sql.reading(self.predictions.label):
            self.reading = Reading(task, found, {name: self._kind(name) for name in others})
            self._time_order = named.time and dates.order(self.db, self.predictions, named.time, task)
            self._stage()
            self._index(whole)

    @property
    def _matched_by(self) -> str | None:
        return self.task.columns.entity if self.task.match_outcomes_by == "entity" else self.task.columns.id

    def _open(self, parts: Collection[str]) -> Table:
        return open_source(self.db, self._source, self._wide, (), self.task.columns.time, parts)

    def _kind(self, name: str) -> casts.Kind:
        tables = [table for table in (self._reference, self._table) if table and name in table.columns]
        kinds = (casts.kind_of(self.db, table, name) for table in tables)
        kind: casts.Kind = next((each for each in kinds if each), "number")
        if kind != "number" and name in self.task.number_columns:
            raise InputError(f"{self.predictions.label}: column '{name}' must hold numbers, for bands or costs.")
        return kind

    def _label(self, table: Table) -> str:
        name = self.task.columns.outcome
        if name not in table.columns:
            return f"{1 if name else UNLABELLED}::TINYINT"
        return self.reading.labels.outcome(
            table, name, self._seen.get(table.relation) or labels.values(self.db, table, name)
        )

    def _id(self, table: Table, name: str) -> str:
        """Whole numbers are matched as they are; all else as text."""
        both = [each.columns.get(name) for each in (self.predictions, self._outcomes)]
        native = name == self.task.columns.id == self._matched_by and all(
            each and casts.is_whole(each) for each in both
        )
        return table.columns[name].sql if native else casts.identifier(table.columns[name])

    def _outcome(self, table: Table, order_from: Table) -> dict[str, str]:
        return {"label": self._label(table), "known": self.reading.known_at(self.db, table, order_from)}

    def _key_reads(self, table: Table) -> dict[str, str]:
        named, period = self.task.columns, self.task.window
        reads = {"time": dates.moment(table, named.time, self._time_order) if named.time else joins.at(ALL_TIME.start)}
        reads["start"] = f"date_trunc('{period}', \"time\")::TIMESTAMP" if period else joins.at(ALL_TIME.start)
        reads |= {"entity": casts.identifier(table.columns[named.entity])} if named.entity else {}
        if named.id or not self._inline:
            reads["id"] = self._id(table, named.id) if named.id else "entity || ' at ' || \"time\""
        return reads | (self._outcome(table, self.predictions) if self._inline else {})

    def _stage(self) -> None:
        """Make `scored`. Where reading it window by window would cost many passes, its rows are sorted once."""
        table, time = self._table, self._table.columns.get(self.task.columns.time or "")
        typed = time if time and time.type.startswith(("TIMESTAMP", "DATE")) else None
        # A file skips blocks only by a filter on its own column, and not on one cast from it.
        reads = self._key_reads(table) | {"stamp": typed.sql if typed else '"time"', "part": "hash(coalesce(file, ''))"}
        query = select(reads | self.reading.roles(self.db, table) | self.reading.columns(table), table)
        in_order = not self.task.window or (typed and self._in_order(query))
        name = f"{table.relation}_scored"
        self.db.execute(
            f"CREATE VIEW {name} AS {query}" if in_order else f"CREATE TABLE {name} AS {query} ORDER BY start"
        )
        self.db.execute(f"CREATE OR REPLACE VIEW scored AS FROM {name}")

    def _in_order(self, query: str) -> bool:
        [(runs, windows)] = self.db.execute(
            "SELECT count(DISTINCT (nth // 100_000, start)) / (max(nth) // 100_000 + 1), count(DISTINCT start) "
            f"FROM (SELECT start, row_number() OVER () AS nth FROM (FROM ({query}) LIMIT 3_000_000)) "
            "WHERE nth % 100 = 1"
        ).fetchall()
        return bool(windows <= 3 or runs <= max(2.5, windows / 3))

    def _index(self, whole: bool) -> None:
        table, named = self.predictions, self.task.columns
        reads = self._key_reads(table)
        self.db.execute("CREATE VIEW keys AS FROM scored" if whole else f"CREATE TABLE keys AS {select(reads, table)}")
        given = None
        if not self._inline:
            own = {"id": self._id(self._outcomes, self._matched_by or "")} | self._outcome(
                self._outcomes, self._outcomes
            )
            given = select(own, self._outcomes)
        self.index = Index(self.db, self.task, given, self._outcomes.label)
        if None in self.index.sizes:
            dates.refuse_unreadable(self.db, table, named.time or "", reads["time"])

    def windows(self) -> list[Window]:
        return span(list(self.index.sizes), self.task, self.predictions.label) if self.task.window else [ALL_TIME]

    @cached_property
    def held(self) -> dict[str, WindowDigests]:
        """What each part holds. Only the new and changed ones are read for this."""
        fresh = [part for part, held in self._parts.items() if held is None]
        # A row with no id is told from its fellows by all that it holds, its outcome too.
        apart = ("stamp", "part", *(("label", "known") if self.task.columns.id else ()))
        columns = ", ".join(sql.name(name) for name in self.db.sql("FROM scored").columns if name not in apart)
        with sql.reading(self.predictions.label):
            numbers = dict(
                self.db.execute(
                    "SELECT hash(name), name FROM (SELECT unnest(?::VARCHAR[]) AS name)", [fresh]
                ).fetchall()
            )
            rows = self.db.execute(
                f'SELECT part, start, sum(hash({columns})), max("time") FROM scored GROUP BY ALL'
            ).fetchall()
        found: dict[str, WindowDigests] = {part: held or {} for part, held in self._parts.items()}
        # A source that is one part has rows with any name for it; a day that came since the parts were listed waits.
        for number, start, digest, newest in rows:
            if (part := fresh[0] if len(self._parts) == len(fresh) == 1 else numbers.get(number)) is not None:
                found[part] = merged([found[part], {start: (str(digest), newest)}])
        return found

    @cached_property
    def contents(self) -> dict[datetime, Contents]:
        """A digest of each window's rows, and of its outcomes by the day on which they became known."""
        reused = self.index.reused_ids
        found = {
            start: Contents(f"{digest}:{reused.get(start, 0)}", newest, [])
            for start, (digest, newest) in sorted(merged(self.held.values()).items())
        }
        for start, day, digest in (each for each in self.index.outcome_digests() if each[0] in found):
            found[start].outcomes.append((day, str(digest)))
        return found

    def prepare(self, windows: Collection[Window]) -> None:
        """Have `scored` hold these windows."""
        with self._turn, sql.reading(self.predictions.label):
            starts = {window.start for window in windows}
            if (
                len(self._loaded) < len(self._parts)
                and (needed := {part for part, held in self.held.items() if starts & set(held)}) - self._loaded
            ):
                self._loaded, self._table = needed, self._open(needed)
                self._stage()

    def batches(self, windows: Sequence[Window]) -> list[list[Window]]:
        """Small windows are read a few at a time, since a file gives up its rows in large blocks anyway."""
        self.prepare(windows)
        found: list[list[Window]] = []
        held, most = 0, min(BATCH_ROWS, BATCH_VALUES // len(self._wide))
        for window in windows:
            size = self.index.sizes.get(window.start, 0)
            if not found or held + size > most or self.task.columns.entity or found[-1][-1].end != window.start:
                found.append([])
                held = 0
            found[-1].append(window)
            held += size
        return found

    def rows(self, window: Window, as_of: datetime = ALL_TIME.end) -> Rows:
        """The window's predictions, each with the outcome known by `as_of`, if any."""
        return self.read([window], as_of)[0]

    def read(self, batch: Sequence[Window], as_of: datetime = ALL_TIME.end) -> list[Rows]:
        """The same for each window of one of `batches`. Threads may call this, and take turns."""
        with self._turn, sql.reading(self.predictions.label):
            self.prepare(batch)
            table = self.db.sql(self._query(Window(batch[0].start, batch[-1].end), as_of)).to_arrow_table()
        rows = self.reading.rows(table)
        if len(batch) == 1:
            return [rows]
        places = np.searchsorted(np.array([window.end for window in batch], "datetime64[us]"), rows.time, "right")
        order = np.argsort(places.astype(np.int16), kind="stable")
        return [rows.take(at) for at in np.split(order, np.cumsum(np.bincount(places, minlength=len(batch)))[:-1])]

    def _query(self, days: Window, as_of: datetime) -> str:
        within = "true"
        if self.task.window:
            # With time to spare, since a midnight can occur twice where clocks go back.
            spare = timedelta(hours=2 if self.task.timezone != "UTC" else 0)
            within = (
                f"stamp >= '{days.start - spare}' AND stamp <= '{days.end + spare}' AND \"time\" >= "
                f'{joins.at(days.start)} AND "time" < {joins.at(days.end)}'
            )
        query = joins.labelled(days, as_of, within, self.index.answers == "keys")
        if self.task.columns.entity:
            earlier = [window.start for window in self.windows() if window <= days][::-1][: SPANS[-1]]
            query = joins.with_repeats(query, self.index.entities, earlier or [days.start])
        return query

    def _reference_query(self, table: Table) -> str:
        reads = self.reading.roles(self.db, table) | self.reading.columns(table) | {"label": self._label(table)}
        if (entity := self.task.columns.entity) not in table.columns:
            return select(reads, table)
        query = select(reads | {"entity": casts.identifier(table.columns[entity])}, table)
        counts = f"(SELECT {joins.at(ALL_TIME.start)} AS start, entity, count(*) AS n FROM ({query}) GROUP BY ALL)"
        return joins.with_repeats(query, counts, [ALL_TIME.start])

    def reference(self) -> Rows | None:
        if not (table := self._reference):
            return None
        with self._turn, sql.reading(table.label):
            return self.reading.rows(self.db.sql(self._reference_query(table)).to_arrow_table())

    def reference_digests(self) -> tuple[str, dict[str, str]]:
        """Of the reference's rows, and of each of its columns that is read."""
        if not self._reference:
            return "", {}
        query = self._reference_query(self._reference)
        result = self.db.execute(f"SELECT sum(hash(*COLUMNS(*))), sum(hash(COLUMNS(*))) FROM ({query})")
        [(rows, *columns)] = result.fetchall()
        names = {f"x{at}": f"column {name}" for at, name in enumerate(self.reading.kinds)}
        digests = zip(self.db.sql(query).columns, columns, strict=True)
        return str([(rows,)]), {names.get(name, name): str(value) for name, value in digests if name != "unreadable"}

    def first_bad_score(self) -> str:
        """The file and line of a score that is missing or out of range, else just the source."""
        with self._turn:
            table, reads = self._table, self.reading.roles(self.db, self._table)
            for at, name in enumerate(self.task.columns.score.values()):
                score = reads[f"score{at}"]
                fine = f"({score}) BETWEEN 0 AND 1" if self.task.probabilities else f"isfinite({score})"
                query = (
                    f"SELECT file, {table.columns[name].sql}::VARCHAR FROM {table.relation} WHERE ({fine}) IS NOT TRUE"
                )
                for file, value in self.db.execute(f"{query} LIMIT 1").fetchall():
                    return table.place(file, name, value)
            return table.label
