"""MLflow's runs: one for each revision of a window, and one for each version's figures over time."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec

from govern.data.subgroups import describe
from govern.data.windows import now
from govern.governance.monitors import MonitorRecord, Revision
from govern.governance.record import ModelRecord
from govern.governance.recorder import Services
from govern.integrations.registry import Point, Run
from govern.ledger.formats import blobs, digest
from govern.ledger.formats.entries import TermsAdopted
from govern.metrics.disclosure import hidden_groups, large_enough
from govern.metrics.registry import METRICS, Measurement
from govern.policy.disclosure import visible
from govern.report.window import KEY_FIGURES
from govern.scratch import scratch_folder

CHARTED = {*KEY_FIGURES, "rows", "outcome_coverage", "flag_rate"}
STATUS, CHARTED_UNTIL = "govern.status", "govern.charted"
RELISTED = timedelta(days=7)
"""Listing a long history is slow. A deleted run is seen at once; one that was also purged, at the latest after this."""


@dataclass
class RunIndex:
    """The finished runs, by their keys, as last seen."""

    experiment: str = ""
    listed: datetime = datetime.min
    runs: dict[str, str] = field(default_factory=dict)


def metric_keys(names: Collection[str]) -> dict[str, str]:
    """Keys that MLflow accepts. Where classes such as `<30` and `>30` would share one, a digest tells them apart."""
    plain = {}
    for name in names:
        metric, slash, about = name.partition("/")
        plain[name] = (metric + slash + re.sub(r"[^\w-]", "_", about))[:200]
    abouts = {name.partition("/")[2]: key.partition("/")[2] for name, key in plain.items()}
    sharing = Counter(abouts.values())
    keys = {}
    for name, key in plain.items():
        about = name.partition("/")[2]
        keys[name] = f"{key}-{digest(about)[:6]}" if key != name and sharing[abouts[about]] > 1 else key
    return keys


def _write_table(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    """In the layout of mlflow.log_table, which MLflow shows as a table."""
    path.write_text(json.dumps({"columns": list(rows[0]), "data": [list(row.values()) for row in rows]}))


def _write_snapshot(folder: Path, figures: list[Measurement], revision: Revision, with_page: bool) -> None:
    from govern.evidently import snapshot_of

    trusted = [each for each in figures if revision.final or "outcomes" not in METRICS[each.metric].needs]
    snapshot = snapshot_of(trusted, revision.window.start)
    (folder / "evidently.json").write_text(snapshot.dumps())
    if with_page:  # Evidently's page is 4 MB, mostly its own script
        snapshot.save_html(str(folder / "evidently.html"))


class Runs:
    """One model's. Whatever of them was deleted in MLflow is restored, or logged again."""

    def __init__(self, services: Services, record: ModelRecord) -> None:
        self.services, self.registry, self.record, self.model = services, services.registry, record, record.model
        self._logged_model = cache(partial(self.registry.logged_model, self.model))
        self.registry.restore_runs(self.model)
        with services.ledger.read() as session:
            self._remembered = session.cached(f"runs {self.model}", RunIndex) or RunIndex()
        self.index = RunIndex(self._remembered.experiment, self._remembered.listed, dict(self._remembered.runs))
        experiment = self.registry.experiment(self.model)
        if experiment != self.index.experiment or now() - self.index.listed > RELISTED or self._lost_a_link():
            self.index = RunIndex(experiment, now(), self.registry.finished_runs(self.model))

    def _lost_a_link(self) -> bool:
        keys = []
        for monitor in self.record.monitors.values():
            for version in monitor.versions:
                if revisions := self._revisions(monitor, version):
                    keys += [revisions[-1].judged.run_key, self._trend_key(monitor, version)]
        return any(key in self.index.runs and not self.registry.run(self.index.runs[key]) for key in keys)

    def remember(self) -> None:
        if self.index != self._remembered:
            with self.services.ledger.write() as session:
                session.cache(f"runs {self.model}", self.index)

    def _revisions(self, monitor: MonitorRecord, version: str) -> list[Revision]:
        return [each for each in monitor.revisions.values() if each.version == version]

    def _named(self, name: str, monitor: MonitorRecord) -> str:
        return f"{name} ({monitor.name})" if len(self.record.monitors) > 1 else name

    def _first(self, monitor: MonitorRecord, version: str) -> Revision:
        return min(self._revisions(monitor, version), key=lambda each: each.window.start)

    def _trend_key(self, monitor: MonitorRecord, version: str) -> str:
        key = digest(self.model, version, self._first(monitor, version).measured.source.fingerprint)
        return key if monitor.name == next(iter(self.record.monitors)) else digest(key, monitor.name)

    def newest(self, version: str) -> str | None:
        """The run of the version's latest revision."""
        revisions = [each for monitor in self.record.monitors.values() for each in self._revisions(monitor, version)]
        return self.index.runs.get(max(revisions, key=lambda each: each.seq).judged.run_key) if revisions else None

    def trends(self, version: str) -> dict[str, str]:
        """By monitor."""
        judged = [each for each in self.record.monitors.values() if self._revisions(each, version)]
        keys = {monitor.name: self._trend_key(monitor, version) for monitor in judged}
        return {name: self.index.runs[key] for name, key in keys.items() if key in self.index.runs}

    def log(self, version: str) -> None:
        for monitor in self.record.monitors.values():
            revisions = self._revisions(monitor, version)
            for revision in revisions:
                if revision.judged.run_key not in self.index.runs:
                    self._log_window(monitor, revision, revision is revisions[-1])
            self._chart(monitor, version, [each for each in revisions if each.final and not each.quarantined])

    def _headline(self, monitor: MonitorRecord, revision: Revision) -> dict[str, float]:
        """Under names that MLflow accepts, and without what could pick someone out of a very small window."""
        smallest, part = monitor.declared.smallest_group, revision.part
        with self.services.ledger.read() as session:
            headline = session.get(self.model, blobs.SUMMARY, part.summary).headline
            shown = set(METRICS)
            if part.outcomes < 10 * smallest:
                figures = large_enough(session.get(self.model, blobs.FIGURES, part.figures), smallest)
                shown = {each.metric for each in figures if not each.subgroup}
        keys = metric_keys([*headline, *(f"prevalence/{name}" for name in monitor.task.classes)])
        return {
            keys[name]: value
            for name, (value, _, _) in headline.items()
            if value is not None and name.partition("/")[0] in shown
        }

    def _chart(self, monitor: MonitorRecord, version: str, revisions: list[Revision]) -> None:
        """MLflow draws a line only within one run, so each version has a run in which the step counts its windows."""
        if not revisions:
            return
        key = self._trend_key(monitor, version)
        if key not in self.index.runs:
            tags = {"govern.version": version, "govern.monitor": monitor.name}
            run = Run(key, self._named(f"Version {version} over time", monitor), tags)
            self.index.runs[key] = self.registry.log_run(self.model, run)
        logged = self.registry.run(self.index.runs[key])
        assert logged
        charted = logged.tags.get(CHARTED_UNTIL, "")
        first = self._first(monitor, version).window
        points = []
        for revision in revisions:
            if not charted.isdigit() or revision.seq > int(charted):
                # A later time makes a revision the step's latest value.
                at = revision.window.start + timedelta(seconds=revision.judged.revision)
                step = revision.window.number - first.number + 1
                headline = self._headline(monitor, revision)
                points += [
                    Point(name, value, step, at)
                    for name, value in headline.items()
                    if name.partition("/")[0] in CHARTED
                ]
        if points:
            self.registry.log_metrics(logged.id, points)
            self.registry.tag_run(logged.id, {CHARTED_UNTIL: str(revisions[-1].seq)})

    def _log_window(self, monitor: MonitorRecord, revision: Revision, newest: bool) -> None:
        judged, window, smallest = revision.judged, revision.window, monitor.declared.smallest_group
        with self.services.ledger.read() as session:
            measured = session.get(self.model, blobs.FIGURES, revision.part.figures)
            figures, hidden = large_enough(measured, smallest), hidden_groups(measured, smallest)
            verdicts = visible(session.get(self.model, blobs.VERDICTS, judged.verdicts), smallest, hidden)
            checks = session.get(self.model, blobs.SUMMARY, revision.part.summary).checks
        tables = {
            "metrics.json": [each.to_row() for each in figures if not each.subgroup],
            "subgroups.json": [each.to_row() for each in figures if each.subgroup],
            "verdicts.json": [each.to_dict() | {"subgroup": describe(each.subgroup)} for each in verdicts],
            "validation.json": msgspec.to_builtins(checks),
        }
        tables = {name: rows for name, rows in tables.items() if rows}
        tags = {
            "govern.monitor": monitor.name,
            "govern.version": judged.version,
            "govern.window": window.key,
            "govern.revision": str(judged.revision),
            "govern.policy": judged.policy,
            STATUS: judged.status,
            "mlflow.loggedArtifacts": json.dumps([{"path": name, "type": "table"} for name in tables]),
        }
        name = f"{window.name}, version {judged.version}"
        if judged.revision > 1:
            name += f", revision {judged.revision}"
        points = [Point(*each, window.number, window.start) for each in self._headline(monitor, revision).items()]
        adopted = monitor.policies[judged.policy].payload
        assert isinstance(adopted, TermsAdopted)
        with scratch_folder() as folder:
            for file, rows in tables.items():
                _write_table(folder / file, rows)
            if not revision.quarantined:
                _write_snapshot(folder, figures, revision, newest)
            for at, (file, text) in enumerate(adopted.terms.policy_files):
                (folder / (f"policy-extends-{at}-{file}" if at else "policy.yaml")).write_text(text, encoding="utf-8")
            run = Run(judged.run_key, self._named(name, monitor), tags, points, self._logged_model(judged.version))
            self.index.runs[run.key] = self.registry.log_run(self.model, run, folder)
