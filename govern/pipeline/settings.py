"""One monitor's settings, policy and suite, as read from its project."""

import os
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from govern.config.project import Monitor, Pause, Project
from govern.config.task import Source, Task
from govern.config.yamlfile import shown
from govern.data.windows import Window
from govern.errors import InputError, redact
from govern.governance.monitors import policy_of
from govern.integrations.expectations import Suite, load_suite
from govern.integrations.registry import Registry
from govern.ledger.formats import digest
from govern.ledger.formats.entries import MonitorDeclared, Terms
from govern.pipeline.ownership import project_id
from govern.policy.load import fit, load_policy
from govern.policy.schema import Policy

SOURCES = ("predictions", "outcomes", "reference")


@dataclass(frozen=True, eq=False, repr=False)
class MonitorSettings:
    project: Project
    name: str
    monitor: Monitor
    policy: Policy
    policy_files: list[tuple[str, str]]
    suite: Suite | None
    accepted: Terms | None = None
    """Set where these terms stand in for an edit that waits for an approver."""

    @property
    def model(self) -> str:
        return self.monitor.model

    def is_final(self, window: Window, as_of: datetime) -> bool:
        return window.end + self.monitor.outcomes_final_after <= as_of

    def problem(self, key: str, message: str) -> InputError:
        return InputError(self.project.document.problem(("monitors", self.name, key), message))

    @cached_property
    def task(self) -> dict[str, Any]:
        """Every setting that changes what is measured."""
        if self.accepted:
            return self.accepted.task
        given = self.monitor.model_dump(mode="json", include=set(Task.model_fields), exclude_defaults=True)
        return given | {"window": self.monitor.window}

    def measuring_digest(self, threshold: float | None = None) -> str:
        """With `threshold` in place of the configured one, for a window that keeps that of its day."""
        task = self.task
        if "threshold" in task and threshold is not None:
            task = task | {"threshold": threshold}
        return digest(task, self.suite and self.suite.document.data)

    def terms(self, threshold: float | None, reference: dict[str, str]) -> Terms:
        sources = {key: getattr(self.monitor, key) for key in SOURCES}
        return Terms(
            policy=self.policy.written(),
            policy_hash=self.policy.hash,
            policy_files=self.policy_files,
            task=self.task,
            pauses=[(pause.first, pause.last) for pause in self.monitor.pauses],
            threshold=threshold,
            suite=digest(self.suite.document.data) if self.suite else "",
            sources={key: _place(source, self.project.folder) for key, source in sources.items() if source},
            reference=reference,
        )

    def under(self, terms: Terms) -> "MonitorSettings":
        """The same sources and suite, measured and judged as `terms` say."""
        pauses = tuple(Pause.model_validate({"from": first, "to": last}) for first, last in terms.pauses)
        monitor = self.monitor.model_copy(update=dict(Task.model_validate(terms.task)) | {"pauses": pauses})
        return replace(self, monitor=monitor, policy=policy_of(terms), policy_files=terms.policy_files, accepted=terms)


def _place(source: Source, folder: Path) -> str:
    """A digest that neither a new password nor moving the project changes."""
    url = redact(source.url.get_secret_value()) if source.url else ""
    path = shown(source.path) if source.path and "://" in source.path else source.path
    where = (path or url).replace(f"{folder}{os.sep}", "", 1)
    more = source.model_dump(include={"where", "header", "catalog"}, exclude_defaults=True)
    return digest(where, source.sheet, source.table, source.query, *more.items())


def load_settings(project: Project, name: str) -> MonitorSettings:
    """No data is read, and no service is called."""
    monitor = project.settings.monitors[name]
    for key in ("policy", "expectations"):
        path = getattr(monitor, key)
        if path and not path.is_file():
            raise InputError(project.document.problem(("monitors", name, key), f"{key}: {path} does not exist."))
    file = load_policy(monitor.policy)
    policy, monitor = fit(file, monitor, project.settings.channels)
    suite = load_suite(monitor.expectations) if monitor.expectations else None
    files = [(document.path.name, document.text) for document in file.documents]
    return MonitorSettings(project, name, monitor, policy, files, suite)


def declaration(project: Project, name: str, registry: Registry) -> MonitorDeclared:
    """It can be made even where the monitor's policy cannot be read."""
    monitor = project.settings.monitors[name]
    try:
        policy = load_policy(monitor.policy).policy
    except InputError:
        policy = Policy()
    return MonitorDeclared(
        project=project_id(project),
        written=project.document_digest(name),
        zone=monitor.timezone,
        owner=monitor.owner,
        tier=monitor.tier,
        schedule=monitor.schedule,
        smallest_group=monitor.smallest_group,
        protected=list(monitor.protected),
        card=monitor.card.model_dump(),
        recipients={channel: each.recipients for channel, each in project.settings.channels.items()},
        mlflow_url=registry.base_url,
        approvers=list(policy.approvers),
        automatic=policy.promotion == "automatic",
    )
