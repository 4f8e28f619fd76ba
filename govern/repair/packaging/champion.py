"""Open any MLflow model as a `Model`: find out how it takes rows and where its scores are in its answer."""

import json
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from govern.config.task import Task
from govern.data import labels
from govern.data.rows import Rows
from govern.integrations.model_files import Saved
from govern.repair.packaging.model import CannotRepair, Model, frame
from govern.repair.packaging.serving import FILE, shipped

PROBE_ROWS, FOLLOWS = 500, 0.7


def _plan(task: Task, **given: Any) -> dict[str, Any]:
    count = len(task.classes) or 2
    gives = list(range(count)) if task.classes else [1]
    columns = [{"name": str(at), "gives": number, "dtype": "float64"} for at, number in enumerate(gives)]
    return {
        "at": list(range(len(gives))),
        "features": None,
        "classes": list(task.classes or range(2)),
        "order": list(range(count)),
        "layer": None,
        "threshold": None,
        "costs": None,
        "writes": {"form": "matrix" if task.classes else "vector", "columns": columns},
    } | given


def scores_only(task: Task) -> Model:
    """A vendor's model or a scorecard: it takes the score columns, and gives them back calibrated."""
    names = list(task.columns.score.values())
    scale = 100 if task.score_kind == "percent" else 1
    return Model(None, _plan(task, reads="input", inputs=names, features=names, scale=scale)).deciding(
        task, task.threshold or 0.5
    )


def load(saved: Saved) -> Any:
    try:
        return saved.load()
    except Exception as error:
        lacking = (
            f": it needs the module '{error.name}'"
            if isinstance(error, ModuleNotFoundError)
            else f" ({type(error).__name__})"
        )
        raise CannotRepair(f"the champion does not load here{lacking}") from error


def input_names(saved: Saved | None, loaded: Any, task: Task) -> list[str]:
    if saved is None:
        return []
    repaired = _repaired(loaded)
    if repaired:
        return list(repaired.plan["inputs"]) if repaired.base is not None else []
    return list(saved.input_types) or [str(name) for name in getattr(loaded, "feature_names_in_", task.features)]


def _repaired(loaded: Any) -> Any:
    inner = _raw_model(loaded)
    return inner if type(inner).__module__.startswith("govern_serving_") else None


def _raw_model(loaded: Any) -> Any:
    try:
        return loaded.get_raw_model() if hasattr(loaded, "get_raw_model") else loaded
    except NotImplementedError:
        return None


def open_model(saved: Saved | None, loaded: Any, task: Task, rows: Rows) -> Model:
    """`rows` are some that this model scored."""
    if saved is None:
        return scores_only(task)
    if repaired := _repaired(loaded):
        inner = saved.folder / saved.pyfunc_settings.get("data", "") / "base"
        wrapped = saved.pyfunc_settings.get("loader_module") == FILE.stem and inner.exists()
        return Model(
            repaired.base,
            json.loads(json.dumps(repaired.plan)),
            saved,
            Saved(inner) if wrapped else None,
            saved.input_types,
        )
    names, estimator = input_names(saved, loaded, task), _raw_model(loaded)
    probe = rows.take(np.arange(max(len(rows) - PROBE_ROWS, 0), len(rows)))
    tensor = bool(saved.meta.signature and saved.meta.signature.inputs and saved.meta.signature.inputs.is_tensor_spec())
    array = tensor or (saved.is_sklearn and not saved.input_types and not hasattr(estimator, "feature_names_in_"))
    model = Model(loaded, _plan(task, reads="proba", inputs=names, array=array), saved, saved, saved.input_types)
    has_chances = hasattr(estimator, "predict_proba") and hasattr(estimator, "classes_")
    if saved.is_sklearn and not has_chances:
        raise CannotRepair("the champion has no predict_proba, so it gives no scores to repair")
    if has_chances:
        classes = np.asarray(estimator.classes_).tolist()
        order = class_order(classes, rows.labels) or _order_by_scores(model, probe, len(classes))
        model = model.changed(classes=classes, order=order, at=positions(order, task))
    if saved.is_sklearn:
        return model
    answer = _answer(model, probe, saved)
    if has_chances:
        return model.changed(writes=_writes(answer, model.plan["order"], model.plan["classes"]))
    return _from_answer(model, answer, probe, task)


def positions(order: Sequence[int], task: Task) -> list[int]:
    return [list(order).index(number) for number in (range(len(order)) if task.classes else [1])]


def class_order(classes: Sequence[Any], names: Sequence[str]) -> list[int] | None:
    """The class number of each of an estimator's classes, if their names tell."""
    keys, wanted = [labels.key(str(name)) for name in classes], [labels.key(name) for name in names]
    if len(keys) != len(wanted):
        raise CannotRepair(f"the model has {len(keys)} classes and the monitor {len(wanted)}")
    event = labels.position(classes, names[1]) if len(wanted) == 2 else None
    if event is not None:
        return [int(at == event) for at in range(2)]
    return [wanted.index(key) for key in keys] if set(keys) == set(wanted) else None


def _order_by_scores(model: Model, probe: Rows, count: int) -> list[int]:
    """A model trained on coded labels: match its columns to the logged scores, or else take them in order."""
    if not len(probe) or not model.can_score(probe):
        return list(range(count))
    order = _matched(model.changed(at=list(range(count))).raw(probe), probe)
    return [number for number in order if number is not None] if set(order) == set(range(count)) else list(range(count))


