"""Outcomes as they really come: late, corrected, duplicated, one-sided and uneven."""

import numpy as np
import pandas as pd
import pytest
from world import CALIBRATED, World, customers

import govern
from govern.pipeline import measure as step


def dated(world, name, rows, day):
    rows[["id", "y"]].assign(known=day).to_csv(world.folder / "outcomes" / name, index=False)


def column(world, **more):
    return world.configure(columns=world.monitor["columns"] | more)


def summary(result):
    return [(each["revision"], each["outcomes"], each["status"]) for each in result.monitor["windows"]]


def test_late_and_corrected_outcomes_revise_their_window_and_keep_the_old(world):
    rows = customers(1)
    column(world.add(1), outcome_time="known")
    dated(world, "01.csv", rows[:2000], "2025-02-01")
    dated(world, "late.csv", rows[1500:], "2025-02-15")
    dated(world, "fixed.csv", rows[:900].assign(y="yes"), "2025-02-25")
    seen = [summary(world("run", "--json", "--as-of", f"2025-02-{day}"))[0] for day in (12, 13, 16, 26)]
    assert seen == [(1, 2000, "pass"), (1, 2000, "pass"), (2, 3000, "pass"), (3, 3000, "breach")]
    assert [run.data.tags["govern.status"] for run in world.window_runs()] == ["pass", "pass", "breach"]


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_unchanged_windows_are_not_measured_again_and_the_result_is_that_of_one_run(
    world, tmp_path, blank_store, monkeypatch, kind
):
    def add(to, *months):
        to.add(*months).configure(predictions=f"scored/*.{kind}")
        for month in months if kind == "csv" else ():
            pd.read_parquet(to.folder / "scored" / f"0{month}.parquet").to_csv(
                to.folder / "scored" / f"0{month}.csv", index=False
            )
        return to

    add(world, 1, 2).run(2)
    measure, measured = step.measure, []
    monkeypatch.setattr(step, "measure", lambda *arguments: measured.append(arguments[-1]) or measure(*arguments))
    stepwise = add(world, 1, 3).run(3).monitor["windows"]
    assert measured == ["2025-03-01"]
    at_once = add(World(tmp_path / "twin", blank_store).register(), 1, 2, 3).run(3).monitor["windows"]
    assert [each["verdicts"] for each in stepwise] == [each["verdicts"] for each in at_once]


def test_conflicting_duplicates_quarantine_and_agreeing_ones_do_not(world):
    world.add(1, 2)
    customers(1)[["id", "y"]].to_csv(world.folder / "outcomes" / "again.csv", index=False)
    customers(2)[["id"]][:50].assign(y="yes").to_csv(world.folder / "outcomes" / "other.csv", index=False)
    result = world.run(2)
    assert summary(result)[0] == (1, 3000, "pass") and result.statuses[1] == "unknown"
    assert "contradict each other" in str(result.monitor["windows"][1]["checks"])


def test_an_id_used_in_two_windows_is_not_guessed_at(world):
    assert world.add(1).add(2, edit=lambda rows: rows.assign(id=rows.id - 1_000_000, y=customers(1).y)).run(
        2
    ).statuses == ["pass", "unknown"]


def test_a_join_that_matches_almost_nothing_is_reported(world):
    customers(1).assign(id=lambda rows: "C" + rows.id.astype(str)).to_csv(world.add(1).folder / "outcomes" / "01.csv")
    result = world.run(1)
    assert result.code == 2 and "only 0 of 3,000 outcomes match" in result.err


def test_where_only_positives_are_recorded_silence_is_a_negative_once_final(world):
    customers(1).query("y == 'yes'")[["id"]].to_csv(world.add(1).folder / "outcomes" / "01.csv", index=False)
    early = world.configure(positives_only=True)("run", "--as-of", "2025-02-02", "--json")
    assert summary(early) == [(1, (customers(1).y == "yes").sum(), "unknown")]
    assert summary(world.run(1)) == [(2, 3000, "pass")]


def test_outcomes_missing_unevenly_neither_pass_nor_repair_until_the_population_is_declared(world):
    world.policy(CALIBRATED | {"action": "recalibrate"}).add(
        1, edit=lambda rows: rows.assign(approved=rows.p < 0.3, y=rows.y.where(rows.p < 0.3))
    )
    [window] = world.run(1).monitor["windows"]
    assert (
        window["status"] == "unknown"
        and "missing unevenly: 0% are known for the score decile 10" in window["verdicts"][0]["reason"]
    )
    assert {
        m["value"]
        for m in window["measurements"]
        if m["metric"] == "band_coverage" and m["feature"] == "score decile 1"
    } == {1}
    [window] = world.configure(population={"approved": True}).run(1).monitor["windows"]
    assert (window["status"], window["verdicts"][0]["population"], world.versions()) == (
        "pass",
        "approved = true",
        ["1"],
    )
    assert "among rows where approved = true" in world.version(1).description


def test_outcomes_match_an_entitys_predictions_within_the_horizon():
    rng, days = np.random.default_rng(0), pd.date_range("2025-01-01", periods=120)
    scored = pd.DataFrame({"who": np.arange(200).repeat(12), "at": np.tile(days[::10], 200), "p": rng.random(2400)})
    events = pd.DataFrame({"who": rng.integers(0, 200, 300), "on": rng.choice(days, 300), "y": rng.choice([0, 1], 300)})
    pairs = scored.merge(events.query("y == 1"), on="who")
    hit = pairs[(pairs.on > pairs["at"]) & (pairs.on <= pairs["at"] + pd.Timedelta(days=30))].drop_duplicates(
        ["who", "at"]
    )
    settings = {
        "entity": "who",
        "outcome_time": "on",
        "match_outcomes_by": "entity",
        "horizon": "30 days",
        "positives_only": True,
    }
    found = govern.assess(scored, "p", "y", time="at", outcomes=events, **settings).to_frame()
    assert (found.query("metric == 'tp'").value.sum(), found.query("metric == 'tn'").value.sum()) == (
        (hit.p >= 0.5).sum(),
        (scored.p < 0.5).sum() - (hit.p < 0.5).sum(),
    )


def test_a_log_that_carries_its_outcomes_needs_no_id(world):
    world.scored(customers(1, shift=1)).drop(columns="id").to_csv(world.folder / "log.csv", index=False)
    world.configure(predictions="log.csv", outcomes=None, columns={"time": "at", "score": "p", "outcome": "y"}).policy(
        CALIBRATED | {"action": "recalibrate"}
    )
    assert (world.run(1).code, world.versions()) == (1, ["1", "2"])
