"""The reference's rows, read as the log's are."""

from functools import cached_property
from threading import RLock
from typing import Any

from govern.data import joins, sql
from govern.data.as_logged import without_own
from govern.data.inputs import Inputs
from govern.data.rows import Rows
from govern.data.sifting import Sifted, sift
from govern.data.windows import ALL_TIME


class Reference:
    def __init__(self, inputs: Inputs, turn: RLock) -> None:
        assert inputs.reference
        self._inputs, self.table, self._turn = inputs, inputs.reference, turn
        self._parts = [part for each in self.table.fragments for part in each.source.parts]

    @cached_property
    def _query(self) -> str:
        query = self._inputs.reference_query(self._parts)
        if self._inputs.task.columns.entity in self.table:
            counts = f"(SELECT {joins.at(ALL_TIME.start)} AS start, entity, count(*) AS n FROM ({query}) GROUP BY ALL)"
            query = joins.with_repeats(query, counts, [ALL_TIME.start])
        return f"SELECT * EXCLUDE (known) FROM ({query})"

    def rows(self) -> Rows:
        """Good and bad."""
        with self._turn, sql.reading(self.table.label):
            return self._inputs.reading.rows(self.table.db.sql(self._query).to_arrow_table())

    def _place(self, part: int, nth: int) -> str:
        with self._turn:
            return self.table.place(self._parts[part], nth) if part >= 0 else self.table.label

    def sifted(self) -> Sifted:
        return sift(without_own(self.rows()), self._inputs.task, self._place)

    def as_logged(self, rows: Rows) -> Any:
        return self._inputs.as_logged(self.table).frame(rows)

    def digests(self) -> tuple[str, dict[str, str]]:
        """Of its rows, and of each of its columns that is measured."""
        db, task = self.table.db, self._inputs.task
        typed = {f"x{at}": name for at, name in enumerate(self._inputs.reading.schema.types)}
        with self._turn, sql.reading(self.table.label):
            names = {}
            for name in db.sql(self._query).columns:
                if typed.get(name) in task.other_columns:
                    names[name] = f"column {typed[name]}"
                elif name.startswith(("score", "repeats")) or name in (
                    "label",
                    "decision",
                    "weight",
                    "treated",
                    "entity",
                ):
                    names[name] = name
            sums = ", ".join(f"sum(hash({each}))" for each in (", ".join(names), *names))
            [(rows, *columns)] = db.execute(f"SELECT {sums} FROM ({self._query})").fetchall()
        return str(rows), dict(zip(names.values(), map(str, columns), strict=True))
