"""govern's metrics inside an Evidently Report.

    Report([GovernPreset(by=["region"]), GovernMetric(metric="brier", tests=[lt(0.1)])]).run(current, reference)

Columns come from the dataset's classification definition, unless `score` and `outcome` name them.
"""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import pandas as pd
from evidently import DataDefinition, Dataset, Report
from evidently.core.container import MetricContainer
from evidently.core.metric_types import SingleValue, SingleValueCalculation, SingleValueMetric
from evidently.legacy.renderers.html_widgets import CounterData, counter, table_data

from govern.assessment import Assessment, assess
from govern.data.subgroups import describe
from govern.errors import InputError
from govern.metrics.registry import METRICS, Measurement
from govern.report.window import KEY_FIGURES, shown

BY_GROUP = ("rows", "prevalence", "selection_rate", "recall", "precision", "roc_auc", "observed_to_expected", "brier")
OVERALL = (
    *KEY_FIGURES,
    "ece",
    "calibration_intercept",
    "prevalence_shift",
    "estimated_prevalence",
    "estimated_precision",
    "estimated_recall",
    "psi",
)
MOST_GROUPS = 100


def _inert(text: str) -> str:
    """Evidently puts labels into a script element as they are, where `</script>` would end it."""
    return text.replace("<", "\N{FULLWIDTH LESS-THAN SIGN}").replace(">", "\N{FULLWIDTH GREATER-THAN SIGN}")


def _name(figure: Measurement) -> str:
    name = figure.metric
    if figure.feature:
        name += f" of {figure.feature}"
    if figure.subgroup:
        name += f" for {describe(figure.subgroup)}"
    return _inert(name)


