"""Every metric against an independent source, and on degenerate rows."""

import json

import fairlearn.metrics as fair
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from samples import CLASSES, binary, multiclass
from scipy import stats
from scipy.special import logit
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.isotonic import IsotonicRegression

import govern
from govern.metrics.registry import METRICS

SEEDS = st.integers(0, 2**32)


def agree(found, expected, subgroup=None, feature=None):
    assert {name: found.get(name, subgroup, feature).value for name in expected} == pytest.approx(expected, abs=1e-9)


@given(SEEDS, st.sampled_from([None, 1, 2]), st.booleans(), st.sampled_from([400, 400, 20_000]))
def test_binary_metrics_agree_with_scikit_learn(seed, digits, weighted, size):
    frame = binary(seed, size, digits)
    frame["known"] = frame.y.mask(frame.index % 10 == 0)
    found = govern.assess(frame, "p", "known", threshold=0.3, by="g", weight="w" if weighted else None)
    for subgroup, rows in ((None, frame.dropna()), ({"g": "b"}, frame.dropna().query("g == 'b'"))):
        y, p, flag, w = rows.y, rows.p, rows.p >= 0.3, {"sample_weight": rows.w if weighted else None}
        fpr, tpr, _ = metrics.roc_curve(y, p, **w)
        refitted = metrics.brier_score_loss(y, IsotonicRegression().fit(p, y, **w).predict(p), **w)
        base = metrics.brier_score_loss(y, np.full(len(y), np.average(y, weights=w["sample_weight"])), **w)
        brier = metrics.brier_score_loss(y, p, **w)
        expected = dict(zip(("tn", "fp", "fn", "tp"), metrics.confusion_matrix(y, flag, **w).ravel(), strict=True)) | {
            "accuracy": metrics.accuracy_score(y, flag, **w),
            "precision": metrics.precision_score(y, flag, **w),
            "recall": metrics.recall_score(y, flag, **w),
            "specificity": metrics.recall_score(y, flag, pos_label=0, **w),
            "npv": metrics.precision_score(y, flag, pos_label=0, **w),
            "false_positive_rate": fair.false_positive_rate(y, flag * 1, **w),
            "false_negative_rate": fair.false_negative_rate(y, flag * 1, **w),
            "f1": metrics.f1_score(y, flag, **w),
            "f_beta": metrics.fbeta_score(y, flag, beta=2, **w),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, flag, **w),
            "mcc": metrics.matthews_corrcoef(y, flag, **w),
            "roc_auc": metrics.roc_auc_score(y, p, **w),
            "gini": 2 * metrics.roc_auc_score(y, p, **w) - 1,
            "ks": np.abs(tpr - fpr).max(),
            "average_precision": metrics.average_precision_score(y, p, **w),
            "brier": brier,
            "log_loss": metrics.log_loss(y, p, **w),
            "brier_miscalibration": brier - refitted,
            "brier_discrimination": base - refitted,
            "brier_uncertainty": base,
            "brier_skill": 1 - brier / base,
        }
        agree(found, expected, subgroup)


@given(SEEDS, st.sampled_from([None, 1]), st.sampled_from([301, 400, 12_345]))
def test_calibration_agrees_with_statsmodels_and_scipy(seed, digits, size):
    rows = binary(seed, size, digits)
    y, p, odds, family = rows.y, rows.p, logit(rows.p), sm.families.Binomial()
    observed, predicted = calibration_curve(y, p, n_bins=10, strategy="quantile")
    z = ((y - p) * (1 - 2 * p)).sum() / np.sqrt(((1 - 2 * p) ** 2 * p * (1 - p)).sum())
    found = govern.assess(rows, "p", "y")
    expected = {
        "calibration_slope": sm.GLM(y, sm.add_constant(odds), family).fit(tol=1e-13).params.iloc[1],
        "calibration_intercept": sm.GLM(y, np.ones(size), family, offset=odds).fit(tol=1e-13).params.iloc[0],
        "ece": np.abs(observed - predicted).mean(),
        "spiegelhalter_z": z,
        "spiegelhalter_p": 2 * stats.norm.sf(abs(z)),
        "jeffreys_p": stats.beta.cdf(p.mean(), y.sum() + 0.5, size - y.sum() + 0.5),
    }
    agree(found, expected)
    agree(found, {"reliability_observed": observed[1], "reliability_predicted": predicted[1]}, feature="bin 2")
    exact = stats.binomtest(int(y.sum()), size).proportion_ci()
    assert (found.get("prevalence").low, found.get("prevalence").high) == pytest.approx(exact, abs=1e-9)


