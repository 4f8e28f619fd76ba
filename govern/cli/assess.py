"""`govern assess`: measure one file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from govern.cli.common import JsonOption, app, print_json, say, working
from govern.errors import InputError

if TYPE_CHECKING:
    from govern.assessment import Assessment

BY_GROUP = {
    "rows": "rows",
    "prevalence": "event rate",
    "recall": "recall",
    "precision": "precision",
    "roc_auc": "AUC",
    "observed_to_expected": "obs./exp.",
}


def column(text: str) -> Any:
    return typer.Option(metavar="COL", help=text, show_default=False)


def _pairs(given: list[str], option: str, form: str) -> dict[str, str]:
    pairs = [each.partition("=") for each in given]
    if not all(name and value for name, _, value in pairs) or len({name for name, _, _ in pairs}) < len(pairs):
        raise InputError(f"Give each {option} as {form}, with no name twice.")
    return {name: value for name, _, value in pairs}


def _subgroup(text: str) -> list[Any]:
    parts = [part.partition("=") for part in text.split("+")]
    return [{name: edges.split(",")} if edges else name for name, _, edges in parts]


@app.command(rich_help_panel="Monitor")
def assess(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Scored rows: a file, folder or glob.")],
    score: Annotated[list[str], column("The score. For many classes, CLASS=COL for each.")],
    outcome: Annotated[str | None, column("What happened.")] = None,
    positive: Annotated[
        str | None, typer.Option(metavar="V", help="The event's label, unless it is 1 or true.")
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(metavar="T", help="Flag scores of this and over. Default: from costs and capacity, else 0.5."),
    ] = None,
    by: Annotated[
        list[str] | None, column("Subgroups: region, bands as age=30,45,60, an intersection as region+sex.")
    ] = None,
    time: Annotated[str | None, column("When each row was scored.")] = None,
    window: Annotated[str | None, typer.Option(metavar="W", help="day, week, month or quarter.")] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="FILE", help="Scored rows from validation, for drift and estimates.")
    ] = None,
    feature: Annotated[
        list[str] | None, column("Watch this for drift. Default: the columns that both files have.")
    ] = None,
    score_kind: Annotated[str | None, typer.Option(metavar="KIND", help="probability, percent or rank.")] = None,
    weight: Annotated[str | None, column("Sample weights.")] = None,
    decision: Annotated[str | None, column("The decision that was really taken.")] = None,
    entity: Annotated[str | None, column("Whom a row is about, where some have many rows.")] = None,
    cost: Annotated[list[str] | None, typer.Option(metavar="CELL=SUM", help="Such as false_negative=120.")] = None,
    capacity: Annotated[
        str | None, typer.Option(metavar="SHARE", help="The share of rows that can be acted on.")
    ] = None,
    drift_test: Annotated[list[str] | None, typer.Option(metavar="NAME", help="An Evidently test, beside PSI.")] = None,
    date_order: Annotated[str | None, typer.Option(metavar="ORDER", help="'day first' or 'month first'.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="OUT", help="Write a report.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure one file, with no project and no servers."""
    from govern import assessment

    with working() as progress:
        progress("measuring", 0, 1)
        found = assessment.assess(
            file,
            score[0] if len(score) == 1 else _pairs(score, "--score", "CLASS=COL"),
            outcome,
            positive=positive,
            threshold=threshold,
            by=list(map(_subgroup, by or ())),
            time=time,
            window=window,
            reference=reference,
            features=feature,
            score_kind=score_kind,
            weight=weight,
            decision=decision,
            entity=entity,
            costs=_pairs(cost, "--cost", "CELL=SUM") if cost else None,
            capacity=capacity,
            drift_tests=drift_test,
            date_order=date_order,
        )
        if html:
            try:
                html.write_text(found.to_html(), encoding="utf-8")
            except OSError as error:
                raise InputError(f"{html}: {error.strerror}.") from None
    if as_json:
        print_json(found.to_dict())
    else:
        _summary(found)
        say(
            f"\n{len(found.measurements):,} figures in all. "
            f"{f'The report is {html}.' if html else 'Use --json for them, or --html for a report.'}"
        )


def _summary(found: "Assessment") -> None:
    from govern.cli.show import heading, indented, table
    from govern.data.subgroups import describe
    from govern.report.window import shown

    views = found.views(smallest=0)
    view = next(
        (each for each in reversed(views) if each.get("prevalence") and each.evidence[()].samples[0].known.n), views[-1]
    )
    names = [
        name for name in BY_GROUP if any(each and each.value is not None for each in (one.get(name) for one in views))
    ]
    header = [BY_GROUP[name] for name in names]
    if len(views) > 1:
        heading("By window")
        indented(
            table(
                *((each.name, *(shown(each.get(name)) for name in names)) for each in views[-24:]), header=["", *header]
            )
        )
    at = (
        f", flagged at {found.threshold:.4g} and over" if found.threshold is not None and not found.task.classes else ""
    )
    heading(f"{view.name[0].upper()}{view.name[1:]}{at}, with 95% intervals")
    cells = [
        (name, shown(each).split(" ")[0])
        for name in ("tp", "fp", "fn", "tn")
        if (each := view.get(name)) and each.value is not None
    ]
    indented(
        table(
            *([("decisions", ", ".join(f"{name} {count}" for name, count in cells))] if cells else []),
            *((title, value) for title, value, _ in view.key_figures),
        )
    )
    if groups := list(view.evidence)[1:41]:
        heading("By subgroup")
        indented(
            table(
                *((describe(key), *(shown(view.get(name, key)) for name in names)) for key in groups),
                header=["", *header],
            )
        )
    if drift := sorted(views[-1].figures["psi"][()].values(), key=lambda each: -(each.value or 0))[:5]:
        heading("Most drift (PSI)")
        indented(table(*((str(each.feature), shown(each)) for each in drift)))
    if estimates := views[-1].estimates:
        heading("Estimated without outcomes")
        indented(table(*estimates, header=["", "if only the inputs shifted", "if only the event rate shifted"]))
