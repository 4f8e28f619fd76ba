"""Prevalence and performance before outcomes arrive. Each estimate names what it assumes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import chdtrc

from govern.data.subgroups import GroupKey
from govern.metrics.evidence.group_stats import GroupStats
from govern.metrics.evidence.profile import Profile
from govern.metrics.evidence.sample import Sample
from govern.metrics.registry import METRICS, Group, Measurement, record, register
from govern.metrics.stats.intervals import Estimate
from govern.metrics.stats.posterior import adjusted, chances, em_prevalence

ESTIMATED = (
    "tp",
    "fp",
    "fn",
    "tn",
    "accuracy",
    "precision",
    "recall",
    "specificity",
    "false_positive_rate",
    "false_negative_rate",
    "f1",
    "roc_auc",
    "observed_to_expected",
    "expected_cost",
)
ASSUMES = {
    "covariate": "Assumes covariate shift: the inputs may have changed, but not what they say about the outcome.",
    "prior": "Assumes prior shift: the classes' shares may have changed, but each class looks as it did.",
}
REJECTED = 0.01
"""The chance of doubting prior shift when it holds."""
CLEAR_SHIFT = 3.0
"""Standard errors by which prevalence must have moved before the prior-shift estimate, the noisier one, leads."""
INTERVAL = "the metric's own, widened for the noise in the reference and in EM"

for _name in ESTIMATED:
    _of = METRICS[_name]
    _needs = " ".join(_of.needs - {"outcomes"} | {"reference"})
    for _suffix, _text in (
        ("", "under the assumption that fits"),
        ("_covariate_shift", "under covariate shift"),
        ("_prior_shift", "under prior shift"),
    ):
        register(
            f"estimated_{_name}{_suffix}",
            f"{_of.title}, estimated",
            f"`{_name}` without outcomes, {_text}.",
            INTERVAL,
            None,
            _needs,
            percent=_of.percent,
            by_class=_of.by_class,
        )
register(
    "estimated_prevalence",
    "the event rate, estimated",
    "By EM on reference-calibrated scores. Withheld when `prior_shift_p` is under 0.01.",
    INTERVAL,
    None,
    "reference",
    percent=True,
    by_class=True,
)
register(
    "estimated_prevalence_covariate_shift",
    "the event rate, estimated",
    "The mean of the reference-calibrated scores.",
    INTERVAL,
    None,
    "reference",
    percent=True,
    by_class=True,
)
register(
    "prior_shift_p",
    "the p-value of prior shift",
    "Tests that the score and every feature are spread as a mixture of the reference's classes would be "
    "(chi-square, Bonferroni).",
    None,
    None,
    "reference",
)


@dataclass(frozen=True, eq=False)
class Outlook:
    """What a window's unlabelled rows say about its classes."""

    reference: Profile
    prevalence: np.ndarray
    noise: float
    """How many times the variance of counting the outcomes EM has."""
    p_value: float
    misfit: str
    """The column that fits prior shift worst."""
    moved: bool

    @property
    def leading(self) -> str:
        return "prior" if self.moved and self.p_value >= REJECTED else "covariate"


def _fit(observed: np.ndarray, rows: float, by_class: np.ndarray, sizes: np.ndarray, prevalence: np.ndarray) -> float:
    """The p-value of one column's bins, as a mixture of the reference's classes. Both samples are noisy."""
    shares = by_class / by_class.sum(axis=1, keepdims=True)
    observed, expected = observed / observed.sum(), prevalence @ shares
    sparse = np.minimum(rows, sizes.sum()) * (expected + observed) / 2 < 5
    observed, expected, *merged = (np.r_[line[~sparse], line[sparse].sum()] for line in (observed, expected, *shares))
    variance = np.maximum(expected, observed / 2) / rows + (prevalence**2 / sizes) @ (
        np.array(merged) + 0.5 / sizes[:, None]
    )
    return float(
        chdtrc(max(int((expected + observed > 0).sum()) - 1, 1), ((observed - expected) ** 2 / variance).sum())
    )


