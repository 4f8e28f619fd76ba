"""Measure one file or data frame, with no project and no servers."""

import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from govern.config import limits
from govern.config.task import Columns, Source, Task
from govern.config.values import label
from govern.config.yamlfile import parse_arguments
from govern.data import feed, sql
from govern.data.inputs import Sources
from govern.data.log import ScoringLog
from govern.data.parallel import each_window
from govern.data.population import counted
from govern.data.rows import Rows
from govern.data.sifting import Sifted
from govern.data.sources import origin_of
from govern.data.sources.names import Wanted, is_nested
from govern.data.sources.protocol import Origin
from govern.data.sources.table import open_table
from govern.data.sources.where import Filtered
from govern.data.subgroups import GroupKey, describe
from govern.data.treatment import untreated
from govern.data.windows import Window, now, to_local
from govern.errors import InputError, suggest
from govern.metrics.definitions import money
from govern.metrics.definitions.shift import stat_tests
from govern.metrics.evidence.group_stats import Evidence
from govern.metrics.evidence.grouping import default_threshold, tallies
from govern.metrics.evidence.profile import Profile, profile
from govern.metrics.evidence.sample import Sample, Undefined
from govern.metrics.measure import measure, measure_without_outcomes
from govern.metrics.registry import METRICS, Measurement
from govern.metrics.stats import curves

if TYPE_CHECKING:
    import pandas as pd

    from govern.report.window import WindowView

ID_NAME = re.compile(r"(?i:(^|[_ ])(uu)?id$|^unnamed: )|[a-z]Id$")
MOST_NOTES = 5


@dataclass(frozen=True, eq=False)
class Assessment:
    """Every figure, as `measurements` or through `to_frame`. In a notebook it shows itself."""

    task: Task
    threshold: float | None
    measurements: list[Measurement] = field(repr=False)
    set_aside: list[str] = field(repr=False)
    """How many rows do not count, where and why."""
    _log: ScoringLog = field(repr=False)
    _windows: dict[str | None, "MeasuredWindow"] = field(repr=False)

    def to_frame(self) -> "pd.DataFrame":
        """One row for each figure. `subgroup` is a dict, as in the JSON, and `group` the same in words."""
        import pandas as pd

        frame = pd.DataFrame([each.to_dict() | {"group": describe(each.subgroup)} for each in self.measurements])
        return frame.astype(dict.fromkeys(("value", "low", "high"), "Float64"))

    def to_dict(self) -> dict[str, Any]:
        measurements = [each.to_dict() for each in self.measurements]
        return {"threshold": self.threshold, "measurements": measurements, "set_aside": self.set_aside}

    @cached_property
    def _index(self) -> dict[tuple[Any, ...], Measurement]:
        return {(each.metric, frozenset(each.subgroup), each.feature, each.window): each for each in self.measurements}

    def _window(self, window: str | None) -> str | None:
        if window is not None and window not in self._windows:
            raise InputError(f"no window starts on {window}. {suggest(window, map(str, self._windows))}")
        return window or list(self._windows)[-1]

    def get(
        self,
        metric: str,
        subgroup: Mapping[str, Any] | None = None,
        feature: str | None = None,
        window: str | None = None,
    ) -> Measurement:
        """One figure; of the latest window, unless another's first day is given."""
        if metric not in METRICS:
            raise InputError(f"no metric is named '{metric}'. {suggest(metric, METRICS)}")
        key = _key(subgroup)
        window = self._window(window)
        figure = self._index.get((metric, frozenset(key), feature, window))
        if figure:
            return figure
        lacking = METRICS[metric].lacks(self.task)
        reason = f"it needs {lacking}" if lacking else "not measured for this subgroup or feature"
        return Measurement(metric, key, feature, window, reason=reason)

    def _cost_curve(self, sample: Sample) -> dict[str, Any]:
        thresholds, cost = money.cost_curve(sample, self.task)
        return {"threshold": thresholds, "cost": cost}

    def curve(
        self,
        name: str,
        subgroup: Mapping[str, Any] | None = None,
        window: str | None = None,
        of_class: str | None = None,
    ) -> "pd.DataFrame":
        """`roc`, `precision_recall`, `cost` or `decision`, exact at every threshold. Empty where there is none."""
        import pandas as pd

        kinds: dict[str, Callable[[Sample], Mapping[str, Any]]] = {
            "roc": curves.roc_curve,
            "precision_recall": curves.precision_recall_curve,
        }
        if self.task.probabilities:
            kinds["decision"] = curves.decision_curve
        if self.task.priced and not self.task.classes:
            kinds["cost"] = self._cost_curve
        if name not in kinds:
            raise InputError(f"no curve is named '{name}' for these settings. {suggest(name, kinds)}")
        if self.task.classes and of_class not in self.task.classes:
            raise InputError(f"give `of_class`. {suggest(of_class, self.task.classes)}")
        measured = self._windows[self._window(window)]
        if not measured.evidence or not measured.evidence[()].samples[0].known.total:
            return pd.DataFrame()
        rows = untreated(counted(self._log.sound(measured.window), self.task, True), self.task)[0]
        for key, tally in tallies(rows, self.task, self.threshold, {}):
            if set(key) == set(_key(subgroup)) and tally.samples[0].known.total:
                sample = tally.samples[self.task.classes.index(of_class) if of_class else 0]
                try:
                    return pd.DataFrame(kinds[name](sample))
                except Undefined:
                    break
        return pd.DataFrame()

    def views(self, smallest: int = limits.SMALLEST_GROUP) -> list["WindowView"]:
        from govern.report.window import WindowView

        return [
            WindowView(
                each.window.name if name else "all rows",
                self.task,
                self.threshold,
                each.figures,
                each.evidence,
                smallest,
            )
            for name, each in self._windows.items()
            if each.evidence
        ]

    def to_html(self) -> str:
        """A self-contained page. Groups of fewer than 20 rows are left out of it."""
        from govern.report.pages import assessment_trends, render

        views = self.views()
        final = next((view for view in reversed(views) if view.labelled), views[-1])
        source = self._log.label.rpartition(os.sep)[2]
        trends, notes = list(assessment_trends(views[-60:])), self.set_aside
        return render("assessment.html", source=source, views=views, final=final, trends=trends, set_aside=notes)

    def _repr_html_(self) -> str:
        from html import escape

        return f'<iframe sandbox srcdoc="{escape(self.to_html())}" style="width:100%;height:640px;border:0"></iframe>'


