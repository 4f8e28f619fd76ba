"""From a breach to a challenger, its gate, its promotion and its callers."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import mlflow
import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import CLASSES, multiclass
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.pipeline import Pipeline
from world import CALIBRATED, FEATURES, RANKS, World, customers

from govern.data.windows import now
from govern.governance.state import model_state
from govern.processes import free_port, serving
from govern.repair.methods import candidates, layers
from govern.repair.packaging.serving import shipped
from govern.report.summary import VersionSummary

DECIDE = ("--by", "olga", "--reason", "sound")
REPAIR = [CALIBRATED | {"action": "repair"}, RANKS | {"action": "repair"}]
QUICK = {"candidates": ["champion", "logistic"]}


def summary(world, version, read):
    with world.services.ledger.read() as session:
        return read(VersionSummary(session, model_state(world.record(), now()), str(version)))


def lineage(world, version):
    return summary(world, version, lambda each: msgspec.to_builtins(each.details.lineage))


def steeper(rows):
    """Outcomes for which the scores are too timid."""
    chance = expit(2.2 * logit(rows.p) + 2.4)
    return np.where(np.random.default_rng(0).random(len(rows)) < chance, "yes", "no")


def actions(result):
    return [(each["action"], each["result"]) for window in result.monitor["windows"] for each in window["actions"]]


@pytest.mark.parametrize(
    ("harm", "cause", "done"),
    [
        ({"shift": 0.9}, "prevalence shift", [("recalibrate", "waiting")]),
        (
            {"edit": lambda rows: rows.assign(y=steeper(rows))},
            "miscalibration",
            [("recalibrate", "waiting")],
        ),
        ({"flip": True}, "lost ranking", [("retrain", "waiting")]),
        ({"edit": lambda rows: rows.assign(x1=np.nan, p=rows.p.mean())}, "bad data", []),
        ({"edit": lambda rows: rows.assign(y=rows.y.map({"yes": "no", "no": "yes"}))}, "bad data", []),
    ],
)
def test_the_diagnosis_picks_the_remedy(world, harm, cause, done):
    result = world.policy(*REPAIR).configure(repair=QUICK).add(1, 2).add(3, 4, **harm).run(4)
    assert {each["diagnosis"]["cause"] for each in result.monitor["findings"]} == {cause}
    assert (actions(result), len(world.versions())) == (done, 1 + len(done))
    assert f"The evidence points to {cause}" in world.version(1).description


def test_harm_in_one_segment_is_named(world):
    def in_the_west(rows):
        return rows.assign(y=rows.y.mask(rows.region == "west", rows.y.to_numpy()[::-1]))

    result = world.policy(RANKS | {"for_each": "region"}).add(1, 2, edit=in_the_west).run(2)
    diagnosis = result.monitor["findings"][0]["diagnosis"]
    assert (diagnosis["cause"], diagnosis["segment"]) == ("lost ranking", "region = west")


def test_over_capacity_gets_a_new_threshold_and_nothing_else(world):
    world.configure(capacity="10%").policy(
        {"name": "Load", "metric": "selection_rate", "at_most": "12%", "action": "repair"}
    )
    assert actions(world.add(1, 2).run(2)) == [("rethreshold", "waiting")]
    threshold = float(world.version(2).tags["govern.threshold"])
    assert (world.scored(customers(3)).p >= threshold).mean() == pytest.approx(0.1, abs=0.015)


def campaign(control):
    """Calls go to the flagged but for a random share, and stop seven leavers in ten."""

    def edit(rows):
        rng = np.random.default_rng(len(rows) + rows.id[0])
        called = (rows.p >= 0.2) & (rng.random(len(rows)) >= control)
        return rows.assign(called=called, y=rows.y.mask(called & (rng.random(len(rows)) < 0.7), "no"))

    return edit


def test_a_campaign_that_works_is_no_breach_once_treated_rows_are_known(world):
    assert world.add(1, 2, edit=campaign(0.2), rows=8000).run(2).code == 1
    result = world.configure(columns=world.monitor["columns"] | {"treated": "called"}).run(2)
    assert result.code == 0
    assert result.monitor["windows"][-1]["verdicts"][0]["value"] == pytest.approx(1, abs=0.1)


def test_without_controls_nothing_is_judged_or_repaired(world):
    result = (
        world.configure(columns=world.monitor["columns"] | {"treated": "called"})
        .policy(*REPAIR)
        .add(1, edit=campaign(0))
        .run(1)
    )
    assert (result.code, world.versions()) == (4, ["1"])
    assert "too few control rows" in result.monitor["windows"][0]["verdicts"][0]["reason"]


def test_no_row_from_the_gate_the_future_or_a_quarantine_reaches_any_fit(world, monkeypatch):
    """x2 is unique to each row, so each fit's rows can be told from its inputs."""
    every = pd.concat([world.scored(customers(month, flip=month > 1)) for month in range(1, 7)], ignore_index=True)
    every["x2"] += np.arange(len(every)) * 1e-9
    when, fitted, calibrated = every.set_index("x2")["at"], [], []
    world.add(1, edit=lambda rows: rows.assign(x2=every.x2[:3000].to_numpy()))
    for month in range(2, 7):
        own = every[every["at"].dt.month == month].reset_index(drop=True)
        world.add(month, edit=lambda rows, own=own, month=month: own.assign(p=own.p * (9 if month == 2 else 1)))
    pipeline_fit, choose = Pipeline.fit, layers.choose

    def spy_on_fit(self, inputs, *more, **options):
        fitted.extend(when[inputs.x2] if hasattr(inputs, "x2") else ())
        return pipeline_fit(self, inputs, *more, **options)

    def spy_on_layer(rows, raw, usable, *more):
        calibrated.extend(rows.time[usable])
        return choose(rows, raw, usable, *more)

    monkeypatch.setattr(Pipeline, "fit", spy_on_fit)
    monkeypatch.setattr(layers, "choose", spy_on_layer)
    assert actions(world.policy(RANKS | {"action": "retrain"})("run", "--as-of", "2025-06-05", "--json")) == [
        ("retrain", "waiting")
    ]
    found = lineage(world, 2)
    gate = pd.Timestamp(found["tested"]["from"])
    assert found["tested"]["to"] < "2025-05-01"
    assert max(fitted) < gate - pd.Timedelta(days=10) and 2 not in {moment.month for moment in fitted}
    assert max(fitted) < min(calibrated) < max(calibrated) <= gate
    assert len(found["tried"]) == len(candidates.CANDIDATES) + 2
    assert all(isinstance(loss, float) for loss in found["tried"].values())


