"""Replay history under a policy, with what was known on each date. The steps are the main job's, on a scratch
ledger."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import datetime, time, timedelta
from typing import Any

import numpy as np

from govern.alerts.message import Alert, compose
from govern.config.project import Project
from govern.data.population import counted
from govern.data.treatment import untreated
from govern.data.windows import SPANS, to_utc
from govern.integrations.registry import CHAMPION
from govern.ledger.book import SYSTEM
from govern.ledger.store import Ledger
from govern.pipeline import champions
from govern.pipeline.desk import SUMMARY, Desk
from govern.pipeline.job import Job, open_job
from govern.pipeline.judging import judge_windows
from govern.pipeline.pull import Plan, during, find_champion, pull, timeline
from govern.pipeline.repairs import repair
from govern.pipeline.replay import Aliases, MemoryShelf
from govern.pipeline.results import monitor_json
from govern.pipeline.run import Progress, Runner
from govern.pipeline.stored import distrust, seen
from govern.pipeline.windows import by_version
from govern.policy.power import DetectableEffect, reaches


@dataclass(frozen=True)
class Backtest:
    job: Job
    alerts: list[tuple[datetime, Alert]]
    reaches: list[DetectableEffect]
    replay: dict[str, Any] | None

    def to_dict(self) -> dict[str, Any]:
        with self.job.desk.ledger.read() as book:
            found = monitor_json(book, self.job.key, self.job.name)
        found["alerts"] = [{"as_of": f"{day:%Y-%m-%d}"} | asdict(news) for day, news in self.alerts]
        found["detectable"] = [asdict(each) | {"subgroup": dict(each.subgroup)} for each in self.reaches]
        return found | ({"replay": self.replay} if self.replay else {})


def _midnight(moment: datetime) -> datetime:
    return datetime.combine((moment - timedelta(microseconds=1)).date() + timedelta(days=1), time())


def dates(job: Job) -> list[datetime]:
    """The days on which a daily schedule would have had news: a window closed, or its outcomes became final."""
    windows, until = job.log.windows(), job.as_of
    days = {day for window in windows for day in (window.end, _midnight(window.end + job.monitor.outcomes_final_after))}
    late = [day for contents in job.log.contents.values() for day, _ in contents.outcomes if day]
    last = until if job.given_date else min(until, max([*days, *late], default=until))
    return sorted({day for day in days if day < last} | {last})


def _with_models(job: Job, real: Desk) -> str:
    """Start from the model that was champion first. If others also wrote the log, it rescores their rows."""
    with real.ledger.read() as book:
        reigns = book.reigns(job.model)
    first = reigns[0].version if reigns else find_champion(job)
    assert first
    job.extra_columns = job.shelf.inputs(first, job.monitor)
    mixed = bool(job.monitor.columns.version)
    job.monitor = job.monitor.model_copy(update={"columns": job.monitor.columns.model_copy(update={"version": None})})
    newest = max((each.newest for each in job.log.contents.values()), default=datetime.min)
    mixed |= any(reign.at <= to_utc(newest, job.monitor.timezone) for reign in reigns[1:])
    job.shelf = MemoryShelf(job.shelf, first, job.monitor, not mixed)
    return first


def _follow_the_log(job: Job, plan: Plan) -> Plan:
    """Where the log names versions, the champion is the one that scored most of the latest window."""
    with job.desk.ledger.read() as book:
        latest = [each for each in book.measured(job.key, [due.fingerprint for due in plan.windows[-1:]]) if each.rows]
        begun = bool(book.reigns(job.model))
    version = max(latest, key=lambda each: each.rows).version if latest else plan.champion
    if begun and version != plan.champion:
        with job.desk.ledger.write() as book:
            champions.crown(
                book, job.model, version, "found", SYSTEM, "As the log has it.", to_utc(job.as_of, job.monitor.timezone)
            )
    job.desk.registry.set_alias(job.model, CHAMPION, version)
    return replace(plan, champion=version, alias=version)


def _only_note_repairs(job: Job) -> None:
    with job.desk.ledger.write() as book:
        for finding in (
            each for each in book.findings(monitor=job.key, state="open") if each.repair.get("state") == "due"
        ):
            finding.repair = finding.repair | {"state": "done", "fitted": job.as_of.isoformat()}
            action = {
                "action": finding.repair["action"],
                "result": "would run",
                "version": None,
                "reason": None,
                "cause": finding.diagnosis["cause"],
            }
            champions.note_action(
                book, job.key, finding.version, action | {"rules": [finding.title], "as_of": f"{job.as_of:%Y-%m-%d}"}
            )


def _news(job: Job) -> tuple[Alert, ...]:
    with job.desk.ledger.write() as book:
        due = book.notices(job.key)
        book.mark([each.id for each in due], "sent", None)
    return compose([replace(Alert(**each.news), link="") for each in due if each.recipient == SUMMARY]).items


def _reaches(job: Job) -> list[DetectableEffect]:
    with job.desk.ledger.read() as book:
        usable = [
            each.measured
            for each in book.windows(job.key)
            if each.final and not each.quarantined and not distrust(each.measured, job.policy)
        ]
        own = [each for each in usable if each.version == usable[-1].version][-SPANS[-1] :]
        return (
            list(reaches(job.policy, job.version(own[-1].version), [seen(job, book, each) for each in own]))
            if own
            else []
        )


def _scoreboard(job: Job) -> dict[str, Any]:
    """Mean log loss over every labelled row of the valid, final windows: as replayed, and had nothing been changed."""
    from govern.repair.losses import log_losses

    with job.desk.ledger.read() as book:
        windows = {each.window for each in book.windows(job.key) if each.final and not each.quarantined}
        reigns = book.reigns(job.model)
    sums = np.zeros(3)
    for window in sorted(windows) if job.monitor.probabilities else ():
        rows = untreated(counted(job.log.rows(window, job.known_by), job.monitor, final=True), job.monitor)[0]
        for version, part in by_version(
            rows.take(rows.label >= 0), during(timeline(reigns, "", job.monitor.timezone), window)
        ):
            weight = np.ones(len(part)) if part.weight is None else part.weight
            scored = (job.shelf.rescored(each, part) for each in (version, reigns[0].version))
            sums += [weight.sum(), *(weight @ log_losses(each.scores, part.label) for each in scored)]
    replayed, untouched = (sums[1:] / sums[0]).tolist() if sums[0] else (None, None)
    return {"promotions": len(reigns) - 1, "log_loss": replayed, "log_loss_untouched": untouched}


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
    job, runner, alerts = open_job(project, name, until), Runner(), []
    job.replay, job.remembered = True, None
    first = _with_models(job, job.desk) if remediate else "1"
    if not remediate:
        job.shelf = MemoryShelf(job.shelf, first, job.monitor, True)
    with tempfile.TemporaryDirectory(prefix="govern-") as scratch:
        job.desk = Desk(Ledger(f"sqlite:///{scratch}/ledger.db", durable=False), Aliases.starting(first))
        days = dates(job)
        job.past_the_log = None if until else max(job.log.contents, default=None)
        for done, job.given_date in enumerate(days):
            (progress or runner.progress)(f"{name}: {job.as_of:%Y-%m-%d}", done, len(days))
            plan = pull(job)
            job.remembered = plan.pulled
            runner.measure(job, plan.unmeasured)
            judge_windows(job, _follow_the_log(job, plan) if job.monitor.columns.version else plan)
            (repair if remediate else _only_note_repairs)(job)
            alerts += [(job.as_of, news) for news in _news(job)]
        yield Backtest(job, alerts, _reaches(job), _scoreboard(job) if remediate else None)
