"""Put it on the record when a monitor does not run: its run failed, or it has left govern.yaml."""

from contextlib import suppress
from datetime import datetime, timedelta

from govern.clock import Clock
from govern.config.project import Project
from govern.data.windows import now
from govern.errors import GovernError, InputError, UsageError
from govern.governance.alerting import FindingAlerts
from govern.governance.monitors import MonitorRecord
from govern.governance.recorder import Services
from govern.ledger.formats import entries as e
from govern.pipeline.adopt import declare, observe_mlflow
from govern.pipeline.ownership import former_monitors, found_in_mlflow, is_own_record
from govern.pipeline.publish import show_model

FAILED = "Monitoring did not finish"
SLIP = timedelta(hours=1)
REMOVED = "A monitor has left govern.yaml"


def _just_slipped(services: Services, monitor: MonitorRecord, model: str) -> bool:
    """A scheduler looks like a person at a terminal, so a mistake that lasts counts as a failure."""
    key, last_run = f"slip {model}/{monitor.name}", monitor.last_run
    with services.ledger.write() as session:
        first = session.cached(key, datetime)
        if first is None or (last_run and first < last_run.started_utc):
            session.cache(key, first := now())
    return now() - first < SLIP


def report_failure(
    project: Project, name: str, clock: Clock, services: Services, error: GovernError, seen: bool, loaded: bool
) -> None:
    """Someone who has just mistyped a setting has `seen` the message, and nothing changes. Any other failure alerts.

    `loaded` says whether the monitor's policy and suite could be read.
    """
    model = project.settings.monitors[name].model
    record = services.record(model)
    monitor = record.monitors.get(name)
    if isinstance(error, UsageError) or (seen and not (monitor and monitor.terms)):
        return
    if not is_own_record(project, services, record):
        return
    if seen and monitor and isinstance(error, InputError):
        edited = not loaded or monitor.declared.written not in ("", project.document_digest(name))
        if edited and _just_slipped(services, monitor, model):
            return
    with services.recording(model, clock) as recorder:
        declare(recorder, project, name, services.registry)
        known = recorder.record.open_findings(name, "failure")
        finding = recorder.open_finding(name, "failure", e.Account(FAILED, str(error), "unknown"), clock.as_of)
        doing = "The model is not being watched until this is mended. The next run catches up."
        news = "failure" if known and known[0].text != finding.text else None
        FindingAlerts(recorder, name, clock.as_of).keep_told(finding, doing, news=news)
    if record.promotions and found_in_mlflow(services, record):
        with services.ledger.lock(f"aliases {model}"):
            registered, versions = services.registry.model(model), set(services.registry.versions(model))
            with services.recording(model, clock) as recorder:
                observe_mlflow(recorder, registered, name, clock.as_of, versions)
        show_model(services, model)


def report_removals(project: Project, services: Services, as_of: datetime | None) -> list[str]:
    """Deleting a monitor's settings ends none of its findings: that takes a decision. Returns the models affected."""
    models = []
    for model, name in former_monitors(project, services):
        record = services.record(model)
        if name not in [each.name for each in record.active]:
            continue
        clock = Clock.start(record.monitors[name].declared.zone, as_of)
        with services.recording(model, clock) as recorder:
            text = f"Monitor {name} is no longer in govern.yaml, and has not been retired."
            finding = recorder.open_finding(name, "removed", e.Account(REMOVED, text, "unknown"), clock.as_of)
            doing = f"Put it back, or end it on the record with `govern retire {model}/{name}`."
            FindingAlerts(recorder, name, clock.as_of).keep_told(finding, doing)
        with suppress(GovernError):  # what MLflow shows says until when it holds
            if record.promotions and found_in_mlflow(services, record):
                show_model(services, model)
        models.append(model)
    return list(dict.fromkeys(models))
