"""Drift, estimates without outcomes, and the search for segments."""

import numpy as np
import pandas as pd
import pytest
from evidently.legacy.calculations.stattests import ks_stat_test, psi_stat_test
from evidently.legacy.core import ColumnType
from samples import FEATURES, REFERENCE, draw
from scipy.special import softmax

import govern
from govern.metrics.stats.posterior import em_prevalence


def assessed(rows, **more):
    return govern.assess(rows, "p", "y", **{"threshold": 0.3, "reference": REFERENCE, "features": FEATURES} | more)


def test_psi_is_evidentlys_on_frozen_deciles_with_a_bin_for_nulls():
    rows = draw(1, 3000, move_a=0.4).assign(a=lambda rows: rows.a.mask(rows.index < 300))
    edges = [-np.inf, *REFERENCE.a.quantile(np.arange(1, 10) / 10, interpolation="lower"), np.inf]
    codes = [pd.cut(frame.a, edges, labels=False).fillna(-1) for frame in (REFERENCE, rows)]
    found = assessed(rows)
    assert found.get("psi", feature="a").value == pytest.approx(
        psi_stat_test(*codes, ColumnType.Categorical, None).drift_score, abs=1e-9
    )
    assert found.get("null_share", feature="a").value == pytest.approx(0.1)


def test_small_windows_without_drift_do_not_show_it():
    rows = draw(2, 3000).assign(at=pd.date_range("2025-01-01", periods=60).repeat(50))
    drift = assessed(rows, time="at", window="day").to_frame().query("metric == 'psi'")
    assert (drift.value > 0.1).mean() > 0.4 and (drift.low > 0.1).mean() < 0.01


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([1] * 95 + [0] * 5, [1] * 50 + [0] * 50),
        ([3] * 100, [2] * 100),
        ([None] * 100, [1.0] * 100),
        (["u"] * 100, [None] * 100),
    ],
)
def test_constant_lopsided_and_null_features_can_drift(before, after):
    found = assessed(draw(3, 100).assign(b=after), reference=draw(4, 100).assign(b=before))
    assert found.get("psi", feature="b").low > 0.1


def test_unseen_categories_and_a_named_test():
    rows = draw(5, 2000).assign(g=lambda rows: rows.g.mask(rows.index < 100, "new"))
    found = assessed(rows, drift_tests=["ks", "chisquare"])
    assert found.get("unseen_share", feature="g").value == pytest.approx(0.05)
    assert (
        found.get("drift_test", feature="b (ks)").value
        == ks_stat_test(REFERENCE.b, rows.b, ColumnType.Numerical, None).drift_score
    )
    with pytest.raises(govern.InputError, match="Did you mean 'wasserstein'"):
        assessed(rows, drift_tests="waserstein")


def test_features_are_ranked_by_the_shift_they_explain_and_not_by_their_own():
    rows = draw(6, move_a=0.3).assign(noise=lambda rows: rows.noise + 2)
    parts = assessed(rows).to_frame().query("metric == 'score_shift_explained'")
    assert parts.feature.iloc[0] == "a"
    assert parts.value.sum() == pytest.approx(rows.p.mean() - REFERENCE.p.mean(), rel=0.15)


def test_the_prevalence_is_the_fixed_point_of_em():
    chance, prior = softmax(np.random.default_rng(0).normal(size=(500, 3)) * 2, axis=1), np.array([0.4, 0.35, 0.25])
    shares = prior
    for _ in range(3000):
        moved = chance * shares / prior
        shares = (moved / moved.sum(axis=1, keepdims=True)).mean(axis=0)
    assert em_prevalence(chance, np.ones(500), prior)[0] == pytest.approx(shares, abs=1e-6)


@pytest.mark.parametrize(("shift", "assumption"), [({"odds": 3}, "prior shift"), ({"move_a": 0.7}, "covariate shift")])
def test_estimates_follow_the_assumption_that_fits(shift, assumption):
    rows = draw(7, **shift)
    real, blind = assessed(rows), assessed(rows.assign(y=None))
    for name in ("precision", "recall", "accuracy", "roc_auc"):
        estimate = blind.get(f"estimated_{name}")
        assert estimate.value == pytest.approx(real.get(name).value, abs=0.02)
        assert assumption in estimate.note
    prevalence = blind.get("estimated_prevalence")
    if assumption == "prior shift":
        assert prevalence.low < rows.y.mean() < prevalence.high
        assert blind.get("estimated_precision_covariate_shift").value < real.get("precision").value - 0.1
    else:
        assert prevalence.value is None and "do not look as in the reference" in prevalence.reason


def test_multiclass_prevalence_without_outcomes():
    def rows(seed, shares):
        rng = np.random.default_rng(seed)
        label = rng.choice(3, 10_000, p=shares)
        scores = softmax(1.5 * (rng.normal(size=(10_000, 3)) + 1.5 * np.eye(3)[label]), axis=1)
        return pd.DataFrame(scores, columns=list("abc")).assign(y=np.array(list("abc"))[label])

    found = govern.assess(rows(1, [0.7, 0.2, 0.1]), {name: name for name in "abc"}, "y", reference=rows(0, [1 / 3] * 3))
    assert [found.get("estimated_prevalence", feature=name).value for name in "abc"] == pytest.approx(
        [0.7, 0.2, 0.1], abs=0.02
    )
    assert found.get("estimated_precision").value == pytest.approx(found.get("precision").value, abs=0.02)


def test_the_search_finds_a_harmed_segment_that_nobody_named():
    rows = draw(8)
    rows["y"] = rows.y.mask((rows.g == "v") & (rows.noise > 0.85), 1 - rows.y)
    [segment] = assessed(rows).to_frame().query("metric == 'segment_brier_rise'").itertuples()
    assert "g = v" in segment.feature and "noise > 0.8" in segment.feature and segment.low > 0.3


def test_the_search_finds_nothing_where_nothing_is():
    rows = draw(9, 60_000).assign(at=pd.date_range("2025-01-01", periods=30).repeat(2000))
    assert (
        assessed(rows, time="at", window="day").to_frame().query("metric == 'segment_brier_rise'").window.nunique() <= 1
    )
