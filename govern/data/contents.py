"""What a log holds, in a form small enough to remember between runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from govern.config import limits
from govern.config.task import Task
from govern.data.schema import Schema
from govern.data.windows import Window, is_skipped, windows_from
from govern.errors import InputError

LONGEST_GAP = timedelta(days=5 * 366)
NO_TIME = datetime.min
"""It stands for the window of the rows that have none."""


WindowDigests = dict[datetime, tuple[str, datetime]]
"""For each window that some rows fall in: the sum of their hashes, and their newest time."""


def merged(parts: Iterable[WindowDigests]) -> WindowDigests:
    whole: WindowDigests = {}
    for start, (digest, newest) in (each for held in parts for each in held.items()):
        before = whole.get(start, ("0", newest))
        whole[start] = str(int(before[0]) + int(digest)), max(before[1], newest)
    return whole


@dataclass(frozen=True)
class Contents:
    """One window's."""

    digest: str
    newest: datetime
    outcomes: list[tuple[datetime | None, str]]
    """Digests of its outcomes, and of what else bears on it from outside its rows, by the midnight before which each
    was known; None where the log does not say."""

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
    filled, windows = set(starts), []
    for window in windows_from(starts[0], task.window, Window.starting(starts[-1], task.window).end):
        if window.start in filled or not is_skipped(window, task.timezone):
            windows.append(window)
        if len(windows) > limits.WINDOWS:
            raise InputError(f"{label} spans more windows than the limit of {limits.WINDOWS:,}.")
    return windows


@dataclass(frozen=True)
class Held:
    """What one part of the predictions held."""

    key: str
    """A digest of its signature, and of the settings."""
    windows: WindowDigests


@dataclass(frozen=True)
class Unfinished:
    """A file that cannot be read, and may still be being written."""

    error: str
    of_outcomes: bool
    modified: datetime
    """In UTC."""
    before: datetime | None
    """Its rows are no newer than the window that holds this time, as far as that can be told."""


@dataclass(frozen=True)
class Pulled:
    """Remembered between runs, so that sources and parts which have not changed are not read."""

    signature: str
    reference: str
    reference_columns: dict[str, str]
    contents: dict[datetime, Contents]
    parts: dict[str, Held]
    """By a digest of the part's name."""
    schema: Schema
    unfinished: list[Unfinished]