@given(SEEDS, st.booleans())
def test_gaps_agree_with_fairlearn(seed, weighted):
    rows = binary(seed, 1500)
    found = govern.assess(rows, "p", "y", threshold=0.3, by="g", weight="w" if weighted else None)
    arguments, options = (
        (rows.y, (rows.p >= 0.3) * 1),
        {"sensitive_features": rows.g, "sample_weight": rows.w if weighted else None},
    )
    for name, worst, theirs in (
        ("selection_rate_gap", max, fair.demographic_parity_difference),
        ("selection_rate_ratio", min, fair.demographic_parity_ratio),
        ("recall_gap", max, fair.true_positive_rate_difference),
        ("false_positive_rate_ratio", min, fair.false_positive_rate_ratio),
        ("equalised_odds_gap", max, fair.equalized_odds_difference),
    ):
        assert worst(found.get(name, {"g": group}).value for group in "abc") == pytest.approx(
            theirs(*arguments, **options), abs=1e-9
        )


def test_gaps_against_a_named_group():
    found = govern.assess(binary(1), "p", "y", by="g", compare_to={"g": "b"})
    assert found.get("precision_gap", {"g": "a"}).value == pytest.approx(
        found.get("precision", {"g": "b"}).value - found.get("precision", {"g": "a"}).value
    )
    assert found.get("precision_gap", {"g": "b"}).value == 0


@given(SEEDS, st.booleans())
def test_multiclass_agrees_with_scikit_learn(seed, weighted):
    rows = multiclass(seed)
    found = govern.assess(rows, CLASSES, "y", weight="w" if weighted else None)
    y, scores, w = rows.y, rows[list(CLASSES.values())].to_numpy(), {"sample_weight": rows.w if weighted else None}
    chosen = np.array(list(CLASSES))[scores.argmax(axis=1)]
    expected = {
        "accuracy": metrics.accuracy_score(y, chosen, **w),
        "precision": metrics.precision_score(y, chosen, average="macro", **w),
        "f1": metrics.f1_score(y, chosen, average="macro", **w),
        "micro_recall": metrics.recall_score(y, chosen, average="micro", **w),
        "mcc": metrics.matthews_corrcoef(y, chosen, **w),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, chosen, **w),
        "macro_roc_auc": metrics.roc_auc_score(y, scores, multi_class="ovr", **w),
        "log_loss": metrics.log_loss(y, scores, **w),
        "brier": metrics.brier_score_loss(y, scores, **w),
    }
    agree(found, expected | ({} if weighted else {"roc_auc": metrics.roc_auc_score(y, scores, multi_class="ovo")}))
    agree(found, {"recall": metrics.recall_score(y == "c", chosen == "c", **w)}, feature="c")
    agree(found, {"confusion": metrics.confusion_matrix(y, chosen, **w)[2, 0]}, feature="c predicted as a")


def test_a_cost_matrix_chooses_and_prices_decisions():
    rows, price = multiclass(3), np.array([[0, 1, 1], [2, 0, 1], [9, 4, 0]])
    matrix = {
        actual: dict(zip(CLASSES, line.tolist(), strict=True)) for actual, line in zip(CLASSES, price, strict=True)
    }
    chosen = (rows[list(CLASSES.values())].to_numpy() @ price).argmin(axis=1)
    agree(
        govern.assess(rows, CLASSES, "y", costs={"matrix": matrix}),
        {"expected_cost": price[pd.Categorical(rows.y).codes, chosen].mean()},
    )


