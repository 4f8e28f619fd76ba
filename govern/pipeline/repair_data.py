"""Gather the matured rows that a repair may learn from, with the champion's score for each where it has a fair one."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import numpy as np

from govern.clock import Clock
from govern.config.values import DAYS
from govern.data import rows as row_tools
from govern.data.checks import failure_text
from govern.data.population import counted
from govern.data.rows import Rows
from govern.data.treatment import untreated
from govern.data.windows import Window
from govern.governance.monitors import MonitorRecord
from govern.governance.record import ModelRecord
from govern.ledger.formats import blobs
from govern.pipeline.judge.evidence import distrust
from govern.pipeline.plan import during, timeline
from govern.pipeline.services import RunServices
from govern.pipeline.settings import MonitorSettings
from govern.pipeline.validate import by_version, sifted_rows
from govern.policy.schema import Policy
from govern.repair.data import RepairData
from govern.repair.methods import layers
from govern.repair.packaging.model import Model, TooEarly
from govern.repair.reproduction import mismatch

if TYPE_CHECKING:
    from govern.data.log import ScoringLog

RECENT = timedelta(days=120)
MOST_ROWS = 2_000_000
"""Older windows are left out once this many rows are gathered."""


def lineage_of(services: RunServices, record: ModelRecord, version: str) -> blobs.Lineage | None:
    """None for a version that govern did not build."""
    if version not in record.challengers:
        return None
    with services.ledger.read() as session:
        return session.get(record.model, blobs.DETAILS, record.challengers[version].built.details).lineage


def _sound_windows(monitor: MonitorRecord, policy: Policy, since: datetime, until: datetime) -> list[Window]:
    """Final and valid, with outcomes to trust, and still in the source as they were validated. Newest first."""
    sound = []
    for each in reversed(monitor.series()):
        trusted = [not distrust(part, policy) for part in each.measured.versions]
        doubtful = any(part.rows > 100 and distrust(part, policy) for part in each.measured.versions)
        intact = each.stands and each.kept in (None, "edited")
        if intact and any(trusted) and not doubtful and since < each.window.end <= until:
            sound.append(each.window)
    return sound


def log_with_inputs(settings: MonitorSettings, services: RunServices, version: str) -> "ScoringLog":
    """The log, with the columns that the version takes."""
    monitor, reader = settings.monitor, services.reader
    inputs = [*services.models.inputs(version, monitor), *monitor.protected]
    return reader.log if set(inputs) <= reader.log.reading.schema.types.keys() else reader.open_log(inputs)


def _matured(
    settings: MonitorSettings, clock: Clock, services: RunServices, record: ModelRecord, version: str, period: Window
) -> tuple[Rows, np.ndarray]:
    """Labelled rows of sound windows, in time order, and the version that scored each."""
    monitor, reader = settings.monitor, services.reader
    log = log_with_inputs(settings, services, version)
    windows = _sound_windows(record.monitors[settings.name], settings.policy, period.start, period.end)
    champions = timeline(record.promotions, monitor.timezone)
    parts, versions, invalid = [], [], ""
    log.prepare(windows)
    for window in windows:
        measured, reigning = record.monitors[settings.name].windows[window].measured, during(champions, window)
        is_version = {part.version for part in measured.versions}.__contains__
        sifted = sifted_rows(log, log.rows(window, clock.known_by), reigning, is_version, settings.model)
        if not sifted.valid:  # an input that only the model reads
            invalid = invalid or failure_text(sifted.checks)
            continue
        for scorer, own in by_version(counted(sifted.rows, monitor, final=True), reigning):
            rows = reader.as_scored(scorer, untreated(own, monitor)[0])
            if rows.weight is None and monitor.columns.treated:
                rows = rows.with_roles(weight=np.ones(len(rows)))
            usable = (rows.label >= 0) & (rows.time >= np.datetime64(period.start))
            parts.append(rows.take(usable if rows.weight is None else usable & (rows.weight > 0)))
            versions.append(np.full(len(parts[-1]), scorer))
        if sum(map(len, parts)) >= MOST_ROWS:
            break
    if not sum(map(len, parts)):
        why = f" ({invalid})" if invalid else ""
        raise TooEarly(f"no valid window with final outcomes is in the source{why}")
    rows = row_tools.concat(parts)
    order = row_tools.time_order(rows)
    return rows.take(order), np.concatenate(versions)[order]


def _raw_scores(model: Model, own: str, lineage: blobs.Lineage | None, rows: Rows, versions: np.ndarray) -> np.ndarray:
    """The base's scores: undone from the log where a version with this base scored, recomputed elsewhere, and NaN on
    any row that the base may have been trained on."""
    raw = np.full(rows.scores.shape, np.nan)
    for version, calibrator in ((lineage.same_base if lineage else {}) | {own: model.layer}).items():
        raw[versions == version] = layers.undo(calibrator, rows.scores[versions == version])
    if lineage and lineage.trained_until and model.can_score(rows):
        unseen = np.isnan(raw[:, 0]) & (rows.time > np.datetime64(lineage.trained_until))
        raw[unseen] = model.raw(rows.take(unseen))
    return raw


def gather(
    settings: MonitorSettings,
    clock: Clock,
    services: RunServices,
    version: str,
    onset: datetime,
    until: datetime,
    since: datetime = datetime.min,
) -> RepairData:
    record, monitor = services.record(settings.model), settings.monitor
    terms = record.monitors[settings.name].terms
    assert terms
    rows, versions = _matured(settings, clock, services, record, version, Window(since, until))
    baseline, lineage = services.baseline(record, version, terms.threshold), lineage_of(services, record, version)
    own = versions == version
    champion = services.models.model(version, monitor, rows.take(own)).deciding(monitor, baseline.threshold)
    raw = _raw_scores(champion, version, lineage, rows, versions)
    scores = np.where(own[:, None], rows.scores, champion.calibrated(raw))
    if mismatch(champion, rows.take(own), monitor):  # serving was reloaded late, so older rows have another's scores
        raw[own] = champion.raw(rows.take(own))
        scores = champion.calibrated(raw)
    reference = baseline.profile.evidence if baseline.profile else None
    prior = lineage.prior if lineage else None
    if not lineage and reference and (known := reference[()].samples[0].known).total:
        prior = (np.bincount(known.label, known.weight, len(rows.labels)) / known.total).tolist()
    # Old harm may have changed its shape since, so held-out rows are sized by its last months alone.
    recent = max(onset, until - max(RECENT, 4 * timedelta(days=DAYS[monitor.window])))
    folder = settings.project.folder
    return RepairData(
        monitor, settings.policy, champion, rows.with_scores(scores), raw, recent, reference, prior, folder
    )
