"""Types are settled once, at the door, and nothing is misread in silence."""

import uuid
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from world import customers

import govern
from govern import InputError


def written(folder, text, name="log.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def assess(data, **more):
    return govern.assess(data, "p", "y", **more)


def rows_by_window(assessed):
    return {each.window: each.value for each in assessed.measurements if each.metric == "rows" and not each.subgroup}


def groups(assessed):
    return {
        each.subgroup[0][1]: each.value for each in assessed.measurements if each.metric == "rows" and each.subgroup
    }


def test_none_may_be_a_class_or_a_missing_outcome_and_a_setting_decides(tmp_path):
    log = written(tmp_path, "p,y\n.1,none\n.7,none\n.4,fraud\n.9,fraud\n")
    with pytest.raises(InputError, match="Set `negative: 'none'` or `missing: 'none'`"):
        assess(log, positive="fraud")
    assert assess(log, positive="fraud", negative="none").get("prevalence").value == 0.5
    assert assess(log, positive="fraud", missing="none").get("outcome_coverage").value == 0.5
    assert assess(written(tmp_path, "p,y\n.1,None\n.7,0\n.4,1\n.2,None\n")).get("outcome_coverage").value == 0.5


@pytest.mark.parametrize("features", [[], ["codes"]])
def test_one_columns_commas_say_nothing_of_anothers_decimal_mark(tmp_path, features):
    log = written(tmp_path, 'p,y,codes\n1.234,0,"3,7"\n4.500,1,3\n')
    assessed = assess(log, score_kind="rank", threshold=2, features=features)
    assert (assessed.get("tp").value, assessed.get("tn").value) == (1, 1)


def test_a_number_that_can_be_read_two_ways_is_asked_about(tmp_path):
    log = written(tmp_path, "p;y\n1,234;0\n4,500;1\n")
    with pytest.raises(InputError, match=r"log.csv:2: column 'p' .* Set `decimal: point` or `decimal: comma`"):
        assess(log, score_kind="rank")
    flagged = [assess(log, score_kind="rank", threshold=2, decimal=mark).get("fp").value for mark in ("comma", "point")]
    assert flagged == [0, 1]


def test_each_file_has_its_own_decimal_mark(tmp_path):
    written(tmp_path, "p;y;x\n0,25;0;1.234\n", "a.csv")
    written(tmp_path, "p;y;x\n0.25;0;1.234\n", "b.csv")
    assert groups(assess(tmp_path, by=[{"x": [2]}])) == {"under 2": 1, "2 and over": 1}


@pytest.mark.parametrize("live", [[1.0, 0.0], ["TRUE", "false"], ["yes", "no"], [1, 0]])
@pytest.mark.parametrize("reference", [[True, False], ["yes", "no"]])
def test_a_truth_is_the_same_however_it_is_written(reference, live):
    rows = pd.DataFrame({"p": [0.2, 0.6] * 100, "y": [0, 1] * 100})
    assessed = assess(rows.assign(x=live * 100), reference=rows.assign(x=reference * 100))
    assert (assessed.get("psi", feature="x").value, assessed.get("null_share", feature="x").value) == (0, 0)


@pytest.mark.parametrize("kind", ["float32", "float16"])
@pytest.mark.parametrize("stored", [False, True])
def test_a_threshold_is_compared_at_the_scores_own_precision(tmp_path, kind, stored):
    rows = pd.DataFrame({"p": np.array([0.2, 0.7, 0.7, 0.9, 0.1], kind), "y": [0, 1, 1, 1, 0]})
    if stored:
        rows.to_parquet(tmp_path / "log.parquet")
    for threshold in (0.7, float(rows.p[1])):
        assert assess(tmp_path / "log.parquet" if stored else rows, threshold=threshold).get("recall").value == 1
    assert assess(rows, threshold=0.1).get("selection_rate").value == 1
    assert assess(rows, threshold=0.701).get("tp").value == 1


def test_a_percentage_reaches_its_threshold():
    rows = pd.DataFrame({"p": np.arange(1, 1000) / 10, "y": 1})
    for tenths in (29, 57, 701, 993):
        assert assess(rows, score_kind="percent", threshold=tenths / 1000).get("tp").value == 1000 - tenths


LONG = 10**16 + np.arange(100)
UUIDS = [str(uuid.UUID(int=number * 2**100 + 2**127 + 0xABCDEF)) for number in range(100)]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (LONG, pa.array([*LONG, None], pa.int64())),
        (LONG, [str(each) for each in LONG]),
        (LONG, pa.array(LONG).cast(pa.decimal128(38, 0))),
        (UUIDS, [each.upper() if at % 2 else each for at, each in enumerate(UUIDS)]),
        (np.arange(100), np.arange(100.0)),
    ],
)
def test_ids_match_exactly(ours, theirs):
    outcomes = pa.table({"id": theirs, "y": np.arange(len(theirs)) % 2})
    assessed = assess(pa.table({"id": ours, "p": np.arange(100) % 2 * 0.8 + 0.1}), id="id", outcomes=outcomes)
    assert (assessed.get("outcome_coverage").value, assessed.get("accuracy").value) == (1, 1)


