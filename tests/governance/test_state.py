"""A model has one status, every view gives it, and it is never green while harm stands or could go unseen."""

import numpy as np
import pytest
from world import CALIBRATED, RANKS, RECALIBRATED, customers, write_yaml


def with_ops(world, *rules, **policy):
    write_yaml(world.folder / "ops.yaml", {"rules": rules or [RANKS], **policy})
    return world.monitors(main={}, ops={"policy": "ops.yaml"})


def test_the_status_is_the_worst_of_the_monitors_whichever_ran_last(world):
    result = with_ops(world).add(1, shift=1).run(1)
    assert [(each["status"], each["model_status"]) for each in result.json["monitors"]] == [
        ("breach", "breach"),
        ("pass", "breach"),
    ]
    assert (world.run(1, "ops").code, world("status", "ops").code, world.agreed()) == (1, 1, "breach")
    names = [run.info.run_name for run in world.window_runs()]
    assert names == ["Jan 2025, version 1 (main)", "Jan 2025, version 1 (ops)"]


def test_a_monitor_that_has_not_run_leaves_its_model_unknown(world):
    assert (with_ops(world).add(1).run(1, "main").code, world.agreed()) == (4, "unknown")
    assert (world.run(1, "ops").code, world.agreed()) == (0, "pass")
    assert world.monitors(main={}, ops={"policy": "ops.yaml"}, third={})("status").code == 4


def test_a_failed_run_shows_everywhere_until_one_finishes(world):
    assert (world.add(1).run(1).code, world.agreed()) == (0, "pass")
    assert (world.rotate("scored", 1).run(2).code, world.agreed()) == (2, "unknown")
    assert (world.add(1, 2).run(2).code, world.agreed()) == (0, "pass")
    assert [kind for kind, _ in world.news()] == ["failure", "closed"]


def test_a_slip_that_lasts_is_a_failed_run_and_a_harmless_edit_excuses_none(world, today):
    world.add(1).run_on(1, today)
    world.configure(features=["x9"])
    assert [(today(at), world("run").code, world("status").code)[1:] for at in ("2025-02-12", "2025-02-13")] == [
        (2, 0),
        (2, 4),
    ]
    assert world.configure(features=["x1"]).run_on(2, today).code == 0
    assert (world.configure(owner="Retention").rotate("scored", 1)("run").code, world("status").code) == (2, 4)


def test_an_overdue_monitor_is_unknown_and_what_cannot_update_says_until_when_it_holds(world, today):
    world.configure(schedule="0 6 * * *").add(1).run_on(1, today)
    assert "This holds until 2025-02-13 07:00 UTC" in world.description()
    assert "holds until 2025-02-13 07:00 UTC" in world.report()
    assert world.version(1).tags["govern.holds_until"] == "2025-02-13T07:00Z"
    today("2025-02-13 06:59")
    assert world.agreed() == "pass"
    today("2025-02-13 07:01")
    live = world.views(in_mlflow=False)
    assert set(live.values()) == {("unknown", True)} and "no run has finished since 2025-02-11" in world.page()


def test_windows_that_can_never_become_final_are_a_finding(world, today):
    world.configure(outcomes_final_after="90 days").add(1, 2, 3, 4).run_on(4, today)
    assert world.agreed() == "pass"
    for month in range(5, 12):
        result = world.add(month, shift=1).rotate("scored", *range(1, month - 1)).run_on(month, today)
        assert (result.code, result.findings) == (4, [("lost", "open")])
    assert world.agreed() == "unknown"
    assert [kind for kind, _ in world.news()] == ["lost", "reminder", "reminder"]


def served_by(**shares):
    def edit(rows):
        return rows.assign(
            v=np.random.default_rng(0).choice([name[1:] for name in shares], len(rows), p=[*shares.values()])
        )

    return edit


@pytest.fixture
def promoted(world, today):
    world.logging_versions().policy(RECALIBRATED).add(1, 2, shift=0.9, edit=served_by(v1=1)).run_on(2, today)
    assert world.decide("approve").code == 0
    return world


def test_a_former_champion_that_keeps_scoring_keeps_the_model_in_breach(promoted, today):
    assert promoted.agreed() == "unknown"
    for month in (3, 4):
        result = promoted.add(month, shift=0.9, edit=served_by(v1=0.9, v2=0.1)).run_on(month, today)
        assert (result.code, result.model["live_versions"], promoted.agreed()) == (1, ["1", "2"], "breach")
    assert "Version 1 is in breach and still scores" in result.model["advice"]
    assert promoted.version(1).tags["govern.status"] == "breach"


def test_a_former_champion_that_stops_soon_after_the_handover_is_not_brought_back(promoted, today):
    def reloaded_a_day_late(rows):
        late = rows["at"] >= "2025-03-12"
        calm = customers(3)
        return rows.assign(v=np.where(late, 2, 1), y=rows.y.mask(late, calm.y))

    result = promoted.add(3, shift=0.9, edit=reloaded_a_day_late).run_on(3, today)
    assert (result.code, result.model["live_versions"], result.findings) == (0, ["2"], [("breach", "superseded")])
    assert "Pass" not in promoted.description(1) and promoted.version(1).tags["govern.status"] == "breach"