def outlook(
    reference: Profile, chance: np.ndarray, weight: np.ndarray, rows: float, bins: dict[str, np.ndarray]
) -> Outlook:
    """`rows` is the window's effective size."""
    prior, sizes = reference.prior, reference.class_sizes
    prevalence, variance = em_prevalence(chance, weight, prior)
    fits = {
        name: _fit(bins[name], rows, by_class, sizes, prevalence)
        for name, by_class in reference.class_bins.items()
        if name in bins
    }
    misfit = min(fits, key=fits.__getitem__)
    noise = float(np.max(variance / np.maximum(prevalence * (1 - prevalence), 1 / (rows + 1)), initial=1.0))
    moved = bool((np.abs(prevalence - prior) > CLEAR_SHIFT * np.sqrt(variance * (1 / rows + 1 / sizes.sum()))).any())
    return Outlook(reference, prevalence, noise, min(fits[misfit] * len(fits), 1.0), misfit, moved)


def row_chances(found: Outlook, chance: np.ndarray) -> dict[str, np.ndarray]:
    """With many classes a chance depends on all of a row's scores, so it travels with the row."""
    both = {"covariate": chance, "prior": adjusted(chance, found.reference.prior, found.prevalence)}
    return {f"{assumption} {at}": column for assumption, columns in both.items() for at, column in enumerate(columns.T)}


def _expected(sample: Sample, outlook: Outlook, assumption: str) -> Sample:
    """Each histogram row once for every class, weighted by its chance of being of that class."""
    rows, reference = sample.condensed, outlook.reference
    count = len(reference.prior)
    if f"{assumption} 0" in rows.extra:
        chance = np.array([rows.extra[f"{assumption} {at}"] for at in range(count)]).T
    else:
        chance = chances(reference.calibrations, rows.score[:, None])
        chance = adjusted(chance, reference.prior, outlook.prevalence) if assumption == "prior" else chance
    copies = rows.take(np.arange(len(rows)).repeat(count))
    assert copies.mass is not None
    # The calibration has a level and a slope, and each carries the reference's noise.
    design_effect = (
        rows.design_effect
        * (1 + 2 * rows.effective / reference.class_sizes.sum())
        * (outlook.noise if assumption == "prior" else 1)
    )
    label = np.tile(np.arange(count, dtype=np.int8), len(rows))
    extra = {name: values for name, values in copies.extra.items() if name != "cost2"}
    return Sample(
        copies.score, label, copies.flagged, rows.positive, copies.mass * chance.ravel(), extra, design_effect
    )


def estimate_name(metric: str, assumption: str) -> str:
    return (
        "estimated_prevalence"
        if (metric, assumption) == ("prevalence", "prior")
        else f"estimated_{metric}_{assumption}_shift"
    )


def estimates(group: Group, key: GroupKey, window: str | None, found: Outlook) -> Iterator[Measurement]:
    refused = f"the classes do not look as in the reference ('{found.misfit}' differs, p = {found.p_value:.1g})"
    if not key:
        yield Measurement("prior_shift_p", key, None, window, found.p_value, n=group.sample.n)
    for assumption, note in ASSUMES.items():
        holds = assumption == "covariate" or found.p_value >= REJECTED
        expected = (
            replace(group, tally=GroupStats(tuple(_expected(each, found, assumption) for each in group.tally.samples)))
            if holds
            else group
        )
        for metric in (METRICS[name] for name in (*ESTIMATED, "prevalence") if not METRICS[name].lacks(group.task)):
            name = estimate_name(metric.name, assumption)
            for about in metric.about(group):
                figure = Measurement(name, key, about, window, n=group.sample.n, reason=refused)
                if holds:
                    figure = record(name, key, about, window, partial(_assuming, metric.name, expected, about, note))
                yield figure
                if assumption == found.leading and metric.name != "prevalence":
                    yield replace(figure, metric=f"estimated_{metric.name}")


def _assuming(name: str, expected: Group, about: str | None, note: str) -> Estimate:
    estimate = METRICS[name].estimate(expected, about)
    return Estimate(estimate.value, expected.sample.n, estimate.bounds, note)


def unavailable(group: Group, window: str | None, reason: str) -> Iterator[Measurement]:
    for name in (name for name in (*ESTIMATED, "prevalence") if not METRICS[name].lacks(group.task)):
        yield Measurement(f"estimated_{name}", window=window, n=group.sample.n, reason=reason)
