"""The demo's scenes. Each scores the months that have passed with the champion of the day, then runs the flow."""

import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from govern import api
from govern.clock import Clock
from govern.config.project import Project, load_project
from govern.data.windows import windows_from
from govern.errors import InputError, ServiceError
from govern.flows import run_flow
from govern.flows.local import local_prefect
from govern.governance.authority import Actor
from govern.governance.decisions import Request
from govern.governance.recorder import Services
from govern.integrations import model_files
from govern.integrations.registry import CHAMPION
from govern.pipeline.run import Progress, RunResult

MONITOR, MODEL, START = "deposits", "deposit-closure", datetime(2025, 1, 1)
MARK = ".govern-demo"
INTRODUCTION = (
    "All data in this demo is simulated. A bank predicts which deposit customers will leave within 60 days. "
    "6% do, 15% can be contacted, a miss costs 120 and a needless contact 8."
)


@dataclass(frozen=True)
class Scene:
    as_of: datetime
    text: str
    approves: bool = False


SCENES = (
    Scene(datetime(2025, 7, 1), "January to April were healthy, and their outcomes are now final."),
    Scene(datetime(2025, 9, 1), "Since May more customers have been leaving, of every kind.", approves=True),
    Scene(datetime(2025, 11, 1), "October's export gave tenure in months, not years."),
    Scene(
        datetime(2026, 8, 1),
        "In January the bank opened on the coast, where a new rate plan turns the usual warning signs around.",
    ),
)


class Story:
    def __init__(self, project: Project) -> None:
        from govern.demo import bank

        self.project, self.services, self.scored_until = project, Services.of(project), START
        self.champion: Any = bank.first_model()
        rows = bank.customers(datetime(2024, 12, 1), 20_000)
        self._scored(rows).to_csv(project.folder / "data" / "validation.csv", index=False)
        signature = model_files.signature(rows[bank.FEATURES], self.champion.predict_proba(rows[bank.FEATURES]))
        with tempfile.TemporaryDirectory() as scratch:
            model_files.save_estimator(self.champion, Path(scratch, "model"), None, None, signature, "predict_proba")
            self.services.registry.create_model(MODEL, "Simulated by `govern demo`.")
            self.services.registry.set_alias(
                MODEL, CHAMPION, self.services.registry.register(MODEL, Path(scratch, "model"), "demo", {})
            )

    def _scored(self, rows: Any) -> Any:
        return rows.assign(p_close=self.champion.predict_proba(rows[list(self.champion.feature_names_in_)])[:, 1])

    def play(self, scene: Scene, progress: Progress) -> RunResult:
        from govern.demo import bank

        data, delay = self.project.folder / "data", self.project.settings.monitors[MONITOR].outcomes_final_after
        for month in windows_from(START, "month", scene.as_of):
            rows = bank.customers(month.start)
            if month.start >= self.scored_until:
                logged = self._scored(bank.as_logged(rows, month.start)).drop(columns="closed")
                logged.to_parquet(data / "scored" / f"{month.start:%Y-%m}.parquet", index=False)
            if month.end + delay <= scene.as_of:
                rows[["id", "closed"]].to_csv(data / "outcomes" / f"{month.start:%Y-%m}.csv", index=False)
        self.scored_until = scene.as_of
        result = run_flow(str(self.project.folder), MONITOR, scene.as_of, progress)
        if result.errors:
            raise ServiceError("\n".join(result.errors))
        return result

    def approve(self, scene: Scene) -> str:
        request = Request("approve", MODEL, Actor("demo"), "The repair passed its tests.")
        api.record_decision(self.services, request, Clock.start("UTC", scene.as_of))
        version = self.services.record(MODEL).champion
        assert version
        with tempfile.TemporaryDirectory() as scratch:
            self.champion = model_files.Saved(self.services.registry.download(MODEL, version, Path(scratch))).load()
        return version


def _set_up(folder: Path) -> Project:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        again = "It holds an earlier demo: delete it, or name" if (folder / MARK).exists() else "Name"
        raise InputError(f"{folder} is not empty. {again} another folder, as in `govern demo {folder.name}-2`.")
    shutil.copytree(Path(__file__).with_name("project"), folder, dirs_exist_ok=True)
    (folder / MARK).touch()
    for name in ("scored", "outcomes"):
        (folder / "data" / name).mkdir(parents=True)
    return load_project(folder)


@contextmanager
def stage(folder: Path) -> Iterator[Story]:
    """The demo has its own MLflow store and Prefect server, whatever the environment points to."""
    project = _set_up(folder)
    with ExitStack() as stack:
        with ThreadPoolExecutor(1) as meanwhile:
            story = meanwhile.submit(Story, project)
            stack.enter_context(local_prefect(project.state / "prefect"))
        yield story.result()
