"""What a log holds, in a form small enough to remember between runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from govern.config import limits
from govern.config.task import Source, Task
from govern.data.sources import files
from govern.data.windows import Window, windows_from
from govern.errors import InputError

LONGEST_GAP = timedelta(days=5 * 366)


WindowDigests = dict[datetime, tuple[str, datetime]]
"""For each window that some rows fall in: the sum of their hashes, and their newest time."""


def merged(parts: Iterable[WindowDigests]) -> WindowDigests:
    found: WindowDigests = {}
    for start, (digest, newest) in (each for held in parts for each in held.items()):
        before = found.get(start, ("0", newest))
        found[start] = str(int(before[0]) + int(digest)), max(before[1], newest)
    return found


def parts_of(source: Source, time: str | None) -> dict[str, str]:
    """A source's files, or a database's days, each with a signature that changes when it does. No row is fetched."""
    if source.path is not None:
        return files.find(source.path)
    from govern.data.sources.database import Database

    return Database(source, time).parts()


@dataclass(frozen=True)
class Contents:
    """One window's."""

    digest: str
    newest: datetime
    outcomes: list[tuple[datetime | None, str]]
    """Digests by the midnight before which those outcomes were known; None where the log does not say."""

    def as_of(self, moment: datetime) -> list[str]:
        return [self.digest, *(digest for day, digest in self.outcomes if day is None or day <= moment)]


def span(starts: Sequence[datetime], task: Task, label: str) -> list[Window]:
    """Every window from the first that has predictions to the last, the empty ones between them too."""
    if not starts or not task.window:
        return []
    for before, after in pairwise(starts):
        if after - before > LONGEST_GAP:
            raise InputError(
                f"{label}: column '{task.columns.time}' jumps from {before:%Y-%m-%d} to {after:%Y-%m-%d}. "
                "Correct or remove the rows with the stray date."
            )
    found = list(windows_from(starts[0], task.window, Window.starting(starts[-1], task.window).end))
    if len(found) > limits.WINDOWS:
        raise InputError(f"{label} spans {len(found):,} windows. The limit is {limits.WINDOWS:,}.")
    return found


@dataclass(frozen=True)
class Pulled:
    """Remembered between runs, so that sources and parts which have not changed are not read."""

    signature: str
    reference: str
    reference_columns: dict[str, str]
    contents: dict[datetime, Contents]
    parts: dict[str, WindowDigests]
    """By a digest of the part's name and signature, and of the settings."""
