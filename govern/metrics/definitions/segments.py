"""Search for the segments, named by nobody, whose Brier score has worsened most since the reference.

A segment is one condition on a feature, or two. It counts when it has worsened by more than the other rows have.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from govern.data.rows import Rows
from govern.metrics.evidence.binning import LOTS, NULL, RARE, Binning, tabulate
from govern.metrics.registry import Measurement, register

FEWEST_ROWS, MOST_PAIRED, BEAM, MOST_FOUND = 50, 24, 2, 3
SURE = 0.05
"""The chance of reporting any segment at all when none has worsened."""

register(
    "segment_brier_rise",
    "the rise in Brier score",
    """For each segment that the search finds: how much more its Brier score has risen since the reference than the
    other rows' has.""",
    "normal, Bonferroni over every segment that could have been found",
    None,
    "outcomes probabilities reference",
)


@dataclass(frozen=True, eq=False)
class Losses:
    """Each row's weight, weighted loss and weighted squared loss. Rows without an outcome weigh nothing."""

    lines: np.ndarray
    effective: float
    """Effective rows for each unit of weight."""

    def tables(self, codes: dict[str, np.ndarray], binnings: dict[str, Binning]) -> dict[str, np.ndarray]:
        return {name: sums * self.effective for name, sums in tabulate(codes, binnings, list(self.lines)).items()}

    def table(self, codes: np.ndarray, size: int) -> np.ndarray:
        return np.array([np.bincount(codes, line, size) for line in self.lines]) * self.effective


def losses(rows: Rows, effective: float) -> Losses:
    """`effective` is the effective number of rows that have an outcome."""
    first = rows.scores.shape[1] == 1
    loss = sum((score - (rows.label == at + first)) ** 2 for at, score in enumerate(rows.scores.T))
    weight = (rows.label >= 0) * (1.0 if rows.weight is None else rows.weight)
    return Losses(np.array([weight, weight * loss, weight * loss * loss]), effective / weight.sum())


def reference_tables(
    found: Losses, codes: dict[str, np.ndarray], binnings: dict[str, Binning], paired: list[str]
) -> dict[tuple[str, ...], np.ndarray]:
    wide = {name: code.astype(np.intp) for name, code in codes.items()}
    tables: dict[tuple[str, ...], np.ndarray] = {(name,): sums for name, sums in found.tables(codes, binnings).items()}
    for first, second in combinations(paired[:MOST_PAIRED], 2):
        across, down = binnings[first].size, binnings[second].size
        tables[first, second] = found.table(wide[first] * down + wide[second], across * down).reshape(3, across, down)
    return tables


def conditions(name: str, binning: Binning) -> tuple[list[str], np.ndarray]:
    """Each condition on a feature in words, and as the bins that meet it."""
    bins = np.arange(binning.size)
    masks = {f"{name} is missing": bins == binning.size + NULL}
    masks |= {
        f"{name} = {category}": bins == at for at, category in enumerate(binning.categories) if category not in LOTS
    }
    marks = binning.edges if binning.marks is None else binning.marks
    edges = [] if marks is None else marks.tolist()
    for at, edge in enumerate(edges):
        under = np.nextafter(edge, np.inf) in edges  # the edge just below a common value
        masks[f"{name} {'<' if under else '<='} {edge:.6g}"] = bins <= at
        masks[f"{name} {'>=' if under else '>'} {edge:.6g}"] = (bins > at) & (bins < binning.size + RARE)
    return list(masks), np.array(list(masks.values()), float)


@dataclass(frozen=True, eq=False)
class Segment:
    name: str
    terms: tuple[tuple[str, np.ndarray], ...]
    """Each feature, with the bins that belong."""
    rise: float
    error: float
    jump: float
    rows: int

    def low(self, z: float) -> float:
        """With room for the skew of rare large losses, as in `skewed_mean`."""
        return self.rise - z * z * self.jump / 2 - z * math.hypot(self.error, z * self.jump / 2)

    def members(self, codes: dict[str, np.ndarray]) -> np.ndarray:
        return np.logical_and.reduce([bins.astype(bool)[codes[name]] for name, bins in self.terms])


