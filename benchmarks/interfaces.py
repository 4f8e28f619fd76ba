"""The other ways in, and other shapes of data, each at two sizes."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from unittest import mock

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
from adbc_driver_postgresql import dbapi
from deltalake import write_deltalake
from evidently import BinaryClassification, DataDefinition, Dataset, Report
from pyarrow import parquet
from pyiceberg.catalog.sql import SqlCatalog
from scipy.special import softmax

from benchmarks import workload
from benchmarks.common import HERE, print_table
from benchmarks.projects import govern, project, run
from benchmarks.workload import FEATURES, SUBGROUPS, THRESHOLD
from govern import assess
from govern.evidently import GovernPreset
from govern.flows.local import local_prefect

sys.path.insert(0, str(HERE.parent / "tests" / "support"))
from servers import Postgres

Cases = Iterator[tuple[str, Callable[[], object]]]


def measuring(data: Path) -> Cases:
    log, outcomes, reference = (
        pd.read_parquet(data / f"{name}.parquet") for name in ("predictions", "outcomes", "reference")
    )
    rng, joined = np.random.default_rng(0), log.merge(outcomes, on="id")
    usual = {"id": "id", "time": "ts", "window": "day", "features": FEATURES, "by": SUBGROUPS, "threshold": THRESHOLD}
    usual |= {"outcomes": data / "outcomes.parquet", "reference": reference}

    def of(source: object, score: object = "score", **changed: object) -> Callable[[], object]:
        return lambda: assess(source, score, "label", **usual | changed)

    def saved(name: str, frame: pd.DataFrame) -> Path:
        (frame.to_csv if name.endswith("csv") else frame.to_parquet)(data / name, index=False)
        return data / name

    def spelled(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(id="request-" + frame.id.astype(str))

    def widened(frame: pd.DataFrame) -> pd.DataFrame:
        more = rng.standard_normal((len(frame), 480), dtype="float32")
        return frame.join(pd.DataFrame(more).add_prefix("more"))

    yield "assess: Parquet", of(data / "predictions.parquet")
    yield "assess: data frames", of(log, outcomes=outcomes)
    yield "assess: CSV", of(saved("log.csv", log), outcomes=saved("known.csv", outcomes))
    yield (
        "assess: string ids",
        of(saved("text.parquet", spelled(log)), outcomes=saved("known.parquet", spelled(outcomes))),
    )
    log.to_json(data / "log.jsonl", orient="records", lines=True, date_format="iso", double_precision=15)
    yield "assess: JSON Lines", of(data / "log.jsonl")
    payloads = log.assign(response='{"pd": ' + log.score.astype(str) + "}").drop(columns="score")
    scored = reference.rename(columns={"score": "response.pd"})
    yield "assess: the score in a JSON payload", of(saved("calls.parquet", payloads), "response.pd", reference=scored)
    write_deltalake(data / "delta", log)
    yield "assess: Delta", of(data / "delta")
    catalog = SqlCatalog("lake", uri=f"sqlite:///{data}/catalog.db", warehouse=f"file://{data}/iceberg")
    catalog.create_namespace("risk")
    table = pa.table(log.astype({"ts": "datetime64[us]"}))
    catalog.create_table("risk.log", table.schema).append(table)
    yield "assess: Iceberg", of(data / "iceberg" / "risk" / "log")
    dirty = pd.concat([log, log[::1000]]).sort_index(kind="stable", ignore_index=True)
    dirty = dirty.assign(score=dirty.score.mask(dirty.index % 1500 == 1), ts=dirty.ts.mask(dirty.index % 2000 == 7))
    yield "assess: copies, and rows with no score or time", of(saved("dirty.parquet", dirty))
    yield "assess: unsorted log", of(saved("unsorted.parquet", log.sample(frac=1, random_state=0)))
    wide = widened(reference)
    yield (
        "assess: 500 features",
        of(saved("wide.parquet", widened(log)), reference=wide, features=[*FEATURES, *wide.filter(like="more")]),
    )
    yield (
        "assess: 1,000 subgroups",
        of(log.assign(shop=log.id % 1000), reference=reference.assign(shop=reference.id % 1000), by=["shop"]),
    )
    chances = softmax(rng.standard_normal((len(log), 10)), axis=1)
    classes = log.join(pd.DataFrame(chances).add_prefix("p")).assign(
        label=(chances.cumsum(1) < rng.random((len(log), 1))).sum(1)
    )
    yield (
        "assess: 10 classes",
        of(classes, {at: f"p{at}" for at in range(10)}, outcomes=None, threshold=None, reference=classes.head(100_000)),
    )
    yield "The HTML report of an assessment", of(log)().to_html
    definition = DataDefinition(classification=[BinaryClassification(target="label", prediction_probas="score")])
    yield (
        "The Evidently preset",
        lambda: Report([GovernPreset(by=SUBGROUPS, threshold=THRESHOLD)]).run(Dataset.from_pandas(joined, definition)),
    )
    mlflow.set_tracking_uri(f"sqlite:///{data}/evaluated.db")
    mlflow.set_experiment(experiment_id=mlflow.create_experiment("evaluated", str(data / "artifacts")))
    options = {"targets": "label", "predictions": "score", "model_type": "classifier", "evaluators": "govern"}
    yield (
        "The MLflow evaluator",
        lambda: mlflow.models.evaluate(
            data=joined, evaluator_config={"threshold": THRESHOLD, "by": SUBGROUPS}, **options
        ),
    )


def monitoring(data: Path) -> Cases:
    def first_run(name: str, **changed: object) -> Callable[[], object]:
        folder = project(
            data / name, data, predictions=changed.pop("predictions", f"{data}/predictions.parquet"), **changed
        )
        return lambda: run(folder, 10)

    yield "govern run", first_run("plain")
    yield "govern backtest", lambda: govern("backtest", "--project", data / "plain", "--as-of", "2025-01-12")
    yield "govern audit export", lambda: govern("audit", "export", "--project", data / "plain", "--out", data / "pack")
    server = Postgres()
    try:
        url = server.database()
        for name in ("predictions", "outcomes"):
            with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
                cursor.adbc_ingest(name, parquet.read_table(data / f"{name}.parquet"))
        server.execute(url, "create index on predictions (ts)", "create index on outcomes (id)", "analyze")
        yield (
            "govern run: PostgreSQL",
            first_run("database", **{name: {"url": url, "table": name} for name in ("predictions", "outcomes")}),
        )
        with local_prefect(data / "prefect") as address, mock.patch.dict(os.environ, PREFECT_API_URL=f"{address}/api"):
            yield "govern run: Prefect flow", first_run("flow")
            for workers in (1, 2):
                yield (
                    f"govern run: Dask, {workers} of its own workers",
                    first_run(f"dask{workers}", top={"dask": workers, "ledger": server.database()}),
                )
    finally:
        server.stop()
        shutil.rmtree(server.folder)


def main() -> None:
    parts = {part.__name__: part for part in (measuring, monitoring)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rows", nargs="+", type=int, default=[30_000, 1_000_000])
    chosen, times = parser.parse_args(), {}
    for rows, part in product(chosen.rows, chosen.parts):
        # MLflow keeps its settings in the environment, where later commands would find them.
        with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ):
            for name, case in parts[part](workload.write(Path(scratch), rows, seed=1)):
                began = time.perf_counter()
                case()
                times.setdefault(name, []).append(f"{time.perf_counter() - began:.1f} s")
                print(name, rows, times[name][-1], file=sys.stderr)
    print_table(["Work", *(f"{rows:,} rows" for rows in chosen.rows)], [(name, *each) for name, each in times.items()])


if __name__ == "__main__":
    main()
