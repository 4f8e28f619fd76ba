"""Whether a model gives the scores that the log has. A repair of scores that are another model's is no repair."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from govern.config.task import Task
from govern.data.rows import Rows
from govern.repair.packaging.model import CannotRepair, Model

SAMPLED, FEWEST = 500, 20
CLOSE = 0.05
"""Of the score, or of what it lacks of 1. Features are often logged with fewer digits than the model saw."""
MOST_APART, RANKS_ALIKE = 0.2, 0.95


@dataclass(frozen=True)
class Mismatch:
    rows: int
    apart: int
    logged_mean: float
    own_mean: float


def _rounding(scores: np.ndarray) -> float:
    digits = next((each for each in range(1, 6) if np.allclose(scores, scores.round(each), rtol=0, atol=1e-7)), 5)
    return 0.5 * 10.0**-digits + 1e-7


def mismatch(model: Model, rows: Rows, task: Task) -> Mismatch | None:
    """On rows spread evenly over these. None too where the model cannot be run on what the log holds."""
    if len(rows) < FEWEST or not model.can_score(rows):
        return None
    rows = rows.take(np.unique(np.linspace(0, len(rows) - 1, SAMPLED).astype(int)))
    try:
        own, logged = model.calibrated(model.raw(rows)), rows.scores
    except CannotRepair:
        return None
    slack = _rounding(logged) + CLOSE * np.abs(np.minimum(logged, 1 - logged))
    apart = int((~(np.abs(own - logged) <= slack)).any(axis=1).sum())
    if apart <= MOST_APART * len(rows):
        return None
    # A rank may be logged on another scale, such as a scorecard's points.
    if not task.probabilities and np.ptp(own) and np.ptp(logged) and spearmanr(own, logged)[0] > RANKS_ALIKE:
        return None
    return Mismatch(len(rows), apart, float(logged[:, 0].mean()), float(own[:, 0].mean()))
