"""Step 9: work out what MLflow should show of a model, and mend the difference."""

from urllib.parse import urlencode

from govern.clock import Clock
from govern.data.windows import now
from govern.errors import ServiceError
from govern.governance import audit, promotions
from govern.governance.alerting import FindingAlerts
from govern.governance.record import ModelRecord
from govern.governance.recorder import Services
from govern.governance.state import GRACE, ModelState, model_state, overdue_at
from govern.integrations.registry import RegisteredVersion, version_path
from govern.ledger.formats import entries as e
from govern.ledger.session import SYSTEM, Entry
from govern.pipeline.publish.reports import publish_report
from govern.pipeline.publish.runs import STATUS, Runs
from govern.pipeline.services import RunServices
from govern.pipeline.settings import MonitorSettings
from govern.report import description
from govern.report.summary import VersionSummary, known_versions

HOLDS_UNTIL = "govern.holds_until"
RAN_AGAIN = "Monitoring has run to its end again."


def _links(services: Services, summary: VersionSummary, runs: Runs | None, report: str | None) -> dict[str, str]:
    registry, record, model = services.registry, summary.state.record, summary.model
    reviewable = bool(registry.file or summary.session.latest(e.ServerStarted))
    key = f"{model}/{next(iter(record.monitors))}"
    links = {}
    if report:
        links["Open the report"] = registry.report_path(model, report)
    elif reviewable and summary.sections:
        links["Open the report"] = f"govern/report?{urlencode({'monitor': key, 'version': summary.version})}"
    if runs and runs.index.runs:
        links["All windows"] = registry.runs_path(model)
        trends = runs.trends(summary.version)
        for name, run_id in trends.items():
            title = "Metrics over time" if len(trends) == 1 else f"Metrics over time ({description.escaped(name)})"
            links[title] = registry.charts_path(model, run_id)
    if reviewable:
        links["Review and decide"] = f"govern/model?{urlencode({'monitor': key})}"
    if record.waiting and summary.is_champion and record.waiting.version != summary.version:
        links[f"Challenger: version {record.waiting.version}"] = version_path(model, record.waiting.version)
    return links


def _status_tags(state: ModelState) -> dict[str, str | None]:
    until = state.holds_until
    return {STATUS: state.status, HOLDS_UNTIL: f"{until:%Y-%m-%dT%H:%M}Z" if until else None}


def _describe(
    services: Services, summary: VersionSummary, registered: RegisteredVersion, links: dict[str, str]
) -> None:
    tags = _status_tags(summary.state) if summary.is_live else {STATUS: summary.last_status, HOLDS_UNTIL: None}
    tags |= {"govern.as_of": f"{summary.as_of:%Y-%m-%d}", "govern.role": summary.role}
    if summary.threshold is not None:
        tags["govern.threshold"] = repr(summary.threshold)
    text = description.merged(registered.description, description.paragraphs(summary, links))
    services.registry.describe(summary.model, summary.version, registered, text, tags)


def show(services: Services, record: ModelRecord) -> None:
    """The status goes out even if runs or reports cannot, and a version that no longer scores holds up nothing.

    The caller holds the lock `show MODEL`.
    """
    registry, state = services.registry, model_state(record, now())
    registered = registry.versions(record.model)
    failures: list[ServiceError] = []
    runs = None
    try:
        runs = Runs(services, record)
    except ServiceError as error:
        failures.append(error)
    # The champion comes last, so that it is never ahead of the versions that it links to.
    for version in sorted(known_versions(record), key=lambda each: each == record.champion):
        with services.ledger.read() as session:
            summary, report, errors = VersionSummary(session, state, version), None, []
            try:
                if runs:
                    runs.log(version)
                if runs and version in registered:
                    report = publish_report(services, summary, runs.newest(version))
            except ServiceError as error:
                errors.append(error)
            try:
                if version in registered:
                    _describe(services, summary, registered[version], _links(services, summary, runs, report))
            except ServiceError as error:
                errors.append(error)
        if summary.is_current:
            failures += errors
    for key, value in _status_tags(state).items():
        if registry.model(record.model).tags.get(key) != value:
            registry.tag_model(record.model, key, value)
    if runs:
        runs.remember()
    if failures:
        raise failures[0]


def show_model(services: Services, model: str) -> None:
    """After a decision, or a run that did not reach its end."""
    promotions.set_aliases(services, model)
    with services.ledger.lock(f"show {model}"):
        show(services, services.record(model))
    audit.anchor(services, model)


def run_finished(settings: MonitorSettings, clock: Clock, record: ModelRecord) -> e.RunFinished | None:
    """None where the last run's entry says the same, give or take minutes."""
    monitor = settings.monitor
    overdue = overdue_at(monitor.schedule, monitor.window, monitor.timezone, clock.started_utc)
    paused = monitor.paused(clock.as_of, clock.as_of)
    run = e.RunFinished(clock.as_of, clock.started_utc, overdue, clock.replays, paused)
    last = record.monitors[settings.name].last_run
    if last is None or (last.as_of.date(), last.paused) != (run.as_of.date(), run.paused):
        return run
    return run if abs(run.overdue_utc - last.overdue_utc) >= GRACE / 2 else None


def publish(settings: MonitorSettings, clock: Clock, services: RunServices) -> None:
    """A run has reached its end only once MLflow shows that it has, so the entries that say so are written last."""
    model, name = settings.model, settings.name
    promotions.set_aliases(services, model)
    with services.ledger.lock(f"show {model}"):
        record = services.record(model)
        finished = run_finished(settings, clock, record)
        coming: list[e.Payload] = [finished] if finished else []
        coming += [
            e.FindingEnded(each.id, "closed", RAN_AGAIN, clock.as_of) for each in record.open_findings(name, "failure")
        ]
        for payload in coming:
            record.apply(Entry(0, now(), model, name, SYSTEM, payload))
        show(services, record)
        audit.anchor(services, model)
        if not coming:
            return
        with services.recording(model, clock) as recorder:
            if finished:
                recorder.add(finished, name)
            for finding in recorder.record.open_findings(name, "failure"):
                FindingAlerts(recorder, name, clock.as_of).close(finding, RAN_AGAIN)
    audit.anchor(services, model)
