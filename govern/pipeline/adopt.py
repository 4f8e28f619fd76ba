"""Step 2: put on the record what has changed since the last run, in MLflow, in govern.yaml and in the policy."""

from datetime import datetime

from msgspec.structs import replace

from govern.alerts.message import Alert
from govern.clock import Clock
from govern.config.project import Project
from govern.governance import authority, edits, promotions
from govern.governance.alerting import FindingAlerts, tell_monitor
from govern.governance.monitors import MonitorRecord, policy_of
from govern.governance.recorder import Recorder
from govern.governance.state import model_state
from govern.integrations.registry import RegisteredModel, Registry
from govern.ledger.formats import entries as e
from govern.pipeline.pull import find_model
from govern.pipeline.services import RunServices
from govern.pipeline.settings import MonitorSettings, declaration
from govern.report.wording import alias_advice

EDIT = "An edit waits for an approver"


def declare(recorder: Recorder, project: Project, name: str, registry: Registry) -> None:
    """The monitor as govern.yaml now has it. The model's other monitors count from now on, though they have not run."""
    record = recorder.record
    established = set(authority.approvers(record))
    for other, monitor in project.settings.monitors.items():
        known = record.monitors.get(other)
        if monitor.model != record.model or (known and other != name):
            continue
        declared = declaration(project, other, registry)
        # Nobody becomes an approver, or stops being one, merely by being written into a policy.
        if established and (known or not established.issuperset(declared.approvers)):
            declared = replace(declared, approvers=known.declared.approvers if known else [])
        if not known or known.declared != declared:
            recorder.add(declared, other)


def _locate(recorder: Recorder, registered: RegisteredModel, registry: Registry) -> None:
    anew = not promotions.is_same_model(recorder.session, recorder.record, registered)
    located = recorder.record.located
    if not located or (located.created, located.address) != (registered.created, registry.address):
        recorder.add(e.ModelLocated(registered.created, registry.address, anew))


def observe_mlflow(
    recorder: Recorder, registered: RegisteredModel, name: str, as_of: datetime, versions: set[str]
) -> None:
    promotions.observe(recorder, registered, versions, as_of)
    for finding in recorder.record.open_findings(kind="alias"):
        FindingAlerts(recorder, name, as_of).keep_told(finding, alias_advice(recorder.record))


def adopt(settings: MonitorSettings, clock: Clock, services: RunServices, written: e.Terms) -> e.Terms | None:
    """The terms to run under. None where an edit waits for an approver, and the accepted terms cannot be run."""
    with services.ledger.lock(f"aliases {settings.model}"):
        registered = find_model(settings, services)
        versions = set(services.registry.versions(settings.model))
        with services.recording(settings.model, clock) as recorder:
            _locate(recorder, registered, services.registry)
            declare(recorder, settings.project, settings.name, services.registry)
            terms = _settle_terms(recorder, settings.name, written, clock)
            alerts = FindingAlerts(recorder, settings.name, clock.as_of)
            for finding in recorder.record.open_findings(settings.name, "removed"):
                alerts.close(finding, "The monitor is in govern.yaml again.")
            observe_mlflow(recorder, registered, settings.name, clock.as_of, versions)
    promotions.set_aliases(services, settings.model)
    return terms


def _is_sound(recorder: Recorder, name: str, clock: Clock) -> bool:
    """Nothing is wrong that an edit could make disappear."""
    live = model_state(recorder.record, clock.started_utc).monitors[name].live
    troubled = [each for each in recorder.record.open_findings(name) if each.kind in edits.ENDED_BY_EDITS]
    return not troubled and all(version.status in ("pass", "watch") for version in live)


