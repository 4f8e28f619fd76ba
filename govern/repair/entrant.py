"""One side of a comparison: a model's scores for some rows, and the threshold at which it decides."""

from dataclasses import dataclass

import numpy as np

SURE = 0.05
"""The chance of finding harm where there is none, in each kind of comparison."""


@dataclass(frozen=True)
class Entrant:
    scores: np.ndarray
    threshold: float | None

    def take(self, at: np.ndarray) -> "Entrant":
        return Entrant(self.scores[at], self.threshold)
