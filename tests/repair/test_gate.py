"""What passes the gate is no worse under any rule, comes from the version that scores, and is consistent."""

import mlflow
import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn.metrics import recall_score
from world import CALIBRATED, FEATURES, RECALIBRATED, RECALL, customers

from govern.config.task import Task
from govern.data.rows import Rows
from govern.integrations.model_files import Saved
from govern.policy.schema import Policy
from govern.repair.entrant import Entrant
from govern.repair.gate import compare

RNG = np.random.default_rng(0)
ODDS, REGION = RNG.normal(-2, 1.4, 6000), RNG.choice(["north", "south", "west"], 6000)
EVENT = RNG.random(6000) < expit(ODDS)
NOISY, TRUE = expit(ODDS + RNG.normal(0, 0.8, 6000)), expit(ODDS)


def gate(rule, scores, threshold, **settings):
    roles = {"score0": NOISY, "label": EVENT.astype(np.int8), "time": np.full(6000, np.datetime64("2025-01-01", "us"))}
    rows = Rows(pa.table(roles), pa.table({"region": REGION}), ("0", "1"))
    task = Task.model_validate({"columns": {"score": "p", "outcome": "y"}, "subgroups": ["region"]} | settings)
    entrants = Entrant(NOISY[:, None], 0.15), Entrant(scores[:, None], threshold)
    return compare(rows, task, Policy.model_validate({"rules": [rule]}), *entrants, None)


def test_a_rule_that_is_already_in_breach_may_not_get_worse():
    worse = gate(RECALL, TRUE, 0.3)
    [change] = worse.rule_changes
    assert (change.champion, change.challenger) == pytest.approx(
        (recall_score(EVENT, NOISY >= 0.15), recall_score(EVENT, TRUE >= 0.3))
    )
    assert (worse.rules["Recall"], worse.passed, worse.harmed) == (("breach", "breach"), False, True)
    assert "worse under the rule 'Recall' for all rows" in worse.reason
    assert gate(RECALL, TRUE, 0.15).passed


def test_a_rule_may_not_get_worse_for_one_group():
    lower_in_the_west = expit(ODDS - 0.5 * (REGION == "west"))
    worse = gate(RECALL | {"for_each": "region"}, lower_in_the_west, 0.15)
    assert [each.subgroup for each in worse.rule_changes if each.worse] == [(("region", "west"),)]
    assert not worse.passed


def test_a_move_within_the_limit_is_no_harm():
    assert gate(RECALL | {"at_least": "40%"}, TRUE, 0.3).passed


def test_it_says_who_would_be_decided_differently_and_what_that_gains():
    whole, *groups = gate(CALIBRATED, TRUE, 0.2, costs={"false_positive": 1, "false_negative": 4}).decided
    old, new = NOISY >= 0.15, TRUE >= 0.2

    def cost(flagged):
        return (flagged & ~EVENT).sum() + 4 * (~flagged & EVENT).sum()

    assert (whole.changed, *whole.flagged, whole.gained) == pytest.approx(
        ((old != new).mean(), old.mean(), new.mean(), cost(old) - cost(new))
    )
    assert groups[2].changed == pytest.approx((old != new)[REGION == "west"].mean())


def test_a_recalibration_does_not_sink_a_recall_that_is_in_breach(world):
    world.policy(RECALIBRATED, RECALL).add(1, 2, shift=-1.2).run(2)
    later, repaired = customers(3, 30_000, shift=-1.2), mlflow.sklearn.load_model(str(world.download(2)))
    before = recall_score(later.y == "yes", world.scored(later).p >= 0.2)
    assert world.record().waiting and before < 0.85
    assert recall_score(later.y == "yes", repaired.predict(later[FEATURES]) == "yes") == pytest.approx(before, abs=0.03)


def test_a_large_change_in_decisions_waits_for_a_person_and_the_record_says_what_changes(world):
    world.policy(RECALIBRATED, promotion="automatic").add(1, 2, shift=0.9).run(2)
    assert (world.champion(), world.record().waiting.version) == ("1", "2")
    told = world.alerts()[-1].text
    assert "of rows differently, and flag" in told and "`max_changed` is 10.0%" in told
    assert "Its predicted labels change their meaning: they follow its threshold of 0.2" in told
    assert "Who would be decided differently" in world.report(2) and "region = west" in world.report(2)


