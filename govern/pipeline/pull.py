"""Step 1: find which closed windows are new or changed. Nothing is written."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from govern.data.contents import Pulled, span
from govern.data.windows import Window, to_local
from govern.errors import InputError, UsageError
from govern.ledger.tables import Reign
from govern.metrics.definitions.shift import stat_tests
from govern.pipeline.job import Job, digest

Timeline = list[tuple[datetime, str]]
"""From when each version was champion, in the monitor's time."""


@dataclass(frozen=True)
class Due:
    """One closed window."""

    window: Window
    fingerprint: str
    final: bool
    champions: Timeline


@dataclass(frozen=True)
class Plan:
    pulled: Pulled
    champion: str
    alias: str | None
    """Where MLflow's alias points, which should be the champion."""
    windows: list[Due]
    unmeasured: list[Due]


def timeline(reigns: Sequence[Reign], first: str, zone: str) -> Timeline:
    """Rows older than the first run belong to the champion of that run."""
    return [
        (datetime.min, reigns[0].version if reigns else first),
        *((to_local(reign.at, zone), reign.version) for reign in reigns[1:]),
    ]


def during(champions: Timeline, window: Window) -> Timeline:
    before = [version for since, version in champions if since <= window.start]
    return [
        (window.start, before[-1]),
        *((since, version) for since, version in champions if window.start < since < window.end),
    ]


def _read(job: Job) -> Pulled:
    signature = digest(job.settings_digest, job.parts)
    if job.remembered and job.remembered.signature == signature:
        return job.remembered
    stat_tests(job.monitor)
    if job.suite:
        job.suite.verify()
    job.verify_data()
    parts = {job.part_key(name): held for name, held in job.log.held.items()}
    return Pulled(signature, job.log.reference_digest(), job.log.contents, parts)


def find_champion(job: Job, required: bool = True) -> str | None:
    try:
        alias = job.desk.registry.champion(job.model)
    except InputError as error:
        raise job.problem("model", str(error)) from None
    if alias is None and required:
        raise job.problem(
            "model", f"model '{job.model}' has no alias 'champion'. Give it to the version in production."
        )
    return alias


def pull(job: Job) -> Plan:
    with job.desk.ledger.read() as book:
        state, reigns = book.monitor(job.key), book.reigns(job.model)
    if (
        state
        and not job.replay
        and state.as_of
        and state.ran_at
        and job.as_of.date() < min(state.as_of, to_local(state.ran_at, job.monitor.timezone)).date()
    ):
        raise UsageError(
            f"{job.name} has been run as of {state.as_of:%Y-%m-%d}, and cannot go back. "
            "To replay the past use `govern backtest`."
        )
    job.find_sources()
    alias = find_champion(job, required=not reigns)
    pulled = _read(job)
    champions = timeline(reigns, alias or "", job.monitor.timezone)
    windows = []
    starts = [start for start in pulled.contents if start < job.as_of]
    for window in span(starts, job.monitor, job.name):
        if window.end <= job.as_of:
            final, held = job.is_final(window), pulled.contents.get(window.start)
            reigning = during(champions, window)
            parts = (
                job.settings_digest,
                pulled.reference,
                window.start,
                final,
                reigning,
                held and held.as_of(job.known_by),
            )
            windows.append(Due(window, digest(*parts), final, reigning))
    with job.desk.ledger.read() as book:
        done = {each.fingerprint for each in book.measured(job.key, [due.fingerprint for due in windows])}
    return Plan(pulled, champions[-1][1], alias, windows, [due for due in windows if due.fingerprint not in done])