def _matched(columns: np.ndarray, probe: Rows) -> list[int | None]:
    """For each column, the class whose logged score it follows."""
    logged = probe.scores if probe.scores.shape[1] > 1 else np.hstack([1 - probe.scores, probe.scores])
    with np.errstate(invalid="ignore", divide="ignore"):
        alike = np.nan_to_num(np.corrcoef(columns.T, logged.T)[: columns.shape[1], columns.shape[1] :])
    return [int(row.argmax()) if row.max() > 0.95 else None for row in alike]


def _answer(model: Model, probe: Rows, saved: Saved) -> Any:
    inputs = model.inputs(probe) if len(probe) and model.can_score(probe) else saved.example
    if inputs is None:
        frame(probe, model.features, {})
        raise CannotRepair("the champion's inputs are not known: give it a signature, or list them under `features`")
    try:
        with warnings.catch_warnings(action="ignore"):
            return model.base.predict(inputs)
    except Exception as error:
        raise CannotRepair(f"the champion failed to score the logged features ({type(error).__name__})") from error


def _form(answer: Any) -> str:
    if isinstance(answer, pd.DataFrame | pd.Series):
        return "frame" if isinstance(answer, pd.DataFrame) else "series"
    if isinstance(answer, dict):
        raise CannotRepair("the champion answers with a mapping; govern can repair arrays, lists and data frames")
    return "matrix" if np.ndim(answer) == 2 else "list" if isinstance(answer, list) else "vector"


def _shape(answer: Any, gives: Sequence[int | str]) -> dict[str, Any]:
    form, table = _form(answer), shipped.columns_of(answer)
    columns = [
        {"name": name if isinstance(name, str) else int(name), "gives": what, "dtype": str(table[name].dtype)}
        for name, what in zip(table.columns, gives, strict=True)
    ]
    return {"form": form, "columns": columns}


def _writes(answer: Any, order: list[int], classes: list[Any]) -> dict[str, Any]:
    table = shipped.columns_of(answer)
    if table.shape[1] == len(order):
        return _shape(answer, order)
    if table.shape[1] != 1:
        raise CannotRepair("the champion's answer is neither labels nor scores")
    return _shape(answer, ["label" if table.iloc[:, 0].isin(classes).all() else 1])


def _from_answer(model: Model, answer: Any, probe: Rows, task: Task) -> Model:
    """A pyfunc that hides its estimator: its scores are the columns of its answer that follow the logged ones."""
    _form(answer)
    table = shipped.columns_of(answer)
    floats = [at for at, kind in enumerate(table.dtypes) if pd.api.types.is_float_dtype(kind)]
    count = len(probe.labels)
    numbers: list[int | None] = []
    if floats and len(table) == len(probe) > 2:
        numbers = _matched(table.iloc[:, floats].to_numpy(float), probe)
    if not any(number is not None for number in numbers):
        numbers = [1] if len(floats) == 1 and not task.classes else list(range(count)) if len(floats) == count else []
    gives: list[int | str] = ["same"] * table.shape[1]
    for at, number in zip(floats, numbers, strict=False):
        gives[at] = "same" if number is None else number
    if not set(range(count) if task.classes else [1]) <= set(gives):
        raise CannotRepair("no column of the champion's answer matches the logged score")
    plan: dict[str, Any] = {
        "reads": "output",
        "at": [gives.index(number) for number in (range(count) if task.classes else [1])],
    }
    keys = [labels.key(name) for name in probe.labels]
    for at in (at for at in range(table.shape[1]) if at not in floats):
        seen = {labels.key(str(value)): value for value in table.iloc[:, at].unique().tolist()}
        if set(seen) <= set(keys) or set(seen) <= {"0", "1"}:
            kind = type(next(iter(seen.values())))
            gives[at] = "label"
            plan["classes"] = (
                [seen.get(key, name) for key, name in zip(keys, probe.labels, strict=True)]
                if kind is str
                else [kind(number) for number in range(count)]
            )
    if task.score_kind == "percent" and table.iloc[:, plan["at"]].to_numpy().max() > 1:
        plan["scale"] = 100
    score = table.iloc[:, plan["at"][0]].to_numpy()
    kept = [table.iloc[:, at] for at, what in enumerate(gives) if what == "same"]
    inputs = frame(probe, model.features, {}) if model.can_score(probe) else pd.DataFrame()
    if stale := [str(column.name) for column in kept if _follows(column, score) and not _echoes(column, inputs)]:
        plan["stale"] = stale
    return model.changed(**plan, writes=_shape(answer, gives))


def _echoes(column: pd.Series, inputs: pd.DataFrame) -> bool:
    return any(np.array_equal(column.astype(str), inputs[name].astype(str)) for name in inputs)


def _follows(column: pd.Series, score: np.ndarray) -> bool:
    """Whether an output is worked out from the score, as a decision, a grade or points are."""
    ordered = column.iloc[np.argsort(score, kind="stable")]
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > 2:
        return bool(abs(pd.Series(ordered.to_numpy()).corr(pd.Series(np.arange(len(score))), "spearman")) > FOLLOWS)
    codes = pd.factorize(ordered.astype(str))[0]
    # Were it unrelated, neighbours by score would differ as often as any two rows do.
    by_chance = 1 - ((np.bincount(codes) / len(codes)) ** 2).sum()
    return bool(by_chance and np.diff(codes).astype(bool).mean() < by_chance / 2)
