"""The confusion matrix and its rates."""

from dataclasses import replace

import numpy as np

from govern.metrics.evidence.sample import Sample
from govern.metrics.registry import METRICS, Group, class_metric, metric, register
from govern.metrics.stats.intervals import Estimate, difference, of_cells, proportion, share_of

DECIDED = "outcomes decisions"
EXACT = "Clopper-Pearson"
CELLS = "exact bounds of each cell, combined"
NO_EVENTS, NO_OTHERS, NO_FLAGS = "no events", "no non-events", "no row was flagged"


def _cell(sample: Sample, actual: int, flagged: int) -> np.ndarray:
    return sample.cells[:, actual, flagged]


def _count(sample: Sample, actual: int, flagged: int) -> Estimate:
    cell = _cell(sample, actual, flagged)
    share = proportion(cell, sample.cells.sum(axis=(1, 2)) - cell, "no outcomes")
    return replace(share.map(lambda value: value * sample.known.total), value=float(cell[0]))


@class_metric("true positives", EXACT, DECIDED, overall=None, pooled=False)
def tp(sample: Sample, group: Group) -> Estimate:
    """Flagged rows that were events."""
    return _count(sample, 1, 1)


@class_metric("false positives", EXACT, DECIDED, overall=None, pooled=False)
def fp(sample: Sample, group: Group) -> Estimate:
    """Flagged rows that were not events."""
    return _count(sample, 0, 1)


@class_metric("false negatives", EXACT, DECIDED, overall=None, pooled=False)
def fn(sample: Sample, group: Group) -> Estimate:
    """Events that were not flagged."""
    return _count(sample, 1, 0)


@class_metric("true negatives", EXACT, DECIDED, overall=None, pooled=False)
def tn(sample: Sample, group: Group) -> Estimate:
    """Rows that were neither flagged nor events."""
    return _count(sample, 0, 0)


def cell_names(group: Group) -> list[str]:
    return [f"{actual} predicted as {predicted}" for actual in group.task.classes for predicted in group.task.classes]


@metric("rows", EXACT, "outcomes multiclass", about=cell_names, pooled=False)
def confusion(group: Group, cell: str) -> Estimate:
    """Each cell of the k x k confusion matrix."""
    cells = group.tally.matrix.reshape(3, -1)
    hits = cells[:, cell_names(group).index(cell)]
    share = proportion(hits, cells.sum(axis=1) - hits, "no outcomes")
    return replace(share.map(lambda value: value * cells[0].sum()), value=float(hits[0]))


@metric("accuracy", EXACT, DECIDED, percent=True, better="higher")
def accuracy(group: Group) -> Estimate:
    """The share of decisions that were right."""
    right = np.trace(group.tally.matrix, axis1=1, axis2=2)
    return proportion(right, np.maximum(group.tally.matrix.sum(axis=(1, 2)) - right, 0), "no outcomes")


for _name in ("precision", "recall", "f1"):
    register(
        f"micro_{_name}",
        f"micro-averaged {_name}",
        "Over all classes' decisions together; equal to accuracy.",
        EXACT,
        METRICS["accuracy"].compute,
        "outcomes multiclass",
        percent=True,
        better="higher",
    )


@metric("accuracy of always choosing the commonest class", EXACT, percent=True)
def baseline_accuracy(group: Group) -> Estimate:
    """The share of the commonest class: the accuracy that needs no model."""
    by_class = group.tally.matrix.sum(axis=2)
    commonest = by_class[:, by_class[0].argmax()]
    return proportion(commonest, np.maximum(by_class.sum(axis=1) - commonest, 0), "no outcomes")


@class_metric("precision", EXACT, DECIDED, percent=True, better="higher")
def precision(sample: Sample, group: Group) -> Estimate:
    """tp / (tp + fp)"""
    return proportion(_cell(sample, 1, 1), _cell(sample, 0, 1), NO_FLAGS)


@class_metric("recall", EXACT, DECIDED, percent=True, better="higher")
def recall(sample: Sample, group: Group) -> Estimate:
    """tp / (tp + fn)"""
    return proportion(_cell(sample, 1, 1), _cell(sample, 1, 0), NO_EVENTS)


@class_metric("specificity", EXACT, DECIDED, percent=True, better="higher")
def specificity(sample: Sample, group: Group) -> Estimate:
    """tn / (tn + fp)"""
    return proportion(_cell(sample, 0, 0), _cell(sample, 0, 1), NO_OTHERS)


