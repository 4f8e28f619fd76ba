"""What a classifier's log holds and how to measure it. A monitor and `assess` share these settings."""

import re
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, SecretStr, ValidationInfo, field_validator, model_validator

from govern.config import limits
from govern.config.urls import ENCODE, spills_over
from govern.config.values import Duration, Label, Labels, Number, Share, beside_file, listed
from govern.config.yamlfile import Strict

Period = Literal["hour", "day", "week", "month", "quarter"]
Kind = Literal["number", "category", "text", "boolean"]
OTHER_NAMES = {"numeric": "number", "float": "number", "integer": "number", "int": "number", "bool": "boolean"}
OTHER_NAMES |= {"categorical": "category", "string": "category"}
TIME_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds", "days", "spreadsheet")


class Source(Strict):
    """Files, a lake table, or a table or query in a database."""

    path: str | None = None
    sheet: str | None = None
    header: Labels = ()
    catalog: str | None = None
    url: SecretStr | None = None
    table: str | None = None
    query: str | None = None
    where: str | None = None
    changed: str | None = None

    @field_validator("path")
    @classmethod
    def _located(cls, path: str, info: ValidationInfo) -> str:
        if path.startswith("file://"):
            path = path.removeprefix("file://")
        if spills_over(path) and not path.startswith("http"):
            raise ValueError(ENCODE)
        return path if "://" in path else str(beside_file(path, info))

    @field_validator("url")
    @classmethod
    def _located_database(cls, url: SecretStr, info: ValidationInfo) -> SecretStr:
        scheme, _, file = url.get_secret_value().partition(":///")
        return SecretStr(f"sqlite:///{beside_file(file, info)}") if scheme == "sqlite" else url

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = {key for key in ("path", "url", "catalog", "table", "query") if getattr(self, key)}
        if given - {"query"} not in ({"path"}, {"catalog", "table"}) and given not in (
            {"url", "table"},
            {"url", "query"},
        ):
            raise ValueError("give a `path`, or `url` with either `table` or `query`, or `catalog` with `table`")
        if (self.changed and not self.url) or ((self.sheet or self.header) and not self.path):
            raise ValueError("`changed` is for a database, and `sheet` and `header` are for files")
        return self


def _path_alone(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


SourceSetting = Annotated[Source, BeforeValidator(_path_alone, json_schema_input_type=str | Source)]


class Columns(Strict):
    score: dict[Label, Label]
    """Class to column. A binary score has the one key ''."""
    outcome: Label | None = None
    id: Label | None = None
    time: Label | None = None
    outcome_time: Label | None = None
    version: Label | None = None
    decision: Label | None = None
    weight: Label | None = None
    entity: Label | None = None
    treated: Label | None = None

    @field_validator("score", mode="before", json_schema_input_type=str | dict[str, str])
    @classmethod
    def _classes(cls, score: Any) -> Any:
        if not isinstance(score, dict):
            return {"": score}
        if list(score) != [""] and not 2 <= len(score) <= limits.CLASSES:
            raise ValueError(f"name one column, or a column for each of 2 to {limits.CLASSES} classes")
        return score


class Cut(Strict):
    """One column of a subgroup: by its values, or in bands that start at each of `edges`."""

    column: Label
    edges: tuple[Number, ...] = ()

    @field_validator("edges")
    @classmethod
    def _rising(cls, edges: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(edges)))


def _cuts(value: Any) -> list[Any]:
    cuts: list[Any] = []
    for part in listed(value):
        if isinstance(part, dict) and not isinstance(part.get("column"), str):
            cuts += [{"column": column, "edges": listed(edges)} for column, edges in part.items()]
        elif isinstance(part, Cut | dict):
            cuts.append(part)
        else:
            cuts.append({"column": part})
    return cuts


Band = str | dict[str, list[float]]
Subgroup = Annotated[tuple[Cut, ...], Field(min_length=1), BeforeValidator(_cuts, Band | list[Band])]


class Amount(Strict):
    """A sum of money: `times` alone, or `times` each row's value in `column`."""

    column: str | None = None
    times: Number = 1.0


def _amount(value: Any) -> Any:
    if isinstance(value, str) and not value.lstrip("-").replace(".", "", 1).isdigit():
        return {"column": value}
    return value if isinstance(value, dict | Amount) else {"times": value}


Money = Annotated[Amount, BeforeValidator(_amount, json_schema_input_type=float | str | Amount)]


class Cells(Strict):
    true_positive: Money | None = None
    false_positive: Money | None = None
    false_negative: Money | None = None
    true_negative: Money | None = None


class Costs(Cells):
    action: Money | None = None
    success_rate: Share = 1.0
    review: Number = 0.0
    matrix: dict[Label, dict[Label, Number]] | None = None


def _kind(name: Any) -> Any:
    word = str(name).strip().lower()
    return OTHER_NAMES.get(word, word)