def _defined(data: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """What the dataset's definition says, where the metric does not."""
    if "score" in settings:
        return settings
    definition = data.data_definition
    task = next(iter(definition.classification or ()), None)
    if task is None or not task.prediction_probas:
        raise InputError(
            "govern needs scores: define a classification with prediction_probas, or pass score= and outcome=."
        )
    probas = task.prediction_probas
    roles = {task.target, task.prediction_labels}
    defined: dict[str, Any] = {"outcome": task.target}
    if isinstance(probas, str):
        defined["score"] = probas
        defined["positive"] = task.pos_label
        roles.add(probas)
    else:
        defined["score"] = {name: name for name in probas}
        roles.update(probas)
    columns = [*(definition.numerical_columns or ()), *(definition.categorical_columns or ())]
    defined["features"] = [name for name in columns if name not in roles]
    if task.prediction_labels in data.as_dataframe():
        defined["decision"] = task.prediction_labels
    return defined | settings


def _frame(data: Any) -> pd.DataFrame:
    """Numbers that the definition calls categories are marked as such."""
    frame, named = data.as_dataframe(), data.data_definition.categorical_columns or ()
    codes = [name for name in named if name in frame and frame[name].dtype.kind in "iuf"]
    return frame.astype(dict.fromkeys(codes, "category"))


def _assessed(context: Any, settings: dict[str, Any]) -> Assessment:
    """Measured once for all the metrics of a report that share their settings."""
    kept: dict[str, Assessment] = vars(context).setdefault("govern", {})
    key = json.dumps(settings, sort_keys=True, default=str)
    if key not in kept:
        current, reference = context._input_data
        kept[key] = assess(_frame(current), reference=reference and _frame(reference), **_defined(current, settings))
    return kept[key]


def _split(model: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Keywords that are not Evidently's go to `govern.assess`."""
    own = {name: value for name, value in given.items() if name in model.__fields__}
    others = {name: value for name, value in given.items() if name not in own}
    return own | {"settings": own.get("settings", {}) | others}


class GovernMetric(SingleValueMetric):
    """One figure. Its value is NaN where there is none, since Evidently has no null; the widget says why."""

    metric: str
    subgroup: dict[str, Any] | None = None
    feature: str | None = None
    settings: dict[str, Any] | None = None

    def __init__(self, metric: str, **given: Any) -> None:
        super().__init__(metric=metric, **_split(type(self), given))


class GovernCalculation(SingleValueCalculation[GovernMetric]):
    def calculate(self, context: Any, current_data: Any, reference_data: Any) -> SingleValue:
        wanted = self.metric
        figure = getattr(context.configuration, "recorded", {}).get(_name(self._blank()))
        if figure is None:
            settings = wanted.settings or {}
            if wanted.subgroup:
                settings = {"by": [list(wanted.subgroup)]} | settings
            figure = _assessed(context, settings).get(wanted.metric, wanted.subgroup, wanted.feature)
        result = self.result(math.nan if figure.value is None else figure.value)
        result.widget = [
            counter(
                title=self.display_name(),
                counters=[CounterData(label=_inert(figure.reason or f"n = {figure.n:,}"), value=shown(figure))],
            )
        ]
        return result

    def _blank(self) -> Measurement:
        return Measurement(self.metric.metric, tuple((self.metric.subgroup or {}).items()), self.metric.feature)

    def display_name(self) -> str:
        return _name(self._blank())


def _chosen(figures: Sequence[Measurement]) -> list[Measurement]:
    all_groups = list(dict.fromkeys(figure.subgroup for figure in figures))
    groups = set(all_groups[: MOST_GROUPS + 1])

    def is_wanted(figure: Measurement) -> bool:
        if figure.subgroup:
            return figure.metric in BY_GROUP and figure.subgroup in groups and not figure.feature
        return figure.metric in OVERALL

    return [figure for figure in figures if figure.value is not None and is_wanted(figure)]


def _tables(figures: Sequence[Measurement]) -> list[Any]:
    overall = []
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for figure in figures:
        if figure.subgroup:
            groups[_inert(describe(figure.subgroup))][figure.metric] = shown(figure)
        else:
            overall.append((_name(figure), shown(figure), f"{figure.n:,}"))
    widgets = [table_data(title="All rows, with 95% intervals", column_names=["Figure", "Value", "n"], data=overall)]
    if groups:
        header = ["Group", *(METRICS[metric].title.removeprefix("the ") for metric in BY_GROUP)]
        lines = [(name, *(values.get(metric, "n/a") for metric in BY_GROUP)) for name, values in groups.items()]
        widgets.append(table_data(title="By subgroup", column_names=header, data=lines))
    return widgets


class GovernPreset(MetricContainer):
    """The main figures, overall and by subgroup; with a reference also drift and estimates. Takes `assess`'s
    keywords."""

    settings: dict[str, Any] | None = None

    def __init__(self, **given: Any) -> None:
        super().__init__(**_split(type(self), given))

    def _figures(self, context: Any) -> list[Measurement]:
        recorded = getattr(context.configuration, "recorded", None)
        if recorded is not None:
            return list(recorded.values())
        return _chosen(_assessed(context, self.settings or {}).measurements)

    def generate_metrics(self, context: Any) -> list[GovernMetric]:
        figures = self._figures(context)
        # A metric's settings are written into the page too, so a recorded window's are made inert as well.
        text = _inert if hasattr(context.configuration, "recorded") else str
        return [
            GovernMetric(
                each.metric,
                subgroup={text(column): text(value) for column, value in each.subgroup} or None,
                feature=each.feature and text(each.feature),
                settings=self.settings,
            )
            for each in figures
        ]

    def render(self, context: Any, child_widgets: Any = None) -> list[Any]:
        return _tables(self._figures(context))


def snapshot_of(figures: Sequence[Measurement], at: datetime) -> Any:
    """An Evidently snapshot of figures that were measured already. It is made from no rows at all."""
    report = Report([GovernPreset()])
    report.recorded = {_name(each): each for each in _chosen(figures)}
    return report.run(
        Dataset.from_pandas(pd.DataFrame({"none": [0.0]}), DataDefinition(numerical_columns=["none"])), timestamp=at
    )
