"""What every kind of source offers."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Protocol

from govern.config.yamlfile import shown
from govern.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from govern.data.sources.names import Wanted
    from govern.data.sql import Database

WHOLE = ""
"""The name of the only part of a source that cannot be read in parts."""


@dataclass(frozen=True)
class Column:
    """As the source has it."""

    sql: str
    type: str
    half: bool = False
    """A 16-bit float, which DuckDB widens."""
    categorical: bool = False
    """The source declares it so."""
    utc: bool = False
    """Its times are in UTC, though their type does not say so."""
    in_json: bool = False
    """A row can leave it out."""
    field: str | None = None
    """Its name in `SourceFragment.schema`, unless it lies within another column."""
    decimal_comma: str = "false"
    """SQL: whether the row's `1,234` is less than 2."""


@dataclass(frozen=True)
class SourceFragment:
    """Parts that share their columns and their types."""

    relation: str
    header: Sequence[tuple[str, Column | None]]
    """None for a column that was not wanted."""
    parts: Sequence[str]
    part: str = "part"
    nth: str = "nth"
    malformed: str = "false"
    blank: str = "false"
    """These four are SQL: a row's part, its order in it, whether its fields cannot be told apart, and whether it is
    no row at all."""
    textual: bool = False
    """The source has no types of its own."""
    all_text: bool = False
    """Not even its numbers are its own."""
    guessed_header: bool = False
    """Some row was taken for its header."""
    in_json: bool = False
    """Its header has only the keys that some row has."""
    ordered: bool = True
    """Its rows keep their order from one reading to the next."""
    schema: "pa.Schema | None" = None
    line: Callable[[str, int], int | None] | None = None
    """The line of a file on which its nth row starts, counting rows from 0."""


@dataclass(frozen=True)
class Part:
    """A file, or a day of a database."""

    signature: str
    """It changes when the part does."""
    modified: datetime | None = None
    """In UTC. Only a plain file has it, since only that can be seen half written."""


def file_label(name: str) -> str:
    """For messages. A partition may be a very small group, so only a date or a number is given."""
    return re.sub(r"(?<==)(?![\d:T-]+/)[^/]*(?=/)", "*", shown(name))


class UnreadablePart(InputError):
    """The other parts may be fine."""

    def __init__(self, message: str, part: str = WHOLE) -> None:
        super().__init__(message)
        self.part = part


class Origin(Protocol):
    @property
    def label(self) -> str:
        """For messages. It holds no secret."""

    @property
    def parts(self) -> dict[str, Part]:
        """By name, as they were when first asked for. No row is fetched."""

    def fragments(self, db: "Database", wanted: "Wanted", parts: Collection[str]) -> Iterator[SourceFragment]: ...
