"""Step 5: show in MLflow what the ledger holds. Each part is skipped when MLflow has it already."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from govern.data.subgroups import describe
from govern.integrations.registry import Run
from govern.ledger.book import Book
from govern.ledger.packing import unpack
from govern.ledger.tables import Measured, MonitorState, Revision
from govern.metrics.evidence.group_stats import Evidence
from govern.metrics.registry import METRICS, Measurement
from govern.pipeline import audit, champions
from govern.pipeline.desk import Desk, server_facts
from govern.pipeline.job import Job, digest
from govern.report import description
from govern.report.sheet import Sheet, sheets, visible
from govern.report.window import KEY_FIGURES, WindowView, large_enough

CHARTED = {*KEY_FIGURES, "rows", "outcome_coverage", "flag_rate"}
STATUS = "govern.status"


@contextmanager
def _folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="govern-") as name:
        yield Path(name)


def _write_table(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    """In the layout of mlflow.log_table, which MLflow shows as a table."""
    path.write_text(
        json.dumps({"columns": list(rows[0]) if rows else [], "data": [list(row.values()) for row in rows]})
    )


def _snapshot(figures: list[Measurement], measured: Measured) -> Any:
    from govern.evidently import snapshot_of

    return snapshot_of(
        [each for each in figures if measured.final or "outcomes" not in METRICS[each.metric].needs], measured.start
    )


def _chart(desk: Desk, state: MonitorState, revision: Revision, metrics: dict[str, float]) -> None:
    """MLflow draws a line only within one run, so each version has a run in which the step counts its windows."""
    version = revision.measured.version
    with desk.ledger.read() as book:
        row, first = book.version(state.model, version), book.first_window(state.key, version)
    assert row
    if not (run_id := row.trend_run):
        run = Run(
            digest(state.model, version, first.fingerprint), f"Version {version} over time", {"govern.version": version}
        )
        run_id = desk.registry.log_run(state.model, None, run)
        with desk.ledger.write() as book:
            book.amend_version(state.model, version, trend_run=run_id)
    # A later time makes a revision the step's latest value.
    at = revision.window.start + timedelta(seconds=revision.revision)
    desk.registry.log_metrics(run_id, Run("", "", {}, metrics, revision.window.number - first.window.number + 1, at))


def _publish_window(desk: Desk, state: MonitorState, revision: Revision, beside_report: bool) -> None:
    measured, smallest = revision.measured, state.about["smallest_group"]
    with desk.ledger.read() as book:
        figures = large_enough(unpack(book.blobs(measured)[0], list[Measurement]), smallest)
    tables = {
        "metrics.json": [each.to_row() for each in figures if not each.subgroup],
        "subgroups.json": [each.to_row() for each in figures if each.subgroup],
        "verdicts.json": [
            each.to_dict() | {"subgroup": describe(each.subgroup)} for each in visible(revision.verdicts, smallest)
        ],
        "validation.json": measured.checks,
    }
    tags = {
        "govern.monitor": state.name,
        "govern.version": measured.version,
        "govern.window": f"{measured.start:%Y-%m-%d}",
        "govern.revision": str(revision.revision),
        "govern.policy": revision.policy_hash,
        STATUS: revision.status,
        "mlflow.loggedArtifacts": json.dumps(
            [{"path": name, "type": "table"} for name, rows in tables.items() if rows]
        ),
    }
    shown = {each.metric for each in figures if not each.subgroup}
    metrics = {
        re.sub(r"[^\w/-]|(?<=/.)/|/$", "_", name)[:200]: found[0]
        for name, found in measured.headline.items()
        if name.partition("/")[0] in shown
    }
    name = f"{measured.window.name}, version {measured.version}" + f", revision {revision.revision}" * (
        revision.revision > 1
    )
    key = digest(state.key, revision.id, measured.fingerprint, revision.policy_hash)
    with _folder() as folder:
        for file, rows in tables.items():
            if rows:
                _write_table(folder / file, rows)
        if not measured.quarantined:
            snapshot = _snapshot(figures, measured)
            (folder / "evidently.json").write_text(snapshot.dumps())
            if beside_report:  # Evidently's page is 4 MB, mostly its own script
                snapshot.save_html(str(folder / "evidently.html"))
        for at, (file, text) in enumerate(reversed(state.about["policy_files"].items())):
            (folder / (f"policy-extends-{at}-{file}" if at else "policy.yaml")).write_text(text, encoding="utf-8")
        run_id = desk.registry.log_run(
            state.model,
            measured.version,
            Run(key, name, tags, metrics, revision.window.number, measured.start),
            folder,
        )
    if measured.final and not measured.quarantined:
        _chart(
            desk, state, revision, {name: value for name, value in metrics.items() if name.partition("/")[0] in CHARTED}
        )
    with desk.ledger.write() as book:
        book.revision(revision.id).run_id = run_id


def _view(book: Book, sheet: Sheet, windows: Sequence[Revision]) -> WindowView | None:
    figures, evidence = book.blobs(windows[-1].measured) if windows else (b"", None)
    if not evidence:
        return None
    return WindowView(
        windows[-1].window.name,
        sheet.task,
        sheet.row.threshold,
        unpack(figures, list[Measurement]),
        unpack(evidence, Evidence),
        sheet.smallest,
    )


def report_html(book: Book, sheet: Sheet) -> str:
    from govern.report.pages import version_report

    valid = [each for each in sheet.windows if not each.quarantined]
    return version_report(sheet, _view(book, sheet, [each for each in valid if each.final]), _view(book, sheet, valid))


def _show(desk: Desk, sheet: Sheet, reviewable: bool) -> None:
    registry, row, model = desk.registry, sheet.row, sheet.model
    logged = [each for each in sheet.windows if each.run_id]
    run_id = max(logged, key=lambda each: each.id).run_id if logged else row.report_run
    findings = [
        (each.id, each.text, each.repair, each.acknowledged_by, each.id in sheet.waivers)
        for each in sheet.open_findings
    ]
    said = digest(run_id, sheet.status, sheet.role, sheet.summary, sheet.advice, findings, row.lineage)
    links = (
        {"Open the report": registry.report_path(model, run_id), "All windows": registry.runs_path(model)}
        if run_id
        else {}
    )
    if row.trend_run:
        links["Metrics over time"] = registry.charts_path(model, row.trend_run)
    if reviewable:
        links["Review and decide"] = f"govern/model?{urlencode({'monitor': sheet.state.key})}"
    if sheet.waiting and sheet.is_champion:
        links[f"Challenger: version {sheet.waiting.version}"] = registry.version_path(model, sheet.waiting.version)
    text = description.paragraphs(sheet, links)
    tags = {STATUS: sheet.status, "govern.as_of": f"{sheet.as_of:%Y-%m-%d}", "govern.role": sheet.role}
    if row.threshold is not None and not sheet.task.classes:
        tags["govern.threshold"] = repr(row.threshold)
    if (row.reported, row.described) == (said, digest(text, tags)):
        return
    if run_id and row.reported != said and not registry.reaches_files(run_id):
        said = row.reported or ""  # left for the next run
    elif run_id and row.reported != said:
        with _folder() as folder, desk.ledger.read() as book:
            (folder / "report.html").write_text(report_html(book, sheet), encoding="utf-8")
            registry.log_files(run_id, folder)
    registry.describe(model, row.version, lambda existing: description.merged(existing, text), tags)
    with desk.ledger.write() as book:
        book.amend_version(model, row.version, reported=said, described=digest(text, tags))


def show_versions(desk: Desk, key: str) -> None:
    """Each version's tags, description and report."""
    with desk.ledger.lock(f"show {key}"):
        with desk.ledger.read() as book:
            state, reviewable = book.monitor(key), bool(desk.registry.file or server_facts(book))
            found = sheets(book, state) if state and state.policy else []
        registered = desk.registry.versions(found[0].model) if len(found) > 1 else {each.version: {} for each in found}
        for sheet in (each for each in found if each.version in registered):
            _show(desk, sheet, reviewable)


def record(job: Job) -> None:
    desk = job.desk
    champions.apply(desk, job.model)
    with desk.ledger.read() as book:
        state, waiting = book.monitor(job.key), book.unpublished(job.key)
    assert state
    newest = {revision.measured.version: revision for revision in waiting}
    for revision in waiting:
        _publish_window(desk, state, revision, revision in newest.values())
    show_versions(desk, job.key)
    audit.anchor(desk, job.model)
