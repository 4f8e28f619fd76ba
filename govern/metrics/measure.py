"""Measure one window: every registered metric, overall and for each subgroup."""

from dataclasses import replace
from functools import partial

import numpy as np

from govern.config.task import Task
from govern.data.rows import UNLABELLED, Rows
from govern.data.subgroups import GroupKey
from govern.metrics.definitions import estimates, fairness, segments, shift
from govern.metrics.evidence.group_stats import Evidence, GroupStats
from govern.metrics.evidence.grouping import tallies
from govern.metrics.evidence.profile import Profile, bin_weights, feature_codes, score_codes
from govern.metrics.registry import METRICS, Group, Measurement, record
from govern.metrics.stats.posterior import chances

EDITION = 2
"""Raise this when a fix changes a figure, or how rows are read. Windows whose rows are still in the source are then
measured again, and get a revision if a figure differs."""


def measure_group(group: Group, key: GroupKey, window: str | None, referenced: bool) -> list[Measurement]:
    return [
        record(metric.name, key, about, window, partial(metric.estimate, group, about), group.sample.known.n)
        for metric in METRICS.values()
        if metric.compute and not metric.lacks(group.task) and (referenced or "reference" not in metric.needs)
        for about in metric.about(group)
    ]


def _class_outlook(
    rows: Rows, task: Task, reference: Profile, bins: dict[str, np.ndarray]
) -> tuple[estimates.Outlook, dict[str, np.ndarray]]:
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    effective = weight.sum() ** 2 / (weight @ weight) / (1 if rows.repeats is None else rows.repeats[:, 0].mean())
    chance, bins = (
        chances(reference.calibrations, rows.scores),
        bins | bin_weights(rows, score_codes(rows, task, reference.binnings), reference.binnings),
    )
    outlook = estimates.outlook(reference, chance, weight, effective, bins)
    return outlook, estimates.row_chances(outlook, chance)


def _binary_outlook(tally: GroupStats, reference: Profile) -> estimates.Outlook:
    """One score says all there is to say about a row, so its histogram will do."""
    rows = tally.samples[0].condensed
    return estimates.outlook(
        reference, chances(reference.calibrations, rows.score[:, None]), rows.weight, rows.effective, tally.bins
    )


def measure(
    rows: Rows, task: Task, threshold: float | None, reference: Profile | None = None, window: str | None = None
) -> tuple[list[Measurement], Evidence]:
    """The figures, and the evidence from which they can be pooled with other windows'."""
    binnings = reference.binnings if reference else {}
    codes = feature_codes(rows, task, binnings)
    bins, figures, evidence = bin_weights(rows, codes, binnings), [], {}
    outlook, carried = (
        _class_outlook(rows, task, reference, bins)
        if task.classes and reference and reference.calibrations
        else (None, {})
    )
    for key, tally in tallies(rows, task, threshold, binnings, carried):
        tally = tally if key else replace(tally, bins=tally.bins | bins)
        group = Group(tally, task, threshold, reference.evidence.get(key) if reference else None)
        figures += measure_group(group, key, window, reference is not None)
        if reference and not key:
            outlook = outlook or (_binary_outlook(tally, reference) if reference.calibrations else None)
            figures += shift.explained(group, reference.effects, window)
            figures += shift.drift_tests(rows, task, reference.values, window)
            if not outlook:
                figures += estimates.unavailable(group, window, "the reference lacks outcomes of some class")
            if reference.losses and (known := group.sample.known.effective):
                figures += segments.search(segments.losses(rows, known), codes, binnings, reference.losses, window)
        if outlook and group.sample.total:
            figures += estimates.estimates(group, key, window, outlook)
        evidence[key] = tally.condensed(without=carried)
    return [*figures, *fairness.compare_groups(evidence, task, threshold, figures, window)], evidence


def measure_without_outcomes(
    rows: Rows, task: Task, threshold: float | None, reference: Profile | None, window: str | None, why: str
) -> tuple[list[Measurement], Evidence]:
    """For a window whose outcomes would mislead. Each figure that rests on them gives `why` in place of a value."""
    figures, evidence = measure(
        rows.with_roles(label=np.full(len(rows), UNLABELLED, np.int8)), task, threshold, reference, window
    )
    for at, figure in enumerate(figures):
        if "outcomes" in METRICS[figure.metric].needs or figure.metric == "outcome_coverage":
            figures[at] = replace(figure, value=None, low=None, high=None, reason=why)
    return figures, evidence
