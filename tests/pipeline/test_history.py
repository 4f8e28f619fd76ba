"""What was judged stands, whatever becomes of the source."""

from dataclasses import replace

import pandas as pd
import pytest
from world import RECALIBRATED, RECALL, World, customers

from govern.metrics.registry import METRICS
from govern.pipeline import plan


def windows(result):
    return [(each["start"], each["revision"], each["rows"], each["status"]) for each in result.monitor["windows"]]


def rescored(rows):
    return rows.assign(p=(rows.p * 1.9).clip(0, 1))


def as_daily_files(world, month):
    file = world.folder / "scored" / f"{month:02}.parquet"
    rows = pd.read_parquet(file)
    file.unlink()
    for day, own in rows.groupby(rows["at"].dt.day):
        own.to_parquet(file.with_name(f"{month:02}-{day:02}.parquet"), index=False)
    return sorted(file.parent.glob(f"{month:02}-*"))


def test_rotating_daily_files_changes_no_final_window(world):
    days = as_daily_files(world.add(1, shift=0.7).add(2, 3), 1)
    before = windows(world.run(3))
    for gone in (days[:1], days[1:30], days[30:]):
        for file in gone:
            file.unlink()
        assert windows(world.run(3)) == before
    assert (before[0], world.news()) == (("2025-01-01", 1, 3000, "breach"), [])


def test_rotating_old_outcomes_changes_nothing_and_a_straggler_quarantines_nothing(world):
    before = windows(world.add(1, 2, 3, 4).run(4))
    assert windows(world.rotate("outcomes", 1, 2).run(4)) == before
    world.rotate("scored", 1, 2, 3).add(1, edit=lambda rows: rows.head(1))
    assert (windows(world.run(4)), world.news()) == (before, [])
    assert windows(world.add(1, 2, 3).run(4)) == before


@pytest.mark.parametrize("first_run", ["2025-02-02", "2025-06-01"])
def test_late_outcomes_do_not_hide_that_others_have_left(world, first_run):
    outcomes, file = customers(1, shift=0.9)[["id", "y"]], world.add(1, shift=0.9).folder / "outcomes" / "01.csv"
    outcomes[:2400].to_csv(file, index=False)
    world("run", "--as-of", first_run)
    outcomes[500:].to_csv(file, index=False)
    [window] = world("run", "--as-of", "2025-06-02", "--json").monitor["windows"]
    assert (window["revision"], window["outcomes"], window["kept"]) == (1, 2400, "vanished")


def test_late_rows_do_not_hide_that_some_of_a_breach_have_left(world):
    before = windows(world.add(1, shift=0.9, edit=lambda rows: rows[:2600]).run(1))
    result = world.add(1, shift=0.9, edit=lambda rows: rows[260:]).run(1)
    assert (windows(result), result.monitor["windows"][0]["kept"]) == (before, "rewritten")


def test_a_straggler_from_before_the_record_began_quarantines_nothing(world):
    world.add(5).run(5)
    result = world.add(1, edit=lambda rows: rows.head(1)).run(5)
    assert (result.code, [each["start"] for each in result.monitor["windows"]]) == (0, ["2025-05-01"])


def test_rotated_events_do_not_become_negatives(world):
    customers(1).query("y == 'yes'")[["id"]].to_csv(world.add(1, 2).folder / "outcomes" / "01.csv", index=False)
    customers(2).query("y == 'yes'")[["id"]].to_csv(world.folder / "outcomes" / "02.csv", index=False)
    before = windows(world.configure(positives_only=True).run(2))
    assert windows(world.rotate("outcomes", 1).run(2)) == before


