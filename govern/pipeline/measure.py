"""Step 5: measure one window, for each version that scored rows in it, unless it must stand as it was."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import msgspec
import numpy as np

from govern.alerts.message import Alert
from govern.clock import Clock
from govern.config.project import Monitor
from govern.data import feed, population
from govern.data.checks import FAR, Check, failure_text, failures
from govern.data.rows import Rows
from govern.data.treatment import untreated
from govern.data.windows import Window
from govern.governance import edits
from govern.governance.alerting import tell_monitor
from govern.governance.monitors import WindowRecord
from govern.governance.record import ModelRecord
from govern.governance.recorder import Recorder
from govern.ledger import chain
from govern.ledger.formats import blobs
from govern.ledger.formats import entries as e
from govern.metrics.evidence.coverage import bias
from govern.metrics.evidence.group_stats import Evidence
from govern.metrics.evidence.grouping import tallies
from govern.metrics.measure import measure, measure_without_outcomes
from govern.metrics.registry import METRICS, Measurement
from govern.pipeline.plan import Due, why_kept
from govern.pipeline.services import RunServices
from govern.pipeline.settings import MonitorSettings
from govern.pipeline.validate import by_version, expectations_met, sifted_rows

CHARTED_BY_FEATURE = ("prevalence", "prevalence_shift", "estimated_prevalence", "flag_rate")
OF_ROWS_ALONE = ("rows", "selection_rate", "flag_rate", "psi")


@dataclass(frozen=True)
class Measured:
    part: e.VersionMeasured
    figures: list[Measurement]
    blobs: list[bytes]


def _is_charted(figure: Measurement, final: bool) -> bool:
    """Outcomes that are not final come early for one class, so their figures are not."""
    if figure.subgroup or figure.value is None or figure.metric.endswith(("_covariate_shift", "_prior_shift")):
        return False
    if figure.feature and figure.metric not in CHARTED_BY_FEATURE:
        return False
    return final or "outcomes" not in METRICS[figure.metric].needs


def _summary(figures: list[Measurement], checks: list[Check], final: bool) -> blobs.WindowSummary:
    headline = {}
    for figure in figures:
        if _is_charted(figure, final):
            name = f"{figure.metric}/{figure.feature}" if figure.feature else figure.metric
            headline[name] = (figure.value, figure.low, figure.high)
    return blobs.WindowSummary(msgspec.convert(checks, list[blobs.StoredCheck], from_attributes=True), headline)


def _bias(monitor: Monitor, rows: Rows, evidence: Evidence) -> str | None:
    if monitor.population:
        inside = rows.take(population.members(rows, monitor))
        evidence = dict(tallies(inside, monitor, None, {})) if len(inside) else {}
    return bias(evidence) if evidence else None


def _measure_version(
    services: RunServices,
    record: ModelRecord,
    due: Due,
    version: str,
    rows: Rows,
    checks: list[Check],
    withheld: str | None,
) -> Measured:
    """`withheld` says why the window's outcomes would mislead."""
    monitor = services.reader.settings.monitor
    label, n = due.window.key, len(rows)
    figures = [Measurement("rows", window=label, value=n, low=n, high=n, n=n)]
    evidence, distrust, threshold = None, None, None
    if not failures(checks):
        baseline = services.baseline(record, version, due.threshold)
        earlier = due.before.revisions.get(version) if due.before and not due.before.restate else None
        if earlier and earlier.part.threshold not in (None, baseline.threshold):
            baseline = services.reader.baseline(earlier.part.threshold)
        threshold = baseline.threshold
        fair, uncontrolled = untreated(rows, monitor)
        scored = services.reader.as_scored(version, fair)
        if withheld:
            figures, evidence = measure_without_outcomes(scored, monitor, threshold, baseline.profile, label, withheld)
        else:
            figures, evidence = measure(scored, monitor, threshold, baseline.profile, label)
        distrust = (withheld or uncontrolled or _bias(monitor, fair, evidence)) if due.final else None
    failed = sum(not check.passed for check in checks)
    figures.append(Measurement("failed_expectations", window=label, value=failed, low=failed, high=failed, n=n))
    stored = [blobs.SUMMARY.encode(_summary(figures, checks, due.final)), blobs.FIGURES.encode(figures)]
    if evidence:
        stored.append(blobs.EVIDENCE.encode(evidence))
    digests = [chain.blob_digest(data) for data in stored]
    part = e.VersionMeasured(
        version=version,
        rows=n,
        eligible=int(population.members(rows, monitor).sum()),
        outcomes=int((rows.label >= 0).sum()),
        bias=distrust,
        last_scored=rows.time.max().item() if n else due.window.start,
        threshold=threshold,
        summary=digests[0],
        figures=digests[1],
        evidence=digests[2] if evidence else None,
    )
    return Measured(part, figures, stored)