class Task(Strict):
    columns: Columns
    types: dict[Label, Annotated[Kind, BeforeValidator(_kind)]] = Field(default_factory=dict)
    bad_rows: Annotated[Number, Field(ge=0, lt=1)] = 0.005
    repeated_ids: Literal["set aside", "last"] = "set aside"
    positive: Label | None = None
    negative: Labels = ()
    missing: Labels = ()
    flagged: Labels = ()
    score_kind: Literal["probability", "percent", "rank"] = "probability"
    threshold: Number | None = None
    costs: Costs | None = None
    profits: Cells | None = None
    capacity: Share | None = None
    review_band: tuple[Number, Number] | None = None
    beta: Annotated[Number, Field(gt=0)] = 2.0
    features: Labels = ()
    subgroups: Annotated[tuple[Subgroup, ...], BeforeValidator(listed)] = ()
    compare_to: dict[Label, Label] = Field(default_factory=dict)
    flags: Labels = ()
    drift_tests: Labels = ()
    window: Period | None = None
    timezone: str = "UTC"
    date_order: Literal["day first", "month first", "year first"] | None = None
    time_format: Labels = ()
    decimal: Literal["point", "comma"] | None = None
    outcomes_final_after: Duration | None = None
    positives_only: bool = False
    match_outcomes_by: Literal["id", "entity"] = "id"
    horizon: Duration | None = None
    population: dict[Label, Labels] = Field(default_factory=dict)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"'{name}' is not a time zone such as UTC or Europe/Lisbon") from None
        return name

    @field_validator("time_format")
    @classmethod
    def _patterns(cls, formats: tuple[str, ...]) -> tuple[str, ...]:
        for each in formats:
            if each not in TIME_UNITS and not re.fullmatch(r"([^%]|%-?[aAbBcdfgHIjmMnpSUwWxXyYzZ%])*%[yYc].*", each):
                raise ValueError(
                    f"'{each}' is neither a pattern with a year, such as '%d/%m/%Y %H:%M', nor one of: "
                    + ", ".join(TIME_UNITS)
                )
        return formats

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.probabilities and self.threshold is not None and not 0 <= self.threshold <= 1:
            raise ValueError(
                f"threshold {self.threshold:g} is outside 0 to 1. If scores are ranks, say so (score_kind)"
            )
        self._check_outcome_settings()
        self._check_subgroups()
        for name in self.number_columns:
            if self.types.get(name, "number") != "number":
                raise ValueError(f"types: '{name}' must be a number, for bands or costs")
        if self.review_band and self.review_band[0] >= self.review_band[1]:
            raise ValueError("review_band should be [lower score, higher score]")
        if self.classes:
            self._refuse_binary_settings()
        if self.costs:
            self._check_cost_matrix(self.costs)
        return self

    def _check_outcome_settings(self) -> None:
        if self.match_outcomes_by == "entity":
            has_columns = self.columns.entity and self.columns.outcome_time and self.columns.time
            has_horizon = self.horizon or self.outcomes_final_after
            if not (has_columns and has_horizon):
                raise ValueError(
                    "matching outcomes by entity needs the columns `entity`, `time` and `outcome_time`, and a `horizon`"
                )
        if self.horizon and self.outcomes_final_after is not None and self.horizon > self.outcomes_final_after:
            raise ValueError("outcomes cannot be final before the `horizon` has passed")

    def _check_subgroups(self) -> None:
        for cuts in self.subgroups:
            for cut in cuts:
                if not cut.edges and cut.column in (self.columns.id, self.columns.entity):
                    raise ValueError(f"subgroup '{cut.column}' identifies rows or people. An id is no subgroup")

    def _refuse_binary_settings(self) -> None:
        for key in ("positive", "positives_only", "threshold", "capacity", "review_band", "profits"):
            if getattr(self, key):
                raise ValueError(f"'{key}' needs a single score column")
        if not self.probabilities:
            raise ValueError("'score_kind: rank' needs a single score column")

    def _check_cost_matrix(self, costs: Costs) -> None:
        if bool(self.classes) != bool(costs.matrix):
            raise ValueError("costs take a `matrix` when there is a score for each class, and only then")
        for actual, row in (costs.matrix or {}).items():
            unknown = {actual, *row} - set(self.classes)
            if unknown:
                raise ValueError(f"the cost matrix names '{min(unknown)}', which is not one of the classes")

    @property
    def classes(self) -> tuple[str, ...]:
        """Empty for a binary model."""
        return tuple(name for name in self.columns.score if name)

    @property
    def probabilities(self) -> bool:
        return self.score_kind != "rank"

    @property
    def population_text(self) -> str:
        return " and ".join(f"{name} = {' or '.join(values)}" for name, values in self.population.items())

    @property
    def priced(self) -> bool:
        return bool(self.costs or self.profits)

    @property
    def money_columns(self) -> list[str]:
        columns = []
        for cells in (self.costs, self.profits):
            if cells is None:
                continue
            for _, amount in cells:
                if isinstance(amount, Amount) and amount.column:
                    columns.append(amount.column)
        return columns

    @property
    def number_columns(self) -> list[str]:
        """Columns that these settings need to hold numbers."""
        return [cut.column for cuts in self.subgroups for cut in cuts if cut.edges] + self.money_columns

    @property
    def grouping_columns(self) -> list[str]:
        return [cut.column for cuts in self.subgroups for cut in cuts]

    @property
    def other_columns(self) -> list[str]:
        """Every column that measuring reads, beside those with a role."""
        names = [*self.features, *self.grouping_columns, *self.money_columns, *self.flags, *self.population]
        return list(dict.fromkeys(names))
