"""The same figures through the command line, a notebook, Evidently, MLflow's evaluate and a monitor."""

import mlflow
import numpy as np
import pandas as pd
import pytest
from evidently import BinaryClassification, DataDefinition, Dataset, Report
from evidently.core.report import Snapshot
from evidently.metrics import RowCount
from evidently.tests import lt
from samples import CLASSES, binary, multiclass
from sklearn import metrics
from world import FEATURES, RANKS, customers
from world import govern as cli

import govern
from govern.evidently import GovernMetric, GovernPreset


def test_the_command_line_gives_json_a_page_and_a_summary(tmp_path):
    rows = customers(1).assign(p=0.3)
    rows.to_csv(file := tmp_path / "log.csv", index=False)
    options = [
        "assess",
        file,
        "--score",
        "p",
        "--outcome",
        "y",
        "--positive",
        "yes",
        "--by",
        "sex+x1=0",
        "--time",
        "at",
        "--window",
        "week",
    ]
    found = cli(*options, "--json", "--html", tmp_path / "page.html").json["measurements"]
    assert set(found[0]) >= {"metric", "subgroup", "feature", "window", "value", "low", "high", "n", "reason"}
    counts = {
        m["window"]: m["value"]
        for m in found
        if m["metric"] == "rows" and m["subgroup"] == {"sex": "f", "x1": "under 0"}
    }
    assert (min(counts), sum(counts.values())) == ("2024-12-30", len(rows.query("sex == 'f' and x1 < 0")))
    assert "<svg" in (tmp_path / "page.html").read_text()
    assert "week of 2025-01-27" in cli(*options).out


def test_a_result_shows_itself_in_a_notebook():
    assert "Key figures" in govern.assess(binary(0), "p", "y")._repr_html_()


def test_metrics_and_the_preset_work_in_a_users_own_report():
    task = [BinaryClassification(target="y", prediction_probas="p")]
    definition = DataDefinition(classification=task, numerical_columns=["x"], categorical_columns=["g"])
    rows = binary(1, 2000)
    report = Report(
        [
            RowCount(),
            GovernPreset(by=["g"], threshold=0.3),
            GovernMetric("brier", subgroup={"g": "a"}, tests=[lt(0.01)]),
        ]
    )
    snapshot = report.run(Dataset.from_pandas(rows, definition), Dataset.from_pandas(binary(2, 2000), definition))
    values = {result.display_name: result.value for result in Snapshot.loads(snapshot.dumps()).metric_results.values()}
    for name, own in rows.groupby("g"):
        assert values[f"recall for g = {name}"] == pytest.approx(metrics.recall_score(own.y, own.p >= 0.3))
    assert "psi of x" in values
    assert [test.status.value for test in snapshot.tests_results] == ["FAIL"]
    assert "By subgroup" in snapshot.get_html_str(as_iframe=False)


def test_each_window_logs_an_evidently_snapshot(world):
    windows = world.add(1, 2).run(2).monitor["windows"]
    snapshots = [Snapshot.load(path) for path in world.artifacts("evidently.json")]
    logged = [
        next(result.value for result in each.metric_results.values() if result.display_name == "brier")
        for each in snapshots
    ]
    assert logged == [next(m["value"] for m in window["measurements"] if m["metric"] == "brier") for window in windows]


@pytest.fixture
def tracking(world, monkeypatch):
    monkeypatch.chdir(world.folder)
    with world.services.registry._as_default():
        monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", mlflow.create_experiment("evaluated", str(world.folder / "runs")))
        yield world


def test_the_mlflow_evaluator_on_a_model(tracking):
    rows = tracking.scored(customers(1))
    config = {"threshold": 0.2, "by": ["sex"]}
    data = rows[[*FEATURES, "sex", "y"]]
    result = mlflow.models.evaluate(
        "models:/churn/1", data, targets="y", model_type="classifier", evaluators="govern", evaluator_config=config
    )
    assert result.metrics["recall"] == pytest.approx(metrics.recall_score(rows.y == "yes", rows.p >= 0.2))
    assert mlflow.last_active_run().data.metrics["brier"] == pytest.approx(result.metrics["brier"])
    assert "sex = f" in set(result.artifacts["govern_measurements"].content.subgroup)