@pytest.mark.parametrize(("action", "harm"), [("recalibrate", {"shift": 0.9}), ("retrain", {"flip": True})])
def test_the_gates_outcomes_do_not_change_the_challenger(world, tmp_path, blank_store, action, harm):
    def challenger(of, spoil):
        of.configure(repair=QUICK).policy(*(rule | {"action": action} for rule in (CALIBRATED, RANKS))).add(
            1, 2, **harm
        )
        of.add(
            3,
            edit=lambda rows: rows.assign(y=rows.y.mask(spoil & (rows["at"] > "2025-03-25"), rows.y.to_numpy()[::-1])),
            **harm,
        ).run(3)
        return mlflow.sklearn.load_model(str(of.download(2))).predict_proba(customers(9)[FEATURES])

    assert np.array_equal(challenger(world, False), challenger(World(tmp_path / "twin", blank_store).register(), True))


def test_a_new_layer_replaces_the_old_and_rollback_walks_back(world):
    world.policy(CALIBRATED | {"action": "recalibrate"}, promotion="automatic", max_changed=1)
    world.configure(columns=world.monitor["columns"] | {"version": "v"})
    assert actions(world.add(1, 2, shift=0.9, edit=lambda rows: rows.assign(v=1)).run(2)) == [
        ("recalibrate", "promoted")
    ]
    second = mlflow.sklearn.load_model(str(world.download(2)))
    assert world.add(3, shift=0.9, model=second, edit=lambda rows: rows.assign(v=2)).run(3).code == 0
    world.add(4, 5, shift=-0.6, model=second, edit=lambda rows: rows.assign(v=2)).run(5)
    third = mlflow.sklearn.load_model(str(world.download(3)))
    assert (world.champion(), type(third.base)) == ("3", Pipeline)
    later = customers(6, shift=-0.6, rows=20_000)
    assert third.predict_proba(later[FEATURES])[:, 1].mean() == pytest.approx((later.y == "yes").mean(), rel=0.15)

    assert [(world("rollback", *DECIDE).code, world.champion()) for _ in range(3)] == [(0, "2"), (0, "1"), (2, "1")]
    assert [each["state"] for each in world("status", "--json").monitor["findings"]] == ["open", "superseded"]


