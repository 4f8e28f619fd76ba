"""Commands that measure and judge."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from govern.cli.common import (
    AsOfOption,
    JsonOption,
    MonitorArgument,
    ProjectOption,
    app,
    complain,
    open_project,
    print_json,
    say,
    working,
)


def prefect_is_configured() -> bool:
    """Prefect takes a second to import, so it is asked only when one of its settings files names an API."""
    if "PREFECT_API_URL" in os.environ:
        return bool(os.environ["PREFECT_API_URL"])
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    files = (
        Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml")),
        Path("prefect.toml"),
        Path(".env"),
        Path("pyproject.toml"),
    )
    texts = [file.read_bytes().lower() for file in files if file.is_file()]
    if not any(b"prefect_api_url" in text or b"api.url" in text or b"api]" in text for text in texts):
        return False
    from prefect.settings import get_current_settings

    return bool(get_current_settings().api.url)


@app.command(rich_help_panel="Monitor")
def run(
    monitor: MonitorArgument = None,
    as_of: AsOfOption = None,
    as_json: JsonOption = False,
    prefect: Annotated[bool, typer.Option(help="Go through the Prefect flow when a Prefect API is configured.")] = True,
    project: ProjectOption = None,
) -> None:
    """Pull, validate, measure, judge, repair, record and alert, on every closed window that is new or changed."""
    os.environ.setdefault("PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW", "ignore")
    from govern.cli import show
    from govern.pipeline import run as pipeline
    from govern.pipeline.desk import Desk, monitor_key
    from govern.pipeline.results import monitor_json

    opened = open_project(project)
    with working() as progress, ExitStack() as stack:
        if prefect and ((configured := prefect_is_configured()) or opened.settings.dask):
            from govern.flows import run_flow
            from govern.flows.local import local_prefect

            if not configured:
                stack.enter_context(local_prefect(opened.state / "prefect"))
            found = run_flow(str(opened.folder), monitor, as_of, progress)
        else:
            found = pipeline.run(opened, monitor, as_of, pipeline.Runner(progress))
    for error in found.errors:
        complain(error)
    finished = [each for each in found.outcomes if not each.error]
    ledger, keys = Desk.of(opened).ledger, {each.name: monitor_key(opened, each.name) for each in finished}
    documents: dict[str, object] = {
        each.name: {"name": each.name, "status": "unknown", "windows": [], "error": each.error}
        for each in found.outcomes
    }
    for name, key in keys.items():
        with ledger.read() as book:
            if as_json:
                documents[name] = monitor_json(book, key, name)
            else:
                show.monitor(book, key, name)
    if as_json:
        print_json({"monitors": list(documents.values())})
    elif finished:
        sent, measured = ", ".join(dict.fromkeys(found.delivery.sent)), sum(each.measured for each in finished)
        show.news(found.delivery.news, f"Alerts, sent to {sent}:" if sent else "Alerts (none was sent to a channel):")
        say(f"Measured {measured} window{'s' * (measured != 1)}." if measured else "No window is new or changed.")
    raise typer.Exit(found.exit_status)


@app.command(rich_help_panel="Monitor")
def backtest(
    monitor: MonitorArgument = None,
    remediate: Annotated[
        bool, typer.Option("--remediate", help="Build the repairs too, and take them as approved.")
    ] = False,
    as_of: AsOfOption = None,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Replay history under the policy, with what was known on each date. It changes nothing and sends nothing."""
    from govern.cli import show
    from govern.pipeline import backtest as pipeline
    from govern.policy.verdicts import EXIT_STATUS, worst

    opened, documents, statuses = open_project(project), [], []
    for name in opened.names(monitor):
        with ExitStack() as stack:
            with working() as progress:
                found = stack.enter_context(pipeline.backtest(opened, name, as_of, remediate, progress))
            with found.job.desk.ledger.read() as book:
                state = book.monitor(found.job.key)
                statuses.append(state.status if state else "unknown")
                if as_json:
                    documents.append(found.to_dict())
                else:
                    show.backtest(book, found)
    if as_json:
        print_json({"monitors": documents})
    raise typer.Exit(EXIT_STATUS[worst(statuses)])


@app.command(rich_help_panel="Monitor")
def serve(
    monitor: MonitorArgument = None,
    port: Annotated[int, typer.Option(help="For the local Prefect server, where none is configured.")] = 4200,
    project: ProjectOption = None,
) -> None:
    """Deploy each monitor's schedule to Prefect, and run them until stopped."""
    from govern.flows import schedules
    from govern.flows.local import local_prefect
    from govern.pipeline.job import open_job

    opened = open_project(project)
    opened.require_environment(())
    settings = schedules.deployment_settings(opened, monitor)
    for each in settings:
        open_job(opened, each["parameters"]["monitor"])
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if not prefect_is_configured():
            say("Starting a local Prefect server...")
            say(f"Prefect is at {stack.enter_context(local_prefect(opened.state / 'prefect', port))}.")
        say(
            "\n".join(
                [
                    *(f"Serving govern/{each['name']} at {each['schedule'].cron}." for each in settings),
                    "Ctrl+C stops it.",
                ]
            )
        )
        schedules.serve(settings)
