"""Each step of `govern.pipeline` as a Prefect task, here or on Dask workers."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import msgspec
from prefect import task
from prefect.cache_policies import NO_CACHE

from govern.clock import Clock
from govern.config.project import Project, load_project
from govern.errors import ServiceError, explained
from govern.governance.recorder import Services
from govern.ledger.formats.entries import Terms
from govern.pipeline.measure import measure_window
from govern.pipeline.plan import Due
from govern.pipeline.run import MonitorResult, Result, Runner, run_monitor
from govern.pipeline.services import RunServices
from govern.pipeline.settings import MonitorSettings, load_settings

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
    words = [each.name for each in about if isinstance(each, MonitorSettings)]
    words += [each.window.name for each in about if isinstance(each, Due)]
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
        result: Result = as_task(step.__name__, arguments, lambda: step(*arguments))()
        return result

    def measure(self, settings: MonitorSettings, clock: Clock, services: RunServices, windows: Sequence[Due]) -> int:
        among, count = [due.window for due in windows], 0
        for done, due in enumerate(windows):
            self.progress(f"{settings.name}: measuring {due.window.name}", done, len(windows))
            count += self.call(measure_window, settings, clock, services, due, among)
        return count


@lru_cache(maxsize=MONITORS_AT_ONCE)
def _opened(folder: Path, name: str, accepted: bytes, clock: Clock) -> tuple[MonitorSettings, RunServices, Lock]:
    """A worker opens each monitor once in a run, from the project's own files, and its threads take turns on it."""
    project = load_project(folder)
    settings = load_settings(project, name)
    if terms := msgspec.json.decode(accepted, type=Terms | None):
        settings = settings.under(terms)
    return settings, RunServices.open(settings, Services.of(project)), Lock()


def _on_worker(step: Callable[..., Any], identity: tuple[Any, ...], clock: Clock, arguments: tuple[Any, ...]) -> Any:
    settings, services, turn = _opened(*identity, clock)
    with turn:
        return step(settings, clock, services, *arguments)


class OnDask(Tasks):
    """The flow holds each monitor's lock, and workers do its steps. A step can be repeated, so a lost worker costs
    only time."""

    def _submit(self, step: Callable[..., Any], settings: MonitorSettings, clock: Clock, *arguments: Any) -> Any:
        identity = settings.project.folder, settings.name, msgspec.json.encode(settings.accepted)
        work = as_task(step.__name__, (settings, *arguments), lambda: _on_worker(step, identity, clock, arguments))
        return work.submit()

    def call(self, step: Callable[..., Result], *arguments: Any) -> Result:
        if not isinstance(arguments[0], MonitorSettings):
            return super().call(step, *arguments)
        settings, clock, _, *rest = arguments
        result: Result = self._submit(step, settings, clock, *rest).result()
        return result

    def measure(self, settings: MonitorSettings, clock: Clock, services: RunServices, windows: Sequence[Due]) -> int:
        among, count = [due.window for due in windows], 0
        futures = [self._submit(measure_window, settings, clock, due, among) for due in windows]
        for done, future in enumerate(futures):
            self.progress(f"{settings.name}: measuring", done, len(windows))
            count += future.result()
        return count

    def monitors(self, project: Project, names: Sequence[str], as_of: datetime | None) -> list[MonitorResult]:
        with ThreadPoolExecutor(MONITORS_AT_ONCE) as pool:
            running = [
                pool.submit(copy_context().run, run_monitor, project, name, as_of, self, len(names) == 1)
                for name in names
            ]
        return [each.result() for each in running]
