"""What can be told of a log from its ids, times and outcomes alone: the relations `keys` and `answers`."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise

from govern.config.task import Task
from govern.data import joins, sql
from govern.data.rows import UNLABELLED
from govern.errors import InputError

FEWEST_MATCHED = 0.02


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
    def answers(self) -> str:
        """The relation of outcomes by window, id and the time each became known."""
        if self.given is None:
            return "keys"
        task, by_entity = self.task, self.task.match_outcomes_by == "entity"
        horizon = task.horizon or task.outcomes_final_after
        join = joins.by_entity(horizon, not task.classes) if by_entity and horizon else joins.BY_ID
        with sql.reading(self.label):
            self.db.execute(f"CREATE VIEW given AS FROM ({self.given}) WHERE label <> {UNLABELLED}")
            [(matched,)] = self.db.execute(f"CREATE TABLE answers AS {join} ORDER BY start").fetchall()
            [(given,)] = self.db.execute("SELECT count(*) FROM given").fetchall()
        if matched < FEWEST_MATCHED * min(given, sum(self.sizes.values())):
            column = task.columns.entity if by_entity else task.columns.id
            raise InputError(
                f"{self.label}: only {matched:,} of {given:,} outcomes match a prediction by column '{column}'. "
                "Check that both sources write it alike, leading zeros included."
            )
        return "answers"

    @cached_property
    def reused_ids(self) -> dict[datetime, int]:
        """By window, the ids that an earlier window has too. An outcome joined by such an id fits either row."""
        if self.given is None or self.task.match_outcomes_by == "entity":
            return {}
        ranges = self.db.execute(
            "SELECT min(id), max(id) FROM keys WHERE id IS NOT NULL GROUP BY start ORDER BY 1"
        ).fetchall()
        if all(before[1] < after[0] for before, after in pairwise(ranges)):
            return {}
        reused = "SELECT id, min(start) AS first FROM keys GROUP BY id HAVING first < max(start)"
        return dict(
            self.db.execute(
                f"SELECT start, count(*) FROM keys JOIN ({reused}) USING (id) WHERE start > first GROUP BY start"
            ).fetchall()
        )

    @cached_property
    def entities(self) -> str:
        self.db.execute(
            "CREATE TABLE entities AS SELECT start, entity, count(*) AS n FROM keys GROUP BY ALL ORDER BY start"
        )
        return "entities"

    def outcome_digests(self) -> list[tuple[datetime, datetime | None, int]]:
        """By window, and by the midnight before which the outcomes became known."""
        day = "date_trunc('day', known - INTERVAL 1 MICROSECOND) + INTERVAL 1 DAY"
        row = "id" if self.task.columns.id or self.given else '"time"'
        query = f"SELECT start, {day}, sum(hash({row}, label, known)) FROM {self.answers} WHERE label <> {UNLABELLED}"
        return self.db.execute(f"{query} GROUP BY ALL ORDER BY ALL").fetchall()
