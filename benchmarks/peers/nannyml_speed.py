"""NannyML on a workload: drift, performance overall and by subgroup, and CBPE. Runs in its environment."""

import json
import sys
import time
import warnings

import nannyml
import pandas as pd

warnings.simplefilter("ignore")
folder, job = sys.argv[1], json.loads(sys.argv[2])
by_day = {"timestamp_column_name": "ts", "chunk_period": "D"}
settings = by_day | {
    "problem_type": "classification_binary",
    "y_pred_proba": "score",
    "y_pred": "flag",
    "y_true": "label",
    "metrics": [*job["shared"], "specificity", "confusion_matrix"],
}

began = time.perf_counter()
reference, log, outcomes = (
    pd.read_parquet(f"{folder}/{name}.parquet") for name in ("reference", "predictions", "outcomes")
)
log = log.merge(outcomes, how="left", on="id")
del outcomes
reference["flag"], log["flag"] = ((rows.score >= job["threshold"]).astype(int) for rows in (reference, log))
nannyml.UnivariateDriftCalculator(column_names=[*job["features"], "score"], **by_day).fit(reference).calculate(log)
needed = ["ts", "score", "flag", *job["subgroups"]]
before, after = reference[[*needed, "label"]], log[[*needed, "label"]].dropna(subset="label").astype({"label": int})
overall = nannyml.PerformanceCalculator(**settings).fit(before).calculate(after)
for name in job["subgroups"]:
    for level, rows in after.groupby(name):
        nannyml.PerformanceCalculator(**settings).fit(before[before[name] == level]).calculate(rows)
nannyml.CBPE(**settings).fit(before).estimate(log[needed])
work = time.perf_counter() - began

table = overall.filter(period="analysis").to_df()
print(json.dumps({"work": work, "figures": [table[name]["value"].tolist() for name in job["shared"]]}))
