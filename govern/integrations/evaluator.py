"""govern as an evaluator for `mlflow.models.evaluate(..., evaluators="govern")`.

MLflow imports this module with its own, so everything else is imported only when an evaluation runs.
"""

import logging
import tempfile
from pathlib import Path
from typing import Any

from govern.config import limits
from govern.errors import InputError


class GovernEvaluator:
    """`evaluator_config` takes the keywords of `govern.assess`."""

    name = "govern"

    @classmethod
    def can_evaluate(cls, *, model_type: str | None, evaluator_config: Any, **unused: Any) -> bool:
        return model_type == "classifier"

    def evaluate(
        self,
        *,
        dataset: Any,
        run_id: str,
        evaluator_config: Any,
        model: Any = None,
        model_id: str | None = None,
        **unused: Any,
    ) -> Any:
        from mlflow import MlflowClient
        from mlflow.entities import Metric
        from mlflow.models.evaluation import EvaluationResult
        from mlflow.models.evaluation.artifacts import CsvEvaluationArtifact
        from mlflow.utils.time import get_current_time_millis

        from govern.config.task import Columns, Task
        from govern.metrics.disclosure import large_enough
        from govern.report.exports import write_csv

        # With no evaluators named, MLflow runs every installed one and gives them all the same settings.
        known = {*Task.model_fields, *Columns.model_fields, "by", "reference", "where", "pos_label"}
        settings = {name: value for name, value in (evaluator_config or {}).items() if name in known}
        try:
            assessed = _assess(dataset, model, dict(settings))
        except Exception as error:
            if set(settings) - {"pos_label"}:
                raise
            why = error if isinstance(error, InputError) else type(error).__name__
            logging.getLogger(__name__).warning("govern skipped this evaluation: %s", why)
            return None
        client = MlflowClient()
        last_window = assessed.measurements[-1].window
        metrics = {
            each.metric: each.value
            for each in assessed.measurements
            if not (each.subgroup or each.feature) and each.window == last_window and each.value is not None
        }
        if model_id is None:  # else MLflow logs them, linked to the model
            client.log_batch(
                run_id, [Metric(name, value, get_current_time_millis(), 0) for name, value in metrics.items()]
            )
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "report.html").write_text(assessed.to_html(), encoding="utf-8")
            figures = large_enough(assessed.measurements, limits.SMALLEST_GROUP)
            write_csv(Path(folder, "measurements.csv"), (figure.to_row() for figure in figures))
            client.log_artifacts(run_id, folder, "govern")
        table = CsvEvaluationArtifact(f"{client.get_run(run_id).info.artifact_uri}/govern/measurements.csv")
        return EvaluationResult(metrics, {"govern_measurements": table})


def _assess(dataset: Any, model: Any, settings: dict[str, Any]) -> Any:
    import numpy as np
    import pandas as pd

    from govern.assessment import assess
    from govern.data import labels

    positive = settings.pop("pos_label", None)
    inputs = dataset.features_data
    frame = inputs if isinstance(inputs, pd.DataFrame) else pd.DataFrame(inputs, columns=dataset.feature_names)
    frame = frame.reset_index(drop=True)
    outcome = dataset.targets_name or "outcome"
    score = dataset.predictions_name or "score"
    frame[outcome] = dataset.labels_data
    positive = settings.setdefault("positive", positive)
    if "score" not in settings:
        answer, classes = _scores(model, inputs) if model else (dataset.predictions_data, None)
        classes = classes or _classes(answer, frame[outcome])
        # Each item may itself be a row of scores.
        scores = np.asarray(list(answer) if np.ndim(answer) == 1 else answer).reshape(len(frame), -1)
        if scores.dtype.kind != "f":
            raise InputError(
                "it needs scores, and got labels. Log the model with predict_proba, or evaluate a column of scores."
            )
        if scores.shape[1] > 2:
            if scores.shape[1] != len(classes):
                raise InputError(
                    f"there are {scores.shape[1]} scores and {len(classes)} classes. Name each under `score`."
                )
            settings["score"] = {name: f"{score} {name}" for name in classes}
            frame[list(settings["score"].values())] = scores
            del settings["positive"]
        else:
            # As in scikit-learn, the second of two classes is the event unless one is named.
            if positive is None and len(classes) == 2:
                at = labels.position(classes, None)
                settings["positive"] = classes[1 if at is None else at]
            settings["score"] = score
            frame[score] = scores[:, _event_column(scores.shape[1], classes, settings["positive"])]
    settings.setdefault("outcome", outcome)
    return assess(frame, **settings)


def _classes(answer: Any, outcomes: Any) -> list[Any]:
    """In the order of the scores: by the answer's own names for its columns, or else sorted as a model sorts them."""
    from govern.data.casts import BLANKS
    from govern.data.labels import key

    seen = {key(value): value for value in outcomes.value_counts().index[::-1].tolist()}
    named = list(getattr(answer, "columns", ()))
    if len(named) > 1 and set(seen) - set(BLANKS) <= set(map(key, named)):
        return named
    classes = [value for word, value in seen.items() if word not in BLANKS]
    return sorted(classes, key=lambda value: (isinstance(value, str), value))


def _event_column(width: int, classes: list[Any], positive: Any) -> int:
    from govern.data import labels

    if width == 1:
        return 0
    coded = set(map(labels.key, classes)) <= {"0", "1"}
    if coded and len(classes) < 2:
        classes = [0, 1]
    at = labels.position(classes, positive)
    if at is None and coded:  # the model was trained on 1 for the event
        at = labels.position(classes, None)
    if at is None or len(classes) != 2:
        raise InputError("it cannot be told which of the two scores is the event's. Evaluate that column alone.")
    return at


def _scores(model: Any, inputs: Any) -> tuple[Any, list[Any] | None]:
    """With the model's classes, where it names them."""
    try:
        estimator = model.get_raw_model()
    except (AttributeError, NotImplementedError):
        estimator = None
    if not hasattr(estimator, "predict_proba"):
        return model.predict(inputs), None
    # The data may hold columns that are there only for the subgroups.
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None and hasattr(inputs, "columns"):
        inputs = inputs[list(names)]
    return estimator.predict_proba(inputs), estimator.classes_.tolist()
