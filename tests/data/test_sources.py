"""The same data from each source, and as people save it, gives the same measurements."""

import gzip
import sqlite3

import boto3
import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from moto.server import ThreadedMotoServer
from world import customers

import govern
from govern.config.task import Source
from govern.data.sources import database

ROWS = pd.concat([customers(1, 300), customers(2, 300)], ignore_index=True).assign(
    p=np.random.default_rng(0).integers(1, 999, 600) / 1000
)
PREDICTIONS, OUTCOMES = ROWS.drop(columns="y"), ROWS[["id", "y"]][::-1][:550]
SETTINGS = {
    "score": "p",
    "outcome": "y",
    "positive": "yes",
    "id": "id",
    "time": "at",
    "by": ["region", {"x1": [0]}],
    "features": ["x2", "sex"],
    "reference": ROWS,
}


def figures(predictions, outcomes, **more):
    found = govern.assess(predictions, outcomes=outcomes, **SETTINGS | more).measurements
    return {(each.metric, each.subgroup, each.feature, each.window): each.value for each in found}


CLEAN = figures(PREDICTIONS, OUTCOMES)


def same(predictions, outcomes=OUTCOMES, **more):
    assert figures(predictions, outcomes, **more) == pytest.approx(CLEAN, abs=1e-6)


def workbook(rows, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"note": ["read me"]}).to_excel(book, sheet_name="About")
        rows.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)


WRITERS = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "csv.gz": lambda rows, path: rows.to_csv(path, index=False),
    "tsv": lambda rows, path: rows.to_csv(path, index=False, sep="\t"),
    "parquet": lambda rows, path: rows.sample(frac=1, random_state=0).to_parquet(path),
    "partitioned": lambda rows, path: rows.to_parquet(path, partition_cols=["region" if "region" in rows else "y"]),
    "jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True, date_format="iso"),
    "xlsx": workbook,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_files(tmp_path, kind):
    paths = [tmp_path / "it's [odd]" / f"{name}.{kind}" for name in ("predictions", "outcomes")]
    paths[0].parent.mkdir()
    for rows, path in zip((PREDICTIONS, OUTCOMES), paths, strict=True):
        WRITERS[kind](rows, path)
    same(*paths)


