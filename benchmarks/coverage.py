"""How often each metric's 95% interval holds the truth, on simulated rows. The truth is its value on 12M rows."""

import argparse
from collections import defaultdict
from itertools import product

import numpy as np
from scipy.special import expit, logit, softmax

from benchmarks.common import in_parallel, print_table, rows_of
from govern.config.task import Task
from govern.data.rows import Rows
from govern.metrics.evidence.profile import profile
from govern.metrics.measure import measure

SIZES, RATES, POPULATION = (50, 200, 1_000, 5_000, 50_000), (0.01, 0.08, 0.5), 12_000_000
KINDS = {
    "covariate": "calibrated scores, and inputs that have shifted",
    "prior": "overconfident scores, a changed event rate, and weights from sampling",
    "classes": "three classes",
}
TOTALS = ("tp", "fp", "fn", "tn", "confusion", "total_cost", "total_profit")
# A bin's edges differ from sample to sample, so it has no one truth. Its interval is that of any proportion.
SKIPPED = ("reliability_observed", "rows")


def task_of(kind: str) -> Task:
    if kind == "classes":
        return Task(
            columns={"score": {"0": "a", "1": "b", "2": "c"}}, costs={"matrix": {"2": {"0": 20, "1": 5}, "0": {"2": 2}}}
        )
    costs = {"false_positive": 8, "false_negative": 120, "review": 3}
    return Task(
        columns={"score": "p"}, costs=costs, capacity=0.15, review_band=(0.05, 0.2), features=["x"], subgroups=["g"]
    )


def draw(rng: np.random.Generator, kind: str, rate: float, n: int, live: bool) -> Rows:
    if kind == "classes":
        shares = np.array([(1 - rate) * 0.6, (1 - rate) * 0.4, rate])
        label = rng.choice(3, n, p=shares)
        return rows_of(
            softmax(1.3 * (rng.normal(size=(n, 3)) + 1.3 * np.eye(3)[label]) + np.log(shares), axis=1), label
        )
    group, roles = rng.random(n) < 0.4, {}
    if kind == "covariate":
        x = rng.normal(0.3 * live + 0.3 * group, 1)
        score = expit(logit(rate) - 1.0 * (rate < 0.5) + 1.2 * x - 0.5 * (rate == 0.5))
        label = rng.random(n) < score
    else:
        label = rng.random(n) < (rate if live else rate * 0.7)
        x = rng.normal(1.4 * label + 0.3 * group, 1)
        score = expit(logit(rate * 0.7) + 1.9 * (x - 0.9))
        roles = {"weight": rng.choice([0.5, 2.5], n, p=[0.75, 0.25])}
    return rows_of(score, label, roles, x=x, g=group)


def cell(job: tuple[str, float, int]) -> list[tuple[str, int, int, int, int]]:
    """For each metric and size: how often an interval was given, and how often it held the truth."""
    kind, rate, repeats = job
    rng, task, threshold = (
        np.random.default_rng([list(KINDS).index(kind), int(rate * 100)]),
        task_of(kind),
        min(1.5 * rate, 0.5),
    )

    def measured(n: int) -> tuple[list, float]:
        rows = draw(rng, kind, rate, n, True)
        reference = (
            None
            if kind == "classes"
            else profile(
                draw(rng, kind, rate, n if n == POPULATION else 2_000 if n < 1_000 else 5_000, False), task, threshold
            )
        )
        found, evidence = measure(rows, task, threshold, reference)
        return found, {key: tally.samples[0].total for key, tally in evidence.items()}

    figures, totals = measured(POPULATION)
    truths = {
        (m.metric, m.subgroup, m.feature): m.value / (totals[m.subgroup] if m.metric in TOTALS else 1)
        for m in figures
        if m.value is not None
    }
    counts: dict[tuple, list[int]] = defaultdict(lambda: [0, 0])
    for n in SIZES:
        for _ in range(repeats):
            figures, totals = measured(n)
            for m in figures:
                name = m.metric.removeprefix("estimated_").removesuffix(f"_{kind}_shift")
                # An estimate is tested where its assumption holds; a gap, for the group that is truly behind.
                estimated = m.metric.startswith("estimated_")
                fair = (
                    not estimated
                    or m.metric.endswith(f"_{kind}_shift")
                    or (m.metric, kind) == ("estimated_prevalence", "prior")
                )
                compared = m.metric.endswith(("_gap", "_ratio"))
                truth = truths.get((name, m.subgroup, m.feature))
                if (
                    m.low is None
                    or truth is None
                    or not fair
                    or name in SKIPPED
                    or bool(m.subgroup) != compared
                    or (compared and truth in (0, 1))
                ):
                    continue
                truth *= totals[m.subgroup] if name in TOTALS else 1
                counts[m.metric, m.feature, n][0] += 1
                counts[m.metric, m.feature, n][1] += (
                    m.low - 1e-12 <= truth <= (np.inf if m.high is None else m.high + 1e-12)
                )
    return [(metric, n, repeats, *found) for (metric, _, n), found in counts.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1_500)
    parser.add_argument("--kinds", nargs="+", default=list(KINDS))
    arguments = parser.parse_args()
    jobs = list(product(arguments.kinds, RATES, [arguments.repeats]))
    worst: dict[str, tuple[float, str]] = {}
    for (kind, rate, _), found in zip(jobs, in_parallel(cell, jobs), strict=True):
        # Where an interval is nearly always withheld, too few remain to measure a rate on.
        for metric, n, _, given, held in (each for each in found if each[3] >= each[2] / 4):
            worst[metric] = min(
                worst.get(metric, (2, "")), (held / given, f"{kind}, {n:,} rows, {rate:.0%} events, {given} intervals")
            )
    print_table(
        ["Metric", "Lowest coverage", "Where"],
        [(name, f"{low:.1%}", where) for name, (low, where) in sorted(worst.items(), key=lambda item: item[1])],
    )


if __name__ == "__main__":
    main()
