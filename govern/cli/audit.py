"""Commands for the auditor."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from govern.cli.common import JsonOption, ProjectOption, app, open_project, print_json, say, working
from govern.cli.decisions import By, ModelArgument, Reason, decide, one_model
from govern.errors import DamagedLedger, InputError

audit = typer.Typer(help="Verify the ledger, or export a pack for an auditor.", no_args_is_help=True)
app.add_typer(audit, name="audit", rich_help_panel="Review")


@audit.command()
def verify(as_json: JsonOption = False, project: ProjectOption = None) -> None:
    """Check all that the ledger holds against its hash chain, and that against MLflow. Exits with 1 if any differs."""
    from govern.governance import audit as checks
    from govern.governance.recorder import Services

    opened = open_project(project)
    result = checks.verify(Services.of(opened), (monitor.model for monitor in opened.settings.monitors.values()))
    if as_json:
        print_json({"events": result.events, "problems": result.problems})
    else:
        say("\n".join(result.problems) or f"The ledger is intact: {result.events:,} events, which agree with MLflow.")
    raise typer.Exit(1 if result.problems else 0)


@audit.command()
def export(
    model: ModelArgument = None,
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
    from govern import api
    from govern.governance import audit as checks
    from govern.report.audit_pack import Period, write_pack

    services, name = one_model(project, model)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not an empty folder. Choose another with --out.")
    if start and end and end < start:
        raise InputError("--to is before --from.")
    problems = checks.verify(services, [name]).problems
    period = Period(start or datetime.min, end + timedelta(days=1) if end else datetime.max)
    try:
        with working(), services.ledger.read() as session:
            state = api.model_status(open_project(project), services, name)
            if not state.champion and not problems:
                raise InputError("This model has not been run yet, so there is nothing to export.")
            write_pack(session, state, period, problems, out)
    except DamagedLedger:
        say("\n".join([*problems, "Too much is missing from the ledger to write a whole pack."]))
        raise typer.Exit(1) from None
    say("\n".join([*problems, f"Wrote the pack. Start at {out / 'index.html'}."]))
    raise typer.Exit(1 if problems else 0)


@audit.command()
def accept(reason: Reason, by: By = None, model: ModelArgument = None, project: ProjectOption = None) -> None:
    """After a restore from backup: record that the ledger lost its last events, and move the head in MLflow."""
    decide(*one_model(project, model), by, reason, action="accept")
