"""Each step of `govern.pipeline` as a Prefect task, here or on Dask workers."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from govern.config.project import Project, load_project
from govern.errors import ServiceError, explained
from govern.pipeline.job import Job, open_job
from govern.pipeline.pull import Due
from govern.pipeline.run import Outcome, Result, Runner, run_monitor
from govern.pipeline.windows import measure_window

RETRY_SECONDS = [2, 10]
MONITORS_AT_ONCE = 8


def _worth_retrying(task: Any, task_run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), ServiceError)


def as_task(name: str, about: Sequence[Any], work: Callable[[], Any]) -> Any:
    """Prefect hashes and walks a task's arguments, and stores what it raises. It is given no arguments, and only
    errors whose text is safe."""

    def guarded() -> Any:
        try:
            return work()
        except Exception as error:
            safe = explained(error)
        raise safe

    guarded.__name__ = name  # Dask shows this
    words = [each.window.name if isinstance(each, Due) else each.name for each in about if isinstance(each, Due | Job)]
    return task(
        guarded,
        name=name,
        task_run_name=" ".join([name, *words]).replace("{", "(").replace("}", ")"),
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_worth_retrying,
    )


class Tasks(Runner):
    def call(self, step: Callable[..., Result], *arguments: Any) -> Result:
        found: Result = as_task(step.__name__, arguments, lambda: step(*arguments))()
        return found

    def measure(self, job: Job, windows: Sequence[Due]) -> None:
        for done, due in enumerate(windows):
            self.progress(f"{job.name}: measuring {due.window.name}", done, len(windows))
            self.call(measure_window, job, due, windows)


@lru_cache(maxsize=MONITORS_AT_ONCE)
def _job(folder: Path, name: str, as_of: datetime | None, started: datetime) -> tuple[Job, Lock]:
    """A worker opens each job once, from the project's own files, and its threads take turns on it."""
    job = open_job(load_project(folder), name, as_of)
    job.started = started
    return job, Lock()


def _on_worker(step: Callable[..., Any], identity: tuple[Any, ...], arguments: tuple[Any, ...]) -> Any:
    job, turn = _job(*identity)
    with turn:
        return step(job, *arguments)


class OnDask(Tasks):
    """The flow holds each monitor's lock, and workers do its steps. A step can be repeated, so a lost worker costs
    only time."""

    def _submit(self, step: Callable[..., Any], job: Job, *arguments: Any) -> Any:
        identity = job.project.folder, job.name, job.given_date, job.started
        return as_task(step.__name__, (job, *arguments), lambda: _on_worker(step, identity, arguments)).submit()

    def call(self, step: Callable[..., Result], *arguments: Any) -> Result:
        return (
            self._submit(step, *arguments).result() if isinstance(arguments[0], Job) else super().call(step, *arguments)
        )

    def measure(self, job: Job, windows: Sequence[Due]) -> None:
        for done, future in enumerate([self._submit(measure_window, job, due, windows) for due in windows]):
            self.progress(f"{job.name}: measuring", done, len(windows))
            future.result()

    def monitors(self, project: Project, names: Sequence[str], as_of: datetime | None) -> list[Outcome]:
        with ThreadPoolExecutor(MONITORS_AT_ONCE) as pool:
            running = [
                pool.submit(copy_context().run, run_monitor, project, name, as_of, self, len(names) == 1)
                for name in names
            ]
        return [each.result() for each in running]
