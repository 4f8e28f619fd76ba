"""Whether scores mean what they say."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import betainc, ndtr

from govern.metrics.definitions.decisions import EXACT, prevalence
from govern.metrics.definitions.ranking import both_classes, quantile
from govern.metrics.evidence.sample import Sample, Undefined, once
from govern.metrics.registry import Group, class_metric, metric
from govern.metrics.stats import logistic
from govern.metrics.stats.intervals import (
    Estimate,
    clopper_pearson,
    combine,
    fewer_class,
    normal,
    proportion,
    skewed_mean,
)

SCORED = "outcomes probabilities"
SKEWED = "score interval for a skewed mean"
WALD = "Wald, robust variance"
BIASED = "normal, widened by the bias from noise"
EPSILON = float(np.finfo(float).eps)
BINS = 10


def row_log_loss(chance_of_what_happened: np.ndarray) -> np.ndarray:
    """Log loss by row. As in scikit-learn, a wrong certainty costs 36 and not infinity."""
    return -np.log(np.clip(chance_of_what_happened, EPSILON, 1 - EPSILON))


def _squared(chance_of_what_happened: np.ndarray) -> np.ndarray:
    return (1 - chance_of_what_happened) ** 2


def _mean_loss(sides: list[tuple[Sample, np.ndarray]], known: Sample, unseen: float) -> Estimate:
    """`unseen` is the loss of a plausible row that the sample may happen to lack."""
    value = sum(side.sum(loss) for side, loss in sides) / known.total
    square = sum(side.sum2((loss - value) ** 2) for side, loss in sides) / known.sum2()
    worst = max(unseen, *(float(loss.max(initial=0)) for _, loss in sides))
    return skewed_mean(value, square, (0, worst), known).within(0, math.inf)


def _loss(sample: Sample, of: Callable[[np.ndarray], np.ndarray]) -> Estimate:
    events, others, middle = sample.events, sample.others, quantile(sample.known, 0.5)
    unseen = float(of(np.array([max(min(middle, 1 - middle), 1e-4)]))[0])
    return _mean_loss([(events, of(events.score)), (others, of(1 - others.score))], sample.known, unseen)


@once
def _brier(sample: Sample) -> Estimate:
    return _loss(sample, _squared).within(0, 1)


def _summed(part: Callable[[Sample], Estimate]) -> Callable[[Group], Estimate]:
    def total(group: Group) -> Estimate:
        parts = [part(sample) for sample in group.tally.samples]
        return combine(parts, [1] * len(parts), independent=False)

    return total


@class_metric("the Brier score", SKEWED, SCORED, overall=_summed(_brier), better="lower")
def brier(sample: Sample, group: Group) -> Estimate:
    """The mean of (outcome - score) squared. Over all classes: the sum of theirs, from 0 to 2."""
    return _brier(sample)


def _cross_entropy(group: Group) -> Estimate:
    sides = [(sample.events, row_log_loss(sample.events.score)) for sample in group.tally.samples]
    return _mean_loss(sides, group.sample.known, math.log(10 * len(sides)))


@class_metric("log loss", SKEWED, SCORED, overall=_cross_entropy, better="lower")
def log_loss(sample: Sample, group: Group) -> Estimate:
    """The mean of -log of the chance given to what happened, with chances kept 2e-16 away from 0 and 1."""
    return _loss(sample, row_log_loss)


def _uncertainty(sample: Sample) -> Estimate:
    rate = proportion(sample.cells[:, 1].sum(axis=1), sample.cells[:, 0].sum(axis=1), "no outcomes")

    def bounds(tail: float) -> tuple[float, float]:
        assert rate.bounds
        low, high = rate.bounds(tail)
        ends = sorted(end * (1 - end) for end in (low, high))
        return ends[0], 0.25 if low < 0.5 < high else ends[1]

    return Estimate(rate.value * (1 - rate.value), rate.n, bounds)


@once
def _isotonic(sample: Sample) -> tuple[float, float, np.ndarray]:
    """The Brier score after isotonic recalibration, how far noise flatters it, and the coarse rows' new scores."""
    from scipy.optimize import isotonic_regression

    steps, known = sample.steps, sample.known
    weight = steps.events + steps.others
    used = np.flatnonzero(weight > 0)
    result = isotonic_regression(steps.events[used] / weight[used], weights=weight[used])
    rate = result.x[result.blocks[:-1]]
    noise = rate * (1 - rate)
    at = np.searchsorted(steps.score, sample.coarse.known.score) * 2
    refitted = np.interp(at + np.isin(sample.coarse.known.score, steps.score), used, result.x)
    return float(result.weights @ noise) / known.total, 2 * (float(noise.sum()) + 1) / known.effective, refitted


