"""Calendar windows. Times are naive and local to the monitor's time zone, so daylight saving moves no boundary."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from govern.config.task import Period

A_YEAR: dict[Period, int] = {"day": 366, "week": 53, "month": 12, "quarter": 4}
"""The most windows that can end within one year."""
SPANS = (1, 2, 4, 8, 16)
"""The numbers of recent windows over which evidence is pooled."""


@dataclass(frozen=True, order=True)
class Window:
    start: datetime
    end: datetime
    """The first moment after the window."""

    @classmethod
    def starting(cls, start: datetime, period: Period) -> "Window":
        if period in ("day", "week"):
            return cls(start, start + timedelta(days=1 if period == "day" else 7))
        year, month = divmod(start.year * 12 + start.month - 1 + (1 if period == "month" else 3), 12)
        return cls(start, datetime(year, month + 1, 1))

    @property
    def number(self) -> int:
        """Its place in the calendar: consecutive windows have consecutive numbers."""
        days = (self.end - self.start).days
        if days <= 7:
            return self.start.toordinal() // days
        return (self.start.year * 12 + self.start.month - 1) // (3 if days > 31 else 1)

    @property
    def name(self) -> str:
        """`2026-03-02`, `week of 2026-03-02`, `Mar 2026` or `Q1 2026`."""
        days = (self.end - self.start).days
        if days > 31:
            return f"Q{(self.start.month + 2) // 3} {self.start.year}"
        return f"{self.start:%b %Y}" if days > 7 else f"{'week of ' * (days == 7)}{self.start:%Y-%m-%d}"


def windows_from(start: datetime, period: Period, until: datetime) -> Iterator[Window]:
    """Each window from `start` that has closed by `until`."""
    window = Window.starting(start, period)
    while window.end <= until:
        yield window
        window = Window.starting(window.end, period)


def now() -> datetime:
    """The ledger's clock: naive UTC."""
    return datetime.now(UTC).replace(tzinfo=None)


def to_local(utc: datetime, zone: str) -> datetime:
    return utc.replace(tzinfo=UTC).astimezone(ZoneInfo(zone)).replace(tzinfo=None)


def to_utc(local: datetime, zone: str) -> datetime:
    return local.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC).replace(tzinfo=None)
