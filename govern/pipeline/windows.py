"""Step 2: validate and measure one window, for each version that scored rows in it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from govern.data import population
from govern.data.checks import Check, built_in, counted, failures
from govern.data.rows import UNLABELLED, Rows
from govern.data.treatment import untreated
from govern.data.windows import Window
from govern.ledger.packing import pack
from govern.ledger.tables import Measured
from govern.metrics.evidence.coverage import bias
from govern.metrics.evidence.group_stats import Evidence
from govern.metrics.evidence.grouping import tallies
from govern.metrics.measure import measure
from govern.metrics.registry import METRICS, Measurement
from govern.pipeline.desk import plain
from govern.pipeline.job import Job
from govern.pipeline.pull import Due, Timeline


def versions_of(rows: Rows, champions: Timeline) -> tuple[np.ndarray, list[str]]:
    """Each row's position in a list of versions: by the log's version column, else by the timeline of champions."""
    names = [version for _, version in champions]
    places = np.searchsorted(np.array([since for since, _ in champions[1:]], "datetime64[us]"), rows.time, "right")
    if "version" in rows.roles.column_names:
        logged = rows.roles["version"].combine_chunks().dictionary_encode()
        codes = logged.indices.fill_null(-1).to_numpy()
        places = np.where(codes < 0, places, codes + len(names))
        names += logged.dictionary.to_pylist()
    unique = list(dict.fromkeys(names))
    return np.array([unique.index(name) for name in names])[places], unique


def by_version(rows: Rows, champions: Timeline) -> Iterator[tuple[str, Rows]]:
    places, names = versions_of(rows, champions)
    counts = np.bincount(places, minlength=len(names))
    for at, version in enumerate(names):
        if counts[at] or (not len(rows) and at == 0):
            yield version, rows if counts[at] == len(rows) else rows.take(places == at)


@lru_cache(maxsize=1)
def _registered(job: Job) -> set[str]:
    return set(job.desk.registry.versions(job.model))


def _checks(job: Job, rows: Rows, due: Due) -> tuple[Rows, list[Check]]:
    checks = built_in(rows, job.monitor, job.log.index.reused_ids.get(due.window.start, 0))
    if "version" in rows.roles.column_names and not job.replay:
        places, names = versions_of(rows, due.champions)
        stray = np.array([name not in _registered(job) for name in names])[places]
        checks.append(counted("known versions", stray, len(rows), f"name a version that '{job.model}' does not have"))
        if stray.any():
            rows = replace(rows, roles=rows.roles.drop_columns("version"))
    if job.suite and len(rows):
        checks += job.suite.validate(rows, job.monitor, job.log.header, due.final)
    return rows, checks


def _headline(figures: list[Measurement], trusted: bool) -> dict[str, list[float | None]]:
    """Outcomes that are not final come early for one class, so their figures are not charted."""
    return {
        each.metric + (f"/{each.feature}" if each.feature else ""): [each.value, each.low, each.high]
        for each in figures
        if not each.subgroup
        and each.value is not None
        and (not each.feature or each.metric in ("prevalence", "prevalence_shift", "estimated_prevalence", "flag_rate"))
        and not each.metric.endswith(("_covariate_shift", "_prior_shift"))
        and (trusted or "outcomes" not in METRICS[each.metric].needs)
    }


def _bias(job: Job, rows: Rows, evidence: Evidence) -> str | None:
    if job.monitor.population:
        inside = rows.take(population.members(rows, job.monitor))
        evidence = dict(tallies(inside, job.monitor, None, {})) if len(inside) else {}
    return bias(evidence) if evidence else None


def _measured(job: Job, due: Due, version: str, rows: Rows, checks: list[Check]) -> Measured:
    label, n, evidence, distrust = f"{due.window.start:%Y-%m-%d}", len(rows), None, None
    figures = [Measurement("rows", window=label, value=n, low=n, high=n, n=n)]
    if not failures(checks):
        baseline, (fair, uncontrolled) = job.baseline(version), untreated(rows, job.monitor)
        figures, evidence = measure(
            job.scored_by(version, fair), job.monitor, baseline.threshold, baseline.profile, label
        )
        distrust = (uncontrolled or _bias(job, fair, evidence)) if due.final else None
    failed = sum(not check.passed for check in checks)
    figures.append(Measurement("failed_expectations", window=label, value=failed, low=failed, high=failed, n=n))
    return Measured(
        monitor=job.key,
        start=due.window.start,
        end=due.window.end,
        version=version,
        fingerprint=due.fingerprint,
        final=due.final,
        quarantined=evidence is None,
        rows=n,
        eligible=int(population.members(rows, job.monitor).sum()),
        outcomes=int((rows.label >= 0).sum()),
        bias=distrust,
        checks=plain(checks),
        headline=_headline(figures, due.final),
        figures=pack(figures),
        evidence=evidence and pack(evidence),
    )


def measure_rows(job: Job, due: Due, rows: Rows) -> None:
    if job.replay and not due.final and not job.monitor.columns.outcome_time:
        rows = rows.with_roles(label=np.full(len(rows), UNLABELLED, np.int8))
    rows, checks = _checks(job, population.counted(rows, job.monitor, due.final), due)
    records = [_measured(job, due, version, part, checks) for version, part in by_version(rows, due.champions)]
    with job.desk.ledger.write() as book:
        if not book.measured(job.key, [due.fingerprint]):
            for record in records:
                book.add(record)


def measure_window(job: Job, due: Due, among: Sequence[Due]) -> None:
    """One of the windows that are due. Their files are opened together."""
    job.log.prepare([each.window for each in among])
    measure_rows(job, due, job.log.rows(due.window, job.known_by))


def measure_windows(job: Job, windows: Sequence[Due]) -> Iterator[Due]:
    """All of them, in threads. Yields each when it is done."""
    from govern.data.parallel import each_window

    by_window = {due.window: due for due in windows}

    def work(window: Window, rows: Rows) -> Due:
        measure_rows(job, by_window[window], rows)
        return by_window[window]

    # What the threads share is made ready first.
    job.verify_data()
    return each_window(job.log, list(by_window), work, job.known_by)
