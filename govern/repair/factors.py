"""A model's principal factors, and the typical values against which it explains a single score."""

import re
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from govern.config.limits import SMALLEST_GROUP
from govern.data.rows import Rows
from govern.repair.losses import log_losses
from govern.repair.packaging.model import Model, frame

MOST_ROWS, MOST_SHOWN = 3_000, 20


def typical(inputs: pd.DataFrame) -> dict[str, Any]:
    """Each feature's median, or its commonest value."""
    values = {}
    for name, column in inputs.dropna(axis=1, how="all").items():
        numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
        value = column.quantile(0.5, interpolation="lower") if numeric else column.mode().iloc[0]
        if numeric or (column == value).sum() >= SMALLEST_GROUP:  # a rarer value might be one person's
            values[str(name)] = value.item() if hasattr(value, "item") else value
    return values


def _odds_ratios(model: Model) -> list[tuple[str, float]] | None:
    estimator, layer = model.estimator, model.layer or {"b": 1.0}
    steps = getattr(estimator, "steps", [("", estimator)])
    weights = getattr(steps[-1][1], "coef_", None)
    if weights is None or np.ndim(weights) != 2 or len(weights) != 1 or "b" not in layer:
        return None
    try:
        names = estimator[:-1].get_feature_names_out() if len(steps) > 1 else model.features
    except (AttributeError, ValueError):
        return None
    logs = weights[0] * layer["b"] * (1 if model.plan["at"] == [1] else -1)
    return [
        (re.sub(r"\b[\w-]+?__", "", str(names[at])), float(np.exp(np.clip(logs[at], -50, 50))))
        for at in np.argsort(-np.abs(logs))
    ]


def _names_a_small_group(term: str, inputs: pd.DataFrame) -> bool:
    """An encoder names its terms COLUMN_VALUE, and a rare value might be one person's."""
    owners = [name for name in inputs.columns if term.startswith(f"{name}_")]
    if term in inputs.columns or not owners:
        return False
    column = inputs[max(owners, key=len)]
    value = term.removeprefix(f"{column.name}_")
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        number = pd.to_numeric(value, errors="coerce")
        return bool(pd.notna(number) and (column == number).sum() < SMALLEST_GROUP)
    return bool((column.astype(str) == value).sum() < SMALLEST_GROUP)


def _permutation(model: Model, rows: Rows) -> list[tuple[str, float]]:
    inputs, rng = model.inputs(rows), np.random.default_rng(0)

    def loss(changed: Any) -> float:
        return float(np.average(log_losses(model.calibrated(model.raw_of(changed)), rows.label), weights=rows.weight))

    whole, rises = loss(inputs), {}
    for at, name in enumerate(model.features):
        shuffled, order = inputs.copy(), rng.permutation(len(rows))
        if isinstance(inputs, pd.DataFrame):
            shuffled[name] = inputs[name].array[order]
        else:
            shuffled[:, at] = inputs[order, at]
        rises[name] = loss(shuffled) - whole
    return sorted(rises.items(), key=lambda each: -each[1])


def factors(model: Model, rows: Rows) -> dict[str, Any]:
    if ratios := _odds_ratios(model):
        inputs = frame(rows, model.features, model.types)
        shown = (each for each in ratios if not _names_a_small_group(each[0], inputs))
        return {
            "kind": "odds ratios, for one unit of each input as the pipeline scales it",
            "values": list(islice(shown, MOST_SHOWN)),
        }
    recent = rows.take(np.arange(max(len(rows) - MOST_ROWS, 0), len(rows)))
    return {
        "kind": "permutation importance: the rise in log loss when a feature is shuffled",
        "values": _permutation(model, recent)[:MOST_SHOWN],
    }
