"""Find every mistake in a project that can be found without running it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from govern.config import yamlfile
from govern.config.project import FILE, Project, load_project
from govern.errors import InputError
from govern.integrations.expectations import load_suite
from govern.policy.load import load_policy


@dataclass
class Checked:
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems += [line for line in str(error).splitlines() if line not in self.problems]


def _named_files(folder: Path, found: Checked) -> None:
    """govern.yaml is wrong somewhere, but the policies and suites that it names can still be checked."""
    with found.collecting():
        monitors = (
            yamlfile.read(folder / FILE, environment=True).data.get("monitors") if (folder / FILE).is_file() else None
        )
        for monitor in monitors.values() if isinstance(monitors, dict) else ():
            for key, check in (("policy", load_policy), ("expectations", lambda path: load_suite(path).verify())):
                if isinstance(monitor, dict) and (path := folder / str(monitor.get(key))).is_file():
                    with found.collecting():
                        check(path)


def _monitor(project: Project, name: str, found: Checked) -> None:
    from govern.metrics.definitions.shift import stat_tests
    from govern.pipeline.desk import Desk
    from govern.pipeline.job import Job, open_job
    from govern.pipeline.pull import find_champion

    monitor, job, before = project.settings.monitors[name], None, len(found.problems)
    with found.collecting():
        job = open_job(project, name)
    with found.collecting():
        if monitor.expectations and monitor.expectations.is_file():
            load_suite(monitor.expectations).verify()
    with found.collecting():
        stat_tests(monitor)
    # The data and the model can be checked even when the policy is wrong.
    job = job or Job(project, name, monitor, None, None, None, Desk.of(project))  # type: ignore[arg-type]
    with found.collecting():
        project.require_environment(("monitors", name))
        rows, windows = sum(job.log.index.sizes.values()), job.log.windows()
        job.verify_data()
        if len(found.problems) == before:
            found.notes.append(
                f"{name}: {rows:,} predictions in {len(windows):,} {monitor.window}s, "
                f"under {len(job.policy.rules)} rules."
            )
    if (store := job.desk.registry.file) and not store.exists():
        found.notes.append(
            f"{name}: no model is registered yet. `govern backtest` works without one; `govern run` needs it."
        )
        return
    with found.collecting():
        find_champion(job)


def check_project(folder: Path) -> Checked:
    found, project = Checked(), None
    with found.collecting():
        project = load_project(folder)
    if project is None:
        _named_files(folder.absolute(), found)
        return found
    with found.collecting():
        project.require_environment(("channels",), ("heartbeat",))
    for name in project.names():
        _monitor(project, name, found)
    return found


def check_file(path: Path) -> Checked:
    """A policy or a suite by itself, or the project of a govern.yaml."""
    if path.name == FILE or path.is_dir():
        return check_project(path if path.is_dir() else path.parent)
    found = Checked()
    with found.collecting():
        if "expectations" in yamlfile.read(path).data:
            found.notes.append(f"{path}: {load_suite(path).verify()} expectations.")
        else:
            found.notes.append(f"{path}: {len(load_policy(path).policy.rules)} rules.")
    return found
