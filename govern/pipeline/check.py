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
from govern.policy.schema import Policy


@dataclass(frozen=True)
class Understood:
    """How one monitor's log is read."""

    heading: str
    schema: list[tuple[str, ...]]
    facts: list[str]


@dataclass
class Checked:
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    logs: list[Understood] = field(default_factory=list)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems += [line for line in str(error).splitlines() if line not in self.problems]


def _named_files(folder: Path, checked: Checked) -> None:
    """govern.yaml is wrong somewhere, but the policies and suites that it names can still be checked."""
    if not (folder / FILE).is_file():
        return
    with checked.collecting():
        monitors = yamlfile.read(folder / FILE, environment=True).data.get("monitors")
        if not isinstance(monitors, dict):
            return
        for monitor in monitors.values():
            for key, check in (("policy", load_policy), ("expectations", lambda path: load_suite(path).verify())):
                if isinstance(monitor, dict) and (path := folder / str(monitor.get(key))).is_file():
                    with checked.collecting():
                        check(path)


def _monitor(project: Project, name: str, checked: Checked) -> None:
    from govern.clock import Clock
    from govern.governance.recorder import Services
    from govern.metrics.definitions.shift import stat_tests
    from govern.pipeline import describe
    from govern.pipeline.pull import find_model
    from govern.pipeline.services import RunServices
    from govern.pipeline.settings import MonitorSettings, load_settings

    monitor, before = project.settings.monitors[name], len(checked.problems)
    # The data and the model can be checked even when the policy is wrong.
    settings = MonitorSettings(project, name, monitor, Policy(), [], None)
    with checked.collecting():
        settings = load_settings(project, name)
    with checked.collecting():
        if monitor.expectations and monitor.expectations.is_file():
            load_suite(monitor.expectations).verify()
    with checked.collecting():
        stat_tests(monitor)
    services = Services.of(project)
    with checked.collecting():
        project.require_environment(("monitors", name))
        reader = RunServices.open(settings, services).reader
        reader.refuse_unfinished(Clock.start(monitor.timezone))
        log = reader.log
        rows, windows = sum(log.index.sizes.values()), log.windows()
        rules = f", under {len(settings.policy.rules)} rules" if len(checked.problems) == before else ""
        heading = f"{name}: {rows:,} predictions in {len(windows):,} {monitor.window}s{rules}."
        understood = Understood(heading, describe.schema_lines(log), list(describe.facts(reader)))
        checked.logs.append(understood)
        if settings.suite:
            problems, notes = describe.try_suite(settings.suite, log)
            checked.problems += problems
            understood.facts.extend(notes)
    if services.registry.file and not services.registry.file.exists():
        checked.notes.append(
            f"{name}: no model is registered yet. `govern backtest` works without one; `govern run` needs it."
        )
        return
    with checked.collecting():
        find_model(settings, services)


def check_project(folder: Path) -> Checked:
    checked, project = Checked(), None
    with checked.collecting():
        project = load_project(folder)
    if project is None:
        _named_files(folder.absolute(), checked)
        return checked
    with checked.collecting():
        project.require_environment(("channels",), ("heartbeat",))
    for name in project.names():
        _monitor(project, name, checked)
    return checked


def check_file(path: Path) -> Checked:
    """A policy or a suite by itself, or the project of a govern.yaml."""
    if path.name == FILE or path.is_dir():
        return check_project(path if path.is_dir() else path.parent)
    checked = Checked()
    with checked.collecting():
        if "expectations" in yamlfile.read(path).data:
            checked.notes.append(f"{path}: {load_suite(path).verify()} expectations.")
        else:
            checked.notes.append(f"{path}: {len(load_policy(path).policy.rules)} rules.")
    return checked
