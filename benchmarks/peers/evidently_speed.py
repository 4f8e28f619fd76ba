"""Evidently, Fairlearn and scikit-learn on a workload: drift, quality, and rates and calibration by subgroup."""

import json
import sys
import time
import warnings

import pandas as pd
from evidently import BinaryClassification, DataDefinition, Dataset, Report
from evidently.presets import ClassificationQuality, DataDriftPreset
from fairlearn import metrics as fair
from sklearn import calibration, metrics

warnings.simplefilter("ignore")
folder, job = sys.argv[1], json.loads(sys.argv[2])
rates = {each.__name__: each for each in (fair.true_positive_rate, fair.false_positive_rate, fair.selection_rate)}
scored = DataDefinition(classification=[BinaryClassification(target="label", prediction_probas="score")])

began = time.perf_counter()
reference, log, outcomes = (
    pd.read_parquet(f"{folder}/{name}.parquet") for name in ("reference", "predictions", "outcomes")
)
log = log.merge(outcomes, how="left", on="id")
numbers = list(reference[[*job["features"], "score"]].select_dtypes("number"))
inputs = DataDefinition(
    numerical_columns=numbers, categorical_columns=[name for name in job["features"] if name not in numbers]
)
days = []
for _, day in log.groupby(log.ts.dt.normalize()):
    Report([DataDriftPreset()]).run(*(Dataset.from_pandas(rows, inputs) for rows in (day, reference)))
    rows = day.dropna(subset="label").astype({"label": int})
    quality = Report([ClassificationQuality(probas_threshold=job["threshold"])])
    found = quality.run(Dataset.from_pandas(rows[["score", "label"]], scored)).dict()["metrics"]
    days.append({each["metric_name"].split("(")[0].lower(): each["value"] for each in found})
    for name in job["subgroups"]:
        flag = (rows.score >= job["threshold"]).astype(int)
        fair.MetricFrame(metrics=rates, y_true=rows.label, y_pred=flag, sensitive_features=rows[name])
        for _, part in rows.groupby(name):
            metrics.roc_auc_score(part.label, part.score)
            metrics.brier_score_loss(part.label, part.score)
            calibration.calibration_curve(part.label, part.score, n_bins=10)
work = time.perf_counter() - began

print(json.dumps({"work": work, "figures": [[day[name.replace("_", "")] for day in days] for name in job["shared"]]}))
