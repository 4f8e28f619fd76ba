"""A scoring log: predictions joined to their outcomes, served one calendar window at a time."""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from threading import Lock
from typing import Any

import numpy as np

from govern.config.task import Source, Task
from govern.data import casts, dates, labels, sql
from govern.data.calendar import SPANS, Window
from govern.data.contents import Contents, span
from govern.data.reading import Reading, select
from govern.data.rows import CONFLICTING, UNLABELLED, Rows
from govern.data.sources import Table, open_source
from govern.errors import InputError

ALL_TIME = Window(datetime(1, 1, 1), datetime(9999, 1, 1))
"""The one window of a log that is not cut by time."""
BATCH_ROWS = 300_000


class ScoringLog:
    """`extra` names more columns to read, where the predictions have them."""

    def __init__(
        self,
        task: Task,
        predictions: Source | Any,
        outcomes: Source | Any = None,
        reference: Source | Any = None,
        extra: Collection[str] = (),
    ) -> None:
        self.task, self.db, self._turn = task, sql.connect(self, task.timezone), Lock()
        named = task.columns
        scores, outcome = list(named.score.values()), _given(named.outcome, named.outcome_time)
        roles = _given(named.id, named.time, named.version, named.decision, named.weight, named.entity, named.treated)
        inline = outcome if outcomes is None else []
        self.predictions = open_source(self.db, predictions, [*scores, *roles, *task.other_columns, *inline], extra)
        self.outcomes = self.predictions
        if outcomes is not None:
            self.outcomes = open_source(self.db, outcomes, [*_given(named.id), *outcome])
        self._reference = None
        if reference is not None:
            optional = [*task.other_columns, *_given(named.decision, named.weight, named.entity, named.treated)]
            self._reference = open_source(self.db, reference, [*scores, *outcome[:1], *task.features], optional)
        self._seen = {
            table.relation: labels.values(self.db, table, named.outcome)
            for table in (self._reference, self.outcomes)
            if table and named.outcome
        }
        found = labels.resolve(task, list(self._seen.values()), f"{self.outcomes.label}: column '{named.outcome}'")
        others = dict.fromkeys([*task.other_columns, *(name for name in extra if name in self.predictions.columns)])
        with sql.reading(self.predictions.label):
            self.reading = Reading(task, found, {name: self._kind(name) for name in others})
            self._pull()

    def _kind(self, name: str) -> casts.Kind:
        tables = [table for table in (self._reference, self.predictions) if table and name in table.columns]
        kinds = (casts.kind_of(self.db, table, name) for table in tables)
        kind: casts.Kind = next((each for each in kinds if each), "number")
        if kind != "number" and name in self.task.number_columns:
            raise InputError(f"{self.predictions.label}: column '{name}' must hold numbers, for bands or costs.")
        return kind

    def _label(self, table: Table) -> str:
        name = self.task.columns.outcome
        return (
            self.reading.labels.outcome(table, name, self._seen[table.relation]) if name else f"{UNLABELLED}::TINYINT"
        )

    def _id(self, table: Table) -> str:
        both = [each.columns[self.task.columns.id or ""] for each in (self.predictions, self.outcomes)]
        column = table.columns[self.task.columns.id or ""]
        return column.sql if all(map(casts.is_whole, both)) else casts.identifier(column)

    def _pull(self) -> None:
        """Make the relation `scored`, and count its rows by window."""
        table, named = self.predictions, self.task.columns
        reads = {"id": self._id(table)} if named.id else {}
        reads["time"] = dates.moment(self.db, table, named.time, self.task) if named.time else _at(ALL_TIME.start)
        reads["start"] = (
            f"date_trunc('{self.task.window}', \"time\")::TIMESTAMP" if self.task.window else _at(ALL_TIME.start)
        )
        reads |= self.reading.roles(self.db, table) | self.reading.columns(table)
        if self.outcomes is table:
            reads |= {"label": self._label(table), "known": self.reading.known_at(self.db, table)}
        self.db.execute(f"CREATE VIEW pulled AS {select(reads, table)}")
        if self._seekable():
            self.db.execute("CREATE VIEW scored AS FROM pulled")
        else:
            self.db.execute("CREATE TABLE scored AS FROM pulled ORDER BY start")
        self.sizes: dict[datetime, int] = dict(
            self.db.execute("SELECT start, count(*) FROM scored GROUP BY 1 ORDER BY 1").fetchall()
        )
        if None in self.sizes:
            dates.refuse_unreadable(self.db, table, named.time or "", reads["time"])

    def _seekable(self) -> bool:
        """Whether reading window by window costs about one pass. If not, the rows are sorted once."""
        time = self.predictions.columns.get(self.task.columns.time or "")
        if not self.task.window or not time:
            return True
        if not time.type.startswith(("TIMESTAMP", "DATE")) or self.predictions.layouts:
            return False
        runs, windows = self.db.execute(
            "SELECT count(DISTINCT (nth // 100_000, start)) / (max(nth) // 100_000 + 1), count(DISTINCT start) "
            "FROM (SELECT start, row_number() OVER () AS nth FROM pulled) WHERE nth % 100 = 1"
        ).fetchall()[0]
        return bool((runs or 0) <= 4 or windows <= 12)

    def windows(self) -> list[Window]:
        return span(list(self.sizes), self.task, self.predictions.label) if self.task.window else [ALL_TIME]

    @cached_property
    def _answers(self) -> str:
        """The relation of outcomes by window, id and the time each became known."""
        table = self.outcomes
        if table is self.predictions:
            return "scored"
        reads = {"id": self._id(table), "label": self._label(table), "known": self.reading.known_at(self.db, table)}
        with sql.reading(table.label):
            self.db.execute(f"CREATE VIEW given AS FROM ({select(reads, table)}) WHERE label <> {UNLABELLED}")
            matched = self._one(
                "CREATE TABLE answers AS SELECT start, id, label, "
                "known FROM scored JOIN given USING (id) ORDER BY start"
            )
            given = self._one("SELECT count(*) FROM given")
        if matched < 0.02 * min(given, sum(self.sizes.values())):
            raise InputError(
                f"{table.label}: only {matched:,} of {given:,} outcomes match a prediction by column "
                f"'{self.task.columns.id}'. Check that both sources write their ids alike, leading zeros included."
            )
        return "answers"

    @cached_property
    def reused_ids(self) -> dict[datetime, int]:
        """By window, the ids that an earlier window has too. An outcome joined by such an id fits either row."""
        ranges = self.db.execute(
            "SELECT min(id), max(id) FROM scored WHERE id IS NOT NULL GROUP BY start ORDER BY 1"
        ).fetchall()
        if self.outcomes is self.predictions or all(before[1] < after[0] for before, after in pairwise(ranges)):
            return {}
        return dict(
            self.db.execute(
                "SELECT start, count(*) FROM scored JOIN (SELECT id, min(start) AS first FROM scored GROUP BY id "
                "HAVING first < max(start)) USING (id) WHERE start > first GROUP BY start"
            ).fetchall()
        )

    @cached_property
    def contents(self) -> dict[datetime, Contents]:
        """A digest of each window's rows, and of its outcomes by the day on which they became known."""
        late = "date_trunc('day', known - INTERVAL 1 MICROSECOND) + INTERVAL 1 DAY"
        apart = ", ".join(name for name in self.db.sql("FROM scored").columns if name not in ("label", "known", "time"))
        with sql.reading(self.predictions.label):
            rows = self.db.execute(
                f'SELECT start, sum(hash("time", {apart})), max("time") FROM scored GROUP BY start ORDER BY 1'
            ).fetchall()
        found = {
            start: Contents(f"{digest}:{self.reused_ids.get(start, 0)}", newest, []) for start, digest, newest in rows
        }
        for start, day, digest in self.db.execute(
            f"SELECT start, {late}, sum(hash(id, label, "
            f"known)) FROM {self._answers} WHERE label <> {UNLABELLED} GROUP BY ALL ORDER BY ALL"
        ).fetchall():
            found[start].outcomes.append((day, str(digest)))
        return found

    def batches(self, windows: Sequence[Window]) -> list[list[Window]]:
        """Small windows are read a few at a time, since a file gives up its rows in large blocks anyway."""
        found: list[list[Window]] = []
        held = 0
        for window in windows:
            size = self.sizes.get(window.start, 0)
            if not found or held + size > BATCH_ROWS or self.task.columns.entity or found[-1][-1].end != window.start:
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
            table = self.db.sql(self._query(Window(batch[0].start, batch[-1].end), as_of)).to_arrow_table()
        rows = self.reading.rows(table)
        if len(batch) == 1:
            return [rows]
        places = np.searchsorted(np.array([window.end for window in batch], "datetime64[us]"), rows.time, "right")
        order = np.argsort(places.astype(np.int16), kind="stable")
        return [rows.take(at) for at in np.split(order, np.cumsum(np.bincount(places, minlength=len(batch)))[:-1])]

    def _query(self, span: Window, as_of: datetime) -> str:
        within = f'"time" >= {_at(span.start)} AND "time" < {_at(span.end)}'
        if self._answers == "scored":
            label = f"CASE WHEN {_known_by(as_of)} THEN label ELSE {UNLABELLED} END"
            query = f"SELECT * EXCLUDE (start, known) REPLACE (({label})::TINYINT AS label) FROM scored WHERE {within}"
        else:
            # A later outcome corrects an earlier one. Different outcomes of the same time are not guessed at.
            order = "(epoch_us(coalesce(known, TIMESTAMP '1970-01-01')) * 128"
            top, bottom = f"max({order} + label + 64))", f"max({order} + 63 - label))"
            latest = (
                f"SELECT id, CASE WHEN ({top} & 127) + ({bottom} & 127) = 127 THEN ({top} & 127) - 64 "
                f"ELSE {CONFLICTING} END AS label FROM answers "
                f"WHERE start >= {_at(span.start)} AND start < {_at(span.end)} AND {_known_by(as_of)} GROUP BY id"
            )
            query = (
                f"SELECT scored.* EXCLUDE (start), coalesce(label, {UNLABELLED})::TINYINT AS label "
                f"FROM scored LEFT JOIN ({latest}) USING (id) WHERE {within}"
            )
        if self.task.columns.entity:
            earlier = [window.start for window in self.windows() if window <= span][::-1][: SPANS[-1]]
            query = _with_repeats(query, self._entities, earlier or [span.start])
        return query

    @cached_property
    def _entities(self) -> str:
        self.db.execute(
            "CREATE TABLE entities AS SELECT start, entity, count(*) AS n FROM scored GROUP BY ALL ORDER BY start"
        )
        return "entities"

    @cached_property
    def _reference_reads(self) -> dict[str, str]:
        table = self._reference
        assert table
        return self.reading.roles(self.db, table) | self.reading.columns(table) | {"label": self._label(table)}

    def reference(self) -> Rows | None:
        if not (table := self._reference):
            return None
        with sql.reading(table.label):
            query = select(self._reference_reads, table)
            if "entity" in self._reference_reads:
                counts = f"(SELECT {_at(ALL_TIME.start)} AS start, entity, count(*) AS n FROM ({query}) GROUP BY ALL)"
                query = _with_repeats(query, counts, [ALL_TIME.start])
            return self.reading.rows(self.db.sql(query).to_arrow_table())

    def first_bad_score(self) -> str:
        """The file and line of a score that is missing or out of range, else just the source."""
        with self._turn:
            return self._first_bad_score(self.predictions)

    def _first_bad_score(self, table: Table) -> str:
        reads = self.reading.roles(self.db, table)
        for at, name in enumerate(self.task.columns.score.values()):
            fine = (
                f"({reads[f'score{at}']}) BETWEEN 0 AND 1"
                if self.task.probabilities
                else f"isfinite({reads[f'score{at}']})"
            )
            query = (
                f"SELECT file, {table.columns[name].sql}::VARCHAR FROM {table.relation} WHERE ({fine}) IS "
                "NOT TRUE LIMIT 1"
            )
            for file, value in self.db.execute(query).fetchall():
                return table.place(file, name, value)
        return table.label

    def reference_digest(self) -> str:
        if not self._reference:
            return ""
        return str(self._one(f"SELECT sum(hash(*COLUMNS(*))) FROM ({select(self._reference_reads, self._reference)})"))

    @property
    def header(self) -> tuple[str, ...]:
        return self.predictions.header

    def _one(self, query: str) -> Any:
        return self.db.execute(query).fetchall()[0][0]


def _given(*names: str | None) -> list[str]:
    return [name for name in names if name]


def _at(moment: datetime) -> str:
    return f"TIMESTAMP '{moment.isoformat(' ')}'"


def _known_by(as_of: datetime) -> str:
    return f"(known IS NULL OR known <= {_at(as_of)})"


def _with_repeats(query: str, counts: str, starts: Sequence[datetime]) -> str:
    """Add each row's number of fellow rows of the same entity, in each of `starts`: this window, then earlier ones."""
    sums = ", ".join(f"sum(n) FILTER (start = {_at(start)}) AS n{lag}" for lag, start in enumerate(starts))
    reads = ", ".join(
        f"{f'coalesce(n{lag}, {int(lag == 0)})' if lag < len(starts) else 0}::FLOAT AS repeats{lag}"
        for lag in range(SPANS[-1])
    )
    recent = (
        f"SELECT entity, {sums} FROM {counts} WHERE start BETWEEN {_at(starts[-1])} AND {_at(starts[0])} GROUP BY 1"
    )
    return f"SELECT here.*, {reads} FROM ({query}) AS here LEFT JOIN ({recent}) USING (entity)"