def _key(subgroup: Mapping[str, Any] | None) -> GroupKey:
    return tuple((column, label(value)) for column, value in (subgroup or {}).items())


def _origin(data: Any, task: Task, where: str | None = None, header: Any = None) -> Origin:
    if isinstance(data, str | os.PathLike):
        data = parse_arguments(Source, {"path": os.fspath(data), "header": header or ()})
    origin = origin_of(data, task)
    return Filtered(origin, where, task) if where else origin


def _shared_columns(sources: Sources, columns: Mapping[str, Any]) -> list[str]:
    """The features, when none are named: what both sources have, but for columns with a role, ids and nested data."""
    assert sources.reference
    score = columns["score"]
    scores = [str(name) for name in score.values()] if isinstance(score, dict) else [str(score)]
    roles = Wanted((*scores, *(str(name) for name in columns.values())))
    db = sql.connect(sources, "UTC")
    header = open_table(db, sources.predictions, scores).header
    candidates = [name for name in header if name not in roles and not ID_NAME.search(name)]
    reference = open_table(db, sources.reference, [*scores, *candidates])
    flat = [name for name in candidates if not any(is_nested(each[name]) for each in reference.fragments)]
    return [name for name in flat if name in reference]


def _is_feature(rows: Rows, name: str) -> bool:
    """Text that is a date, or different in most rows, would always seem to drift."""
    if rows.is_number(name):
        return True
    values = rows.categories(name)[1]
    return len(values) < max(len(rows) / 2, 3) and not re.match(r"\d+[-/.]\d+[-/.]\d+", str(values[0]))


def _valid(sifted: Sifted, label: str) -> Rows:
    if not sifted.valid:
        raise InputError(sifted.failure(label))
    return sifted.rows


def _set_aside(sifted: Sifted, what: str) -> list[str]:
    return [f"{what}: {check.detail}." for check in sifted.checks if check.detail]


@dataclass(frozen=True)
class MeasuredWindow:
    window: Window
    figures: list[Measurement]
    evidence: Evidence
    notes: list[str]