def _gain(sample: Sample, before: float, forecast: np.ndarray | float) -> Estimate:
    """How much lower the recalibrated Brier score is than `before`, that of `forecast`."""
    after, flattery, refitted = _isotonic(sample)
    rows, value = sample.coarse.known, max(before - after, 0.0)
    change = (rows.event - forecast) ** 2 - (rows.event - refitted) ** 2
    variance = rows.sum2((change - value) ** 2) / rows.total**2 + (flattery / 4) ** 2
    return normal(value, variance, rows.n, fewer_class(sample) - 1, flattery).within(0, 1).needing_events(sample)


def _miscalibration(sample: Sample) -> Estimate:
    return _gain(sample, _brier(sample).value, sample.coarse.known.score)


def _discrimination(sample: Sample) -> Estimate:
    return _gain(sample, _uncertainty(sample).value, sample.events.total / sample.known.total)


@class_metric("miscalibration", BIASED, SCORED, overall=_summed(_miscalibration), better="lower")
def brier_miscalibration(sample: Sample, group: Group) -> Estimate:
    """How much isotonic recalibration lowers the Brier score. Brier = miscalibration - discrimination + uncertainty."""
    return _miscalibration(sample)


@class_metric("discrimination", BIASED, SCORED, overall=_summed(_discrimination), better="higher")
def brier_discrimination(sample: Sample, group: Group) -> Estimate:
    """How much lower the recalibrated Brier score is than that of always predicting the event rate."""
    return _discrimination(sample)


@class_metric("uncertainty", EXACT, SCORED, overall=_summed(_uncertainty))
def brier_uncertainty(sample: Sample, group: Group) -> Estimate:
    """The Brier score of always predicting the event rate."""
    return _uncertainty(sample)


def _skill(samples: tuple[Sample, ...]) -> Estimate:
    base = sum(_uncertainty(sample).value for sample in samples)
    if base <= 0:
        raise Undefined("all outcomes are alike")
    share = sum(_brier(sample).value for sample in samples) / base
    error = 0.0
    for sample in samples:
        rows, rate = sample.coarse.known, sample.events.total / sample.known.total
        influence = ((rows.event - rows.score) ** 2 - share * (rows.event - rate) ** 2) / base
        error += math.sqrt(rows.sum2((influence - rows.sum(influence) / rows.total) ** 2)) / rows.total
    rarest = min(samples, key=fewer_class)
    # A few more events, well or badly scored, could move it this far without showing in the variance.
    variance = error**2 + (2 * share / fewer_class(rarest)) ** 2 if fewer_class(rarest) else 0.0
    return (
        normal(1 - share, variance, rarest.known.n, fewer_class(rarest) - 1).within(-math.inf, 1).needing_events(rarest)
    )


@class_metric(
    "the Brier skill score", "delta method", SCORED, overall=lambda group: _skill(group.tally.samples), better="higher"
)
def brier_skill(sample: Sample, group: Group) -> Estimate:
    """1 - Brier / uncertainty: above 0, the model beats always predicting the event rate."""
    return _skill((sample,))