def _keep(
    recorder: Recorder, name: str, due: Due, source: e.SourceMark, because: e.KeptBecause | None, failed: str
) -> None:
    """Rotation and edits are ordinary. Other rows in place of a judged window's are worth an alert."""
    record, window = recorder.record, due.window
    monitor = record.monitors[name]
    before = monitor.windows[window]
    told = before.kept == because or (due.settled and before.seen.settings not in ("", source.settings))
    recorder.add(e.WindowKept(window.start, window.end, source, because), name)
    if because in ("rewritten", "invalid") and not told:
        what = f"now fail their checks ({failed})" if failed else "are no longer those that were judged"
        alert = Alert(
            "kept",
            record.model,
            record.champion,
            window.name,
            f"The source's rows for {window.name} {what}. The window was final, so its verdicts stand.",
            "If the source is now right, put that on the record with `govern restate`.",
            owner=monitor.declared.owner,
        )
        tell_monitor(recorder, name, alert)


def _same_figures(recorder: Recorder, before: WindowRecord, measured: list[Measured], with_outcomes: bool) -> bool:
    if [each.version for each in before.measured.versions] != [each.part.version for each in measured]:
        return False

    def values(figures: list[Measurement]) -> dict[object, float | None]:
        compared = figures if with_outcomes else [each for each in figures if each.metric in OF_ROWS_ALONE]
        return {(each.metric, each.subgroup, each.feature): each.value for each in compared}

    for old, new in zip(before.measured.versions, measured, strict=True):
        then, now = values(recorder.session.get(recorder.record.model, blobs.FIGURES, old.figures)), values(new.figures)
        if then.keys() != now.keys() or (
            with_outcomes and (old.bias, old.outcomes) != (new.part.bias, new.part.outcomes)
        ):
            return False
        pairs = np.array([(then[key], value) for key, value in now.items()], float)
        if not np.allclose(pairs[:, 0], pairs[:, 1], rtol=1e-6, equal_nan=True):
            return False
    return True


def _compared(
    recorder: Recorder, due: Due, entry: e.WindowMeasured, measured: list[Measured], task: Monitor
) -> Literal["same", "vanished", "rewritten", "revised"]:
    """Digests also change with a file's format, or with govern's edition. Only the figures show a real change."""
    before = due.before
    if not before or before.restate or before.measured.final != due.final:
        return "revised"
    then, now = before.agreed[-1], entry.source
    if then.edition == now.edition and then.settings != now.settings:
        return "revised"
    # A straggler from long ago is no reason to revise the window that it was found beside.
    old, new = ((each.failed_checks, each.set_aside | {FAR: 0}) for each in (before.measured, entry))
    if old == new and then.rows == now.rows and _same_figures(recorder, before, measured, with_outcomes=True):
        return "same"
    if before.stands and before.showed_harm and now.corrected < then.corrected:
        return "vanished"
    # The times and scores are as they were, so it is the other columns that have been replaced, if any.
    comparable = (then.edition, then.settings, then.rows) == (now.edition, before.measured.source.settings, now.rows)
    moves_anyway = task.columns.treated or len(due.champions) > 1 or "rescorings" in entry.set_aside
    if before.stands and before.showed_harm and comparable and not moves_anyway:
        return "revised" if _same_figures(recorder, before, measured, with_outcomes=False) else "rewritten"
    return "revised"