def test_the_mlflow_evaluator_on_scores_and_unasked_on_labels(tracking):
    rows = binary(3)[["p", "y"]]
    scored = mlflow.models.evaluate(
        data=rows, targets="y", predictions="p", model_type="classifier", evaluators="govern"
    )
    assert scored.metrics["roc_auc"] == pytest.approx(metrics.roc_auc_score(rows.y, rows.p))
    labelled = mlflow.models.evaluate(
        data=rows.assign(p=(rows.p > 0.5) * 1), targets="y", predictions="p", model_type="classifier"
    )
    assert "accuracy_score" in labelled.metrics and "brier" not in labelled.metrics


@pytest.mark.parametrize(
    ("outcomes", "scores", "config", "figure", "value"),
    [
        ([0, 0, 0, 0], [0.1, 0.2, 0.3, 0.8], {}, "accuracy", 0.75),
        ([0, 0, 0, 0], [[0.9, 0.1], [0.8, 0.2], [0.7, 0.3], [0.2, 0.8]], {}, "accuracy", 0.75),
        (["ok", "Fraud"] * 2, [[0.1, 0.9], [0.8, 0.2]] * 2, {"positive": "fraud"}, "roc_auc", 1),
        (["ok", "Fraud"] * 2, [0.1, 0.8] * 2, {"pos_label": "Fraud"}, "roc_auc", 1),
    ],
)
def test_the_evaluator_resolves_labels_as_assess_does(tracking, outcomes, scores, config, figure, value):
    rows = pd.DataFrame({"p": scores, "y": outcomes})
    result = mlflow.models.evaluate(
        data=rows, targets="y", predictions="p", model_type="classifier", evaluators="govern", evaluator_config=config
    )
    assert result.metrics[figure] == value


def test_the_preset_takes_declared_codes_for_categories():
    rows = binary(1).assign(shop=np.resize([10, 20, 30, 40], 400))
    task = BinaryClassification(target="y", prediction_probas="p")
    definition = DataDefinition(classification=[task], categorical_columns=["shop"], numerical_columns=["p"])
    live, before = (Dataset.from_pandas(each, definition) for each in (rows.replace({"shop": {30: 25}}), rows))
    [result] = Report([GovernMetric("unseen_share", feature="shop")]).run(live, before).metric_results.values()
    assert result.value == 0.25


def test_classes_that_mlflow_would_spell_alike_keep_their_own_metrics(world):
    names = {"a": "<30", "b": ">30", "c": "not known"}
    multiclass(1, 3000).replace({"y": names}).assign(at="2025-01-15").to_csv(world.folder / "log.csv", index=False)
    columns = {"time": "at", "score": {names[name]: column for name, column in CLASSES.items()}, "outcome": "y"}
    unset = dict.fromkeys(("outcomes", "reference", "positive", "threshold", "features", "subgroups"))
    world.configure(predictions="log.csv", columns=columns, **unset).policy(RANKS).run(1)
    logged = {key: value for key, value in world.window_runs()[0].data.metrics.items() if key.startswith("prevalence/")}
    assert len(logged) == 3 and "prevalence/not_known" in logged and sum(logged.values()) == pytest.approx(1)


def test_multiclass_works_through_a_monitor(world):
    multiclass(0, 3000).to_csv(world.folder / "reference.csv", index=False)
    rows = multiclass(1, 3000).assign(id=range(3000), at="2025-01-15")
    rows.assign(y=rows.y.mask((rows.y == "c") & (rows.index % 4 > 0), "a")).to_csv(
        world.folder / "log.csv", index=False
    )
    columns = {"id": "id", "time": "at", "score": CLASSES, "outcome": "y"}
    world.configure(
        predictions="log.csv",
        outcomes=None,
        columns=columns,
        positive=None,
        threshold=None,
        features=["g"],
        subgroups=["g"],
    )
    world.policy(
        {"name": "Mix", "metric": "prevalence", "max_drop": "5%"},
        {"name": "Ranks", "metric": "roc_auc", "at_least": 0.6},
    )
    result = world.run(1)
    verdicts = {(each["rule"], each["feature"]): each["status"] for each in result.monitor["windows"][0]["verdicts"]}
    assert verdicts == {("Mix", "a"): "pass", ("Mix", "b"): "pass", ("Mix", "c"): "breach", ("Ranks", None): "pass"}
    assert "Reliability of class c" in world.artifacts("report.html")[-1].read_text()
    assert np.isfinite(world.window_runs()[0].data.metrics["prevalence/c"])