@once
def reliability(sample: Sample) -> list[tuple[float, Estimate]]:
    """The mean score and the event rate in each tenth of the rows by score. Tied rows stay together."""
    known = sample.known
    # A bin ends at the row under the interpolated quantile, as in scikit-learn's calibration_curve.
    unit = 1.0 if known.mass is None else min(1.0, known.total / known.n)
    marks = np.arange(1, BINS) / BINS * (known.total - unit) + 1e-9 * unit
    last = marks.astype(np.intp) if known.mass is None else np.searchsorted(np.cumsum(known.weight), marks, "right")
    starts = np.unique(np.r_[0, np.searchsorted(known.score, known.score[np.minimum(last, len(known) - 1)], "right")])
    starts = starts[starts < len(known)]
    edges = np.r_[known.score[starts], np.inf]
    events, others = (
        np.array([np.diff(side.below(np.asarray(np.searchsorted(side.score, edges)), line)) for line in range(3)])
        * [[1], [side.design_effect], [1]]
        for side in (sample.events, sample.others)
    )
    sums = np.add.reduceat(known.score if known.mass is None else known.score * known.weight, starts)
    return [
        (float(sums[at] / weight), proportion(events[:, at], others[:, at], "no rows"))
        for at, weight in enumerate(events[0] + others[0])
        if weight > 0
    ]


def _bins(group: Group) -> list[str]:
    if not group.task.probabilities or group.sample.known.total <= 0:
        return []
    names = [f"{name} " for name in group.task.classes] or [""]
    return [
        f"{name}bin {at + 1}"
        for name, sample in zip(names, group.tally.samples, strict=True)
        for at in range(len(reliability(sample)))
    ]


def _bin(group: Group, about: str) -> tuple[float, Estimate]:
    name, _, number = about.rpartition("bin ")
    return reliability(group.tally.samples[group.task.classes.index(name[:-1]) if name else 0])[int(number) - 1]


@metric("the mean score in a bin", None, SCORED, about=_bins, percent=True, pooled=False)
def reliability_predicted(group: Group, about: str) -> Estimate:
    """The mean score in each tenth of the rows by score: the reliability diagram's x."""
    score, rate = _bin(group, about)
    return Estimate(score, rate.n)


@metric("the event rate in a bin", EXACT, SCORED, about=_bins, percent=True, pooled=False)
def reliability_observed(group: Group, about: str) -> Estimate:
    """The event rate in each of those bins: the diagram's y, with its band."""
    return _bin(group, about)[1]


@class_metric("the expected calibration error", BIASED, SCORED, better="lower")
def ece(sample: Sample, group: Group) -> Estimate:
    """The mean distance between score and event rate over those bins, each bin counting alike."""
    bins = reliability(sample)
    score, rate, rows = np.array([(score, rate.value, rate.n) for score, rate in bins]).T
    rows *= sample.known.effective / sample.known.n
    noise = (np.maximum(score * (1 - score), rate * (1 - rate)) + 1 / rows) / rows
    bias = math.sqrt(2 / math.pi) * float(np.sqrt(noise).mean())
    return normal(float(np.abs(rate - score).mean()), noise.sum() / len(bins) ** 2, sample.known.n, bias=bias).within(
        0, 1
    )


def _coefficient(sample: Sample, design: Callable[[Sample], tuple[np.ndarray, np.ndarray | None]]) -> Estimate:
    """The last coefficient of a logistic fit, found on the histogram and finished on the rows."""
    both_classes(sample)
    rows, beta = sample.coarse.known, None
    for each in dict.fromkeys([rows, sample.known]):
        terms, offset = design(each)
        try:
            beta = logistic.fit(terms, each.event, None if each.mass is None else each.weight, offset, beta)
        except Undefined:
            if each is sample.known:
                raise
    assert beta is not None
    terms, offset = design(rows)
    fitted = logistic.chance(beta @ terms + (0 if offset is None else offset))
    squares = (rows.weight if rows.mass is None else rows.mass[1]) * rows.design_effect
    variance = logistic.covariance(terms, fitted, rows.event, rows.weight, squares)[-1]
    return normal(float(beta[-1]), variance, rows.n, fewer_class(sample) - 1).needing_events(sample)


