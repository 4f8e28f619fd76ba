"""What is kept of a reference: aggregates only, fitted once and applied to each window."""

from dataclasses import dataclass, replace

import numpy as np

from govern.config.task import Task
from govern.data.rows import Rows
from govern.metrics import binning
from govern.metrics.binning import Binning
from govern.metrics.grouping import tallies
from govern.metrics.tally import Evidence


@dataclass(frozen=True, eq=False)
class Profile:
    evidence: Evidence
    binnings: dict[str, Binning]


def feature_codes(rows: Rows, task: Task, binnings: dict[str, Binning]) -> dict[str, np.ndarray]:
    """Each row's bin of each feature."""
    scores = set(task.columns.score.values())
    return {name: binnings[name].of(rows, name) for name in task.features if name in binnings and name not in scores}


def bin_weights(rows: Rows, codes: dict[str, np.ndarray], binnings: dict[str, Binning]) -> dict[str, np.ndarray]:
    return {name: np.bincount(code, rows.weight, binnings[name].size).astype(float) for name, code in codes.items()}


def profile(rows: Rows, task: Task, threshold: float | None) -> Profile:
    binnings = {name: binning.freeze(rows, name) for name in task.features}
    binnings |= {
        name: binning.deciles(score) for name, score in zip(task.columns.score.values(), rows.scores.T, strict=True)
    }
    evidence = {key: tally.condensed() for key, tally in tallies(rows, task, threshold, binnings)}
    codes = feature_codes(rows, task, binnings)
    evidence[()] = replace(evidence[()], bins=evidence[()].bins | bin_weights(rows, codes, binnings))
    return Profile(evidence, binnings)
