"""Each step of `govern.pipeline` as a Prefect task."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

from prefect import flow, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.logging.handlers import PrefectConsoleHandler
from prefect.states import Failed

from govern.config.project import load_project
from govern.errors import GovernError, ServiceError, explained, redact
from govern.pipeline.pull import Due
from govern.pipeline.run import Progress, Result, Run, Runner, run
from govern.report.description import escaped

RETRY_SECONDS = [2, 10]


@dataclass
class Caller:
    """A person at a terminal, who sees the progress and the outcome."""

    progress: Progress
    result: Run | GovernError | None = None


_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)


def _worth_retrying(task: Any, task_run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), ServiceError)


class Tasks(Runner):
    def call(self, step: Callable[..., Result], *arguments: Any) -> Result:
        # Prefect hashes and walks a task's arguments, and stores what it raises. It is given neither.
        def guarded() -> Result:
            try:
                return step(*arguments)
            except Exception as error:
                safe = explained(error)
            raise safe

        about = [each.window.name if isinstance(each, Due) else getattr(each, "name", "") for each in arguments]
        wrapped = task(
            guarded,
            name=step.__name__,
            task_run_name=" ".join(filter(None, [step.__name__, *about])).replace("{", "(").replace("}", ")"),
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(RETRY_SECONDS),
            retry_delay_seconds=RETRY_SECONDS,
            retry_condition_fn=_worth_retrying,
        )
        found: Result = wrapped()
        return found


def _summary(found: Run) -> str:
    lines = ["| Monitor | Status | Windows measured |", "| --- | --- | --- |"]
    lines += [f"| {escaped(each.name)} | {each.status} | {each.measured} |" for each in found.outcomes]
    news = [
        f"**{escaped(item.heading)}** ({escaped(item.context)}). {escaped(item.text)} {escaped(item.doing)}"
        for item in found.delivery.news
    ]
    return "\n\n".join(["\n".join(lines), *news, *(f"**Failed.** {escaped(error)}" for error in found.errors)])


@flow(name="govern", persist_result=False)
def govern_run(project: str = ".", monitor: str | None = None, as_of: date | None = None) -> Any:
    """Run a project's monitors. A breach is a result; the flow fails only when monitoring itself does."""
    caller = _caller.get()
    runner = Tasks(caller.progress) if caller else Tasks(unattended=True)
    try:
        found = run(load_project(project), monitor, datetime.combine(as_of, time()) if as_of else None, runner)
    except GovernError as error:
        if caller:
            caller.result = error
        return Failed(message=str(error))
    if caller:
        caller.result = found
    create_markdown_artifact(_summary(found), key="govern-summary", description="What this run found")
    for each in found.outcomes:
        get_run_logger().info("%s: %s", each.name, each.error or each.status)
    return (
        Failed(message="\n".join(found.errors)) if found.errors else {each.name: each.status for each in found.outcomes}
    )


def run_flow(project: str, monitor: str | None, as_of: datetime | None, progress: Progress) -> Run:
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
    if not isinstance(caller.result, Run):
        raise caller.result or explained(state.result(raise_on_failure=False))
    return caller.result
