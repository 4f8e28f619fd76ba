"""Stand-ins for MLflow in a backtest, which changes nothing outside itself."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from govern.config.task import Task
from govern.data.rows import Rows
from govern.integrations.registry import CHAMPION, Registry
from govern.pipeline.shelf import Shelf


@dataclass(frozen=True)
class Aliases(Registry):
    """A registry that holds aliases and nothing else."""

    held: dict[str, str | None] = field(default_factory=dict)

    def alias(self, model: str, alias: str) -> str | None:
        return self.held.get(alias)

    def set_alias(self, model: str, alias: str, version: str | None) -> None:
        self.held[alias] = version

    @classmethod
    def starting(cls, champion: str) -> "Aliases":
        return cls("", held={CHAMPION: champion})


class MemoryShelf:
    """The first champion comes from the real shelf; challengers stay in memory."""

    def __init__(self, real: Shelf, first: str, task: Task, logged_by_first: bool) -> None:
        self.real, self.first, self.task, self.logged_by_first = real, first, task, logged_by_first
        self.models: dict[str, Any] = {}

    def inputs(self, version: str, task: Task) -> list[str]:
        return self.real.inputs(self.first, task)

    def model(self, version: str, task: Task, rows: Rows) -> Any:
        if version not in self.models:
            self.models[version] = self.real.model(version, task, rows)
        return self.models[version]

    def add(self, model: Any, rows: Rows, key: str, lineage: dict[str, Any]) -> tuple[str, None]:
        version = str(int(self.first) + len(self.models))
        self.models[version] = model
        return version, None

    def rescored(self, version: str, rows: Rows) -> Rows:
        """The rows as that version would have scored them."""
        if not len(rows) or (self.logged_by_first and (version == self.first or version not in self.models)):
            return rows
        from govern.repair.methods.layers import undo

        model, first = self.model(version, self.task, rows), self.model(self.first, self.task, rows)
        from_log = model.base is first.base and (self.logged_by_first or model.base is None)
        return rows.with_scores(
            np.asarray(model.calibrated(undo(first.layer, rows.scores) if from_log else model.raw(rows)))
        )
