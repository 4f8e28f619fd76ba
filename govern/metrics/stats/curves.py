"""Curves over all thresholds, for one class against the rest."""

import numpy as np

from govern.metrics.definitions.ranking import both_classes
from govern.metrics.evidence.sample import Sample


def _flagged(sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct score, highest first, with the events and the non-events at or above it."""
    both_classes(sample)
    rows = sample.known
    score, weight, event = rows.score[::-1], rows.weight[::-1], rows.event[::-1]
    lasts = np.flatnonzero(np.diff(score, append=-np.inf))
    return score[lasts], np.cumsum(weight * event)[lasts], np.cumsum(weight * ~event)[lasts]


def roc_curve(sample: Sample) -> dict[str, np.ndarray]:
    threshold, caught, wrong = _flagged(sample)
    return {
        "threshold": np.r_[np.inf, threshold],
        "false_positive_rate": np.r_[0, wrong / wrong[-1]],
        "recall": np.r_[0, caught / caught[-1]],
    }


def precision_recall_curve(sample: Sample) -> dict[str, np.ndarray]:
    threshold, caught, wrong = _flagged(sample)
    return {"threshold": threshold, "recall": caught / caught[-1], "precision": caught / (caught + wrong)}


def decision_curve(sample: Sample) -> dict[str, np.ndarray]:
    """Net benefit (Vickers and Elkin, 2006) of the model, and of flagging every row, at thresholds of 1% to 99%."""
    score, caught, wrong = _flagged(sample)
    threshold = np.arange(1, 100) / 100
    at, odds, total = np.searchsorted(-score, -threshold, "right"), threshold / (1 - threshold), sample.known.total
    benefit = (np.r_[0, caught][at] - np.r_[0, wrong][at] * odds) / total
    return {"threshold": threshold, "net_benefit": benefit, "flag_all": (caught[-1] - wrong[-1] * odds) / total}
