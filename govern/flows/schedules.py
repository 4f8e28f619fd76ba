"""Each monitor's schedule as a Prefect deployment."""

import re
from typing import Any

from prefect import serve as serve_deployments
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from govern.config.project import Project
from govern.errors import InputError
from govern.flows.monitor import govern_run


def deployment_settings(project: Project, only: str | None = None) -> list[dict[str, Any]]:
    """For each monitor that has a schedule. A run catches up on every window, so a missed tick loses nothing."""
    monitors = {name: project.settings.monitors[name] for name in project.names(only)}
    deployments = [
        {
            "name": re.sub(r"[/%&><]", "-", f"{monitor.model}-{name}"),
            "schedule": Cron(monitor.schedule, timezone=monitor.timezone),
            "parameters": {"project": str(project.folder), "monitor": name},
            "entrypoint_type": EntrypointType.MODULE_PATH,
        }
        for name, monitor in monitors.items()
        if monitor.schedule
    ]
    if not deployments:
        raise InputError(
            project.document.problem(
                ("monitors",), 'no monitor has a schedule. Add one, such as schedule: "0 6 * * *".'
            )
        )
    return deployments


def serve(settings: list[dict[str, Any]]) -> None:
    """Until stopped. Each run is a process of its own, so it reads govern.yaml afresh."""
    serve_deployments(*(govern_run.to_deployment(**each) for each in settings), print_starting_message=False, limit=2)
