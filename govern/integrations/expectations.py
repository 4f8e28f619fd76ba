"""Great Expectations suites, read strictly: left to itself it drops a misspelled expectation and passes the rest."""

import logging
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any, Literal

from pydantic import Field

from govern.config import yamlfile
from govern.config.task import Task
from govern.config.values import listed
from govern.config.yamlfile import Document, Strict
from govern.data.checks import Check
from govern.data.rows import Rows
from govern.data.sources.names import is_offered, matches, plain
from govern.errors import InputError, suggest

_turn = Lock()  # Great Expectations keeps its context and its batch in globals
ROLES = ("score", "outcome", "id", "time", "weight", "entity", "version", "decision", "treated")
COLUMN_KEYS = ("column", "column_A", "column_B", "column_list")
NEEDS_SQL = ("like_pattern", "query_results", "unexpected_rows", "other_table")


class Expectation(Strict):
    type: str
    kwargs: dict[str, Any] = Field(default_factory=dict)
    severity: Literal["critical", "warning", "info"] = "critical"
    description: str | None = None
    meta: dict[str, Any] | None = None
    notes: str | list[str] | None = None
    id: str | None = None

    @property
    def columns(self) -> list[str]:
        names = []
        for key in COLUMN_KEYS:
            if key in self.kwargs:
                names += listed(self.kwargs[key])
        return [str(name) for name in names]

    @property
    def title(self) -> str:
        if self.description:
            return self.description
        words = self.type.removeprefix("expect_").replace("_", " ")
        return f"{words} ({', '.join(self.columns)})" if self.columns else words


class SuiteFile(Strict):
    name: str | None = None
    expectations: list[Expectation] = Field(min_length=1)
    meta: dict[str, Any] | None = None
    notes: str | None = None
    id: str | None = None


def _conditions(condition: Any) -> Iterator[dict[str, Any]]:
    if isinstance(condition, dict):
        yield condition
        for inner in condition.get("conditions") or ():
            yield from _conditions(inner)


def _is_structured(condition: Any) -> bool:
    if not isinstance(condition, dict):
        return False
    for part in _conditions(condition):
        if part.get("type") not in ("comparison", "nullity", "and", "or") or "pass_through_filter" in part:
            return False
    return True


def columns_read(expectation: Expectation) -> list[str]:
    """Those it is about, and those in its row condition."""
    names = list(expectation.columns)
    for part in _conditions(expectation.kwargs.get("row_condition")):
        if isinstance(part.get("column"), dict):
            names.append(str(part["column"].get("name")))
    return names


@dataclass(frozen=True)
class Suite:
    """Great Expectations is imported only when a suite is first built, so reading one is quick."""

    document: Document
    file: SuiteFile

    @property
    def columns(self) -> list[str]:
        names = [name for expectation in self.file.expectations for name in columns_read(expectation)]
        return list(dict.fromkeys(names))

    def require_columns(self, task: Task, header: Collection[str]) -> None:
        """A column that no file has is a mistake in the suite, and not in the data."""
        known = [*header, *_roles(task)]
        problems = []
        for at, expectation in enumerate(self.file.expectations):
            for name in columns_read(expectation):
                if not is_offered(name, known) and expectation.type != "expect_column_to_exist":
                    message = f"the predictions have no column '{name}'. {suggest(name, known)}"
                    problems.append(self.document.problem(("expectations", at, "kwargs", "column"), message))
        if problems:
            raise InputError("\n".join(problems))

    @cached_property
    def built(self) -> list[Any]:
        from great_expectations.expectations import registry

        kinds = [
            kind
            for kind in registry.list_registered_expectation_implementations()
            if not any(word in kind for word in NEEDS_SQL)
        ]
        built = []
        problems = []
        for at, expectation in enumerate(self.file.expectations):
            place = ("expectations", at)
            condition = expectation.kwargs.get("row_condition")
            if expectation.type not in kinds:
                message = f"unknown expectation '{expectation.type}'. {suggest(expectation.type, kinds)}"
                problems.append(self.document.problem((*place, "type"), message))
            elif condition is not None and not _is_structured(condition):
                message = (
                    "row_condition must be structured (type: comparison, nullity, and, or). Text would run as code."
                )
                problems.append(self.document.problem((*place, "kwargs", "row_condition"), message))
            else:
                kind = registry.get_expectation_impl(expectation.type)
                arguments = expectation.kwargs | {"meta": {"at": at}}
                try:
                    built.append(kind(**arguments))
                except Exception as error:
                    for key, message in _complaints(error, kind):
                        problems.append(self.document.problem((*place, "kwargs", key), message))
        if problems:
            raise InputError("\n".join(problems))
        return built

    def verify(self) -> int:
        """Build every expectation, and say how many there are."""
        return len(self.built)

    @cached_property
    def _batches(self) -> Any:
        import great_expectations as gx
        from great_expectations.data_context.types.base import ProgressBarsConfig

        # Its log quotes the values that an expectation stumbled on.
        logging.getLogger("great_expectations").setLevel(logging.CRITICAL)
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        return (
            context.data_sources.add_pandas("govern")
            .add_dataframe_asset("window")
            .add_batch_definition_whole_dataframe("window")
        )

    def validate(self, rows: Rows, own: Any, task: Task, header: Sequence[str], final: bool) -> list[Check]:
        """`own` is a frame of the source's columns in its own types, or None for text. Expectations on the outcome
        wait until the window is final, since outcomes are missing until then."""
        outcome = {plain(name) for name, role in _roles(task).items() if role == "outcome"}
        due = [
            at for at, each in enumerate(self.file.expectations) if final or not outcome & set(map(plain, each.columns))
        ]
        return list(self.run(due, frame_of(rows, own, task, self.columns), header, outcome).values())

    def run(self, due: Sequence[int], frame: Any, header: Sequence[str], outcome: Collection[str]) -> dict[int, Check]:
        """The expectations at these places in the suite."""
        on_header = [at for at in due if self.file.expectations[at].type.startswith("expect_table_column")]
        results = self._results([at for at in due if at not in on_header], frame)
        results |= self._results(on_header, frame.iloc[:0].reindex(columns=header))
        return {at: _check(self.file.expectations[at], results[at], frame, outcome) for at in sorted(results)}

    def _results(self, due: Sequence[int], frame: Any) -> dict[int, Any]:
        import great_expectations as gx

        if not due:
            return {}
        with _turn, warnings.catch_warnings(action="ignore"):
            report = self._batches.get_batch({"dataframe": frame}).validate(
                gx.ExpectationSuite("window", [self.built[at].copy() for at in due]),
                result_format={"result_format": "BASIC", "partial_unexpected_count": 0},
            )
        return {result.expectation_config.meta["at"]: result for result in report.results}