def test_s3(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "ACCESS_KEY_ID": "a",
        "SECRET_ACCESS_KEY": "b",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    try:
        client = boto3.client("s3")
        client.create_bucket(Bucket="logs")
        for key, body in {
            "p/1.parquet": PREDICTIONS[:200].to_parquet(),
            "p/2.parquet": PREDICTIONS[200:].to_parquet(),
            "p/_SUCCESS": b"",
            "o.csv.gz": gzip.compress(OUTCOMES.to_csv(index=False).encode()),
        }.items():
            client.put_object(Bucket="logs", Key=key, Body=body)
        same("s3://logs/p/*.parquet", "s3://logs/o.csv.gz")
        same("s3://logs/p/")
        with pytest.raises(govern.InputError, match=r"s3://logs/q/\*.csv matches no file"):
            same("s3://logs/q/*.csv")
    finally:
        server.stop()


def test_sqlite(tmp_path):
    with sqlite3.connect(tmp_path / "w.db") as connection:
        ROWS.to_sql("Scored Rows", connection, index=False)
    url = f"sqlite:///{tmp_path / 'w.db'}"
    same(
        Source(url=url, table="Scored Rows"),
        Source(
            url=url, query=f"""SELECT id, y FROM "Scored Rows" WHERE id >= {OUTCOMES.id.min()} AND y NOT LIKE ':%';"""
        ),
    )
    with pytest.raises(govern.InputError, match="no such table"):
        same(Source(url=url, table="x; DROP TABLE y"))


@pytest.mark.parametrize("arrow", [True, False])
def test_postgresql(postgres, monkeypatch, arrow):
    monkeypatch.setattr(database, "find_spec", lambda name: arrow)
    url = postgres.database()
    PREDICTIONS.to_sql("scored", url, index=False, dtype={"p": sa.Numeric(6, 3), "at": sa.DateTime(timezone=True)})
    OUTCOMES.to_sql("outcomes", url, index=False)
    postgres.execute(url, "ALTER TABLE scored ADD uid uuid", "UPDATE scored SET uid = md5(id::text)::uuid")
    same(
        Source(url=url, table="public.scored"),
        Source(url=url, query="SELECT md5(id::text)::uuid::text AS uid, y FROM outcomes WHERE y NOT LIKE '%:z'"),
        id="uid",
    )


@pytest.mark.parametrize("marker", [None, "updated"])
def test_only_changed_days_and_wanted_columns_leave_the_database(world, postgres, monkeypatch, marker):
    url, rows = (
        postgres.database(),
        pd.concat([world.scored(customers(month, 900)) for month in (1, 2, 3)]).assign(updated=1, notes="private"),
    )
    rows.to_sql("scored", url, index=False)
    world.configure(
        {"ledger": postgres.database()}, predictions={"url": url, "table": "scored", "changed": marker}, outcomes=None
    ).run(3)
    read, fetched = database.Database.read, []
    monkeypatch.setattr(
        database.Database, "read", lambda self, names, only: fetched.append((names, only)) or read(self, names, only)
    )
    assert (world.run(3).code, fetched) == (0, [])
    postgres.execute(url, "UPDATE scored SET y = 'yes', updated = 2 WHERE at::date = '2025-02-10'")
    assert [window["revision"] for window in world.run(3).monitor["windows"]][:2] == [1, 2]
    assert not any("notes" in names for names, _ in fetched)
    assert {day[:7] for names, only in fetched if "x1" in names for day in only} == {"2025-02"}
    assert "govern_rows \n\tWHERE at >= " in (postgres.folder / "log").read_text()


def spelled(pattern):
    return lambda rows: rows.assign(at=rows["at"].dt.strftime(pattern)).to_csv(index=False)


AS_SAVED = {
    "semicolons and decimal commas": lambda rows: rows.to_csv(index=False, sep=";", decimal=","),
    "a BOM and Windows line ends": lambda rows: "\ufeff" + rows.to_csv(index=False, lineterminator="\r\n"),
    "a title": lambda rows: "Scores, March\n\nexported at noon\n" + rows.to_csv(index=False),
    "empty rows": lambda rows: rows.to_csv(index=False).replace("\n", "\n,,,,,,\n\n", 9),
    "case and spaces": lambda rows: (
        rows.assign(region=" " + rows.region + " ").rename(columns=lambda name: f" {name.upper()} ").to_csv(index=False)
    ),
    "percent scores": lambda rows: rows.assign(p=rows.p.map("{:.1%}".format)).to_csv(index=False),
    "ids as floats": lambda rows: rows.astype({"id": float}).to_csv(index=False),
    "mixed line ends": lambda rows: rows.to_csv(index=False).replace("\n", "\r\n", 99),
    "two files joined": lambda rows: rows[:99].to_csv(index=False) + rows[99:].to_csv(index=False),
    "a note with a line break": lambda rows: rows.assign(note='one\n"two"').to_csv(index=False),
    **{
        pattern: spelled(pattern)
        for pattern in (
            "%d/%m/%Y %H:%M",
            "%m/%d/%y %I:%M %p",
            "%d.%m.%Y",
            "%d-%b-%Y",
            "%B %d, %Y",
            "%Y%m%d",
            "%Y/%m/%d",
            "%Y-%m-%dT%H:%M:%SZ",
        )
    },
}


@pytest.mark.parametrize("way", AS_SAVED)
def test_a_file_as_people_save_it(tmp_path, way):
    (tmp_path / "log.csv").write_bytes(AS_SAVED[way](PREDICTIONS).encode())
    same(tmp_path / "log.csv", OUTCOMES.assign(y=OUTCOMES.y.where(OUTCOMES.id % 2 == 0, " " + OUTCOMES.y.str.upper())))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            b"at,p,y\n2025-01-01,0.1,0\n01/02/2025,0.2,1\n",
            r"log.csv:3: column 'at' could be day first or month first.*date_order",
        ),
        (b"at,p,y\n13/02/2025,0.1,0\n02/13/2025,0.2,1\n", "mixes day-first and month-first"),
        (b"at,p,y\n2025-01-01,0.1,0\nsoon,0.2,1\n", "log.csv:3: .* 1 of 2 rows have no usable time in 'at'"),
        (b"at,p,y\n1970-01-01,0.1,0\n2025-01-01,0.2,1\n", "jumps from 1970-01-01"),
        (b"at,p,P ,y\n2025-01-01,0.1,0.2,0\n".replace(b",p,", b", p,"), "2 columns are named 'p'"),
        (b"at,p,y\n2025-01-01,0.1,caf\xe9\n", "not UTF-8"),
        (b'at,p,y\n2025-01-01,0.1,"0\n' + b"2025-01-02,0.2,1\n" * 3, "log.csv:2: a quote is not closed"),
        (b"at,p,y\n" + b"".join(b"25/01/%02d,0.1,0\n" % day for day in range(1, 20)), "year first or last"),
        (b"2025-01-01,0.1,0\n2025-01-02,0.2,1\n", "no column 'p'. If the file has no header"),
        (b"at,p,y\n20089,0.1,0\n", "log.csv:2: column 'at' holds no time that can be read.*time_format"),
        (b"", "is empty"),
        (b"at,p,y\n", "has no rows"),
    ],
)
def test_what_cannot_be_read_one_way_is_refused(tmp_path, text, said):
    (tmp_path / "log.csv").write_bytes(text)
    with pytest.raises(govern.InputError, match=said):
        govern.assess(tmp_path / "log.csv", "p", "y", time="at")


