"""False alarms and delay, through the product's own judging code, on simulated weekly streams.

A stream has 8% events and 15 subgroups. In the false-alarm runs the truth sits exactly at each rule's limit, for all
rows and for every subgroup, and each policy has the whole default budget of 5% a year to itself.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import pyarrow as pa
from scipy.special import expit

from benchmarks.common import in_parallel, print_table, rows_of
from govern.config.starters import starters
from govern.config.task import Task
from govern.data.rows import Rows
from govern.data.windows import Window
from govern.metrics.definitions.drift import evidently_psi
from govern.metrics.evidence.binning import deciles
from govern.metrics.evidence.grouping import tallies
from govern.metrics.registry import METRICS, Group
from govern.policy.evidence import History, Version, WindowEvidence
from govern.policy.judge import judge_latest
from govern.policy.load import load_policy
from govern.policy.schema import Policy
from govern.policy.verdicts import ORDER, window_status

LEVELS = {"sex": 2, "age_band": 5, "region": 8}
HARMED, THRESHOLD, WEEKS, HEALTHY_WEEKS, REFERENCE_ROWS = 2, 0.2, 52, 16, 20_000
"""Region 2 holds 12% of the rows."""
EVERY = [[name] for name in LEVELS]


def draw(
    rng: np.random.Generator, rows: int, everywhere: float = 1.1, in_region: float | None = None, drift: float = 0.0
) -> Rows:
    """Scores, and outcomes whose risk is `everywhere` times the score. Recall differs by `channel`."""
    groups = {
        name: rng.choice(count, rows, p=(zipf := 1 / np.arange(1, count + 1)) / zipf.sum())
        for name, count in LEVELS.items()
    }
    groups["channel"] = rng.integers(0, 3, rows)
    # No score passes 0.6, so that 1.6 times it is still a chance.
    score = 0.6 * expit(-2.5 + 1.35 * rng.normal(drift + 0.25 * (groups["channel"] == 0), 1))
    factor = everywhere if in_region is None else np.where(groups["region"] == HARMED, in_region, everywhere)
    columns = {
        name: pa.DictionaryArray.from_arrays(codes, [str(code) for code in range(8)]) for name, codes in groups.items()
    }
    return rows_of(score, rng.random(rows) < factor * score, **columns)


def task_of(*subgroups: str) -> Task:
    return Task(columns={"score": "score"}, window="week", subgroups=subgroups)


@cache
def population() -> tuple[dict[str, float], np.ndarray, np.ndarray]:
    """Each metric's true value, and the sorted scores of the stream and of its drifted reference."""
    rng, task = np.random.default_rng(0), task_of("channel")
    rows, found = draw(rng, 8_000_000), {}
    for key, tally in tallies(rows, task, THRESHOLD, {}):
        for name in ("recall",) if key else ("recall", "roc_auc", "calibration_slope"):
            found[name + "".join(value for _, value in key)] = (
                METRICS[name].estimate(Group(tally, task, THRESHOLD)).value
            )
    found["gap"] = found["recall0"] - min(found["recall1"], found["recall2"])
    return found, np.sort(rows.scores[:, 0]), np.sort(draw(rng, 8_000_000, drift=0.32).scores[:, 0])


def policy(rule: dict, by_group: bool) -> Policy:
    rules = [rule | {"name": "overall"}] + [rule | {"name": "groups", "for_each": EVERY}] * by_group
    return Policy(rules=rules)


def at_their_limits(edges: np.ndarray, by_group: bool) -> dict[str, Policy]:
    truth, *scores = population()
    live, reference = (np.diff(np.searchsorted(each, edges, "right"), prepend=0, append=len(each)) for each in scores)
    return {
        "observed to expected": policy({"metric": "observed_to_expected", "at_most": 1.1}, True),
        "recall": policy({"metric": "recall", "at_least": truth["recall"]}, by_group),
        "AUC": policy({"metric": "roc_auc", "at_least": truth["roc_auc"]}, by_group),
        "calibration slope": policy({"metric": "calibration_slope", "at_least": truth["calibration_slope"]}, by_group),
        "gap in recall": Policy(
            rules=[{"name": "gap", "metric": "recall", "for_each": "channel", "max_gap": truth["gap"]}]
        ),
        "PSI": policy({"metric": "psi", "at_most": evidently_psi(reference, live)}, by_group),
    }


def weekly(
    policies: dict[str, Policy], version: Version, weeks: Iterator[Rows], binnings: dict
) -> Iterator[dict[str, str]]:
    seen: list[WindowEvidence] = []
    verdicts = {name: [] for name in policies}
    for at, rows in enumerate(weeks):
        evidence = {key: tally.condensed() for key, tally in tallies(rows, version.task, THRESHOLD, binnings)}
        seen = [
            *seen,
            WindowEvidence(Window.starting(datetime(2024, 1, 1) + timedelta(weeks=at), "week"), evidence),
        ]
        history = History(version, seen)
        verdicts = {name: judge_latest(each, history, verdicts[name]) for name, each in policies.items()}
        yield {name: window_status(found) for name, found in verdicts.items()}


