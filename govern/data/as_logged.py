"""A window's columns in the source's own types, for a suite of expectations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from govern.data.rows import Rows
from govern.data.sources.table import Table, TableFragment

UNTYPED = -1
"""The shape of rows from text, which has no types but those that govern gives it."""


@dataclass(frozen=True, eq=False)
class AsLogged:
    """Fragments whose columns have the same types share a shape, and each shape has its own columns in the query."""

    table: Table
    names: Sequence[str]

    @cached_property
    def _shapes(self) -> dict[TableFragment, int]:
        known: dict[str, int] = {}
        shapes = {}
        for each in self.table.fragments:
            types = str(
                [(name, each[name].type, self._field(each, name)) for name in self.names if name in each.columns]
            )
            shapes[each] = UNTYPED if each.source.textual else known.setdefault(types, len(known))
        return shapes

    def _field(self, fragment: TableFragment, name: str) -> pa.Field | None:
        schema, own = fragment.source.schema, fragment[name].field
        return schema.field(own) if schema and own else None

    def reads(self, fragment: TableFragment) -> dict[str, str]:
        shape = self._shapes[fragment]
        if not self.names:
            return {}
        own = {f"own{shape}_{at}": fragment[name].sql for at, name in enumerate(self.names) if name in fragment.columns}
        if shape == UNTYPED:
            own = {}
        return own | {"shape": f"{shape}::SMALLINT", "own": f"hash({', '.join(own.values()) or 0})"}

    def _series(self, fragment: TableFragment, name: str, column: pa.ChunkedArray) -> Any:
        """As pandas would read it from the source."""
        field, schema = self._field(fragment, name), fragment.source.schema
        if field is None or schema is None:
            return column.to_pandas()
        if not pa.types.is_nested(field.type) and not isinstance(field.type, pa.BaseExtensionType):
            is_coded = pa.types.is_dictionary(field.type)
            column = column.cast(field.type.value_type).dictionary_encode() if is_coded else column.cast(field.type)
        return pa.table({field.name: column}, metadata=schema.metadata).to_pandas()[field.name].reset_index(drop=True)

    def frame(self, rows: Rows) -> Any:
        """None where some of the rows come from text."""
        import pandas as pd

        shapes = rows.role("shape")
        if shapes is None or (shapes == UNTYPED).any():
            return None
        frames = []
        for shape in np.unique(shapes):
            fragment = next(each for each, own in self._shapes.items() if own == shape)
            at = np.flatnonzero(shapes == shape)
            roles = rows.roles if len(at) == len(rows) else rows.roles.take(at)
            columns = {
                name: self._series(fragment, name, roles[f"own{shape}_{place}"])
                for place, name in enumerate(self.names)
                if name in fragment.columns
            }
            frames.append(pd.DataFrame(columns, index=pd.RangeIndex(len(at)), copy=False).set_index(at))
        return frames[0].reset_index(drop=True) if len(frames) == 1 else pd.concat(frames).sort_index()


def without_own(rows: Rows) -> Rows:
    return rows.without_roles("shape", *(name for name in rows.roles.column_names if name.startswith("own")))
