"""Whether the rows that have outcomes can stand for all the rows."""

import numpy as np

from govern.data.subgroups import describe
from govern.metrics.definitions.facts import coverage_bands
from govern.metrics.evidence.group_stats import Evidence
from govern.metrics.stats.intervals import Estimate, share_of

WIDEST_GAP = 0.15
SMALLEST_SHARE = 0.05
"""A smaller group cannot skew the overall figures much, and shows as `unknown` by itself if it lacks outcomes."""


def bias(evidence: Evidence) -> str | None:
    """Why not: coverage differs, beyond chance, by more than 15 points between score bands or sizeable groups."""
    whole = evidence[()].samples[0]
    if whole.known.total in (0, whole.total):
        return None
    parts: dict[str, Estimate] = {f"the {name}": estimate for name, estimate in coverage_bands(whole).items()}
    for key, tally in evidence.items():
        if key and (sample := tally.samples[0]).total >= SMALLEST_SHARE * whole.total:
            parts[describe(key)] = share_of(sample, sample.label >= 0)
    names = list(parts)
    bounds = np.array([estimate.bounds(1e-3 / len(parts)) for estimate in parts.values() if estimate.bounds])
    most, least = names[bounds[:, 0].argmax()], names[bounds[:, 1].argmin()]
    if bounds[:, 0].max() - bounds[:, 1].min() <= WIDEST_GAP:
        return None
    return (
        f"outcomes are missing unevenly: {parts[least].value:.0%} are known for {least}, "
        f"{parts[most].value:.0%} for {most}"
    )
