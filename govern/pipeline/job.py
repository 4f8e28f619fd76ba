"""One monitor as of one date, with all that its steps share."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from govern.config.project import Monitor, Project
from govern.config.task import Task
from govern.data.checks import built_in, failure_text, failures
from govern.data.contents import Pulled, parts_of
from govern.data.population import counted
from govern.data.rows import Rows
from govern.data.treatment import untreated
from govern.data.windows import Window, now, to_local
from govern.errors import InputError
from govern.integrations.expectations import Suite, load_suite
from govern.ledger.packing import unpack
from govern.metrics.evidence.grouping import default_threshold
from govern.metrics.evidence.profile import Profile, profile
from govern.pipeline.desk import Desk, monitor_key
from govern.policy.evidence import Version
from govern.policy.load import PolicyFile, fit, load_policy
from govern.policy.schema import Policy

if TYPE_CHECKING:
    from govern.data.log import ScoringLog
    from govern.pipeline.shelf import Shelf


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class Baseline:
    """The threshold and reference that belong to a version."""

    threshold: float | None
    profile: Profile | None


@dataclass(eq=False)
class Job:
    project: Project
    name: str
    monitor: Monitor
    policy: Policy
    policy_file: PolicyFile
    suite: Suite | None
    desk: Desk
    given_date: datetime | None = None
    started: datetime = field(default_factory=now)
    replay: bool = False
    """A backtest: outcomes without a time stay hidden until final, and replayed champions rescore the rows."""
    past_the_log: datetime | None = None
    """In a backtest, the start of the last window. The log's end is no silence."""
    extra_columns: list[str] = field(default_factory=list)
    _baselines: dict[str, Baseline] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Job({self.name})"

    @property
    def key(self) -> str:
        return monitor_key(self.project, self.name)

    @property
    def model(self) -> str:
        return self.monitor.model

    @property
    def as_of(self) -> datetime:
        return self.given_date or to_local(self.started, self.monitor.timezone).replace(microsecond=0)

    @property
    def known_by(self) -> datetime:
        """Outcomes count up to this midnight. A run for today takes all of today's."""
        return self.given_date or datetime.combine(self.as_of.date() + timedelta(days=1), time())

    def is_final(self, window: Window) -> bool:
        return window.end + self.monitor.outcomes_final_after <= self.as_of

    def problem(self, key: str, message: str) -> InputError:
        return InputError(self.project.document.problem(("monitors", self.name, key), message))

    @cached_property
    def task_settings(self) -> dict[str, Any]:
        return self.monitor.model_dump(mode="json", include=set(Task.model_fields), exclude_defaults=True) | {
            "window": self.monitor.window
        }

    @cached_property
    def settings_digest(self) -> str:
        """Of every setting that changes what is measured."""
        return digest(self.task_settings, self.suite and self.suite.document.data)

    @cached_property
    def parts(self) -> dict[str, dict[str, str]]:
        """Each source's parts, with signatures that change when they do."""
        found = {}
        for key in ("predictions", "outcomes", "reference"):
            if source := getattr(self.monitor, key):
                try:
                    parts = parts_of(source, self.monitor.columns.time if key == "predictions" else None)
                except InputError as error:
                    raise self.problem(key, f"{key}: {error}") from None
                found[key] = {
                    name: digest(source.model_dump(exclude={"url", "path"}), value) for name, value in parts.items()
                }
        return found

    def find_sources(self) -> int:
        """Say where a source is missing. Returns the number of the predictions' parts."""
        return len(self.parts["predictions"])

    def part_key(self, name: str) -> str:
        return digest(self.settings_digest, self.parts.get("reference"), name, self.parts["predictions"][name])

    @cached_property
    def remembered(self) -> Pulled | None:
        with self.desk.ledger.read() as book:
            state = book.monitor(self.key)
            return unpack(state.pulled, Pulled) if state and state.pulled else None

    def open_log(self, extra: list[str]) -> "ScoringLog":
        from govern.data.log import ScoringLog

        monitor, known = self.monitor, self.remembered.parts if self.remembered else {}
        parts = {name: known.get(self.part_key(name)) for name in self.parts["predictions"]}
        return ScoringLog(monitor, monitor.predictions, monitor.outcomes, monitor.reference, extra, parts)

    @cached_property
    def log(self) -> "ScoringLog":
        roles = {*self.monitor.columns.score.values(), self.monitor.columns.outcome, self.monitor.columns.time}
        log = self.open_log(
            [name for name in (self.suite.columns if self.suite else ()) if name not in roles] + self.extra_columns
        )
        if self.suite:
            self.suite.require_columns(self.monitor, log.header)
        return log

    @cached_property
    def shelf(self) -> "Shelf":
        from govern.pipeline.shelf import MlflowShelf

        return MlflowShelf(self.desk.registry, self.model)

    @cached_property
    def reference(self) -> Rows | None:
        rows = self.log.reference()
        if rows is not None and failures(checks := built_in(rows, self.monitor)):
            raise self.problem("reference", f"the reference fails its checks. {failure_text(checks)}.")
        return rows and untreated(counted(rows, self.monitor, final=True), self.monitor)[0]

    @cached_property
    def configured(self) -> Baseline:
        """What govern.yaml gives each version that govern did not build."""
        rows = self.reference
        sized_by = rows
        if rows is None and self.monitor.threshold is None and (self.monitor.capacity or self.monitor.priced):
            every = (self.log.rows(window, self.known_by) for window in self.log.windows())
            sized_by = next((each for each in every if not failures(built_in(each, self.monitor))), None)
        threshold = default_threshold(self.monitor, sized_by)
        return Baseline(threshold, None if rows is None else profile(rows, self.monitor, threshold))

    def scored_by(self, version: str, rows: Rows) -> Rows:
        """The rows as they are to be judged and learned from."""
        return self.shelf.rescored(version, rows) if self.replay else rows

    def verify_data(self) -> None:
        """Find what is wrong with the data as a whole, before anything is written."""
        if not self.log.contents:
            raise self.problem("predictions", f"{self.log.predictions.label} has no rows.")
        self.baseline("")

    def baseline(self, version: str) -> Baseline:
        if version not in self._baselines:
            with self.desk.ledger.read() as book:
                built = book.version(self.model, version)
                stored = Baseline(built.threshold, unpack(built.profile, Profile)) if built and built.profile else None
            self._baselines[version] = stored or self.configured
        return self._baselines[version]

    def version(self, version: str) -> Version:
        baseline = self.baseline(version)
        return Version(self.monitor, baseline.threshold, baseline.profile.evidence if baseline.profile else None)


def open_job(project: Project, name: str, as_of: datetime | None = None, desk: Desk | None = None) -> Job:
    """Read a monitor's policy and suite. No data is read, and no service is called."""
    monitor = project.settings.monitors[name]
    for key in ("policy", "expectations"):
        if (path := getattr(monitor, key)) and not path.is_file():
            raise InputError(project.document.problem(("monitors", name, key), f"{key}: {path} does not exist."))
    file = load_policy(monitor.policy)
    policy, monitor = fit(file, monitor, project.settings.channels)
    suite = load_suite(monitor.expectations) if monitor.expectations else None
    return Job(project, name, monitor, policy, file, suite, desk or Desk.of(project), as_of)
