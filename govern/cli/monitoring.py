"""Commands that measure and judge."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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

if TYPE_CHECKING:
    from govern.ledger.store import Ledger
    from govern.pipeline.run import RunResult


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
    from govern.governance.recorder import Services
    from govern.pipeline import run as pipeline

    opened = open_project(project)
    with working() as progress, ExitStack() as stack:
        if prefect and ((configured := prefect_is_configured()) or opened.settings.dask):
            from govern.flows import run_flow
            from govern.flows.local import local_prefect

            if not configured:
                stack.enter_context(local_prefect(opened.state / "prefect"))
            result = run_flow(str(opened.folder), monitor, as_of, progress)
        else:
            result = pipeline.run(opened, monitor, as_of, pipeline.Runner(progress))
    for error in result.errors:
        complain(error)
    (_print_run if as_json else _show_run)(Services.of(opened).ledger, result)
    raise typer.Exit(result.exit_status)


def _print_run(ledger: "Ledger", result: "RunResult") -> None:
    from govern.report.documents import model_document, monitor_document

    monitors: list[dict[str, Any]] = []
    for each in result.monitors:
        if each.error or each.model not in result.states:
            monitors.append({"name": each.name, "status": "unknown", "windows": [], "error": each.error})
            continue
        with ledger.read() as session:
            monitors.append(monitor_document(result.states[each.model], each.name, session))
    print_json({"models": [model_document(state) for state in result.states.values()], "monitors": monitors})


def _show_run(ledger: "Ledger", result: "RunResult") -> None:
    from govern.cli import show
    from govern.report.wording import counted

    if all(each.error for each in result.monitors):
        return
    for state in result.states.values():
        with ledger.read() as session:
            show.model(session, state)
    sent = ", ".join(dict.fromkeys(result.delivery.sent))
    show.alerts(result.delivery.alerts, f"Alerts, sent to {sent}:" if sent else "Alerts (none was sent to a channel):")
    measured = sum(each.measured for each in result.monitors)
    say(f"Measured {counted(measured, 'window')}." if measured else "No window was measured anew.")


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
    from govern.backtest import backtest as replay
    from govern.cli import show
    from govern.governance.state import exit_status

    opened, documents, states = open_project(project), [], []
    for name in opened.names(monitor):
        with ExitStack() as stack:
            with working() as progress:
                result = stack.enter_context(replay(opened, name, as_of, remediate, progress))
            states.append(result.state)
            if as_json:
                documents.append(result.to_dict())
            else:
                show.backtest(result)
    if as_json:
        print_json({"monitors": documents})
    raise typer.Exit(exit_status(states))


@app.command(rich_help_panel="Monitor")
def serve(
    monitor: MonitorArgument = None,
    port: Annotated[int, typer.Option(help="For the local Prefect server, where none is configured.")] = 4200,
    project: ProjectOption = None,
) -> None:
    """Deploy each monitor's schedule to Prefect, and run them until stopped."""
    from govern.flows import schedules
    from govern.flows.local import local_prefect
    from govern.pipeline.settings import load_settings

    opened = open_project(project)
    opened.require_environment(())
    settings = schedules.deployment_settings(opened, monitor)
    for each in settings:
        load_settings(opened, each["parameters"]["monitor"])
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
