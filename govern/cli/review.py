"""Commands for reviewing and deciding."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from govern.cli.common import JsonOption, MonitorArgument, ProjectOption, app, open_project, print_json, say
from govern.errors import InputError

if TYPE_CHECKING:
    from govern.pipeline.desk import Desk

PANEL = "Review"
By = Annotated[
    str | None, typer.Option("--by", "--as", metavar="NAME", help="Who decides, where MLflow has no authentication.")
]
Reason = Annotated[str, typer.Option(help="Why. It goes on the record.", show_default=False)]
FindingArgument = Annotated[
    str | None, typer.Argument(metavar="[FINDING|MONITOR]", help="As `govern status` lists them.")
]
RuleOption = Annotated[str | None, typer.Option(metavar="NAME", help="The finding's rule, in place of its number.")]
VersionOption = Annotated[str | None, typer.Option(help="The challenger, if not the one that is waiting.")]


def one_monitor(project: Path | None, monitor: str | None) -> "tuple[Desk, str]":
    """By its name or its model's, which may be left out where there is only one."""
    from govern.pipeline.desk import Desk, monitor_key

    opened = open_project(project)
    by_model = [name for name, each in opened.settings.monitors.items() if each.model == monitor]
    names = by_model if by_model and monitor not in opened.settings.monitors else opened.names(monitor)
    if len(names) > 1:
        raise InputError(f"Name the monitor: {', '.join(names)}.")
    return Desk.of(opened), monitor_key(opened, names[0])


def decide(desk: "Desk", key: str, by: str | None, reason: str, **given: object) -> None:
    from govern.pipeline import deciding

    say(deciding.decide(desk, key, by, reason, **given))


@app.command(rich_help_panel=PANEL)
def status(monitor: MonitorArgument = None, as_json: JsonOption = False, project: ProjectOption = None) -> None:
    """Show each model's verdict, open findings and waiting challengers."""
    from govern.cli import show
    from govern.pipeline.desk import Desk, monitor_key
    from govern.pipeline.results import monitor_json
    from govern.policy.verdicts import EXIT_STATUS, worst

    opened = open_project(project)
    keys = {name: monitor_key(opened, name) for name in opened.names(monitor)}
    with Desk.of(opened).ledger.read() as book:
        found = [monitor_json(book, key, name, windows=False) for name, key in keys.items()]
        if as_json:
            print_json({"monitors": found})
        for name, key in () if as_json else keys.items():
            show.monitor(book, key, name)
    raise typer.Exit(EXIT_STATUS[worst(each["status"] for each in found)])


@app.command(rich_help_panel=PANEL)
def approve(
    reason: Reason,
    by: By = None,
    monitor: MonitorArgument = None,
    version: VersionOption = None,
    project: ProjectOption = None,
) -> None:
    """Make the waiting challenger the champion."""
    decide(*one_monitor(project, monitor), by, reason, action="approve", version=version)


@app.command(rich_help_panel=PANEL)
def reject(
    reason: Reason,
    by: By = None,
    monitor: MonitorArgument = None,
    version: VersionOption = None,
    project: ProjectOption = None,
) -> None:
    """Turn the waiting challenger down."""
    decide(*one_monitor(project, monitor), by, reason, action="reject", version=version)


@app.command(rich_help_panel=PANEL)
def rollback(reason: Reason, by: By = None, monitor: MonitorArgument = None, project: ProjectOption = None) -> None:
    """Restore the previous champion."""
    decide(*one_monitor(project, monitor), by, reason, action="rollback")


def _findings(project: Path | None, which: str | None, rule: str | None) -> "list[tuple[Desk, str, int]]":
    """`which` is a finding's number or a monitor. With a monitor, the finding is the rule's, or the only one open."""
    from govern.pipeline.desk import Desk, monitor_key

    opened, numbered = open_project(project), bool(which and which.isdigit())
    names = {monitor_key(opened, name): name for name in opened.names(None if numbered else which)}
    with Desk.of(opened).ledger.read() as book:
        every = [each for key in names for each in book.findings(monitor=key, state="open")]
    found = [
        each
        for each in every
        if (not numbered or str(each.id) == which) and (not rule or each.title.casefold() == rule.casefold())
    ]
    if not found or (len(found) > 1 and not rule):
        listed = "; ".join(f"{each.id} ({each.title})" for each in every)
        raise InputError(f"Name an open finding by its number: {listed}." if every else "No finding is open.")
    return [(Desk.of(opened), each.monitor, each.id) for each in found]


@app.command(rich_help_panel=PANEL)
def waive(
    reason: Reason,
    until: Annotated[datetime, typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="The day on which it ends.")],
    by: By = None,
    finding: FindingArgument = None,
    rule: RuleOption = None,
    project: ProjectOption = None,
) -> None:
    """Mute a finding's alerts and repairs until a date. Its status stays what it is."""
    for desk, key, id in _findings(project, finding, rule):
        decide(desk, key, by, reason, action="waive", finding=id, until=f"{until:%Y-%m-%d}")


@app.command(rich_help_panel=PANEL)
def acknowledge(
    reason: Reason,
    by: By = None,
    finding: FindingArgument = None,
    rule: RuleOption = None,
    project: ProjectOption = None,
) -> None:
    """Say that someone is on a finding. Reminders stop; news that it has worsened does not."""
    for desk, key, id in _findings(project, finding, rule):
        decide(desk, key, by, reason, action="acknowledge", finding=id)


@app.command(rich_help_panel=PANEL)
def repair(
    reason: Reason,
    by: By = None,
    finding: FindingArgument = None,
    rule: RuleOption = None,
    action: Annotated[Literal["repair", "rethreshold", "recalibrate", "retrain"], typer.Option()] = "repair",
    project: ProjectOption = None,
) -> None:
    """Ask for a repair of a finding whose rule has no action, or whose challenger was turned down."""
    for desk, key, id in _findings(project, finding, rule):
        decide(desk, key, by, reason, action="repair", finding=id, remedy=action)


@app.command(rich_help_panel=PANEL)
def ui(port: Annotated[int, typer.Option(help="On 127.0.0.1.")] = 5000, project: ProjectOption = None) -> None:
    """Open MLflow with the review plugin on this project's store, on loopback."""
    from govern.pipeline.desk import Desk
    from govern.server.launch import local_ui

    opened = open_project(project)
    if (registry := Desk.of(opened).registry).remote:
        say(f"This project uses the MLflow server at {registry.base_url}. Open that.")
        return
    say("Starting MLflow...")
    with suppress(KeyboardInterrupt), local_ui(opened, port) as (url, process):
        say(f"Open {url}/govern/ to review, or {url}/#/models for MLflow itself. Ctrl+C stops it.")
        process.wait()
