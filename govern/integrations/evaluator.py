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
        from govern.report.exports import write_csv
        from govern.report.window import large_enough

        # With no evaluators named, MLflow runs every installed one and gives them all the same settings.
        known = {*Task.model_fields, *Columns.model_fields, "by", "reference", "pos_label"}
        settings = {name: value for name, value in (evaluator_config or {}).items() if name in known}
        try:
            assessed = _assess(dataset, model, settings)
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

    positive = settings.pop("pos_label", None)
    inputs = dataset.features_data
    frame = inputs if isinstance(inputs, pd.DataFrame) else pd.DataFrame(inputs, columns=dataset.feature_names)
    frame = frame.reset_index(drop=True)
    outcome = dataset.targets_name or "outcome"
    score = dataset.predictions_name or "score"
    frame[outcome] = dataset.labels_data
    classes = sorted(frame[outcome].dropna().unique().tolist())
    if "score" not in settings:
        if model:
            scores, classes = _scores(model, inputs, classes)
        else:
            scores = dataset.predictions_data
        if np.ndim(scores) == 1:
            scores = list(scores)  # each item may itself be a row of scores
        scores = np.asarray(scores).reshape(len(frame), -1)
        if scores.dtype.kind != "f" or scores.shape[1] not in (1, len(classes)):
            raise InputError(
                "it needs scores, and got labels. Log the model with predict_proba, or evaluate a column of scores."
            )
        if scores.shape[1] > 2:
            settings["score"] = {name: f"{score} {name}" for name in classes}
            frame[list(settings["score"].values())] = scores
        else:
            positive = settings.setdefault("positive", classes[-1] if positive is None else positive)
            settings["score"] = score
            if scores.shape[1] == 2 and positive in classes:
                frame[score] = scores[:, classes.index(positive)]
            else:
                frame[score] = scores[:, -1]
    settings.setdefault("outcome", outcome)
    return assess(frame, **settings)


def _scores(model: Any, inputs: Any, classes: list[Any]) -> tuple[Any, list[Any]]:
    try:
        estimator = model.get_raw_model()
    except (AttributeError, NotImplementedError):
        estimator = None
    if not hasattr(estimator, "predict_proba"):
        return model.predict(inputs), classes
    # The data may hold columns that are there only for the subgroups.
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None and hasattr(inputs, "columns"):
        inputs = inputs[list(names)]
    return estimator.predict_proba(inputs), estimator.classes_.tolist()
