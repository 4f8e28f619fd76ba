"""One window's figures as tables and charts. A version's report and `assess --html` share them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from govern.config.task import Task
from govern.data.subgroups import GroupKey, describe
from govern.metrics.definitions import money
from govern.metrics.definitions.estimates import estimate_name
from govern.metrics.evidence.group_stats import Evidence
from govern.metrics.evidence.sample import Undefined
from govern.metrics.registry import METRICS, Measurement
from govern.metrics.stats import curves
from govern.policy.wording import ranged
from govern.report import charts
from govern.report.charts import Chart, Point

MOST_GROUPS, MOST_BARS, MOST_CLASSES = 60, 10, 6
KEY_FIGURES = (
    "prevalence",
    "selection_rate",
    "recall",
    "precision",
    "false_positive_rate",
    "accuracy",
    "baseline_accuracy",
    "roc_auc",
    "average_precision",
    "observed_to_expected",
    "calibration_slope",
    "brier",
    "log_loss",
    "expected_cost",
    "override_rate",
)


def shown(figure: Measurement | None) -> str:
    if figure is None or figure.value is None:
        return "n/a"
    return ranged(figure.value, figure.low, figure.high, METRICS[figure.metric].percent)


def point(figure: Measurement) -> Point:
    return figure.value, figure.low, figure.high


def large_enough(figures: Iterable[Measurement], smallest: int) -> list[Measurement]:
    """Without the groups in which someone could be picked out: those with few rows, or with few known outcomes."""
    figures = list(figures)
    small = {(each.window, each.subgroup) for each in figures if each.metric == "rows" and each.n < smallest}
    thin = {(each.window, each.subgroup) for each in figures if each.metric == "prevalence" and each.n < smallest}
    return [
        each
        for each in figures
        if not (each.subgroup and (each.window, each.subgroup) in small)
        and not ((each.window, each.subgroup) in thin and "outcomes" in METRICS[each.metric].needs)
        and not (each.metric.startswith("reliability_") and each.n < smallest / 4)
    ]


@dataclass(frozen=True)
class Matrix:
    name: str
    rows: int
    cells: list[list[float]]
    """By actual and predicted class."""
    rates: dict[str, str]


@dataclass(frozen=True, eq=False)
class WindowView:
    name: str
    task: Task
    threshold: float | None
    all_figures: list[Measurement]
    evidence: Evidence
    smallest: int

    @cached_property
    def figures(self) -> dict[str, dict[GroupKey, dict[str | None, Measurement]]]:
        found: dict[str, dict[GroupKey, dict[str | None, Measurement]]] = defaultdict(lambda: defaultdict(dict))
        for each in large_enough(self.all_figures, self.smallest):
            found[each.metric][each.subgroup][each.feature] = each
        return found

    def get(self, metric: str, key: GroupKey = (), about: str | None = None) -> Measurement | None:
        return self.figures[metric][key].get(about)

    @property
    def labelled(self) -> bool:
        return self.evidence[()].samples[0].known.n >= self.smallest

    @property
    def key_figures(self) -> list[tuple[str, str, str]]:
        found = ((name, self.get(name)) for name in KEY_FIGURES)
        return [
            (
                METRICS[name].title.removeprefix("the "),
                shown(each) if each.value is not None else f"n/a: {each.reason}",
                METRICS[name].definition,
            )
            for name, each in found
            if each
        ]

    @cached_property
    def _groups(self) -> list[GroupKey]:
        return [key for key, tally in self.evidence.items() if tally.samples[0].known.n >= self.smallest]

    @property
    def hidden(self) -> int:
        return len(self.evidence) - len(self._groups)

    @property
    def left_out(self) -> int:
        return len(self._groups) - len(self.matrices)

    @cached_property
    def matrices(self) -> list[Matrix]:
        most = MOST_GROUPS if len(self.task.classes) <= MOST_CLASSES else max(1, 2_000 // len(self.task.classes) ** 2)
        largest = set(sorted(self._groups, key=lambda key: -self.evidence[key].samples[0].n)[:most])
        rates = (
            {"accuracy": "accuracy", "roc_auc": "AUC"}
            if self.task.classes
            else {"recall": "recall", "precision": "precision", "observed_to_expected": "obs./exp."}
        )
        return [
            Matrix(
                describe(key),
                tally.samples[0].known.n,
                tally.matrix[0].tolist(),
                {title: shown(self.get(name, key)) for name, title in rates.items()},
            )
            for key, tally in self.evidence.items()
            if key in largest and (self.threshold is not None or self.task.columns.decision)
        ]

    def bins(self, name: str = "") -> tuple[list[float], list[Point]]:
        prefix = f"{name} bin " if name else "bin "
        observed = [
            each
            for about, each in self.figures["reliability_observed"][()].items()
            if about and about.startswith(prefix)
        ]
        return [self.figures["reliability_predicted"][()][each.feature].value or 0 for each in observed], list(
            map(point, observed)
        )

    def model_charts(self) -> Iterator[Chart]:
        task, sample = self.task, self.evidence[()].samples[0]
        if not self.labelled:
            return
        for name in task.classes[:MOST_CLASSES] or [""]:
            if (found := self.bins(name))[0]:
                caption = "On the dotted line, scores mean what they say. Above it, risk is understated."
                yield charts.reliability(
                    f"Reliability{f' of class {name}' if name else ''}", caption, {"with 95% band": found}
                )
        if task.classes:
            return
        with suppress(Undefined):
            if task.priced:
                thresholds, cost = money.cost_curve(sample, task)
                marks = {"cheapest": float(thresholds[cost.argmin()])} | (
                    {} if self.threshold is None else {"in use": self.threshold}
                )
                caption = "What each threshold would have cost." + " Capacity may rule out the cheapest." * bool(
                    task.capacity
                )
                yield charts.curves(
                    "Cost against threshold",
                    caption,
                    {"": (thresholds, cost)},
                    "threshold",
                    "cost per row",
                    dict(reversed(marks.items())),
                )
            roc, precise = curves.roc_curve(sample), curves.precision_recall_curve(sample)
            lines = {"model": (roc["false_positive_rate"], roc["recall"]), "chance": ([0, 1], [0, 1])}
            yield charts.curves(
                "ROC curve", "The further above chance, the better the ranking.", lines, "false positive rate", "recall"
            )
            lines = {
                "model": (precise["recall"], precise["precision"]),
                "chance": ([0, 1], [precise["precision"][-1]] * 2),
            }
            yield charts.curves(
                "Precision and recall",
                "How many flags are right, as more events are caught.",
                lines,
                "recall",
                "precision",
                span=(0, 1.03),
            )
            if task.probabilities:
                net, most = curves.decision_curve(sample), sample.events.total / sample.known.total
                lines = {
                    "model": (net["threshold"], net["net_benefit"]),
                    "flag all": (net["threshold"], net["flag_all"]),
                    "flag none": ([0, 1], [0, 0]),
                }
                caption = "The model is worth using at thresholds where it beats both other lines."
                yield charts.curves(
                    "Decision curve",
                    caption,
                    lines,
                    "threshold",
                    "net benefit",
                    span=(-0.2 * most, 1.1 * most),
                )

    def _ranked(self, metric: str) -> dict[str, Point]:
        found = [each for each in self.figures[metric][()].values() if each.value is not None]
        return {
            str(each.feature): point(each) for each in sorted(found, key=lambda each: -abs(each.value or 0))[:MOST_BARS]
        }

    def drift_charts(self) -> Iterator[Chart]:
        if drift := self._ranked("psi"):
            yield charts.ranked(
                "Drift, ranked",
                "PSI from the reference, with its interval. Under 0.1 (dotted) is usually called stable.",
                drift,
                0.1,
            )
        if moved := self._ranked("score_shift_explained"):
            yield charts.ranked(
                "What moved the score", "Each feature's part in the change of the mean score.", moved, 0
            )
        if (nulls := self._ranked("null_share")) and any(value for value, _, _ in nulls.values()):
            yield charts.ranked(
                "Missing values", "The share of rows in which each feature is missing.", nulls, percent=True
            )

    def coverage_chart(self) -> Iterator[Chart]:
        if bands := self.figures["band_coverage"][()]:
            caption = "Even bars mean that the rows with outcomes stand for all rows."
            yield charts.ranked(
                "Outcome coverage by score",
                caption,
                {str(name): point(each) for name, each in bands.items()},
                percent=True,
            )

    @property
    def estimates(self) -> list[tuple[str, str, str]]:
        """Each estimated figure under covariate shift and under prior shift."""
        pairs = {
            name: [self.get(estimate_name(name, shift)) for shift in ("covariate", "prior")] for name in KEY_FIGURES
        }
        return [
            (METRICS[name].title.removeprefix("the "), shown(first), shown(second))
            for name, (first, second) in pairs.items()
            if first and first.value is not None
        ]

    @property
    def segments(self) -> list[tuple[str, int, str]]:
        return [
            (str(name), each.n, shown(each))
            for name, each in self.figures["segment_brier_rise"][()].items()
            if name and each.n >= self.smallest
        ]
