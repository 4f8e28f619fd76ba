"""Commands that show the record."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated

import typer

from govern.cli.common import JsonOption, MonitorArgument, ProjectOption, app, open_project, print_json, say

PANEL = "Review"


@app.command(rich_help_panel=PANEL)
def status(
    monitor: MonitorArgument = None,
    as_of: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="What the record said at the end of this day."),
    ] = None,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Show each model's status, open findings and waiting challengers."""
    from govern import api
    from govern.cli import show
    from govern.governance.recorder import Services
    from govern.governance.state import exit_status
    from govern.report.documents import model_document, monitor_document

    opened = open_project(project)
    services = Services.of(opened)
    result = api.status(opened, services, monitor, as_of)
    states, monitors = result.models, result.monitors
    if as_json:
        print_json(
            {
                "models": [model_document(state) for state in states.values()],
                "monitors": [monitor_document(states[model], name) for model, name in monitors],
            }
        )
    else:
        if as_of:
            show.heading(f"What the record said on {as_of:%Y-%m-%d}:")
        with services.ledger.read() as session:
            for state in states.values():
                show.model(session, state)
    raise typer.Exit(exit_status(states.values()))


@app.command(rich_help_panel=PANEL)
def ui(port: Annotated[int, typer.Option(help="On 127.0.0.1.")] = 5000, project: ProjectOption = None) -> None:
    """Open MLflow with the review plugin on this project's store, on loopback."""
    from govern.governance.recorder import Services
    from govern.server.launch import local_ui

    opened = open_project(project)
    registry = Services.of(opened).registry
    if registry.remote:
        say(f"This project uses the MLflow server at {registry.base_url}. Open that.")
        return
    say("Starting MLflow...")
    with suppress(KeyboardInterrupt), local_ui(opened, port) as (url, process):
        say(f"Open {url}/govern/ to review, or {url}/#/models for MLflow itself. Ctrl+C stops it.")
        process.wait()
