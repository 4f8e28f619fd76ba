"""One window's figures as tables and charts. A version's report and `assess --html` share them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from govern.config.task import Task
from govern.data.subgroups import GroupKey, describe
from govern.metrics.definitions import money
from govern.metrics.definitions.estimates import estimate_name
from govern.metrics.disclosure import hidden_groups, large_enough
from govern.metrics.evidence.group_stats import Evidence
from govern.metrics.evidence.sample import Sample, Undefined
from govern.metrics.registry import METRICS, Measurement
from govern.metrics.stats import curves
from govern.policy.wording import ranged
from govern.report import charts
from govern.report.charts import Chart, Point

MOST_GROUPS = 60
MOST_BARS = 10
MOST_CLASSES = 6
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


def _cost_chart(sample: Sample, task: Task, threshold: float | None) -> Chart:
    thresholds, cost = money.cost_curve(sample, task)
    marks = {}
    if threshold is not None:
        marks["in use"] = threshold
    marks["cheapest"] = float(thresholds[cost.argmin()])
    caption = "What each threshold would have cost."
    if task.capacity:
        caption += " Capacity may rule out the cheapest."
    lines = {"": (thresholds, cost)}
    return charts.curves("Cost against threshold", caption, lines, "threshold", "cost per row", marks)


def _ranking_charts(sample: Sample) -> Iterator[Chart]:
    roc = curves.roc_curve(sample)
    precise = curves.precision_recall_curve(sample)

    lines = {"model": (roc["false_positive_rate"], roc["recall"]), "chance": ([0, 1], [0, 1])}
    caption = "The further above chance, the better the ranking."
    yield charts.curves("ROC curve", caption, lines, "false positive rate", "recall")

    chance = precise["precision"][-1]
    lines = {"model": (precise["recall"], precise["precision"]), "chance": ([0, 1], [chance, chance])}
    caption = "How many flags are right, as more events are caught."
    yield charts.curves("Precision and recall", caption, lines, "recall", "precision", span=(0, 1.03))


def _decision_chart(sample: Sample) -> Chart:
    net = curves.decision_curve(sample)
    event_rate = sample.events.total / sample.known.total
    lines = {
        "model": (net["threshold"], net["net_benefit"]),
        "flag all": (net["threshold"], net["flag_all"]),
        "flag none": ([0, 1], [0, 0]),
    }
    caption = "The model is worth using at thresholds where it beats both other lines."
    span = (-0.2 * event_rate, 1.1 * event_rate)
    return charts.curves("Decision curve", caption, lines, "threshold", "net benefit", span=span)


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
        by_metric: dict[str, dict[GroupKey, dict[str | None, Measurement]]] = defaultdict(lambda: defaultdict(dict))
        for each in large_enough(self.all_figures, self.smallest):
            by_metric[each.metric][each.subgroup][each.feature] = each
        return by_metric

    def get(self, metric: str, key: GroupKey = (), about: str | None = None) -> Measurement | None:
        return self.figures[metric][key].get(about)

    @property
    def labelled(self) -> bool:
        return self.evidence[()].samples[0].known.n >= self.smallest

    @property
    def key_figures(self) -> list[tuple[str, str, str]]:
        lines = []
        for name in KEY_FIGURES:
            figure = self.get(name)
            if figure:
                value = f"n/a: {figure.reason}" if figure.value is None else shown(figure)
                lines.append((METRICS[name].title.removeprefix("the "), value, METRICS[name].definition))
        return lines

    @cached_property
    def _groups(self) -> list[GroupKey]:
        hidden = hidden_groups(self.all_figures, self.smallest)
        known = {key: tally.samples[0].known.n for key, tally in self.evidence.items()}
        return [key for key, rows in known.items() if rows >= self.smallest and key not in hidden]

    @property
    def hidden(self) -> int:
        return len(self.evidence) - len(self._groups)

    @property
    def left_out(self) -> int:
        return len(self._groups) - len(self.matrices)

    @cached_property
    def matrices(self) -> list[Matrix]:
        if self.threshold is None and not self.task.columns.decision:
            return []
        classes = len(self.task.classes)
        most = MOST_GROUPS if classes <= MOST_CLASSES else max(1, 2_000 // classes**2)
        largest = set(sorted(self._groups, key=lambda key: -self.evidence[key].samples[0].n)[:most])
        if classes:
            titles = {"accuracy": "accuracy", "roc_auc": "AUC"}
        else:
            titles = {"recall": "recall", "precision": "precision", "observed_to_expected": "obs./exp."}
        matrices = []
        for key, tally in self.evidence.items():
            if key in largest:
                rates = {title: shown(self.get(name, key)) for name, title in titles.items()}
                matrices.append(Matrix(describe(key), tally.samples[0].known.n, tally.matrix[0].tolist(), rates))
        return matrices

    def bins(self, name: str = "") -> tuple[list[float], list[Point]]:
        prefix = f"{name} bin " if name else "bin "
        scores = []
        rates = []
        for about, observed in self.figures["reliability_observed"][()].items():
            if about and about.startswith(prefix):
                predicted = self.figures["reliability_predicted"][()][about]
                scores.append(predicted.value or 0)
                rates.append(point(observed))
        return scores, rates

    def model_charts(self) -> Iterator[Chart]:
        if not self.labelled:
            return
        for name in self.task.classes[:MOST_CLASSES] or [""]:
            scores, rates = self.bins(name)
            if scores:
                title = f"Reliability of class {name}" if name else "Reliability"
                caption = "On the dotted line, scores mean what they say. Above it, risk is understated."
                yield charts.reliability(title, caption, {"with 95% band": (scores, rates)})
        if self.task.classes:
            return
        sample = self.evidence[()].samples[0]
        with suppress(Undefined):
            if self.task.priced:
                yield _cost_chart(sample, self.task, self.threshold)
            yield from _ranking_charts(sample)
            if self.task.probabilities:
                yield _decision_chart(sample)

    def _ranked(self, metric: str) -> dict[str, Point]:
        measured = [figure for figure in self.figures[metric][()].values() if figure.value is not None]
        measured.sort(key=lambda figure: -abs(figure.value or 0))
        return {str(figure.feature): point(figure) for figure in measured[:MOST_BARS]}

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
        nulls = self._ranked("null_share")
        if any(value for value, _, _ in nulls.values()):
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
        lines = []
        for name in KEY_FIGURES:
            covariate = self.get(estimate_name(name, "covariate"))
            prior = self.get(estimate_name(name, "prior"))
            if covariate and covariate.value is not None:
                lines.append((METRICS[name].title.removeprefix("the "), shown(covariate), shown(prior)))
        return lines

    @property
    def segments(self) -> list[tuple[str, int, str]]:
        return [
            (str(name), each.n, shown(each))
            for name, each in self.figures["segment_brier_rise"][()].items()
            if name and each.n >= self.smallest
        ]
