"""Logs as lakes, warehouses and model servers leave them."""

import gzip
import json
import sqlite3
import uuid

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from world import ROOT, customers

import govern
from govern import InputError
from govern.config.task import Source
from govern.data.sources import arrow, database

ROWS = customers(1, 300).assign(p=np.random.default_rng(0).integers(1, 999, 300) / 1000)


def figures(data, score="p", **more):
    assessed = govern.assess(data, score, "y", **{"positive": "yes", "by": ["region"], "time": "at"} | more)
    assert not assessed.set_aside
    return {
        (each.metric, tuple(value for _, value in each.subgroup), each.feature): each.value
        for each in assessed.measurements
    }


def same(data, rows=ROWS, score="p", **more):
    assert figures(data, score, **more) == pytest.approx(figures(rows))


def test_a_files_own_column_wins_over_its_folder(tmp_path):
    (tmp_path / "region=eu").mkdir()
    ROWS.to_parquet(tmp_path / "region=eu" / "s.parquet")
    same(tmp_path)


def test_partitions_of_text_files(tmp_path):
    rows = ROWS.assign(region=ROWS.region.replace({"west": "far west", "south": None}))
    for at, (region, own) in enumerate(rows.groupby("region", dropna=False)):
        name = "__HIVE_DEFAULT_PARTITION__" if pd.isna(region) else region.replace(" ", "%20")
        (folder := tmp_path / f"region={name}").mkdir()
        own = own.drop(columns="region")
        own.to_csv(folder / "part.csv", index=False) if at else own.to_json(
            folder / "p.json", orient="records", lines=True
        )
    same(tmp_path, rows)


def test_what_athena_and_spark_leave_in_a_folder(tmp_path):
    ROWS[:50].to_parquet(tmp_path / "license-2025.parquet")
    ROWS[50:100].to_parquet(tmp_path / "20250131_120000_00012_abcde_bucket-00000")
    ROWS[100:150].reset_index(drop=True).to_orc(tmp_path / "part-0.snappy.orc")
    (tmp_path / "20250131_1.gz").write_bytes(
        gzip.compress(ROWS[150:200].to_json(orient="records", lines=True).encode())
    )
    with pa.output_stream(tmp_path / "data_0_0_0.csv.zst") as file:
        file.write(ROWS[200:250].to_csv(index=False).encode())
    ROWS[250:].to_csv(tmp_path / "log.csv.1", index=False)
    for name in (
        "_SUCCESS",
        ".a.parquet.crc",
        "q.csv.metadata",
        f"{uuid.UUID(int=7)}-manifest.csv",
        "README.txt",
        "x_$folder$",
    ):
        (tmp_path / name).write_text("s3://bucket/file\nanother\n")
    same(tmp_path)
    (tmp_path / "more.avro").write_text("")
    with pytest.raises(InputError, match=r"more.avro: govern does not read .avro files"):
        same(tmp_path)


def test_a_file_without_a_header_is_never_skipped(tmp_path):
    ROWS[:100].to_csv(tmp_path / "a.csv", index=False)
    ROWS[100:].to_csv(tmp_path / "b.csv", index=False, header=False)
    with pytest.raises(InputError, match=r"b.csv has none of the columns"):
        same(tmp_path)
    same(tmp_path, header=list(ROWS.columns))


def test_snowflakes_unload(tmp_path):
    rows = ROWS.assign(at=ROWS["at"].dt.strftime("%Y-%m-%d %H:%M:%S.000 Z"), region=ROWS.region.replace("west", None))
    rows.rename(columns=str.upper).to_csv(tmp_path / "data_0_0_0.csv.gz", index=False, na_rep="\\N")
    same(tmp_path, rows.assign(at=ROWS["at"]))


def test_a_time_or_an_id_in_the_index(tmp_path):
    same(ROWS.set_index(["at", "id"]), id="id")
    counted = ROWS.drop(columns=["id", "y"]).set_index(pd.RangeIndex(100, 400, name="id"))
    counted.to_parquet(tmp_path / "log.parquet")
    same(tmp_path / "log.parquet", id="id", outcomes=ROWS[["y"]].assign(id=range(100, 400)))


def nested(row):
    return {
        "at": row.at.isoformat(),
        "y": row.y,
        "request": {"inputs": [{"region": row.region}]},
        "response": {"pd": row.p, "probabilities": [1 - row.p, row.p]},
    }


