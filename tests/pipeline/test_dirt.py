"""A few bad rows are set aside and counted. Many, or uneven ones, leave the window unknown."""

import os
import time

import numpy as np
import pandas as pd
import pytest
from world import CALIBRATED, RECALIBRATED, ROOT, customers


def spoil(column, value, which=slice(100, 101)):
    def edit(rows):
        rows = rows.astype({column: object}) if isinstance(value, str) else rows
        rows.loc[rows.index[which(rows) if callable(which) else which], column] = value
        return rows.astype({column: str}) if isinstance(value, str) else rows

    return edit


def details(window):
    return " ".join(check["detail"] for check in window["checks"])


DIRT = {
    "copies": lambda rows: pd.concat([rows, rows[:1]]),
    "scores present": spoil("p", np.nan),
    "scores in range": spoil("p", 7.0),
    "known labels": spoil("y", "maybe"),
    "values readable": spoil("x1", "oops"),
    "times readable": spoil("at", pd.NaT),
    "times near the rest": spoil("at", pd.Timestamp("1970-01-01")),
}


@pytest.mark.parametrize("check", DIRT)
def test_one_bad_row_hides_no_breach(world, check):
    world.configure(expectations=str(ROOT / "expectations" / "baseline.yaml")).add(1).run(1)
    result = world.add(2, shift=1, edit=DIRT[check]).run(2)
    [_, window] = result.monitor["windows"]
    assert (result.code, window["rows"], window["set_aside"]) == (1, 2999 + (check == "copies"), {check: 1})
    assert "Feb 2025. Set aside: 1 of 3,00" in world.report()
    assert [each["set_aside"] for each in world.events("window measured")] == [{}, {check: 1}]


def test_the_limit_is_half_a_percent_unless_it_is_set(world):
    world.add(1, edit=spoil("p", np.nan, slice(0, 3000, 200))).add(2, edit=spoil("p", np.nan, slice(0, 3000, 190)))
    result = world.run(2)
    assert result.statuses == ["pass", "unknown"]
    assert "16 of 3,000 rows have no number in 'p'. The first is at" in details(result.monitor["windows"][1])
    assert "02.parquet, row 1." in world.alerts()[0].text
    assert world.configure(bad_rows="1%").run(2).statuses == ["pass", "pass"]


@pytest.mark.parametrize(
    ("which", "said"),
    [
        (lambda rows: np.flatnonzero(rows.y == "yes")[:10], "the events"),
        (lambda rows: np.flatnonzero(rows.region == "west")[:12], "a group by 'region'"),
    ],
)
def test_bad_rows_that_hold_more_than_their_share_leave_the_window_unknown(world, which, said):
    [window] = world.add(1, edit=spoil("p", np.nan, which)).run(1).monitor["windows"]
    assert window["status"] == "unknown" and f"hold more than their share of {said}" in details(window)


def test_a_file_that_is_delivered_twice_counts_once_and_changes_no_history(world):
    before = world.add(1, shift=1).run(1).monitor["windows"][0]
    (world.folder / "scored" / "again.parquet").write_bytes((world.folder / "scored" / "01.parquet").read_bytes())
    doubled = world.run(1).monitor["windows"][0]
    (world.folder / "scored" / "again.parquet").unlink()
    after = world.run(1).monitor["windows"][0]
    assert (doubled["set_aside"], doubled["kept"], after["set_aside"], after["kept"]) == (
        {"copies": 3000},
        None,
        {},
        None,
    )
    assert before["verdicts"] == doubled["verdicts"] == after["verdicts"]
    assert [kind for kind, _ in world.news()] == ["opened"]


