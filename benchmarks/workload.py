"""A simulated scoring log for timing: a reference, predictions and shuffled outcomes, of which 5% never arrive.

It has 14 numeric and 6 categorical features, 15 subgroups, an event rate near 8%, calibrated scores and no drift.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

CATEGORIES = {"sex": 2, "age_band": 5, "region": 8, "channel": 4, "product": 12, "branch": 40}
NUMBERS = [f"x{at}" for at in range(14)]
FEATURES, SUBGROUPS = [*NUMBERS, *CATEGORIES], ["sex", "age_band", "region"]
EFFECTS, THRESHOLD, START = np.array([0.9, -0.7, 0.6, 0.4, -0.3, 0.2]), 0.2, pd.Timestamp("2025-01-01")


def simulate(
    rng: np.random.Generator, rows: int, start: pd.Timestamp = START, days: int = 10, first_id: int = 0
) -> pd.DataFrame:
    numbers = rng.standard_normal((len(NUMBERS), rows))
    score = expit(EFFECTS @ numbers[: len(EFFECTS)] - 3.2)
    columns = {
        "id": np.arange(rows) + first_id,
        "ts": start + pd.to_timedelta(np.sort(rng.integers(0, days * 86_400, rows)), unit="s"),
    }
    columns |= dict(zip(NUMBERS, numbers, strict=True))
    for name, count in CATEGORIES.items():
        zipf = 1 / np.arange(1, count + 1)
        columns[name] = pd.Series([f"{name}_{at}" for at in range(count)]).array.take(
            rng.choice(count, rows, p=zipf / zipf.sum())
        )
    return pd.DataFrame(columns | {"score": score, "label": (rng.random(rows) < score).astype("int8")}, copy=False)


def write(folder: Path, rows: int, days: int = 10, seed: int = 0) -> Path:
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    simulate(rng, 100_000, START - pd.Timedelta(days=31)).to_parquet(folder / "reference.parquet", index=False)
    live = simulate(rng, rows, days=days)
    live.drop(columns="label").to_parquet(folder / "predictions.parquet", index=False)
    live[["id", "label"]].sample(frac=0.95, random_state=seed).to_parquet(folder / "outcomes.parquet", index=False)
    return folder


def write_day(
    folder: Path, day: int, rows: int, edit: Callable[[pd.DataFrame], pd.DataFrame] = lambda rows: rows
) -> None:
    """One day's files, as a log that grows by the day has them."""
    folder.mkdir(parents=True, exist_ok=True)
    if not day:
        before = simulate(np.random.default_rng(10**6), min(10 * rows, 100_000), START - pd.Timedelta(days=31))
        edit(before).to_parquet(folder / "reference.parquet", index=False)
    live = edit(simulate(np.random.default_rng(day), rows, START + pd.Timedelta(days=day), 1, day * rows))
    live.drop(columns="label").to_parquet(folder / f"predictions{day:04}.parquet", index=False)
    live[["id", "label"]].sample(frac=0.95, random_state=day).to_parquet(
        folder / f"outcomes{day:04}.parquet", index=False
    )


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
