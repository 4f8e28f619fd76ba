"""A repaired model: a base model, a calibration layer and a threshold.

This file is copied into every repaired version, so that it loads where govern is not installed. Versions that
share a process share this module: a change to what it does needs a new file name.

The plan:
  reads      how the base gives scores: `proba` (predict_proba), `output` (predict) or `input` (there is no base)
  at         for each score, its position in that result
  inputs     the callers' columns; `features`: those that the base takes, or null for whatever the caller sent
  classes    the callers' labels, in the order of predict_proba; `order`: the class number of each
  layer      null, {a, b} on log odds, {x, y} a curve on log odds, or {a: [...], b} on log chances by class
  threshold  null with more than two classes; `costs` is then the cost matrix, or null
  typical    each feature's usual value, against which `reasons` explains a score
  writes     the shape of the champion's answer: `form`, and each column's `name` and what it `gives`
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

CLIP = 1e-6


def log_odds(scores: np.ndarray, clip: float = CLIP) -> np.ndarray:
    scores = np.clip(scores, clip, 1 - clip)
    return np.asarray(np.log(scores) - np.log1p(-scores))


def calibrate(layer: dict[str, Any] | None, scores: np.ndarray, clip: float = CLIP) -> np.ndarray:
    if layer is None:
        return scores
    if scores.shape[1] > 1:
        logs = layer["b"] * np.log(np.maximum(scores, clip)) + np.array(layer["a"])
        odds = np.exp(logs - logs.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))
    odds = log_odds(scores, clip)
    if "x" in layer:
        inside = np.clip(odds, layer["x"][0], layer["x"][-1])
        return np.asarray(1 / (1 + np.exp(-(np.interp(inside, layer["x"], layer["y"]) + odds - inside))))
    return np.asarray(1 / (1 + np.exp(-np.clip(layer["a"] + layer["b"] * odds, -700, 700))))


def columns_of(output: Any) -> pd.DataFrame:
    return output if isinstance(output, pd.DataFrame) else pd.DataFrame(np.asarray(output).reshape(len(output), -1))


class Repaired:
    """Answers as the champion did: `predict` and `predict_proba` for an estimator, else through `Served`."""

    def __init__(self, base: Any, plan: dict[str, Any]) -> None:
        self.base, self.plan = base, plan

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self.plan["classes"])

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(self.plan["inputs"], dtype=object)

    def output(self, X: Any) -> pd.DataFrame:
        plan = self.plan
        if plan["features"] is not None:
            X = (X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=plan["inputs"]).infer_objects())[
                plan["features"]
            ]
        if plan["reads"] == "input":
            return columns_of(X)
        if plan["reads"] == "output":
            return columns_of(self.base.predict(X))
        return columns_of(
            (self.base if hasattr(self.base, "predict_proba") else self.base.get_raw_model()).predict_proba(X)
        )

    def raw(self, output: pd.DataFrame) -> np.ndarray:
        return np.asarray(output.iloc[:, self.plan["at"]].to_numpy(dtype=float) / self.plan.get("scale", 1))

    def chances(self, output: pd.DataFrame) -> np.ndarray:
        """By class number: for two classes the negative, then the positive."""
        scores = calibrate(self.plan["layer"], self.raw(output))
        return scores if scores.shape[1] > 1 else np.hstack([1 - scores, scores])

    def labels(self, chances: np.ndarray) -> np.ndarray:
        plan = self.plan
        if plan["threshold"] is not None:
            chosen = (chances[:, 1] >= plan["threshold"]).astype(int)
        else:
            chosen = (-(chances @ np.array(plan["costs"])) if plan["costs"] else chances).argmax(axis=1)
        return np.asarray(self.classes_[np.argsort(plan["order"])][chosen])

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.chances(self.output(X))[:, self.plan["order"]]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return np.asarray(np.log(self.predict_proba(X)))

    def predict(self, X: Any) -> np.ndarray:
        return self.labels(self.chances(self.output(X)))

    def reasons(self, X: pd.DataFrame, top: int = 3) -> list[list[tuple[str, float]]]:
        """For each row, the features that raise its score most, and by how many log odds beyond their usual value.

        With many classes the score is that of the row's likeliest class.
        """
        chances = self.chances(self.output(X))
        rows, of = np.arange(len(X)), chances.argmax(axis=1) if chances.shape[1] > 2 else 1
        usual = self.plan.get("typical", {})
        changed = (
            self.chances(self.output(X.assign(**{name: pd.Series(value, X.index, X[name].dtype)})))
            for name, value in usual.items()
        )
        rises = np.array([log_odds(chances[rows, of]) - log_odds(each[rows, of]) for each in changed]).reshape(
            len(usual), len(X)
        )
        return [[(list(usual)[at], float(row[at])) for at in np.argsort(-row)[:top] if row[at] > 0] for row in rises.T]


class Served:
    """The pyfunc of a champion that was not a scikit-learn model."""

    def __init__(self, model: Repaired) -> None:
        self.model = model

    def get_raw_model(self) -> Repaired:
        return self.model

    def predict(self, model_input: Any, params: Any = None) -> Any:
        output, writes = self.model.output(model_input), self.model.plan["writes"]
        chances = self.model.chances(output)
        columns = {}
        for at, column in enumerate(writes["columns"]):
            if column["gives"] == "label":
                columns[column["name"]] = self.model.labels(chances)
            elif column["gives"] == "same":
                columns[column["name"]] = output.iloc[:, at].to_numpy()
            else:
                columns[column["name"]] = (chances[:, column["gives"]] * self.model.plan.get("scale", 1)).astype(
                    column["dtype"]
                )
        frame = pd.DataFrame(columns, index=model_input.index if isinstance(model_input, pd.DataFrame) else None)
        if writes["form"] in ("frame", "matrix"):
            return frame if writes["form"] == "frame" else frame.to_numpy()
        only = frame.iloc[:, 0]
        return only if writes["form"] == "series" else only.tolist() if writes["form"] == "list" else only.to_numpy()


def _load_pyfunc(path: str) -> Served:
    import mlflow.pyfunc

    base = Path(path, "base")
    plan = json.loads(Path(path, "plan.json").read_text())
    return Served(Repaired(mlflow.pyfunc.load_model(str(base)) if base.exists() else None, plan))