def test_one_finding_gets_one_challenger_which_is_shadowed_and_withdrawn_if_it_turns_worse(world):
    world.policy(CALIBRATED | {"action": "recalibrate"}).add(1, 2, shift=0.9).run(2)
    world.add(3, shift=0.9).run(3)
    shadow = summary(world, 2, lambda each: each.shadow)
    assert (world.versions(), shadow.rows, shadow.passed) == (
        ["1", "2"],
        3000,
        True,
    )
    world.policy(CALIBRATED | {"action": "recalibrate"}, cooldown="1 year").add(4, shift=-1.5).run(4)
    assert (world.versions(), world.services.registry.alias("churn", "challenger")) == (["1", "2"], None)
    assert "withdrawn" in world("approve", "--version", "2", *DECIDE).err


def test_a_challenger_that_harms_a_subgroup_is_rejected_with_the_reason(world):
    def outside_the_west(rows):
        calm = customers(rows["at"].dt.month[0], rows=len(rows))
        return rows.assign(y=rows.y.mask(rows.region == "west", calm.y))

    result = (
        world.policy(CALIBRATED | {"action": "recalibrate"})
        .add(1, 2, shift=1.5, rows=6000, edit=outside_the_west)
        .run(2)
    )
    assert actions(result) == [("recalibrate", "rejected")]
    assert "worse for region = west" in result.monitor["challengers"][0]["gate"]
    assert world("approve", *DECIDE).code == 2


def test_whoever_asks_for_a_repair_cannot_approve_it(world):
    world.add(1, 2, shift=0.9).run(2)
    assert world("repair", *DECIDE).code == 0
    assert actions(world.run(2)) == [("recalibrate", "waiting")]
    assert "someone else" in world("approve", *DECIDE).err
    assert (world("reject", "--by", "omar", "--reason", "not now").code, world.champion()) == (0, "1")


def test_protected_columns_and_leaks_never_become_features_and_proxies_are_reported(bare):
    def extra(rows):
        return rows.assign(title=rows.sex.map({"f": "Ms", "m": "Mr"}), closed_on=rows.x2.where(rows.y == "yes"))

    names, history = ["x1", "x2", "sex", "title", "closed_on"], extra(customers(0))
    estimator = candidates.fit(
        candidates.pipeline(candidates.CANDIDATES[0], history[names]),
        history[names].assign(closed_on=np.nan),
        history.y.to_numpy(),
        None,
    )
    mlflow.sklearn.save_model(estimator, bare.folder / "own", pip_requirements=[], serialization_format="cloudpickle")
    bare.register(bare.folder / "own").configure(
        features=names, protected=["sex"], reference=None, repair=QUICK
    ).policy(RANKS | {"action": "retrain"})

    def logged(rows):
        return rows.assign(p=estimator.predict_proba(rows[names])[:, 1])

    assert actions(bare.add(1, 2, 3, flip=True, edit=lambda rows: logged(extra(rows))).run(3)) == [
        ("retrain", "waiting")
    ]
    repaired, notes = mlflow.sklearn.load_model(str(bare.download(2))), " ".join(lineage(bare, 2)["notes"])
    assert list(repaired.base.feature_names_in_) == ["x1", "x2", "title"]
    assert (
        "'closed_on' all but gives the outcome away" in notes
        and "'title' acts as a proxy for the protected 'sex'" in notes
    )
    assert set(mlflow.pyfunc.load_model(str(bare.download(2))).predict(history[names])) == {"yes", "no"}
    assert lineage(bare, 2)["factors"]["values"][0][0] == "x1"
    assert repaired.reasons(history[names].head(1).assign(x1=-3.0, x2=0.0))[0][0][0] == "x1"


