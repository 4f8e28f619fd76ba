"""Acting on a score changes the outcome. Untreated and control rows stand in for all, weighted by how they were
chosen."""

import numpy as np

from govern.config.task import Task
from govern.data import subgroups
from govern.data.rows import UNLABELLED, Rows

FEWEST_CONTROLS, MOST_WEIGHT, MOST_UNCOVERED = 3, 100, 0.01


def strata(rows: Rows, task: Task, treated: np.ndarray) -> np.ndarray:
    """Rows that had one chance of treatment: the leaves of a tree on the score, the decision and the subgroups.

    It splits only where a chi-square of about 20 says that the chance differs, so it finds a cut-off exactly and
    leaves a random holdout whole.
    """
    from sklearn.tree import DecisionTreeClassifier

    known = rows.columns.column_names
    cuts = dict.fromkeys(cut for cuts in task.subgroups for cut in cuts if cut.column in known)
    decided = [decision for decision in [rows.role("decision")] if decision is not None]
    inputs = np.column_stack([rows.scores, *decided, *(subgroups.split(rows, [cut])[0] for cut in cuts)])
    tree = DecisionTreeClassifier(
        min_samples_leaf=20, max_leaf_nodes=32, min_impurity_decrease=10 / len(rows), random_state=0
    )
    return np.asarray(tree.fit(inputs, treated).apply(inputs))


def untreated(rows: Rows, task: Task) -> tuple[Rows, str | None]:
    """The rows reweighted, and the reason if too few were left untreated for their outcomes to be judged."""
    treated = rows.role("treated")
    if treated is None or not treated.any():
        return rows, None
    weight, leaf = np.ones(len(rows)) if rows.weight is None else rows.weight, strata(rows, task, treated)
    everyone, controls = np.bincount(leaf, weight), np.bincount(leaf, weight * ~treated)
    covered = (np.bincount(leaf, ~treated) >= FEWEST_CONTROLS) & (everyone <= MOST_WEIGHT * controls) & (controls > 0)
    # Where nobody can stand in for them, treated rows keep their weight, so that drift and volumes stay right.
    factor = np.where(covered[leaf], ~treated * (everyone / np.maximum(controls, 1e-300))[leaf], 1.0)
    reweighted = rows.with_roles(
        weight=weight * factor, label=np.where(treated, UNLABELLED, rows.label).astype(np.int8)
    )
    uncovered = ~covered[leaf]
    if (uncovered & treated).mean() <= MOST_UNCOVERED:
        return reweighted, None
    left = int((uncovered & ~treated).sum())
    return (
        reweighted,
        f"too few control rows: {left:,} of {uncovered.sum():,} like those treated were left untreated. "
        "Hold back a random share",
    )
