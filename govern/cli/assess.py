"""`govern assess`: measure one file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from govern.cli.common import JsonOption, app, print_json, say, working
from govern.errors import InputError

if TYPE_CHECKING:
    from govern.assessment import Assessment
    from govern.report.window import WindowView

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


def reading(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False, rich_help_panel="Reading")


def _pairs(given: list[str], option: str, form: str) -> dict[str, str]:
    pairs = {}
    for text in given:
        name, _, value = text.partition("=")
        if not name or not value or name in pairs:
            raise InputError(f"Give each {option} as {form}, with no name twice.")
        pairs[name] = value
    return pairs


def _subgroup(text: str) -> list[Any]:
    cuts: list[Any] = []
    for part in text.split("+"):
        name, _, edges = part.partition("=")
        cuts.append({name: edges.split(",")} if edges else name)
    return cuts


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
    window: Annotated[str | None, typer.Option(metavar="W", help="hour, day, week, month or quarter.")] = None,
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
    id: Annotated[str | None, column("Unique for each prediction. Copies of a row then count once.")] = None,
    where: Annotated[str | None, reading("SQL", "Only these rows, such as \"country = 'PT'\".")] = None,
    types: Annotated[list[str] | None, reading("COL=TYPE", "number, category, text or boolean.")] = None,
    negative: Annotated[list[str] | None, reading("V", "An outcome that is not the event.")] = None,
    missing: Annotated[list[str] | None, reading("V", "An outcome that means 'not known'.")] = None,
    flagged: Annotated[list[str] | None, reading("V", "A decision that means 'flagged'.")] = None,
    bad_rows: Annotated[str | None, reading("SHARE", "How many bad rows may be set aside. Default: 0.5%.")] = None,
    repeated_ids: Annotated[str | None, reading("HOW", "'last' keeps the last scoring of an id.")] = None,
    header: Annotated[str | None, reading("A,B,C", "The columns of a file that has no header.")] = None,
    decimal: Annotated[str | None, reading("MARK", "point or comma.")] = None,
    date_order: Annotated[str | None, reading("ORDER", "'day first', 'month first' or 'year first'.")] = None,
    time_format: Annotated[list[str] | None, reading("FORMAT", "Such as %d/%m/%Y, or a unit.")] = None,
    timezone: Annotated[str | None, reading("ZONE", "Where windows begin and end. Default: UTC.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="OUT", help="Write a report.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure one file, with no project and no servers."""
    from govern import assessment

    with working() as progress:
        progress("measuring", 0, 1)
        assessed = assessment.assess(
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
            id=id,
            where=where,
            types=_pairs(types, "--types", "COL=TYPE") if types else None,
            negative=negative,
            missing=missing,
            flagged=flagged,
            bad_rows=bad_rows,
            repeated_ids=repeated_ids,
            header=header and header.split(","),
            decimal=decimal,
            date_order=date_order,
            time_format=time_format,
            timezone=timezone,
        )
        if html:
            try:
                html.write_text(assessed.to_html(), encoding="utf-8")
            except OSError as error:
                raise InputError(f"{html}: {error.strerror}.") from None
    if as_json:
        print_json(assessed.to_dict())
    else:
        _summary(assessed)
        next_step = f"The report is {html}." if html else "Use --json for them, or --html for a report."
        say(f"\n{len(assessed.measurements):,} figures in all. {next_step}")


def _latest_with_outcomes(views: list["WindowView"]) -> "WindowView":
    """Or the latest of all, if none has outcomes."""
    for view in reversed(views):
        if view.get("prevalence") and view.evidence[()].samples[0].known.n:
            return view
    return views[-1]


def _has_value(view: "WindowView", metric: str) -> bool:
    figure = view.get(metric)
    return figure is not None and figure.value is not None


def _key_lines(view: "WindowView") -> list[tuple[str, str]]:
    from govern.report.window import shown

    cells = []
    for name in ("tp", "fp", "fn", "tn"):
        if _has_value(view, name):
            count = shown(view.get(name)).split(" ")[0]
            cells.append(f"{name} {count}")
    lines = []
    if cells:
        lines.append(("decisions", ", ".join(cells)))
    for title, value, _ in view.key_figures:
        lines.append((title, value))
    return lines


def _summary(assessed: "Assessment") -> None:
    from govern.cli.show import heading, indented, table
    from govern.data.subgroups import GroupKey, describe
    from govern.report.window import shown

    views = assessed.views(smallest=0)
    metrics = [name for name in BY_GROUP if any(_has_value(view, name) for view in views)]
    header = ["", *(BY_GROUP[name] for name in metrics)]

    def line(title: str, view: "WindowView", key: GroupKey = ()) -> tuple[str, ...]:
        return (title, *(shown(view.get(name, key)) for name in metrics))

    if len(views) > 1:
        heading("By window")
        lines = [line(view.name, view) for view in views[-24:]]
        indented(table(*lines, header=header))

    main = _latest_with_outcomes(views)
    title = main.name[0].upper() + main.name[1:]
    if assessed.threshold is not None and not assessed.task.classes:
        title += f", flagged at {assessed.threshold:.4g} and over"
    heading(f"{title}, with 95% intervals")
    indented(table(*_key_lines(main)))

    if groups := list(main.evidence)[1:41]:
        heading("By subgroup")
        lines = [line(describe(key), main, key) for key in groups]
        indented(table(*lines, header=header))

    latest = views[-1]
    drift = sorted(latest.figures["psi"][()].values(), key=lambda figure: -(figure.value or 0))
    if drift:
        heading("Most drift (PSI)")
        lines = [(str(figure.feature), shown(figure)) for figure in drift[:5]]
        indented(table(*lines))

    if estimates := latest.estimates:
        heading("Estimated without outcomes")
        indented(table(*estimates, header=["", "if only the inputs shifted", "if only the event rate shifted"]))