TRAINER = """
import time
from sklearn.linear_model import LogisticRegression

class Own:
    def fit(self, X, y):
        self.inner = LogisticRegression().fit(X[["x1", "x2"]], y)
        self.classes_ = self.inner.classes_
        return self

    def predict_proba(self, X):
        return self.inner.predict_proba(X[["x1", "x2"]])

def good(X, y):
    return Own().fit(X, y)

def broken(X, y):
    raise ValueError(f"Ms Private {X.iloc[0]}")

def slow(X, y):
    time.sleep(600)
"""


@pytest.mark.parametrize(
    ("function", "said"),
    [("good", "waits for approval"), ("broken", "failed with ValueError"), ("slow", "timed out after 3 seconds")],
)
def test_the_teams_own_trainer(wired, mailbox, function, said):
    (wired.folder / "training.py").write_text(TRAINER)
    wired.configure(
        repair={"trainer": f"training:{function}", "timeout": "3 seconds" if function == "slow" else "5 minutes"}
    )
    assert wired.policy(RANKS | {"action": "retrain"}).add(1, 2, flip=True).run(2).code == 1
    assert said in mailbox.texts()[0] and "Private" not in mailbox.texts()[0]
    assert (wired.champion(), len(wired.versions())) == ("1", 1 + (function == "good"))
    if function == "good":
        assert mlflow.pyfunc.load_model(str(wired.download(2))).predict(customers(3)[FEATURES]).shape == (3000, 2)


def test_too_few_events_leave_the_champion_alone_and_a_later_window_tries_again(wired, mailbox):
    assert actions(wired.policy(CALIBRATED | {"action": "recalibrate"}).add(1, rows=150, shift=2.5).run(1)) == [
        ("recalibrate", "failed")
    ]
    assert "too few matured events" in mailbox.texts()[0] and wired.versions() == ["1"]
    assert actions(wired.add(2, shift=2.5).run(2))[-1] == ("recalibrate", "waiting")


def test_a_scores_only_model_gets_a_layer_as_its_deliverable(bare):
    assert bare.configure(features=[])("init", "--scores-only").code == 0
    assert actions(bare.policy(*REPAIR).add(1, 2, shift=0.9).run(2)) == [("recalibrate", "waiting")]
    table = pd.read_csv(bare.artifacts("layer.csv")[0])
    served = mlflow.pyfunc.load_model(str(bare.download(2))).predict(pd.DataFrame({"p": table.score}))
    assert np.allclose(served, table.calibrated) and served[100] == pytest.approx(expit(logit(0.1) + 0.9), abs=0.03)


PYFUNC = """
import mlflow, numpy as np, pandas as pd

class Card(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        risk = 1 / (1 + np.exp(2.2 - 1.3 * model_input.x1 + 0.7 * model_input.x2))
        return pd.DataFrame({"desk": model_input.region, "risk": risk, "verdict": np.where(risk >= 0.2, "yes", "no")})

mlflow.models.set_model(Card())
"""


def test_any_pyfunc_is_recalibrated_and_keeps_its_answers_shape(bare):
    (bare.folder / "card.py").write_text(PYFUNC)
    mlflow.pyfunc.save_model(str(bare.folder / "card"), python_model=str(bare.folder / "card.py"), pip_requirements=[])
    bare.register(bare.folder / "card").policy(CALIBRATED | {"action": "recalibrate"}).add(1, 2, shift=0.9).run(2)
    rows = customers(3)[FEATURES]
    old, new = (mlflow.pyfunc.load_model(str(bare.download(version))).predict(rows) for version in (1, 2))
    assert list(new) == list(old) and new.desk.equals(old.desk)
    assert new.risk.mean() > 1.4 * old.risk.mean() and ((new.verdict == "yes") == (new.risk >= 0.2)).all()