@pytest.mark.parametrize(
    ("backfill", "kept"),
    [
        (rescored, "rewritten"),
        (lambda rows: rescored(pd.concat([rows, rows.tail(1).assign(id=1)])), "rewritten"),
        (lambda rows: pd.concat([rows, rows.assign(x1=0)]), "invalid"),
    ],
)
def test_a_backfill_clears_no_breach_until_someone_restates_it(world, backfill, kept):
    before = windows(world.add(1, shift=0.9).run(1))
    for _ in range(2):
        result = world.add(1, shift=0.9, edit=backfill).run(1)
    assert (windows(result), result.monitor["windows"][0]["kept"]) == (before, kept)
    assert [kind for kind, _ in world.news()] == ["opened", "kept"]
    assert world.decide("restate", "--from", "2025-01-01", reason="The export was wrong").code == 0
    result = world.run(1)
    assert result.statuses == ["pass" if kept == "rewritten" else "unknown"]
    assert "closed" not in [kind for kind, _ in world.news()]
    assert "The export was wrong" in world.page()


def test_a_repair_does_not_learn_from_what_is_left_of_a_rotated_window(world):
    world.add(1, 2, shift=0.9).run(2)
    world.add(1, shift=0.9, edit=lambda rows: rows.head(900)).policy(RECALIBRATED).run(2)
    assert world.version(2).tags["govern.data.from"] >= "2025-02-01"


def test_a_new_threshold_applies_to_new_windows_and_restating_applies_it_to_old_ones(world):
    before = windows(world.policy(RECALL).add(1, 2, 3).run(3))
    result = world.configure(threshold=0.05).run(3)
    assert (windows(result), result.code) == (before, 1)
    result = world.add(4).run(4)
    assert [each["threshold"] for each in result.monitor["windows"]] == [0.2, 0.2, 0.2, 0.05]
    assert (result.code, result.findings, world.news()[-1]) == (0, [("breach", "edited")], ("edited", "Recall"))
    world.decide("restate", "--from", "2025-02-01", "--to", "2025-02-28")
    assert [each["threshold"] for each in world.run(4).monitor["windows"]] == [0.2, 0.05, 0.2, 0.05]


def test_late_outcomes_revise_an_old_window_under_the_policy_and_threshold_of_its_day(world):
    world.policy(RECALL).add(1, 2, 3)
    customers(1)[["id", "y"]].head(2500).to_csv(world.folder / "outcomes" / "01.csv", index=False)
    world.run(3)
    world.configure(threshold=0.05).policy(RECALL | {"at_least": "10%"}).run(3)
    january = world.add(1).run(3).monitor["windows"][0]
    assert (january["revision"], january["outcomes"], january["status"]) == (2, 3000, "breach")


def test_an_edit_does_not_restate_an_old_window_when_its_late_outcomes_come(world):
    cost = {"name": "Cost", "metric": "expected_cost", "at_most": 1}
    world.configure(costs={"false_positive": 8, "false_negative": 120}).policy(cost).add(1, 2)
    customers(1)[["id", "y"]].head(2500).to_csv(world.folder / "outcomes" / "01.csv", index=False)
    world.run(2)
    assert world.configure(costs={"false_positive": 1, "false_negative": 1}).run(2).statuses == ["breach", "pass"]
    january = world.add(1).run(2).monitor["windows"][0]
    assert (january["outcomes"], january["status"]) == (3000, "breach")


@pytest.mark.parametrize("run_between", [False, True])
def test_an_edit_does_not_make_replaced_or_invalid_rows_trusted(world, run_between):
    world.add(1, 2, 3, shift=0.9).run(3)
    world.add(1, shift=0.9, edit=rescored).add(
        2, shift=0.9, edit=lambda rows: pd.concat([rows, rows.head(90).assign(x1=0)])
    )
    if run_between:
        world.run(3)
    result = world.configure(subgroups=["region", "sex"]).run(3)
    assert [each["kept"] for each in result.monitor["windows"]] == ["rewritten", "invalid", None]


def test_a_window_that_lost_a_few_rows_early_still_takes_late_outcomes(world):
    world.add(1)("run", "--as-of", "2025-02-02")
    world.add(1, edit=lambda rows: rows[60:].assign(y=rows.y.mask(rows.index > 2900))).run(1)
    [window] = world.add(1, edit=lambda rows: rows[60:]).run(1).monitor["windows"]
    assert (window["rows"], window["outcomes"]) == (2940, 2940)


