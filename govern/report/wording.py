"""A model's state in an officer's words. Every view takes its sentences from here, so they all say the same."""

from collections import Counter
from datetime import datetime

from govern.governance import authority, promotions
from govern.governance.authority import Actor
from govern.governance.findings import Finding
from govern.governance.record import ModelRecord
from govern.governance.state import ModelState, MonitorState, Step, VersionState
from govern.ledger.formats import entries as e
from govern.ledger.session import Entry

SYMBOLS: dict[str, str] = {"pass": "✓", "watch": "▲", "breach": "✖", "unknown": "?"}
"""Status never rests on colour alone."""
RULES_THAT = {"breach": "breached", "unknown": "cannot be judged", "watch": "to watch", "pass": "within limits"}
RETRY = "govern tries again when more outcomes are final."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _signers_needed(lists: list[list[str]]) -> str:
    return ", and by ".join(dict.fromkeys(" or ".join(names) for names in lists))


def _nobody_else(record: ModelRecord, requester: str) -> str:
    """Whoever asks for a repair may not approve it."""
    if not any(all(map(Actor(requester).is_named, names)) for names in authority.approver_lists(record)):
        return ""
    return f" {requester} asked for it, and is the only one who could approve it: someone else must ask for it again."


def waiting_text(record: ModelRecord) -> str:
    requester = record.waiting.submitted_by if record.waiting else ""
    if stuck := _nobody_else(record, requester):
        return stuck.strip()
    lists = [
        [name for name in names if not Actor(requester).is_named(name)] for names in authority.approver_lists(record)
    ]
    return f"It waits for approval by {_signers_needed(lists)}." if lists else "It waits for approval."


def _countersignature(record: ModelRecord, action: str, subject: str, at: datetime) -> str:
    signers = record.signers(action, subject, at)
    lists = authority.unsigned_lists(record, [Actor(name) for name in signers])
    if not signers or not lists:
        return ""
    return f" It is signed by {' and '.join(signers)}, and takes effect when also signed by {_signers_needed(lists)}."


def repair_text(record: ModelRecord, finding: Finding) -> str | None:
    """What has become of the finding's repair."""
    repair = finding.repair
    if repair.state == "requested":
        return f"{repair.requested_by} has asked for a repair, which the next run builds."
    if repair.last is None or repair.state == "noted":
        return None
    challenger = record.challengers.get(repair.challenger or "")
    if challenger is None:
        return f"{repair.last.text} {RETRY}"
    version, by, outcome = challenger.version, challenger.decided_by, challenger.outcome
    if challenger.state == "waiting":
        return f"{repair.last.text} {waiting_text(record)}"
    if challenger.state == "promoted":
        return f"The repair, version {version}, was promoted."
    if challenger.state == "rolled back":
        return f"The repair, version {version}, was promoted, and then {by} rolled it back: {outcome}"
    if repair.state == "declined":
        return f"{by} rejected the repair, version {version}: {outcome}"
    if repair.state == "failed":
        return f"{repair.last.text} It is {challenger.state} and the champion is unchanged. {RETRY}"
    return f"The repair, version {version}, no longer waits. {outcome}"


def alias_advice(record: ModelRecord) -> str:
    champion = record.promotions[-1]
    if champion.version in record.deleted:
        if any(each not in record.deleted for each in promotions.earlier_champions(record)):
            return f"Version {champion.version} has been deleted: roll back to an earlier champion."
        return f"Version {champion.version} has been deleted: give the champion alias to another, and approve that."
    if champion.how == "unapproved":
        return "Approve the change of champion, or roll it back."
    return f"Roll back, which gives version {champion.version} the champion alias again."


