"""How well the score orders rows, whatever the threshold."""

import math
from dataclasses import replace
from itertools import permutations

import numpy as np

from govern.metrics.definitions.decisions import EXACT, NO_EVENTS, NO_OTHERS
from govern.metrics.evidence.sample import Sample, Undefined, once
from govern.metrics.registry import Group, class_metric, macro, metric
from govern.metrics.stats.intervals import TAIL, Estimate, bounded, clopper_pearson, fewer_class, share_of

DELONG = "DeLong variance, as a Clopper-Pearson interval"


def both_classes(sample: Sample) -> None:
    if sample.events.total <= 0 or sample.others.total <= 0:
        raise Undefined(NO_EVENTS if sample.events.total <= 0 else NO_OTHERS)


def placements(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """For each step: the share of non-events that an event there outranks, and of events that outrank a non-event."""
    both_classes(sample)
    steps = sample.steps
    return (
        (np.cumsum(steps.others) - steps.others / 2) / sample.others.total,
        1 - (np.cumsum(steps.events) - steps.events / 2) / sample.events.total,
    )


@once
def delong(sample: Sample) -> tuple[float, float]:
    """AUC and its variance (DeLong, DeLong and Clarke-Pearson, 1988). The variance is NaN with a lone event."""
    steps, (of_events, of_others) = sample.steps, placements(sample)
    auc = min(max(float(steps.events @ of_events) / sample.events.total, 0.0), 1.0)
    sides = ((sample.events, steps.events2, of_events), (sample.others, steps.others2, of_others))
    return auc, sum(
        float(squares @ (place - auc) ** 2) / side.total**2 * (side.n / (side.n - 1) if side.n > 1 else math.nan)
        for side, squares, place in sides
    )


def _auc(sample: Sample) -> Estimate:
    auc, variance = delong(sample)
    fewer = fewer_class(sample)
    # A sample that happens to lack its rare badly ranked events also understates the variance, so trust it only so far.
    trials = min(
        auc * (1 - auc) / variance if variance > 0 else math.inf,
        fewer * (1 + math.log10(max(fewer, 1))) if auc * (1 - auc) * fewer < 5 else math.inf,
    )
    return bounded(auc, trials if math.isfinite(trials) else fewer, sample.known.n, fewer - 1).needing_events(sample)


def hand_till(group: Group) -> Estimate:
    pairs = []
    for first, second in permutations(range(len(group.task.classes)), 2):
        sample = group.tally.samples[first]
        if sample.events.total <= 0:
            raise Undefined(f"class {group.task.classes[first]} has no rows")
        pairs.append(sample.where(sample.event | (sample.label == second)))
    return macro([_auc(pair) for pair in pairs], group)


@class_metric("ROC-AUC", DELONG, overall=hand_till, better="higher")
def roc_auc(sample: Sample, group: Group) -> Estimate:
    """The chance that an event outranks a non-event, ties counting half. Over all classes: Hand and Till's mean of
    pairs."""
    return _auc(sample)


@metric("macro-averaged ROC-AUC", DELONG, "outcomes multiclass", better="higher")
def macro_roc_auc(group: Group) -> Estimate:
    """The mean AUC of each class against the rest."""
    return macro([_auc(sample) for sample in group.tally.samples], group)


@class_metric("the variance of ROC-AUC", None, overall=None)
def roc_auc_variance(sample: Sample, group: Group) -> Estimate:
    """DeLong's estimate."""
    if math.isnan(variance := delong(sample)[1]):
        raise Undefined("fewer than two events or non-events")
    return Estimate(variance, sample.known.n)


@class_metric(
    "the Gini coefficient", DELONG, overall=lambda group: hand_till(group).map(lambda auc: 2 * auc - 1), better="higher"
)
def gini(sample: Sample, group: Group) -> Estimate:
    """2 AUC - 1"""
    return _auc(sample).map(lambda auc: 2 * auc - 1)


@class_metric("the KS statistic", "Kolmogorov's bound", better="higher")
def ks(sample: Sample, group: Group) -> Estimate:
    """The largest distance between the score distributions of events and non-events."""
    both_classes(sample)
    steps, events, others = sample.steps, sample.events, sample.others
    value = float(np.abs(np.cumsum(steps.others / others.total - steps.events / events.total)).max())
    scale = 1 / events.effective + 1 / others.effective

    def bounds(tail: float) -> tuple[float, float]:
        margin = math.sqrt(-math.log(tail) / 2 * scale)
        return value - margin, value + margin

    return Estimate(value, sample.known.n, bounds).within(0, 1)


@class_metric("average precision", "Clopper-Pearson on the number of events", better="higher")
def average_precision(sample: Sample, group: Group) -> Estimate:
    """The mean, over events, of the precision at that event's score."""
    if sample.events.total <= 0:
        raise Undefined(NO_EVENTS)
    events, others = sample.steps.events[::-1], sample.steps.others[::-1]
    caught, wrong = np.cumsum(events)[1::2], np.cumsum(others)[1::2]
    value = min(float(events[1::2] @ (caught / np.maximum(caught + wrong, 1e-300))) / sample.events.total, 1.0)
    fewer = fewer_class(sample)
    # The non-events among the top scores are noisy too, which costs about as much as a quarter of the events.
    return bounded(value, 0.75 * fewer, sample.known.n, fewer - 1).needing_events(sample)


def _cut(sample: Sample, share: float) -> tuple[int, int]:
    """The positions of the rows tied at the score below which `share` of the weight lies."""
    wanted = share * sample.total
    at = (
        int(wanted + 1e-9)
        if sample.mass is None
        else int(np.searchsorted(np.cumsum(sample.weight), wanted * (1 + 1e-12), "right"))
    )
    score = sample.score[min(at, len(sample) - 1)]
    return int(np.searchsorted(sample.score, score, "left")), int(np.searchsorted(sample.score, score, "right"))


def quantile(sample: Sample, share: float) -> float:
    return float(sample.score[_cut(sample, share)[0]])


def _top(sample: Sample, share: float) -> tuple[Sample, np.ndarray]:
    """The highest-scored `share` of the weight, and how much of each row is in it: tied rows share the last places."""
    first, last = _cut(sample, 1 - share)
    top = sample.take(np.arange(first, len(sample)))
    part = np.ones(len(top))
    tied = top.weight[: last - first].sum()
    part[: last - first] = min(max(1 - (top.total - share * sample.total) / tied, 0), 1) if tied else 0
    return top, part


def _caught(sample: Sample, share: float) -> Estimate:
    if sample.events.total <= 0:
        raise Undefined(NO_EVENTS)
    top, part = _top(sample.known, share)
    value = min(top.sum(part * top.event) / sample.events.total, 1.0)
    # The cut is itself estimated, which costs about as much as a quarter of the events.
    return Estimate(value, sample.events.n, lambda tail: clopper_pearson(value, 0.75 * sample.events.effective, tail))


@metric("precision at capacity", EXACT, "outcomes capacity", percent=True, better="higher")
def precision_at_capacity(group: Group) -> Estimate:
    """Precision if exactly the highest-scored `capacity` of the rows were flagged."""
    top, part = _top(group.sample.known, group.task.capacity or 1)
    value = min(top.sum(part * top.event) / top.sum(part), 1.0)
    trials = 0.75 * top.sum(part) ** 2 / top.sum2(part)
    return Estimate(value, top.count(part), lambda tail: clopper_pearson(value, trials, tail))


@metric("recall at capacity", EXACT, "outcomes capacity", percent=True, better="higher")
def recall_at_capacity(group: Group) -> Estimate:
    """Recall if exactly the highest-scored `capacity` of the rows were flagged."""
    return _caught(group.sample, group.task.capacity or 1)


@class_metric("lift", EXACT, better="higher")
def lift(sample: Sample, group: Group) -> Estimate:
    """The event rate in the highest-scored `capacity` of the rows (10% unless set), over the rate in all."""
    share = group.task.capacity or 0.1
    return _caught(sample, share).map(lambda caught: caught / share)


def threshold_for(sample: Sample, capacity: float) -> float:
    """The lowest threshold that flags no more than `capacity` of the rows."""
    first, last = _cut(sample, 1 - capacity)
    fits = sample.total - sample.below(np.array([first]))[0] <= capacity * sample.total * (1 + 1e-12)
    at = first if fits else last
    return float(sample.score[at] if at < len(sample) else np.nextafter(sample.score[-1], np.inf))


@metric("the threshold that capacity forces", "order statistics", "capacity")
def capacity_threshold(group: Group) -> Estimate:
    """The lowest threshold that flags no more than `capacity` of the rows."""
    sample, capacity = group.sample, group.task.capacity or 1
    if sample.total <= 0:
        raise Undefined("no rows")

    def bounds(tail: float) -> tuple[float, float]:
        fewest, most = clopper_pearson(capacity, sample.effective, tail)
        return quantile(sample, 1 - most), threshold_for(sample, fewest)

    estimate = Estimate(threshold_for(sample, capacity), sample.n, bounds)
    enough = min(capacity, 1 - capacity) * sample.effective >= -math.log(TAIL)
    return estimate if enough else replace(estimate, bounds=None, note="no interval: too few rows")


@metric("the share sent to review", EXACT, "review", percent=True, better="lower")
def review_rate(group: Group) -> Estimate:
    """The share of rows whose score lies in `review_band`."""
    return share_of(group.sample, group.sample.value("review", "no review band"))
