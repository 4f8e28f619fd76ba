"""Repairs: how often the diagnosis is right, whether a healthy model is left alone, the Bank Marketing replay, and
speed."""

import argparse
import runpy
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from benchmarks import workload
from benchmarks.common import DATA, HERE, in_parallel, print_table, rows_of
from govern.backtest import backtest
from govern.config.project import Monitor, load_project
from govern.config.starters import starters
from govern.data.inputs import Sources
from govern.data.log import ScoringLog
from govern.data.rows import Rows
from govern.data.sources import origin_of
from govern.data.windows import Window
from govern.metrics.evidence.group_stats import GroupStats
from govern.metrics.evidence.grouping import tallies
from govern.metrics.evidence.profile import bin_weights, feature_codes, profile
from govern.policy.evidence import Version, WindowEvidence
from govern.policy.judge import judge
from govern.policy.load import fit, load_policy
from govern.policy.schema import Policy, Rule
from govern.repair.build import build
from govern.repair.data import RepairData
from govern.repair.diagnosis import Diagnosis, diagnose
from govern.repair.methods import candidates
from govern.repair.packaging.champion import scores_only
from govern.repair.packaging.model import CannotRepair

HARMS = {
    "event rate up (outcomes)": ("prevalence shift", False),
    "event rate up (class mix)": ("prevalence shift", False),
    "event rate up in one region": ("prevalence shift", True),
    "inputs shift": ("covariate shift", False),
    "scores too extreme": ("miscalibration", False),
    "scores too high": ("miscalibration", False),
    "a feature loses its meaning": ("lost ranking", False),
    "ranking lost in one region": ("lost ranking", True),
    "a feature goes missing": ("bad data", False),
    "labels swapped": ("bad data", False),
}
"""Each with its cause, and whether it is in one segment."""
MORE_RULES = (
    Rule(name="drift", metric="psi", at_most=0.1),
    Rule(name="ranking by region", metric="roc_auc", for_each="region", max_drop=0.05),
)
"""Beside the baseline starter's, so that every harm has a rule to breach."""
START, ROWS = datetime(2024, 1, 1), 2_000


def monitor_of(features: list[str], subgroups: list[str]) -> tuple[Policy, Monitor]:
    columns = {"id": "id", "time": "ts", "score": "score", "outcome": "label"}
    sources = {"predictions": "unused", "reference": "unused", "policy": "unused"}
    monitor = Monitor(
        model="m",
        columns=columns,
        threshold=0.2,
        features=features,
        subgroups=subgroups,
        window="week",
        outcomes_final_after="1 day",
        **sources,
    )
    return fit(load_policy(starters("policies") / "baseline.yaml"), monitor, ())


def week(rng: np.random.Generator, harm: str = "", strength: float = 1.0, rows: int = ROWS) -> Rows:
    n = rows * 3
    x, region = rng.normal(size=(3, n)), rng.choice(5, n, p=[0.3, 0.25, 0.2, 0.15, 0.1])
    x[0] += 0.7 * strength * (harm == "inputs shift")
    model = -3.0 + 1.1 * x[0] - 0.8 * x[1] + 0.4 * x[2]
    truth = model + {
        "event rate up (outcomes)": 0.7 * strength,
        "event rate up in one region": 1.1 * strength * (region == 2),
        "a feature loses its meaning": 0.3 - 1.1 * x[0] * min(strength, 1),
        "ranking lost in one region": (region == 2) * (0.6 - (model + 3.0)),
    }.get(harm, 0)
    label = rng.random(n) < expit(truth)
    logged = {
        "scores too extreme": (model + 3) * (1 + 0.8 * strength) - 3,
        "scores too high": model + 0.7 * strength,
    }.get(harm, model)
    if harm == "a feature goes missing":
        gone = rng.random(n) < 0.7 * strength
        logged, x[0] = logged - 1.1 * x[0] * gone, np.where(gone, np.nan, x[0])
    at = np.flatnonzero(label | (rng.random(n) < (1 / (1 + strength) if harm == "event rate up (class mix)" else 1)))[
        :rows
    ]
    return rows_of(
        expit(logged)[at],
        (label ^ (harm == "labels swapped"))[at],
        a=x[0, at],
        b=x[1, at],
        c=x[2, at],
        region=region[at] * 1.0,
    )


def breaches(rng: np.random.Generator, weeks: Iterator[Rows], more_rules: bool) -> Diagnosis | None:
    """The diagnosis of the first breach under the baseline starter, from the windows behind that breach."""
    policy, monitor = monitor_of(["a", "b", "c"], ["region"])
    policy = policy.model_copy(update={"rules": (*policy.rules, *MORE_RULES * more_rules)})
    reference, seen, verdicts = profile(week(rng, rows=20_000), monitor, 0.2), [], []
    for at, rows in enumerate(weeks):
        evidence = {key: tally.condensed() for key, tally in tallies(rows, monitor, 0.2, reference.binnings)}
        bins = bin_weights(rows, feature_codes(rows, monitor, reference.binnings), reference.binnings)
        evidence[()] = GroupStats(evidence[()].samples, evidence[()].bins | bins)
        seen.append(WindowEvidence(Window.starting(START + timedelta(weeks=at), "week"), evidence))
        verdicts = judge(policy, Version(monitor, 0.2, reference.evidence), seen[-16:], verdicts)
        for verdict in (each for each in verdicts if each.status == "breach"):
            return diagnose(policy.rule(verdict.rule), seen[-verdict.windows :], monitor, reference)
    return None


