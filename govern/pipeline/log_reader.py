"""A monitor's sources, opened when first needed and read no more than a run requires."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from threading import RLock
from typing import TYPE_CHECKING

from govern.clock import Clock
from govern.data.contents import NO_TIME, Held, Pulled, Unfinished
from govern.data.population import counted
from govern.data.rows import Rows
from govern.data.schema import Schema
from govern.data.sources import origin_of
from govern.data.sources.protocol import Origin, UnreadablePart
from govern.data.treatment import untreated
from govern.data.windows import Window
from govern.errors import InputError
from govern.ledger.formats import digest
from govern.metrics.definitions.shift import stat_tests
from govern.metrics.evidence.grouping import default_threshold
from govern.metrics.evidence.profile import Profile, profile
from govern.metrics.measure import EDITION
from govern.pipeline.settings import SOURCES, MonitorSettings
from govern.pipeline.unfinished import MOST_UNFINISHED, is_being_written, latest_window, named_day

if TYPE_CHECKING:
    from govern.data.log import ScoringLog


@dataclass(frozen=True, eq=False)
class Baseline:
    """The threshold and reference that belong to a version under one monitor."""

    threshold: float | None
    profile: Profile | None


@dataclass(frozen=True)
class Newest:
    """The latest prediction."""

    window: Window
    time: datetime


class LogReader:
    """`remembered` is what the sources held when last read. `extra` names more columns to read. `signature` fetches
    the types of the model's inputs."""

    def __init__(
        self,
        settings: MonitorSettings,
        remembered: Pulled | None = None,
        extra: Sequence[str] = (),
        signature: Callable[[], Mapping[str, str]] = dict,
    ) -> None:
        self.settings = settings
        self.remembered = remembered
        self._extra = extra
        self._signature = cache(signature)
        self._unreadable: dict[str, str] = {}
        self._told: set[str] = set()
        self._baselines: dict[float | None, Baseline] = {}
        self._turn = RLock()

    @cached_property
    def _digest(self) -> str:
        return digest(self.settings.measuring_digest(), EDITION)

    @cached_property
    def origins(self) -> dict[str, Origin]:
        monitor, origins = self.settings.monitor, {}
        for key in SOURCES:
            if source := getattr(monitor, key):
                try:
                    origins[key] = origin_of(source, monitor, by_day=key == "predictions")
                    origins[key].parts  # noqa: B018  (a missing source is named with its line)
                except InputError as error:
                    raise self.settings.problem(key, f"{key}: {error}") from None
        return origins

    @cached_property
    def parts(self) -> dict[str, dict[str, str]]:
        """Each source's parts, with signatures that change when they do."""
        parts = {}
        for key, origin in self.origins.items():
            read_as = getattr(self.settings.monitor, key).model_dump(exclude={"url", "path"})
            parts[key] = {name: digest(read_as, part.signature) for name, part in origin.parts.items()}
        return parts

    @cached_property
    def _reading_key(self) -> str:
        return digest(self._digest, self.parts.get("reference"))

    def _part_key(self, name: str) -> str:
        return digest(self._reading_key, self.parts["predictions"][name])

    def _held_before(self, key: str, name: str) -> Held | None:
        return self.remembered.parts.get(digest(key, name)) if self.remembered else None

    def _may_be_unfinished(self, name: str) -> bool:
        for key in ("predictions", "outcomes"):
            parts = self.origins[key].parts if key in self.origins else {}
            if name in parts and parts[name].modified and len(parts.keys() - self._unreadable.keys()) > 1:
                return len(self._unreadable) < MOST_UNFINISHED and name not in self._unreadable
        return False

    def open_log(self, extra: Sequence[str]) -> "ScoringLog":
        from govern.data.inputs import Needs, Sources
        from govern.data.log import ScoringLog

        monitor, suite = self.settings.monitor, self.settings.suite
        held = {}
        for name in self.parts["predictions"]:
            before = self._held_before("predictions", name)
            if before and before.key == self._part_key(name):
                held[name] = before.windows
        schema = self.remembered.schema if self.remembered else Schema()
        is_settled = all(name in schema.types for name in (*monitor.other_columns, *extra))
        needs = Needs(extra, suite.columns if suite else (), {} if is_settled else self._signature(), schema)
        while True:
            sources = Sources(**self.origins, skipped=set(self._unreadable))
            try:
                return ScoringLog(monitor, sources, needs, held)
            except UnreadablePart as error:
                if not self._may_be_unfinished(error.part):
                    raise InputError(next(iter(self._unreadable.values()), str(error))) from None
                self._unreadable[error.part] = str(error)

    @cached_property
    def log(self) -> "ScoringLog":
        log = self.open_log(self._extra)
        if self.settings.suite:
            self.settings.suite.require_columns(self.settings.monitor, log.header)
        return log

    @cached_property
    def reference(self) -> Rows | None:
        if self.log.reference is None:
            return None
        monitor, sifted = self.settings.monitor, self.log.reference.sifted()
        if not sifted.valid:
            raise self.settings.problem(
                "reference", f"the reference fails its checks. {sifted.failure(self.log.reference.table.label)}"
            )
        return untreated(counted(sifted.rows, monitor, final=True), monitor)[0]

    def verify(self) -> None:
        """Find what is wrong with the data as a whole, before anything is written."""
        if not self.log.contents:
            raise self.settings.problem("predictions", f"{self.log.label} has no rows.")
        if self.reference is not None:
            self.baseline(self.sized_threshold(datetime.max))

    def _unfinished(self, name: str) -> Unfinished:
        key = "predictions" if name in self.parts["predictions"] else "outcomes"
        modified, before = self.origins[key].parts[name].modified, self._held_before(key, name)
        assert modified
        readable = [each for each in self.parts[key] if each not in self._unreadable]
        starts = {each: [start for start in self.log.held.get(each, ()) if start != NO_TIME] for each in readable}
        latest = min(before.windows, default=NO_TIME) if before else latest_window(name, starts, key == "predictions")
        if latest is None and key == "predictions":
            latest = named_day(os.path.relpath(name, os.path.commonpath(list(self.parts[key]))))
        return Unfinished(self._unreadable[name], key == "outcomes", modified, latest)

    def contents(self) -> Pulled:
        """What the sources hold now. If no signature has changed, no row is read."""
        signature = digest(self._digest, self.parts)
        if not self.remembered or self.remembered.signature != signature:
            stat_tests(self.settings.monitor)
            if self.settings.suite:
                self.settings.suite.verify()
            self.verify()
            log = self.log
            parts = {digest("predictions", name): Held(self._part_key(name), own) for name, own in log.held.items()}
            for name in self.parts.get("outcomes", {}).keys() - self._unreadable.keys():
                parts[digest("outcomes", name)] = Held("", {})
            reference = log.reference.digests() if log.reference else ("", {})
            unfinished = [self._unfinished(name) for name in self._unreadable]
            self.remembered = Pulled(signature, *reference, log.contents, parts, log.inputs.remembered, unfinished)
        return self.remembered

    def refuse_unfinished(self, clock: Clock) -> None:
        """A file that cannot be read is waited for only while it can be one of the open window's."""
        for file in self.contents().unfinished:
            if not is_being_written(file, self.settings.monitor, clock):
                raise InputError(file.error)
            if file.error not in self._told:
                self._told.add(file.error)
                logging.getLogger("govern").warning("Left for a later run, as still being written: %s", file.error)

    def sized_threshold(self, known_by: datetime) -> float | None:
        """The configured one, or what costs and capacity give on the reference, else on the first valid window.
        None too while there are no rows to size it by."""
        monitor = self.settings.monitor
        if monitor.threshold is not None or not (monitor.capacity or monitor.priced):
            return default_threshold(monitor, None)
        if self.reference is not None:
            return default_threshold(monitor, self.reference)
        for window in self.log.windows():
            sifted = self.log.sift(self.log.rows(window, known_by))
            if sifted.valid:
                return default_threshold(monitor, sifted.rows)
        return None

    def baseline(self, threshold: float | None) -> Baseline:
        """What govern.yaml gives each version that has no baseline of its own."""
        with self._turn:
            if threshold not in self._baselines:
                rows = self.reference if self.settings.monitor.reference else None
                fitted = None if rows is None else profile(rows, self.settings.monitor, threshold)
                self._baselines[threshold] = Baseline(threshold, fitted)
            return self._baselines[threshold]

    def as_known(self, rows: Rows, final: bool) -> Rows:
        """A window's rows with the outcomes that can be known of them."""
        return rows

    def as_scored(self, version: str, rows: Rows) -> Rows:
        """The rows with that version's scores."""
        return rows

    def newest(self, pulled: Pulled, as_of: datetime) -> Newest | None:
        starts = [start for start in pulled.contents if start < as_of]
        if not starts:
            return None
        window = Window.starting(starts[-1], self.settings.monitor.window)
        return Newest(window, min(pulled.contents[window.start].newest, as_of))
