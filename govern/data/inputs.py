"""The door: open a monitor's sources, and settle once how each of their columns is read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from govern.config.task import Task
from govern.data import casts, ids, joins, labels, schema, sql, times
from govern.data.as_logged import AsLogged
from govern.data.reading import MALFORMED, Reading, absent
from govern.data.rows import UNLABELLED
from govern.data.schema import Schema
from govern.data.sources.names import is_offered, plain
from govern.data.sources.protocol import Origin
from govern.data.sources.table import Table, TableFragment, open_table, refuse_nested
from govern.data.windows import ALL_TIME
from govern.errors import InputError


@dataclass(frozen=True)
class Sources:
    predictions: Origin
    outcomes: Origin | None = None
    reference: Origin | None = None
    skipped: Collection[str] = ()
    """Files that are left for a later run."""

    def parts(self, origin: Origin) -> list[str]:
        return [name for name in origin.parts if name not in self.skipped]


@dataclass(frozen=True)
class Needs:
    """What a monitor asks of the log, beside its settings."""

    extra: Sequence[str] = ()
    """More columns to read, where the predictions have them."""
    as_logged: Sequence[str] = ()
    """Those that a suite reads."""
    signature: Mapping[str, str] = field(default_factory=dict)
    schema: Schema = field(default_factory=Schema)
    """As an earlier run settled it."""


def _given(*names: str | None) -> list[str]:
    return [name for name in names if name]


class Inputs:
    """`whole` has every prediction's id and time. `first` has all the columns of `parts`, or of every part."""

    def __init__(self, db: sql.Database, task: Task, sources: Sources, needs: Needs, parts: Collection[str] | None):
        self.db, self.task, self.sources, self.needs = db, task, sources, needs
        named, self.inline = task.columns, sources.outcomes is None
        self.part_names = sources.parts(sources.predictions)
        keys = _given(named.id, named.time, named.entity)
        outcome = _given(named.outcome, named.outcome_time) if self.inline else []
        values = [*named.score.values(), *_given(named.decision, named.weight, named.treated), *task.other_columns]
        self._expected = {*keys, *values, *(outcome[:1] if task.positives_only else [])}
        self._wanted = [*keys, *outcome, *values, *_given(named.version), *needs.extra, *needs.as_logged]
        # Live rows often have no outcomes yet. The reference shows that the column's name is no slip.
        awaited = sources.reference is not None and not task.positives_only
        required = [*keys, *([] if awaited else outcome)]
        if parts is None:
            self.whole = first = open_table(db, sources.predictions, self._wanted, self.part_names)
            self.whole.require([*values, *required, *_given(named.version)])
        else:
            self.whole = open_table(db, sources.predictions, [*keys, *outcome, *_given(named.version)], self.part_names)
            self.whole.require(required, [*values, *_given(named.version)])
            first = open_table(db, sources.predictions, self._wanted, parts)
        if named.outcome in self.whole:
            self.whole.require(outcome)
        self.reference = self._open_reference()
        self.outcomes = self.whole if self.inline else self._open_outcomes()
        for table in filter(None, [first, self.outcomes, self.reference]):
            refuse_nested(table, [*self._expected, *_given(named.outcome)])
        self._seen = {
            table: labels.values(table, named.outcome or "") for table in filter(None, [self.reference, self.outcomes])
        }
        resolved = labels.resolve(task, list(self._seen.values()), f"{self.outcomes.label}: column '{named.outcome}'")
        extra = [name for name in needs.extra if is_offered(name, self.whole.header)]
        others = list(dict.fromkeys([*task.other_columns, *extra]))
        settled, self.remembered = schema.settle(
            task, others, self._for_suite(others), self.reference, first, needs.signature, needs.schema
        )
        self.reading = Reading(task, resolved, settled)
        self.first = self.reading.with_marks(first)
        if parts is None:  # a few new rows need not hold every kind of decision
            self.reading.require_decisions(self.first)
        self._time = times.spelling_of(self.whole, named.time or "", task)
        self._known = times.spelling_of(self.outcomes, named.outcome_time or "", task)
        for name in _given(named.id, named.entity):
            ids.refuse_rounded(self.whole, name)
        self._part_type = sql.fresh("parts")
        db.execute(f"CREATE TYPE {self._part_type} AS ENUM (SELECT unnest(?::VARCHAR[]))", [self.part_names])

    @property
    def matched_by(self) -> str:
        named = self.task.columns
        return (named.entity if self.task.match_outcomes_by == "entity" else named.id) or ""

    def _for_suite(self, typed: Collection[str]) -> list[str]:
        """The suite's other columns need a type only where a source has none of its own."""
        named = self.task.columns
        if not any(each.source.textual for table in (self.whole, self.reference) if table for each in table.fragments):
            return []
        in_roles = set(map(plain, [*named.score.values(), *_given(named.outcome, named.time)]))
        names = [name for name in self.needs.as_logged if name not in typed and plain(name) not in in_roles]
        return [name for name in names if is_offered(name, self.whole.header)]

    def _open_reference(self) -> Table | None:
        if self.sources.reference is None:
            return None
        task, named = self.task, self.task.columns
        required = [*named.score.values(), *_given(named.outcome), *task.features]
        optional = [*task.other_columns, *_given(named.decision, named.weight, named.entity, named.treated)]
        table = open_table(
            self.db, self.sources.reference, [*required, *optional, *self.needs.extra, *self.needs.as_logged]
        )
        table.require(required)
        return table

    def _open_outcomes(self) -> Table:
        origin, named = self.sources.outcomes, self.task.columns
        assert origin
        names = _given(self.matched_by, named.outcome, named.outcome_time)
        table = open_table(self.db, origin, names, self.sources.parts(origin))
        # A list of the positives alone needs no outcome column.
        needed = _given(self.matched_by, None if self.task.positives_only else named.outcome)
        table.require([*needed, *_given(named.outcome_time)])
        table.require_everywhere(needed)
        ids.refuse_rounded(table, self.matched_by)
        return table

    def open(self, parts: Collection[str]) -> Table:
        """All the columns of these parts."""
        return self.reading.with_marks(open_table(self.db, self.sources.predictions, self._wanted, parts))

    @cached_property
    def _whole_ids(self) -> bool:
        return self.task.match_outcomes_by == "id" and ids.are_whole(self.matched_by, self.whole, self.outcomes)

    @property
    def has_text_ids(self) -> bool:
        return bool(self.matched_by) and not self._whole_ids

    def _id(self, fragment: TableFragment, name: str) -> str:
        if self._whole_ids and name == self.task.columns.id:
            return fragment[name].sql if name in fragment.columns else "NULL::TINYINT"
        return ids.as_text(fragment[name])

    def _outcome(self, fragment: TableFragment) -> dict[str, str]:
        listed = self.task.positives_only and not self.inline
        return self.reading.outcome(fragment, self._seen[self.outcomes], self._known, listed)

    def key_reads(self, fragment: TableFragment, stamped: bool = False) -> dict[str, str]:
        """With `stamped`, `stamp` is the source's own time column, by which a file can skip blocks of rows."""
        named, period = self.task.columns, self.task.window
        reads = {"time": times.moment(fragment[named.time], self._time) if named.time else joins.at(ALL_TIME.start)}
        reads["start"] = f"date_trunc('{period}', \"time\")::TIMESTAMP" if period else joins.at(ALL_TIME.start)
        reads["stamp"] = fragment[named.time or ""].sql if stamped else '"time"'
        if named.entity:
            reads["entity"] = ids.as_text(fragment[named.entity])
        if named.id or not self.inline:
            reads["id"] = self._id(fragment, named.id) if named.id else "entity || ' at ' || \"time\""
        if named.version:
            reads["version"] = rf"regexp_replace({casts.exact_text(fragment[named.version])}, '^[vV]\s*', '')"
        if self.inline:
            reads |= self._outcome(fragment)
        part = f"coalesce(enum_code(try_cast(part AS {self._part_type}))::INT, -1)"
        if len(self.part_names) == 1 and self.sources.predictions.parts[self.part_names[0]].modified:
            part = "0"
        return reads | {"nth": "nth", "astray": f"CASE WHEN malformed THEN {MALFORMED} END", "part": part}

    @cached_property
    def _versions_end(self) -> str | None:
        """The last window with a version column. Before it, a file without one was scored by the champion."""
        version = self.task.columns.version
        offering = [each for each in self.whole.fragments if version and each.offers(version)]
        if not offering or len(offering) == len(self.whole.fragments):
            return None
        keys = Table(self.db, "", offering).select(self.key_reads)
        [(last,)] = self.db.execute(f"SELECT max(start) FROM ({keys})").fetchall()
        return last and joins.at(last)

    def as_logged(self, table: Table) -> AsLogged:
        return AsLogged(table, self.needs.as_logged)

    def scored(self, table: Table, stamped: bool) -> str:
        values, own = self.reading.values(table, self._expected), self.as_logged(table)
        version = self.task.columns.version

        def reads(fragment: TableFragment) -> dict[str, str]:
            read = values[fragment] | self.key_reads(fragment, stamped) | own.reads(fragment)
            if version and version not in fragment.columns and self._versions_end:
                problem = read.pop("problem")
                read["problem"] = f"CASE WHEN start > {self._versions_end} THEN {absent(version)} ELSE {problem} END"
            return read

        return table.select(reads)

    def given(self) -> str | None:
        """The outcomes, where they have a source of their own."""
        if self.inline:
            return None
        place = {name: name for name in ("part", "nth", "malformed")}
        query = self.outcomes.select(lambda each: {"id": self._id(each, self.matched_by)} | self._outcome(each) | place)
        self._refuse_lost_outcomes(query)
        return f"SELECT id, label, known FROM ({query})"

    def _refuse_lost_outcomes(self, query: str) -> None:
        """An outcome that cannot be tied to a row cannot be counted against its window, so its file must have few."""
        named = self.task.columns
        causes = {}
        if any(each.source.malformed != "false" or each.source.textual for each in self.outcomes.fragments):
            causes["malformed"] = "cannot be read: the wrong number of fields, or broken JSON"
        causes["id IS NULL"] = f"have no '{self.matched_by}' (if they are not this model's, see `where`)"
        if self.task.match_outcomes_by == "entity":
            causes["known IS NULL"] = f"have no usable time in '{named.outcome_time}' (see `time_format`)"
        for condition, what in causes.items():
            lost = f"{condition} AND label <> {UNLABELLED}"
            for part, nth, count, rows in self.db.execute(
                f"SELECT part, min(nth) FILTER ({lost}), count_if({lost}) AS lost, count(*) FROM ({query}) "
                f"GROUP BY part HAVING lost > greatest({self.task.bad_rows} * count(*), {int(self.task.bad_rows > 0)}) "
                "ORDER BY part LIMIT 1"
            ).fetchall():
                raise InputError(f"{self.outcomes.place(part, nth)}: {count:,} of {rows:,} outcomes {what}.")

    def reference_query(self, parts: Sequence[str]) -> str:
        """Its rows' `part` is their place in `parts`."""
        assert self.reference
        table, entity = self.reading.with_marks(self.reference), self.task.columns.entity
        seen = self._seen[self.reference]
        present = {name for name in self._expected - set(_given(self.task.columns.id)) if name in table}
        values, own = self.reading.values(table, present - {self.task.columns.time}), self.as_logged(table)

        def reads(fragment: TableFragment) -> dict[str, str]:
            read = values[fragment] | self.reading.outcome(fragment, seen, times.Spelling(), False)
            if entity and entity in table:
                read["entity"] = ids.as_text(fragment[entity])
            read |= {"nth": "nth", "astray": f"CASE WHEN malformed THEN {MALFORMED} END"}
            return read | own.reads(fragment) | {"part": f"coalesce(list_position([{sql.texts(parts)}], part) - 1, -1)"}

        return table.select(reads)
