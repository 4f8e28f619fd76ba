"""What is kept of a reference: aggregates, fitted once and applied to each window."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from govern.config.task import Task
from govern.data.rows import Rows
from govern.metrics.definitions import segments, shift
from govern.metrics.evidence import binning
from govern.metrics.evidence.binning import Binning
from govern.metrics.evidence.group_stats import Evidence
from govern.metrics.evidence.grouping import tallies
from govern.metrics.evidence.sample import Undefined
from govern.metrics.stats.posterior import Calibration, calibrate, chances

QUANTILES = 2_000


@dataclass(frozen=True, eq=False)
class Profile:
    evidence: Evidence
    binnings: dict[str, Binning]
    effects: dict[str, np.ndarray] = field(default_factory=dict)
    values: dict[str, shift.Values] = field(default_factory=dict)
    """Only where `drift_tests` need them."""

    # These are empty unless the reference has outcomes of every class.
    calibrations: tuple[Calibration, ...] = ()
    prior: np.ndarray = field(default_factory=lambda: np.array([]))
    class_sizes: np.ndarray = field(default_factory=lambda: np.array([]))
    class_bins: dict[str, np.ndarray] = field(default_factory=dict)
    losses: dict[tuple[str, ...], np.ndarray] = field(default_factory=dict)

    def for_storing(self) -> "Profile":
        """With quantiles in place of a long column's values."""

        def thinned(data: np.ndarray) -> np.ndarray:
            return data[(2 * np.arange(QUANTILES) + 1) * len(data) // (2 * QUANTILES)]

        return replace(
            self,
            values={
                name: (data if names or len(data) <= QUANTILES else thinned(data), names)
                for name, (data, names) in self.values.items()
            },
        )


def feature_codes(rows: Rows, task: Task, binnings: dict[str, Binning]) -> dict[str, np.ndarray]:
    """Each row's bin of each feature."""
    scores = set(task.columns.score.values())
    return {name: binnings[name].of(rows, name) for name in task.features if name in binnings and name not in scores}


def score_codes(rows: Rows, task: Task, binnings: dict[str, Binning]) -> dict[str, np.ndarray]:
    scores = zip(task.columns.score.values(), rows.scores.T, strict=True)
    return {name: binnings[name].of_numbers(score) for name, score in scores if name in binnings}


def bin_weights(rows: Rows, codes: dict[str, np.ndarray], binnings: dict[str, Binning]) -> dict[str, np.ndarray]:
    return {name: sums[0] for name, sums in binning.tabulate(codes, binnings, [rows.weight]).items()}


def profile(rows: Rows, task: Task, threshold: float | None) -> Profile:
    binnings = {name: binning.freeze(rows, name) for name in task.features}
    binnings |= {
        name: binning.deciles(score) for name, score in zip(task.columns.score.values(), rows.scores.T, strict=True)
    }
    evidence = {key: tally.condensed() for key, tally in tallies(rows, task, threshold, binnings)}
    scores = set(task.columns.score.values())
    codes = {name: binning.own_codes(rows, name, binnings[name]) for name in task.features if name not in scores}
    evidence[()] = replace(evidence[()], bins=evidence[()].bins | bin_weights(rows, codes, binnings))
    reference = Profile(evidence, binnings, shift.effects(rows, codes, binnings), shift.values(rows, task))
    with suppress(Undefined):
        return _with_outcomes(reference, rows, task, codes)
    return reference


def _with_outcomes(reference: Profile, rows: Rows, task: Task, codes: dict[str, np.ndarray]) -> Profile:
    samples, binnings, count = reference.evidence[()].samples, reference.binnings, len(rows.labels)
    calibrations = tuple(calibrate(sample, task.probabilities) for sample in samples)
    prior = np.average(chances(calibrations, rows.scores), axis=0, weights=rows.weight)
    sizes = np.array(
        [
            side.effective
            for side in ([each.events for each in samples] if task.classes else (samples[0].others, samples[0].events))
        ]
    )
    label = np.where(rows.label >= 0, rows.label, count).astype(np.intp)
    class_bins = {
        name: np.bincount(label * binnings[name].size + code, rows.weight, (count + 1) * binnings[name].size)
        .reshape(count + 1, -1)[:count]
        .astype(float)
        for name, code in (score_codes(rows, task, binnings) | codes).items()
    }
    losses = {}
    if task.probabilities and codes:
        strongest = sorted(codes, key=lambda name: -np.abs(reference.effects[name]).max())
        losses = segments.reference_tables(
            segments.losses(rows, samples[0].known.effective), codes, binnings, strongest
        )
    return replace(
        reference, calibrations=calibrations, prior=prior, class_sizes=sizes, class_bins=class_bins, losses=losses
    )