def _best(
    now: np.ndarray, before: np.ndarray, totals: tuple[np.ndarray, np.ndarray]
) -> tuple[int, float, float, float, int] | None:
    """Of segments given as columns of sums: the clearest, with its rise, standard error, largest jump and rows."""
    parts = np.array([now, totals[0][:, None] - now, before, totals[1][:, None] - before])
    usable = np.flatnonzero(parts[:, 0].min(axis=0) >= FEWEST_ROWS)
    if not len(usable):
        return None
    rows, loss, square = parts[:, :, usable].transpose(1, 0, 2)
    mean = loss / rows
    rise, error = (
        np.array([1, -1, -1, 1]) @ mean,
        np.sqrt((np.maximum(square / rows - mean**2, 1e-12) / rows).sum(axis=0)),
    )
    at = int((rise / error).argmax())
    # The rise is overstated when the reference happens to lack a segment's rare large losses.
    jump = float((square / np.maximum(loss, 1e-12) / rows)[[1, 2], at].max())
    return int(usable[at]), float(rise[at]), float(error[at]), max(jump, 0.5 / float(rows[2, at])), round(rows[0, at])


def search(
    found: Losses,
    codes: dict[str, np.ndarray],
    binnings: dict[str, Binning],
    reference: dict[tuple[str, ...], np.ndarray],
    window: str | None,
) -> Iterator[Measurement]:
    codes = {name: code for name, code in codes.items() if (name,) in reference}
    if not codes:
        return
    options = {name: conditions(name, binnings[name]) for name in codes}
    tables = found.tables(codes, binnings)
    first = next(iter(codes))
    totals = tables[first].sum(axis=1), reference[first,].sum(axis=1)

    def clearest(name: str, now: np.ndarray, before: np.ndarray, parent: Segment | None = None) -> list[Segment]:
        names, masks = options[name]
        if not (best := _best(now @ masks.T, before @ masks.T, totals)):
            return []
        words, terms = names[best[0]], ((name, masks[best[0]]),)
        return [
            Segment(f"{parent.name} and {words}", (*parent.terms, *terms), *best[1:])
            if parent
            else Segment(words, terms, *best[1:])
        ]

    def clarity(segment: Segment) -> float:
        return segment.rise / segment.error

    singles = sorted(
        (each for name in codes for each in clearest(name, tables[name], reference[name,])), key=clarity, reverse=True
    )
    segments = list(singles)
    # A condition that shows no sign of its own is not worth a second pass over its rows.
    for parent in (each for each in singles[:BEAM] if clarity(each) > 3):
        (own, bins), at = parent.terms[0], np.flatnonzero(parent.members(codes))
        inside = Losses(found.lines[:, at], found.effective)
        for name in codes:
            if (own, name) in reference or (name, own) in reference:
                joint = reference[own, name] if (own, name) in reference else reference[name, own].transpose(0, 2, 1)
                segments += clearest(name, inside.table(codes[name][at], binnings[name].size), bins @ joint, parent)
    possible = sum(math.prod(len(options[name][0]) for name in key) for key in reference if set(key) <= set(options))
    z = -float(ndtri(SURE / 2 / possible))
    taken, rises = np.zeros(found.lines.shape[1], bool), list[float]()
    for segment in sorted((each for each in segments if each.low(z) > 0), key=clarity, reverse=True):
        if len(rises) == MOST_FOUND or segment.rise < max(rises, default=0) / 4:
            continue
        # Other descriptions of the same harm overlap those found by more than chance.
        members = segment.members(codes)
        if (members & taken).sum() / members.sum() <= 1.1 * taken.mean():
            taken, rises = taken | members, [*rises, segment.rise]
            high = 2 * segment.rise - segment.low(z)
            yield Measurement(
                "segment_brier_rise", (), segment.name, window, segment.rise, segment.low(z), high, segment.rows
            )