def load_suite(path: Path) -> Suite:
    document = yamlfile.read(path)
    written = document.data.get("expectations")
    first = written[0] if isinstance(written, list) and written else None
    if "expectation_suite_name" in document.data or (isinstance(first, dict) and "expectation_type" in first):
        message = (
            "this suite is in the format of Great Expectations 0.18, and govern runs version 1. Rename each "
            "`expectation_type` to `type` and `expectation_suite_name` to `name`, and remove `data_asset_type` and "
            "`ge_cloud_id`."
        )
        raise InputError(document.problem((), message))
    return Suite(document, document.parse(SuiteFile))


def _complaints(error: Exception, kind: Any) -> Iterator[tuple[str, str]]:
    if not hasattr(error, "errors"):
        yield "", f"{str(error).splitlines()[0].rstrip('.')}."
        return
    details = {str(detail["loc"][0]): detail for detail in error.errors()}
    for key, detail in details.items():
        if detail["type"] == "value_error.extra":
            yield key, f"unknown key '{key}'. {suggest(key, kind.__fields__)}"
        else:
            prefix = "" if key == "__root__" else f"{key}: "
            yield key, prefix + detail["msg"].rstrip(".") + "."


def _roles(task: Task) -> dict[str, str]:
    """The role behind each name that a suite may use: the column's own, or the role's, as the starters do."""
    by_column = {name: f"score{at}" for at, name in enumerate(task.columns.score.values())}
    for role in ROLES[1:]:
        if name := getattr(task.columns, role):
            by_column[name] = role
    by_role = {role: role for role in by_column.values() if role in ROLES}
    return {"score": "score0"} | by_role | by_column


def _typed_label(text: str) -> bool | int | str:
    if text in ("true", "false"):
        return text == "true"
    return int(text) if text.isdigit() else text


def _from_text(series: Any) -> Any:
    """Whole numbers are integers, as pandas would read them."""
    is_whole = series.dtype.kind == "f" and (series % 1 == 0).all() and (series.abs() < 2**53).all()
    return series.astype("int64") if is_whole else series


def frame_of(rows: Rows, own: Any, task: Task, names: Collection[str]) -> Any:
    """A name is the source's own column where it has one, and else a role."""
    import pandas as pd

    roles = {plain(name): role for name, role in _roles(task).items()}
    read, columns = rows.columns.column_names, {}
    for name in names:
        role = roles.get(plain(name))
        # The starters expect `score` to run from 0 to 1, and a list of events has no negatives of its own.
        is_rewritten = (name == "score" and task.score_kind == "percent") or (role == "outcome" and task.positives_only)
        is_own_name = any(plain(name) == plain(each) for each in _role_columns(task))
        if own is not None and name in own and not (is_rewritten and is_own_name):
            columns[name] = own[name]
        elif not is_own_name and (places := matches(name, read)):
            columns[name] = _from_text(rows.series(read[places[0]]))
        elif role == "outcome":
            spelled = [_typed_label(text) for text in rows.labels]
            columns[name] = pd.Series(pd.array([*spelled, None], dtype=object)[rows.label.clip(-1)]).infer_objects()
        elif role in rows.roles.column_names:
            columns[name] = rows.roles[role].to_pandas()
    return pd.DataFrame(columns, index=pd.RangeIndex(len(rows)), copy=False)


def _role_columns(task: Task) -> list[str]:
    """Those that are always read in their roles."""
    return [name for name in (*task.columns.score.values(), task.columns.outcome, task.columns.time) if name]


def _check(expectation: Expectation, result: Any, frame: Any, outcome: Collection[str]) -> Check:
    counts = result.result or {}
    about_nulls = "null" in expectation.type or "exist" in expectation.type
    empty = [
        name
        for name in expectation.columns
        if name in frame and plain(name) not in outcome and frame[name].isna().all()
    ]
    detail = ""
    if not result.success and counts.get("unexpected_count") is not None and "element_count" in counts:
        detail = f"{counts['unexpected_count']:,} of {counts['element_count']:,} rows fail"
    elif not result.success:
        detail = "not met" if counts or about_nulls else "could not be evaluated on these values"
        if not counts and any(name in frame and frame[name].dtype.kind == "M" for name in expectation.columns):
            detail += ". A bound on a timestamp needs a time of day, and a zone if the column has one"
    elif empty and not about_nulls and "row_condition" not in expectation.kwargs:
        # Great Expectations passes a range check on a column with no values at all.
        detail = f"column '{empty[0]}' is empty"
    severity = expectation.kwargs.get("severity", expectation.severity)
    return Check(expectation.title, not detail, detail, severity == "critical")
