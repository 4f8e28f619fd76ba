"""Render the HTML pages. Every value is escaped unless a chart made it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from govern.data.subgroups import describe
from govern.governance.monitors import Revision
from govern.ledger.formats import blobs
from govern.metrics.registry import METRICS
from govern.policy import wording as rule_wording
from govern.policy.verdicts import by_rule, rule_status
from govern.report import charts, wording
from govern.report.charts import Chart, Point
from govern.report.summary import RuleLine, Section, VersionSummary
from govern.report.window import WindowView, point

GRID_WINDOWS, TREND_WINDOWS, MOST_TRENDS, MOST_TROUBLED = 14, 60, 12, 12
NOTHING: Point = (None, None, None)
KEPT = {
    "rewritten": "The source now has other rows for it. It stands as it was measured.",
    "invalid": "The source's rows for it now fail their checks. It stands as it was measured.",
}


@cache
def environment() -> Environment:
    jinja = Environment(
        loader=PackageLoader("govern.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.globals.update(
        SYMBOLS=wording.SYMBOLS, METRICS=METRICS, wording=wording, rule_wording=rule_wording, describe=describe
    )
    jinja.filters.update(day=lambda moment: str(moment or "")[:10], count=lambda value: f"{value:,.0f}")
    return jinja


def render(template: str, **values: Any) -> str:
    return environment().get_template(template).render(**values)


@dataclass(frozen=True, eq=False)
class SectionReport:
    """The tables and charts of one version under one monitor."""

    section: Section

    @property
    def recent(self) -> list[Revision]:
        return self.section.windows[-GRID_WINDOWS:]

    @cached_property
    def _charted(self) -> list[Revision]:
        return self.section.windows[-TREND_WINDOWS:]

    @cached_property
    def _names(self) -> list[str]:
        return [each.window.name for each in self._charted]

    @cached_property
    def _headlines(self) -> list[dict[str, Point]]:
        return [self.section.summary(each).headline for each in self._charted]

    def _series(self, name: str) -> list[Point]:
        return [each.get(name, NOTHING) for each in self._headlines]

    def _view(self, windows: list[Revision]) -> WindowView | None:
        if not windows:
            return None
        section, part = self.section, windows[-1].part
        evidence = section.session.find(section.model, blobs.EVIDENCE, part.evidence)
        if not evidence:
            return None
        figures = section.session.get(section.model, blobs.FIGURES, part.figures)
        return WindowView(windows[-1].window.name, section.task, part.threshold, figures, evidence, section.smallest)

    @cached_property
    def final(self) -> WindowView | None:
        """The latest valid window with final outcomes."""
        return self._view([each for each in self.section.windows if each.final and not each.quarantined])

    @cached_property
    def latest(self) -> WindowView | None:
        return self._view([each for each in self.section.windows if not each.quarantined])

    @property
    def grid(self) -> list[tuple[str, list[str]]]:
        """Each rule's status in the latest windows."""
        judged = [by_rule(self.section.verdicts(each)) for each in self.recent]
        names = [line.rule.name for line in self.section.rules if line.rule.metric != "staleness"]
        return [(name, [rule_status(each.get(name, [])) for each in judged]) for name in names]

    @property
    def troubles(self) -> list[tuple[Revision, list[str]]]:
        """The latest windows whose data had a fault, and what it was."""
        troubled: list[tuple[Revision, list[str]]] = []
        for each in reversed(self.section.windows):
            checks = self.section.summary(each).checks
            said = [f"{check.name}: {check.detail}." for check in checks if not check.passed][:10]
            if tolerated := [check.detail for check in checks if check.passed and check.detail]:
                said.append(f"Set aside: {'; '.join(tolerated)}.")
            if each.part.bias:
                said.append(f"Not judged, since {each.part.bias}.")
            window = self.section.monitor.windows[each.window]
            if window.lost:
                said.append("Its rows left the source before its outcomes were final, so it can never be judged.")
            elif window.kept in ("rewritten", "invalid"):
                said.append(KEPT[window.kept])
            if said:
                troubled.append((each, said))
            if len(troubled) == MOST_TROUBLED:
                break
        return troubled

    def _rule_trend(self, line: RuleLine) -> Chart | None:
        if not line.verdicts:
            return None
        rule, worst = line.rule, line.verdicts[0]
        points, breaches = [], []
        for at, window in enumerate(self._charted):
            own = [each for each in self.section.verdicts(window) if each.subject == worst.subject and each.judged]
            points.append((own[0].value, own[0].low, own[0].high) if own else NOTHING)
            if own and own[0].status == "breach":
                breaches.append(at)
        if all(each is NOTHING for each in points):
            return None
        lead = {"value": "", "gap": "The gap in ", "ratio": "The ratio in "}.get(rule.limit.kind, "The change in ")
        what = lead + rule_wording.subject_text(rule, worst)
        if len(line.verdicts) > 1:
            what += ", the worst now"
        caption = f"{what[0].upper()}{what[1:]}, as judged in each {self.section.period}."
        limits, percent = (rule.limit.low, rule.limit.high), rule_wording.in_percent(rule)
        return charts.trend(rule.name, caption, self._names, {"with 95% interval": points}, limits, percent, breaches)

    def _event_rate(self, of_class: str) -> Chart | None:
        about = f"/{of_class}" if of_class else ""
        observed = self._series(f"prevalence{about}")
        both = {"observed": observed, "estimated": self._series(f"estimated_prevalence{about}")}
        series = {label: points for label, points in both.items() if any(each[0] is not None for each in points)}
        if not series:
            return None
        level = None
        for (rate, _, _), (shift, _, _) in zip(observed, self._series(f"prevalence_shift{about}"), strict=True):
            if rate is not None and shift is not None:
                level = ("reference", rate - shift)
        caption = (
            "Observed once outcomes are final. Estimated from scores alone, "
            "so it sees only a change in the mix of the classes."
        )
        title = f"Event rate of class {of_class}" if of_class else "Event rate"
        return charts.trend(title, caption, self._names, series, percent=True, level=level)

    @property
    def trends(self) -> list[Chart]:
        worst_first = sorted(self.section.rules, key=lambda line: line.status != "breach")[:MOST_TRENDS]
        drawn = [*map(self._rule_trend, worst_first), *map(self._event_rate, self.section.task.classes[:6] or [""])]
        return [chart for chart in drawn if chart]

    @property
    def data_trends(self) -> list[Chart]:
        volume = {"rows": self._series("rows")}
        known = {"known": self._series("outcome_coverage")}
        caption = "The share of predictions with an outcome. Recent outcomes are still arriving."
        return [
            charts.trend("Volume", f"Predictions in each {self.section.period}.", self._names, volume, level=("", 0)),
            charts.trend("Outcome coverage", caption, self._names, known, percent=True, level=("", 0)),
            *(self.final.coverage_chart() if self.final else ()),
        ]


def assessment_trends(views: list[WindowView]) -> Iterator[Chart]:
    if len(views) < 2:
        return
    for name in ("prevalence", "observed_to_expected", "roc_auc", "recall", "precision", "accuracy"):
        series = {}
        for label, prefix in (("observed", ""), ("estimated", "estimated_")):
            figures = [view.get(prefix + name) for view in views]
            if any(each and each.value is not None for each in figures):
                series[label] = [point(each) if each else NOTHING for each in figures]
        if series:
            title, names = METRICS[name].title.removeprefix("the "), [view.name for view in views]
            yield charts.trend(
                title[0].upper() + title[1:], "With 95% intervals.", names, series, percent=METRICS[name].percent
            )


def version_report(summary: VersionSummary, kept: bool = True) -> str:
    """A report that is `kept` in MLflow says that it never changes."""
    beside = []
    if summary.details and summary.details.lineage.reliability:
        caption = "On the test rows. The closer to the dotted line, the better the scores mean what they say."
        beside.append(charts.reliability("Reliability, side by side", caption, summary.details.lineage.reliability))
    reports = [SectionReport(section) for section in summary.sections if section.windows]
    return render("version.html", summary=summary, state=summary.state, reports=reports, beside=beside, kept=kept)