def diagnosed(harm: str, streams: int = 50) -> Counter:
    found = Counter()
    for seed in range(streams):
        rng = np.random.default_rng([list(HARMS).index(harm), seed])
        strength = rng.uniform(0.8, 1.3)
        if result := breaches(rng, (week(rng, harm * (at >= 4), strength) for at in range(20)), more_rules=True):
            found.update(
                {
                    "breached": 1,
                    "cause": result.cause == HARMS[harm][0],
                    "both": (result.cause, bool(result.segment)) == HARMS[harm],
                }
            )
    return found


def case_of(rows: Rows, days: int, policy: Policy, monitor: Monitor) -> RepairData:
    moments = np.datetime64(START, "us") + (np.linspace(0, days, len(rows)) * 86_400e6).astype("timedelta64[us]")
    champion = scores_only(monitor).deciding(monitor, 0.2)
    return RepairData(
        monitor, policy, champion, rows.with_roles(time=moments, id=np.arange(len(rows))), rows.scores, START
    )


def healthy_year(seed: int) -> tuple[bool, bool]:
    """Whether any breach would start a repair; and whether a repair forced on four healthy weeks passes the gate."""
    rng = np.random.default_rng([99, seed])
    case = case_of(week(rng, rows=4 * ROWS), 28, *monitor_of(["a", "b", "c"], ["region"]))
    forced = build(case, "recalibrate", Diagnosis("unclear", None, "")).gate.passed
    return breaches(rng, (week(rng) for _ in range(52)), more_rules=False) is not None, forced


def bank() -> None:
    example = runpy.run_path(str(HERE.parent / "examples" / "bank_marketing" / "build.py"))
    calls, features = example["read_calls"](DATA / "bank-full.csv"), example["FEATURES"]
    live = calls[calls.called_on >= example["LIVE"]]

    def monthly(last: int | None) -> float:
        scores = []
        for month, rows in live.groupby(live.called_on.dt.to_period("M")):
            known = calls[calls.called_on + example["DELAY"] <= month.start_time]
            scores += list(example["train"](known.tail(last or len(known))).predict_proba(rows[features])[:, 1])
        return log_loss(live.y, scores)

    with tempfile.TemporaryDirectory() as scratch:
        example["build"](DATA / "bank-full.csv", Path(scratch, "bank"))
        with backtest(load_project(Path(scratch, "bank")), "marketing", remediate=True) as found:
            replay = asdict(found.scoreboard)
    months = live.called_on.dt.to_period("M").nunique()
    lines = [("Untouched", replay["log_loss_untouched"], 0), ("Monthly retraining, all history", monthly(None), months)]
    lines += [
        ("Monthly retraining, last 3,000 rows", monthly(3_000), months),
        ("govern", replay["log_loss"], replay["promotions"]),
    ]
    print_table(
        ["Bank Marketing", "Log loss", "Model changes"], [(name, f"{loss:.3f}", count) for name, loss, count in lines]
    )


def speed() -> None:
    policy, monitor = monitor_of(workload.FEATURES, workload.SUBGROUPS)
    lines = []
    for action, size in (("recalibrate", 1_000_000), ("retrain", 100_000)):
        frame = workload.simulate(np.random.default_rng(0), size)
        frame["score"] = expit(logit(frame.score) - 0.6)
        log = ScoringLog(monitor.model_copy(update={"window": None}), Sources(origin_of(frame, monitor)))
        case = case_of(log.sound(log.windows()[0]), 60, policy, monitor)
        if action == "retrain":
            first = candidates.fit(
                candidates.pipeline(candidates.CANDIDATES[0], frame[workload.FEATURES]),
                frame[workload.FEATURES][:5_000],
                frame.label.to_numpy()[:5_000],
                None,
            )
            champion = case.champion.changed(inputs=workload.FEATURES).with_base(first, workload.FEATURES, [1])
            case = RepairData(monitor, policy, champion, case.rows, case.raw, START)
        began = time.perf_counter()
        try:
            method = build(case, action, Diagnosis("unclear", None, "")).lineage["method"]
        except CannotRepair as why:
            method = str(why)
        lines.append((action, f"{size:,}", f"{time.perf_counter() - began:.1f} s", method))
    print_table(["Repair, with its gate", "Rows", "Time", "Chosen"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["diagnosis", "healthy", "bank", "speed"])
    parts = parser.parse_args().parts
    if "diagnosis" in parts:
        found = dict(zip(HARMS, in_parallel(diagnosed, HARMS), strict=True))
        found["all"] = sum(found.values(), Counter())
        lines = [
            (harm, each["breached"], *(f"{each[key] / max(each['breached'], 1):.0%}" for key in ("cause", "both")))
            for harm, each in found.items()
        ]
        print_table(["Harm", "Streams in breach", "Cause right", "Cause and place right"], lines)
    if "healthy" in parts:
        shares = np.mean(in_parallel(healthy_year, range(200)), axis=0)
        print_table(
            ["Healthy years with any repair", "Forced repairs that pass the gate"],
            [[f"{share:.1%}" for share in shares]],
        )
    if "bank" in parts and (DATA / "bank-full.csv").exists():
        bank()
    elif "bank" in parts:
        print(f"Skipping Bank Marketing: {DATA} does not have it.")
    if "speed" in parts:
        speed()


if __name__ == "__main__":
    main()