def test_a_setting_keeps_the_last_of_several_scorings(world):
    def rescored(rows):
        return pd.concat([rows.assign(at=rows["at"].dt.floor("D") - pd.Timedelta(seconds=1), p=0.99)[1500:], rows])

    world.add(1).add(
        2, edit=lambda rows: pd.concat([rescored(rows), world.scored(customers(1))[:500].assign(at=rows["at"][0])])
    )
    assert world.run(2).statuses == ["pass", "unknown"]
    world.configure(repeated_ids="last").run(2)
    world.decide("restate", "--from", "2025-01-01")
    windows = world.run(2).monitor["windows"]
    assert [(each["rows"], each["status"], each["set_aside"]) for each in windows] == [
        (2500, "pass", {"rescorings": 500}),
        (3500, "pass", {"rescorings": 1500}),
    ]


@pytest.mark.parametrize("column", ["complained", "sex", "x1", "p", "at"])
def test_a_column_that_vanishes_quarantines_its_window(world, column):
    world.policy(
        {"name": "Complaints", "metric": "flag_rate", "feature": "complained", "at_most": "1%"},
        CALIBRATED | {"for_each": "sex"},
    )
    world.configure(subgroups=["sex"]).add(1, edit=lambda rows: rows.assign(complained=rows.x2 > 1)).run(1)
    world.add(2, edit=lambda rows: rows.assign(complained=rows.x2 > 1))
    rows = pd.read_parquet(world.folder / "scored" / "02.parquet")
    rows[:2000].to_parquet(world.folder / "scored" / "02.parquet")
    rows[2000:].drop(columns=column).to_parquet(world.folder / "scored" / "03.parquet")
    result = world.run(2)
    window = result.monitor["windows"][1]
    assert window["quarantined"] and f"'{column}'" in details(window)
    assert ("breach", "open") in result.findings


def test_a_key_that_vanishes_within_a_json_file_quarantines_its_window(world):
    first, second = (world.scored(customers(month)) for month in (1, 2))
    lines = [each.to_json(orient="records", lines=True) for each in (first, second.drop(columns="x2"))]
    (world.folder / "log.jsonl").write_text("".join(lines))
    result = world.configure(predictions="log.jsonl", outcomes=None).run(2)
    assert result.statuses == ["pass", "unknown"] and "no row has 'x2'" in details(result.monitor["windows"][1])


def test_a_flag_with_no_values_or_strange_ones_is_no_pass(world):
    world.policy({"name": "Complaints", "metric": "flag_rate", "feature": "complained", "at_most": "1%"})
    world.add(1, edit=lambda rows: rows.assign(complained=None))
    assert (
        world.add(2, edit=lambda rows: rows.assign(complained=np.where(rows.x1 > 1, "oui", "no"))).run(2).statuses
        == ["unknown"] * 2
    )


def test_a_row_dated_long_before_the_rest_opens_no_windows(world):
    def early(rows):
        return spoil("at", pd.Timestamp("2024-09-03"))(rows[rows["at"] < "2025-01-04"].copy())

    result = world.configure(window="day").add(1, edit=early).run(1)
    assert [each["quarantined"] for each in result.monitor["windows"]] == [False] * 3
    assert len(world.window_runs()) == 3


def test_rows_without_a_time_count_against_the_window_around_them(world):
    rows = pd.concat([world.scored(customers(month)) for month in (1, 2, 3)], ignore_index=True).astype({"at": str})
    rows.loc[[0, 4000], "at"] = ""
    rows.loc[7000:7100, "at"] = "n'importe"
    rows.to_csv(world.folder / "log.csv", index=False)
    windows = world.configure(predictions="log.csv", outcomes=None).run(3).monitor["windows"]
    assert [(each["status"], each["set_aside"]["times readable"]) for each in windows] == [
        ("pass", 1),
        ("pass", 1),
        ("unknown", 101),
    ]
    assert "log.csv:7002" in details(windows[2])


def test_rows_of_a_database_without_a_time_are_counted(world, postgres):
    url, rows = postgres.database(), world.scored(customers(1))
    spoil("at", pd.NaT, slice(0, 3))(rows).to_sql("scored", url, index=False)
    [window] = world.configure(predictions={"url": url, "table": "scored"}, outcomes=None).run(1).monitor["windows"]
    assert window["status"] == "pass" and "3 rows of the source (0.10%) have no usable time" in details(window)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize("kind", ["parquet", "csv", "csv.gz", "jsonl"])
