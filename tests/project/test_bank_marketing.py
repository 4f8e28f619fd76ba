"""The example, on real data."""

import subprocess
import sys

import mlflow
import pandas as pd
import pytest
from sklearn import metrics
from world import ROOT, govern, shared

from govern.integrations.registry import Registry


def test_the_real_prevalence_shift_is_caught_and_repaired(tmp_path):
    folder = tmp_path / "bank"
    subprocess.run(
        [sys.executable, ROOT / "examples/bank_marketing/build.py", shared("bank-full.csv"), folder],
        check=True,
        cwd=tmp_path,
    )
    result = govern("run", "--project", folder, "--as-of", "2010-12-15", "--json")
    windows = result.monitor["windows"]
    assert (result.code, len(windows), windows[0]["start"]) == (1, 26, "2008-10-01")

    rows = pd.read_parquet(folder / "data/predictions.parquet").merge(pd.read_csv(folder / "data/outcomes.csv"))
    compared = 0
    for window in windows:
        own = rows[rows.called_on.between(window["start"], window["end"], "left")]
        assert window["rows"] == len(own)
        for subgroup, part in [({}, own), *(({"marital": name}, part) for name, part in own.groupby("marital"))]:
            event, score = part.y == "yes", part.p_subscribe
            if event.nunique() == 2:
                found = {m["metric"]: m["value"] for m in window["measurements"] if m["subgroup"] == subgroup}
                expected = {
                    "roc_auc": metrics.roc_auc_score(event, score),
                    "brier": metrics.brier_score_loss(event, score),
                    "log_loss": metrics.log_loss(event, score),
                    "recall": metrics.recall_score(event, score >= 0.05),
                    "accuracy": metrics.accuracy_score(event, score >= 0.05),
                    "prevalence": event.mean(),
                }
                assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-9)
                compared += 1
    assert compared > 90
    assert {window["status"] for window in windows if window["start"] >= "2010"} == {"breach"}

    registry = Registry(f"sqlite:///{folder / '.govern/mlflow.db'}")
    challenger = registry.download(
        "term-deposit", registry.alias("term-deposit", "challenger"), tmp_path / "challenger"
    )
    last = rows[rows.called_on >= "2010-10-01"]
    chances = mlflow.pyfunc.load_model(str(challenger)).predict(last.loc[:, "age":"poutcome"])
    assert metrics.log_loss(last.y, chances) < 0.7 * metrics.log_loss(last.y, last.p_subscribe)
