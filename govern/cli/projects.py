"""Commands that start and check projects."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from govern.cli.common import ProjectOption, app, complain, folder, open_project, say, working
from govern.errors import InputError, ServiceError

PANEL = "Start"


@app.command(rich_help_panel=PANEL)
def demo(
    directory: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to build it.")] = Path("govern-demo"),
) -> None:
    """Build an example project on simulated data, and run the whole loop on it through Prefect."""
    from govern.cli import show
    from govern.demo.story import INTRODUCTION, MODEL, SCENES, stage

    show.indented(INTRODUCTION, 0)
    with stage(directory.absolute()) as story:
        for scene in SCENES:
            with working() as progress:
                result = story.play(scene, progress)
            say()
            show.heading(f"{scene.as_of:%B %Y}. {scene.text}")
            with story.services.ledger.read() as session:
                show.model(session, result.states[MODEL])
            show.alerts(result.delivery.alerts, "It would send these alerts (the demo sends none):")
            if scene.approves:
                show.heading(f"The demo approves version {story.approve(scene)} itself. It scores from now on.")
    there = f"--project {shlex.quote(str(directory))}"
    say(f"\nThe second repair waits for you. Look at it, then decide:\n  govern ui {there}")
    say(f'  govern approve {there} --by YOUR-NAME --reason "why"')


@app.command(rich_help_panel=PANEL)
def init(
    directory: Annotated[Path | None, typer.Argument(metavar="[DIR]", show_default=False)] = None,
    scores_only: Annotated[
        bool,
        typer.Option("--scores-only", help="Register each monitor's model that MLflow lacks as a scores-only one."),
    ] = False,
    project: ProjectOption = None,
) -> None:
    """Write a commented starter project. No file is overwritten."""
    from govern.config.starters import write_project

    target = directory or folder(project)
    if not (scores_only and (target / "govern.yaml").exists()):
        say("\n".join(f"wrote {path}" for path in write_project(target)))
        say(
            "\nNext: try `govern backtest` on the simulated sample, "
            f"then point {target / 'govern.yaml'} at your own log."
        )
    if scores_only:
        from govern.governance.recorder import Services
        from govern.pipeline.model_store import register_scores_only

        opened = open_project(target)
        for monitor in opened.settings.monitors.values():
            made = register_scores_only(Services.of(opened).registry, monitor.model, monitor)
            say(
                f"Registered '{monitor.model}' as a scores-only champion."
                if made
                else f"MLflow has '{monitor.model}' already."
            )


@app.command(rich_help_panel=PANEL)
def check(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="Policies or suites to check alone.")
    ] = None,
    send: Annotated[bool, typer.Option("--send", help="Also send a test message to each channel.")] = False,
    project: ProjectOption = None,
) -> None:
    """Report every mistake in the project, or in the files, and show how each log is read."""
    from govern.pipeline.check import check_file, check_project

    with working():
        checked = [check_file(file if file.exists() else folder(project) / file) for file in files or []]
        if not files:
            checked = [check_project(folder(project))]
    problems = [problem for each in checked for problem in each.problems]
    complain("\n".join(problems))
    for each in checked:
        for log in each.logs:
            from govern.cli import show

            say(log.heading)
            show.indented(show.table(*log.schema, header=["Column", "Logged as", "Read as", "By"]))
            for fact in log.facts:
                show.indented(fact)
        for note in each.notes:
            say(note)
    say("1 problem found." if len(problems) == 1 else f"{len(problems) or 'No'} problems found.")
    failed = _try_channels(project) if send else False
    raise typer.Exit(InputError.exit_status if problems else ServiceError.exit_status if failed else 0)


def _try_channels(project: Path | None) -> bool:
    from govern.pipeline.notify import try_channels

    opened = open_project(project)
    opened.require_environment(("channels",))
    delivery = try_channels(opened)
    complain("\n".join(delivery.errors))
    say(f"Sent a test message to: {', '.join(delivery.sent) or 'nobody'}.")
    return bool(delivery.errors)


@app.command(rich_help_panel=PANEL)
def test(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="Default: all in policies/tests/.")
    ] = None,
    project: ProjectOption = None,
) -> None:
    """Run policy test cases: given these counts, expect this verdict. Exits with 1 if any fails."""
    from govern.policy.policy_tests import run_cases

    if not (files := files or sorted((folder(project) / "policies" / "tests").glob("*.y*ml"))):
        raise InputError(f"There are no test cases in {folder(project) / 'policies' / 'tests'}.")
    outcomes = [outcome for file in files for outcome in run_cases(file if file.exists() else folder(project) / file)]
    for outcome in outcomes:
        say("\n    ".join([f"{'FAIL' if outcome.failures else 'ok  '} {outcome.name}", *outcome.failures]))
    failed = sum(bool(outcome.failures) for outcome in outcomes)
    say(f"{len(outcomes) - failed} of {len(outcomes)} cases gave the expected verdict.")
    raise typer.Exit(1 if failed else 0)