def _step_text(state: ModelState, step: Step) -> str:
    record, number = state.record, step.finding.id if step.finding else None
    monitor = record.monitors.get(step.monitor)
    owner = (monitor.declared.owner if monitor else None) or "the model's owner"
    which = f"monitor {step.monitor}" if len(state.monitors) > 1 else "the monitor"
    match step.kind:
        case "settle the alias":
            return alias_advice(record)
        case "review the challenger":
            stuck = _nobody_else(record, record.challengers[step.version or ""].submitted_by)
            signed = _countersignature(record, "approve", step.version or "", state.at)
            return (
                f"Review version {step.version}, a repair that passed its tests and waits for approval.{signed}{stuck}"
            )
        case "decide on the edit":
            return f"Accept the edit in finding {number}, or ask {owner} to take it back."
        case "await the edit":
            return f"The edit in finding {number} is accepted, and applies from the next run."
        case "stop the version":
            return f"Version {step.version} is in breach and still scores. Ask {owner} to stop serving it."
        case "serve the champion":
            return f"Ask {owner} what is being served: the log does not come from version {step.version}."
        case "plan a repair":
            ready = (
                "The waiting repair was not built for every breach" if record.waiting else "No sound repair is ready"
            )
            return f"{ready}. Ask {owner} for a plan, or waive the finding if the risk is acceptable."
        case "await the repair":
            return "A repair has been asked for, and the next run builds it."
        case "mend the run":
            return f"Ask {owner} to mend {which}: its last run failed, so harm could go unseen."
        case "run the monitor":
            return f"Ask {owner} to run {which}. Until then, harm could go unseen."
        case "settle the monitor":
            return f"Ask {owner} to put monitor {step.monitor} back in govern.yaml, or retire it."
        case "keep the log longer":
            return f"Ask {owner} to keep the log until its outcomes are final. Until then, harm could go unseen."
        case "check the scoring":
            return f"Ask {owner} why predictions have stopped."
        case "restore the data":
            return f"Ask {owner} to restore the data. Until then, harm could go unseen."
        case "await the handover":
            return f"Make sure that version {step.version} is no longer served. The next window will show it."


def advice(state: ModelState) -> str:
    """What to do."""
    if state.record.retired:
        return "Nothing. It is retired, and govern no longer watches it."
    if not state.monitors:
        return "Run it. Do not read this as a pass."
    said = list(dict.fromkeys(_step_text(state, step) for step in state.steps))
    if said:
        return " ".join(said)
    if state.waivers:
        return f"Nothing until the waiver ends on {min(each.until for each in state.waivers.values()):%Y-%m-%d}."
    if state.status == "pass":
        return "Nothing."
    if state.status == "watch":
        return "Nothing yet. govern alerts if the evidence grows."
    return "Wait for more data. Do not read this as a pass."


def rules_text(version: VersionState) -> str:
    """`3 rules: 1 breached, 2 within limits`"""
    count = Counter[str](rule.status for rule in version.rules)
    parts = ", ".join(f"{count[status]} {words}" for status, words in RULES_THAT.items() if count[status])
    return f"{counted(len(version.rules), 'rule')}: {parts}"


def _version_text(monitor: MonitorState, version: VersionState, named: bool) -> str:
    if not version.rules or not monitor.record.current(version.version):
        return f"Version {version.version} has not scored a closed window yet."
    text = f"For version {version.version}, of {rules_text(version)}." if named else f"Of {rules_text(version)}."
    if groups := max(rule.groups_not_judged for rule in version.rules):
        text += f" {counted(groups, 'group')} could not be judged."
    if version.unseen:
        text += f" It scored nothing in the latest {monitor.record.period}."
    elif version.quarantined:
        text += f" The latest {monitor.record.period} is quarantined for bad data."
    return text


def overdue_text(state: ModelState, monitor: MonitorState) -> str:
    run = monitor.record.last_run
    if run is None:
        return "no run has finished"
    within_replay = state.at < run.started_utc
    since = run.as_of if within_replay else state.record.local(run.started_utc, monitor.name)
    return f"no run has finished since {since:%Y-%m-%d}"


def _monitor_text(state: ModelState, monitor: MonitorState) -> str:
    run = monitor.record.last_run
    if run is None and not monitor.record.versions:
        return "It has not been run to its end yet."
    said = [_version_text(monitor, version, len(monitor.live) > 1) for version in monitor.live]
    for version in monitor.versions.values():
        if version.leaving:
            said.append(f"The log does not yet show that version {version.version} has stopped scoring.")
    if monitor.overdue:
        said.append(f"It is overdue: {overdue_text(state, monitor)}.")
    if run and state.at < run.started_utc:
        said.append(f"This is a replay, made on {run.started_utc:%Y-%m-%d}.")
    if run and run.paused:
        said.append("A declared pause is on, so no predictions are expected.")
    return " ".join(said)


