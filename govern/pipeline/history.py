"""Gather the matured rows that a repair may learn from, with the champion's score for each where it has a fair one."""

from datetime import datetime, timedelta

import numpy as np

from govern.config.values import DAYS
from govern.data import rows as row_tools
from govern.data.log import ScoringLog
from govern.data.population import counted
from govern.data.rows import Rows
from govern.data.treatment import untreated
from govern.ledger.tables import ModelVersion
from govern.pipeline.job import Job
from govern.pipeline.pull import during, timeline
from govern.pipeline.stored import distrust
from govern.pipeline.windows import by_version
from govern.repair.data import RepairData
from govern.repair.methods import layers
from govern.repair.packaging.model import Model, TooEarly

RECENT = timedelta(days=120)
MOST_ROWS = 2_000_000
"""Older windows are left out once this many rows are gathered."""


def _log(job: Job, inputs: list[str]) -> ScoringLog:
    have, inputs = job.log.reading.kinds, [*inputs, *job.monitor.protected]
    return job.log if all(name in have for name in inputs) else job.open_log([*have, *inputs])


def matured(job: Job, inputs: list[str], since: datetime, until: datetime) -> tuple[Rows, np.ndarray]:
    """Labelled rows of final, valid windows, in time order, and the version that scored each."""
    with job.desk.ledger.read() as book:
        measured = [each.measured for each in book.windows(job.key)]
        champions = timeline(book.reigns(job.model), "", job.monitor.timezone)
    bad = {
        each.window
        for each in measured
        if each.quarantined or not each.final or (each.rows > 100 and distrust(each, job.policy))
    }
    good = {each.window for each in measured if since < each.end <= until and not distrust(each, job.policy)} - bad
    log, parts, versions = _log(job, inputs), [], []
    log.prepare(good)
    for window in sorted(good, reverse=True):
        for version, logged in by_version(
            counted(log.rows(window, job.known_by), job.monitor, final=True), during(champions, window)
        ):
            rows = job.scored_by(version, untreated(logged, job.monitor)[0])
            usable = (rows.label >= 0) & (rows.time >= np.datetime64(since))
            rows = (
                rows
                if rows.weight is not None or not job.monitor.columns.treated
                else rows.with_roles(weight=np.ones(len(rows)))
            )
            parts.append(rows.take(usable if rows.weight is None else usable & (rows.weight > 0)))
            versions.append(np.full(len(parts[-1]), version))
        if sum(map(len, parts)) >= MOST_ROWS:
            break
    if not sum(map(len, parts)):
        raise TooEarly("no valid window has final outcomes yet")
    rows = row_tools.concat(parts)
    order = row_tools.time_order(rows)
    return rows.take(order), np.concatenate(versions)[order]


def raw_scores(model: Model, own: ModelVersion, rows: Rows, versions: np.ndarray) -> np.ndarray:
    """The base's scores: undone from the log where a version with this base scored, recomputed elsewhere, and NaN on
    any row that the base may have been trained on."""
    raw = np.full(rows.scores.shape, np.nan)
    for version, layer in (own.lineage.get("same_base", {}) | {own.version: model.layer}).items():
        raw[versions == version] = layers.undo(layer, rows.scores[versions == version])
    if (trained := own.lineage.get("trained_until")) and model.can_score(rows):
        unseen = np.isnan(raw[:, 0]) & (rows.time > np.datetime64(trained))
        raw[unseen] = model.raw(rows.take(unseen))
    return raw


def _recent(job: Job, onset: datetime, until: datetime) -> datetime:
    """Old harm may have changed its shape since, so held-out rows are sized by its last months alone."""
    return max(onset, until - max(RECENT, 4 * timedelta(days=DAYS[job.monitor.window])))


def gather(job: Job, version: str, onset: datetime, until: datetime, since: datetime = datetime.min) -> RepairData:
    rows, versions = matured(job, job.shelf.inputs(version, job.monitor), since, until)
    with job.desk.ledger.read() as book:
        built = {each.version: each for each in book.versions(job.model)}
    baseline, own = job.baseline(version), versions == version
    champion = job.shelf.model(version, job.monitor, rows.take(own)).deciding(job.monitor, baseline.threshold)
    raw = raw_scores(champion, built[version], rows, versions)
    scores = np.where(own[:, None], rows.scores, champion.calibrated(raw))
    reference = baseline.profile.evidence if baseline.profile else None
    prior = built[version].lineage.get("prior")
    if not built[version].lineage and reference and (known := reference[()].samples[0].known).total:
        prior = (np.bincount(known.label, known.weight, len(rows.labels)) / known.total).tolist()
    return RepairData(
        job.monitor,
        job.policy,
        champion,
        rows.with_scores(scores),
        raw,
        _recent(job, onset, until),
        reference,
        prior,
        job.project.folder,
    )