def test_accents_match_however_they_are_encoded(tmp_path):
    text = "p,y,re\u0301gion\n0.9,ferme\u0301,Zu\u0308rich\n0.8,fermé,Zürich\n0.1,ouvert,Bern\n"
    (tmp_path / "log.csv").write_bytes(text.encode())
    found = govern.assess(tmp_path / "log.csv", "p", "y", positive="fermé", by=["région"])
    assert (found.get("tp").value, found.get("rows", {"région": "Zürich"}).value) == (2, 2)


@pytest.mark.filterwarnings("error:.*load_merged_cells")
def test_decimal_commas_typed_as_text_in_a_workbook(tmp_path):
    workbook(pd.DataFrame({"p": "0,5", "x": ["1,234", 1.234, "1.234,5", "1.234"]}), tmp_path / "log.xlsx")
    found = govern.assess(tmp_path / "log.xlsx", "p", by=[{"x": [2]}])
    assert [found.get("rows", {"x": band}).value for band in ("under 2", "2 and over")] == [2, 2]


@pytest.mark.parametrize(("kind", "line"), [("jsonl", 2), ("xlsx", 5)])
@pytest.mark.parametrize("wrong", [{"at": "soon"}, {"at": None}, {"p": 1.5}, {"p": None}])
def test_a_bad_value_is_located(tmp_path, kind, line, wrong):
    good = {"at": "2025-01-01", "p": 0.5}
    WRITERS[kind](pd.DataFrame([good, good | wrong, good]), tmp_path / f"log.{kind}")
    with pytest.raises(govern.InputError, match=f"log.{kind}:{line}: "):
        govern.assess(tmp_path / f"log.{kind}", "p", time="at")


def test_ids_keep_their_leading_zeros():
    predictions = pd.DataFrame({"id": ["007", "7", "8"], "p": [0.9, 0.1, 0.5]})
    found = govern.assess(predictions, "p", "y", id="id", outcomes=pd.DataFrame({"id": [7.0, 8.0], "y": [1, 0]}))
    assert (found.get("fn").value, found.get("tp").value, found.get("outcome_coverage").value) == (1, 0, 2 / 3)


@pytest.mark.parametrize("as_text", [False, True])
def test_windows_follow_the_time_zone_across_daylight_saving(as_text):
    hours = pd.date_range("2025-03-08", "2025-03-10 23:00", freq="h", tz="America/New_York").tz_convert("UTC")
    rows = pd.DataFrame({"at": hours.astype(str) if as_text else hours, "p": 0.5})
    found = (
        govern.assess(rows, "p", time="at", window="day", timezone="America/New_York")
        .to_frame()
        .query("metric == 'rows'")
    )
    assert dict(zip(found.window, found.value, strict=True)) == {"2025-03-08": 24, "2025-03-09": 23, "2025-03-10": 24}