def test_a_fix_to_a_metric_measures_old_windows_again(world, monkeypatch):
    world.add(1, 2).run(2)
    monkeypatch.setattr(plan, "EDITION", plan.EDITION + 1)
    assert [each["revision"] for each in world.run(2).monitor["windows"]] == [1, 1]
    monkeypatch.setattr(plan, "EDITION", plan.EDITION + 1)
    monkeypatch.setitem(METRICS, "brier", replace(METRICS["brier"], compute=METRICS["log_loss"].compute))
    assert [each["revision"] for each in world.rotate("scored", 1).run(2).monitor["windows"]] == [1, 2]


def test_a_report_never_changes(world):
    world.policy(RECALIBRATED).add(1, 2, shift=0.9).run(2)
    decided_on = {path: path.read_bytes() for path in world.artifacts("report.html")}
    for step in ("approve", "rollback"):
        assert world.decide(step).code == 0
        world.run(2)
    world.add(3).run(3)
    assert len(decided_on) == 2 and {path: path.read_bytes() for path in decided_on} == decided_on


@pytest.mark.parametrize("live", [False, True])
def test_an_earlier_date_reads_as_it_did(world, today, live):
    def run(month):
        return world.run_on(month, today) if live else world.run(month)

    today("2026-01-01")
    said = {}
    world.policy(RECALIBRATED)
    for month, shift in enumerate([0, 0.9, 0.9, 0], 1):
        world.add(month, shift=shift)
        run(month)
        day = f"2025-{month + 1:02}-11"
        said[day] = world.status("--as-of", day).json, world("status", "--as-of", day).out
        if month == 3:
            today("2025-04-12" if live else "2026-01-02")
            assert world.decide("reject").code == 0
    assert {day: (world.status("--as-of", day).json, world("status", "--as-of", day).out) for day in said} == said
    assert [document["models"][0]["status"] for document, _ in said.values()] == ["pass", "breach", "breach", "pass"]
    assert said["2025-04-11"][0]["models"][0]["waiting"] == "2"
    assert world.status("--as-of", "2024-12-31").code == 4


def test_a_replay_cannot_rewrite_the_days_after_a_live_run(world, today):
    world.add(1).run_on(1, today)
    today("2025-06-01")
    before = world.status("--as-of", "2025-03-12").json
    assert world.add(2, shift=1).run(2).code == 1
    assert world.status("--as-of", "2025-03-12").json == before


@pytest.mark.parametrize("command", ["run", "status", "backtest"])
def test_a_future_date_is_refused(world, command):
    result = world.add(1)(command, "--as-of", "2072-01-02")
    assert (result.code, "in the future" in result.err, world.services.ledger.exists) == (2, True, False)


def test_another_mlflows_model_of_the_same_name_is_refused_and_changes_nothing(world, tmp_path, blank_store):
    world.add(1, shift=1).run(1)
    before = world.events()
    other = World(tmp_path / "other", blank_store).register().configure({"ledger": world.services.ledger.url.database})
    for result in (
        other.add(1, 2).run(2),
        other("status"),
        other("check"),
        other.decide("acknowledge", "1"),
        other.decide("retire", "churn"),
    ):
        assert result.code == 2 and "another model of that name" in result.err
    assert (world.events(), world.agreed()) == (before, "breach")


def test_a_model_that_is_deleted_and_registered_again_starts_anew_once_the_old_one_is_retired(world):
    world.add(1, shift=1).run(1)
    world.client.delete_registered_model("churn")
    assert "another model of that name" in world.register().add(1).run(1).err
    assert world.decide("retire", "churn").code == 0
    assert (world.run(1).code, world.status().findings, world("audit", "verify").code) == (0, [], 0)
