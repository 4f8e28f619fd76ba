"""No edit ends a finding or turns a model green by itself."""

import shutil

import pytest
from world import CALIBRATED, RANKS, RECALIBRATED, RECALL, customers, write_yaml

FRESH = {"name": "Volume", "metric": "rows", "at_least": 10}


def kinds(world):
    return [kind for kind, _ in world.news()]


def another_log(world):
    (world.folder / "other").mkdir()
    rows = world.scored(customers(4))
    rows.to_parquet(world.folder / "other" / "log.parquet")
    world.configure(predictions="other", outcomes=None)


LOOSENINGS = {
    "a wider limit": lambda world, more: world.policy(CALIBRATED | {"between": [0.1, 9]}, FRESH, **more),
    "a dropped rule": lambda world, more: world.policy(FRESH, **more),
    "a renamed rule": lambda world, more: world.policy(CALIBRATED | {"name": "New", "between": [0.1, 9]}, **more),
    "no approvers": lambda world, more: world.policy(FRESH),
    "more patience": lambda world, more: world.policy(CALIBRATED | {"for": "9 windows"}, FRESH, **more),
    "another source": lambda world, more: another_log(world),
}


@pytest.mark.parametrize("edit", LOOSENINGS)
def test_an_edit_waits_for_an_approver_and_is_never_told_as_a_recovery(world, edit):
    approvers = {"approvers": ["olga"]}
    world.policy(CALIBRATED, FRESH, **approvers).add(1, 2, 3, shift=1).run(3)
    LOOSENINGS[edit](world, approvers)
    result = world.run(3)
    assert (result.code, result.statuses, world.agreed()) == (1, ["breach"] * 3, "breach")
    assert (result.findings, kinds(world)) == ([("breach", "open"), ("edit", "open")], ["opened", "edit"])
    assert "not an approver" in world.decide("accept-edit", by="bob").err
    assert world.decide("accept-edit").code == 0
    result = world.run(4) if edit == "another source" else world.run(3)
    assert (result.code, result.statuses[:2]) == (0, ["breach"] * 2)
    assert "closed" not in kinds(world) and "olga accepted it" in world.alerts()[-1].text


@pytest.mark.parametrize("edit", ["a wider limit", "a dropped rule", "another source"])
def test_without_approvers_it_is_recorded_and_told_as_an_edit(world, edit):
    world.policy(CALIBRATED, FRESH).add(1, 2, 3, shift=1).run(3)
    LOOSENINGS[edit](world, {})
    result = world.run(4) if edit == "another source" else world.run(3)
    assert (result.code, result.findings, kinds(world)) == (0, [("breach", "edited")], ["opened", "edited", "edited"])
    assert "Edit applied" in world.page()


def test_while_an_edit_waits_new_harm_is_found_under_the_accepted_terms(world):
    world.policy(CALIBRATED, RECALL | {"at_least": "40%"}, approvers=["olga"]).add(1).run(1)
    world.configure(threshold=0.01).policy(FRESH, approvers=["olga"])
    assert (world.run(1).code, world.agreed()) == (4, "unknown")
    result = world.add(2, shift=1).run(2)
    assert (result.code, result.monitor["windows"][-1]["threshold"]) == (1, 0.2)


def test_what_was_accepted_is_what_applies(world):
    world.policy(CALIBRATED, approvers=["olga"]).add(1, shift=1).run(1)
    world.policy(CALIBRATED | {"between": [0.8, 1.3]}, approvers=["olga"]).run(1)
    world.decide("accept-edit")
    result = world.policy(FRESH, approvers=["olga"]).run(1)
    assert (result.code, result.findings[1:]) == (1, [("edit", "superseded"), ("edit", "open")])
    assert world.policy(CALIBRATED, approvers=["olga"]).run(1).findings[-1] == ("edit", "superseded")


def test_a_stricter_policy_and_other_harmless_edits_need_nobody(world):
    world.policy(CALIBRATED, approvers=["olga"]).add(1).run(1)
    world.configure(owner="Retention", features=["x2", "x1", "region", "sex"], subgroups=["region", "sex"])
    result = world.policy(RECALIBRATED | {"between": [0.81, 1.24]}, RECALL, approvers=["olga"]).run(1)
    assert (result.findings, world.news()) == ([("breach", "open")], [("opened", "Recall")])


