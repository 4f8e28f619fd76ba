"""The rows of one window, in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from propcache import cached_property

from govern.data.categories import TRUE, Spellings, key
from govern.data.windows import SPANS

UNLABELLED, UNKNOWN_LABEL, CONFLICTING, UNREADABLE = -1, -2, -3, -4
NARROW_FLOATS = {16: np.float16, 32: np.float32}


@dataclass(frozen=True)
class Rows:
    roles: pa.Table
    """score0.., label and, where the log has them: id, time, known, decision, weight, treated, version, repeats0..,
    and `bits` where some scores were logged as narrow floats."""
    columns: pa.Table
    """Features, subgroups and the like under their configured names: floats, booleans or text."""
    labels: tuple[str, ...]
    spellings: Spellings = field(default_factory=Spellings)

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

    def score_at_least(self, threshold: float) -> np.ndarray:
        """At each score's own precision: a 32-bit 0.7 is less than a 64-bit 0.7, and still reaches it."""
        score, bits = self.scores[:, 0], self.role("bits")
        reaches = np.asarray(score >= threshold)
        if bits is not None:
            with np.errstate(over="ignore"):
                for width, kind in NARROW_FLOATS.items():
                    reaches = np.where(bits == width, score.astype(kind) >= kind(threshold), reaches)
        return reaches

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
        """As pandas holds it, and as a model takes it: each category is spelled as it was logged."""
        import pandas as pd

        column = self.columns[name]
        series = (column.cast(pa.string()) if pa.types.is_dictionary(column.type) else column).to_pandas()
        return pd.to_numeric(series, errors="coerce") if name in self.spellings.numbered else series

    def is_number(self, name: str) -> bool:
        return bool(pa.types.is_floating(self.columns[name].type))

    def truth(self, name: str) -> np.ndarray:
        if self.is_number(name):
            return np.asarray(pc.not_equal(self.columns[name], 0).fill_null(False).to_numpy())
        codes, values = self.categories(name)
        return np.array([value is not None and key(str(value)) in TRUE for value in values])[codes]

    @cached_property
    def _categories(self) -> dict[str, tuple[np.ndarray, list[Any]]]:
        return {}

    def categories(self, name: str) -> tuple[np.ndarray, list[Any]]:
        """Each row's position in a list of the column's values, which ends in None for missing. Not all of them
        need occur."""
        if name not in self._categories:
            coded = pc.dictionary_encode(self.columns[name]).combine_chunks()
            codes = coded.indices.fill_null(len(coded.dictionary)).to_numpy()
            names = self.spellings.names(name, coded.dictionary.to_pylist())
            places = {each: at for at, each in enumerate(dict.fromkeys(names))}
            if len(places) < len(names):
                codes = np.array([*(places[each] for each in names), len(places)])[codes]
            self._categories[name] = codes, [*places, None]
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
        return rows.without_roles("decision", "bits")

    def without_roles(self, *names: str) -> "Rows":
        return replace(self, roles=self.roles.drop_columns([name for name in names if name in self.roles.column_names]))


def concat(parts: Sequence[Rows]) -> Rows:
    shared = [name for name in parts[0].roles.column_names if all(name in part.roles.column_names for part in parts)]
    roles = pa.concat_tables([part.roles.select(shared) for part in parts])
    return replace(parts[0], roles=roles, columns=pa.concat_tables([part.columns for part in parts]))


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