def headline(state: ModelState) -> str:
    """Why the status is what it is, in a few sentences."""
    record = state.record
    if record.retired:
        entry = [each for each in record.decisions if isinstance(each.payload, e.Retired)][-1]
        assert isinstance(entry.payload, e.Retired)
        return f"Retired by {entry.actor} on {record.local(entry.dated):%Y-%m-%d}: {entry.payload.reason}"
    if not state.monitors:
        return "It has not been run to its end yet."
    said = []
    for monitor in state.monitors.values():
        text = _monitor_text(state, monitor)
        said.append(f"Monitor {monitor.name}: {text}" if len(state.monitors) > 1 else text)
    titles = [f"{each.title}." for each in state.findings if each.kind not in ("breach", "unjudged")]
    return " ".join([*said, *dict.fromkeys(titles)])


def holds_text(state: ModelState) -> str:
    """For a view that cannot update itself."""
    if state.holds_until is None:
        return ""
    return f"This holds until {state.holds_until:%Y-%m-%d %H:%M} UTC. After that, do not rely on it."


def decision_text(entry: Entry) -> str:
    """`Champion approved: version 2`"""
    said, kind = entry.payload, entry.payload.KIND.capitalize()
    match said:
        case e.ChampionRolledBack(previous=previous, version=version):
            return f"Rolled back from version {previous} to version {version}"
        case e.ChampionChanged(version=version) | e.ChallengerRejected(version=version):
            return f"{kind}: version {version}"
        case e.FindingWaived(finding=number, until=until):
            return f"Finding {number} waived until {until:%Y-%m-%d}"
        case e.FindingDecided(finding=number):
            return f"{kind}: finding {number}"
        case e.Signed(action=action, subject=subject):
            return f"Signed, pending another approver: {action} {f'version {subject}' if subject else 'the model'}"
        case e.Restated(start=start, end=end):
            return f"{kind}: monitor {entry.monitor}, from {start:%Y-%m-%d} to before {end:%Y-%m-%d}"
        case e.Retired() | e.Reinstated():
            return f"{kind}: monitor {entry.monitor}" if entry.monitor else f"{kind}: the model"
    return kind


def answer(record: ModelRecord, entry: Entry) -> str:
    """What the decision did, for whoever made it."""
    what = f"Monitor {entry.monitor}" if entry.monitor else f"Model {record.model}"
    match entry.payload:
        case e.ChampionChanged(version=version, previous=previous) as change:
            now = "now the champion" if isinstance(change, e.ChampionApproved) else "the champion again"
            text = f"Version {version} is {now}."
            for each in record.challengers.values():
                if each.built.parent == previous and each.outcome == f"Version {version} became champion.":
                    text += f" Version {each.version}, a repair of version {previous}, no longer waits for approval."
            return text
        case e.ChallengerRejected(version=version):
            latest = record.promotions[-1]
            if latest.previous == version and latest.how == "rolled back":
                return f"Version {version} is rejected. Version {latest.version} has the champion alias again."
            return f"Version {version} is rejected. The champion is unchanged."
        case e.Signed(action=action, subject=subject):
            return f"Nothing has changed yet.{_countersignature(record, action, subject, entry.dated)}"
        case e.FindingAcknowledged(finding=number):
            return f"Finding {number} is acknowledged."
        case e.FindingWaived(finding=number, until=until):
            return f"Finding {number} is waived until {until:%Y-%m-%d}."
        case e.WaiverEnded(finding=number):
            return f"The waiver of finding {number} has ended."
        case e.RepairRequested(finding=number):
            return f"The next `govern run` builds a repair for finding {number}.{_nobody_else(record, entry.actor)}"
        case e.EditAccepted():
            return "The edit is accepted, and applies from the next `govern run`."
        case e.Restated():
            return "The next `govern run` measures and judges those windows afresh. Their earlier revisions stay."
        case e.Retired():
            return f"{what} is retired, and no longer watched. Its record stays."
        case e.Reinstated():
            return f"{what} is watched again."
    return "The break is on the record, and the head in MLflow follows this ledger again."
