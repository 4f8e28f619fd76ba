"""Run the steps on each day that a daily schedule would have had news, with what was known then."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import datetime, time, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from govern.alerts.message import Alert, compose
from govern.backtest.services import MemoryModelStore, MemoryRegistry, ReplayClock, ReplayReader
from govern.clock import Clock
from govern.config.project import Project
from govern.data.population import counted
from govern.data.treatment import untreated
from govern.data.windows import SPANS, to_utc
from govern.governance import promotions
from govern.governance.alerting import SUMMARY, alert_of
from govern.governance.recorder import Services
from govern.governance.state import ModelState, model_state
from govern.integrations.registry import CHAMPION
from govern.ledger.formats.entries import ChampionFound
from govern.ledger.store import Ledger
from govern.pipeline.adopt import adopt
from govern.pipeline.judge import judge_windows
from govern.pipeline.judge.evidence import distrust, window_evidence
from govern.pipeline.model_store import MlflowModelStore
from govern.pipeline.plan import during, plan_windows, timeline
from govern.pipeline.publish import run_finished
from govern.pipeline.pull import find_model, pull
from govern.pipeline.repair import AttemptResult, repair, settle
from govern.pipeline.repair_plan import due_repairs
from govern.pipeline.run import Progress, Runner
from govern.pipeline.services import RunServices, signature_of
from govern.pipeline.settings import MonitorSettings, load_settings
from govern.pipeline.validate import by_version
from govern.policy.evidence import Version
from govern.policy.power import DetectableEffect, reaches
from govern.report.documents import monitor_document
from govern.scratch import scratch_folder


@dataclass(frozen=True)
class Scoreboard:
    """Mean log loss over every labelled row of the valid, final windows: as replayed, and had nothing been changed."""

    promotions: int
    log_loss: float | None
    log_loss_untouched: float | None


@dataclass(frozen=True)
class Backtest:
    settings: MonitorSettings
    ledger: Ledger
    state: ModelState
    alerts: list[tuple[datetime, Alert]]
    detectable: list[DetectableEffect]
    scoreboard: Scoreboard | None

    def to_dict(self) -> dict[str, Any]:
        with self.ledger.read() as session:
            document = monitor_document(self.state, self.settings.name, session)
        document["alerts"] = [{"as_of": f"{day:%Y-%m-%d}"} | asdict(alert) for day, alert in self.alerts]
        document["detectable"] = [asdict(each) | {"subgroup": dict(each.subgroup)} for each in self.detectable]
        if self.scoreboard:
            document["replay"] = asdict(self.scoreboard)
        return document


def _midnight(moment: datetime) -> datetime:
    return datetime.combine((moment - timedelta(microseconds=1)).date() + timedelta(days=1), time())


def _dates(reader: ReplayReader, end: Clock) -> list[datetime]:
    """The days on which a window closed, or its outcomes became final."""
    delay = reader.settings.monitor.outcomes_final_after
    days = {_midnight(day) for window in reader.log.windows() for day in (window.end, window.end + delay)}
    late = [day for contents in reader.log.contents.values() for day, _ in contents.outcomes if day]
    last = end.as_of if end.given else min(end.as_of, max([*days, *late], default=end.as_of))
    return sorted({day for day in days if day < last} | {last})


def _alone(settings: MonitorSettings, remediate: bool) -> MonitorSettings:
    """As the model's only monitor. With repairs, the replayed champions score the rows, and need no approval."""
    monitor, policy = settings.monitor, settings.policy
    if remediate:
        monitor = monitor.model_copy(update={"columns": monitor.columns.model_copy(update={"version": None})})
        policy = policy.model_copy(update={"promotion": "automatic", "max_changed": 1.0})
    project = settings.project
    only = project.settings.model_copy(update={"monitors": {settings.name: project.settings.monitors[settings.name]}})
    return replace(settings, project=replace(project, settings=only), monitor=monitor, policy=policy)


def _services(written: MonitorSettings, scratch: Path, remediate: bool, ends_with_the_log: bool) -> RunServices:
    """With repairs, start from the model that was champion first. If others also wrote the log, it rescores theirs."""
    settings, real = _alone(written, remediate), Services.of(written.project)
    changes = real.record(settings.model).promotions if remediate else []
    first = "1"
    if remediate:
        first = changes[0].version if changes else find_model(settings, real).aliases[CHAMPION]
    registry = MemoryRegistry.starting(first)
    models = MemoryModelStore(MlflowModelStore(real.registry, settings.model), first, registry)
    inputs = models.inputs(first, settings.monitor) if remediate else []
    reader = ReplayReader(settings, models, inputs, ends_with_the_log, partial(signature_of, real, settings.model))
    if remediate:
        newest = to_utc(max(each.newest for each in reader.contents().contents.values()), settings.monitor.timezone)
        reader.logged_by_first = not written.monitor.columns.version and all(each.at > newest for each in changes[1:])
    return RunServices(Ledger(f"sqlite:///{scratch}/ledger.db", durable=False), registry, reader, models)


