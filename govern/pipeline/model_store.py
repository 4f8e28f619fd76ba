"""Where a run gets models and puts challengers: MLflow, or in a backtest, memory."""

import json
import tempfile
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from govern.config.task import Task
from govern.data.rows import Rows
from govern.integrations.model_files import Saved
from govern.integrations.registry import CHAMPION, Registry, Run
from govern.report.exports import write_csv
from govern.scratch import Scratch, scratch_folder

if TYPE_CHECKING:
    from govern.repair.packaging.model import Model


class ModelStore(Protocol):
    def inputs(self, version: str, task: Task) -> list[str]: ...
    def model(self, version: str, task: Task, rows: Rows) -> "Model": ...
    def add(self, model: "Model", rows: Rows, key: str, lineage: dict[str, Any]) -> tuple[str, str | None]: ...
    def deliver(self, model: "Model", key: str, parent: str) -> str: ...


def _write_layer(model: "Model", folder: Path) -> None:
    """The layer by itself, to put behind a vendor's score or into a scorecard: its parameters, and a lookup table."""
    (folder / "layer.json").write_text(json.dumps({"layer": model.layer, "threshold": model.threshold}, indent=1))
    if len(model.plan["at"]) == 1:
        raw = np.arange(1_001) / 1_000
        write_csv(
            folder / "layer.csv",
            (
                {"score": score, "calibrated": new}
                for score, new in zip(raw, model.calibrated(raw[:, None])[:, 0], strict=True)
            ),
        )


class MlflowModelStore:
    def __init__(self, registry: Registry, name: str) -> None:
        self.registry, self.name = registry, name
        self._opened: dict[str, tuple[Saved | None, Any]] = {}

    @cached_property
    def _scratch(self) -> Scratch:
        return Scratch()

    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch.path))

    def _open(self, version: str) -> tuple[Saved | None, Any]:
        from govern.repair.packaging.champion import load

        if version not in self._opened:
            folder = self.registry.download(self.name, version, self._folder())
            saved = Saved(folder) if (folder / "MLmodel").exists() else None
            self._opened[version] = saved, saved and load(saved)
        return self._opened[version]

    def inputs(self, version: str, task: Task) -> list[str]:
        from govern.repair.packaging.champion import input_names

        return input_names(*self._open(version), task)

    def model(self, version: str, task: Task, rows: Rows) -> "Model":
        from govern.repair.packaging.champion import open_model

        return open_model(*self._open(version), task, rows)

    def deliver(self, model: "Model", key: str, parent: str) -> str:
        """Log a calibrator by itself, and say where it is."""
        _write_layer(model, notes := self._folder())
        name = f"Calibrator for version {parent}"
        self.registry.log_run(self.name, Run(key, name, {"govern.parent": parent}), notes)
        return f"in `layer.json` and `layer.csv` of the MLflow run '{name}'"

    def add(self, model: "Model", rows: Rows, key: str, lineage: dict[str, Any]) -> tuple[str, str | None]:
        """Register a challenger. Returns its version, and the run that holds its lineage and its report."""
        folder, notes = self._folder() / "model", self._folder()
        model.save(folder, rows)
        (notes / "lineage.json").write_text(json.dumps(lineage, indent=1))
        if model.layer:
            _write_layer(model, notes)
        tags = {f"govern.{name}": str(lineage[name]) for name in ("parent", "action", "method")}
        tags["govern.finding"] = ", ".join(map(str, lineage["findings"]))
        tags |= {f"govern.data.{name}": str(value) for name, value in lineage["fitted"].items()}
        run_id = self.registry.log_run(
            self.name, Run(key, f"{lineage['action']} version {lineage['parent']}", tags), notes
        )
        return self.registry.register(self.name, folder, key, tags, run_id), run_id


def register_scores_only(registry: Registry, name: str, task: Task) -> bool:
    """Register a model of which only the scores are known, as champion. False if there is a model of that name."""
    from govern.repair.packaging.champion import scores_only

    if registry.has_model(name):
        return False
    with scratch_folder() as scratch:
        scores_only(task).save(folder := scratch / "model", None)
        registry.create_model(name, "Scores only: it takes the logged score, and its repairs recalibrate that.")
        registry.set_alias(name, CHAMPION, registry.register(name, folder, "scores only", {}))
    return True