def _waiting_files(services: RunServices, due: Due) -> list[Check]:
    """A file that is still being written could hold the newest closed window's last rows, or any window's outcomes."""
    pulled = services.reader.contents()
    files = [each for each in pulled.unfinished if each.of_outcomes or due.window.start >= max(pulled.contents)]
    return [Check("files readable", True, f"a file that is left for a later run ({each.error})") for each in files]


def measure_rows(
    settings: MonitorSettings, clock: Clock, services: RunServices, record: ModelRecord, due: Due, rows: Rows
) -> bool:
    """Whether the window was measured. `record` is brought up to date."""
    task, log = settings.monitor, services.reader.log
    registered = cache(lambda: services.registry.version_names(settings.model))
    judged = record.monitors[settings.name].versions

    def is_version(name: str) -> bool:
        return name in judged or name in record.deleted or name in registered()

    rows = services.reader.as_known(rows, due.final)
    sifted = sifted_rows(log, rows, due.champions, is_version, settings.model)
    source = due.mark(sifted, edits.reading_digest(settings.task))
    because, failed, measured = why_kept(due, source, sifted.logged), [], []
    if because in (None, "edited"):
        checks = [
            *sifted.located_checks,
            *_waiting_files(services, due),
            *expectations_met(settings, log, rows, due.final),
        ]
        failed = failures(checks)
        if failed and due.before and due.before.stands and not due.before.restate:
            because = "invalid"
        elif not because:
            withheld = None if failed else feed.misleading(sifted.rows, task, due.final)
            parts = by_version(population.counted(sifted.rows, task, due.final), due.champions)
            measured = [_measure_version(services, record, due, *each, checks, withheld) for each in parts]
    with services.recording(settings.model, clock, record) as recorder:
        monitor = recorder.record.monitors[settings.name]
        before = monitor.windows.get(due.window)
        if before and before.seen == source and not before.restate:
            return not because  # a worker that was given up for lost has done it
        if because:
            _keep(recorder, settings.name, due, source, because, failure_text(failed))
            return False
        entry = e.WindowMeasured(
            start=due.window.start,
            end=due.window.end,
            source=source,
            final=due.final,
            failed_checks=list(dict.fromkeys(check.name for check in failed)),
            threshold=due.threshold,
            reference=monitor.reference,
            versions=[each.part for each in measured],
            set_aside=sifted.set_aside,
        )
        change = _compared(recorder, due, entry, measured, task)
        if change != "revised":
            _keep(recorder, settings.name, due, source, None if change == "same" else change, "")
            return False
        for each in measured:
            for data in each.blobs:
                recorder.session.put(settings.model, data)
        recorder.add(entry, settings.name)
    return True


def measure_window(
    settings: MonitorSettings, clock: Clock, services: RunServices, due: Due, among: Sequence[Window]
) -> bool:
    """One of the windows that are due. Their files are opened together."""
    log = services.reader.log
    log.prepare(among)
    record = services.record(settings.model)
    return measure_rows(settings, clock, services, record, due, log.rows(due.window, clock.known_by))


def measure_windows(
    settings: MonitorSettings, clock: Clock, services: RunServices, windows: Sequence[Due]
) -> Iterator[bool]:
    """All of them, in threads, with the results in their order."""
    from govern.data.parallel import each_window

    by_window, record = {due.window: due for due in windows}, services.record(settings.model)

    def work(window: Window, rows: Rows) -> bool:
        return measure_rows(settings, clock, services, record, by_window[window], rows)

    services.reader.verify()  # what the threads share is made ready first
    return each_window(services.reader.log, list(by_window), work, clock.known_by)