def test_a_file_that_is_still_being_written_does_not_stop_the_monitor(world, kind):
    world.configure(predictions="scored").add(1).add(2, shift=1)
    rows, path = world.scored(customers(3)).drop(columns="y"), world.folder / "scored" / f"03.{kind}"
    write = {"parquet": rows.to_parquet, "jsonl": lambda path: rows.to_json(path, orient="records", lines=True)}
    write.get(kind, rows.to_csv)(path)
    cut(path)
    assert (world.run(2).statuses, world("check").code) == (["pass", "breach"], 0)
    world.add(3).rotate("scored", 3)
    write.get(kind, rows.to_csv)(path)
    assert [each["rows"] for each in world.run(3).monitor["windows"]] == [3000] * 3


@pytest.mark.parametrize("which", ["an earlier one", "one that was read", "an old one"])
def test_a_damaged_file_is_never_skipped(world, which):
    world.add(1, 2)
    path = world.folder / "scored" / ("01.parquet" if which == "an earlier one" else "02.parquet")
    if which == "one that was read":
        world.run(2)
    cut(path)
    if which == "an old one":
        os.utime(path, (time.time() - 40 * 86_400,) * 2)
    result = world.run(2)
    assert result.code == 2 and f"{path.name}: cannot be read" in result.err


def events_only(world, *months, until="2100"):
    for month in months:
        events = customers(month).query("y == 'yes' and at < @until")
        events[["id"]].to_csv(world.add(month).folder / "outcomes" / f"{month:02}.csv", index=False)
    return world.configure(positives_only=True)


@pytest.mark.parametrize("until", ["2025-02-15", "2025-02-01"])
def test_a_feed_of_events_that_stops_is_unknown_and_trains_nothing(world, until):
    world.policy(RECALIBRATED, {"name": "Coverage", "metric": "outcome_coverage", "at_least": "90%"})
    result = events_only(world, 1, 2, until=until).run(2)
    window = result.monitor["windows"][1]
    assert (result.statuses, world.versions()) == (["pass", "unknown"], ["1"])
    assert "the feed of events may have stopped" in window["verdicts"][0]["reason"]
    assert {each["value"] for each in window["measurements"] if each["metric"] == "prevalence"} == {None}
    assert events_only(world, 2).run(2).statuses == ["pass", "pass"]


@pytest.mark.parametrize(("until", "status"), [("2025-02-15", "unknown"), ("2026", "pass")])
def test_a_feed_of_late_events_that_stops_is_unknown(world, until, status):
    events = customers(1, 10_000).query("y == 'yes'")
    events["known"] = events["at"] + pd.to_timedelta(np.random.default_rng(0).uniform(0, 60, len(events)), "D")
    events[events.known < until][["id", "known"]].to_csv(world.add(1, rows=10_000).folder / "outcomes" / "01.csv")
    columns = world.monitor["columns"] | {"outcome_time": "known"}
    assert world.configure(positives_only=True, columns=columns, outcomes_final_after="60 days").run(4).statuses == [
        status
    ]


def test_events_alone_give_no_prevalence_until_they_are_final(world):
    [window] = events_only(world, 1)("run", "--as-of", "2025-02-02", "--json").monitor["windows"]
    [prevalence] = [each for each in window["measurements"] if each["metric"] == "prevalence" and not each["subgroup"]]
    assert (prevalence["value"], prevalence["reason"]) == (
        None,
        "only events are recorded, and outcomes are not final yet",
    )


def test_a_repair_learns_from_no_bad_row(world):
    world.policy(RECALIBRATED).add(
        1, 2, shift=1, edit=lambda rows: spoil("p", np.nan)(pd.concat([rows, rows], ignore_index=True))
    )
    assert (world.run(2).code, world.versions()) == (1, ["1", "2"])