def test_ids_of_21_digits():
    ids = [10**20 + each for each in range(4)]
    outcomes = pd.DataFrame({"id": list(map(str, ids)), "y": [0, 1, 0, 1]})
    assert assess(pd.DataFrame({"id": ids, "p": [0.1, 0.9] * 2}), id="id", outcomes=outcomes).get("accuracy").value == 1


@pytest.mark.parametrize(
    ("ours", "theirs", "said"),
    [
        (LONG, LONG.astype(float), "column 'id' holds long ids as floating-point numbers"),
        (LONG, [f"{each:.5E}" for each in LONG], "column 'id' holds long ids as floating-point numbers"),
        ([f"c{at}" for at in range(100)], [f"{'cC'[at % 2]}{at}" for at in range(100)], "50 outcomes nearly match"),
        ([f"{at:02}" for at in range(100)], np.arange(100), "10 outcomes nearly match a prediction by column 'id'"),
    ],
)
def test_spoilt_ids_are_refused(ours, theirs, said):
    with pytest.raises(InputError, match=said):
        assess(pd.DataFrame({"id": ours, "p": 0.5}), id="id", outcomes=pd.DataFrame({"id": theirs, "y": 1}))


def test_a_young_log_is_joined_to_a_long_history_of_outcomes():
    outcomes = pd.DataFrame({"id": np.arange(50_010), "y": np.arange(50_010) % 2})
    assessed = assess(pd.DataFrame({"id": 50_000 + np.arange(1_000), "p": 0.5}), id="id", outcomes=outcomes)
    assert assessed.get("outcome_coverage").value == 0.01


SECONDS = int(pd.Timestamp("2026-01-31 18:00").timestamp())


@pytest.mark.parametrize(
    ("time", "more"),
    [
        (2026013118, {}),
        (202601311800, {}),
        ("20260131180000", {}),
        (SECONDS, {}),
        (SECONDS * 10**3, {}),
        (SECONDS * 10**6, {}),
        (str(SECONDS * 10**9), {}),
        (46053.75, {}),
        ("20260131T180000", {}),
        ("20260131T180000Z", {}),
        ("2026-01-31 18:00:00.000 Z", {}),
        ("2026-01-31 10:00:00.000 -0800", {}),
        ("2026-01-31 20:00:00 GMT+02:00", {}),
        ("2026-01-31 18:00:00,123", {}),
        (pd.Timestamp("2026-01-31 18:59:59.999999999"), {}),
        ("31/Jan/2026:19:00:00 +0100", {"time_format": "%d/%b/%Y:%H:%M:%S %z"}),
        (20484.75, {"time_format": "days"}),
        ("26/01/31 18:00", {"date_order": "year first"}),
    ],
)
def test_times(time, more):
    assessed = assess(pd.DataFrame({"at": [time], "p": 0.5, "y": 1}), time="at", window="hour", **more)
    assert rows_by_window(assessed) == {"2026-01-31T18:00": 1}


def test_seconds_of_2034_are_not_taken_for_hours_of_2026():
    seconds = 2026013118 + np.arange(100) * 7
    assert rows_by_window(assess(pd.DataFrame({"at": seconds, "p": 0.5, "y": 1}), time="at")) == {"2034-03-01": 100}


