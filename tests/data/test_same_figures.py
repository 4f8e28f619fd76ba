"""One simulated table, in every format, container and physical type, gives the same figures."""

import sqlite3
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from pyarrow import feather
from pyiceberg.catalog.sql import SqlCatalog

import govern
from govern.config.task import Source

ZONE = "America/New_York"


def table(seed, rows=400):
    rng = np.random.default_rng(seed)
    p = rng.integers(1, 100, rows) / 100
    return pd.DataFrame(
        {
            "id": 10**16 + seed * 1000 + np.arange(rows),
            "at": pd.Timestamp("2025-01-31 12:00", tz=ZONE) + pd.to_timedelta(rng.integers(0, 86_400, rows), "s"),
            "p": p,
            "y": rng.random(rows) < p,
            "x": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(-300, 300, rows) / 100),
            "member": rng.random(rows) < 0.4,
            "shop": rng.choice([3, 17, 250], rows),
            "region": rng.choice(["north", "south", None], rows),
        }
    )


LOG, REFERENCE = table(1), table(2)


def text(values):
    return values.map(str, na_action="ignore").astype("str")


def decimals(places):
    return lambda values: values.map(lambda value: None if pd.isna(value) else round(Decimal(str(value)), places))


def since_1970(unit):
    return lambda values: values.dt.as_unit(unit).astype("int64")


NUMBERS = ["float64", "float32", "Float64", "Float32", "double[pyarrow]", decimals(2), decimals(18), text]
TRUTHS = [
    "bool",
    "boolean",
    "int8",
    "Int64",
    "float32",
    "category",
    text,
    lambda values: values.map({True: "TRUE", False: "false"}),
    lambda values: values.map({True: "yes", False: "no"}),
]
TYPES = {
    "id": ["int64", "uint64", "Int64", "float64", decimals(0), text],
    "at": [
        *(lambda values, unit=unit: values.dt.as_unit(unit) for unit in ("s", "ms", "us", "ns")),
        *(since_1970(unit) for unit in ("s", "ms", "us", "ns")),
        lambda values: values.dt.tz_convert("Asia/Tokyo"),
        lambda values: values.dt.tz_localize(None),
        lambda values: values.dt.strftime("%m/%d/%Y %H:%M:%S"),
        lambda values: values.dt.tz_convert("UTC").dt.strftime("%Y-%m-%d %H:%M:%S.000 Z"),
        text,
    ],
    "p": NUMBERS,
    "x": NUMBERS,
    "y": TRUTHS,
    "member": TRUTHS,
    "shop": ["int64", "int16", "Int32", "float64", "float32", "category", text],
    "region": ["str", "object", "category", lambda values: " " + values.astype("str").str.upper()],
}


def retyped(rows, rng):
    columns = {}
    for name in rows:
        kind = TYPES[name][rng.integers(len(TYPES[name]))]
        columns[name] = rows[name].astype(kind) if isinstance(kind, str) else kind(rows[name])
    return pd.DataFrame(columns)


def as_text(rows):
    """As a careful program writes values that JSON, SQLite and spreadsheets have no type for."""
    awkward = [name for name in rows if name == "id" or rows[name].dtype.kind in "MO" or rows[name].dtype.itemsize == 4]
    plain = rows.assign(**{name: rows[name].astype("str") for name in awkward})
    if "at" in plain and plain["at"].dtype.kind == "i":
        plain["at"] = text(plain["at"])
    return plain.astype(object).where(plain.notna(), None)


def for_a_lake(rows):
    """Lakes have no dictionaries, small or unsigned integers, or times but in microseconds."""
    table, fields = pa.table(rows), []
    for field in table.schema:
        kind = getattr(field.type, "value_type", field.type)
        if pa.types.is_timestamp(kind):
            kind = pa.timestamp("us", kind.tz and "UTC")
        fields.append((field.name, pa.int64() if pa.types.is_integer(kind) else kind))
    return table.cast(pa.schema(fields))


def iceberg(rows, path, postgres):
    catalog = SqlCatalog("lake", uri=f"sqlite:///{path}.db", warehouse=f"file://{path}")
    catalog.create_namespace("a")
    catalog.create_table("a.b", for_a_lake(rows).schema).append(for_a_lake(rows))
    return path / "a" / "b"


