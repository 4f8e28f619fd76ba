"""Figures that others have published, and textbook cases."""

import numpy as np
import pandas as pd
import pytest
from world import govern as cli
from world import shared

import govern
from govern.repair.gate import paired_auc


def from_counts(tp, fp, fn, tn, **settings):
    counts = [tp, fp, fn, tn]
    frame = pd.DataFrame({"p": np.repeat([0.9, 0.9, 0.1, 0.1], counts), "y": np.repeat([1, 0, 1, 0], counts)})
    return govern.assess(frame, "p", "y", **{"threshold": 0.5} | settings)


def test_compas():
    options = "--score decile_score --outcome two_year_recid --threshold 5 --score-kind rank --by race --json"
    found = cli("assess", shared("compas.csv"), *options.split()).json["measurements"]

    def cells(**subgroup):
        return [
            next(m["value"] for m in found if (m["metric"], m["subgroup"]) == (cell, subgroup))
            for cell in ("tn", "fp", "fn", "tp")
        ]

    assert cells() == [2681, 1282, 1216, 2035]
    assert cells(race="African-American") == [990, 805, 532, 1369]
    assert cells(race="Caucasian") == [1139, 349, 461, 505]
    assert {(m["value"], m["reason"]) for m in found if m["metric"] == "brier"} == {
        (None, "the score is a rank, which has no calibration")
    }


def test_adnex():
    found = govern.assess(shared("adnex_case_study.txt"), "pmalwo", "Outcome1", threshold=0.1)
    published = {
        "roc_auc": 0.911385,
        "average_precision": 0.895251,
        "brier": 0.132565,
        "observed_to_expected": 1.228075,
        "calibration_intercept": 0.809578,
        "calibration_slope": 0.933824,
        "ece": 0.091138,
        "tn": 296,
        "fp": 164,
        "fn": 20,
        "tp": 414,
        "net_benefit": 0.442704,
    }
    assert {name: found.get(name).value for name in published} == pytest.approx(published, abs=6e-7)
    assert found.get("log_loss").value * 894 == pytest.approx(370.012142, abs=1e-6)
    assert found.curve("decision").query("threshold == 0.1").net_benefit.item() == pytest.approx(0.442704, abs=1e-6)


@pytest.mark.parametrize(
    ("marker", "auc", "variance"), [("s100b", 0.7313686, 0.00266868), ("wfns", 0.8236789, 0.00146991)]
)
def test_asah(marker, auc, variance):
    found = govern.assess(shared("aSAH.csv"), marker, "outcome", positive="Poor", score_kind="rank")
    assert found.get("roc_auc").value == pytest.approx(auc, abs=1e-7)
    assert found.get("roc_auc_variance").value == pytest.approx(variance, abs=1e-8)


def test_asah_paired():
    rows = pd.read_csv(shared("aSAH.csv"))
    first, second, variance = paired_auc(rows.s100b, rows.wfns, (rows.outcome == "Poor").to_numpy(), np.ones(len(rows)))
    assert (second - first) / variance**0.5 == pytest.approx(2.2089836, abs=1e-7)


def test_hpc_cv():
    found = govern.assess(shared("hpc_cv.csv"), {name: name for name in ("VF", "F", "M", "L")}, "obs", by="Resample")
    assert [round(found.get(name).value, 3) for name in ("precision", "micro_precision")] == [0.631, 0.709]
    by_fold = [round(found.get("roc_auc", {"Resample": f"Fold{fold:02}"}).value, 3) for fold in range(1, 11)]
    assert by_fold == [0.813, 0.817, 0.869, 0.849, 0.811, 0.836, 0.825, 0.846, 0.828, 0.812]


@pytest.mark.parametrize(
    ("counts", "answers"),
    [
        ((35, 15, 10, 140), {"accuracy": 0.875, "precision": 0.700, "recall": 0.778, "f1": 0.737}),
        ((80, 20, 30, 870), {"accuracy": 0.950, "precision": 0.800, "recall": 0.727}),
        (
            (400, 100, 50, 9450),
            {"precision": 0.800, "recall": 0.889, "f1": 0.842, "accuracy": 0.985, "baseline_accuracy": 0.955},
        ),
    ],
)
def test_textbook_rates(counts, answers):
    found = from_counts(*counts)
    assert {name: round(found.get(name).value, 3) for name in answers} == answers


def test_textbook_cost():
    found = from_counts(95, 380, 5, 9520, costs={"action": 500, "false_negative": 50_000})
    assert found.get("total_cost").value == pytest.approx(487_500)
    assert found.curve("cost").cost.iloc[-1] * 10_000 == pytest.approx(5_000_000)


@pytest.mark.parametrize(("counts", "profit"), [((600, 106, 400, 8894), 98_820), ((900, 736, 100, 8264), 130_920)])
def test_textbook_profit(counts, profit):
    assert from_counts(*counts, profits={"true_positive": 200}, costs={"action": 30}).get(
        "total_profit"
    ).value == pytest.approx(profit)


@pytest.mark.parametrize(("waste", "miss", "threshold"), [(2, 8, 0.2), (5, 45, 0.1), (8, 120, 0.0625)])
def test_textbook_thresholds(waste, miss, threshold):
    found = from_counts(1, 1, 1, 1, threshold=None, costs={"false_positive": waste, "false_negative": miss})
    assert found.threshold == found.get("cost_threshold").value == pytest.approx(threshold)
