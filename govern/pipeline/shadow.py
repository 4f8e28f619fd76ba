"""Step 7: keep testing a waiting challenger on the windows that become final while it waits."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from govern.alerts.message import Alert
from govern.clock import Clock
from govern.governance.alerting import tell_monitor
from govern.governance.record import ModelRecord
from govern.ledger.formats import blobs
from govern.ledger.formats import entries as e
from govern.pipeline.services import RunServices
from govern.pipeline.settings import MonitorSettings

if TYPE_CHECKING:
    from govern.repair.gate import Gate


def shadow(settings: MonitorSettings, clock: Clock, services: RunServices) -> None:
    record = services.record(settings.model)
    waiting = record.waiting
    if not waiting or waiting.monitor != settings.name or waiting.built.parent in record.deleted:
        return
    final = [
        each.window.end for each in record.monitors[settings.name].current() if each.final and not each.quarantined
    ]
    if not final or max(final) <= waiting.seen_until:
        return
    gate = _compare(settings, clock, services, record, waiting.built, max(final))
    with services.recording(settings.model, clock) as recorder:
        stored = recorder.put(blobs.GATE, blobs.converted(gate, blobs.StoredGate)) if gate else None
        recorder.add(e.ChallengerShadowed(waiting.version, max(final), stored), settings.name)
        if gate and gate.harmed and recorder.record.challengers[waiting.version].state == "waiting":
            text = f"Version {waiting.version} is withdrawn after {gate.rows:,} newer rows in shadow. {gate.reason}"
            recorder.add(e.ChallengerEnded(waiting.version, "rejected", text))
            title, doing = f"version {waiting.version}", "The champion is unchanged."
            alert = Alert("repair", settings.model, waiting.version, title, text, doing, owner=settings.monitor.owner)
            tell_monitor(recorder, settings.name, alert)


def _compare(
    settings: MonitorSettings,
    clock: Clock,
    services: RunServices,
    record: ModelRecord,
    built: e.ChallengerBuilt,
    until: datetime,
) -> "Gate | None":
    from govern.pipeline.repair_data import gather, lineage_of
    from govern.repair.entrant import Entrant
    from govern.repair.gate import compare
    from govern.repair.packaging.model import CannotRepair

    lineage = lineage_of(services, record, built.version)
    assert lineage
    since = lineage.tested.last + timedelta(microseconds=1)
    try:
        data = gather(settings, clock, services, built.parent, since, until, since)
        rows = data.rows.take(data.scored)
        if not len(rows):
            return None
        model = services.models.model(built.version, settings.monitor, data.rows)
        scores = model.calibrated(model.raw(rows) if lineage.action == "retrain" else data.raw[data.scored])
        champion, challenger = Entrant(rows.scores, data.champion.threshold), Entrant(scores, built.threshold)
        return compare(rows, settings.monitor, settings.policy, champion, challenger, data.reference)
    except CannotRepair:
        return None