def sqlite(rows, path, postgres):
    with sqlite3.connect(path) as connection:
        as_text(rows).to_sql("log", connection, index=False)
    return Source(url=f"sqlite:///{path}", table="log")


def postgresql(rows, path, postgres):
    import adbc_driver_postgresql.dbapi as adbc

    url = postgres.database()
    with adbc.connect(url.replace("+psycopg", ""), autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("log", for_a_lake(rows))
    return Source(url=url, table="log")


def mixed(rows, path, postgres):
    path.mkdir()
    rows[:100].to_csv(path / "a.csv.gz", sep="\t")
    rows[100:200].to_parquet(path / "b.parquet")
    as_text(rows[200:]).to_json(path / "c.jsonl", orient="records", lines=True)
    return path


def file(suffix, write):
    def written(rows, path, postgres):
        write(rows, path.with_suffix(suffix))
        return path.with_suffix(suffix)

    return written


def spark(rows, path):
    zoned = "at" in rows and getattr(rows["at"].dtype, "tz", None) is not None
    pq.write_table(pa.table(rows), path, use_deprecated_int96_timestamps=zoned, store_schema=False)


CONTAINERS = {
    "pandas": lambda rows, path, postgres: rows,
    "Arrow": lambda rows, path, postgres: pa.table(rows),
    "Parquet": file(".parquet", pd.DataFrame.to_parquet),
    "Spark's Parquet": file(".parquet", spark),
    "Feather": file(".feather", feather.write_feather),
    "CSV": file(".csv", pd.DataFrame.to_csv),
    "CSV with decimal commas": file(".csv", lambda rows, path: rows.to_csv(path, sep=";", decimal=",")),
    "JSON Lines": file(".jsonl", lambda rows, path: as_text(rows).to_json(path, orient="records", lines=True)),
    "a JSON array": file(".json", lambda rows, path: as_text(rows).to_json(path, orient="records")),
    "xlsx": file(".xlsx", lambda rows, path: as_text(rows).to_excel(path)),
    "Delta": file("", lambda rows, path: write_deltalake(path, for_a_lake(rows))),
    "Iceberg": iceberg,
    "SQLite": sqlite,
    "PostgreSQL": postgresql,
    "a mixed folder": mixed,
}


def figures(log, outcomes, reference):
    assessed = govern.assess(
        log,
        "p",
        "y",
        positive=True,
        id="id",
        time="at",
        timezone=ZONE,
        threshold=0.7,
        outcomes=outcomes,
        reference=reference,
        by=["region", "shop", {"x": [0.7]}],
        features=["x", "member", "region", "shop"],
        types={"shop": "category"},
        flags=["member"],
    )
    assert assessed.set_aside == []
    # A segment is named by its feature's type, and a group by its commonest spelling.
    kept = [each for each in assessed.measurements if each.metric != "segment_brier_rise"]
    return {(each.metric, str(each.subgroup).lower(), each.feature, each.window): each.value for each in kept}


CLEAN = figures(LOG.drop(columns="y"), LOG[["id", "y"]], REFERENCE)


@pytest.mark.parametrize("seed", range(3 * len(CONTAINERS)))
def test_the_same_figures_or_a_refusal_that_names_the_column(seed, tmp_path, postgres):
    rng, names = np.random.default_rng(seed), list(CONTAINERS)
    tables = [retyped(each, rng) for each in (LOG.drop(columns="y"), LOG[["id", "y"]], REFERENCE)]
    containers = [names[seed % len(names)], *rng.choice(names, 2)]
    sources = [
        CONTAINERS[name](rows, tmp_path / f"source{at}", postgres)
        for at, (name, rows) in enumerate(zip(containers, tables, strict=True))
    ]
    log, outcomes, reference = tables
    lossy = "float64" in (log.id.dtype, outcomes.id.dtype)
    in_words = log.member.isin(["yes", "no"]).all() and reference.member.dtype.kind in "if"
    if lossy or in_words:
        with pytest.raises(govern.InputError, match="'id'" if lossy else "'member'"):
            figures(*sources)
    else:
        assert figures(*sources) == pytest.approx(CLEAN, abs=1e-6), (containers, [each.dtypes for each in tables])
