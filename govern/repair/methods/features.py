"""Which columns a new model may use: never a protected one, an identifier, or one that gives the outcome away."""

from dataclasses import dataclass

import numpy as np
from scipy.stats.contingency import association, crosstab
from sklearn.metrics import roc_auc_score

from govern.config.project import Monitor
from govern.data.rows import Rows
from govern.metrics.evidence.binning import freeze

PROXY = 0.5
"""Cramer's V from which a feature is reported as standing in for a protected column."""
LEAK_AUC, PURE, MOST_CATEGORIES = 0.97, 0.99, 1_000


@dataclass(frozen=True)
class Screening:
    allowed: list[str]
    refused: dict[str, str]
    notes: list[str]


def _gives_away(codes: np.ndarray, values: np.ndarray | None, event: np.ndarray) -> bool:
    """It ranks almost perfectly by itself, or one of its values marks a quarter of the events and nothing else."""
    rows, events = np.bincount(codes), np.bincount(codes, event)
    if (events[(events >= PURE * rows) & (rows >= 20)]).sum() >= 0.25 * event.sum() and event.mean() < 0.3:
        return True
    # Each row is scored by its bin's rate in the other half of the rows, so that rare bins cannot flatter.
    half = np.arange(len(codes)) % 2
    counts = [np.bincount(codes * 2 + half, line, 2 * len(rows)).reshape(-1, 2) for line in (event, None)]
    rankings = [((counts[0] + event.mean()) / (counts[1] + 1))[codes, 1 - half]]
    rankings += [] if values is None else [sign * np.nan_to_num(values) for sign in (1, -1)]
    return bool(max(roc_auc_score(event, each) for each in rankings) > LEAK_AUC)


def screen(rows: Rows, offered: list[str], monitor: Monitor) -> Screening:
    """`rows` are recent ones from before the gate, with the champion's scores."""
    named, refused = monitor.columns, {}
    codes = {
        name: freeze(rows, name).of(rows, name).astype(np.intp)
        for name in (*offered, *monitor.protected)
        if name in rows.columns.column_names
    }
    classes = [number for number in np.unique(rows.label) if monitor.classes or number == 1]
    scored = ~np.isnan(rows.scores[:, 0])
    # Where the champion itself ranks almost perfectly the problem is just easy, and a strong feature is no leak.
    easy = (
        not monitor.classes
        and len(np.unique(rows.label[scored])) == 2
        and roc_auc_score(rows.label[scored], rows.scores[scored, 0]) > LEAK_AUC - 0.02
    )
    for name in offered:
        values = rows.numbers(name) if name in codes and rows.is_number(name) else None
        if name in monitor.protected:
            refused[name] = "is protected"
        elif name not in codes:
            refused[name] = "is not in the predictions"
        elif name in (named.outcome, named.outcome_time, named.treated, named.decision, *monitor.flags):
            refused[name] = "is known only after scoring, so it leaks the outcome"
        elif name in (named.id, named.entity) or (
            values is None and len(np.unique(rows.categories(name)[0])) > min(MOST_CATEGORIES, len(rows) / 2)
        ):
            refused[name] = "identifies rows"
        elif not easy and any(_gives_away(codes[name], values, rows.label == number) for number in classes):
            refused[name] = "all but gives the outcome away, so it is taken to leak it"
    allowed = [name for name in offered if name not in refused]
    notes = [f"'{name}' {why}, and is not used." for name, why in refused.items()]
    for protected in (name for name in monitor.protected if name in codes):
        for name in allowed:
            table = crosstab(codes[name], codes[protected]).count
            if min(table.shape) > 1 and table.size < len(rows) / 5 and (strength := association(table)) >= PROXY:
                notes.append(
                    f"'{name}' acts as a proxy for the protected '{protected}' (Cramer's V {strength:.2f}). "
                    "It is used; review that."
                )
    return Screening(allowed, refused, notes)