def test_hourly_windows(world, today):
    rows = world.scored(customers(1, 4000, shift=1))
    rows["at"] = pd.Timestamp("2025-01-06 08:00") + pd.to_timedelta(np.arange(4000) * 3.6, "s")
    rows.to_parquet(world.folder / "log.parquet")
    world.configure(predictions="log.parquet", outcomes=None, window="hour", outcomes_final_after="1 hour")
    today("2025-01-06 11:30")
    windows = world("run", "--json").monitor["windows"]
    assert [(each["start"], each["rows"], each["status"]) for each in windows] == [
        ("2025-01-06T08:00", 1000, "breach"),
        ("2025-01-06T09:00", 1000, "breach"),
        ("2025-01-06T10:00", 1000, "unknown"),
    ]
    today("2025-01-06 13:30")
    assert (world("run", "--json").statuses, world.agreed()) == (["breach"] * 4, "breach")
    assert "2025-01-06 11:00, the latest hour with final outcomes" in world.report()
    assert world("backtest", "--json").statuses == ["breach"] * 4


def test_a_file_that_is_dated_in_a_closed_window_is_not_waited_for(world):
    world.add(1)
    (world.folder / "scored" / "2025-01-31_us.parquet").write_bytes(b"PAR1")
    assert world.run(1).code == 2


def test_silence_is_no_negative_while_a_file_of_events_is_being_written(world):
    events_only(world.configure(outcomes="outcomes"), 1)
    (world.folder / "outcomes" / "branch.parquet").write_bytes(b"PAR1")
    [window] = world.run(1).monitor["windows"]
    assert (window["status"], window["final"]) == ("unknown", False) and "branch.parquet" in details(window)
    (world.folder / "outcomes" / "branch.parquet").unlink()
    (world.folder / "outcomes" / "branch.csv").write_text("case,n\n5,1\n")
    assert world.run(1).code == 2


def test_a_key_that_goes_null_is_seen_by_a_run_that_reads_only_the_new_file(world):
    world.configure(predictions="scored", outcomes=None, reference=None)
    for month, value in ((1, 1.0), (2, None)):
        rows = world.scored(customers(month)).assign(x2=value)
        rows.to_json(world.folder / "scored" / f"{month}.jsonl", orient="records", lines=True)
        result = world.run(month)
    assert result.statuses == ["pass", "unknown"]


def test_another_format_of_the_same_rows_changes_nothing(world):
    world.configure(predictions="scored").add(1, 2, shift=1).run(2)
    for path in list((world.folder / "scored").iterdir()):
        rows = pd.read_parquet(path)
        rows.assign(region=rows.region.str.upper()).to_csv(path.with_suffix(".csv"))
        path.unlink()
    assert [(each["revision"], each["kept"]) for each in world.run(2).monitor["windows"]] == [(1, None)] * 2
    assert [kind for kind, _ in world.news()] == ["opened"]


def test_other_features_under_the_same_scores_do_not_restate_a_breach(world):
    world.add(1, shift=1).run(1)
    [window] = world.add(1, shift=1, edit=lambda rows: rows.assign(region="north")).run(1).monitor["windows"]
    assert (window["revision"], window["kept"]) == (1, "rewritten")


def test_a_breach_stands_when_the_corrections_behind_it_leave_the_source(world):
    world.add(1).configure(columns=world.monitor["columns"] | {"outcome_time": "known"})
    rows, folder = customers(1)[["id", "y"]], world.folder / "outcomes"
    rows.assign(known="2025-02-01").to_csv(folder / "01.csv")
    rows[:900].assign(y="yes", known="2025-02-05").to_csv(folder / "corrections.csv")
    assert world.run(1).statuses == ["breach"]
    (folder / "corrections.csv").unlink()
    assert world.run(1).statuses == ["breach"]


def test_a_partition_of_a_small_group_is_not_named_with_its_bad_row(world):
    world.configure(predictions="scored", outcomes=None)
    rows = world.scored(customers(1, 300))
    rows.loc[:2, ["region", "p"]] = "Tiny", np.nan
    rows.to_parquet(world.folder / "scored", partition_cols=["region"])
    assert "region=*/" in details(world.run(1).monitor["windows"][0]) and "Tiny" not in world.alerts()[0].text
