"""NannyML's and Evidently's alerts, under their defaults, on the first years of the streams in `alarms`.

Nothing changes in those streams, and the reference is 26 earlier weeks of the same, so every alert is false.
"""

import json
import subprocess
import tempfile
import warnings
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from evidently import BinaryClassification, DataDefinition, Dataset, Report
from evidently.metrics import Precision, Recall, RocAuc

from benchmarks.alarms import LEVELS, THRESHOLD, stream
from benchmarks.common import HERE, nannyml_python, print_table

YEARS, EVIDENTLY_YEARS = 10, 2


def frame(year: int, weeks: int, start: str) -> pd.DataFrame:
    parts = [
        pd.DataFrame({name: rows.series(name) for name in LEVELS}).assign(
            score=rows.scores[:, 0], label=rows.label, week=pd.Timestamp(start) + pd.Timedelta(weeks=at)
        )
        for at, rows in enumerate(islice(stream(2_000, year), weeks))
    ]
    return pd.concat(parts, ignore_index=True).assign(flagged=lambda rows: (rows.score >= THRESHOLD) * 1)


def evidently_fails(live: pd.DataFrame, reference: pd.DataFrame) -> bool:
    definition = DataDefinition(classification=[BinaryClassification(target="label", prediction_probas="score")])
    report = Report(
        [RocAuc(), Precision(probas_threshold=THRESHOLD), Recall(probas_threshold=THRESHOLD)], include_tests=True
    )
    snapshot = report.run(
        *(
            Dataset.from_pandas(rows[["label", "score"]].reset_index(drop=True), definition)
            for rows in (live, reference)
        )
    )
    return any(test.status.value == "FAIL" for test in snapshot.tests_results)


def evidently_weeks(live: pd.DataFrame, reference: pd.DataFrame) -> tuple[int, int]:
    groups = [f"{column} == '{value}'" for column, count in LEVELS.items() for value in range(count)][::-1]
    overall = either = 0
    for _, week in live.groupby("week"):
        overall += (failed := evidently_fails(week, reference))
        either += failed or any(
            evidently_fails(week.query(group), reference.query(group))
            for group in groups
            if week.query(group).label.nunique() == 2
        )
    return overall, either


def main() -> None:
    warnings.simplefilter("ignore")
    evidently = []
    with tempfile.TemporaryDirectory() as scratch:
        for year in range(YEARS):
            reference, live = frame(10_000 + year, 26, "2023-07-03"), frame(year, 52, "2024-01-01")
            (folder := Path(scratch, str(year))).mkdir()
            reference.to_parquet(folder / "reference.parquet")
            live.to_parquet(folder / "live.parquet")
            evidently += [evidently_weeks(live, reference)] if year < EVIDENTLY_YEARS else []
        command = [nannyml_python(), HERE / "peers" / "nannyml_alarms.py", scratch, *LEVELS]
        nannyml = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    lines = [
        (name, len(weeks), f"{np.mean(np.array(weeks)[:, 1] > 0):.0%}", *np.mean(weeks, axis=0).round(1))
        for name, weeks in (("NannyML", nannyml), ("Evidently", evidently))
    ]
    print_table(["Tool", "Years", "Years with an alert", "Weeks a year: all rows", "With subgroups"], lines)


if __name__ == "__main__":
    main()