def stream(rows: int, year: int) -> Iterator[Rows]:
    rng = np.random.default_rng([rows, year])
    return (draw(rng, rows) for _ in range(WEEKS))


def year_at_the_limit(job: tuple[int, int]) -> dict[str, Counter]:
    rows, year = job
    task, base = task_of(*LEVELS, "channel"), draw(np.random.default_rng([year, 1]), REFERENCE_ROWS, drift=0.32)
    binnings = {"score": deciles(base.scores[:, 0])}
    reference = {key: tally.condensed() for key, tally in tallies(base, task, THRESHOLD, binnings)}
    policies = at_their_limits(binnings["score"].edges, by_group=rows == 2_000)
    statuses = list(weekly(policies, Version(task, THRESHOLD, reference), stream(rows, year), binnings))
    return {name: Counter(week[name] for week in statuses) for name in policies}


def delay(job: tuple[tuple[float, float | None], int]) -> tuple[int, Counter]:
    """Weeks from the start of the harm to its breach, and the statuses of the healthy weeks before it."""
    harm, year = job
    rng, healthy = np.random.default_rng([year, 2, int(harm[0] * 100)]), Counter()
    weeks = (draw(rng, 2_000, *(harm if at >= HEALTHY_WEEKS else (1.0,))) for at in range(HEALTHY_WEEKS + WEEKS))
    policies = {"": policy({"metric": "observed_to_expected", "at_most": 1.1}, True)}
    for at, status in enumerate(weekly(policies, Version(task_of(*LEVELS), THRESHOLD), weeks, {})):
        if at < HEALTHY_WEEKS:
            healthy[status[""]] += 1
        elif status[""] == "breach":
            break
    return at + 1 - HEALTHY_WEEKS, healthy


def calibrated_year(year: int) -> Counter:
    """The statuses of a calibrated model's weeks under the baseline starter, after its first 16."""
    rng, task = np.random.default_rng([year, 3]), task_of(*LEVELS)
    starter = load_policy(starters("policies") / "baseline.yaml").policy
    rules = [rule.model_copy(update={"for_each": task.subgroups}) if rule.for_each else rule for rule in starter.rules]
    base = draw(rng, REFERENCE_ROWS, 1.0)
    reference = {key: tally.condensed() for key, tally in tallies(base, task, THRESHOLD, {})}
    weeks = (draw(rng, 2_000, 1.0) for _ in range(HEALTHY_WEEKS + WEEKS))
    policies = {"": starter.model_copy(update={"rules": tuple(rules)})}
    statuses = [week[""] for week in weekly(policies, Version(task, THRESHOLD, reference), weeks, {})]
    return Counter(statuses[HEALTHY_WEEKS:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=200)
    parser.add_argument("--rows", type=int, nargs="*", default=[2_000, 200, 50_000])
    parser.add_argument("--no-delay", action="store_true")
    arguments = parser.parse_args()
    years, lines = range(arguments.years), []
    calibrated = sum(in_parallel(calibrated_year, years), Counter())
    print_table(
        ["A calibrated model under the baseline", "Share of weeks"],
        [(status, f"{calibrated[status] / calibrated.total():.1%}") for status in ORDER],
    )
    for name, harm in (
        {} if arguments.no_delay else {"all risk 1.25x": (1.25, None), "one 12% subgroup 1.6x": (1.0, 1.6)}.items()
    ):
        weeks, healthy = zip(*in_parallel(delay, [(harm, year) for year in years]), strict=True)
        lines.append(
            (
                name,
                np.median(weeks),
                np.quantile(weeks, 0.9),
                f"{sum(each['watch'] for each in healthy) / HEALTHY_WEEKS / len(years):.1%}",
            )
        )
    print_table(["Harm", "Median weeks", "90th percentile", "Healthy weeks shown as watch"], lines)
    for rows in arguments.rows:
        found = in_parallel(year_at_the_limit, [(rows, year) for year in years])
        shares = {
            name: (
                np.mean([year[name]["breach"] > 0 for year in found]),
                *(np.mean([year[name][status] / WEEKS for year in found]) for status in ("watch", "unknown")),
            )
            for name in found[0]
        }
        print_table(
            [f"{rows:,} rows a week", "Years with a breach", "Weeks on watch", "Weeks unknown"],
            [(name, *(f"{share:.1%}" for share in each)) for name, each in shares.items()],
        )


if __name__ == "__main__":
    main()
