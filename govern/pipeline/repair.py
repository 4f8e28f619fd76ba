"""Step 8: carry out the repairs that findings call for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import msgspec

from govern.alerts.message import Alert
from govern.clock import Clock
from govern.governance import authority, promotions
from govern.governance.alerting import tell_monitor
from govern.governance.record import ModelRecord
from govern.governance.recorder import Recorder
from govern.ledger.formats import blobs, digest
from govern.ledger.formats import entries as e
from govern.ledger.session import SYSTEM
from govern.pipeline.repair_plan import DueRepair, due_repairs
from govern.pipeline.services import RunServices
from govern.pipeline.settings import MonitorSettings
from govern.report.wording import RETRY, waiting_text

if TYPE_CHECKING:
    from govern.repair.build import Challenger
    from govern.repair.data import RepairData

GRAVEST_FIRST = ("bad data", "lost ranking", "miscalibration", "prevalence shift", "covariate shift", "unclear")
DONE = {"rethreshold": "A new threshold", "recalibrate": "Recalibration", "retrain": "Retraining"}


@dataclass(frozen=True)
class AttemptResult:
    action: str
    result: e.RepairResult
    version: str | None = None
    reason: str | None = None
    text: str = ""
    doing: str = ""
    fitted: bool = True


def repair(settings: MonitorSettings, clock: Clock, services: RunServices) -> bool:
    """Findings that are due together share one challenger, from the strongest remedy that any of them asks for.

    Returns whether there is a new champion.
    """
    record = services.record(settings.model)
    champion = record.champion
    while due := due_repairs(record, record.monitors[settings.name], settings.policy, clock.as_of):
        _attempt(settings, clock, services, record, due)
        record = services.record(settings.model)
    return record.champion != champion


def _attempt(
    settings: MonitorSettings, clock: Clock, services: RunServices, record: ModelRecord, due: Sequence[DueRepair]
) -> None:
    from govern.pipeline.repair_data import gather
    from govern.repair.build import build
    from govern.repair.diagnosis import Diagnosis
    from govern.repair.packaging.model import CannotRepair, TooEarly

    action, until, parent = due[0].action, due[0].until, due[0].finding.version or ""
    asking = [each for each in due if each.action == action]
    diagnoses = [each.finding.account.diagnosis for each in asking if each.finding.account.diagnosis]
    gravest = min(diagnoses, key=lambda each: GRAVEST_FIRST.index(each.cause))
    try:
        data = gather(settings, clock, services, parent, min(each.finding.since for each in asking), until)
        challenger = build(data, action, Diagnosis(gravest.cause, gravest.segment, gravest.text))
    except CannotRepair as why:
        text = f"govern could not {action} the model: {why}. The champion is unchanged."
        failure = AttemptResult(action, "failed", None, str(why), text, RETRY, not isinstance(why, TooEarly))
        with services.recording(settings.model, clock) as recorder:
            settle(recorder, settings, clock, asking, failure)
        return
    served = [*due, *_also_mended(record, settings.name, due, challenger)] if challenger.gate.passed else asking
    lineage = _lineage(services, record, parent, challenger, data)
    gate = blobs.converted(challenger.gate, blobs.StoredGate)
    first = due[0].finding
    key = digest(record.first_hash, first.id, first.repair.attempts, lineage.fitted.hash, lineage.tested.hash)
    notes: dict[str, Any] = msgspec.to_builtins(lineage) | {
        "parent": parent,
        "findings": [each.finding.id for each in served],
        "as_of": clock.as_of.isoformat(),
    }
    version, run_id = services.models.add(challenger.model, data.rows, key, notes)
    with services.recording(settings.model, clock) as recorder:
        built = e.ChallengerBuilt(
            version=version,
            parent=parent,
            method=lineage.method,
            findings=notes["findings"],
            threshold=challenger.model.threshold,
            gate=challenger.gate.reason,
            run_id=run_id,
            seen_until=until,
            as_of=clock.as_of,
            details=recorder.put(blobs.DETAILS, blobs.ChallengerDetails(lineage, gate)),
            profile=recorder.put(blobs.PROFILE, challenger.reference),
        )
        requester = next(
            (each.finding.repair.requested_by for each in served if each.finding.repair.requested_by), None
        )
        _enter(recorder, settings, clock, served, built, challenger, requester or SYSTEM)
    promotions.set_aliases(services, settings.model)


def _also_mended(
    record: ModelRecord, monitor: str, due: Sequence[DueRepair], challenger: "Challenger"
) -> list[DueRepair]:
    """The champion's other breaches that the challenger, on the gate's rows, does not have."""
    taken, statuses = {each.finding.id for each in due}, challenger.gate.rules
    return [
        replace(due[0], finding=finding)
        for finding in record.open_findings(monitor, "breach")
        if finding.id not in taken
        and finding.version == record.champion
        and finding.subject in statuses
        and statuses[finding.subject][1] in ("pass", "watch")
    ]


def _lineage(
    services: RunServices, record: ModelRecord, parent: str, challenger: "Challenger", data: "RepairData"
) -> blobs.Lineage:
    from govern.pipeline.repair_data import lineage_of

    facts, inherited = dict(challenger.lineage), lineage_of(services, record, parent)
    if facts["action"] == "retrain":
        facts["trained_until"] = facts["fitted"]["to"]
    else:
        facts["trained_until"] = inherited.trained_until if inherited else None
        facts["same_base"] = (inherited.same_base if inherited else {}) | {parent: data.champion.layer}
    return blobs.converted(facts, blobs.Lineage)


def attempt_text(action: str, built: e.ChallengerBuilt, rows: int) -> str:
    return f"{DONE[action]} ({built.method}) gave version {built.version}, tested on {rows:,} later rows. {built.gate}"


def _enter(
    recorder: Recorder,
    settings: MonitorSettings,
    clock: Clock,
    served: Sequence[DueRepair],
    built: e.ChallengerBuilt,
    challenger: "Challenger",
    submitter: str,
) -> None:
    record, gate, version = recorder.record, challenger.gate, built.version
    overtaken = record.champion != built.parent or settings.name not in [each.name for each in record.active]
    if record.waiting and gate.passed and not overtaken:
        newer = f"Version {version} is a newer challenger."
        recorder.add(e.ChallengerEnded(record.waiting.version, "superseded", newer))
    recorder.add(built, settings.name, submitter)
    action = challenger.lineage["action"]
    text = attempt_text(action, built, gate.rows)
    result: e.RepairResult
    if overtaken:
        recorder.add(e.ChallengerEnded(version, "superseded", "The champion changed meanwhile."))
        result, doing = "rejected", "It is set aside, since the champion changed meanwhile."
    elif not gate.passed:
        recorder.add(e.ChallengerEnded(version, "rejected", gate.reason))
        result, doing = "rejected", f"It is rejected and the champion is unchanged. {RETRY}"
    elif authority.promotes_by_itself(record) and not record.open_findings(kind="alias"):
        reason = f"Automatic under the policy. {gate.reason}"
        promotions.promote(recorder, e.ChampionApproved, version, reason, at=clock.now_utc())
        result, doing = "promoted", "It is now the champion, as the policy allows."
    else:
        result, doing = "waiting", waiting_text(record)
    settle(recorder, settings, clock, served, AttemptResult(action, result, version, gate.reason, text, doing))


def settle(
    recorder: Recorder, settings: MonitorSettings, clock: Clock, served: Sequence[DueRepair], attempt: AttemptResult
) -> None:
    """Record the attempt on its findings, and tell of it. To be still waiting for rows is no news."""
    record, first = recorder.record, served[0].finding
    own = record.monitors[settings.name].current(first.version)
    breached = [each for each in own if each.status == "breach"] or own
    entry = e.RepairAttempted(
        findings=[each.finding.id for each in served],
        action=attempt.action,
        result=attempt.result,
        version=attempt.version,
        reason=attempt.reason,
        text=attempt.text,
        cause=first.account.diagnosis.cause if first.account.diagnosis else "unclear",
        window=breached[-1].seq if breached else None,
        until=served[0].until,
        fitted=attempt.fitted,
        as_of=clock.as_of,
    )
    recorder.add(entry, settings.name)
    for due in served:
        finding, last = due.finding, due.finding.repair.last
        if not attempt.text or (not attempt.fitted and last and last.result == "failed"):
            continue
        version = attempt.version or finding.version
        alert = Alert(
            "repair",
            record.model,
            version,
            finding.title,
            attempt.text,
            attempt.doing,
            finding.id,
            None,
            settings.monitor.owner,
        )
        tell_monitor(recorder, settings.name, alert, settings.policy.rule(finding.subject))
