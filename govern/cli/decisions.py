"""Commands by which people decide."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from govern.cli.common import ProjectOption, app, open_project, say
from govern.errors import InputError, suggest

if TYPE_CHECKING:
    from govern.governance.recorder import Services

PANEL = "Decide"
DAY = ["%Y-%m-%d"]
By = Annotated[
    str | None, typer.Option("--by", "--as", metavar="NAME", help="Who decides, where MLflow has no authentication.")
]
Reason = Annotated[str, typer.Option(help="Why. It goes on the record.", show_default=False)]
ModelArgument = Annotated[
    str | None, typer.Argument(metavar="[MODEL|MONITOR]", help="Needed where there are several.", show_default=False)
]
FindingArgument = Annotated[
    str | None, typer.Argument(metavar="[FINDING|MONITOR]", help="As `govern status` lists them.")
]
RuleOption = Annotated[str | None, typer.Option(metavar="NAME", help="The finding's rule, in place of its number.")]
VersionOption = Annotated[str | None, typer.Option(help="The challenger, if not the one that is waiting.")]


def _known(project: Path | None) -> "tuple[Services, list[tuple[str, str]]]":
    """The model and name of each of the project's monitors, with those that have left govern.yaml."""
    from govern.governance.recorder import Services
    from govern.pipeline.ownership import former_monitors

    opened = open_project(project)
    services = Services.of(opened)
    present = [(monitor.model, name) for name, monitor in opened.settings.monitors.items()]
    return services, present + former_monitors(opened, services)


def _named(monitors: list[tuple[str, str]], name: str | None) -> list[tuple[str, str]]:
    """By `MODEL/MONITOR`, a monitor's name or a model's."""
    if name is None:
        return monitors
    for matching in (
        [each for each in monitors if "/".join(each) == name],
        [each for each in monitors if each[1] == name][:1],
        [each for each in monitors if each[0] == name],
    ):
        if matching:
            return matching
    choices = [*(each[1] for each in monitors), *(each[0] for each in monitors)]
    raise InputError(f"govern.yaml: no monitor or model is named '{name}'. {suggest(name, choices)}")


def one_model(project: Path | None, name: str | None) -> "tuple[Services, str]":
    """By its name or a monitor's, which may be left out where there is only one."""
    services, monitors = _known(project)
    if name is None:
        monitors = monitors[: len(open_project(project).settings.monitors)]
    models = list(dict.fromkeys(model for model, _ in _named(monitors, name)))
    if len(models) > 1:
        raise InputError(f"Name the model: {', '.join(models)}.")
    return services, models[0]


def _one_monitor(project: Path | None, name: str | None) -> "tuple[Services, str]":
    services, monitors = _known(project)
    if name and "/" in name and name not in [each[1] for each in monitors]:
        return services, name  # it may be one that another checkout of the project ran
    named = _named(monitors, name)
    if len(named) > 1:
        raise InputError(f"Name the monitor: {', '.join(each[1] for each in named)}.")
    return services, "/".join(named[0])


def decide(services: "Services", key: str, by: str | None, reason: str, **given: object) -> None:
    from govern import api

    say(api.decide(services, key, by, reason, **given))


def _decide_findings(
    project: Path | None, which: str | None, rule: str | None, by: str | None, reason: str, **given: object
) -> None:
    """`which` is a finding's number or a monitor. With a monitor, the finding is the rule's, or the only one open."""
    services, monitors = _known(project)
    number = int(which) if which and which.isascii() and which.isdigit() else None
    monitors = _named(monitors, which if number is None else None)
    candidates = []
    for model in dict.fromkeys(model for model, _ in monitors):
        for finding in services.record(model).findings.values():
            own = number is not None or not finding.monitor or (model, finding.monitor) in monitors
            if own and (finding.is_open or finding.id == number):
                candidates.append((model, finding))
    chosen = [
        (model, finding)
        for model, finding in candidates
        if number in (None, finding.id)
        and (not rule or finding.title.casefold() == rule.casefold())
        and (number is not None or given["action"] != "accept-edit" or finding.kind == "edit")
    ]
    if not chosen or (len(chosen) > 1 and not rule):
        listed = "; ".join(f"{finding.id} ({finding.title})" for _, finding in candidates)
        raise InputError(f"Name an open finding by its number: {listed}." if candidates else "No finding is open.")
    for model, finding in chosen:
        decide(services, model, by, reason, finding=finding.id, **given)


