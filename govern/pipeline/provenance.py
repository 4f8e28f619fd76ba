"""Before any repair: check that the log comes from the champion, and keep a finding open while it does not."""

from typing import TYPE_CHECKING

from govern.clock import Clock
from govern.governance.alerting import FindingAlerts
from govern.governance.record import ModelRecord
from govern.ledger.formats import entries as e
from govern.pipeline.plan import during, timeline
from govern.pipeline.services import RunServices
from govern.pipeline.settings import MonitorSettings
from govern.pipeline.validate import by_version

if TYPE_CHECKING:
    from govern.data.rows import Rows
    from govern.repair.reproduction import Mismatch

TITLE = "The log does not come from this version"
DOING = (
    "Nothing is repaired meanwhile. Reload the version where it is served, and log its scores and inputs as they are. "
    "If another version scores, name it in the log's `version` column."
)


def _newest_rows(
    settings: MonitorSettings, clock: Clock, services: RunServices, record: ModelRecord, version: str
) -> "Rows | None":
    """The later half of the version's latest valid window, since serving takes a while to reload."""
    from govern.data.rows import time_order
    from govern.pipeline.repair_data import log_with_inputs

    windows = [each for each in record.monitors[settings.name].current(version) if not each.quarantined]
    if not windows:
        return None
    window = windows[-1].window
    rows = log_with_inputs(settings, services, version).sound(window, clock.known_by)
    champions = during(timeline(record.promotions, settings.monitor.timezone), window)
    own = dict(by_version(rows, champions)).get(version)
    if not own:
        return None
    return services.reader.as_scored(version, own.take(time_order(own)[len(own) // 2 :]))


def _text(version: str, mismatch: "Mismatch") -> str:
    return (
        f"Run on the logged inputs of {mismatch.rows:,} recent rows, version {version} gives other scores than the log "
        f"for {mismatch.apart:,} of them: {mismatch.own_mean:.3g} on average, against {mismatch.logged_mean:.3g}. "
        "So its verdicts may be about another model."
    )


def log_is_the_champions(settings: MonitorSettings, clock: Clock, services: RunServices, record: ModelRecord) -> bool:
    from govern.repair.packaging.model import CannotRepair
    from govern.repair.reproduction import mismatch

    version, found, rows = record.champion or "", None, None
    try:
        rows = None if version in record.deleted else _newest_rows(settings, clock, services, record, version)
        if rows:
            found = mismatch(services.models.model(version, settings.monitor, rows), rows, settings.monitor)
    except CannotRepair:  # the repair itself says why
        rows = None
    with services.recording(settings.model, clock) as recorder:
        alerts = FindingAlerts(recorder, settings.name, clock.as_of)
        for finding in recorder.record.open_findings(settings.name, "mismatch"):
            if finding.version != version:
                recorder.end_finding(finding, "superseded", "Its version is no longer the champion.", clock.as_of)
            elif rows and not found:
                alerts.close(finding, f"Version {version} reproduces the newest logged scores.")
        if found:
            account = e.Account(TITLE, _text(version, found), "unknown")
            alerts.keep_told(recorder.open_finding(settings.name, "mismatch", account, clock.as_of, version), DOING)
        return not recorder.record.open_findings(settings.name, "mismatch")
