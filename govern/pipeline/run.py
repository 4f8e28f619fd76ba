"""The main job. A `Runner` decides where its steps run: here, or as Prefect tasks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from govern.alerts import webhook
from govern.alerts.message import Alert
from govern.config.project import Project
from govern.data.windows import now, to_local
from govern.errors import GovernError, InputError, ServiceError, UsageError, explained
from govern.pipeline import champions
from govern.pipeline.desk import Desk, monitor_key, monitor_state
from govern.pipeline.job import Job, open_job
from govern.pipeline.judging import judge_windows
from govern.pipeline.outbox import Delivery, deliver
from govern.pipeline.publish import record
from govern.pipeline.pull import Due, pull
from govern.pipeline.repairs import repair
from govern.pipeline.shadow import shadow
from govern.pipeline.windows import measure_windows
from govern.policy.verdicts import EXIT_STATUS, Status, worst

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]
"""Hears what is being done, and how many of how many parts are finished."""
FAILED = "Monitoring did not finish"


@dataclass
class Runner:
    progress: Progress = lambda doing, done, total: None
    unattended: bool = False
    """Nobody is watching, so even a mistake in the settings is worth an alert."""

    def call(self, step: Callable[..., Result], *arguments: Any) -> Result:
        return step(*arguments)

    def measure(self, job: Job, windows: Sequence[Due]) -> None:
        for done, due in enumerate(measure_windows(job, windows) if windows else (), 1):
            self.progress(f"{job.name}: measured {due.window.name}", done, len(windows))

    def monitors(self, project: Project, names: Sequence[str], as_of: datetime | None) -> list["Outcome"]:
        return [run_monitor(project, name, as_of, self, alone=len(names) == 1) for name in names]


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    measured: int = 0
    error: str | None = None
    error_status: int = 0


@dataclass(frozen=True)
class Run:
    outcomes: list[Outcome]
    delivery: Delivery = field(default_factory=Delivery)

    @property
    def errors(self) -> list[str]:
        return [*dict.fromkeys(each.error for each in self.outcomes if each.error), *self.delivery.errors]

    @property
    def exit_status(self) -> int:
        failures = [each.error_status for each in self.outcomes if each.error] + [ServiceError.exit_status] * len(
            self.delivery.errors
        )
        return min(failures, default=EXIT_STATUS[worst(each.status for each in self.outcomes)])


def steps(job: Job, runner: Runner) -> int:
    """Everything up to recording. Returns how many windows were measured."""
    runner.progress(f"{job.name}: reading", 0, 1)
    plan = runner.call(pull, job)
    runner.measure(job, plan.unmeasured)
    runner.progress(f"{job.name}: judging", 0, 1)
    runner.call(judge_windows, job, plan)
    runner.progress(f"{job.name}: repairing", 0, 1)
    runner.call(shadow, job)
    runner.call(repair, job)
    return len(plan.unmeasured)


def run_monitor(project: Project, name: str, as_of: datetime | None, runner: Runner, alone: bool = True) -> Outcome:
    """A failure is this monitor's alone: it is returned, not raised."""
    desk, job = Desk.of(project), None
    try:
        project.require_environment(("monitors", name))
        job = open_job(project, name, as_of, desk)
        if not desk.ledger.exists:
            pull(job)  # taking the lock would create files, and a refused first run should leave none
        with desk.ledger.lock(job.key):
            measured = steps(job, runner)
            runner.progress(f"{name}: recording in MLflow", 0, 1)
            runner.call(record, job)
        with desk.ledger.read() as book:
            state = book.monitor(job.key)
        return Outcome(name, state.status if state else "unknown", measured)
    except Exception as raised:
        error = explained(raised)
    with suppress(GovernError):  # if the ledger itself is down, the exit status and the missing heartbeat tell
        _report_failure(project, name, desk, error, as_of, runner.unattended or not alone, job is not None)
    return Outcome(name, "unknown", error=str(error), error_status=error.exit_status)


def _report_failure(
    project: Project, name: str, desk: Desk, error: GovernError, as_of: datetime | None, unseen: bool, opened: bool
) -> None:
    """Someone who has just mistyped a setting sees the message, and nothing changes. Any other failure alerts."""
    with desk.ledger.read() as book:
        before = book.monitor(monitor_key(project, name))
    edited = not before or not opened or before.about.get("written") != project.document_digest(name)
    if isinstance(error, UsageError) or (not unseen and (not before or (edited and isinstance(error, InputError)))):
        return
    monitor = project.settings.monitors[name]
    as_of = as_of or to_local(now(), monitor.timezone)
    with desk.ledger.write() as book:
        state = monitor_state(book, project, name)
        state.status = worst([state.status, "unknown"])
        known = [each for each in book.findings(monitor=state.key, state="open") if each.kind == "failure"]
        finding = known[0] if known else champions.open_finding(book, state, "failure", FAILED, None, str(error), as_of)
        if finding.told is None or finding.text != str(error) or (as_of - finding.told).days >= 7:
            finding.text, finding.told = str(error), as_of
            doing = "The model is not being watched until this is mended. The next run catches up."
            desk.tell(
                book,
                state,
                Alert(
                    "failure",
                    state.model,
                    state.version,
                    f"monitor {name}",
                    str(error),
                    doing,
                    finding.id,
                    owner=monitor.owner,
                ),
                None,
            )


def run(
    project: Project, monitor: str | None = None, as_of: datetime | None = None, runner: Runner | None = None
) -> Run:
    runner, names = runner or Runner(), project.names(monitor)
    project.require_environment(("channels",), ("heartbeat",))
    outcomes = runner.monitors(project, names, as_of)
    try:
        delivery = runner.call(
            deliver, project, Desk.of(project).ledger, [monitor_key(project, name) for name in names]
        )
    except ServiceError as error:
        delivery = Delivery(errors=[str(error)] * all(each.error != str(error) for each in outcomes))
    found = Run(outcomes, delivery)
    # The heartbeat says that all went well, so that its silence covers failures of the alerts themselves too.
    if project.settings.heartbeat and not found.errors:
        try:
            webhook.heartbeat(project.settings.heartbeat.get_secret_value())
        except ServiceError as error:
            delivery.errors.append(str(error))
    return found
