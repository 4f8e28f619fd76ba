"""What the commands share: the app, their options, and ways to print."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rich.console import Console

    from govern.config.project import Project

app = typer.Typer(
    help="Watch classifiers in production, judge them against a written policy, repair them, and keep the record.",
    epilog="Exit status: 0 pass or watch, 1 breach, 2 bad configuration or input, 3 a service failed, 4 unknown.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_default = {"project": Path()}

ProjectOption = Annotated[
    Path | None, typer.Option("--project", metavar="DIR", help="The project folder, if not the current one.")
]
MonitorArgument = Annotated[
    str | None, typer.Argument(metavar="[MONITOR]", help="A monitor's name.", show_default=False)
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
AsOfOption = Annotated[
    datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="Act as if it were the start of this day.")
]


@app.callback()
def everywhere(project: ProjectOption = None) -> None:
    _default["project"] = project or Path()


def folder(given: Path | None) -> Path:
    return given or _default["project"]


def open_project(given: Path | None) -> "Project":
    from govern.config.project import load_project

    return load_project(folder(given))


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(
        stderr=stderr, markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 120
    )


def printable(text: str) -> str:
    """Without the control characters by which a value could drive the terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def complain(text: str) -> None:
    for line in printable(text).splitlines():
        print(f"error: {line}", file=sys.stderr)


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False))


@contextmanager
def working() -> Iterator[Callable[[str, int, int], None]]:
    """A progress bar on a terminal. Whatever a library or a trainer prints meanwhile goes to standard error."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    errors = console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with (
        redirect_stdout(sys.stderr),
        Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar,
    ):
        line = bar.add_task("starting", total=None)
        yield lambda doing, done, total: bar.update(line, description=printable(doing), completed=done, total=total)
