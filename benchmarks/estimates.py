"""Precision and accuracy estimated without outcomes, beside NannyML's CBPE: mean absolute error against the
realised."""

import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier

import govern
from benchmarks.common import DATA, HERE, nannyml_python, print_table
from benchmarks.workload import NUMBERS, START, simulate

SEEDS, WINDOWS, ROWS = 6, 8, 5_000
PEER = HERE / "peers" / "nannyml_estimates.py"


def populations(folder: Path) -> Iterator[tuple[str, pd.DataFrame, list[str], float]]:
    """Scored rows, the features (those to shift first), and the threshold."""
    rows = simulate(np.random.default_rng(0), 400_000)
    yield "simulated, calibrated", rows, NUMBERS[:8], 0.2
    yield "simulated, overconfident", rows.assign(score=expit(1.5 * logit(rows.score) + 0.5)), NUMBERS[:8], 0.2
    subprocess.run([nannyml_python(), PEER, folder, "--census"], check=True)
    census = pd.read_parquet(folder / "census.parquet").rename(
        columns={"employed": "label", "predicted_probability": "score"}
    )
    features = ["AGEP", "SCHL", "MAR", "SEX", "DIS", "CIT"]
    yield "US census", census.astype(dict.fromkeys(features, float)), features, 0.5
    if not (DATA / "bank-full.csv").exists():
        print(f"Skipping Bank Marketing: {DATA} does not have it.")
        return
    bank = (
        pd.read_csv(DATA / "bank-full.csv", sep=";")
        .sample(frac=1, random_state=0)
        .assign(label=lambda rows: (rows.y == "yes") * 1)
    )
    features = ["age", "balance", "campaign", "pdays", "job", "housing", "contact", "poutcome"]
    inputs = pd.get_dummies(bank[features])
    model = HistGradientBoostingClassifier(random_state=0).fit(inputs[:12_000], bank.label[:12_000])
    yield "Bank Marketing", bank[12_000:].assign(score=model.predict_proba(inputs[12_000:])[:, 1]), features, 0.25


def shifted(rng: np.random.Generator, pool: pd.DataFrame, shift: str, features: list[str], window: int) -> pd.DataFrame:
    """Rows drawn by a feature alone (covariate shift), or by the outcome alone (prior shift)."""
    sign, strength = (-1) ** window, rng.uniform(0.7, 1.3)
    tilt = pool.label if shift == "prior" else pool[features[window // 2 % 2]].rank(pct=True) * 2
    return pool.sample(ROWS, replace=True, weights=np.exp(sign * strength * tilt), random_state=rng).assign(
        day=START + pd.Timedelta(days=window)
    )


def main() -> None:
    errors: dict[tuple[str, str, str, str], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        folder, realised = Path(scratch), {}
        for name, rows, features, threshold in populations(folder):
            rows = rows[[*features, "score", "label"]].assign(flagged=(rows.score >= threshold) * 1)
            for shift, seed in ((shift, seed) for shift in ("covariate", "prior") for seed in range(SEEDS)):
                rng, case = np.random.default_rng(seed), folder / str(len(realised))
                mixed = rows.sample(frac=1, random_state=rng)
                reference, pool = mixed[:15_000].reset_index(drop=True), mixed[15_000:]
                live = pd.concat(
                    [shifted(rng, pool, shift, features, window) for window in range(WINDOWS)], ignore_index=True
                )
                case.mkdir()
                reference.to_parquet(case / "reference.parquet")
                live.to_parquet(case / "live.parquet")
                truth = {
                    "precision": live[live.flagged == 1].groupby("day").label.mean(),
                    "accuracy": (live.label == live.flagged).groupby(live.day).mean(),
                }
                realised[case.name] = name, shift, truth
                found = govern.assess(
                    live.assign(label=None),
                    "score",
                    "label",
                    threshold=threshold,
                    time="day",
                    window="day",
                    reference=reference,
                    features=features,
                )
                for metric, values in truth.items():
                    errors[name, shift, metric, "govern"] += [
                        abs(found.get(f"estimated_{metric}", window=f"{day:%Y-%m-%d}").value - value)
                        for day, value in values.items()
                    ]
        theirs = json.loads(subprocess.run([nannyml_python(), PEER, folder], check=True, stdout=subprocess.PIPE).stdout)
    for case, (name, shift, truth) in realised.items():
        for metric, values in truth.items():
            errors[name, shift, metric, "CBPE"] += list(abs(values - theirs[case][metric]))
    means = {key: float(np.mean(values)) for key, values in errors.items()}
    lines = [
        (*key[:3], f"{ours:.4f}", f"{means[*key[:3], 'CBPE']:.4f}", f"{ours / means[*key[:3], 'CBPE']:.2f}")
        for key, ours in means.items()
        if key[3] == "govern"
    ]
    print_table(["Data", "Shift", "Metric", "govern", "CBPE", "Ratio"], lines)


if __name__ == "__main__":
    main()
