"""Commands for reviewing and deciding."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from govern.cli.common import JsonOption, MonitorArgument, ProjectOption, app, open_project, print_json, say
from govern.errors import InputError

if TYPE_CHECKING:
    from govern.pipeline.decisions import Decision

PANEL = "Review"
By = Annotated[str, typer.Option("--by", "--as", metavar="NAME", help="Who decides. It is recorded as self-declared.")]
Reason = Annotated[str, typer.Option(help="Why. It goes on the record.", show_default=False)]
FindingArgument = Annotated[
    str | None, typer.Argument(metavar="[FINDING|MONITOR]", help="As `govern status` lists them.")
]
RuleOption = Annotated[str | None, typer.Option(metavar="NAME", help="The finding's rule, in place of its number.")]
VersionOption = Annotated[str | None, typer.Option(help="The challenger, if not the one that is waiting.")]


def _decision(project: Path | None, monitor: str | None, by: str, reason: str) -> "Decision":
    from govern.pipeline.decisions import Actor, Decision
    from govern.pipeline.desk import Desk, monitor_key

    opened = open_project(project)
    by_model = [name for name, each in opened.settings.monitors.items() if each.model == monitor]
    names = by_model if by_model and monitor not in opened.settings.monitors else opened.names(monitor)
    if len(names) > 1:
        raise InputError(f"Name the monitor: {', '.join(names)}.")
    return Decision(Desk.of(opened), monitor_key(opened, names[0]), Actor(by), reason)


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
    by: By,
    reason: Reason,
    monitor: MonitorArgument = None,
    version: VersionOption = None,
    project: ProjectOption = None,
) -> None:
    """Make the waiting challenger the champion."""
    say(f"Version {_decision(project, monitor, by, reason).approve(version)} is now the champion.")


@app.command(rich_help_panel=PANEL)
def reject(
    by: By,
    reason: Reason,
    monitor: MonitorArgument = None,
    version: VersionOption = None,
    project: ProjectOption = None,
) -> None:
    """Turn the waiting challenger down."""
    say(f"Version {_decision(project, monitor, by, reason).reject(version)} is rejected. The champion is unchanged.")


@app.command(rich_help_panel=PANEL)
def rollback(by: By, reason: Reason, monitor: MonitorArgument = None, project: ProjectOption = None) -> None:
    """Restore the previous champion."""
    say(f"Version {_decision(project, monitor, by, reason).rollback()} is the champion again.")


def _findings(
    project: Path | None, which: str | None, rule: str | None, by: str, reason: str
) -> "list[tuple[Decision, int]]":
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
    return [(_decision(project, names[each.monitor], by, reason), each.id) for each in found]


@app.command(rich_help_panel=PANEL)
def waive(
    by: By,
    reason: Reason,
    until: Annotated[datetime, typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="The day on which it ends.")],
    finding: FindingArgument = None,
    rule: RuleOption = None,
    project: ProjectOption = None,
) -> None:
    """Mute a finding's alerts and repairs until a date. Its status stays what it is."""
    for decision, id in _findings(project, finding, rule, by, reason):
        decision.waive(id, until.date())
        say(f"Finding {id} is waived until {until:%Y-%m-%d}.")


@app.command(rich_help_panel=PANEL)
def acknowledge(
    by: By, reason: Reason, finding: FindingArgument = None, rule: RuleOption = None, project: ProjectOption = None
) -> None:
    """Say that someone is on a finding. Reminders stop; news that it has worsened does not."""
    for decision, id in _findings(project, finding, rule, by, reason):
        decision.acknowledge(id)
        say(f"Finding {id} is acknowledged.")


@app.command(rich_help_panel=PANEL)
def repair(
    by: By,
    reason: Reason,
    finding: FindingArgument = None,
    rule: RuleOption = None,
    action: Annotated[Literal["repair", "rethreshold", "recalibrate", "retrain"], typer.Option()] = "repair",
    project: ProjectOption = None,
) -> None:
    """Ask for a repair of a finding whose rule has no action, or whose challenger was turned down."""
    for decision, id in _findings(project, finding, rule, by, reason):
        decision.ask_for_repair(id, action)
        say(f"The next `govern run` builds a repair for finding {id}.")


@app.command(rich_help_panel=PANEL)
def ui(port: Annotated[int, typer.Option(help="On 127.0.0.1.")] = 5000, project: ProjectOption = None) -> None:
    """Open MLflow on this project's store, on loopback."""
    from govern.pipeline.desk import Desk
    from govern.server.launch import local_ui

    opened = open_project(project)
    if (registry := Desk.of(opened).registry).remote:
        say(f"This project uses the MLflow server at {registry.base_url}. Open that.")
        return
    say("Starting MLflow...")
    with suppress(KeyboardInterrupt), local_ui(opened, port) as (url, process):
        say(f"Open {url}/#/models (Ctrl+C stops it).")
        process.wait()