def test_a_version_beside_the_champion_counts_and_bad_data_does_not_end_its_finding(world):
    def harmed_canary(rows):
        return rows.assign(
            v=np.where(rows.index % 2, 1, 2), y=rows.y.mask(rows.index % 2 == 0, customers(1, shift=1.5).y)
        )

    assert (world.register().logging_versions().add(1, edit=harmed_canary).run(1).code, world.agreed()) == (1, "breach")
    result = world.add(2, edit=lambda rows: rows.assign(v=9)).run(2)
    assert (result.code, result.findings) == (1, [("breach", "open")])


def test_an_old_pass_does_not_speak_for_a_champion_that_is_rolled_back_to(world):
    world.register().logging_versions().add(1, edit=served_by(v1=1)).run(1)
    world.services.registry.set_alias("churn", "champion", "2")
    world.decide("approve")
    assert world.add(2, 3, edit=served_by(v2=1)).run(3).code == 0
    assert (world.decide("rollback").code, world.agreed()) == (0, "unknown")


def test_a_waiver_quiets_only_its_own_finding_in_the_advice(world, today):
    world.add(1, shift=1).run_on(1, today)
    world.decide("waive", "1", "--until", "2025-12-01")
    assert world.status().model["advice"] == "Nothing until the waiver ends on 2025-12-01."
    advice = world.run_on(4, today).model["advice"]
    assert "Nothing" not in advice and "why predictions have stopped" in advice and world.agreed() == "breach"


def test_a_pass_says_how_many_groups_could_not_be_judged(world):
    def two_hamlets(rows):
        return rows.assign(region=rows.region.mask(rows.index < 6, np.where(rows.index % 2, "isle", "rock")))

    result = world.policy(CALIBRATED | {"for_each": "region", "between": [0.5, 2]}).add(1, edit=two_hamlets).run(1)
    assert (world.agreed(), result.model["groups_not_judged"]) == ("pass", 2)
    for text in (world("status").text, world.description(), world.report(), world.page()):
        assert "2 groups could not be judged" in text and "isle" not in text


def test_groups_of_eight_rows_a_year_are_judged_in_the_end(bare):
    rows = bare.scored(customers(1, rows=720, shift=1.5))
    quarters = np.datetime64("1995-02") + np.arange(720) // 6 * 3
    rows.assign(at=quarters.astype("datetime64[s]"), region=np.resize(["north", "south", "west"], 720)).to_csv(
        bare.folder / "log.csv", index=False
    )
    bare.configure(predictions="log.csv", outcomes=None, window="quarter", reference=None, features=[])
    result = bare.register().policy(CALIBRATED | {"for_each": "region"}).run(1)
    verdicts = result.monitor["windows"][-1]["verdicts"]
    assert result.code == 1 and min(each["windows"] for each in verdicts) > 16


def test_a_harmed_version_that_rests_at_weekends_still_counts_on_monday(world):
    def weekdays(rows):
        second = (rows["at"].dt.dayofweek < 5) & (rows.index % 2 == 0)
        return rows.assign(v=np.where(second, 2, 1), y=rows.y.mask(second, customers(1, len(rows), shift=1.5).y))

    world.register().logging_versions().configure(window="day", outcomes_final_after="0 days", subgroups=[])
    result = world.add(1, rows=12_000, edit=weekdays)("run", "--as-of", "2025-01-13", "--json")
    assert (result.code, result.model["live_versions"]) == (1, ["1", "2"])


def test_a_declared_weekend_is_not_bad_data(world):
    world.configure(window="day", outcomes_final_after="0 days", pauses={"from": "Sat", "to": "Sunday"}, subgroups=[])
    world.add(1, rows=12_000, edit=lambda rows: rows[rows["at"].dt.dayofweek < 5])
    assert [world("run", "--as-of", day).code for day in ("2025-01-06", "2025-01-07")] == [0, 0] and not world.news()


def test_a_schedule_that_hardly_runs_does_not_keep_a_model_green(world, today):
    world.configure(schedule="0 6 1 1 *").add(1).run_on(1, today)
    today("2025-04-20")
    assert world("status").code == 4


def test_the_breach_of_a_renamed_group_is_dated_truly_and_ends_when_restated(world):
    def renamed(rows):
        return rows.assign(region=rows.region.replace("west", "coast"))

    def harmed(rows):
        return rows.assign(y=rows.y.mask(rows.region == "west", customers(1, shift=1.5).y))

    world.policy(CALIBRATED | {"for_each": "region", "between": [0.6, 1.5]}).add(1, edit=harmed).run(1)
    assert world.add(2, 3, 4, edit=renamed).run(4).code == 1
    for text in (world("status").text, world.description()):
        assert (
            "When it could last be judged (Jan 2025)" in text and "region = west was in breach, and has no rows" in text
        )
    world.decide("restate", "--from", "2025-02-01")
    assert (world.run(4).code, world.status().findings[0]) == (0, ("breach", "edited"))
