"""The gate alone: how often it passes simulated candidates that are harmful, no better, or clearly better."""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.special import expit

from benchmarks.common import in_parallel, print_table
from govern.config.task import Task
from govern.data.rows import Rows
from govern.policy.schema import Policy
from govern.repair.entrant import Entrant
from govern.repair.gate import Gate, compare

TASK = Task.model_validate({"columns": {"score": "p", "outcome": "y"}, "subgroups": ["region"], "threshold": 0.15})
POLICY = Policy.model_validate(
    {
        "rules": [
            {"name": "Calibrated", "metric": "observed_to_expected", "between": [0.8, 1.25], "for_each": "region"},
            {"name": "Recall", "metric": "recall", "at_least": "85%"},
        ]
    }
)
REGIONS, SHARES = np.array(["a", "b", "c", "d", "e"]), [0.3, 0.25, 0.2, 0.15, 0.1]

Candidate = Callable[[np.ndarray, np.ndarray, Callable[[float], np.ndarray]], tuple[np.ndarray, float]]
"""From the true log odds, the regions and a source of noise: log odds and a threshold."""
CANDIDATES: dict[str, Candidate] = {
    "worse overall": lambda odds, region, noise: (odds + noise(1.2), 0.15),
    "worse in one group of 15%": lambda odds, region, noise: (odds + noise(1.6) * (region == "d"), 0.15),
    "worse on a breached rule": lambda odds, region, noise: (odds, 0.22),
    "no better": lambda odds, region, noise: (odds + noise(0.8), 0.15),
    "clearly better": lambda odds, region, noise: (odds + noise(0.2), 0.15),
}


def tried(kind: str, size: int, seed: int) -> Gate:
    """The champion has the true log odds with noise of 0.8, and a recall of about 73%."""
    rng = np.random.default_rng(seed)
    odds, region = rng.normal(-2.2, 1.4, size), rng.choice(REGIONS, size, p=SHARES)

    def noise(deviation: float) -> np.ndarray:
        return rng.normal(0, deviation, size)

    champion = Entrant(expit(odds + noise(0.8))[:, None], 0.15)
    own, threshold = CANDIDATES[kind](odds, region, noise)
    roles = {
        "score0": champion.scores[:, 0],
        "label": (rng.random(size) < expit(odds)).astype(np.int8),
        "time": np.full(size, np.datetime64("2025-01-01", "us")),
    }
    rows = Rows(pa.table(roles), pa.table({"region": region}), ("0", "1"))
    return compare(rows, TASK, POLICY, champion, Entrant(expit(own)[:, None], threshold), None)


def passes(kind: str, size: int, seed: int) -> bool:
    return tried(kind, size, seed).passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[2_000, 10_000])
    sizes = parser.parse_args().rows
    lines = [
        (kind, *(f"{np.mean(in_parallel(partial(passes, kind, size), range(200))):.1%}" for size in sizes))
        for kind in CANDIDATES
    ]
    print_table(["Of 200 candidates, passed", *(f"{size:,} rows" for size in sizes)], lines)


if __name__ == "__main__":
    main()
