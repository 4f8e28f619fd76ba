"""The ledger and MLflow together: all that reviewing and recording need."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

from govern.alerts.message import Alert
from govern.config.project import Project
from govern.data.windows import now
from govern.integrations.registry import Registry
from govern.ledger.book import Book
from govern.ledger.store import Ledger
from govern.ledger.tables import MonitorState, Notice
from govern.policy.schema import Policy, Rule

SERVER = "review server"
SUMMARY = "summary"
"""The recipient that stands for whoever reads the run's own output."""


@dataclass(frozen=True)
class Desk:
    ledger: Ledger
    registry: Registry

    @classmethod
    def of(cls, project: Project) -> "Desk":
        return cls(Ledger(project.ledger_url), Registry(project.mlflow_uri, project.settings.mlflow_ui))

    def tell(
        self, book: Book, state: MonitorState, news: Alert, policy: Policy | None, rule: Rule | None = None
    ) -> None:
        """Put news in the outbox, for the rule's channels, else the policy's, else all."""
        channels: dict[str, list[str]] = state.about["recipients"]
        named = next((each.notify for each in (rule, policy) if each and each.notify is not None), channels)
        news = replace(news, link=f"{state.about['url']}/{self.registry.version_path(news.model, news.version)}")
        for channel, recipient in [("", SUMMARY), *((name, to) for name in named for to in channels.get(name, ()))]:
            book.add(
                Notice(
                    monitor=state.key, channel=channel, recipient=recipient, news=asdict(news), state="due", at=now()
                )
            )


def server_facts(book: Book) -> dict[str, Any]:
    """What the MLflow plugin last said of itself. Empty where it has never run."""
    return next((json.loads(event.payload) for event in reversed(list(book.events("", SERVER)))), {})


def monitor_key(project: Project, name: str) -> str:
    """Unique in a ledger that many projects share."""
    return f"{project.settings.monitors[name].model}/{name}"


def recipients(project: Project) -> dict[str, list[str]]:
    return {
        name: [*["slack"] * bool(channel.slack), *["webhook"] * bool(channel.webhook), *channel.email]
        for name, channel in project.settings.channels.items()
    }


def monitor_state(book: Book, project: Project, name: str) -> MonitorState:
    """The monitor's row, with its settings brought up to date. Sources stay out, since they hold secrets."""
    monitor, key = project.settings.monitors[name], monitor_key(project, name)
    state = book.monitor(key) or book.add(
        MonitorState(key=key, model=monitor.model, name=name, status="unknown", policy={}, about={})
    )
    state.about = state.about | {
        "recipients": recipients(project),
        "population": monitor.population_text,
        "url": Desk.of(project).registry.base_url,
        **monitor.model_dump(mode="json", include={"owner", "tier", "schedule", "smallest_group", "protected", "card"}),
    }
    return state


def plain(values: Iterable[Any]) -> list[dict[str, Any]]:
    return [asdict(value) for value in values]