@class_metric("the false positive rate", EXACT, DECIDED, percent=True, better="lower")
def false_positive_rate(sample: Sample, group: Group) -> Estimate:
    """fp / (fp + tn)"""
    return proportion(_cell(sample, 0, 1), _cell(sample, 0, 0), NO_OTHERS)


@class_metric("the false negative rate", EXACT, DECIDED, percent=True, better="lower")
def false_negative_rate(sample: Sample, group: Group) -> Estimate:
    """fn / (fn + tp)"""
    return proportion(_cell(sample, 1, 0), _cell(sample, 1, 1), NO_EVENTS)


@class_metric("negative predictive value", EXACT, DECIDED, percent=True, better="higher")
def npv(sample: Sample, group: Group) -> Estimate:
    """tn / (tn + fn)"""
    return proportion(_cell(sample, 0, 0), _cell(sample, 1, 0), "every row was flagged")


@class_metric("F1", "Clopper-Pearson on tp / (tp + fp + fn)", DECIDED, better="higher")
def f1(sample: Sample, group: Group) -> Estimate:
    """2 tp / (2 tp + fp + fn)"""
    wrong = _cell(sample, 0, 1) + _cell(sample, 1, 0)
    return proportion(_cell(sample, 1, 1), wrong, "no events and no flags").map(lambda j: 2 * j / (1 + j))


@class_metric("F-beta", CELLS, DECIDED, better="higher")
def f_beta(sample: Sample, group: Group) -> Estimate:
    """F1 with recall counted `beta` times as much as precision (2 unless set)."""
    square = group.task.beta**2

    def score(m: np.ndarray) -> np.ndarray:
        return (1 + square) * m[:, 1, 1] / ((1 + square) * m[:, 1, 1] + square * m[:, 1, 0] + m[:, 0, 1])

    return of_cells(score, sample.cells, "no events and no flags").within(0, 1).needing_events(sample)


@metric("balanced accuracy", CELLS, DECIDED, percent=True, better="higher")
def balanced_accuracy(group: Group) -> Estimate:
    """The mean of each class's recall."""

    def mean_recall(m: np.ndarray) -> np.ndarray:
        return (np.diagonal(m, axis1=1, axis2=2) / m.sum(axis=2)).mean(axis=1)

    estimate = of_cells(mean_recall, group.tally.matrix, "a class has no rows").within(0, 1)
    return _needing_each_class(estimate, group)


@metric("the Matthews correlation", CELLS, DECIDED, better="higher")
def mcc(group: Group) -> Estimate:
    """The correlation between decisions and outcomes."""

    def correlation(m: np.ndarray) -> np.ndarray:
        actual, chosen = m.sum(axis=2), m.sum(axis=1)
        actual_rest, chosen_rest = (side.sum(axis=1, keepdims=True) - side for side in (actual, chosen))
        together = np.trace(m, axis1=1, axis2=2) * actual.sum(axis=1) - (actual * chosen).sum(axis=1)
        return together / np.sqrt((actual * actual_rest).sum(axis=1) * (chosen * chosen_rest).sum(axis=1))

    estimate = of_cells(correlation, group.tally.matrix, "all outcomes, or all decisions, are alike").within(-1, 1)
    return _needing_each_class(estimate, group)


def _needing_each_class(estimate: Estimate, group: Group) -> Estimate:
    for sample in group.tally.samples:
        estimate = estimate.needing_events(sample)
    return estimate


@class_metric("the selection rate", EXACT, "decisions", overall=None, percent=True, better="higher")
def selection_rate(sample: Sample, group: Group) -> Estimate:
    """The share of rows flagged, whether or not their outcome is known."""
    return share_of(sample, sample.flagged)


@metric("the override rate", EXACT, "logged", percent=True, better="lower")
def override_rate(group: Group) -> Estimate:
    """The share of logged decisions that differ from what the score and threshold say."""
    return share_of(group.sample, group.sample.value("override", "no threshold or no logged decision"))


@class_metric("the event rate", EXACT, overall=None, percent=True)
def prevalence(sample: Sample, group: Group) -> Estimate:
    """The share of known outcomes that are events."""
    return proportion(sample.cells[:, 1].sum(axis=1), sample.cells[:, 0].sum(axis=1), "no outcomes")


@class_metric("the change in the event rate", "MOVER", "outcomes reference", overall=None, percent=True)
def prevalence_shift(sample: Sample, group: Group) -> Estimate:
    """Prevalence minus the reference's."""
    assert group.reference
    before = group.reference.samples[sample.positive if group.task.classes else 0]
    return difference(prevalence(sample, group), prevalence(before, group))
