"""The main job, from files to MLflow and alerts."""

import json

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from world import CALIBRATED, FEATURES, RANKS, customers, write_yaml


def overall(window, **subgroup):
    return {m["metric"]: m["value"] for m in window["measurements"] if m["subgroup"] == subgroup and not m["feature"]}


def test_a_healthy_model_passes_quietly_with_the_figures_of_scikit_learn(wired, hook, mailbox):
    result = wired.add(1, 2).run(2)
    assert (result.code, result.statuses, hook.received, mailbox.received) == (0, ["pass", "pass"], [], [])
    rows = wired.scored(customers(2)).query("region == 'north'")
    found, event = overall(result.monitor["windows"][1], region="north"), rows.y == "yes"
    assert [found[cell] for cell in ("tn", "fp", "fn", "tp")] == list(
        metrics.confusion_matrix(event, rows.p >= 0.2).ravel()
    )
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(event, rows.p), abs=1e-12)
    assert found["observed_to_expected"] == pytest.approx(event.sum() / rows.p.sum())
    drifting = {m["feature"] for m in result.monitor["windows"][1]["measurements"] if m["metric"] == "psi"}
    assert drifting == {*FEATURES, "p"}


def test_everything_is_recorded_on_the_version(world):
    world.client.update_model_version("churn", "1", "Built by the retention team.")
    world.add(1, 2).run(2)
    version, run = world.version(1), world.window_runs()[-1]
    assert version.tags["govern.status"] == "pass"
    assert version.description.endswith("Built by the retention team.")
    assert f"/runs/{run.info.run_id}/artifacts/report.html" in version.description
    files = {each.path for each in world.client.list_artifacts(run.info.run_id)}
    assert files >= {"report.html", "policy.yaml", "subgroups.json", "validation.json", "verdicts.json"}
    logged = world.client.get_logged_model(version.source.removeprefix("models:/"))
    assert [metric.timestamp // 1000 for metric in logged.metrics if metric.key == "roc_auc"] == [
        1735689600,
        1738368000,
    ]


def test_a_breach_alerts_once_and_a_second_run_does_nothing(wired, hook, mailbox):
    wired.add(1).add(2, shift=0.9)
    assert wired.run(2).code == 1
    before = len(wired.runs()), wired.events(), wired.version(1).last_updated_timestamp
    again = wired.run(2)
    assert (again.code, again.statuses) == (1, ["pass", "breach"])
    assert (len(wired.runs()), wired.events(), wired.version(1).last_updated_timestamp) == before
    assert len(hook.received) == 1
    assert mailbox.recipients == [["a@example.org", "b@example.org"]]
    for text in (json.dumps(hook.received[0]), mailbox.texts()[0]):
        assert "Calibrated" in text and "above 1.25" in text and "2025-02-01" in text
        assert "/#/models/churn/versions/1" in text


def test_a_prediction_without_an_outcome_stays_in(world):
    world.add(1)
    outcomes = world.folder / "outcomes" / "01.csv"
    pd.read_csv(outcomes).sample(frac=0.9, random_state=0).to_csv(outcomes, index=False)
    window = world.run(1).monitor["windows"][0]
    assert (window["rows"], window["outcomes"], window["status"]) == (3000, 2700, "pass")


def test_immature_windows_are_unknown_and_judged_once_final(world):
    early = world.add(1, shift=1.0)("run", "--as-of", "2025-02-05", "--json")
    assert (early.code, early.statuses, early.monitor["windows"][0]["final"]) == (4, ["unknown"], False)
    assert "observed_to_expected" not in world.window_runs()[0].data.metrics
    assert world.run(1).statuses == ["breach"]


def test_an_open_window_waits(world):
    assert len(world.add(1, 2)("run", "--as-of", "2025-02-20", "--json").monitor["windows"]) == 1


BAD_ROWS = {
    "ids unique": lambda rows: rows.assign(
        id=rows.id.mask(rows.index < 30, rows.id[4]), y=rows.y.mask(rows.index < 30, rows.y[4])
    ),
    "scores in range": lambda rows: rows.assign(p=rows.p * 100),
    "scores present": lambda rows: rows.assign(p=rows.p.mask(rows.index < 30)),
    "known labels": lambda rows: rows.assign(y=rows.y.mask(rows.index < 30, "Ms Private")),
    "rows present": lambda rows: rows.head(0),
    "column values to be between (x1)": lambda rows: rows.assign(x1=rows.x1 + 987654),
}


@pytest.mark.parametrize("check", BAD_ROWS)
def test_bad_rows_quarantine_their_window_only(wired, hook, check):
    suite = [
        {"type": "expect_column_values_to_be_between", "kwargs": {"column": "x1", "min_value": -9, "max_value": 9}}
    ]
    write_yaml(wired.folder / "suite.yaml", {"expectations": suite})
    result = wired.configure(expectations="suite.yaml").add(1, 3).add(2, edit=BAD_ROWS[check]).run(3)
    assert (result.code, result.statuses) == (0, ["pass", "unknown", "pass"])
    assert [each["name"] for each in result.monitor["windows"][1]["checks"] if not each["passed"]] == [check]
    assert check in json.dumps(hook.received)
    shown = json.dumps(hook.received) + "".join(
        path.read_text() for path in wired.artifacts("validation.json") + wired.artifacts("report.html")
    )
    assert "Private" not in shown and "98765" not in shown


def test_a_quarantined_latest_window_makes_the_model_unknown_until_it_is_corrected(world):
    assert world.add(1).add(2, edit=BAD_ROWS["scores present"]).run(2).code == 4
    assert world.version(1).tags["govern.status"] == "unknown"
    result = world.add(2).run(2)
    assert (result.code, [window["revision"] for window in result.monitor["windows"]]) == (0, [1, 2])


@pytest.mark.parametrize(
    ("rule", "harm"),
    [(CALIBRATED | {"action": "recalibrate"}, {"shift": 0.9}), (RANKS | {"action": "retrain"}, {"flip": True})],
)
def test_a_breach_builds_a_better_challenger_that_approval_promotes(world, rule, harm):
    result = world.policy(rule, approvers=["olga"]).add(1, 2).add(3, 4, **harm).run(4)
    [action] = result.monitor["windows"][-1]["actions"]
    assert (action["action"], action["result"], action["version"]) == (rule["action"], "waiting", "2")
    assert world.champion() == "1"

    later = world.scored(customers(5, **harm))
    chances = mlflow.pyfunc.load_model(str(world.download(2))).predict(later[FEATURES])
    assert chances.shape == (3000, 2) and np.allclose(chances.sum(axis=1), 1)
    assert metrics.log_loss(later.y, chances) < 0.97 * metrics.log_loss(later.y, later.p)

    refused = world("approve", "--by", "mallory", "--reason", "mine")
    assert (refused.code, world.champion()) == (2, "1") and "not an approver" in refused.err
    assert world("approve", "--by", "olga", "--reason", "sound").code == 0
    assert world.champion() == "2"
    [event] = world.events("champion approved")
    assert (event["actor"], event["reason"], event["identity"]) == ("olga", "sound", "self-declared")
    assert world("status", "--json").monitor["findings"][0]["state"] == "superseded"


def test_rows_belong_to_the_version_that_the_log_names(world):
    world.register().configure(columns=world.monitor["columns"] | {"version": "v"})
    world.add(1, edit=lambda rows: rows.assign(v=np.where(rows.index % 3, "v1", "2")))
    assert [(each["version"], each["rows"]) for each in world.run(1).monitor["windows"]] == [("1", 2000), ("2", 1000)]
    assert world.version(2).tags["govern.status"] in ("pass", "watch")
