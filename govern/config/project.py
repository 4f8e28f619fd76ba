"""govern.yaml: where the servers are, where alerts go, and the monitors."""

import hashlib
import os
import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from cronsim import CronSim, CronSimError
from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from govern.config import limits, yamlfile
from govern.config.task import Columns, Period, SourceSetting, Task
from govern.config.urls import ENCODE, is_unclear, spills_over
from govern.config.values import Duration, FilePath, Label, Labels, listed
from govern.config.yamlfile import VARIABLE, Document, Place, Strict, shown
from govern.errors import InputError, suggest

FILE = "govern.yaml"


def _with_scheme(url: SecretStr | None, *schemes: str) -> SecretStr | None:
    if url and not VARIABLE.search(text := url.get_secret_value()):
        try:
            parts = urlsplit(text)
            valid = parts.scheme in schemes and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ValueError(f"should be a URL that starts with {' or '.join(f'{name}://' for name in schemes)}")
    return url


def _unmistakable(url: SecretStr | None) -> SecretStr | None:
    """Of one whose host is named in messages."""
    text = url.get_secret_value() if url else ""
    is_mistakable = spills_over if text.startswith(("http", "smtp")) else is_unclear
    if is_mistakable(text):
        raise ValueError(ENCODE)
    return url


class Channel(Strict):
    slack: SecretStr | None = None
    email: Labels = ()
    smtp: SecretStr | None = None
    webhook: SecretStr | None = None
    secret: SecretStr | None = None
    sender: str | None = Field(None, alias="from")

    @property
    def recipients(self) -> list[str]:
        """`slack`, `webhook` and email addresses."""
        return [*(name for name in ("slack", "webhook") if getattr(self, name)), *self.email]

    @field_validator("slack", "webhook")
    @classmethod
    def _http(cls, url: SecretStr | None) -> SecretStr | None:
        return _with_scheme(url, "https", "http")

    @field_validator("smtp")
    @classmethod
    def _smtp(cls, url: SecretStr | None) -> SecretStr | None:
        return _with_scheme(_unmistakable(url), "smtp", "smtps")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.slack or self.email or self.webhook):
            raise ValueError("a channel needs `slack`, `email` or `webhook`")
        if self.webhook and not self.secret:
            raise ValueError("`webhook` needs a `secret` to sign with")
        if self.email and not (self.smtp and self.sender):
            raise ValueError("`email` needs `smtp` and `from` beside it")
        for address in (*self.email, *filter(None, [self.sender])):
            if not VARIABLE.search(address) and not re.fullmatch(r"[^@\r\n]+@[^@\s]+", address):
                raise ValueError(f"{address!r} is not an email address")
        return self


Family = Literal["champion", "logistic", "lda", "naive_bayes", "qda", "knn", "boosting"]


class Repair(Strict):
    candidates: Annotated[tuple[Family, ...], BeforeValidator(listed)] = get_args(Family)
    allow_stored_rows: bool = False
    trainer: str | None = None
    deployment: str | None = None
    timeout: Duration = timedelta(hours=1)

    @model_validator(mode="after")
    def _one_trainer(self) -> Self:
        if self.trainer and self.deployment:
            raise ValueError("give `trainer` or `deployment`, not both")
        if self.trainer and not re.fullmatch(r"[\w./]+:\w+", self.trainer):
            raise ValueError("trainer should be module:function, such as training:fit")
        return self


class Card(Strict):
    """For the model card in an audit pack."""

    purpose: str | None = None
    lawful_basis: str | None = None
    assumptions: str | None = None
    exclusions: str | None = None
    limits: str | None = None
    human_review: str | None = None
    appeal: str | None = None


WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def _day(value: Any) -> str:
    text = str(value).strip().lower().removesuffix(" 00:00:00")
    for name in WEEKDAYS:
        if text in (name, name[:3]):
            return name
    try:
        day = date.fromisoformat(f"2024-{text}" if len(text) == 5 else text)  # a leap year has every day
    except ValueError:
        raise ValueError(f"'{value}' is not a day such as 2027-07-01, 07-01 or saturday") from None
    return f"{day:%m-%d}" if len(text) == 5 else day.isoformat()


def _day_format(day: str) -> str:
    if day in WEEKDAYS:
        return "%u"
    return "%m-%d" if len(day) == 5 else "%Y-%m-%d"


Day = Annotated[str, BeforeValidator(_day)]


class Pause(Strict):
    """Days on which the model is not meant to score: once, every year, or every week."""

    first: Day = Field(alias="from")
    last: Day = Field(alias="to")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if _day_format(self.first) != _day_format(self.last):
            raise ValueError("write `from` and `to` alike: both as dates, as a month and day, or as weekdays")
        if "%Y" in _day_format(self.first) and self.first > self.last:
            raise ValueError("`to` is before `from`")
        return self

    def covers(self, day: datetime) -> bool:
        text = day.strftime(_day_format(self.first))
        first, last = (str(WEEKDAYS.index(end) + 1) if end in WEEKDAYS else end for end in (self.first, self.last))
        if first > last:  # over the end of the year or the week
            return text >= first or text <= last
        return first <= text <= last


