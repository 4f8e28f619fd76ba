"""The flow: one run of a project's monitors."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import partial
from typing import Any

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.logging.handlers import PrefectConsoleHandler
from prefect.states import Failed

from govern.config.project import Project, load_project
from govern.errors import GovernError, InputError, ServiceError, explained, redact
from govern.flows.tasks import OnDask, Tasks
from govern.pipeline.run import Progress, RunResult, run
from govern.report.description import escaped


@dataclass
class Caller:
    """A person at a terminal, who sees the progress and the outcome."""

    progress: Progress
    result: RunResult | GovernError | None = None


_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)
_work: ContextVar[Callable[[], RunResult]] = ContextVar("work")


def _summary(result: RunResult) -> str:
    lines = ["| Monitor | Its model's status | Windows measured |", "| --- | --- | --- |"]
    lines += [f"| {escaped(each.name)} | {result.status_of(each)} | {each.measured} |" for each in result.monitors]
    alerts = [
        f"**{escaped(item.heading)}** ({escaped(item.context)}). {escaped(item.text)} {escaped(item.doing)}"
        for item in result.delivery.alerts
    ]
    return "\n\n".join(["\n".join(lines), *alerts, *(f"**Failed.** {escaped(error)}" for error in result.errors)])


def _fan_out() -> RunResult:
    """Prefect pickles a flow's function and parameters for each worker, so the work comes by another way."""
    return _work.get()()


def _on_dask(project: Project, work: Callable[[], RunResult]) -> RunResult:
    """A subflow, since a flow's task runner is fixed before its parameters are read."""
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise InputError("`dask` needs govern to be installed with the `dask` extra.") from None
    where = project.settings.dask
    local = {
        "n_workers": where,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
        "silence_logs": logging.CRITICAL,
        "env": {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"},
    }
    runner = DaskTaskRunner(address=where) if isinstance(where, str) else DaskTaskRunner(cluster_kwargs=local)
    token = _work.set(work)
    try:
        return flow(_fan_out, name="govern on Dask", task_runner=runner, persist_result=False)()
    except OSError:
        raise ServiceError(f"The Dask scheduler at {redact(where)} cannot be reached.") from None
    finally:
        _work.reset(token)


@flow(name="govern", persist_result=False)
def govern_run(project: str = ".", monitor: str | None = None, as_of: date | None = None) -> Any:
    """Run a project's monitors. A breach is a result; the flow fails only when monitoring itself does."""
    caller = _caller.get()
    try:
        opened, day = load_project(project), datetime.combine(as_of, time()) if as_of else None
        kind = OnDask if opened.settings.dask else Tasks
        runner = kind(caller.progress) if caller else kind(unattended=True)
        work = partial(run, opened, monitor, day, runner)
        result = _on_dask(opened, work) if opened.settings.dask else work()
    except GovernError as error:
        if caller:
            caller.result = error
        return Failed(message=str(error))
    if caller:
        caller.result = result
    create_markdown_artifact(_summary(result), key="govern-summary", description="What this run found")
    for each in result.monitors:
        get_run_logger().info("%s: %s", each.name, each.error or result.status_of(each))
    if result.errors:
        return Failed(message="\n".join(result.errors))
    return {each.name: result.status_of(each) for each in result.monitors}


def run_flow(project: str, monitor: str | None, as_of: datetime | None, progress: Progress) -> RunResult:
    """Run the flow from this process, and hand back what it found."""
    from prefect.settings import get_current_settings

    # The terminal gets a progress bar and a summary; the log of each task still goes to the Prefect server.
    for handler in logging.getLogger().handlers:
        if isinstance(handler, PrefectConsoleHandler):
            handler.setLevel(logging.CRITICAL)
    caller = Caller(progress)
    token = _caller.set(caller)
    try:
        state = govern_run(project, monitor, as_of and as_of.date(), return_state=True)
    except Exception as error:
        api = redact(get_current_settings().api.url or "its temporary server")
        raise ServiceError(
            f"Prefect at {api} failed ({type(error).__name__}). To run without Prefect, use --no-prefect."
        ) from None
    finally:
        _caller.reset(token)
    if not isinstance(caller.result, RunResult):
        raise caller.result or explained(state.result(raise_on_failure=False))
    return caller.result
