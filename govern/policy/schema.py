"""What a policy file may say."""

import hashlib
import math
import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, ValidationInfo, WithJsonSchema, field_validator, model_validator

from govern.config.task import Subgroup
from govern.config.values import Duration, Label, Labels, Number, Share, duration, listed, number
from govern.config.yamlfile import Strict
from govern.errors import suggest
from govern.metrics.registry import METRICS

LIMITS = ("at_least", "at_most", "between", "max_drop", "max_rise", "max_gap", "min_ratio")
Action = Literal["rethreshold", "recalibrate", "retrain", "repair"]
Severity = Literal["low", "medium", "high", "critical"]
SEVERITIES = get_args(Severity)
TOLD_ONLY = {"severity", "owner", "why", "notify", "action", "cooldown", "remind_every"}
"""Keys of a rule or a policy that no verdict depends on."""
EVERY_SUBGROUP, EVERY_PROTECTED = "subgroup", "protected"


def _bound(value: Any) -> float:
    """A number, or for staleness a length of time in days."""
    return duration(value) / timedelta(days=1) if re.search(r"\d *[a-df-z]", str(value)) else number(value)


def _windows(value: Any) -> int:
    if not (match := re.fullmatch(r"(\d+)( *windows?)?", str(value).strip())):
        raise ValueError(f"'{value}' is not a count such as '2 windows'")
    return int(match[1])


class Change(Strict):
    size: Annotated[Number, Field(ge=0)]
    relative: bool = False


def _change(value: Any) -> Any:
    if isinstance(value, dict | Change):
        return value
    size, relative = re.subn(r" +of (the )?reference$", "", str(value))
    return {"size": size, "relative": bool(relative)}


def _yearly(value: Any) -> str:
    return re.sub(r" +(a|per) year$", "", str(value))


Bound = Annotated[float, BeforeValidator(_bound, json_schema_input_type=float | str)]
Moved = Annotated[Change, BeforeValidator(_change, json_schema_input_type=float | str)]


@dataclass(frozen=True)
class Limit:
    """The range that a figure must stay in, and what that figure is."""

    low: float
    high: float
    kind: Literal["value", "change", "relative change", "gap", "ratio"]

    def excess(self, value: float) -> float:
        """How far outside the range; zero or less inside it."""
        over = max(self.low - value, value - self.high)
        return 0.0 if abs(over) < 1e-12 else over

    @property
    def sides(self) -> int:
        return math.isfinite(self.low) + math.isfinite(self.high)


