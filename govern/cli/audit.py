"""Commands for the auditor."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from govern.cli.common import JsonOption, MonitorArgument, ProjectOption, app, open_project, print_json, say, working
from govern.cli.review import By, Reason, decide, one_monitor
from govern.errors import InputError

audit = typer.Typer(help="Verify the ledger, or export a pack for an auditor.", no_args_is_help=True)
app.add_typer(audit, name="audit", rich_help_panel="Review")


@audit.command()
def verify(as_json: JsonOption = False, project: ProjectOption = None) -> None:
    """Check the ledger's hash chain against the head kept in MLflow. Exits with 1 if any event was changed or lost."""
    from govern.pipeline import audit as checks
    from govern.pipeline.desk import Desk

    opened = open_project(project)
    found = checks.verify(Desk.of(opened), (monitor.model for monitor in opened.settings.monitors.values()))
    if as_json:
        print_json({"events": found.events, "problems": found.problems})
    else:
        say("\n".join(found.problems) or f"The ledger is intact: {found.events:,} events, which agree with MLflow.")
    raise typer.Exit(1 if found.problems else 0)


@audit.command()
def export(
    monitor: MonitorArgument = None,
    start: Annotated[
        datetime | None, typer.Option("--from", formats=["%Y-%m-%d"], metavar="DATE", help="The period's first day.")
    ] = None,
    end: Annotated[
        datetime | None, typer.Option("--to", formats=["%Y-%m-%d"], metavar="DATE", help="Its last day.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")] = Path("audit-pack"),
    project: ProjectOption = None,
) -> None:
    """Write a model card, the monitoring plan, results, findings, waivers, approvals and the timeline of champions."""
    from govern.pipeline import audit as checks
    from govern.report.audit_pack import Period, write_pack

    desk, key = one_monitor(project, monitor)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not an empty folder. Choose another with --out.")
    if start and end and end < start:
        raise InputError("--to is before --from.")
    with working(), desk.ledger.read() as book:
        if not (state := book.monitor(key)) or not state.policy:
            raise InputError("This monitor has not been run yet, so there is nothing to export.")
        problems = checks.verify(desk, [state.model]).problems
        write_pack(
            book, state, Period(start or datetime.min, end + timedelta(days=1) if end else datetime.max), problems, out
        )
    say("\n".join([*problems, f"Wrote the pack. Start at {out / 'index.html'}."]))
    raise typer.Exit(1 if problems else 0)


@audit.command()
def accept(reason: Reason, by: By = None, monitor: MonitorArgument = None, project: ProjectOption = None) -> None:
    """After a restore from backup: record that the ledger lost its last events, and move the head in MLflow."""
    decide(*one_monitor(project, monitor), by, reason, action="accept")
