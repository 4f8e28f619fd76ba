"""The DuckDB connection, and SQL in which users' text stays text."""

import re
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING, Any, TypeAlias

from govern.errors import InputError, redact
from govern.scratch import Scratch

if TYPE_CHECKING:
    import duckdb

Database: TypeAlias = "duckdb.DuckDBPyConnection"
MEMORY = "1GB"
"""Past this DuckDB spills to disk, so memory follows the largest window and not the history."""
_serial = count()


def connect(owner: object, timezone: str) -> Database:
    """A private database that lasts, with its spill files, as long as `owner`."""
    import duckdb

    spill = Scratch()
    db = duckdb.connect(
        config={"autoinstall_known_extensions": False, "temp_directory": str(spill.path), "memory_limit": MEMORY}
    )
    db.execute(f"SET GLOBAL TimeZone = {text(timezone)}; SET enable_progress_bar = false")
    # Joins are written with the narrow side on the right. Left to choose, DuckDB hashes the wide one.
    # Sharing subexpressions would try the rare spellings of a date on every row, which is most of a CSV file's time.
    db.execute("SET disabled_optimizers = 'join_order,build_side_probe_side,common_subexpressions'")
    # Prefetching holds a whole row group, and one of a wide file can be larger than the limit.
    db.execute("SET GLOBAL disable_parquet_prefetching = true")
    db.execute("SET python_enable_replacements = false")  # a user's query must not find this program's variables
    weakref.finalize(owner, _close, db, spill)
    return db


def _close(db: Database, spill: Scratch) -> None:
    db.close()
    spill.close()


def text(value: object) -> str:
    return "'" + str(value).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def texts(values: Iterable[object]) -> str:
    return ", ".join(map(text, values))


def name(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def fresh(what: str) -> str:
    """A name for a new relation."""
    return f"{what}_{next(_serial)}"


@contextmanager
def lent(db: Database, rows: Any) -> Iterator[str]:
    """Arrow's rows as a relation, for a while."""
    db.register(relation := fresh("lent"), rows)
    try:
        yield relation
    finally:
        db.unregister(relation)


def _cause(message: str, otherwise: str) -> str:
    """DuckDB's complaints quote whole rows, so only those about names and syntax are repeated."""
    if message.startswith(("Binder Error", "Catalog Error", "Parser Error")):
        return redact(message.splitlines()[0].partition(": ")[2].rstrip("."))
    if re.search("Invalid unicode|not valid UTF-?8", message, re.I):
        return "not UTF-8 text. Save the file as UTF-8"
    if "Conversion Error" in message:
        return "a value does not fit the type that it is cast to or compared with"
    if "JSON" in message[:60]:
        return "it is cut short, or is not JSON"
    return otherwise


@contextmanager
def reading(label: str, otherwise: str = "it is cut short or damaged") -> Iterator[None]:
    """Turn DuckDB's complaints into a message that names only the place and the cause."""
    import duckdb

    try:
        yield
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        line = re.match(r"[\w ]+: CSV Error on Line: (\d+)", str(error))
        place = f"{label}:{line[1]}" if line else label
        raise InputError(f"{place}: cannot be read: {_cause(str(error), otherwise)}.") from None