def test_a_multiclass_model_gets_temperature_scaling(bare):
    rows = multiclass(0, 6000).assign(id=range(6000), at=pd.date_range("2025-01-01", "2025-02-28", periods=6000))
    sharp = rows[list(CLASSES.values())] ** 3
    rows[list(CLASSES.values())] = sharp.div(sharp.sum(axis=1), axis=0)
    rows.to_csv(bare.folder / "log.csv", index=False)
    columns = {"id": "id", "time": "at", "score": CLASSES, "outcome": "y"}
    bare.configure(
        predictions="log.csv",
        outcomes=None,
        reference=None,
        columns=columns,
        positive=None,
        threshold=None,
        features=[],
        subgroups=["g"],
    )("init", "--scores-only")
    assert actions(
        bare.policy({"name": "Slope", "metric": "calibration_slope", "at_least": 0.8, "action": "repair"}).run(2)
    ) == [("recalibrate", "waiting")]
    chances = mlflow.pyfunc.load_model(str(bare.download(2))).predict(rows[list(CLASSES.values())])
    assert metrics.log_loss(rows.y, chances) < 0.8 * metrics.log_loss(rows.y, rows[list(CLASSES.values())])


@given(st.integers(0, 2**32), st.sampled_from([*layers.BINARY.values()]))
def test_every_layer_keeps_the_ranking_and_can_be_undone(seed, method):
    rng = np.random.default_rng(seed)
    raw = np.sort(expit(rng.normal(-1, 2, 500)))[:, None]
    layer = method(
        layers.Labelled(raw, (rng.random(500) < raw[:, 0] ** rng.uniform(0, 2)) * 1, np.ones(500), [0.7, 0.3])
    )
    scores = shipped.calibrate(layer, raw)
    assert (np.diff(scores[:, 0]) > 0).all() and np.allclose(layers.undo(layer, scores), raw, atol=1e-6)


@pytest.mark.parametrize(
    ("rule", "harm"),
    [(CALIBRATED | {"action": "recalibrate"}, {"shift": 0.9}), (RANKS | {"action": "retrain"}, {"flip": True})],
)
def test_a_repaired_version_answers_through_mlflow_serve_where_govern_cannot_be_imported(world, tmp_path, rule, harm):
    world.policy(rule).configure(repair=QUICK).add(1, 2, **harm).run(2)
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['govern'] = None\n")
    environment = {
        **os.environ,
        "PYTHONPATH": str(tmp_path),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    assert subprocess.run([sys.executable, "-c", "import govern"], env=environment, capture_output=True).returncode
    url, rows = f"http://127.0.0.1:{free_port()}", customers(3, rows=5)[FEATURES]
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "models",
        "serve",
        "-m",
        world.download(2),
        "--env-manager",
        "local",
        "-p",
        url[17:],
    ]
    with serving("model", command, f"{url}/ping", environment, tmp_path / "serve.log"):
        body = json.dumps({"dataframe_records": rows.to_dict("records")}).encode()
        answer = json.load(
            urllib.request.urlopen(
                urllib.request.Request(f"{url}/invocations", body, {"Content-Type": "application/json"})
            )
        )
    assert np.allclose(answer["predictions"], mlflow.sklearn.load_model(str(world.download(2))).predict_proba(rows))
    assert not np.allclose(answer["predictions"], world.model.predict_proba(rows), atol=0.02)


def test_a_backtest_with_repairs_rescores_later_rows_and_registers_nothing(world):
    found = world.policy(*REPAIR).add(1).add(2, 3, 4, 5, shift=1.2)("backtest", "--remediate", "--json").monitor
    rows = pd.concat([world.scored(customers(month, shift=1.2 * (month > 1))) for month in range(1, 6)])
    assert found["replay"]["log_loss_untouched"] == pytest.approx(metrics.log_loss(rows.y, rows.p))
    assert (found["replay"]["promotions"], found["status"], world.versions()) == (1, "pass", ["1"])
    assert found["replay"]["log_loss"] < 0.95 * found["replay"]["log_loss_untouched"]
    assert [window["version"] for window in found["windows"]] == ["1", "1", "1", "2", "2", "2"]