def test_sparks_times_are_in_utc(tmp_path):
    table = pa.table({"at": pa.array([datetime(2026, 1, 31, 23)], pa.timestamp("us", "UTC")), "p": [0.5], "y": [1]})
    pq.write_table(table, tmp_path / "log.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert rows_by_window(assess(tmp_path / "log.parquet", time="at", timezone="Europe/Athens")) == {"2026-02-01": 1}


def test_hours_follow_the_clock_when_it_changes():
    def hours(day):
        times = pd.date_range(day, periods=4, freq="h", tz="Europe/Lisbon")
        rows = pd.DataFrame({"at": times, "p": 0.5, "y": 1})
        return {
            key[11:]: count
            for key, count in rows_by_window(assess(rows, time="at", window="hour", timezone="Europe/Lisbon")).items()
        }

    assert hours("2025-03-30") == {"00:00": 1, "02:00": 1, "03:00": 1, "04:00": 1}
    assert hours("2025-10-26") == {"00:00": 1, "01:00": 2, "02:00": 1}


def test_spellings_of_a_category_are_one_group_unless_it_is_exact_text():
    rows = pd.DataFrame({"p": 0.5, "y": 1, "region": ["north", "NORTH", "north\u00a0", "new\u00a0york", "new  york"]})
    assert groups(assess(rows, by=["region"])) == {"north": 3, "new york": 2}
    assert groups(assess(rows[:3], by=["region"], types={"region": "text"})) == {"north": 2, "NORTH": 1}


def test_a_group_keeps_its_name_when_its_spelling_changes(world):
    world.configure(subgroups=["sex"], reference=None, features=None).add(1).run(1)
    windows = (
        world.add(2, edit=lambda rows: rows.assign(sex=rows.sex.str.upper()))
        .rotate("scored", 1)
        .run(2)
        .monitor["windows"]
    )
    assert {each["subgroup"].get("sex") for each in windows[1]["measurements"]} == {None, "f", "m"}


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_an_exact_column_name_wins(tmp_path, kind):
    rows = pd.DataFrame({"P": [0.9, 0.1], "p": [0.1, 0.9], "y": [0, 1], "a.b": [0.1, 0.9], "a": '{"b": 0.5}'})
    getattr(rows, f"to_{kind}")(tmp_path / f"log.{kind}", index=False)
    aucs = [govern.assess(tmp_path / f"log.{kind}", score, "y").get("roc_auc").value for score in ("p", "P", "a.b")]
    assert aucs == [1, 0, 1]


def test_a_type_rests_on_all_the_rows(tmp_path):
    codes = [str(1 + at % 3) for at in range(3_000)] + ["007"] * 30 + ["7"] * 30
    log = written(tmp_path, "p,y,shop\n" + "".join(f"0.5,1,{code}\n" for code in codes))
    assert groups(assess(log, by=["shop"])) == {"1": 1000, "2": 1000, "3": 1000, "007": 30, "7": 30}


def test_each_file_is_cast_from_its_own_types(tmp_path):
    pd.DataFrame({"id": [10**16 + 1], "p": np.float32([0.7]), "y": [True]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"id": [5.0, 6.0], "p": [0.7, 0.69999999], "y": [1.0, 1.0]}).to_parquet(tmp_path / "b.parquet")
    written(tmp_path, f"id,p,y\n{10**16},70%,TRUE\n")
    assessed = assess(tmp_path, id="id", threshold=0.7)
    assert (assessed.get("tp").value, assessed.get("fn").value, assessed.set_aside) == (3, 1, [])


@pytest.mark.parametrize("way", ["types", "pandas", "parquet"])
def test_codes_that_are_declared_categories_are_not_binned_as_numbers(tmp_path, way):
    rows = pd.DataFrame({"p": [0.2, 0.6] * 200, "y": [0, 1] * 200, "shop": [10, 20, 30, 40] * 100})
    live, more = rows.assign(shop=[10, 20, 25, 35] * 100), {"types": {"shop": "category"}} if way == "types" else {}
    if way != "types":
        rows = rows.astype({"shop": "category"})
    if way == "parquet":
        rows.to_parquet(tmp_path / "r.parquet")
        rows = tmp_path / "r.parquet"
    assert assess(live, reference=rows, **more).get("unseen_share", feature="shop").value == 0.5


def test_the_signature_settles_a_type_and_check_says_so(world):
    codes = {"north": 1, "south": 2, "west": 3}
    world.add(1, edit=lambda rows: rows.assign(region=rows.region.map(codes)))
    reference = world.scored(customers(0, 6000))
    reference.assign(region=reference.region.map(codes)).to_csv(world.folder / "reference.csv", index=False)
    customers(1)[["id", "y"]][:2700].to_csv(world.folder / "outcomes" / "01.csv", index=False)
    checked = world.configure(types={"sex": "text"}, subgroups=["sex"])("check")
    assert checked.code == 0
    for words in (
        "region bigint category the signature",
        "sex text text `types`",
        "The event is 'y' = 'yes'; 'no' is none.",
        "Times run from 2025-01-01 00:",
        "to 2025-01-31 23:",
        "2,700 of 3,000 predictions (90.0%) have an outcome. 2,700 of 2,700 outcomes (100.0%) match",
    ):
        assert words in checked.text


def test_a_type_stays_when_later_rows_would_suggest_another(world):
    world.configure(subgroups=[], features=["sex"], reference=None)
    world.add(1, edit=lambda rows: rows.assign(sex=1)).run(1)
    [_, window] = world.add(2).rotate("scored", 1).run(2).monitor["windows"]
    assert window["quarantined"] and "wrong kind in 'sex', which is read as numbers (see `types`)" in str(
        window["checks"]
    )


def test_live_rows_without_outcomes_get_estimates():
    rows = customers(1).assign(p=lambda rows: 1 / (1 + np.exp(2.2 - 1.3 * rows.x1 + 0.7 * rows.x2)))
    assessed = assess(rows.drop(columns="y"), reference=rows, positive="yes")
    assert assessed.get("prevalence").value is None
    assert assessed.get("estimated_prevalence").value == pytest.approx((rows.y == "yes").mean(), abs=0.01)


@pytest.mark.parametrize(
    ("outcomes", "positive", "prevalence"),
    [
        (["not_fraud"] * 4, "fraud", 0),
        (["+1", "-1", "-1", "-1"], 1, 0.25),
        ([1, -1, -1, -1], "+1", 0.25),
        ([True, False, False, False], "yes", 0.25),
        (["F", "N", "N", "N"], "F", 0.25),
    ],
)
def test_labels(outcomes, positive, prevalence):
    assert assess(pd.DataFrame({"p": 0.5, "y": outcomes}), positive=positive).get("prevalence").value == prevalence


def test_a_value_of_the_wrong_kind_is_located(tmp_path):
    log = written(tmp_path, "Scores\np,y,age\n" + "0.5,1,30\n" * 9 + "\n0.5,1,old\n" + "0.5,0,40\n" * 9)
    with pytest.raises(InputError, match=r"log.csv:13: .* 1 of 19 rows have a value of the wrong kind in 'age'"):
        assess(log, features=["age"])


ROWS = "0.25,1,fine\n" * 300


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f'{ROWS}0.5,0,"big screen\n{ROWS}0.5,0,tv 55"\n', "log.csv:302: a quote is not closed"),
        (f'{ROWS}0.5,0,"big screen\n0.5,0,last\n', "log.csv:302: a quote is not closed"),
        (f"{ROWS}y,p,note\n{ROWS}", "log.csv:302: the header is repeated with its columns in another order"),
    ],
)
def test_rows_are_not_swallowed_or_swapped(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        assess(written(tmp_path, "p,y,note\n" + text))


def test_prose_of_many_lines_is_one_cell_and_a_stray_separator_is_counted(tmp_path):
    prose = '0.5,0,"one, two, three\nfour, five, six\nseven, eight, nine"\n0.5,0\n'
    assessed = assess(written(tmp_path, f"p,y,note\n{ROWS}{prose}0.5,0,\n0.5,1,DC,\n"))
    assert assessed.get("rows").value == 303 and "1 of 304 rows cannot be read" in assessed.set_aside[0]


def test_small_early_batches_are_history_and_not_strays():
    days = [*np.repeat(pd.date_range("2025-01-06", periods=3, freq="W"), 100), *[pd.Timestamp("2025-03-01")] * 40_000]
    assessed = assess(pd.DataFrame({"at": days, "p": 0.5, "y": 1}), time="at", window="day")
    assert (sum(rows_by_window(assessed).values()), assessed.set_aside) == (40_300, [])


def test_the_decimal_setting_leaves_jsons_own_numbers_alone(tmp_path):
    log = written(tmp_path, '{"p": 0.5, "y": 1, "x": 1.234}\n', "log.jsonl")
    assert groups(assess(log, by=[{"x": [2]}], decimal="comma")) == {"under 2": 1}


def test_dates_that_may_be_in_another_order_are_asked_about(tmp_path):
    with pytest.raises(InputError, match="could have its year first or last"):
        assess(pd.DataFrame({"at": ["25/01/01", "25/02/01", "25/03/01"], "p": 0.5, "y": 1}), time="at")
    written(tmp_path, "at,p,y\n01/27/2025,0.5,1\n", "a.csv")
    written(tmp_path, "at,p,y\n" + "".join(f"0{day}/02/2025,0.5,1\n" for day in range(3, 9)), "b.csv")
    with pytest.raises(InputError, match=r"b.csv: column 'at' seems to have day and month in another order"):
        assess(tmp_path, time="at")


def test_events_whose_ids_gain_a_prefix_are_not_taken_for_silence():
    events = pd.DataFrame({"id": ["1", "2", "C-3", "C-4"]})
    with pytest.raises(InputError, match="2 outcomes nearly match"):
        assess(pd.DataFrame({"id": range(10), "p": 0.5}), id="id", outcomes=events, positives_only=True)


def test_a_uuid_in_bytes_matches_its_text():
    predictions = pa.table({"id": [uuid.UUID(each).bytes for each in UUIDS], "p": [0.5] * 100})
    outcomes = pa.table({"id": UUIDS, "y": [1] * 100})
    assert assess(predictions, id="id", outcomes=outcomes).get("outcome_coverage").value == 1


def test_codes_that_differ_by_a_last_zero_stay_apart(tmp_path):
    assert groups(assess(written(tmp_path, "p,y,v\n0.5,1,1.1\n0.5,1,1.10\n"), by=["v"])) == {"1.1": 1, "1.10": 1}


def test_sparks_escaped_quote_late_in_a_file(tmp_path):
    log = written(tmp_path, f'p,y,note\n{ROWS}0.5,0,"tv 55\\" wide"\n{ROWS}')
    assert groups(assess(log, by=["note"])) == {"fine": 600, 'tv 55" wide': 1}


def test_letters_that_name_several_zones_are_not_guessed_at():
    rows = pd.DataFrame({"at": ["2026-01-01 00:30:00 GMT", "2026-07-01 00:30:00 BST"] * 20, "p": 0.4, "y": [0, 1] * 20})
    settings = {"time": "at", "window": "month", "timezone": "Europe/London"}
    for declared in ({}, {"time_format": "%Y-%m-%d %H:%M:%S %Z"}):
        with pytest.raises(InputError, match="'at' names its zone by letters"):
            govern.assess(rows, "p", "y", **settings | declared)
    figures = govern.assess(rows, "p", "y", time_format="%Y-%m-%d %H:%M:%S BST", **settings).to_frame()
    counted = figures.query("metric == 'rows' and value > 0")
    assert [str(each)[:7] for each in counted.window] == ["2026-01", "2026-07"]


def test_outcomes_without_an_id_are_not_dropped_in_silence(tmp_path):
    rows = pd.DataFrame({"id": range(200), "p": 0.4})
    lines = [f"{'' if at % 10 == 1 else at},{at % 2}" for at in range(200)]
    outcomes = written(tmp_path, "\n".join(["id,y", *lines]), "outcomes.csv")
    with pytest.raises(InputError, match=r"outcomes\.csv:3: 20 of 200 outcomes have no 'id'"):
        govern.assess(rows, "p", "y", id="id", outcomes=outcomes)
