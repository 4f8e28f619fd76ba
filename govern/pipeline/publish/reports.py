"""Reports in MLflow. One is written once and never changed, since someone may have decided on it."""

from govern.governance.recorder import Services
from govern.integrations.registry import LoggedRun, Run
from govern.ledger.formats import digest
from govern.report.summary import VersionSummary
from govern.scratch import scratch_folder

FILE = "report.html"
REPORT_OF, SAYS = "govern.report_of", "govern.report"
"""Tags of a run that holds a report: its version, and a digest of what it says."""


def _says(summary: VersionSummary) -> str:
    state, challenger = summary.state, summary.challenger
    windows = [[each.judged.run_key for each in section.windows] for section in summary.sections]
    findings = [
        (each.id, each.text, each.repair.state, each.repair.attempts, state.waivers.get(each.id))
        for each in state.findings
    ]
    shadow = challenger.shadow if challenger else None
    return digest(state.status, summary.role, summary.headline, summary.advice, windows, findings, shadow)


def publish_report(services: Services, summary: VersionSummary, newest_run: str | None) -> str | None:
    """The run that holds the version's current report. That is its newest run, unless that holds an earlier report.

    None where the report cannot be written from here, and is left for the next run.
    """
    registry, model, version = services.registry, summary.model, summary.version
    built_in = summary.challenger.built.run_id if summary.challenger else None
    home_id = newest_run or built_in
    home = registry.run(home_id) if home_id else None
    home_is_free = home is not None and registry.reaches_files(model) and not registry.has_file(home.id, FILE)
    latest, says = registry.latest_run(model, REPORT_OF, version), _says(summary)
    if not summary.is_current and not home_is_free:
        # It keeps the last report that it had.
        kept = latest or home
        if kept or not (summary.sections or summary.challenger):
            return kept.id if kept else None
    target: LoggedRun | None
    if latest and latest.tags.get(SAYS) == says:
        target = latest
        if not registry.reaches_files(model):
            return latest.id
    elif not registry.reaches_files(model):
        return None
    elif home_is_free:
        target = home
    else:
        name = f"Version {version}, report as of {summary.as_of:%Y-%m-%d}"
        run = Run(digest(says, latest and latest.id), name, {REPORT_OF: version, SAYS: says})
        target = registry.start_run(model, run)
    assert target
    if (target.tags.get(REPORT_OF), target.tags.get(SAYS)) != (version, says):
        registry.tag_run(target.id, {SAYS: says, REPORT_OF: version})
    if not registry.has_file(target.id, FILE):
        from govern.report.pages import version_report

        with scratch_folder() as folder:
            (folder / FILE).write_text(version_report(summary), encoding="utf-8")
            registry.log_files(target.id, folder)
    if not target.finished:
        registry.finish_run(target.id)
    return target.id
