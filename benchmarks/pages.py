"""How long the pages take to open on a real MLflow server, with 200 models of 100 weekly windows each."""

import json
import tempfile
import time
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pandas as pd
from msgspec.structs import replace

from benchmarks.common import print_table
from benchmarks.projects import govern
from govern.config.project import load_project
from govern.governance.recorder import Services
from govern.ledger.formats.entries import Payload, RunFinished, VersionJudged, WindowJudged
from govern.server.launch import local_ui

MODELS, WINDOWS, ROWS = 200, 100, 500


def one_model(folder: Path) -> Services:
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=7 * WINDOWS)
    score = rng.beta(2, 8, WINDOWS * ROWS)
    log = {"at": np.sort(rng.choice(days, len(score))), "p": score, "y": rng.random(len(score)) < score}
    pd.DataFrame(log).to_parquet(folder / "log.parquet")
    rule = {"name": "Calibrated", "metric": "observed_to_expected", "between": [0.8, 1.25]}
    (folder / "policy.yaml").write_text(json.dumps({"rules": [rule]}))
    monitor = {"model": "first", "predictions": "log.parquet", "columns": {"time": "at", "score": "p", "outcome": "y"}}
    monitor |= {"window": "week", "outcomes_final_after": "0 days", "policy": "policy.yaml"}
    (folder / "govern.yaml").write_text(json.dumps({"monitors": {"m": monitor}}))
    govern("init", folder, "--scores-only")
    govern("run", "--project", folder, "--as-of", f"{days[-1] + pd.Timedelta(days=1):%Y-%m-%d}", "--no-prefect")
    return Services.of(load_project(folder))


def copy_model(services: Services) -> None:
    """Its entries under other names, each followed by the entries of as many runs as it has windows."""
    with services.ledger.write() as session:
        entries, stored = session.entries("first"), [data for _, _, data in session.blobs()]
        runs = [each for each in entries if isinstance(each.payload, VersionJudged | RunFinished)] * WINDOWS
        for name in (f"model-{at}" for at in range(MODELS - 1)):
            shift = session.head().seq + 1 - entries[0].seq
            for entry in [*entries, *runs]:
                session.append(name, renumbered(entry.payload, shift), entry.monitor, entry.actor, entry.dated)
        for data in stored:
            session.put("model-7", data)


def renumbered(payload: Payload, shift: int) -> Payload:
    if isinstance(payload, WindowJudged):
        return replace(payload, measurement=payload.measurement + shift)
    if isinstance(payload, VersionJudged):
        return replace(payload, rules=[replace(rule, revision=rule.revision + shift) for rule in payload.rules])
    return payload


def main() -> None:
    pages = {
        "Inventory": "",
        "A model's page": "model?monitor=model-7/m",
        "Its report": "report?monitor=model-7/m&version=1",
    }
    lines = []
    with tempfile.TemporaryDirectory() as scratch:
        copy_model(one_model(Path(scratch)))
        with local_ui(load_project(scratch), 0) as (url, _):
            for name, path in pages.items():
                times = []
                for _ in range(2):
                    began = time.perf_counter()
                    size = len(urlopen(f"{url}/govern/{path}").read())
                    times.append(f"{time.perf_counter() - began:.2f} s")
                lines.append((name, *times, f"{size / 1000:.0f} kB"))
    print_table(["Page", "First", "Again", "Size"], lines)


if __name__ == "__main__":
    main()
