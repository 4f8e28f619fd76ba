"""The life of a finding, and the backtest that replays it."""

import json

import pytest
from world import CALIBRATED, shared, write_yaml

DECIDE = ("--by", "olga", "--reason", "known")


def kinds(world):
    return [kind for kind, _ in world.news()]


def test_a_finding_opens_worsens_reminds_and_closes(wired, hook):
    wired.policy(CALIBRATED, remind_every="45 days")
    for month, shift in enumerate([0.8, 0.8, 0.8, 1.8, 0], 1):
        result = wired.add(month, shift=shift).run(month)
    assert kinds(wired) == ["opened", "reminder", "worsened", "closed"]
    assert (len(hook.received), result.code, [each["state"] for each in result.monitor["findings"]]) == (
        4,
        0,
        ["closed"],
    )


def test_catching_up_alerts_only_for_what_is_still_true(wired, hook):
    result = wired.policy(CALIBRATED | {"action": "recalibrate"}).add(1, shift=1).add(2, 3).run(3)
    assert (result.statuses, hook.received, wired.versions()) == (["breach", "pass", "pass"], [], ["1"])


def test_one_message_for_each_channel_and_only_to_those_named(wired, hook, mailbox):
    wired.policy(
        CALIBRATED | {"notify": ["risk"]},
        CALIBRATED | {"name": "By region", "for_each": "region", "notify": ["risk", "owners"], "owner": "Retention"},
    )
    wired.add(1, shift=1.2).run(1)
    assert len(hook.received) == len(mailbox.received) == 1
    assert "Breach: Calibrated" in json.dumps(hook.received) and "Breach: Calibrated" not in mailbox.texts()[0]
    assert "region = north" in mailbox.texts()[0] and "Retention decides" in mailbox.texts()[0]


def test_vanished_data_never_closes_a_finding(world):
    world.add(1, shift=1).run(1)
    world.add(2, 3, 4)
    for month in (2, 3, 4):
        (world.folder / "outcomes" / f"0{month}.csv").unlink()
    result = world.run(4)
    assert (result.code, result.statuses[1:]) == (1, ["unknown"] * 3)
    assert {each["kind"]: each["state"] for each in world.run(9).monitor["findings"]} == dict.fromkeys(
        ["breach", "unjudged", "silence"], "open"
    )


def test_silence_is_one_finding_and_never_a_pass(world):
    assert [world.add(1).run(month).monitor["status"] for month in (1, 2, 3, 4)] == [
        "pass",
        "pass",
        "unknown",
        "unknown",
    ]
    assert len(world.run(4).monitor["windows"]) == len(world.events("finding opened")) == 1


def test_staleness(world):
    world.add(1).policy({"name": "Fresh", "metric": "staleness", "at_most": "15 days"})
    assert [world("run", "--as-of", day).code for day in ("2025-02-11", "2025-02-20")] == [0, 1]


def test_a_waiver_mutes_alerts_and_repairs_until_it_ends(world, today):
    world.add(1, shift=1).run_on(1, today)
    assert world("waive", "1", *DECIDE).code == world("waive", "1", "--until", "2025-01-01", *DECIDE).code == 2
    assert world("waive", "--rule", "Calibrated", "--until", "2025-04-01", *DECIDE).code == 0
    assert world.policy(CALIBRATED | {"action": "recalibrate"}).add(2, shift=2).run_on(2, today).code == 1
    assert (kinds(world), world.versions()) == (["opened"], ["1"])
    assert "Waived until 2025-04-01" in world.version(1).description
    world.add(3, shift=2).run_on(3, today)
    assert (kinds(world)[1:], world.versions()) == (["reminder", "repair"], ["1", "2"])


def test_a_change_of_policy_is_an_event_and_older_verdicts_keep_their_hash(world):
    world.add(1, 2, shift=1).run(2)
    (world.folder / "policy.yaml").write_text("# only a comment\n" + (world.folder / "policy.yaml").read_text())
    assert world.run(2).code == 1 and len(world.events("settings adopted")) == 1
    result = world.policy(CALIBRATED | {"between": [0.5, 3]}).run(2)
    old, new = (event["terms"]["policy_hash"] for event in world.events("settings adopted"))
    judged = [(each["status"], each["verdicts"][0]["policy"]) for each in result.monitor["windows"]]
    assert judged == [("breach", old), ("pass", new)]
    assert (result.code, result.monitor["findings"][0]["state"]) == (0, "edited")


def test_windows_are_never_pooled_across_versions(world):
    world.register().configure(columns=world.monitor["columns"] | {"version": "v"})
    world.add(1, 2, shift=1, edit=lambda rows: rows.assign(v=1)).add(3, rows=900, edit=lambda rows: rows.assign(v=2))
    assert world.run(3).statuses == ["breach", "breach", "pass"]


def test_a_backtest_shows_what_would_have_fired_and_changes_nothing(bare, hook):
    bare.configure({"channels": {"risk": {"slack": hook.url}}}).policy(CALIBRATED | {"action": "recalibrate"}).add(
        1
    ).add(2, shift=1).add(3)
    before = {path: path.stat().st_mtime_ns for path in bare.folder.rglob("*")}
    found = bare("backtest", "--json").monitor
    assert [(each["as_of"], each["kind"]) for each in found["alerts"] if each["kind"] != "reminder"] == [
        ("2025-03-11", "opened"),
        ("2025-04-11", "closed"),
    ]
    assert [[action["action"] for action in window["actions"]] for window in found["windows"]] == [
        [],
        ["recalibrate"],
        [],
    ]
    assert ({path: path.stat().st_mtime_ns for path in bare.folder.rglob("*")}, hook.received) == (before, [])


def test_a_backtest_says_what_a_rule_can_and_cannot_detect(bare):
    bare.add(1, 2, 3, rows=300).policy(
        CALIBRATED, {"name": "Hopeless", "metric": "recall", "at_least": "1%", "for_each": "region"}
    )
    reach = bare("backtest", "--json").monitor["detectable"]
    assert 1.25 < reach[0]["in_longest_span"][1] < reach[0]["in_one_window"][1] < 3
    assert {each["reason"] for each in reach[1:]} == {"no possible value would be clear of chance"}
    assert "NEVER" in bare("backtest").out


@pytest.mark.parametrize("command", ["run", "backtest"])
def test_the_immature_rows_of_compas_trigger_nothing(world, command):
    columns = {"id": "id", "time": "compas_screening_date", "score": "decile_score", "outcome": "two_year_recid"}
    monitor = {
        "model": "churn",
        "predictions": str(shared("compas.csv")),
        "columns": columns,
        "score_kind": "rank",
        "threshold": 5,
        "subgroups": ["race"],
    }
    write_yaml(
        world.folder / "govern.yaml",
        {"monitors": {"main": monitor | {"outcomes_final_after": "2 years", "policy": "policy.yaml"}}},
    )
    world.policy({"name": "Base rate", "metric": "prevalence", "at_most": "60%", "action": "retrain"})
    found = world(command, "--as-of", "2016-04-01", "--json").monitor
    late = [window for window in found["windows"] if window["start"] >= "2014-04-01"]
    assert sum(window["rows"] for window in late) >= 998
    assert {(window["final"], window["status"]) for window in late} == {(False, "unknown")}
    assert not any(window["status"] == "breach" or window["actions"] for window in found["windows"])
    assert {finding["kind"] for finding in found["findings"]} == {"silence"}
