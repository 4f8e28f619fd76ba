"""Row-by-row losses, and paired comparisons of them."""

import math
from collections.abc import Sequence

import numpy as np

from govern.metrics.definitions.calibration import row_log_loss
from govern.metrics.stats.intervals import Estimate, normal


def log_losses(scores: np.ndarray, label: np.ndarray) -> np.ndarray:
    if scores.shape[1] > 1:
        return row_log_loss(scores[np.arange(len(label)), label])
    return row_log_loss(np.where(label == 1, scores[:, 0], 1 - scores[:, 0]))


def mean_and_variance(values: np.ndarray, weight: np.ndarray | None) -> tuple[float, float]:
    """The weighted mean, and the variance of that mean."""
    weight = np.ones(len(values)) if weight is None else weight
    mean = float(weight @ values / weight.sum())
    return mean, float(weight**2 @ (values - mean) ** 2 / weight.sum() ** 2)


def paired(change: np.ndarray, weight: np.ndarray | None, freedom: float, design_effect: float = 1.0) -> Estimate:
    mean, variance = mean_and_variance(change, weight)
    return normal(mean, variance * design_effect, len(change), freedom)


def simplest(losses: Sequence[np.ndarray], weight: np.ndarray | None) -> int:
    """Of candidates listed simplest first: the first within one standard error of the best."""
    best = min(losses, key=lambda loss: mean_and_variance(loss, weight)[0])
    behind = (mean_and_variance(loss - best, weight) for loss in losses)
    return next(at for at, (mean, variance) in enumerate(behind) if mean <= math.sqrt(variance))
