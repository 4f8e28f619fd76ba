"""What a backtest gives the steps in place of the real services. None of it changes anything outside itself."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np

from govern.clock import Clock
from govern.config.task import Task
from govern.data.contents import Pulled
from govern.data.rows import UNLABELLED, Rows
from govern.data.windows import Window
from govern.integrations.registry import CHAMPION, RegisteredModel, RegisteredVersion, Registry
from govern.pipeline.log_reader import LogReader, Newest
from govern.pipeline.model_store import ModelStore
from govern.pipeline.settings import MonitorSettings


class ReplayClock(Clock):
    """On a replayed day, what is done takes effect on that day."""

    def now_utc(self) -> datetime:
        return self.as_of_utc


class AnyVersion(Container[str]):
    def __contains__(self, version: object) -> bool:
        return True


@dataclass(frozen=True)
class MemoryRegistry(Registry):
    """It holds aliases, and takes every version that an alias or the log names for granted."""

    aliases: dict[str, str] = field(default_factory=dict)
    named: set[str] = field(default_factory=set)

    @classmethod
    def starting(cls, champion: str) -> "MemoryRegistry":
        return cls("", aliases={CHAMPION: champion}, named={champion})

    def model(self, model: str) -> RegisteredModel:
        return RegisteredModel(1, dict(self.aliases), {})

    def versions(self, model: str) -> dict[str, RegisteredVersion]:
        return {version: RegisteredVersion("", {}) for version in self.named}

    def version_names(self, model: str) -> Container[str]:
        return AnyVersion()

    def set_alias(self, model: str, alias: str, version: str | None) -> None:
        if version:
            self.aliases[alias] = version
            self.named.add(version)
        else:
            self.aliases.pop(alias, None)


class MemoryModelStore:
    """The first champion comes from the real store; challengers stay in memory."""

    def __init__(self, real: ModelStore, first: str, registry: MemoryRegistry) -> None:
        self.real, self.first, self.registry = real, first, registry
        self.models: dict[str, Any] = {}

    def inputs(self, version: str, task: Task) -> list[str]:
        return self.real.inputs(self.first, task)

    def model(self, version: str, task: Task, rows: Rows) -> Any:
        if version not in self.models:
            self.models[version] = self.real.model(version, task, rows)
        return self.models[version]

    def deliver(self, model: Any, key: str, parent: str) -> str:
        return "not kept in a backtest"

    def add(self, model: Any, rows: Rows, key: str, lineage: dict[str, Any]) -> tuple[str, None]:
        version = str(int(self.first) + len(self.models))
        self.models[version] = model
        self.registry.named.add(version)
        return version, None


class ReplayReader(LogReader):
    """The log as it would have been on each day, had the replayed champions scored it.

    `logged_by_first` says whether the first champion wrote all of it. With `ends_with_the_log`, its end is no silence.
    """

    def __init__(
        self,
        settings: MonitorSettings,
        models: MemoryModelStore,
        extra: Sequence[str] = (),
        ends_with_the_log: bool = True,
        signature: Callable[[], Mapping[str, str]] = dict,
    ) -> None:
        super().__init__(settings, None, extra, signature)
        self.models = models
        self.ends_with_the_log = ends_with_the_log
        self.logged_by_first = True

    def as_known(self, rows: Rows, final: bool) -> Rows:
        """Outcomes without a time stay hidden until they are final."""
        if final or self.settings.monitor.columns.outcome_time:
            return rows
        return rows.with_roles(label=np.full(len(rows), UNLABELLED, np.int8))

    def as_scored(self, version: str, rows: Rows) -> Rows:
        models, task = self.models, self.settings.monitor
        if not len(rows) or (self.logged_by_first and (version == models.first or version not in models.models)):
            return rows
        from govern.repair.methods.layers import undo

        model, first = models.model(version, task, rows), models.model(models.first, task, rows)
        from_log = model.base is first.base and (self.logged_by_first or model.base is None)
        raw = undo(first.layer, rows.scores) if from_log else model.raw(rows)
        return rows.with_scores(np.asarray(model.calibrated(raw)))

    def newest(self, pulled: Pulled, as_of: datetime) -> Newest | None:
        if self.ends_with_the_log and as_of > max(pulled.contents):
            return Newest(Window(as_of, as_of), as_of)
        return super().newest(pulled, as_of)
