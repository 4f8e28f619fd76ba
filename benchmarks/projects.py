"""Projects on simulated logs, and timed processes to run on them."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks.workload import FEATURES, START, SUBGROUPS, THRESHOLD
from govern.config.starters import starters


@dataclass(frozen=True)
class Timed:
    seconds: float
    gigabytes: float
    output: str


def timed(*command: object, accepted: tuple[int, ...] = (0,)) -> Timed:
    """Wall time, and the peak resident memory of the largest process."""
    began = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in accepted:
        raise RuntimeError(f"{command} failed: {output}")
    return Timed(time.perf_counter() - began, usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20), output)


def govern(*arguments: object) -> Timed:
    return timed(sys.executable, "-m", "govern", *arguments, accepted=(0, 1))


def project(folder: Path, data: Path, monitors: int = 1, top: dict | None = None, **changed: object) -> Path:
    """Daily monitors of a workload under the baseline starter, with their models registered."""
    monitor = {
        "predictions": f"{data}/predictions*.parquet",
        "outcomes": f"{data}/outcomes*.parquet",
        "reference": f"{data}/reference.parquet",
        "columns": {"id": "id", "time": "ts", "score": "score", "outcome": "label"},
        "threshold": THRESHOLD,
        "features": FEATURES,
        "subgroups": SUBGROUPS,
        "window": "day",
        "outcomes_final_after": "1 day",
        "policy": str(starters("policies") / "baseline.yaml"),
    } | changed
    folder.mkdir(parents=True)
    settings = {"monitors": {f"m{at}": monitor | {"model": f"m{at}"} for at in range(monitors)}} | (top or {})
    (folder / "govern.yaml").write_text(json.dumps(settings))
    govern("init", folder, "--scores-only")
    return folder


def run(folder: Path, days: int, *more: object) -> Timed:
    """`govern run` on the day after that many days of a workload are final."""
    return govern("run", "--project", folder, "--as-of", f"{START + pd.Timedelta(days=days + 1):%Y-%m-%d}", *more)
