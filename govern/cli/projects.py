"""Commands that start and check projects."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from govern.cli.common import ProjectOption, app, folder, say, working

PANEL = "Start"


@app.command(rich_help_panel=PANEL)
def demo(
    directory: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to build it.")] = Path("govern-demo"),
) -> None:
    """Build an example project on simulated data, and run the whole loop on it through Prefect."""
    from govern.cli import show
    from govern.demo.story import INTRODUCTION, MONITOR, SCENES, stage
    from govern.pipeline.desk import monitor_key

    show.indented(INTRODUCTION, 0)
    with stage(directory.absolute()) as story:
        for scene in SCENES:
            with working() as progress:
                found = story.play(scene, progress)
            say()
            show.heading(f"{scene.as_of:%B %Y}. {scene.text}")
            with story.desk.ledger.read() as book:
                show.monitor(book, monitor_key(story.project, MONITOR), MONITOR)
            show.news(found.delivery.news, "It would send these alerts (the demo sends none):")
            if scene.approves:
                show.heading(f"The demo approves version {story.approve(scene)} itself. It scores from now on.")
    there = f"--project {shlex.quote(str(directory))}"
    say(f"\nThe second repair waits for you. Look at it, then decide:\n  govern ui {there}")
    say(f'  govern approve {there} --by YOUR-NAME --reason "why"')


@app.command(rich_help_panel=PANEL)
def init(
    directory: Annotated[Path | None, typer.Argument(metavar="[DIR]", show_default=False)] = None,
    project: ProjectOption = None,
) -> None:
    """Write a commented starter project. No file is overwritten."""
    from govern.config.starters import write_project

    target = directory or folder(project)
    for path in write_project(target):
        say(f"wrote {path}")
    say(f"\nNext: describe your scoring log in {target / 'govern.yaml'}, then run `govern check` and `govern run`.")
