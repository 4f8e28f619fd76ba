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
from govern.pipeline.provenance import log_is_the_champions
from govern.pipeline.repair_plan import DueRepair, due_repairs
from govern.pipeline.services import RunServices
from govern.pipeline.settings import MonitorSettings
from govern.policy.wording import figure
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
    is_due = due_repairs(record, record.monitors[settings.name], settings.policy, clock.as_of)
    in_doubt = record.open_findings(settings.name, "mismatch")
    if (is_due or in_doubt) and not log_is_the_champions(settings, clock, services, record):
        return False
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
    if challenger.gate.passed and challenger.model.plan.get("stale"):
        _deliver_alone(settings, clock, services, asking, challenger)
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


def _deliver_alone(
    settings: MonitorSettings,
    clock: Clock,
    services: RunServices,
    asking: Sequence[DueRepair],
    challenger: "Challenger",
) -> None:
    """The champion works other outputs out from its score, and only its own code can do so from the new one."""
    first, model = asking[0].finding, challenger.model
    where = services.models.deliver(model, digest(settings.model, first.id, first.repair.attempts), first.version or "")
    reason = f"the champion derives {' and '.join(map(repr, model.plan['stale']))} from its score"
    text = (
        f"govern built no version, since {reason}, and a repaired one would contradict itself. "
        f"The repair passed its test. {challenger.gate.reason} Its calibrator and threshold are {where}."
    )
    doing = "Apply them within the model's own code, before it derives its other outputs. The champion is unchanged."
    with services.recording(settings.model, clock) as recorder:
        settle(recorder, settings, clock, asking, AttemptResult(asking[0].action, "failed", None, reason, text, doing))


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


def effects(challenger: "Challenger") -> list[str]:
    """What a challenger that passed would do to people."""
    if not challenger.gate.passed or not challenger.gate.decided:
        return []
    whole = challenger.gate.decided[0]
    said = f"It would decide {figure(whole.changed, True)} of rows differently"
    if whole.flagged:
        said += f", and flag {figure(whole.flagged[1], True)} where the champion flags {figure(whole.flagged[0], True)}"
    return [*filter(None, [challenger.new_cut_off]), f"{said}."]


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
    text = " ".join([attempt_text(action, built, gate.rows), *effects(challenger)])
    is_automatic = authority.promotes_by_itself(record) and not record.open_findings(kind="alias")
    changed = gate.decided[0].changed if gate.decided else 0
    result: e.RepairResult
    if overtaken:
        recorder.add(e.ChallengerEnded(version, "superseded", "The champion changed meanwhile."))
        result, doing = "rejected", "It is set aside, since the champion changed meanwhile."
    elif not gate.passed:
        recorder.add(e.ChallengerEnded(version, "rejected", gate.reason))
        result, doing = "rejected", f"It is rejected and the champion is unchanged. {RETRY}"
    elif is_automatic and changed <= authority.most_changed(record):
        reason = f"Automatic under the policy. {gate.reason}"
        promotions.promote(recorder, e.ChampionApproved, version, reason, at=clock.now_utc())
        result, doing = "promoted", "It is now the champion, as the policy allows."
    else:
        result, doing = "waiting", waiting_text(record)
        if is_automatic:
            text += f" That is not done automatically: `max_changed` is {figure(authority.most_changed(record), True)}."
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
