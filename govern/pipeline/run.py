"""The main job. A `Runner` decides where its steps run: here, or as Prefect tasks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from govern.alerts import webhook
from govern.clock import Clock
from govern.config.project import Project
from govern.data.windows import now
from govern.errors import GovernError, ServiceError, explained
from govern.governance.promotions import ForeignModel, is_same_model
from govern.governance.recorder import Services, read_record
from govern.governance.state import ModelState, exit_status, model_state
from govern.pipeline import failures
from govern.pipeline.adopt import adopt
from govern.pipeline.judge import judge_windows
from govern.pipeline.measure import measure_windows
from govern.pipeline.notify import Delivery, deliver
from govern.pipeline.ownership import former_monitors, is_own_record
from govern.pipeline.plan import Due, plan_windows
from govern.pipeline.publish import publish, show_model
from govern.pipeline.pull import pull
from govern.pipeline.repair import repair
from govern.pipeline.services import RunServices
from govern.pipeline.settings import MonitorSettings, load_settings
from govern.pipeline.shadow import shadow
from govern.scratch import TRAINING, sweep

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]
"""Hears what is being done, and how many of how many parts are finished."""


@dataclass(frozen=True)
class MonitorResult:
    name: str
    model: str
    measured: int = 0
    error: str | None = None
    error_status: int = 0


@dataclass(frozen=True)
class RunResult:
    monitors: list[MonitorResult]
    states: dict[str, ModelState]
    """By model. One whose record cannot be read, or is another project's, has none."""
    delivery: Delivery = field(default_factory=Delivery)

    @property
    def errors(self) -> list[str]:
        return [*dict.fromkeys(each.error for each in self.monitors if each.error), *self.delivery.errors]

    def status_of(self, monitor: MonitorResult) -> str:
        """That of the monitor's model."""
        return self.states[monitor.model].status if monitor.model in self.states else "unknown"

    @property
    def exit_status(self) -> int:
        statuses = [each.error_status for each in self.monitors if each.error]
        if self.delivery.errors:
            statuses.append(ServiceError.exit_status)
        return min(statuses, default=exit_status(self.states.values()))


@dataclass
class Runner:
    progress: Progress = lambda doing, done, total: None
    unattended: bool = False
    """Nobody is watching, so even a mistake in the settings is worth an alert."""

    def call(self, step: Callable[..., Result], *arguments: Any) -> Result:
        return step(*arguments)

    def measure(self, settings: MonitorSettings, clock: Clock, services: RunServices, windows: Sequence[Due]) -> int:
        """Returns how many were measured. The others stand as they were."""
        if not windows:
            return 0
        count = 0
        for at, measured in enumerate(measure_windows(settings, clock, services, windows)):
            self.progress(f"{settings.name}: measured {windows[at].window.name}", at + 1, len(windows))
            count += measured
        return count

    def monitors(self, project: Project, names: Sequence[str], as_of: datetime | None) -> list[MonitorResult]:
        return [run_monitor(project, name, as_of, self, alone=len(names) == 1) for name in names]


def _steps(settings: MonitorSettings, clock: Clock, services: RunServices, runner: Runner) -> int:
    """Returns how many windows were measured."""
    name = settings.name
    runner.progress(f"{name}: reading", 0, 1)
    pulled = runner.call(pull, settings, clock, services)
    terms = runner.call(adopt, settings, clock, services, pulled.terms)
    if terms is None:
        show_model(services, settings.model)
        return 0
    if terms != pulled.terms:
        settings = settings.under(terms)
        services = RunServices.open(settings, services)
        pulled = runner.call(pull, settings, clock, services)
    windows = runner.call(plan_windows, settings, clock, services, pulled.contents)
    measured = runner.measure(settings, clock, services, windows)
    runner.progress(f"{name}: judging", 0, 1)
    runner.call(judge_windows, settings, clock, services, pulled.contents)
    runner.progress(f"{name}: repairing", 0, 1)
    runner.call(shadow, settings, clock, services)
    if runner.call(repair, settings, clock, services):
        runner.call(judge_windows, settings, clock, services, pulled.contents)
    runner.progress(f"{name}: recording in MLflow", 0, 1)
    runner.call(publish, settings, clock, services)
    return measured


def _is_retired(services: Services, model: str, name: str) -> bool:
    """Another model that has taken a retired one's name is not."""
    with services.ledger.read() as session:
        record = read_record(session, model)
        if not record.retirement and not (name in record.monitors and record.monitors[name].retired):
            return False
        if record.retired and services.registry.has_model(model):
            return is_same_model(session, record, services.registry.model(model))
    return True


def run_monitor(
    project: Project, name: str, as_of: datetime | None, runner: Runner, alone: bool = True
) -> MonitorResult:
    """A failure is this monitor's alone: it is returned, not raised."""
    monitor, services = project.settings.monitors[name], Services.of(project)
    clock, settings = Clock.start(monitor.timezone, as_of), None
    try:
        if _is_retired(services, monitor.model, name):
            return MonitorResult(name, monitor.model)
        project.require_environment(("monitors", name))
        settings = load_settings(project, name)
        run_services = RunServices.open(settings, services)
        if not services.ledger.exists:
            pull(
                settings, clock, run_services
            )  # taking the lock would create files, and a refused first run leaves none
        with services.ledger.lock(f"{monitor.model}/{name}"):
            return MonitorResult(name, monitor.model, _steps(settings, clock, run_services, runner))
    except Exception as raised:
        error = explained(raised)
    with suppress(GovernError):  # if the ledger itself is down, the exit status and the missing heartbeat tell
        seen = alone and not runner.unattended and not isinstance(error, ForeignModel)
        failures.report_failure(project, name, clock, services, error, seen, loaded=settings is not None)
    return MonitorResult(name, monitor.model, error=str(error), error_status=error.exit_status)


def run(
    project: Project, monitor: str | None = None, as_of: datetime | None = None, runner: Runner | None = None
) -> RunResult:
    runner, names, services = runner or Runner(), project.names(monitor), Services.of(project)
    project.require_environment(("channels",), ("heartbeat",))
    for name in names:
        Clock.start(project.settings.monitors[name].timezone, as_of)  # a future date is refused before anything is done
    sweep()
    sweep(project.state, TRAINING)
    results = runner.monitors(project, names, as_of)
    states: dict[str, ModelState] = {}
    try:
        # After a slip by hand nothing changes, and the slip may be in a monitor's name or model.
        slipped = len(results) == 1 and results[0].error and not runner.unattended
        removed = [] if slipped else failures.report_removals(project, services, as_of)
        for model in dict.fromkeys([*(each.model for each in results), *([] if monitor else removed)]):
            record = services.record(model)
            if is_own_record(project, services, record):
                states[model] = model_state(record, now())
        own = [(each.model, name) for name, each in project.settings.monitors.items() if each.model in states]
        delivery = runner.call(deliver, project, services.ledger, own + former_monitors(project, services))
    except ServiceError as error:
        known = any(each.error == str(error) for each in results)
        delivery = Delivery(errors=[] if known else [str(error)])
    result = RunResult(results, states, delivery)
    # The heartbeat says that all went well, so that its silence covers failures of the alerts themselves too.
    if project.settings.heartbeat and not result.errors:
        try:
            webhook.heartbeat(project.settings.heartbeat.get_secret_value())
        except ServiceError as error:
            delivery.errors.append(str(error))
    return result