@app.command(rich_help_panel=PANEL)
def approve(
    reason: Reason,
    by: By = None,
    model: ModelArgument = None,
    version: VersionOption = None,
    project: ProjectOption = None,
) -> None:
    """Make the waiting challenger the champion."""
    decide(*one_model(project, model), by, reason, action="approve", version=version)


@app.command(rich_help_panel=PANEL)
def reject(
    reason: Reason,
    by: By = None,
    model: ModelArgument = None,
    version: VersionOption = None,
    project: ProjectOption = None,
) -> None:
    """Turn the waiting challenger down."""
    decide(*one_model(project, model), by, reason, action="reject", version=version)


@app.command(rich_help_panel=PANEL)
def rollback(
    reason: Reason,
    by: By = None,
    model: ModelArgument = None,
    to: Annotated[
        str | None, typer.Option(metavar="VERSION", help="The earlier champion. With this, a repeat goes no further.")
    ] = None,
    project: ProjectOption = None,
) -> None:
    """Restore the previous champion, or a champion alias that was deleted. A waiting repair is then withdrawn."""
    decide(*one_model(project, model), by, reason, action="rollback", to=to)


@app.command(rich_help_panel=PANEL)
def waive(
    reason: Reason,
    until: Annotated[datetime, typer.Option(formats=DAY, metavar="DATE", help="The day on which it ends.")],
    by: By = None,
    finding: FindingArgument = None,
    rule: RuleOption = None,
    project: ProjectOption = None,
) -> None:
    """Mute a finding's alerts and repairs until a date. Its status stays what it is."""
    _decide_findings(project, finding, rule, by, reason, action="waive", until=until.date())


@app.command(rich_help_panel=PANEL)
def unwaive(
    reason: Reason,
    by: By = None,
    finding: FindingArgument = None,
    rule: RuleOption = None,
    project: ProjectOption = None,
) -> None:
    """End a waiver early."""
    _decide_findings(project, finding, rule, by, reason, action="unwaive")


@app.command(rich_help_panel=PANEL)
def acknowledge(
    reason: Reason,
    by: By = None,
    finding: FindingArgument = None,
    rule: RuleOption = None,
    project: ProjectOption = None,
) -> None:
    """Say that someone is on a finding. Reminders stop; news that it has worsened does not."""
    _decide_findings(project, finding, rule, by, reason, action="acknowledge")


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
    _decide_findings(project, finding, rule, by, reason, action="repair", remedy=action)


@app.command("accept-edit", rich_help_panel=PANEL)
def accept_edit(reason: Reason, by: By = None, finding: FindingArgument = None, project: ProjectOption = None) -> None:
    """Accept an edit of govern.yaml or of a policy that waits for an approver. The next run applies it."""
    _decide_findings(project, finding, None, by, reason, action="accept-edit")


@app.command(rich_help_panel=PANEL)
def restate(
    reason: Reason,
    since: Annotated[datetime, typer.Option("--from", formats=DAY, metavar="DATE", help="The first day to restate.")],
    until: Annotated[
        datetime | None, typer.Option("--to", formats=DAY, metavar="DATE", help="The last; else today.")
    ] = None,
    by: By = None,
    monitor: Annotated[str | None, typer.Argument(metavar="[MONITOR]", show_default=False)] = None,
    project: ProjectOption = None,
) -> None:
    """Have the next run measure and judge past windows afresh, from today's source, settings and policy."""
    last = until.date() if until else None
    decide(*_one_monitor(project, monitor), by, reason, action="restate", since=since.date(), until=last)


Subject = Annotated[str, typer.Argument(metavar="MONITOR|MODEL", help="Or MODEL/MONITOR.", show_default=False)]


def _monitor_or_model(project: Path | None, name: str) -> "tuple[Services, str]":
    services, monitors = _known(project)
    is_monitor = "/" in name or name in [each[1] for each in monitors]
    return _one_monitor(project, name) if is_monitor else (services, name)


@app.command(rich_help_panel=PANEL)
def retire(name: Subject, reason: Reason, by: By = None, project: ProjectOption = None) -> None:
    """Stop watching a monitor or a whole model, on the record. Its findings end, and its history stays."""
    decide(*_monitor_or_model(project, name), by, reason, action="retire")


@app.command(rich_help_panel=PANEL)
def reinstate(name: Subject, reason: Reason, by: By = None, project: ProjectOption = None) -> None:
    """Watch a retired monitor or model again."""
    decide(*_monitor_or_model(project, name), by, reason, action="reinstate")
