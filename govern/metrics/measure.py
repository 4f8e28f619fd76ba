"""Measure one window: every registered metric, overall and for each subgroup."""

from dataclasses import replace
from functools import partial

from govern.config.task import Task
from govern.data.rows import Rows
from govern.data.subgroups import GroupKey
from govern.metrics.grouping import tallies
from govern.metrics.profile import Profile, bin_weights, feature_codes
from govern.metrics.registry import METRICS, Group, Measurement, record
from govern.metrics.tally import Evidence


def measure_group(group: Group, key: GroupKey, window: str | None, referenced: bool) -> list[Measurement]:
    return [
        record(metric.name, key, about, window, partial(metric.estimate, group, about), group.sample.known.n)
        for metric in METRICS.values()
        if metric.compute and not metric.lacks(group.task) and (referenced or "reference" not in metric.needs)
        for about in metric.about(group)
    ]


def measure(
    rows: Rows, task: Task, threshold: float | None, reference: Profile | None = None, window: str | None = None
) -> tuple[list[Measurement], Evidence]:
    """The figures, and the evidence from which they can be pooled with other windows'."""
    binnings = reference.binnings if reference else {}
    codes = feature_codes(rows, task, binnings)
    found, evidence = [], {}
    for key, tally in tallies(rows, task, threshold, binnings):
        if not key:
            tally = replace(tally, bins=tally.bins | bin_weights(rows, codes, binnings))
        group = Group(tally, task, threshold, reference.evidence.get(key) if reference else None)
        found += measure_group(group, key, window, reference is not None)
        evidence[key] = tally.condensed()
    return found, evidence