class LogColumns(Columns):
    time: Label
    outcome: Label


class Monitor(Task):
    model: Label
    predictions: SourceSetting
    outcomes: SourceSetting | None = None
    reference: SourceSetting | None = None
    columns: LogColumns
    protected: Labels = ()
    window: Period = "month"
    outcomes_final_after: Duration
    expectations: FilePath | None = None
    policy: FilePath
    repair: Repair = Field(default_factory=Repair)
    schedule: str | None = None
    pauses: Annotated[tuple[Pause, ...], BeforeValidator(listed)] = ()
    owner: str | None = None
    tier: Label | None = None
    card: Card = Field(default_factory=Card)
    retention: Duration | None = None
    smallest_group: int = Field(limits.SMALLEST_GROUP, ge=1)

    @model_validator(mode="after")
    def _joinable(self) -> Self:
        if self.outcomes and not self.columns.id and self.match_outcomes_by == "id":
            raise ValueError("`columns` needs an `id`, by which `outcomes` are joined")
        if not self.outcomes and self.match_outcomes_by == "entity":
            raise ValueError("matching outcomes by entity needs a source under `outcomes`")
        return self

    def paused(self, start: datetime, end: datetime) -> bool:
        """Whether a declared pause covers every day from `start` until `end`."""
        days = (start + timedelta(days=count) for count in range(max((end - start).days, 1)))
        return all(any(pause.covers(day) for pause in self.pauses) for day in days)

    @field_validator("schedule")
    @classmethod
    def _cron(cls, schedule: str | None) -> str | None:
        try:
            next(CronSim(schedule or "0 0 * * *", datetime.now()))
        except (CronSimError, StopIteration):
            raise ValueError(f"'{schedule}' is not a cron schedule such as '0 6 * * *'") from None
        return schedule


class Settings(Strict):
    mlflow: SecretStr | None = None
    mlflow_ui: str | None = None
    ledger: SecretStr | None = None
    channels: dict[str, Channel] = Field(default_factory=dict)
    heartbeat: SecretStr | None = None
    dask: Annotated[int, Field(ge=1)] | str | None = Field(None, union_mode="left_to_right")
    monitors: dict[str, Monitor] = Field(min_length=1)

    @field_validator("mlflow", "ledger")
    @classmethod
    def _login(cls, url: SecretStr | None) -> SecretStr | None:
        return _unmistakable(url)

    @field_validator("heartbeat")
    @classmethod
    def _http(cls, url: SecretStr | None) -> SecretStr | None:
        return _with_scheme(url, "https", "http")


@dataclass(frozen=True)
class Project:
    folder: Path
    settings: Settings
    document: Document

    @property
    def state(self) -> Path:
        return self.folder / ".govern"

    @property
    def mlflow_uri(self) -> str:
        return self._url("mlflow", os.environ.get("MLFLOW_TRACKING_URI"))

    @property
    def ledger_url(self) -> str:
        return self._url("ledger", os.environ.get("GOVERN_LEDGER"))

    def _url(self, key: Literal["mlflow", "ledger"], fallback: str | None = None) -> str:
        given = getattr(self.settings, key)
        if not given and (not fallback or key == "mlflow"):
            return fallback or f"sqlite:///{self.state / key}.db"
        url = given.get_secret_value() if given else fallback or ""
        if url.startswith("sqlite:///") or (key == "ledger" and "://" not in url):
            return f"sqlite:///{self.folder / url.removeprefix('sqlite:///')}"
        return str(url)

    def names(self, wanted: str | None = None) -> list[str]:
        """The one monitor asked for, or all of them."""
        known = list(self.settings.monitors)
        if wanted is not None and wanted not in known:
            raise InputError(f"{shown(self.document.path)}: no monitor is named '{wanted}'. {suggest(wanted, known)}")
        return known if wanted is None else [wanted]

    def document_digest(self, name: str) -> str:
        """Of a monitor's settings, secrets aside. It tells a slip in govern.yaml from a change in the data."""
        harmless = {"owner", "tier", "card", "schedule", "pauses", "retention", "smallest_group"}
        written = self.settings.monitors[name].model_dump_json(exclude=harmless, exclude_defaults=True)
        return hashlib.sha256(written.encode()).hexdigest()

    def require_environment(self, *under: Place) -> None:
        """Secrets are needed only by the commands that use them, so each asks for its own."""
        unset = [
            self.document.problem(place, f"the environment variable {name} is not set.")
            for place, name in self.document.unset.items()
            if any(place[: len(prefix)] == prefix for prefix in under)
        ]
        if unset:
            raise InputError("\n".join(unset))


def load_project(folder: Path | str) -> Project:
    folder = Path(folder).absolute()
    if not (folder / FILE).is_file():
        raise InputError(
            f"{shown(folder / FILE)} does not exist. Start a project with `govern init`, or use --project."
        )
    document = yamlfile.read(folder / FILE, environment=True)
    project = Project(folder, document.parse(Settings), document)
    project.require_environment(("mlflow",), ("ledger",), ("dask",))
    return project