def _measured(
    log: ScoringLog, task: Task, threshold: float | None, reference: Profile | None, window: Window, rows: Rows
) -> MeasuredWindow:
    name = window.key if task.window else None
    if not len(rows):
        return MeasuredWindow(window, [Measurement("rows", window=name, value=0, low=0, high=0)], {}, [])
    sifted = log.sift(rows)
    delay = task.outcomes_final_after
    final = not (task.window and delay) or window.end + delay <= to_local(now(), task.timezone)
    withheld = feed.misleading(_valid(sifted, log.label), task, final)
    rows, uncontrolled = untreated(counted(sifted.rows, task, final), task)
    if uncontrolled:
        raise InputError(f"{log.label}: {uncontrolled}.")
    if withheld:
        figures, evidence = measure_without_outcomes(rows, task, threshold, reference, name, withheld)
    else:
        figures, evidence = measure(rows, task, threshold, reference, name)
    return MeasuredWindow(window, figures, evidence, _set_aside(sifted, window.name if name else "All rows"))


def assess(
    data: Any,
    score: str | Mapping[Any, str],
    outcome: str | None = None,
    *,
    positive: Any = None,
    threshold: float | str | None = None,
    by: Sequence[Any] | Mapping[str, Sequence[float]] | str | None = None,
    time: str | None = None,
    window: str | None = None,
    reference: Any = None,
    features: Sequence[str] | None = None,
    outcomes: Any = None,
    **more: Any,
) -> Assessment:
    """Measure a scored data frame or file.

    `score` names a column, or maps each class to one. `by` lists subgroups: a column, bands such as
    `{"age": [30, 60]}`, or a list for an intersection. With `reference` (scored rows from validation) it adds drift
    and estimates made without outcomes. `outcomes` is a separate source, joined by the column `id`.

    `more` takes the other column roles (`id`, `weight`, `decision`, `entity`, `treated`) and any setting of a monitor
    that bears on measuring, such as `costs`, `types` or `bad_rows`, and `where` and `header` for `data`.
    Bad input raises `InputError`.
    """
    columns = {"score": dict(score) if isinstance(score, Mapping) else score, "outcome": outcome, "time": time}
    columns |= {name: more.pop(name) for name in Columns.model_fields if name in more}
    if window and not time:
        raise InputError("`window` needs `time`, the column that says when each row was scored.")
    if outcomes is not None and not ((columns.get("id") or columns.get("entity")) and outcome):
        raise InputError("`outcomes` needs `id` and `outcome`, the columns to join by and to read.")
    where, header = more.pop("where", None), more.pop("header", None)
    if features is not None and not isinstance(features, str):
        features = list(features)
    settings = {
        "columns": columns,
        "positive": positive,
        "threshold": threshold,
        "subgroups": by,
        "window": (window or "month") if time else None,
        "features": features,
    }
    task = parse_arguments(Task, {name: value for name, value in (settings | more).items() if value is not None})
    stat_tests(task)
    sources = Sources(
        _origin(data, task, where, header),
        None if outcomes is None else _origin(outcomes, task),
        None if reference is None else _origin(reference, task),
    )
    guessed = features is None and reference is not None
    if guessed:
        task = task.model_copy(update={"features": tuple(_shared_columns(sources, columns))})
    log = ScoringLog(task, sources)
    if not log.index.sizes:
        raise InputError(f"{log.label} has no rows.")
    base, notes = None, []
    if log.reference:
        sifted = log.reference.sifted()
        base, notes = (
            untreated(counted(_valid(sifted, log.reference.table.label), task, True), task)[0],
            _set_aside(sifted, "The reference"),
        )
        if guessed:
            usable = tuple(name for name in task.features if _is_feature(base, name))
            task = task.model_copy(update={"features": usable})
    threshold_rows = base
    if base is None and task.threshold is None and (task.priced or task.capacity):
        threshold_rows = _valid(log.sift(log.rows(log.windows()[0])), log.label)
    cut = default_threshold(task, threshold_rows)
    fitted = None if base is None else profile(base, task, cut)
    windows = list(each_window(log, log.windows(), partial(_measured, log, task, cut, fitted)))
    notes += [note for each in windows for note in each.notes]
    if notes:
        more_notes = f" And {len(notes) - MOST_NOTES} more, in `set_aside`." if len(notes) > MOST_NOTES else ""
        logging.getLogger("govern").warning("Some rows were set aside. %s%s", " ".join(notes[:MOST_NOTES]), more_notes)
    measurements = [figure for each in windows for figure in each.figures]
    return Assessment(
        task, cut, measurements, notes, log, {each.window.key if task.window else None: each for each in windows}
    )