def _follow_the_log(settings: MonitorSettings, clock: Clock, services: RunServices) -> None:
    """Where the log names versions, the champion is the one that scored most of the latest window."""
    with services.recording(settings.model, clock) as recorder:
        series = recorder.record.monitors[settings.name].series()
        scoring = [part for part in series[-1].measured.versions if part.rows] if series else []
        if not scoring:
            return
        version = max(scoring, key=lambda part: part.rows).version
        if version != recorder.record.champion:
            promotions.promote(recorder, ChampionFound, version, "As the log has it.", at=clock.now_utc())
            services.registry.set_alias(settings.model, CHAMPION, version)


def _note_repairs(settings: MonitorSettings, clock: Clock, services: RunServices) -> None:
    with services.recording(settings.model, clock) as recorder:
        record = recorder.record
        if due := due_repairs(record, record.monitors[settings.name], settings.policy, clock.as_of):
            settle(recorder, settings, clock, due, AttemptResult(due[0].action, "would run"))


def _finish(settings: MonitorSettings, clock: Clock, services: RunServices) -> tuple[Alert, ...]:
    """Returns the day's alerts."""
    with services.recording(settings.model, clock) as recorder:
        if finished := run_finished(settings, clock, recorder.record):
            recorder.add(finished, settings.name)
        session = recorder.session
        due = session.undelivered()
        alerts = [replace(alert_of(session.entry(each.alert)), link="") for each in due if each.recipient == SUMMARY]
        session.mark(due, "sent")
    return compose(alerts).items


def _detectable(settings: MonitorSettings, services: RunServices) -> list[DetectableEffect]:
    record, policy = services.record(settings.model), settings.policy
    judged = record.monitors[settings.name].current()
    usable = [each for each in judged if each.final and not each.quarantined and not distrust(each.part, policy)]
    if not usable:
        return []
    own = [each for each in usable if each.version == usable[-1].version][-SPANS[-1] :]
    baseline = services.baseline(record, own[-1].version, own[-1].measured.threshold)
    version = Version(settings.monitor, baseline.threshold, baseline.profile.evidence if baseline.profile else None)
    with services.ledger.read() as session:
        windows = [window_evidence(session, settings.model, each.measured, each.part, policy) for each in own]
    return list(reaches(policy, version, windows))


def _scoreboard(settings: MonitorSettings, clock: Clock, services: RunServices) -> Scoreboard:
    from govern.repair.losses import log_losses

    record, monitor, reader = services.record(settings.model), settings.monitor, services.reader
    changes = len(record.promotions) - 1
    if not monitor.probabilities:
        return Scoreboard(changes, None, None)
    champions = timeline(record.promotions, monitor.timezone)
    total = replayed = untouched = 0.0
    for each in record.monitors[settings.name].series():
        if not (each.valid and each.measured.final):
            continue
        rows = untreated(counted(reader.log.sound(each.window, clock.known_by), monitor, final=True), monitor)[0]
        for version, part in by_version(rows.take(rows.label >= 0), during(champions, each.window)):
            weight = np.ones(len(part)) if part.weight is None else part.weight
            total += float(weight.sum())
            replayed += float(weight @ log_losses(reader.as_scored(version, part).scores, part.label))
            untouched += float(weight @ log_losses(reader.as_scored(champions[0][1], part).scores, part.label))
    return Scoreboard(changes, replayed / total, untouched / total) if total else Scoreboard(changes, None, None)


@contextmanager
def backtest(
    project: Project,
    name: str,
    until: datetime | None = None,
    remediate: bool = False,
    progress: Progress | None = None,
) -> Iterator[Backtest]:
    """With `remediate`, repairs are built too, and each that passes the gate is taken as approved."""
    project.require_environment(("monitors", name))
    written = load_settings(project, name)
    end, runner, alerts = Clock.start(written.monitor.timezone, until), Runner(), []
    with scratch_folder() as scratch:
        services = _services(written, scratch, remediate, ends_with_the_log=until is None)
        settings, reader = services.reader.settings, services.reader
        assert isinstance(reader, ReplayReader)
        reader.refuse_unfinished(end)
        days = _dates(reader, end)
        pulled = None
        for done, day in enumerate(days):
            (progress or runner.progress)(f"{name}: {day:%Y-%m-%d}", done, len(days))
            clock = ReplayClock(end.started_utc, end.zone, day)
            if pulled is None or pulled.terms.threshold is None:
                pulled = pull(settings, clock, services)
                adopt(settings, clock, services, pulled.terms)
            runner.measure(settings, clock, services, plan_windows(settings, clock, services, pulled.contents))
            if settings.monitor.columns.version:
                _follow_the_log(settings, clock, services)
            judge_windows(settings, clock, services, pulled.contents)
            (repair if remediate else _note_repairs)(settings, clock, services)
            alerts += [(day, alert) for alert in _finish(settings, clock, services)]
        state = model_state(services.record(settings.model), end.started_utc)
        scoreboard = _scoreboard(settings, clock, services) if remediate else None
        yield Backtest(settings, services.ledger, state, alerts, _detectable(settings, services), scoreboard)
