"""For each year in a folder, the weeks with a performance alert under NannyML's defaults. Runs in its environment."""

import json
import sys
import warnings
from pathlib import Path

import nannyml
import pandas as pd

warnings.simplefilter("ignore")
found = []
for year in sorted(Path(sys.argv[1]).iterdir()):
    reference, live = (pd.read_parquet(year / f"{name}.parquet") for name in ("reference", "live"))
    alerts = []
    for query in [
        "label >= 0",
        *(f"{column} == '{value}'" for column in sys.argv[2:] for value in live[column].unique()),
    ]:
        calculator = nannyml.PerformanceCalculator(
            metrics=["roc_auc", "precision", "recall"],
            y_true="label",
            y_pred="flagged",
            y_pred_proba="score",
            problem_type="classification_binary",
            timestamp_column_name="week",
            chunk_period="W",
        )
        table = calculator.fit(reference.query(query)).calculate(live.query(query)).filter(period="analysis").to_df()
        alerts.append(table.xs("alert", axis=1, level=1).any(axis=1))
    found.append([int(alerts[0].sum()), int(pd.concat(alerts, axis=1).any(axis=1).sum())])
print(json.dumps(found))
