"""Figures about the data, and not the model."""

import numpy as np

from govern.metrics.definitions.decisions import EXACT
from govern.metrics.evidence.sample import Sample, Undefined, once
from govern.metrics.registry import Group, metric, register
from govern.metrics.stats.intervals import Estimate, exact, share_of

FACT = "none needed"


@metric("the number of rows", FACT, "", pooled=False)
def rows(group: Group) -> Estimate:
    """Predictions in the window."""
    return exact(group.sample.n, group.sample.n)


@metric("outcome coverage", EXACT, "", percent=True, better="higher")
def outcome_coverage(group: Group) -> Estimate:
    """The share of predictions that have an outcome. A policy judges it once the window is final."""
    return share_of(group.sample, group.sample.label >= 0)


@metric("the rate", EXACT, "", about=lambda group: group.task.flags, percent=True, better="lower")
def flag_rate(group: Group, column: str) -> Estimate:
    """The share of rows on which a flag column, such as complaints or appeals, is true."""
    return share_of(group.sample, group.sample.value(f"flag {column}", f"column '{column}' has no values"))


register(
    "failed_expectations",
    "the number of failed expectations",
    "Data checks that the window failed, warnings included.",
    FACT,
    pooled=False,
)
register(
    "staleness",
    "the days since the last prediction",
    "Days from the newest prediction to the time of the run.",
    FACT,
    pooled=False,
)


@once
def coverage_bands(sample: Sample) -> dict[str, Estimate]:
    """Outcome coverage in each tenth of the rows by score."""
    rows = sample.condensed
    if rows.total <= 0:
        return {}
    firsts = np.searchsorted(rows.score, rows.score)
    tenth = np.minimum(rows.below(firsts) / rows.total * 10 + 1e-9, 9).astype(int)
    bands = {at: rows.where(tenth == at) for at in np.unique(tenth)}
    return {f"score decile {at + 1}": share_of(band, band.label >= 0) for at, band in bands.items() if band.total}


def _bands(group: Group) -> list[str]:
    return list(coverage_bands(group.sample)) if 0 < group.sample.known.total < group.sample.total else []


@metric("outcome coverage", EXACT, "", about=_bands, percent=True, pooled=False, better="higher")
def band_coverage(group: Group, band: str) -> Estimate:
    """Outcome coverage in each tenth of the rows by score, where some outcomes are missing."""
    if band not in coverage_bands(group.sample):
        raise Undefined("no rows")
    return coverage_bands(group.sample)[band]
