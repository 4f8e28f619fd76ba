"""A suite sees the source's own types, and gives Great Expectations' own result."""

from datetime import UTC, date, datetime

import great_expectations as gx
import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML
from world import customers, write_yaml


def expect(kind, column=None, **kwargs):
    return {"type": f"expect_{kind}", "kwargs": ({"column": column} if column else {}) | kwargs}


def typed(rows):
    count = np.arange(len(rows))
    return rows.assign(
        zip=(10_000 + count % 50).astype(str),
        bit=(count % 2).astype(str),
        age=(18 + count % 60).astype("int32"),
        children=pd.array(np.where(count % 9, count % 4, None), "Int64"),
        grade=pd.Categorical(np.where(count % 2, "A", "B")),
        x2=rows.x2.astype("float32"),
        opened=rows["at"].dt.date,
        seen=rows["at"].dt.tz_localize("Asia/Tokyo"),
    )


SUITE = [
    expect("column_values_to_be_of_type", "age", type_="int32"),
    expect("column_values_to_be_of_type", "age", type_="float64"),
    expect("column_values_to_be_of_type", "id", type_="int64"),
    expect("column_values_to_be_of_type", "x2", type_="float32"),
    expect("column_values_to_be_of_type", "children", type_="Int64"),
    expect("column_values_to_be_of_type", "grade", type_="CategoricalDtypeType"),
    expect("column_values_to_be_in_type_list", "zip", type_list=["str"]),
    expect("column_values_to_match_regex", "zip", regex=r"^\d{5}$"),
    expect("column_value_lengths_to_equal", "zip", value=5),
    expect("column_values_to_be_in_set", "bit", value_set=["0", "1"]),
    expect("column_values_to_be_in_set", "grade", value_set=["A"]),
    expect("column_values_to_be_between", "at", min_value="2025-01-01 00:00:00", max_value=datetime(2025, 2, 1)),
    expect("column_values_to_be_between", "at", min_value=date(2025, 1, 1)),
    expect("column_values_to_be_between", "opened", min_value=date(2025, 1, 1)),
    expect("column_values_to_be_between", "seen", min_value=datetime(2024, 12, 31, tzinfo=UTC)),
    expect("column_values_to_be_between", "age", min_value=18, max_value=70),
    expect("column_values_to_not_be_null", "children", mostly=0.8),
    expect("column_values_to_be_unique", "id"),
    expect("column_distinct_values_to_be_in_set", "region", value_set=["north"]),
    expect("table_column_count_to_equal", value=14),
    expect("table_columns_to_match_set", column_set=["id", "p"], exact_match=False),
]


def own_results(frame, path):
    batch = gx.get_context(mode="ephemeral").data_sources.pandas_default.read_dataframe(frame)
    expectations = gx.ExpectationSuite(name="own", **YAML(typ="safe").load(path)).expectations
    return [batch.validate(each).success for each in expectations]


def suite(world, *expectations):
    YAML().dump({"expectations": list(expectations)}, world.folder / "suite.yaml")
    return world.configure(expectations="suite.yaml")


@pytest.mark.filterwarnings("ignore")
def test_the_result_is_that_of_great_expectations_on_the_file(world):
    world = suite(world.configure(features=["x1", "x2"], subgroups=["zip"]), *SUITE)
    world.add(1, edit=lambda rows: typed(pd.concat([rows, rows[:1]], ignore_index=True)))
    checks = world.run(1).monitor["windows"][0]["checks"][-len(SUITE) :]
    own = own_results(pd.read_parquet(world.folder / "scored" / "01.parquet"), world.folder / "suite.yaml")
    assert [check["passed"] for check in checks] == own
    assert 12 <= sum(own) < len(own)


def test_each_window_has_its_own_files_types(world):
    world = suite(world, expect("column_values_to_be_of_type", "age", type_="int64"))
    world.add(1, edit=lambda rows: rows.assign(age=40)).add(2, edit=lambda rows: rows.assign(age="40"))
    assert world.run(2).statuses == ["pass", "unknown"]


def test_text_files_are_typed_by_the_schema(world):
    rows = world.scored(customers(1)).assign(zip="01234", age=40)
    rows.to_csv(world.folder / "log.csv", sep=";", decimal=",")
    world = suite(
        world.configure(predictions="log.csv", outcomes=None),
        expect("column_value_lengths_to_equal", "zip", value=5),
        expect("column_values_to_be_of_type", "age", type_="int64"),
        expect("column_values_to_be_of_type", "id", type_="int64"),
        expect("column_values_to_be_between", "x1", min_value=-9, max_value=9),
        expect("column_values_to_be_between", "at", min_value=datetime(2025, 1, 1)),
        expect("column_values_to_be_in_set", "y", value_set=["yes", "no"]),
    )
    assert [check for check in world.run(1).monitor["windows"][0]["checks"] if not check["passed"]] == []


def test_check_tries_the_suite_on_the_reference(world):
    world.scored(customers(0)).to_parquet(world.folder / "reference.parquet")
    world.configure(reference="reference.parquet").add(1)
    sound = expect("column_values_to_be_between", "x1", max_value=9), expect("table_row_count_to_equal", value=1)
    checked = suite(world, *sound)("check")
    assert checked.code == 0 and "1 of the suite's 2 expectations were tried on the reference" in checked.text
    checked = suite(world, *sound, expect("column_values_to_be_in_set", "region", value_set=["north"]))("check")
    assert (
        checked.code == 2 and "suite.yaml:9: the reference fails 'column values to be in set (region)'" in checked.text
    )


def test_a_suite_of_version_0_18_is_named_as_one(world):
    old = {"expectation_type": "expect_column_values_to_not_be_null", "kwargs": {"column": "p"}, "meta": {}}
    write_yaml(world.folder / "suite.yaml", {"expectation_suite_name": "a", "ge_cloud_id": None, "expectations": [old]})
    checked = world.add(1).configure(expectations="suite.yaml")("check")
    assert checked.code == 2 and len(checked.err.splitlines()) == 1 and "Great Expectations 0.18" in checked.err


def test_a_column_that_only_the_suite_reads_makes_no_bad_rows(world):
    world = suite(world, expect("column_values_to_not_be_null", "shop"))
    world.add(1, edit=lambda rows: rows.assign(shop=np.where(rows.index % 25, "17", "online")))
    assert world.run(1).statuses == ["pass"]