def test_nothing_is_repaired_while_the_log_comes_from_another_version(world, today):
    world.policy(RECALIBRATED).add(1, 2, shift=0.9).run_on(2, today)
    world.decide("approve")
    second = mlflow.sklearn.load_model(str(world.download(2)))
    stale = world.add(3, 4, shift=0.9).run_on(4, today)
    assert ("mismatch", "open") in stale.findings and world.versions() == ["1", "2"]
    assert "the log does not come from version 2" in stale.model["advice"] and world.agreed() == "breach"
    reloaded = world.add(5, shift=0.9, model=second).run_on(5, today)
    assert ("mismatch", "closed") in reloaded.findings and world.record().waiting is None


def test_scores_that_are_logged_with_two_digits_are_still_the_champions(world):
    world.policy(RECALIBRATED).add(1, 2, shift=0.9, edit=lambda rows: rows.round({"p": 2, "x1": 2, "x2": 2})).run(2)
    assert world.record().waiting


def test_a_waiting_challenger_that_breaches_a_new_rule_in_shadow_is_withdrawn(world):
    world.policy(RECALIBRATED).add(1, 2, shift=0.9).run(2)
    load = {"name": "Load", "metric": "selection_rate", "at_most": "35%"}
    world.policy(RECALIBRATED, load).add(3, shift=0.9).run(3)
    assert "would breach the rule 'Load'" in world.record().challengers["2"].outcome
    assert world.record().challengers["2"].state == "rejected"


SCORECARD = """
import mlflow, numpy as np, pandas as pd

class Card(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        odds = -2.2 + 1.3 * model_input.x1 - 0.7 * model_input.x2
        risk = 1 / (1 + np.exp(-odds))
        decision = np.where(risk >= 0.2, "decline", "approve")
        return pd.DataFrame({"pd": risk, "decision": decision, "points": (600 - 40 * odds).astype(int), "name": "a"})

mlflow.models.set_model(Card())
"""


def test_a_model_whose_other_outputs_follow_its_score_gets_the_calibrator_alone(bare):
    (bare.folder / "card.py").write_text(SCORECARD)
    mlflow.pyfunc.save_model(str(bare.folder / "card"), python_model=str(bare.folder / "card.py"), pip_requirements=[])
    bare.register(bare.folder / "card").policy(RECALIBRATED)
    bare.add(1, 2, shift=0.9, edit=lambda rows: rows.assign(p=expit(-2.2 + 1.3 * rows.x1 - 0.7 * rows.x2))).run(2)
    assert bare.versions() == ["1"] and len(bare.artifacts("layer.csv")) == 1
    assert "the champion derives 'decision' and 'points' from its score" in bare.alerts()[-1].text


def test_requirements_pin_each_package_once_and_keep_their_index(world, tmp_path):
    saved = world.folder / "saved0"
    index = "--extra-index-url https://packages.example.org/simple"
    (saved / "requirements.txt").write_text(f"{index}\nNumPy<2\nscikit_learn[all]>=1.0\nnumpy-financial==1.0\n")
    world.register(saved.rename(world.folder / "another"))
    world.services.registry.set_alias("churn", "champion", "2")
    world.policy(RECALIBRATED).add(1, 2, shift=0.9).run(2)
    lines = (Saved(world.download(3)).folder / "requirements.txt").read_text().lower().splitlines()
    assert {index, "numpy-financial==1.0", f"numpy=={np.__version__}"} <= set(lines)
    assert [sum(line.startswith(name) for line in lines) for name in ("numpy", "scikit")] == [2, 1]


def test_a_challenger_alias_that_the_team_set_stays_where_it_is(world):
    registry = world.register().services.registry
    registry.set_alias("churn", "challenger", "2")
    assert world.policy(RECALIBRATED).add(1, 2, shift=0.9).run(2).model["waiting"] == "3"
    assert registry.alias("churn", "challenger") == "2"
    assert (world.decide("approve").code, world.champion(), registry.alias("churn", "challenger")) == (0, "3", "2")
