"""Which outcomes count: silence as a negative, and the population that has outcomes at all."""

import numpy as np

from govern.config.task import Task
from govern.data.labels import key
from govern.data.rows import UNLABELLED, Rows
from govern.data.subgroups import category


def members(rows: Rows, task: Task) -> np.ndarray:
    """Whether each row is in the population. A reference that lacks the column is taken to hold only members."""
    inside = np.ones(len(rows), bool)
    for name, wanted in (each for each in task.population.items() if each[0] in rows.columns.column_names):
        codes, values = rows.categories(name)
        inside &= np.isin([key(category(value)) for value in values], [key(value) for value in wanted])[codes]
    return inside


def counted(rows: Rows, task: Task, final: bool) -> Rows:
    label = rows.label
    if task.positives_only and final:
        label = np.where(label == UNLABELLED, 0, label)
    if task.population:
        label = np.where(members(rows, task), label, UNLABELLED)
    return rows if label is rows.label else rows.with_roles(label=label.astype(np.int8))
