"""What the command line and the review pages call to read a status and to decide."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, get_args

from govern.clock import Clock
from govern.config.project import Project
from govern.data.windows import now, to_utc
from govern.errors import GovernError, InputError, ServiceError
from govern.governance import promotions
from govern.governance.authority import Actor, NotAllowed
from govern.governance.decisions import Decider, Request, Verb
from govern.governance.monitors import MonitorRecord
from govern.governance.record import ModelRecord, fold, known_by
from govern.governance.recorder import Services
from govern.governance.state import ModelState, model_state
from govern.integrations.registry import RegisteredModel
from govern.pipeline.ownership import former_monitors, is_own_record
from govern.pipeline.settings import declaration
from govern.policy.schema import Action
from govern.report import wording


def _with_new_monitors(project: Project, services: Services, record: ModelRecord) -> ModelRecord:
    """One that has just been written into govern.yaml counts as unrun, before any run has put it on the record."""
    for name, monitor in project.settings.monitors.items():
        if record.monitors and monitor.model == record.model and name not in record.monitors:
            record.monitors[name] = MonitorRecord(name, declaration(project, name, services.registry))
    return record


def model_status(project: Project, services: Services, model: str, as_of: datetime | None = None) -> ModelState:
    """The model's state now, or as the record had it at the end of the day `as_of`."""
    record = services.record(model)
    if not is_own_record(project, services, record):
        raise promotions.ForeignModel(model)
    if as_of is None:
        return model_state(_with_new_monitors(project, services, record), now())
    zones = [each.timezone for each in project.settings.monitors.values() if each.model == model]
    zone = record.zone if record.monitors else zones[0]
    Clock.start(zone, as_of)
    moment = min(to_utc(as_of + timedelta(days=1), zone) - timedelta(seconds=1), now())
    with services.ledger.read() as session:
        return model_state(fold(ModelRecord(model), known_by(session.entries(model), moment)), moment)


@dataclass(frozen=True)
class ProjectStatus:
    models: dict[str, ModelState]
    monitors: list[tuple[str, str]]
    """The model and name of each."""


def status(
    project: Project, services: Services, monitor: str | None = None, as_of: datetime | None = None
) -> ProjectStatus:
    """Of one monitor's model; else of all, with those that have left govern.yaml and are not retired.

    An earlier day has the models and monitors of that day, and not today's.
    """
    written = [(project.settings.monitors[name].model, name) for name in project.names(monitor)]
    former = former_monitors(project, services) if monitor is None else []
    states = {model: model_status(project, services, model, as_of) for model in dict(written + former)}
    monitors = written + [(model, name) for model, name in former if name in states[model].monitors]
    if as_of and monitor is None:
        then = [(model, name) for model in sorted(states) for name in states[model].monitors]
        monitors = then or written
    return ProjectStatus({model: states[model] for model, _ in monitors}, monitors)


@dataclass(frozen=True)
class Decided:
    entry: int
    """The number of the ledger entry that records it."""
    answer: str


def _date(fields: Mapping[str, str], name: str) -> date | None:
    try:
        return date.fromisoformat(fields[name]) if fields.get(name) else None
    except ValueError:
        raise InputError(f"`{name}` is not a date such as 2027-05-31.") from None


def parse_request(fields: Mapping[str, str], actor: Actor) -> Request:
    """From a form or a command. `monitor` is `MODEL/MONITOR`, or the model's name alone."""
    action: Any = fields.get("action")
    remedy: Any = fields.get("remedy", "repair")
    if action not in get_args(Verb) or remedy not in get_args(Action):
        raise InputError("There is no such decision.")
    model, _, monitor = fields.get("monitor", "").partition("/")
    finding = fields.get("finding", "")
    return Request(
        action,
        model,
        actor,
        fields.get("reason", ""),
        monitor,
        fields.get("version") or None,
        fields.get("to") or None,
        int(finding) if re.fullmatch("[0-9]{1,9}", finding) else None,
        _date(fields, "since"),
        _date(fields, "until"),
        remedy,
    )


def _observe(services: Services, request: Request, as_of: datetime) -> RegisteredModel | None:
    """Bring the record up to date with MLflow, so that the decision is about things as they are. A model that MLflow
    no longer has can only be retired."""
    model, registry = request.model, services.registry
    record = services.record(model)
    if not record.monitors or (not record.promotions and request.action not in ("retire", "waive", "acknowledge")):
        raise InputError("This model has not been run yet, so there is nothing to decide.")
    if request.monitor and request.monitor not in record.monitors:
        raise InputError(f"The ledger has no monitor '{request.monitor}' of '{model}'.")
    may_be_gone = request.action == "retire" and (
        not record.located or record.located.address in ("", registry.address)
    )
    if not record.promotions or (may_be_gone and not registry.has_model(model)):
        return None
    registered, versions = registry.model(model), set(registry.versions(model))
    with services.recording(model) as recorder:
        if not promotions.is_same_model(recorder.session, recorder.record, registered):
            if may_be_gone:
                return None
            raise promotions.ForeignModel(model)
        if not recorder.record.retired:
            promotions.observe(recorder, registered, versions, as_of)
    return registered


def record_decision(services: Services, request: Request, clock: Clock | None = None) -> Decided:
    """With a `clock` that replays the past, it takes effect on that day."""
    from govern.pipeline.publish import show_model

    at = clock.as_of_utc if clock else now()
    if not services.ledger.exists:
        raise InputError("This model has not been run yet, so there is nothing to decide.")
    before = services.record(request.model)
    refusal = None
    with services.ledger.lock(f"aliases {request.model}"):
        registered = _observe(services, request, before.local(at))
        try:
            with services.recording(request.model, clock) as recorder:
                entry = Decider(recorder, request, registered, at).decide()
                answer = wording.answer(recorder.record, entry)
        except InputError as error:
            refusal = error
    # Even a refused decision may have brought to light what was done in MLflow.
    try:
        if registered and (not refusal or services.record(request.model).last != before.last):
            show_model(services, request.model)
    except GovernError as error:
        if not refusal:
            raise ServiceError(
                f"The decision is recorded, and the next run finishes showing it in MLflow. {error}"
            ) from None
    if refusal:
        raise refusal
    return Decided(entry.seq, answer)


def decide(services: Services, key: str, name: str | None, reason: str, **given: Any) -> str:
    """From the command line: as the authenticated user where MLflow knows one, else under a declared name."""
    registry = services.registry
    fields = {field: str(value) for field, value in given.items() if value is not None}
    fields |= {"monitor": key, "reason": reason}
    status, reply = registry.ask("GET", "/govern/api/user") if registry.remote else (404, {})
    if status == 401:
        raise NotAllowed("MLflow asks who you are. Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.")
    if reply.get("user"):
        status, reply = registry.ask("POST", "/govern/api/decide", fields | {"name": name})
        if status != 200:
            raise (ServiceError if status >= 500 else InputError)(reply.get("message", f"MLflow answered {status}."))
        return str(reply["message"])
    user = None
    if registry.remote:  # a server with basic auth but no plugin can still say who this is
        user = registry.ask("GET", "/api/2.0/mlflow/users/current")[1].get("user", {}).get("username")
    if user and name not in (None, user):
        raise NotAllowed(f"Authentication is on, so a self-declared name is refused. You are '{user}'.")
    if not (user or name):
        raise InputError("Say who decides, with --by NAME.")
    actor = Actor(user or name or "", authenticated=bool(user))
    return record_decision(services, parse_request(fields, actor)).answer