@class_metric("the calibration intercept", WALD, SCORED, overall=None)
def calibration_intercept(sample: Sample, group: Group) -> Estimate:
    """The shift in log odds that fits best, the slope held at 1. Above 0, risk is understated."""
    return _coefficient(sample, lambda rows: (np.ones((1, len(rows))), rows.log_odds))


@class_metric("the calibration slope", WALD, SCORED, overall=None)
def calibration_slope(sample: Sample, group: Group) -> Estimate:
    """The slope of an unpenalised logistic fit of outcomes on log odds. Below 1, scores are too extreme."""
    both_classes(sample)
    events, others = sample.events.score, sample.others.score
    if events[0] >= others[-1] or others[0] >= events[-1]:
        raise Undefined(
            "all scores are tied"
            if sample.known.score[0] == sample.known.score[-1]
            else "the score separates the outcomes perfectly"
        )
    return _coefficient(sample, lambda rows: (np.array([np.ones(len(rows)), rows.log_odds]), None))


@class_metric("observed to expected", "Clopper-Pearson, given the scores", SCORED, overall=None)
def observed_to_expected(sample: Sample, group: Group) -> Estimate:
    """Events over the sum of scores. Above 1, risk is understated."""
    known, rate = sample.known, prevalence(sample, group).value
    if (expected := known.sum(known.score)) <= 1e-30 * known.total:
        raise Undefined("all scores are 0")
    value, rows = sample.events.total / expected, sample.coarse.known
    trials = known.effective
    if 0 < rate < 1:
        # Scores explain part of the outcomes' variance, so rows count for more than in a plain proportion. An excess
        # of events must not raise that credit, or a lucky sample would also narrow its own interval.
        risk = min(value, 1) * rows.score
        mean = rows.sum(risk) / rows.total
        promised = mean * (1 - mean) / max(rows.sum2(risk * (1 - risk)), 1e-300)
        seen = rate * (1 - rate) / max(rows.sum2((rows.event - np.minimum(value * rows.score, 1e6)) ** 2), 1e-300)
        trials = min(min(promised, seen) * known.total**2, 1.5 * trials)
    share = Estimate(rate, known.n, partial(clopper_pearson, rate, trials))
    return replace(share.map(lambda share: share * known.total / expected), value=value)


@class_metric("Spiegelhalter's z", None, SCORED, overall=None, pooled=False)
def spiegelhalter_z(sample: Sample, group: Group) -> Estimate:
    """How far the Brier score is from what calibrated scores would give, in standard errors."""
    return Estimate(_spiegelhalter(sample), sample.known.n)


@once
def _spiegelhalter(sample: Sample) -> float:
    known = sample.known
    lean = 1 - 2 * known.score
    tilted = lean * known.score
    if (variance := known.sum2(tilted * lean * (1 - known.score))) <= 0:
        raise Undefined("all scores are 0, 0.5 or 1")
    return (sample.events.sum(1 - 2 * sample.events.score) - known.sum(tilted)) / math.sqrt(variance)


@class_metric("Spiegelhalter's p-value", None, SCORED, overall=None, pooled=False)
def spiegelhalter_p(sample: Sample, group: Group) -> Estimate:
    """The two-sided p-value of that z."""
    return Estimate(2 * float(ndtr(-abs(_spiegelhalter(sample)))), sample.known.n)


@class_metric("the Jeffreys p-value", None, SCORED, overall=None, pooled=False)
def jeffreys_p(sample: Sample, group: Group) -> Estimate:
    """The chance that the true event rate is under the mean score, by Jeffreys' prior. Small means risk is
    understated. List the rating grade under `subgroups` to test each grade."""
    known = sample.known
    events = sample.events.total / known.total * known.effective
    mean = min(known.sum(known.score) / known.total, 1.0)
    return Estimate(float(betainc(events + 0.5, max(known.effective - events, 0) + 0.5, mean)), known.n)
