"""What can be told of a log from its ids, times and outcomes alone: the relations `keys` and `answers`."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise

from govern.config.task import Task
from govern.data import ids, joins, sql
from govern.data.checks import FAR
from govern.data.rows import UNLABELLED
from govern.errors import InputError

FEWEST_MATCHED = 0.02


def _next_midnight(moment: str) -> str:
    return f"date_trunc('day', {moment} - INTERVAL 1 MICROSECOND) + INTERVAL 1 DAY"


@dataclass(frozen=True)
class Index:
    db: sql.Database
    task: Task
    given: str | None
    """The query of outcomes, or None where the predictions carry them."""
    label: str

    @cached_property
    def sizes(self) -> dict[datetime, int]:
        return dict(self.db.execute("SELECT start, count(*) FROM keys GROUP BY 1 ORDER BY 1").fetchall())

    @cached_property
    def time_range(self) -> tuple[datetime, datetime]:
        [(first, last)] = self.db.execute('SELECT min("time"), max("time") FROM keys').fetchall()
        return first, last

    @property
    def _by_entity(self) -> bool:
        return self.task.match_outcomes_by == "entity"

    @cached_property
    def answers(self) -> str:
        """The relation of outcomes by window, id and the time each became known."""
        if self.given is None:
            return "keys"
        task = self.task
        horizon = task.horizon or task.outcomes_final_after
        join = joins.by_entity(horizon, not task.classes) if self._by_entity and horizon else self._by_id()
        with sql.reading(self.label):
            self.db.execute(f"CREATE OR REPLACE VIEW given AS FROM ({self.given}) WHERE label <> {UNLABELLED}")
            [(matched,)] = self.db.execute(f"CREATE OR REPLACE TABLE answers AS {join} ORDER BY start").fetchall()
            self._refuse_mismatch(matched)
        return "answers"

    def _by_id(self) -> str:
        """A placeholder id that many rows share on both sides would multiply them. A sample shows one."""
        sample = "SELECT 1 FROM keys WHERE hash(nth) % 100 = 0 AND id IS NOT NULL GROUP BY id HAVING count(*) > 3"
        return joins.by_id(distinct=bool(self.db.execute(f"{sample} LIMIT 1").fetchall()))

    def _refuse_mismatch(self, matched: int) -> None:
        """Few matches alone prove nothing: a young log has few outcomes, and a table may hold years of others'."""
        [(given,)] = self.db.execute("SELECT count(*) FROM given").fetchall()
        rows = sum(self.sizes.values())
        if matched == given or not rows:
            return
        column = self.task.columns.entity if self._by_entity else self.task.columns.id
        ours, theirs = f"SELECT {'entity' if self._by_entity else 'id'} AS id FROM keys", "SELECT id FROM given"
        advice = "Check that both sources write it alike, letter case, prefix and leading zeros included."
        if matched < FEWEST_MATCHED * min(given, rows):
            first, last = self.time_range
            delay = self.task.outcomes_final_after
            is_young = delay is not None and last - first < delay
            if not (matched or is_young) or not ids.look_alike(self.db, ours, theirs):
                raise InputError(
                    f"{self.label}: only {matched:,} of {given:,} outcomes match a prediction by column '{column}'. "
                    + advice
                )
        if str(self.db.sql(ours).types[0]) == "VARCHAR":
            near = ids.near_misses(self.db, ours, theirs, prefixes=self.task.positives_only)
            if near > self.task.bad_rows * (matched + near):
                raise InputError(
                    f"{self.label}: {near:,} outcomes nearly match a prediction by column '{column}'. {advice}"
                )

    def matched(self) -> tuple[int, int, int]:
        """How many predictions have an outcome, how many outcomes there are, and how many of those found a row."""
        if self.given is None:
            [(labelled,)] = self.db.execute(f"SELECT count(*) FROM keys WHERE label <> {UNLABELLED}").fetchall()
            return labelled, labelled, labelled
        key = "entity" if self._by_entity else "id"
        [counts] = self.db.execute(
            f"SELECT (SELECT count(*) FROM keys SEMI JOIN {self.answers} USING (id)), (SELECT count(*) FROM given), "
            f"(SELECT count(*) FROM given SEMI JOIN keys ON given.id = keys.{key})"
        ).fetchall()
        return counts

    @cached_property
    def rescorings(self) -> str | None:
        """The relation of the ids that several windows have. An outcome joined by such an id fits either row."""
        if self.given is None or self._by_entity:
            return None
        sound = "FROM keys WHERE id IS NOT NULL AND astray IS NULL"
        ranges = self.db.execute(f"SELECT min(id), max(id) {sound} GROUP BY start ORDER BY 1").fetchall()
        if all(before[1] < after[0] for before, after in pairwise(ranges)):
            return None
        reused = f"SELECT id {sound} GROUP BY id HAVING min(start) < max(start)"
        key = "id, version" if self.task.columns.version else "id"
        firsts = (
            f'SELECT {key}, start, min("time") AS first FROM ({sound}) SEMI JOIN ({reused}) USING (id) GROUP BY ALL'
        )
        [(count,)] = self.db.execute(
            f"CREATE TABLE rescorings AS SELECT {key}, start, lag(start) OVER own IS NOT NULL AS scored_before, "
            f"lead(first) OVER own AS next FROM ({firsts}) WINDOW own AS (PARTITION BY {key} ORDER BY start)"
        ).fetchall()
        return "rescorings" if count else None

    @cached_property
    def entities(self) -> str:
        rows = "count(DISTINCT id)" if self.task.columns.id else "count(*)"
        self.db.execute(
            f"CREATE TABLE entities AS SELECT start, entity, {rows} AS n FROM keys GROUP BY ALL ORDER BY start"
        )
        return "entities"

    def later_digests(self) -> list[tuple[datetime, datetime | None, int]]:
        """Of what bears on a window from outside its own rows: outcomes, stray rows and ids scored twice. By window,
        and by the midnight before which each was known."""
        row = "id" if self.task.columns.id or self.given else '"time"'
        queries = [
            f"SELECT start, {_next_midnight('known')}, sum(hash({row}, label, known)) FROM {self.answers} "
            f"WHERE label <> {UNLABELLED} GROUP BY ALL",
            f"SELECT start, NULL, count(*) FROM keys WHERE NOT starts_with(astray, {sql.text(FAR)}) GROUP BY start",
        ]
        if self.rescorings and self.task.repeated_ids == "last":
            later = f"FROM {self.rescorings} WHERE next IS NOT NULL GROUP BY ALL"
            queries.append(f"SELECT start, {_next_midnight('next')}, sum(hash(id)) {later}")
        elif self.rescorings:
            queries.append(
                f"SELECT start, NULL, sum(hash(id)) FROM {self.rescorings} WHERE scored_before GROUP BY start"
            )
        return [row for query in queries for row in self.db.execute(f"{query} ORDER BY ALL").fetchall()]
