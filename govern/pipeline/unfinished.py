"""Tell a file that is still being written from one that is damaged. Neither can be read."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from govern.clock import Clock
from govern.config.project import Monitor
from govern.data.contents import NO_TIME, Unfinished
from govern.data.windows import Window, to_local

MOST_UNFINISHED = 16
GRACE = timedelta(days=1)


def _numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)]


def _shape(name: str) -> str:
    return re.sub(r"\d+", "9", name)


def named_day(name: str) -> datetime | None:
    """The last day that a name such as `2026-03-02.csv`, `dt=20260302/a.csv` or `2026-03.csv` can stand for."""
    dates = re.findall(r"(?<![\da-f])(20\d\d)[-_/]?([01]\d)(?:[-_/]?([0-3]\d))?(?![\da-f])", name)
    with suppress(ValueError, IndexError):
        year, month, day = dates[-1]
        first = datetime(int(year), int(month), int(day or 1))
        return (first + timedelta(days=1) if day else Window.starting(first, "month").end) - timedelta(hours=1)
    return None


def latest_window(name: str, starts: Mapping[str, Sequence[datetime]], dated: bool) -> datetime | None:
    """The latest that a file can belong to, by its place among those that are numbered like it. None if it is the
    last. `starts` has the windows of each readable file, where files are `dated`."""
    alike = sorted((each for each in starts if _shape(each) == _shape(name)), key=_numbers)
    later = [each for each in alike if _numbers(each) > _numbers(name)]
    if not dated:
        return NO_TIME if later else None
    before = [max(starts[each]) for each in alike if each not in later and starts[each]]
    after = [min(starts[each]) for each in later if starts[each]]
    # Where the next file is older than the one before, the numbers are not dates: each host may have its own.
    return after[0] if after and not (before and before[-1] > after[0]) else None


def is_being_written(file: Unfinished, monitor: Monitor, clock: Clock) -> bool:
    now, modified = (to_local(each, clock.zone) for each in (clock.started_utc, file.modified))
    if modified < min(Window.holding(now, monitor.window).start, now - GRACE):
        return False
    return file.before is None or file.before >= Window.holding(clock.as_of, monitor.window).start
