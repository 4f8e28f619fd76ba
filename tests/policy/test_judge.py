"""Verdicts from counts."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import binary

import govern
from govern.config.task import Task
from govern.data.windows import Window
from govern.metrics.evidence.group_stats import pool
from govern.metrics.registry import METRICS, Group
from govern.policy import wording
from govern.policy.evidence import Version, WindowEvidence
from govern.policy.judge import judge
from govern.policy.policy_tests import PolicyTest, _verdicts
from govern.policy.schema import Policy
from govern.policy.verdicts import window_status

TASK = Task(columns={"score": "score"}, window="week")
RECALL = {"metric": "recall", "at_least": "60%"}


def recall(caught, events=100, **more):
    return {"tp": caught, "fn": events - caught, "fp": events, "tn": 10 * events, **more}


def verdicts(rule, *windows, reference=None):
    case = PolicyTest(name="", windows=windows, reference=reference, expect="pass")
    return _verdicts(case, Policy(rules=[rule | {"name": "rule"}]), TASK)


def statuses(rule, *windows, **more):
    return [window_status(verdicts(rule, *windows[: at + 1], **more)) for at in range(len(windows))]


def regions(**counts):
    return {"groups": {"region": counts}}


@pytest.mark.parametrize(
    ("window", "status"),
    [
        (recall(70), "pass"),
        (recall(57), "watch"),
        (recall(45), "watch"),
        (recall(30), "breach"),
        (recall(0, 4), "unknown"),
        (recall(0, final=False), "unknown"),
        (recall(90, quarantined=True), "unknown"),
        (recall(90, unlabelled=5000), "unknown"),
    ],
)
def test_the_four_statuses(window, status):
    assert statuses(RECALL, window) == [status]


def test_slow_harm_builds_up_and_is_told_in_plain_words():
    rule, windows = RECALL | {"for_each": "region"}, [regions(north=recall(98, 190), south=recall(70))] * 4
    assert statuses(rule, *windows) == ["watch", "watch", "breach", "breach"]
    said = wording.sentence(Policy(rules=[rule | {"name": "rule"}]).rules[0], verdicts(rule, *windows)[0], "week")
    assert said == "Over the last 4 weeks with final outcomes, recall for region = north was 52% (48 to 55), below 60%."


def test_a_recovered_model_passes_at_once_and_old_harm_does_not_come_back():
    assert (
        statuses(RECALL, *[recall(20)] * 4, recall(65), recall(57), recall(58), recall(62))[3:]
        == ["breach"] + ["pass"] * 4
    )


def test_one_lucky_week_is_no_recovery():
    assert statuses(RECALL, *[recall(15, 30)] * 16, recall(19, 30))[-2:] == ["breach", "breach"]


def test_for_two_windows_needs_two_bad_windows():
    rule = RECALL | {"for": "2 windows"}
    assert statuses(rule, recall(5), recall(20)) == ["watch", "breach"]
    assert statuses(rule, recall(5), recall(62), recall(5)) == ["watch", "pass", "watch"]


def test_a_hard_limit_takes_the_point_estimate():
    assert statuses(RECALL | {"hard": True}, recall(60), recall(59), recall(61)) == ["pass", "breach", "pass"]


def test_a_minimum_of_evidence_is_met_by_pooling():
    assert statuses(RECALL | {"min_events": 150}, recall(5), recall(5)) == ["unknown", "breach"]


def test_a_trickle_does_not_pass_on_older_windows():
    assert statuses(RECALL, recall(70), recall(1, 1)) == ["pass", "unknown"]


def test_a_small_group_is_unknown_by_itself_but_a_vanished_breach_is_not_forgotten():
    rule = RECALL | {"for_each": "region"}
    assert statuses(rule, regions(north=recall(70), isle=recall(0, 2))) == ["pass"]
    assert statuses(rule, regions(north=recall(70), south=recall(5)), regions(north=recall(70))) == [
        "breach",
        "unknown",
    ]


def test_the_references_own_noise_counts():
    rule, window = {"metric": "recall", "max_drop": "5%"}, recall(6000, 10_000)
    assert statuses(rule, window, reference=recall(750, 1000)) == ["breach"]
    assert statuses(rule, window, reference=recall(15, 20)) == ["watch"]
    assert statuses({"metric": "recall", "max_drop": "25% of reference"}, window, reference=recall(750, 1000)) == [
        "pass"
    ]


@pytest.mark.parametrize("limit", [{"max_gap": "10%"}, {"min_ratio": 0.8}, {"max_gap": "10%", "against": "a"}])
def test_between_groups(limit):
    window = regions(a=recall(800, 1000), b=recall(780, 1000), c=recall(500, 1000), lucky=recall(12, 12))
    found = {each.subgroup[0][1]: each for each in verdicts({"metric": "recall", "for_each": "region"} | limit, window)}
    assert (found["b"].status, found["c"].status, found["c"].versus) == ("pass", "breach", (("region", "a"),))


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ({"metric": "rows", "at_least": 1000}, recall(70), recall(7, 10)),
        (
            {"metric": "failed_expectations", "at_most": 0},
            recall(70),
            recall(70, failed_expectations=1, quarantined=True),
        ),
        ({"metric": "outcome_coverage", "at_least": "90%"}, recall(70), recall(70, unlabelled=3000)),
        (
            {"metric": "flag_rate", "feature": "appeal", "at_most": "2%"},
            recall(70, flags={"appeal": 20}),
            recall(70, flags={"appeal": 90}),
        ),
        (
            {"metric": "psi", "feature": "age", "at_most": 0.1},
            recall(70, bins={"age": [5, 5]}),
            recall(70, bins={"age": [1, 9]}, final=False),
        ),
    ],
)
def test_rules_on_data(rule, good, bad):
    assert statuses(rule, good, bad, reference=recall(70, bins={"age": [5, 5]})) == ["pass", "breach"]


@given(st.integers(0, 2**32))
def test_pooled_histograms_give_the_figures_of_all_the_rows(seed):
    rows = binary(seed, 12_000).assign(at=np.repeat(["2025-01-06", "2025-01-13", "2025-01-20"], 4000))
    whole, parts = (
        govern.assess(rows, "p", "y", weight="w", **more) for more in ({}, {"time": "at", "window": "week"})
    )
    pooled = Group(pool([(at, view.evidence[()]) for at, view in enumerate(parts.views())]), whole.task)
    for name, slack in {
        "recall": 1e-12,
        "observed_to_expected": 1e-12,
        "roc_auc": 3e-4,
        "brier": 2e-4,
        "log_loss": 5e-4,
        "calibration_slope": 5e-3,
    }.items():
        assert METRICS[name].estimate(pooled).value == pytest.approx(whole.get(name).value, abs=slack)


def test_the_same_customers_each_week_are_no_new_evidence():
    rows = binary(1, 1500).assign(who=range(1500))
    weeks = rows.loc[rows.index.repeat(16)].assign(at=np.tile(np.datetime64("2025-01-06") + np.arange(16) * 7, 1500))
    limit = govern.assess(rows, "p", "y").get("recall").value + 0.03
    policy = Policy(rules=[{"name": "rule", "metric": "recall", "at_least": limit}])
    found = []
    for entity in (None, "who"):
        views = govern.assess(weeks, "p", "y", time="at", window="week", entity=entity).views()
        seen = [
            WindowEvidence(Window.starting(datetime.fromisoformat(view.name[-10:]), "week"), view.evidence)
            for view in views
        ]
        found.append(judge(policy, Version(TASK), seen)[0].status)
    assert found == ["breach", "watch"]


def test_before_outcomes_an_estimate_can_raise_watch_and_no_more():
    from samples import REFERENCE, draw

    found = govern.assess(draw(1, odds=4).assign(y=None), "p", "y", reference=REFERENCE)
    figures = {(each.metric, each.subgroup, each.feature): each for each in found.measurements}
    seen = WindowEvidence(
        Window.starting(datetime(2025, 1, 6), "week"), found.views()[0].evidence, figures, final=False
    )
    policy = Policy(rules=[{"name": "rule", "metric": "observed_to_expected", "at_most": 1.25}])
    assert [judge(policy, Version(TASK), [each])[0].status for each in (seen, replace(seen, figures={}))] == [
        "watch",
        "unknown",
    ]


def test_one_poor_group_among_twelve_is_on_watch():
    window = regions(poor=recall(3, 12), **{f"r{at}": recall(70) for at in range(11)})
    assert statuses(RECALL | {"for_each": "region"}, window) == ["watch"]


def test_a_group_under_the_minimum_is_on_watch_when_its_whole_interval_is_beyond_the_limit():
    rule = RECALL | {"for_each": "region"}
    assert statuses(rule, regions(north=recall(70), isle=recall(0, 9))) == ["watch"]
    assert statuses(rule, regions(isle=recall(0, 9))) == ["unknown"]


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), min_size=1, max_size=20))
def test_a_pass_never_quotes_a_figure_beyond_its_limit(weeks):
    [verdict] = verdicts(RECALL, *(recall(caught, caught + missed) for caught, missed in weeks))
    assert verdict.status != "pass" or verdict.value >= 0.6 - 1e-9


@pytest.mark.parametrize(("caught", "status"), [(1, "pass"), (0, "breach")])
def test_small_groups_are_pooled_as_far_back_as_it_takes(caught, status):
    quiet, eventful = {"tn": 2}, {"tp": caught, "fn": 1 - caught, "tn": 1}
    windows = [regions(north=each, south=each) for each in (quiet, eventful)] * 40
    judged = verdicts(RECALL | {"for_each": "region"}, *windows)
    assert {(each.status, each.windows > 16) for each in judged} == {(status, True)}


def test_old_windows_do_not_speak_for_a_large_group_that_has_stopped_having_events():
    assert window_status(verdicts(RECALL, recall(70), *[{"tn": 1000}] * 17)) == "unknown"


def test_a_feed_of_events_that_stops_does_not_pass_on_older_windows():
    assert statuses(RECALL, recall(70), recall(70), *[{"fp": 170, "tn": 1030}] * 5) == ["pass"] * 2 + ["unknown"] * 5
    never_flagged = {"fn": 100, "tn": 1100}
    assert statuses({"metric": "precision", "at_least": "30%"}, recall(70), never_flagged) == ["pass", "unknown"]


def test_a_column_that_goes_blank_does_not_pass_as_one_group():
    rule, blank = RECALL | {"for_each": "region"}, regions(**{"(missing)": recall(140, 200)})
    assert statuses(rule, regions(north=recall(70), south=recall(70)), blank) == ["pass", "unknown"]


def test_a_group_that_vanishes_is_counted_as_not_judged():
    judged = verdicts(
        RECALL | {"for_each": "region"}, regions(north=recall(70), south=recall(70)), regions(north=recall(70))
    )
    assert [(each.subgroup[0][1], each.status) for each in judged] == [("north", "pass"), ("south", "unknown")]
