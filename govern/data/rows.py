"""The rows of one window, in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from propcache import cached_property

from govern.data.windows import SPANS

UNLABELLED, UNKNOWN_LABEL, CONFLICTING = -1, -2, -3
TRUE = ("1", "true", "yes", "y", "t", "treated")


@dataclass(frozen=True)
class Rows:
    roles: pa.Table
    """score0.., label and, where the log has them: id, time, decision, weight, treated, version, repeats0.."""
    columns: pa.Table
    """Features, subgroups and the like under their configured names: floats, booleans or text."""
    labels: tuple[str, ...]

    def __len__(self) -> int:
        return int(self.roles.num_rows)

    def role(self, name: str) -> np.ndarray | None:
        return self.roles[name].to_numpy() if name in self.roles.column_names else None

    def _matrix(self, prefix: str, width: int) -> np.ndarray:
        columns = [self.role(f"{prefix}{at}") for at in range(width)]
        return np.array([column for column in columns if column is not None]).T

    @cached_property
    def scores(self) -> np.ndarray:
        """One column for a binary model, else one for each class."""
        return self._matrix("score", len(self.labels))

    @cached_property
    def label(self) -> np.ndarray:
        """The class number, or a negative code where there is none."""
        return np.asarray(self.roles["label"].to_numpy())

    @cached_property
    def time(self) -> np.ndarray:
        return np.asarray(self.roles["time"].to_numpy())

    @cached_property
    def weight(self) -> np.ndarray | None:
        return self.role("weight")

    @cached_property
    def repeats(self) -> np.ndarray | None:
        """How many rows the row's entity has in this window, the one before, and so on."""
        return self._matrix("repeats", SPANS[-1]) if "repeats0" in self.roles.column_names else None

    def numbers(self, name: str) -> np.ndarray:
        return np.asarray(self.columns[name].to_numpy(), dtype=float)

    def series(self, name: str) -> Any:
        """As pandas holds it."""
        column = self.columns[name]
        return (column.cast(pa.string()) if pa.types.is_dictionary(column.type) else column).to_pandas()

    def is_number(self, name: str) -> bool:
        return bool(pa.types.is_floating(self.columns[name].type))

    def truth(self, name: str) -> np.ndarray:
        column = self.columns[name]
        is_true = (
            pc.not_equal(column, 0)
            if self.is_number(name)
            else pc.is_in(pc.utf8_lower(column.cast(pa.string())), pa.array(TRUE))
        )
        return np.asarray(is_true.fill_null(False).to_numpy())

    @cached_property
    def _categories(self) -> dict[str, tuple[np.ndarray, list[Any]]]:
        return {}

    def categories(self, name: str) -> tuple[np.ndarray, list[Any]]:
        """Each row's position in a list of the column's values, which ends in None for missing. Not all of them
        need occur."""
        if name not in self._categories:
            coded = pc.dictionary_encode(self.columns[name]).combine_chunks()
            codes, values = (
                coded.indices.fill_null(len(coded.dictionary)).to_numpy(),
                [*coded.dictionary.to_pylist(), None],
            )
            self._categories[name] = codes, values
        return self._categories[name]

    def take(self, which: np.ndarray) -> "Rows":
        """By a mask or by positions."""
        at = np.flatnonzero(which) if which.dtype == bool else which
        columns = self.columns.take(at) if self.columns.num_columns else self.columns
        return replace(self, roles=self.roles.take(at), columns=columns)

    def with_roles(self, **arrays: np.ndarray) -> "Rows":
        return replace(
            self, roles=pa.table({**dict(zip(self.roles.column_names, self.roles.columns, strict=True)), **arrays})
        )

    def with_scores(self, scores: np.ndarray) -> "Rows":
        """The rows as another model would have scored them. The logged decisions were not that model's."""
        rows = self.with_roles(**{f"score{at}": column for at, column in enumerate(scores.T)})
        return replace(
            rows, roles=rows.roles.drop_columns([name for name in rows.roles.column_names if name == "decision"])
        )


def concat(parts: Sequence[Rows]) -> Rows:
    shared = [name for name in parts[0].roles.column_names if all(name in part.roles.column_names for part in parts)]
    roles = pa.concat_tables([part.roles.select(shared) for part in parts])
    return Rows(roles, pa.concat_tables([part.columns for part in parts]), parts[0].labels)


def time_order(rows: Rows) -> np.ndarray:
    """Rows of one moment are ordered by a hash of their id: the same in every run, and blind to how ids were given
    out."""
    from pandas.util import hash_array

    ids = (
        rows.roles["id"].cast(pa.string()).to_numpy()
        if "id" in rows.roles.column_names
        else np.ascontiguousarray(rows.scores[:, 0])
    )
    return np.lexsort((hash_array(ids, categorize=False), rows.time))
