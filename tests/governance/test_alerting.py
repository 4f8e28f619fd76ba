"""One cause is told once, and truly."""

from itertools import pairwise

import pandas as pd
import pytest
from world import CALIBRATED, RANKS, RECALIBRATED, customers, govern

from govern.alerts.message import Alert, compose
from govern.ledger.formats.entries import FindingTold

SEASON = [*range(1, 7), *range(13, 19), 25]
"""It scores in the first half of each year."""


def test_models_whose_repairs_fail_alike_each_say_so():
    failed = "govern could not retrain the model: no trainer."
    alerts = []
    for number, model in enumerate(("churn", "fraud"), 1):
        alerts += [
            Alert("opened", model, "1", "Rule", "", "", number),
            Alert("repair", model, "1", "Rule", failed, "", number),
        ]
    assert [failed in item.doing for item in compose(alerts).items] == [True, True]


def test_drift_is_not_blamed_on_an_unrelated_harm(world):
    def two_troubles(rows):
        return rows.assign(x2=rows.x2 + 1, y=rows.y.mask(rows.region == "west", customers(1, shift=1.5).y))

    world.policy({"name": "Stable", "metric": "psi", "at_most": 0.1}, CALIBRATED | {"for_each": "region"})
    drift, harm = (each["diagnosis"] for each in world.add(1, edit=two_troubles).run(1).monitor["findings"])
    assert (drift["cause"], drift["segment"], "x2 moved" in drift["text"]) == ("covariate shift", None, True)
    assert harm["segment"] == "region = west"


def seasonal(world, *more_rules):
    world.policy(CALIBRATED, RANKS, CALIBRATED | {"name": "By region", "for_each": "region"}, *more_rules)
    for month in SEASON:
        world.add(month, rows=1500)
    return world


@pytest.mark.parametrize("volume", [[], [{"name": "Volume", "metric": "rows", "at_least": 100}]])
def test_a_pause_is_one_finding(bare, volume):
    result = seasonal(bare, *volume)("backtest", "--json", "--as-of", "2027-01-02")
    assert [each["kind"] for each in result.monitor["alerts"]] == ["silence", "reminder", "closed"] * 2
    assert result.findings == [("silence", "closed")] * 2


def test_a_declared_pause_is_no_finding(bare):
    seasonal(bare, {"name": "Fresh", "metric": "staleness", "at_most": "45 days"})
    result = bare.configure(pauses=[{"from": "07-01", "to": "12-31"}])("backtest", "--json", "--as-of", "2026-11-01")
    assert (result.monitor["alerts"], result.findings, result.monitor["status"]) == ([], [], "pass")


def test_a_pause_that_outlasts_its_declaration_is_a_finding(world):
    world.configure(pauses={"from": "2025-02-01", "to": "2025-04-30"}).add(1)
    assert [world.run(month).findings for month in (4, 5, 6)] == [[], [], [("silence", "open")]]


def test_reminders_grow_further_apart(world, today):
    world.add(1, shift=1)
    for day in pd.date_range("2025-02-11 06:00", periods=17, freq="7D"):
        today(day + pd.Timedelta(minutes=day.dayofyear))
        world("run")
    told = [each.payload.as_of for each in world.entries(FindingTold) if each.payload.finding == 1]
    assert [(later - earlier).days for earlier, later in pairwise(told)] == [14, 28, 56]


def test_a_fault_that_goes_on_is_told_once_and_blinds_its_rules_in_one_finding(world):
    world.policy(CALIBRATED, RANKS, remind_every="1 year").add(1).run(1)
    for month in range(2, 7):
        result = world.add(month, edit=lambda rows: rows.assign(p=rows.p * 100)).run(month)
    assert ([kind for kind, _ in world.news()], result.findings) == (["quarantine", "unjudged"], [("unjudged", "open")])


def test_harm_everywhere_is_told_once_with_one_remedy(world):
    by_region = CALIBRATED | {"name": "By region", "for_each": "region", "action": "retrain"}
    [alert] = world.policy(RECALIBRATED, by_region).add(1, shift=1.2)("backtest", "--json").monitor["alerts"]
    assert "The same harm breaches 'By region'" in alert["text"] and alert["doing"] == "govern will retrain the model."


def test_the_starters_backtest_tells_its_one_harm_once(tmp_path):
    govern("init", tmp_path)
    alerts = govern("backtest", "--json", "--project", tmp_path).monitor["alerts"]
    assert [each["kind"] for each in alerts if each["kind"] not in ("reminder", "worsened")] == ["opened"]


def test_a_repair_that_comes_with_a_reminder_is_told_in_full():
    reminder, repair = (
        Alert("reminder", "m", "1", "Rule", "", "", 1),
        Alert("repair", "m", "2", "Rule", "Built.", "", 1),
    )
    assert [item.doing.strip() for item in compose([reminder, repair]).items] == ["Built."]
