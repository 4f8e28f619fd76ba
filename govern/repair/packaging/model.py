"""A champion or challenger in memory: how it scores rows, and how it is saved so that callers keep working."""

import json
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from govern.config.task import Task
from govern.data.rows import Rows
from govern.data.subgroups import category
from govern.integrations import model_files
from govern.integrations.model_files import Saved
from govern.metrics.definitions.money import cost_matrix
from govern.repair.packaging.serving import FILE, shipped
from govern.scratch import scratch_folder


class CannotRepair(Exception):
    """The text says why, and holds no customer's values."""


class TooEarly(CannotRepair):
    """There are too few matured rows. Nothing was fitted, so the next window may try again."""


def frame(rows: Rows, names: list[str], types: dict[str, str]) -> pd.DataFrame:
    """Columns typed as the model's signature has them."""
    if missing := [name for name in names if name not in rows.columns.column_names]:
        raise CannotRepair(f"the model takes '{missing[0]}', which the predictions do not have")
    table = pd.DataFrame({name: rows.series(name) for name in names}, copy=False)
    for name, kind in types.items():
        if name not in names:
            continue
        is_text = pd.api.types.is_string_dtype(table[name])
        if kind == "string" and not is_text:
            table[name] = table[name].map(category, na_action="ignore").astype("str")
        elif kind == "double" and pd.api.types.is_integer_dtype(table[name]):
            table[name] = table[name].astype(float)
        elif kind in ("long", "integer", "float", "boolean") and (kind == "float" or table[name].notna().all()):
            table[name] = table[name].astype(
                {"long": "int64", "integer": "int32", "float": "float32", "boolean": bool}[kind]
            )
    return table


@dataclass(frozen=True, eq=False)
class Model:
    base: Any
    """An estimator, a pyfunc, or None for a model of which only the scores are known."""
    plan: dict[str, Any]
    """See the serving code."""
    original: Saved | None = None
    """The champion's folder, whose flavour, signature and requirements a challenger keeps."""
    base_folder: Saved | None = None
    """Where the base is saved, unless it has just been fitted."""
    types: dict[str, str] = field(default_factory=dict)

    @property
    def layer(self) -> dict[str, Any] | None:
        layer: dict[str, Any] | None = self.plan["layer"]
        return layer

    @property
    def threshold(self) -> float | None:
        threshold: float | None = self.plan["threshold"]
        return threshold

    @property
    def estimator(self) -> Any:
        """The base, if it is one that scikit-learn can clone and refit."""
        model = self.base
        if self.plan["reads"] == "proba" and not hasattr(model, "predict_proba"):
            model = model.get_raw_model()
        return model if hasattr(model, "get_params") and hasattr(model, "predict_proba") else None

    @property
    def features(self) -> list[str]:
        names: list[str] = self.plan["inputs"] if self.plan["features"] is None else self.plan["features"]
        return names if self.base is not None else []

    def can_score(self, rows: Rows) -> bool:
        return bool(self.features) and set(self.features) <= set(rows.columns.column_names)

    def inputs(self, rows: Rows) -> Any:
        table = frame(rows, self.features, self.types)
        return table.to_numpy() if self.plan.get("array") and self.plan["features"] is None else table

    def raw_of(self, inputs: Any) -> np.ndarray:
        served = shipped.Repaired(self.base, self.plan)
        try:
            with warnings.catch_warnings(action="ignore"):
                return np.asarray(served.raw(served.output(inputs)))
        except Exception as error:
            raise CannotRepair(f"the model failed to score the logged features ({type(error).__name__})") from error

    def raw(self, rows: Rows) -> np.ndarray:
        """The base's scores, before the layer."""
        return self.raw_of(self.inputs(rows)) if len(rows) else rows.scores

    def own_labels(self, rows: Rows) -> np.ndarray | None:
        """Whether the model itself calls each row an event. None if it gives no labels, or govern set its cut-off."""
        is_repaired = self.layer or self.original is not self.base_folder
        if is_repaired or len(self.plan["at"]) > 1 or not self.can_score(rows):
            return None
        places = [at for at, column in enumerate(self.plan["writes"]["columns"]) if column["gives"] == "label"]
        if not places and not (self.original and self.original.is_sklearn):
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                answer = shipped.columns_of(self.base.predict(self.inputs(rows)))
        except Exception:
            return None
        event = self.plan["classes"][self.plan["order"].index(1)]
        return np.asarray(answer.iloc[:, places[0] if places else 0] == event)

    def calibrated(self, raw: np.ndarray) -> np.ndarray:
        return np.asarray(shipped.calibrate(self.layer, raw))

    def changed(self, **plan: Any) -> "Model":
        return replace(self, plan=self.plan | plan)

    def deciding(self, task: Task, threshold: float | None) -> "Model":
        costs = cost_matrix(task).tolist() if task.classes and task.priced else None
        return self.changed(threshold=None if task.classes else threshold, costs=costs)

    def with_base(self, estimator: Any, features: list[str] | None, at: list[int]) -> "Model":
        """Around a newly fitted estimator, with no layer yet."""
        if any(column["gives"] == "same" for column in self.plan["writes"]["columns"]):
            raise CannotRepair(
                "the champion answers with more than scores and labels, which a new model could not give"
            )
        return replace(
            self.changed(reads="proba", features=features, at=at, layer=None), base=estimator, base_folder=None
        )

    def save(self, folder: Path, rows: Rows | None) -> None:
        """`rows` serve only to work out a signature, where the champion has none."""
        repaired = shipped.Repaired(self.base, self.plan)
        signed = self.original.meta.signature if self.original else None
        method = self.original.pyfunc_settings.get("predict_fn", "predict") if self.original else "predict"
        as_estimator = self.original is not None and self.original.is_sklearn
        if signed is None and (example := self._example(rows)) is not None:
            answer = getattr(repaired, method) if as_estimator else shipped.Served(repaired).predict
            with warnings.catch_warnings(action="ignore"):
                signed = model_files.signature(
                    None if self.original and self.base is not None else example, answer(example)
                )
        if as_estimator:
            model_files.save_estimator(repaired, folder, self.original, FILE, signed, method)
            return
        with scratch_folder() as scratch:
            base = self.base_folder
            if base is None and self.base is not None:
                base = Saved(scratch / "base")
                model_files.save_estimator(self.base, base.folder, None, None, None, "predict_proba")
            model_files.save_wrapper(folder, FILE, json.dumps(self.plan, indent=1), base, signed)

    def _example(self, rows: Rows | None) -> Any:
        if self.base is None:
            return pd.DataFrame(dict.fromkeys(self.plan["inputs"], (1 / max(len(self.plan["inputs"]), 2),)))
        if rows is None or not set(self.plan["inputs"]) <= set(rows.columns.column_names) or not self.plan["inputs"]:
            return None
        table = frame(rows.take(np.arange(min(len(rows), 200))), self.plan["inputs"], self.types)
        return table.to_numpy() if self.plan.get("array") else table
