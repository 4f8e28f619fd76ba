"""What a policy may say, and how mistakes in it are reported."""

import json

import jsonschema
import pytest
from ruamel.yaml import YAML
from world import CALIBRATED, ROOT, govern, write_yaml

from govern.policy.load import load_policy
from govern.policy.schema import Policy

STARTERS = sorted(path.stem for path in (ROOT / "policies").glob("*.yaml"))
WRONG = """\
false_alarm_budget: often
rules:
  - name: One
    metric: recal
    at_least: 60%
  - name: Two
    metric: recall
    at_least: 60
  - name: Three
    metric: precision
    at_lest: 5%
  - name: Three
    metric: precision
    max_gap: 5%
  - name: Five
    metric: jeffreys_p
    at_least: 1%
    action: retrian
"""


def test_all_errors_come_at_once_with_line_and_suggestion(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.yaml").write_text(WRONG)
    result = govern("check", "p.yaml")
    assert result.code == 2
    for line, words in [
        (1, "'often' is not a number"),
        (4, "Did you mean 'recall'?"),
        (8, "Did you mean 60%?"),
        (11, "Did you mean 'at_least'?"),
        (12, "needs `for_each`"),
        (12, "named 'Three' too"),
        (18, "Did you mean 'retrain'?"),
    ]:
        assert any(f"p.yaml:{line}:" in said and words in said for said in result.err.splitlines()), words


def test_check_goes_on_past_the_first_broken_file(world):
    world.add(1).policy(CALIBRATED | {"for_each": "regoin"}).configure(features=["x9"], model="other")
    said = world("check").err
    assert "Did you mean 'region'?" in said and "no column 'x9'" in said and "no model 'other'" in said
    world.configure(windw="week").policy(CALIBRATED | {"metric": "x"})
    assert len(world("check").err.splitlines()) == 2


def test_a_policy_extends_another(tmp_path):
    base = [
        CALIBRATED | {"action": "recalibrate", "cooldown": "2 weeks"},
        {"name": "Gone", "metric": "recall", "max_drop": "5% of reference"},
    ]
    write_yaml(tmp_path / "firm" / "base.yaml", {"rules": base, "approvers": ["olga"]})
    rules = [{"name": "Calibrated", "at_most": 1.1}, {"name": "New", "metric": "rows", "at_least": 5}]
    policy = load_policy(
        write_yaml(tmp_path / "tier.yaml", {"extends": "firm/base.yaml", "drop": "Gone", "rules": rules})
    ).policy
    first = policy.rules[0]
    assert ([rule.name for rule in policy.rules], policy.approvers) == (["Calibrated", "New"], ("olga",))
    assert (first.between, first.at_most, first.action, first.cooldown.days) == (None, 1.1, "recalibrate", 14)


def test_policies_that_extend_each_other_are_refused(tmp_path):
    write_yaml(tmp_path / "a.yaml", {"extends": "b.yaml"})
    assert "leads back" in govern("check", write_yaml(tmp_path / "b.yaml", {"extends": "a.yaml"})).err


@pytest.mark.parametrize("name", STARTERS)
def test_each_starter_fits_the_schema_and_judges_a_log(bare, name):
    path, schema = (
        ROOT / "policies" / f"{name}.yaml",
        json.loads((ROOT / "policies" / "policy.schema.json").read_text()),
    )
    jsonschema.validate(YAML(typ="safe").load(path), schema)
    policy = load_policy(path).policy
    assert Policy.model_validate(policy.written()).hash == policy.hash
    suite = ROOT / "expectations" / f"{name.replace('tier_1', 'baseline')}.yaml"
    costs = {"false_positive": 1, "false_negative": 4}
    bare.add(1).configure(policy=str(path), expectations=str(suite), capacity="20%", costs=costs, protected=["sex"])
    assert bare("backtest", "--json").statuses in (
        [["breach"]] if name == "clinical_screening" else [["pass"], ["watch"]]
    )


def test_the_schema_refuses_a_misspelling():
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(
            {"rules": [CALIBRATED | {"metric": "recal"}]},
            json.loads((ROOT / "policies" / "policy.schema.json").read_text()),
        )


def test_the_starters_own_cases_pass_and_a_wrong_expectation_fails(tmp_path):
    assert govern("test", "--project", ROOT).code == 0
    case = {
        "name": "Wishful",
        "windows": [{"tp": 200, "fn": 100, "tn": 2000, "expected": 100}],
        "expect": {"Calibrated": "pass"},
    }
    write_yaml(tmp_path / "p.yaml", {"rules": [CALIBRATED]})
    result = govern("test", write_yaml(tmp_path / "cases.yaml", {"policy": "p.yaml", "cases": [case]}))
    assert (
        result.code == 1
        and "expected pass, got breach. In the latest month with final outcomes, observed to expected was 3"
        in result.out
    )