@pytest.mark.parametrize("size", [500, 20_000])
def test_money_with_amounts_by_row_a_success_rate_and_review(size):
    rows = binary(4, size)
    costs = {"action": 8, "success_rate": "40%", "false_negative": {"column": "amount", "times": 0.5}, "review": 3}
    found = govern.assess(rows, "p", "y", threshold=0.3, costs=costs, review_band=[0.2, 0.4], capacity="10%")

    def cost(event, flag):
        return 8 * flag + event * 0.5 * rows.amount * (1 - 0.4 * flag)

    flag, band, top = rows.p >= 0.3, rows.p.between(0.2, 0.4, "left"), rows.nlargest(size // 10, "p")
    expected = {
        "expected_cost": cost(rows.y, flag).mean(),
        "predicted_cost": cost(rows.p, flag).mean(),
        "cost_overrun": (cost(rows.y, flag) - cost(rows.p, flag)).mean(),
        "cost_with_review": np.where(band, cost(rows.y, rows.y) + 3, cost(rows.y, flag)).mean(),
        "review_rate": band.mean(),
        "capacity_threshold": top.p.min(),
        "precision_at_capacity": top.y.mean(),
        "recall_at_capacity": top.y.sum() / rows.y.sum(),
        "lift": top.y.mean() / rows.y.mean(),
    }
    agree(found, expected)
    best = cost(rows.y, rows.p >= found.get("best_threshold").value).mean()
    assert best <= min(cost(rows.y, rows.p >= threshold).mean() for threshold in rows.p[:300]) + 1e-12


def test_a_logged_decision_is_used_and_its_overrides_counted():
    rows = binary(5)
    rows["did"] = np.where((rows.p >= 0.3) ^ (rows.index < 40), "Decline", "approve")
    found = govern.assess(rows, "p", "y", threshold=0.3, decision="did", flagged="decline")
    agree(found, {"override_rate": 0.1, "recall": metrics.recall_score(rows.y, rows.did == "Decline")})


def test_curves_agree_with_scikit_learn():
    rows = binary(6, digits=2)
    found, (fpr, tpr, _) = govern.assess(rows, "p", "y"), metrics.roc_curve(rows.y, rows.p, drop_intermediate=False)
    assert np.allclose(found.curve("roc")[["false_positive_rate", "recall"]], np.c_[fpr, tpr])
    assert np.allclose(
        found.curve("precision_recall").precision, metrics.precision_recall_curve(rows.y, rows.p)[0][-2::-1]
    )


def test_copies_of_an_entity_narrow_no_interval():
    rows = binary(7).assign(who=range(400))
    once, often = (govern.assess(pd.concat([rows] * times), "p", "y", entity="who") for times in (1, 5))
    for name in ("recall", "roc_auc", "observed_to_expected", "brier", "calibration_slope"):
        assert (often.get(name).low, often.get(name).high) == pytest.approx(
            (once.get(name).low, once.get(name).high), abs=2e-3
        )


def test_bands_intersections_and_a_missing_value_are_groups():
    rows = binary(8).assign(g=lambda rows: rows.g.mask(rows.index < 30))
    found = govern.assess(rows, "p", "y", by=["g", ["g", {"x": [0, 1]}]])
    assert found.get("rows", {"g": "(missing)"}).value == 30
    assert found.get("rows", {"g": "a", "x": "0 to under 1"}).value == len(rows.query("g == 'a' and 0 <= x < 1"))


@pytest.mark.parametrize(
    ("event", "other", "positive"),
    [("bad", "good", "bad"), (True, False, None), (1.0, 0.0, None), (0, 1, 0), (2, 7, "2"), ("Yes ", "NO", "yes")],
)
def test_labels_of_any_kind(event, other, positive):
    rows = binary(9)
    found = govern.assess(rows.assign(y=np.where(rows.y, event, other)), "p", "y", positive=positive)
    agree(found, {"roc_auc": metrics.roc_auc_score(rows.y, rows.p)})


EVERYTHING = {
    "by": "g",
    "costs": {"false_positive": 1, "false_negative": 5},
    "capacity": 0.2,
    "review_band": [0.1, 0.3],
    "threshold": 0.5,
}


def sound(found):
    json.dumps(found.to_dict(), allow_nan=False)
    for each in found.measurements:
        assert (each.value is None) == bool(each.reason), each
        assert each.low is None or each.low <= each.value <= (each.value if each.high is None else each.high), each
    return found


@given(
    st.lists(
        st.tuples(
            st.sampled_from([0.0, 1.0, 0.5, 1e-300, 0.3]),
            st.sampled_from([0, 1, None]),
            st.sampled_from([None, 1.0, np.inf]),
        ),
        min_size=1,
        max_size=25,
    ),
    st.booleans(),
    st.booleans(),
)
def test_degenerate_rows_give_nulls_with_reasons_and_never_crash(rows, own_reference, weighted):
    frame = pd.DataFrame(rows, columns=["p", "y", "x"]).assign(
        g=lambda rows: rows.x, w=lambda rows: (rows.index + 1) % 3
    )
    sound(
        govern.assess(
            frame,
            "p",
            "y",
            reference=frame if own_reference else binary(0).assign(g=1.0),
            features=["x"],
            weight="w" if weighted else None,
            **EVERYTHING,
        )
    )


@given(
    st.lists(
        st.tuples(st.sampled_from([(1.0, 0, 0), (0, 1.0, 0), (0.4, 0.3, 0.3)]), st.sampled_from(["a", "b", "c", None])),
        min_size=1,
        max_size=12,
    ),
    st.booleans(),
)
def test_degenerate_multiclass_rows(rows, own_reference):
    frame = pd.DataFrame([(*scores, y, "u") for scores, y in rows], columns=[*CLASSES.values(), "y", "g"])
    sound(govern.assess(frame, CLASSES, "y", by="g", reference=frame if own_reference else multiclass(0), features=[]))


@pytest.mark.parametrize(
    ("edit", "metric", "reason"),
    [
        ({"y": 0}, "recall", "no events"),
        ({"y": 1}, "roc_auc", "no non-events"),
        ({"p": 0.2}, "precision", "no row was flagged"),
        ({"p": 0.2}, "calibration_slope", "all scores are tied"),
        ({"y": None}, "brier", "no outcomes"),
    ],
)
def test_the_reason_names_the_cause(edit, metric, reason):
    assert govern.assess(binary(0).assign(**edit), "p", "y").get(metric).reason == reason


def test_scores_outside_0_and_1_are_refused_with_their_line(tmp_path):
    (tmp_path / "log.csv").write_text("p,y\n0.2,0\n7,1\n")
    with pytest.raises(govern.InputError, match=r"log.csv:3: scores in range: 1 of 2 rows have 'p' outside 0 to 1"):
        govern.assess(tmp_path / "log.csv", "p", "y")


def test_every_registered_metric_is_measured_and_described():
    rows = binary(0, 9000).assign(did=lambda rows: rows.p > 0.4, sad=lambda rows: rows.x > 2)
    worse = rows.assign(y=rows.y.mask(rows.x > 1, 1 - rows.y).mask(rows.index < 9))
    runs = (
        govern.assess(
            worse, "p", "y", reference=rows, features=["x"], decision="did", flags="sad", drift_tests="ks", **EVERYTHING
        ),
        govern.assess(multiclass(0), CLASSES, "y", reference=multiclass(1), by="g"),
    )
    measured = [each for found in runs for each in sound(found).measurements if each.value is not None]
    assert {each.metric for each in measured} == set(METRICS) - {"staleness", "failed_expectations"}
    assert {each.metric for each in measured if each.low is not None} == {
        each.metric for each in measured if METRICS[each.metric].interval
    }
    assert all(metric.title and metric.definition for metric in METRICS.values())