def _settle_terms(recorder: Recorder, name: str, written: e.Terms, clock: Clock) -> e.Terms | None:
    record, monitor = recorder.record, recorder.record.monitors[name]
    accepted = monitor.terms
    if accepted is None:
        policy = policy_of(written).model_copy(update={"approvers": tuple(monitor.approvers)})
        accepted = written
        if written.policy["approvers"] != monitor.approvers:
            accepted = replace(written, policy=policy.written(), policy_hash=policy.hash)
        recorder.add(e.TermsAdopted(accepted, [], clock.as_of), name)
    changes = edits.changes_between(accepted, written)
    may_hide_harm = any(change.loosens for change in changes) or (
        any(change.scope != "nothing" for change in changes) and not _is_sound(recorder, name, clock)
    )
    acceptor = None
    for finding in record.open_findings(name, "edit"):
        if finding.subject != edits.edit_digest(written):
            why = "The edit was replaced by another." if changes else "The edit was taken back."
            recorder.end_finding(finding, "superseded", why, clock.as_of)
        elif finding.accepted_by or not may_hide_harm or not authority.approvers(record, name):
            acceptor = finding.accepted_by
            recorder.end_finding(finding, "closed", "The edit applies.", clock.as_of)
    if may_hide_harm and authority.approvers(record, name) and not acceptor:
        return _await_approver(recorder, monitor, written, changes, clock.as_of)
    if changes or replace(written, policy_files=accepted.policy_files) != accepted:
        recorder.add(e.TermsAdopted(written, changes, clock.as_of), name)
    if may_hide_harm:
        _tell_edit(recorder, monitor, accepted, changes, acceptor, clock.as_of)
    return written


def _await_approver(
    recorder: Recorder, monitor: MonitorRecord, written: e.Terms, changes: list[e.Change], as_of: datetime
) -> e.Terms | None:
    accepted = monitor.terms
    assert accepted
    runnable = not any(edits.unrepeatable_changes(accepted, written))
    meanwhile = "it is judged as before" if runnable else "nothing new is measured"
    text = f"The edit: {edits.changes_text(changes)}. Until it is accepted or taken back, {meanwhile}."
    # With other settings, the figures may no longer describe what production does.
    status: e.StoredStatus = "unknown" if edits.measures_anew(changes) else "pass"
    account = e.Account(EDIT, text, status)
    finding = recorder.open_finding(monitor.name, "edit", account, as_of, subject=edits.edit_digest(written))
    approvers = " or ".join(authority.approvers(recorder.record, monitor.name))
    doing = f"It takes {approvers} to accept it, on the review page or with `govern accept-edit {finding.id}`."
    FindingAlerts(recorder, monitor.name, as_of).keep_told(finding, doing)
    return accepted if runnable else None


def _tell_edit(
    recorder: Recorder,
    monitor: MonitorRecord,
    before: e.Terms,
    changes: list[e.Change],
    acceptor: str | None,
    as_of: datetime,
) -> None:
    record = recorder.record
    who = f"{acceptor} accepted it." if acceptor else "No policy names approvers, so nobody had to accept it."
    for finding in list(record.findings.values()):
        bearing = [change for change in changes if edits.bears_on(change, finding, policy_of(before))]
        may_reopen = finding.kind == "breach" and finding.state in ("superseded", "retired")
        if finding.monitor == monitor.name and bearing and (finding.is_open or may_reopen):
            edit = f"The edit of {as_of:%Y-%m-%d}: {edits.changes_text(bearing)}. {who}"
            recorder.add(e.FindingTouched(finding.id, edit, edits.measures_anew(bearing)), monitor.name)
    doing = "It applies from the latest final window. Earlier verdicts stand, unless `govern restate` is used."
    if monitor.terms and monitor.terms.threshold != before.threshold:
        doing += " Windows that are measured already keep their threshold."
    text = f"The edit: {edits.changes_text(changes)}. {who}"
    title = f"the settings or policy of monitor {monitor.name}"
    alert = Alert("edited", record.model, record.champion, title, text, doing, owner=monitor.declared.owner)
    tell_monitor(recorder, monitor.name, alert)
