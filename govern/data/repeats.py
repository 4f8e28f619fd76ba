"""Rows that share an id: copies of one row, or several scorings of one case."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from govern.config.task import Task
from govern.data.rows import Rows

COMPARED = ("time", "label", "decision", "weight", "treated", "entity")
"""Beside the scores and the columns without a role."""


@dataclass(frozen=True, eq=False)
class Repeats:
    copies: np.ndarray
    """Every copy of a row but the first."""
    replaced: np.ndarray
    """Scorings that a later one replaces."""
    unclear: np.ndarray
    """Rows with no id, and scorings of which it cannot be told which counts."""


def repeats(rows: Rows, task: Task, sound: np.ndarray) -> Repeats:
    """Two versions may each score an id once. Only copies are looked for among the rows that are not `sound`."""
    copies, replaced = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
    ids, roles = rows.roles["id"], rows.roles.column_names
    unclear = np.asarray(ids.is_null().to_numpy())
    if pc.count_distinct(ids).as_py() + ids.null_count < len(rows):
        codes = pc.dictionary_encode(ids).combine_chunks().indices.fill_null(-1).to_numpy() + 1
        at = np.flatnonzero((np.bincount(codes)[codes] > 1) & ~unclear)
        some = rows.take(at)
        compared = [name for name in roles if name in ("version", *COMPARED) or name.startswith("score")]
        frame = some.roles.select([*compared, "part", "nth"]).to_pandas().assign(id=codes[at]).set_index(at)
        for place, name in enumerate(task.other_columns):
            frame[f"x{place}"] = some.categories(name)[0]
        frame = frame.sort_values(["time", "part", "nth"]).drop(columns=["part", "nth"])
        copies[frame.index[frame.duplicated()]] = True
        scorings, key = frame[sound[frame.index] & ~copies[frame.index]], ["id", *{"version"} & set(roles)]
        if task.repeated_ids == "last":
            replaced[scorings.index[scorings.duplicated(key, keep="last")]] = True
        else:
            unclear[scorings.index[scorings.duplicated(key, keep=False)]] = True
    if "scored_again" in roles and task.repeated_ids == "last":
        replaced |= rows.roles["scored_again"].to_numpy() & ~copies
    elif "scored_before" in roles:
        unclear |= rows.roles["scored_before"].to_numpy()
    return Repeats(copies, replaced, unclear)
