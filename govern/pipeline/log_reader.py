"""A monitor's sources, opened when first needed and read no more than a run requires."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from threading import RLock
from typing import TYPE_CHECKING

from govern.data.checks import built_in, failure_text, failures
from govern.data.contents import Pulled, parts_of
from govern.data.population import counted
from govern.data.rows import Rows
from govern.data.treatment import untreated
from govern.data.windows import Window
from govern.errors import InputError
from govern.ledger.formats import digest
from govern.metrics.definitions.shift import stat_tests
from govern.metrics.evidence.grouping import default_threshold
from govern.metrics.evidence.profile import Profile, profile
from govern.pipeline.settings import SOURCES, MonitorSettings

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
    """`remembered` is what the sources held when last read. `extra` names more columns to read."""

    def __init__(self, settings: MonitorSettings, remembered: Pulled | None = None, extra: Sequence[str] = ()) -> None:
        self.settings = settings
        self.remembered = remembered
        self._extra = extra
        self._baselines: dict[float | None, Baseline] = {}
        self._turn = RLock()

    @cached_property
    def _digest(self) -> str:
        return self.settings.measuring_digest()

    @cached_property
    def parts(self) -> dict[str, dict[str, str]]:
        """Each source's parts, with signatures that change when they do."""
        monitor, parts = self.settings.monitor, {}
        for key in SOURCES:
            if source := getattr(monitor, key):
                try:
                    signatures = parts_of(source, monitor.columns.time if key == "predictions" else None)
                except InputError as error:
                    raise self.settings.problem(key, f"{key}: {error}") from None
                read_as = source.model_dump(exclude={"url", "path"})
                parts[key] = {name: digest(read_as, signature) for name, signature in signatures.items()}
        return parts

    def _part_key(self, name: str) -> str:
        return digest(self._digest, self.parts.get("reference"), name, self.parts["predictions"][name])

    def open_log(self, extra: Sequence[str]) -> "ScoringLog":
        from govern.data.log import ScoringLog

        monitor = self.settings.monitor
        known = self.remembered.parts if self.remembered else {}
        parts = {name: known.get(self._part_key(name)) for name in self.parts["predictions"]}
        return ScoringLog(monitor, monitor.predictions, monitor.outcomes, monitor.reference, extra, parts)

    @cached_property
    def log(self) -> "ScoringLog":
        monitor, suite = self.settings.monitor, self.settings.suite
        roles = {*monitor.columns.score.values(), monitor.columns.outcome, monitor.columns.time}
        expected = [name for name in suite.columns if name not in roles] if suite else []
        log = self.open_log([*expected, *self._extra])
        if suite:
            suite.require_columns(monitor, log.header)
        return log

    @cached_property
    def reference(self) -> Rows | None:
        monitor, rows = self.settings.monitor, self.log.reference()
        if rows is None:
            return None
        checks = built_in(rows, monitor)
        if failures(checks):
            raise self.settings.problem("reference", f"the reference fails its checks. {failure_text(checks)}.")
        return untreated(counted(rows, monitor, final=True), monitor)[0]

    def verify(self) -> None:
        """Find what is wrong with the data as a whole, before anything is written."""
        if not self.log.contents:
            raise self.settings.problem("predictions", f"{self.log.predictions.label} has no rows.")
        if self.reference is not None:
            self.baseline(self.sized_threshold(datetime.max))

    def contents(self) -> Pulled:
        """What the sources hold now. If no signature has changed, no row is read."""
        signature = digest(self._digest, self.parts)
        if not self.remembered or self.remembered.signature != signature:
            stat_tests(self.settings.monitor)
            if self.settings.suite:
                self.settings.suite.verify()
            self.verify()
            parts = {self._part_key(name): held for name, held in self.log.held.items()}
            self.remembered = Pulled(signature, *self.log.reference_digests(), self.log.contents, parts)
        return self.remembered

    def sized_threshold(self, known_by: datetime) -> float | None:
        """The configured one, or what costs and capacity give on the reference, else on the first valid window.
        None too while there are no rows to size it by."""
        monitor = self.settings.monitor
        if monitor.threshold is not None or not (monitor.capacity or monitor.priced):
            return default_threshold(monitor, None)
        if self.reference is not None:
            return default_threshold(monitor, self.reference)
        for window in self.log.windows():
            rows = self.log.rows(window, known_by)
            if not failures(built_in(rows, monitor)):
                return default_threshold(monitor, rows)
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
