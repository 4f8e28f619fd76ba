"""Render the HTML pages. Every value is escaped unless a chart made it."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from govern.data.subgroups import describe
from govern.metrics.registry import METRICS
from govern.policy import wording
from govern.policy.verdicts import by_rule, rule_status
from govern.report import charts
from govern.report.charts import Chart, Point
from govern.report.sheet import SYMBOLS, RuleLine, Sheet
from govern.report.window import WindowView, point

GRID_WINDOWS, TREND_WINDOWS, MOST_TRENDS = 14, 60, 12
NOTHING: Point = (None, None, None)


@cache
def environment() -> Environment:
    found = Environment(
        loader=PackageLoader("govern.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.globals.update(SYMBOLS=SYMBOLS, METRICS=METRICS, wording=wording, describe=describe)
    found.filters.update(day=lambda moment: str(moment or "")[:10], count=lambda value: f"{value:,.0f}")
    return found


def render(template: str, **values: Any) -> str:
    return environment().get_template(template).render(**values)


def grid(sheet: Sheet) -> list[tuple[str, list[str]]]:
    """Each rule's status in the latest windows."""
    judged = [by_rule(each.verdicts) for each in sheet.windows[-GRID_WINDOWS:]]
    return [
        (line.rule.name, [rule_status(each.get(line.rule.name, [])) for each in judged])
        for line in sheet.rules
        if line.rule.metric != "staleness"
    ]


def _rule_trend(sheet: Sheet, line: RuleLine) -> Iterator[Chart]:
    windows, rule = sheet.windows[-TREND_WINDOWS:], line.rule
    for worst in line.verdicts[:1]:
        verdicts = [
            next((v for v in each.verdicts if v.subject == worst.subject and v.judged), None) for each in windows
        ]
        if any(verdicts):
            points = [(v.value, v.low, v.high) if v else NOTHING for v in verdicts]
            breaches = [at for at, verdict in enumerate(verdicts) if verdict and verdict.status == "breach"]
            subject = wording.subject_text(rule, worst) + ", the worst now" * (len(line.verdicts) > 1)
            what = {"value": "", "gap": "The gap in ", "ratio": "The ratio in "}.get(
                rule.limit.kind, "The change in "
            ) + subject
            caption = f"{what[0].upper()}{what[1:]}, as judged in each {sheet.period}."
            names, limits = [each.window.name for each in windows], (rule.limit.low, rule.limit.high)
            yield charts.trend(
                rule.name, caption, names, {"with 95% interval": points}, limits, wording.in_percent(rule), breaches
            )


def _headline(sheet: Sheet, name: str) -> list[Point]:
    return [tuple(each.measured.headline.get(name, NOTHING)) for each in sheet.windows[-TREND_WINDOWS:]]


def _prevalence(sheet: Sheet) -> Iterator[Chart]:
    names = [each.window.name for each in sheet.windows[-TREND_WINDOWS:]]
    for name in sheet.task.classes[:6] or [""]:
        about = f"/{name}" * bool(name)
        series = {
            "observed": _headline(sheet, f"prevalence{about}"),
            "estimated": _headline(sheet, f"estimated_prevalence{about}"),
        }
        if series := {
            label: points for label, points in series.items() if any(value is not None for value, _, _ in points)
        }:
            pairs = zip(
                _headline(sheet, f"prevalence{about}"), _headline(sheet, f"prevalence_shift{about}"), strict=True
            )
            level = next(
                (
                    ("reference", rate[0] - shift[0])
                    for rate, shift in pairs
                    if rate[0] is not None and shift[0] is not None
                ),
                None,
            )
            caption = (
                "Observed once outcomes are final. Estimated from scores alone, "
                "so it sees only a change in the mix of the classes."
            )
            yield charts.trend(
                f"Event rate{f' of class {name}' if name else ''}", caption, names, series, percent=True, level=level
            )


def _data_trends(sheet: Sheet) -> Iterator[Chart]:
    names = [each.window.name for each in sheet.windows[-TREND_WINDOWS:]]
    yield charts.trend(
        "Volume", f"Predictions in each {sheet.period}.", names, {"rows": _headline(sheet, "rows")}, level=("", 0)
    )
    caption = "The share of predictions with an outcome. Recent outcomes are still arriving."
    yield charts.trend(
        "Outcome coverage", caption, names, {"known": _headline(sheet, "outcome_coverage")}, percent=True, level=("", 0)
    )


def assessment_trends(views: list[WindowView]) -> Iterator[Chart]:
    for name in (
        ("prevalence", "observed_to_expected", "roc_auc", "recall", "precision", "accuracy") if len(views) > 1 else ()
    ):
        found = {
            label: [view.get(prefix + name) for view in views]
            for label, prefix in (("observed", ""), ("estimated", "estimated_"))
        }
        series = {
            label: [point(each) if each else NOTHING for each in figures]
            for label, figures in found.items()
            if any(each and each.value is not None for each in figures)
        }
        if series:
            title = METRICS[name].title.removeprefix("the ")
            yield charts.trend(
                title[0].upper() + title[1:],
                "With 95% intervals.",
                [view.name for view in views],
                series,
                percent=METRICS[name].percent,
            )


def version_report(sheet: Sheet, final: WindowView | None, latest: WindowView | None) -> str:
    """`final` is the latest window with final outcomes, and `latest` the latest valid one."""
    worst_first = sorted(sheet.rules, key=lambda line: line.status != "breach")[:MOST_TRENDS]
    caption = "On the test rows. The closer to the dotted line, the better the scores mean what they say."
    return render(
        "version.html",
        sheet=sheet,
        final=final,
        latest=latest,
        recent=sheet.windows[-GRID_WINDOWS:],
        grid=grid(sheet),
        trends=[*(chart for line in worst_first for chart in _rule_trend(sheet, line)), *_prevalence(sheet)],
        data=[*_data_trends(sheet), *(final.coverage_chart() if final else ())] if sheet.windows else [],
        beside=[charts.reliability("Reliability, side by side", caption, diagrams)]
        if (diagrams := sheet.row.lineage.get("reliability"))
        else [],
    )