class Rule(Strict):
    name: Annotated[Label, Field(min_length=1, max_length=200)]
    metric: Annotated[str, WithJsonSchema({"enum": list(METRICS)})]
    feature: Labels = ()
    of_class: Labels = Field((), alias="class")
    for_each: Annotated[tuple[Subgroup, ...], BeforeValidator(listed, str | dict | list)] = ()
    at_least: Bound | None = None
    at_most: Bound | None = None
    between: tuple[Bound, Bound] | None = None
    max_drop: Moved | None = None
    max_rise: Moved | None = None
    max_gap: Annotated[Number, Field(ge=0)] | None = None
    min_ratio: Share | None = None
    against: Label | None = None
    lasting: Annotated[int, Field(ge=1, le=100), BeforeValidator(_windows, int | str)] = Field(1, alias="for")
    hard: bool = False
    min_rows: Annotated[int, Field(ge=1)] = 50
    min_events: Annotated[int, Field(ge=0)] = 10
    severity: Severity = "medium"
    owner: str | None = None
    why: str | None = None
    notify: Labels | None = None
    action: Action | None = None
    cooldown: Duration | None = None

    @field_validator("metric")
    @classmethod
    def _registered(cls, name: str) -> str:
        if name not in METRICS:
            raise ValueError(f"no metric is named '{name}'. {suggest(name, METRICS)}")
        return name

    @field_validator("at_least", "at_most", "between", "max_gap")
    @classmethod
    def _in_range(cls, limit: Any, info: ValidationInfo) -> Any:
        name, ends = info.data.get("metric"), listed(limit)
        if limit is None:
            return None
        if name and (METRICS[name].percent or name in ("roc_auc", "f1")) and (most := max(map(abs, ends))) > 1:
            raise ValueError(f"{name} cannot pass 100%, but the limit is {most:g}. Did you mean {most:g}%?")
        if ends[0] > ends[-1]:
            raise ValueError("put the lower number first")
        return limit

    @model_validator(mode="after")
    def _one_limit(self) -> Self:
        given, metric = {key for key in LIMITS if getattr(self, key) is not None}, METRICS[self.metric]
        if not given:
            raise ValueError(f"'{self.name}' has no limit. {suggest('', LIMITS)}")
        if len(given) > 1 and given not in ({"at_least", "at_most"}, {"max_drop", "max_rise"}):
            raise ValueError(f"'{self.name}' has {' and '.join(sorted(given))}. Make them separate rules")
        if self.max_drop and self.max_rise and self.max_drop.relative != self.max_rise.relative:
            raise ValueError(f"'{self.name}' mixes points with a share of the reference. Make them separate rules")
        if self.limit.low > self.limit.high:
            raise ValueError(f"'{self.name}' can never pass: at_least is above at_most")
        if self.limit.kind in ("gap", "ratio") and not self.for_each:
            raise ValueError(f"'{self.name}' compares groups, so it needs `for_each`")
        if self.against and self.limit.kind not in ("gap", "ratio"):
            raise ValueError(f"'{self.name}' has `against`, which goes with max_gap or min_ratio")
        if self.limit.kind != "value" and not (metric.compute and metric.pooled):
            raise ValueError(f"{self.metric} takes only at_least, at_most or between")
        if metric.interval is None and not self.hard:
            raise ValueError(f"{self.metric} has no interval, so only a limit with `hard: true` can judge it")
        if self.for_each and self.metric in ("staleness", "failed_expectations"):
            raise ValueError(f"{self.metric} is not measured by subgroup")
        return self

    @property
    def limit(self) -> Limit:
        if self.max_gap is not None:
            return Limit(-self.max_gap if self.against else -math.inf, self.max_gap, "gap")
        if self.min_ratio is not None:
            return Limit(self.min_ratio, math.inf, "ratio")
        if change := self.max_drop or self.max_rise:
            drop, rise = (moved.size if moved else math.inf for moved in (self.max_drop, self.max_rise))
            return Limit(-drop, rise, "relative change" if change.relative else "change")
        low, high = self.between or (self.at_least, self.at_most)
        return Limit(-math.inf if low is None else low, math.inf if high is None else high, "value")

    @property
    def needs_outcomes(self) -> bool:
        return "outcomes" in METRICS[self.metric].needs or self.metric == "outcome_coverage"

    @property
    def is_fact(self) -> bool:
        """About the data itself, with no noise to allow for."""
        return self.metric in ("rows", "failed_expectations", "staleness")

    @property
    def is_about_inputs(self) -> bool:
        """Its figure comes from the inputs or a flag, so how well the scores match outcomes cannot explain it."""
        needs = METRICS[self.metric].needs
        drift = "reference" in needs and "outcomes" not in needs and not self.metric.startswith("estimated_")
        return drift or self.metric == "flag_rate"

    def judges_like(self, other: "Rule | None") -> bool:
        return other is not None and self.model_dump(exclude=TOLD_ONLY) == other.model_dump(exclude=TOLD_ONLY)

    @property
    def pooled(self) -> bool:
        """Whether its figure can be taken over several windows."""
        return METRICS[self.metric].pooled and METRICS[self.metric].compute is not None

    @property
    def budgeted(self) -> bool:
        return not self.hard and not self.is_fact and METRICS[self.metric].compute is not None


class Policy(Strict):
    extends: str | None = None
    drop: Labels = ()
    false_alarm_budget: Annotated[Share, Field(le=0.5), BeforeValidator(_yearly, float | str)] = 0.05
    rules: tuple[Rule, ...] = ()
    notify: Labels | None = None
    remind_every: Duration = timedelta(days=14)
    cooldown: Duration = timedelta(days=14)
    min_coverage: Annotated[Number, Field(ge=0, le=1)] = 0.5
    promotion: Literal["needs_approval", "automatic"] = "needs_approval"
    max_changed: Annotated[Number, Field(ge=0, le=1)] = 0.1
    approvers: Labels = ()

    @property
    def hash(self) -> str:
        """Of what the policy means, so that a comment or a reordered key changes nothing."""
        return hashlib.sha256(
            self.model_dump_json(exclude={"extends", "drop"}, exclude_defaults=True).encode()
        ).hexdigest()[:16]

    def rule(self, name: str | None) -> Rule | None:
        return next((rule for rule in self.rules if rule.name == name), None)

    def written(self) -> dict[str, Any]:
        """The whole policy as JSON that `Policy.model_validate` reads back."""
        return self.model_dump(mode="json", by_alias=True, exclude={"extends", "drop"}, exclude_none=True)
