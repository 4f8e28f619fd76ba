"""From rows to each subgroup's tally. A window is sorted by score once, and every subgroup keeps that order."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from govern.config.task import Task
from govern.data import subgroups
from govern.data.rows import UNLABELLED, Rows
from govern.data.subgroups import GroupKey
from govern.metrics.definitions import money
from govern.metrics.definitions.ranking import threshold_for
from govern.metrics.evidence.binning import Binning
from govern.metrics.evidence.group_stats import GroupStats, design_effect
from govern.metrics.evidence.sample import Sample, Undefined


def decide(scores: np.ndarray, task: Task, threshold: float | None) -> np.ndarray:
    """The class that the scores alone choose: by the threshold, the lowest expected cost, or the highest score."""
    if task.classes:
        return np.asarray((-(scores @ money.cost_matrix(task)) if task.priced else scores).argmax(axis=1))
    return np.asarray(scores[:, 0] >= (np.inf if threshold is None else threshold)).view(np.int8)


def _chosen(rows: Rows, task: Task, threshold: float | None) -> np.ndarray:
    """The same for logged scores, which may be narrow floats."""
    if task.classes or threshold is None:
        return decide(rows.scores, task, threshold)
    return rows.score_at_least(threshold).view(np.int8)


def decisions(rows: Rows, task: Task, threshold: float | None) -> np.ndarray:
    """The logged decision where there is one."""
    chosen, logged = _chosen(rows, task, threshold), rows.role("decision")
    return chosen if logged is None else np.where(logged >= 0, logged, chosen)


def row_prices(rows: Rows, task: Task) -> money.Prices | None:
    if set(task.money_columns) <= set(rows.columns.column_names):
        return money.prices(task, rows.numbers)
    return None


def _extras(rows: Rows, task: Task, threshold: float | None, decided: np.ndarray) -> dict[str, np.ndarray]:
    flags = [name for name in task.flags if name in rows.columns.column_names]
    extra = {f"flag {name}": rows.truth(name) for name in flags if rows.columns[name].null_count < len(rows)}
    if rows.role("decision") is not None and (threshold is not None or task.classes):
        extra["override"] = decided != _chosen(rows, task, threshold)
    if task.review_band:
        extra["review"] = rows.score_at_least(task.review_band[0]) & ~rows.score_at_least(task.review_band[1])
    if task.money_columns and (price := row_prices(rows, task)):
        extra |= {cell: np.broadcast_to(amount, len(rows)) for cell, amount in price.items()}
        extra["cost2"] = money.paid(price, rows.label == 1, decided == 1) ** 2
    return extra


def sorted_samples(
    rows: Rows, task: Task, threshold: float | None, carried: Mapping[str, np.ndarray] | None = None
) -> list[tuple[Sample, np.ndarray]]:
    """Each class's sample of all the rows, with the order that sorted it."""
    weight, decided = rows.weight, decisions(rows, task, threshold)
    label = (
        np.maximum(rows.label, UNLABELLED)
        if weight is None
        else np.where((weight > 0) & (rows.label >= 0), rows.label, UNLABELLED).astype(np.int8)
    )
    mass = None if weight is None else np.array([weight, weight**2, np.ones(len(rows))])
    extra, samples = _extras(rows, task, threshold, decided), []
    for at, score in enumerate(rows.scores.T):
        positive, order = at if task.classes else 1, np.argsort(score)
        samples.append(
            (
                Sample(
                    score, label, decided == positive, positive, mass, {**(extra if at == 0 else {}), **(carried or {})}
                ).take(order),
                order,
            )
        )
    return samples


def _tally(
    rows: Rows, task: Task, parts: list[tuple[Sample, np.ndarray]], binnings: Mapping[str, Binning]
) -> GroupStats:
    samples, repeats = [sample for sample, _ in parts], None
    if rows.repeats is not None:
        seen, label = rows.repeats[parts[0][1]], samples[0].label
        kinds = [seen, *(seen[label == at] for at in range(len(rows.labels)))]
        repeats = np.array([np.r_[len(kind), kind.sum(axis=0, dtype=float)] for kind in kinds])
        samples = [replace(sample, design_effect=design_effect([(0, repeats)])) for sample in samples]
    bins = {}
    for name, sample in zip(task.columns.score.values(), samples, strict=True):
        if (frozen := binnings.get(name)) and frozen.edges is not None:
            cuts = np.r_[0, np.searchsorted(sample.score, frozen.edges, "right"), [len(sample)] * 4]
            bins[name] = np.diff(sample.below(cuts))
    return GroupStats(tuple(samples), bins, repeats)


def tallies(
    rows: Rows,
    task: Task,
    threshold: float | None,
    binnings: Mapping[str, Binning],
    carried: Mapping[str, np.ndarray] | None = None,
) -> Iterator[tuple[GroupKey, GroupStats]]:
    """All rows first, then each subgroup. They are made one at a time, so only one is in memory beside the first."""
    whole = sorted_samples(rows, task, threshold, carried)
    yield (), _tally(rows, task, whole, binnings)
    for cuts in dict.fromkeys(task.subgroups):
        if any(cut.column not in rows.columns.column_names for cut in cuts):
            continue
        codes, keys = subgroups.split(rows, cuts)
        ends = np.cumsum(np.bincount(codes, minlength=len(keys)))[:-1]
        members = [np.split(np.argsort(codes[order], kind="stable"), ends) for _, order in whole]
        for at, key in enumerate(keys):
            parts = [
                (sample.take(places[at]), order[places[at]])
                for (sample, order), places in zip(whole, members, strict=True)
            ]
            yield key, _tally(rows, task, parts, binnings)


def _cheapest(task: Task, sample: Sample | None) -> float:
    if not task.probabilities:
        if sample is None or not sample.known.total:
            raise Undefined("a rank's cheapest threshold needs outcomes")
        return money.cheapest_threshold(sample, task)
    if task.money_columns and sample is not None:
        return money.break_even(money.mean_prices(sample, task))
    return money.break_even({cell: float(price) for cell, price in money.prices(task, lambda name: 1.0).items()})


def default_threshold(task: Task, rows: Rows | None) -> float | None:
    """The configured one; else the cheapest, raised until `rows` fit the capacity; else 0.5, or none for a rank."""
    if task.threshold is not None or task.classes:
        return 0.5 if task.threshold is None else task.threshold
    sample = sorted_samples(rows, task, None)[0][0] if rows and (task.priced or task.capacity) else None
    candidates = [threshold_for(sample, task.capacity)] if task.capacity and sample is not None else []
    with suppress(Undefined):
        candidates += [_cheapest(task, sample)] if task.priced else []
    return max(candidates, default=0.5 if task.probabilities else None)
