"""The DuckDB connection, and SQL in which users' text stays text."""

import re
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from govern.errors import InputError

Database = duckdb.DuckDBPyConnection
OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False}
MEMORY = "1GB"
"""Past this DuckDB spills to disk, so memory follows the largest window and not the history."""


def connect(owner: object, timezone: str) -> Database:
    """A private database that lasts, with its spill files, as long as `owner`."""
    spill = tempfile.TemporaryDirectory(prefix="govern-")
    db = duckdb.connect(config={**OFFLINE, "temp_directory": spill.name, "memory_limit": MEMORY})
    db.execute(f"SET GLOBAL TimeZone = {text(timezone)}; SET enable_progress_bar = false")
    # Joins are written with the narrow side on the right. Left to choose, DuckDB hashes the wide one.
    # Sharing subexpressions would try the rare spellings of a date on every row, which is most of a CSV file's time.
    db.execute("SET disabled_optimizers = 'join_order,build_side_probe_side,common_subexpressions'")
    # Prefetching holds a whole row group, and one of a wide file can be larger than the limit.
    db.execute("SET GLOBAL disable_parquet_prefetching = true")
    weakref.finalize(owner, _close, db, spill)
    return db


def _close(db: Database, spill: tempfile.TemporaryDirectory[str]) -> None:
    db.close()
    spill.cleanup()


def text(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def texts(values: Iterable[object]) -> str:
    return ", ".join(map(text, values))


def name(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Turn DuckDB's complaints, which quote whole rows, into a message that names only the place and the cause."""
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        message = str(error)
        if line := re.search(r"CSV Error on Line: (\d+)", message):
            file = re.search(r"^  file = (.*)$", message, re.M)
            counts = re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message)
            cause = "a quote is not closed, line ends are mixed, or the line is not CSV"
            if counts:
                cause = f"the line has more fields than the header's {counts[1]}"
            elif "unicode" in message.lower():
                cause = "not UTF-8 text. Save the file as UTF-8"
            raise InputError(f"{file[1] if file else label}:{line[1]}: {cause}.") from None
        if "state machine reached an invalid state" in message:
            raise InputError(
                f"{label}: mixes Windows and Unix line ends, or has a stray quote. Save it with one kind of line end."
            ) from None
        if place := re.search(
            r'Malformed JSON in file "(.*?)".*? line (\d+)|JSON transform error in file "(.*?)", in line (\d+)', message
        ):
            raise InputError(f"{place[1] or place[3]}:{place[2] or place[4]}: not a JSON object.") from None
        cause = "a value does not fit its column" if "Conversion" in message else message.splitlines()[0]
        raise InputError(f"{label}: cannot be read: {cause}") from None