def test_a_new_reference_is_an_edit(world):
    def moved(rows):
        return rows.assign(x1=rows.x1 + 1)

    world.policy({"name": "Stable", "metric": "psi", "feature": "x1", "at_most": 0.1}).add(1, 2, edit=moved).run(2)
    moved(world.scored(customers(0, 6000))).to_csv(world.folder / "reference.csv", index=False)
    result = world.run(2)
    assert (result.statuses, result.findings) == (["breach", "pass"], [("breach", "edited")])
    assert "the reference changed" in world.alerts()[-1].text


def test_harm_that_outlives_an_edit_can_still_recover(world):
    world.add(1, shift=1.2).run(1)
    world.policy(CALIBRATED | {"between": [0.7, 1.3]}).run(1)
    assert world.add(2).run(2).findings == [("breach", "closed")]


def test_a_second_edit_does_not_hide_the_first(world):
    world.policy(RECALL).add(1).run(1)
    world.configure(threshold=0.02).run(1)
    world.policy(RECALL, FRESH).run(1)
    assert world.add(2).run(2).findings == [("breach", "edited")] and "threshold went" in world.alerts()[-1].text


def test_one_monitors_edit_does_not_move_a_repairs_threshold_under_another(world):
    write_yaml(world.folder / "ops.yaml", {"rules": [FRESH]})
    load = {"name": "Load", "metric": "selection_rate", "at_most": "12%", "action": "rethreshold"}
    world.logging_versions().configure(capacity="10%").policy(load, promotion="automatic", max_changed=1)
    world.monitors(main={}, ops={"policy": "ops.yaml"}).add(1, 2, edit=lambda rows: rows.assign(v=1)).run(2)
    world.monitors(main={"threshold": 0.21}, ops={"policy": "ops.yaml"}).add(3, edit=lambda rows: rows.assign(v=2))
    thresholds = {each["windows"][-1]["threshold"] for each in world.run(3).json["monitors"]}
    assert thresholds == {float(world.version(2).tags["govern.threshold"])}


def test_moving_the_project_is_no_edit(world, tmp_path):
    world.policy(CALIBRATED, approvers=["olga"]).add(1).run(1)
    world.folder = shutil.copytree(world.folder, tmp_path / "moved")
    assert (world.run(1).code, world.news()) == (0, [])


@pytest.mark.parametrize(
    "left", [{"renamed": {"policy": "easy.yaml"}}, {"other": {"model": "other", "policy": "easy.yaml"}}]
)
def test_a_monitor_that_leaves_govern_yaml_counts_until_it_is_retired(world, left):
    write_yaml(world.folder / "easy.yaml", {"rules": [RANKS]})
    world.policy(CALIBRATED, approvers=["olga"]).add(1, shift=1).run(1)
    world.monitors(**left)("init", "--scores-only")
    assert (world.run(1).code, world("status").code, kinds(world)) == (1, 1, ["opened", "removed"])
    assert "not an approver" in world.decide("retire", "main", by="bob").err
    assert world.decide("retire", "main", reason="Replaced").code == 0
    assert (world.run(1).code, world("status").code, kinds(world)[2:]) == (0, 0, ["retired"])
    assert [each.state for each in world.record().findings.values()] == ["retired", "retired"]


def test_a_retired_model_is_not_run_is_not_green_and_can_be_reinstated(world):
    world.policy(RECALIBRATED).add(1, 2, shift=1).run(2)
    assert [world.decide("retire", "churn").out for _ in range(2)] == 2 * [
        "Model churn is retired, and no longer watched. Its record stays.\n"
    ]
    result = world.add(3, shift=1).run(3)
    assert (result.code, len(result.statuses), result.model["retired"], result.model["status"]) == (
        0,
        2,
        True,
        "unknown",
    )
    assert world.version(1).tags["govern.status"] != "pass" and "Retired by olga" in world.description(1)
    assert (world.decide("reinstate", "churn").code, world.status().model["holds_until"]) == (0, None)
    assert (world.run(3).code, world.status().findings) == (1, [("breach", "open")])