NESTED = [nested(row) for row in ROWS.itertuples()]
PAYLOADS = pd.DataFrame(NESTED).assign(
    **{name: [json.dumps(row[name]) for row in NESTED] for name in ("request", "response")}
)
CONTAINERS = {
    "jsonl": lambda path: path.write_text("\n".join(map(json.dumps, NESTED))),
    "array.json": lambda path: path.write_text(json.dumps(NESTED, indent=2)),
    "parquet": lambda path: pq.write_table(pa.Table.from_pylist(NESTED), path),
    "payload.parquet": PAYLOADS.to_parquet,
    "payload.jsonl": lambda path: PAYLOADS.to_json(path, orient="records", lines=True),
    "payload.csv": PAYLOADS.to_csv,
    "spark.csv": lambda path: PAYLOADS.to_csv(path, doublequote=False, escapechar="\\", quoting=1),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_paths_into_nested_data(tmp_path, container):
    CONTAINERS[container](path := tmp_path / f"log.{container}")
    for score in ("response.pd", "response.probabilities[1]"):
        same(path, score=score, by=["request.inputs[0].region"])
    with pytest.raises(InputError, match=r"no column 'response.score'"):
        same(path, score="response.score", by=[])


def test_a_list_of_scores_needs_a_place():
    with pytest.raises(InputError, match=r"column 'p' holds several values. Name one, as p\[0\]"):
        same(ROWS.assign(p=[[1 - p, p] for p in ROWS.p]))
    same(ROWS.assign(p=[[1 - p, p] for p in ROWS.p]), score="p[1]")


def test_the_request_log_in_the_docs(world):
    from ruamel.yaml import YAML

    example = (ROOT / "docs" / "sources.md").read_text().partition("## A request log")[2].split("```")
    assert json.loads(example[1].removeprefix("json")).keys() == {"request_id", "ts", "status", "request", "response"}
    rows, lines = world.scored(customers(1)), []
    for row in rows.itertuples():
        request = json.dumps({"inputs": {"age": 40 + 10 * row.x1, "region": row.region}})
        response = json.dumps({"predictions": [{"pd": row.p}]})
        lines.append(
            {"request_id": row.id, "ts": f"{row.at}Z", "status": 200, "request": request, "response": response}
        )
    failed = [each | {"status": 500, "response": "Internal Server Error"} for each in lines[:300]]
    (world.folder / "requests").mkdir()
    (world.folder / "requests" / "01.jsonl").write_text("\n".join(map(json.dumps, lines + failed)))
    rows.rename(columns={"id": "request_id", "y": "defaulted"}).to_csv(world.folder / "outcomes" / "01.csv")
    settings = YAML(typ="safe").load(example[3].removeprefix("yaml"))
    [window] = world.configure(reference=None, **settings).run(1).monitor["windows"]
    [north] = [
        each
        for each in window["measurements"]
        if each["metric"] == "tp" and each["subgroup"] == {"request.inputs.region": "north"}
    ]
    assert (window["status"], window["rows"]) == ("pass", 3000)
    assert north["value"] == len(rows.query("region == 'north' and y == 'yes' and p >= 0.2"))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_where_and_query_over_files(tmp_path, kind):
    getattr(ROWS.assign(amount=np.arange(300) * 5), f"to_{kind}")(path := tmp_path / f"log.{kind}", index=False)
    same(path, ROWS[ROWS.sex == "f"], where="SEX = 'f' -- women")
    same(path, ROWS[21:], where="amount > 100 and x1 + 100 > 0")
    query = """SELECT "at", region, y, 1 - p::DOUBLE AS q FROM source WHERE sex = 'f';"""
    same(Source(path=str(path), query=query), ROWS[ROWS.sex == "f"].assign(p=lambda rows: 1 - rows.p), score="q")
    for where, said in (
        ("sx = 'f'", "`where` names no column 'sx'. Did you mean 'sex'"),
        ("sex =", "cannot be read as SQL"),
    ):
        with pytest.raises(InputError, match=said):
            same(path, where=where)
    with pytest.raises(InputError, match="cannot be read as SQL"):
        same(Source(path=str(path), query=f"COPY (FROM source) TO '{tmp_path}/out.csv'"))


def test_where_in_a_database(tmp_path):
    with sqlite3.connect(tmp_path / "w.db") as connection:
        ROWS.to_sql("scored", connection, index=False)
    same(Source(url=f"sqlite:///{tmp_path}/w.db", table="scored", where="sex = 'f'"), ROWS[ROWS.sex == "f"])


def test_postgresql_hands_over_its_own_types(postgres):
    url = postgres.database()
    ROWS.assign(p=ROWS.p.astype("float32")).to_sql("scored", url, index=False)
    postgres.execute(
        url, "ALTER TABLE scored ADD response jsonb", "UPDATE scored SET response = jsonb_build_object('pd', p)"
    )
    with database.Database(Source(url=url, table="scored"), None).read(["id", "at", "p"], [""]) as reader:
        assert reader.schema.types[:3] == [pa.int64(), pa.timestamp("us"), pa.float32()]
    same(Source(url=url, table="scored", where="sex LIKE 'f%'"), ROWS[ROWS.sex == "f"], score="response.pd")


def test_any_fsspec_url(tmp_path):
    memory = fsspec.filesystem("memory")
    memory.pipe("/logs/day=1/a.parquet", ROWS[:100].to_parquet())
    memory.pipe("/logs/day=2/b.csv", ROWS[100:200].to_csv().encode())
    memory.pipe("/logs/day=3/c.jsonl.gz", gzip.compress(ROWS[200:].to_json(orient="records", lines=True).encode()))
    try:
        same("memory://logs")
        same("memory://logs/*/*.csv", ROWS[100:200])
        same("memory://logs/", ROWS[100:], where="day >= 2")
    finally:
        memory.rm("/logs", recursive=True)
    ROWS.to_csv(tmp_path / "log.csv")
    same(f"file://{tmp_path}/log.csv")
    with pytest.raises(InputError, match="gs://logs/p: to read it, install gcsfs"):
        same("gs://logs/p")


def month(world, number, **harm):
    return pa.table(world.scored(customers(number, **harm)).astype({"at": "datetime64[us]"}).reset_index(drop=True))


def read_parts(monkeypatch):
    """For each time that all the columns are read, how many rows."""
    stored, counts = arrow.stored, []

    def counting(db, schema, wanted, tables):
        tables = list(tables)
        if "x1" in wanted:
            counts.append(sum(len(table) for _, table in tables))
        return stored(db, schema, wanted, tables)

    monkeypatch.setattr(arrow, "stored", counting)
    return counts


def told(result):
    return [(each["revision"], each["rows"], each["status"]) for each in result.monitor["windows"]]


def test_a_delta_table_that_was_overwritten_merged_and_compacted(world, monkeypatch):
    lake, counts = world.folder / "lake", read_parts(monkeypatch)
    write_deltalake(lake, month(world, 1, shift=2), partition_by=["sex"])
    write_deltalake(lake, month(world, 1), partition_by=["sex"], mode="overwrite")
    world.configure(predictions="lake", outcomes=None, subgroups=["sex"])
    assert told(world.run(1)) == [(1, 3000, "pass")]
    write_deltalake(lake, month(world, 2), mode="append")
    assert told(world.run(2)) == [(1, 3000, "pass"), (1, 3000, "pass")]
    assert (world.run(2).code, counts) == (0, [3000, 3000])

    merge = DeltaTable(lake).merge(month(world, 2, shift=2), "old.id = new.id", "new", "old")
    merge.when_matched_update_all().execute()
    DeltaTable(lake).optimize.compact()
    assert told(world.run(2)) == [(1, 3000, "pass"), (2, 3000, "breach")]
    for inside in ("lake/**/*.parquet", "lake/sex=f"):
        with pytest.raises(InputError, match="takes files out of the Delta table"):
            govern.assess(world.folder / inside, "p")


@pytest.mark.parametrize("feature", [{"delta.enableDeletionVectors": "true"}, {"delta.columnMapping.mode": "name"}])
def test_a_delta_table_whose_files_cannot_be_read_alone(tmp_path, feature):
    write_deltalake(tmp_path, pa.table(ROWS.astype({"at": "datetime64[us]"})), configuration=feature)
    DeltaTable(tmp_path).delete("sex = 'm'")
    same(tmp_path, ROWS[ROWS.sex == "f"])


@pytest.mark.filterwarnings("ignore:Delete operation")
@pytest.mark.parametrize("named", [False, True])
def test_an_iceberg_table_that_was_overwritten_and_renamed(world, monkeypatch, named):
    settings = {"uri": f"sqlite:///{world.folder}/catalog.db", "warehouse": f"file://{world.folder}/lake"}
    catalog, counts = SqlCatalog("lake", **settings), read_parts(monkeypatch)
    catalog.create_namespace("risk")
    first = month(world, 1, shift=2).rename_columns({"p": "score"})
    table = catalog.create_table("risk.scores", first.schema)
    table.append(first)
    table.overwrite(month(world, 1).rename_columns({"p": "score"}))
    with table.update_schema() as schema:
        schema.rename_column("score", "p")
    monkeypatch.setattr("pyiceberg.catalog._ENV_CONFIG.config", {"catalog": {"lake": settings}})
    source = {"catalog": "lake", "table": "risk.scores"} if named else table.location().removeprefix("file://")
    world.configure(predictions=source, outcomes=None)
    assert told(world.run(1)) == [(1, 3000, "pass")]
    table.append(month(world, 2, shift=2))
    table.delete("id >= 12002000")
    assert told(world.run(2)) == [(1, 3000, "pass"), (1, 2000, "breach")]
    assert (world.run(2).code, counts) == (1, [3000, 2000])


def test_a_hudi_table_is_refused_by_name(tmp_path):
    (tmp_path / "table" / ".hoodie").mkdir(parents=True)
    ROWS.to_parquet(tmp_path / "table" / "a.parquet")
    for path in (tmp_path, tmp_path / "table", tmp_path / "table" / "*.parquet"):
        with pytest.raises(InputError, match="table is a Hudi table"):
            same(path)


def json_lines(path, *parts):
    path.write_text("".join(part.to_json(orient="records", lines=True) for part in parts))
    return path


def test_a_key_that_changes_within_a_json_file(tmp_path):
    same(json_lines(tmp_path / "a.jsonl", ROWS[:150], ROWS[150:].rename(columns={"region": "Region"})))
    renamed = json_lines(tmp_path / "a.jsonl", ROWS[:150], ROWS[150:].rename(columns={"sex": "gender"}))
    with pytest.raises(InputError, match="its last rows have no 'sex', so `where` would leave them out"):
        same(renamed, where="sex = 'f'")


def test_a_rare_key_may_be_missing_from_whole_json_files(tmp_path):
    json_lines(tmp_path / "a.jsonl", ROWS[:1].assign(error=True), ROWS[1:150])
    json_lines(tmp_path / "b.jsonl", ROWS[150:])
    same(tmp_path, ROWS[1:], where="error IS NULL")
    assert govern.assess(tmp_path, "p", flags=["error"]).get("flag_rate", feature="error").value == 1 / 300


def test_where_reads_text_as_what_it_is_compared_with(tmp_path):
    rows = ROWS.assign(current_balance=np.where(ROWS.sex == "f", "1.500", "500"))
    rows.to_csv(path := tmp_path / "log.csv", sep=";", decimal=",", date_format="%m/%d/%Y %H:%M:%S")
    same(path, ROWS[ROWS.sex == "f"], where="current_balance > 1000")
    same(path, ROWS[ROWS["at"] < "2025-01-15 12:00"], where=""" "at" < '2025-01-15 12:00' """)
    with pytest.raises(InputError, match="would order 'x1' as text"):
        same(path, where="x1 > x2")


@pytest.mark.parametrize("kind", ["xlsx", "feather"])
def test_where_over_several_files_that_arrow_holds(tmp_path, kind):
    for at, rows in enumerate((ROWS[:150], ROWS[150:].reset_index(drop=True))):
        (rows.to_excel if kind == "xlsx" else rows.to_feather)(tmp_path / f"{at}.{kind}")
    same(tmp_path, ROWS[ROWS.x1 > 0], where="x1 > 0")


def test_a_query_passes_on_no_column_that_has_vanished(tmp_path):
    ROWS[:150].to_parquet(tmp_path / "a.parquet")
    ROWS[150:].rename(columns={"region": "area"}).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"b.parquet: no column 'region', which other files have"):
        same(Source(path=str(tmp_path), query="SELECT * FROM source"))
    same(Source(path=str(tmp_path), query="SELECT * REPLACE (coalesce(region, area) AS region) FROM source"))


def test_a_compressed_file_that_is_cut_short_is_refused(tmp_path):
    with pa.output_stream(path := tmp_path / "log.csv.zst") as file:
        file.write(customers(1, 20_000).assign(p=0.5).to_csv().encode())
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="cut short"):
        same(path)


def test_where_does_not_drop_the_rows_whose_payload_is_broken(tmp_path):
    whole, cut = '{"status": 200}', '{"status": 200, "no'
    ROWS.assign(request=[cut if at % 5 == 0 else whole for at in range(len(ROWS))]).to_parquet(tmp_path / "log.parquet")
    with pytest.raises(InputError, match="cannot be read"):
        same(tmp_path / "log.parquet", where="request.status = 200")
