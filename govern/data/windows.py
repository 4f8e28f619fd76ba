"""Calendar windows. Times are naive and local to the monitor's time zone, so daylight saving moves no boundary."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from govern.config.task import Period

A_YEAR: dict[Period, int] = {"hour": 8_784, "day": 366, "week": 53, "month": 12, "quarter": 4}
"""The most windows that can end within one year."""
SPANS = (1, 2, 4, 8, 16)
"""The numbers of recent windows over which evidence is pooled."""
HOUR = timedelta(hours=1)
LENGTHS = {"hour": HOUR, "day": timedelta(days=1), "week": timedelta(days=7)}


@dataclass(frozen=True, order=True)
class Window:
    start: datetime
    end: datetime
    """The first moment after the window."""

    @classmethod
    def starting(cls, start: datetime, period: Period) -> "Window":
        if period in LENGTHS:
            return cls(start, start + LENGTHS[period])
        year, month = divmod(start.year * 12 + start.month - 1 + (1 if period == "month" else 3), 12)
        return cls(start, datetime(year, month + 1, 1))

    @classmethod
    def holding(cls, moment: datetime, period: Period) -> "Window":
        start = moment.replace(minute=0, second=0, microsecond=0)
        if period != "hour":
            start = start.replace(hour=0)
        if period == "week":
            start -= timedelta(days=start.weekday())
        if period in ("month", "quarter"):
            start = start.replace(day=1, month=start.month - ((start.month - 1) % 3 if period == "quarter" else 0))
        return cls.starting(start, period)

    @property
    def is_hour(self) -> bool:
        return self.end - self.start == HOUR

    def written(self, moment: datetime) -> str:
        """Its start or its end, as JSON, tags and tables give them."""
        return f"{moment:%Y-%m-%dT%H:%M}" if self.is_hour else f"{moment:%Y-%m-%d}"

    @property
    def key(self) -> str:
        return self.written(self.start)

    @property
    def number(self) -> int:
        """Its place in the calendar: consecutive windows have consecutive numbers."""
        if self.is_hour:
            return self.start.toordinal() * 24 + self.start.hour
        days = (self.end - self.start).days
        if days <= 7:
            return self.start.toordinal() // days
        return (self.start.year * 12 + self.start.month - 1) // (3 if days > 31 else 1)

    @property
    def name(self) -> str:
        """`2026-03-02 14:00`, `2026-03-02`, `week of 2026-03-02`, `Mar 2026` or `Q1 2026`."""
        if self.is_hour:
            return f"{self.start:%Y-%m-%d %H:%M}"
        days = (self.end - self.start).days
        if days > 31:
            return f"Q{(self.start.month + 2) // 3} {self.start.year}"
        return f"{self.start:%b %Y}" if days > 7 else f"{'week of ' * (days == 7)}{self.start:%Y-%m-%d}"


ALL_TIME = Window(datetime(1, 1, 1), datetime(9999, 1, 1))
"""The one window of a log that is not cut by time."""


def windows_from(start: datetime, period: Period, until: datetime) -> Iterator[Window]:
    """Each window from `start` that has closed by `until`."""
    window = Window.starting(start, period)
    while window.end <= until:
        yield window
        window = Window.starting(window.end, period)


def is_skipped(window: Window, zone: str) -> bool:
    """Whether it is the hour that clocks jump over."""
    return window.is_hour and to_local(to_utc(window.start, zone), zone) >= window.end


def now() -> datetime:
    """The ledger's clock: naive UTC."""
    return datetime.now(UTC).replace(tzinfo=None)


def to_local(utc: datetime, zone: str) -> datetime:
    return utc.replace(tzinfo=UTC).astimezone(ZoneInfo(zone)).replace(tzinfo=None)


def to_utc(local: datetime, zone: str) -> datetime:
    return local.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC).replace(tzinfo=None)
