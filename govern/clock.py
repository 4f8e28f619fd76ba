"""The time as a run sees it. Times are naive: in UTC where a name says so, else in the monitor's zone."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta

from govern.data.windows import now, to_local, to_utc
from govern.errors import UsageError


@dataclass(frozen=True)
class Clock:
    started_utc: datetime
    zone: str
    given: datetime | None = None
    """The midnight that `--as-of` names."""

    @classmethod
    def start(cls, zone: str, given: datetime | None = None) -> "Clock":
        clock = cls(now(), zone, given)
        if given and given > to_local(clock.started_utc, zone):
            raise UsageError(f"--as-of {given:%Y-%m-%d} is in the future. Nothing is known of that day yet.")
        return clock

    def now_utc(self) -> datetime:
        """When something that is done now takes effect."""
        return now()

    @property
    def as_of(self) -> datetime:
        return self.given or to_local(self.started_utc, self.zone).replace(microsecond=0)

    @property
    def as_of_utc(self) -> datetime:
        return to_utc(self.as_of, self.zone)

    @property
    def known_by(self) -> datetime:
        """Outcomes count up to this midnight. A run for today takes all of today's."""
        return self.given or datetime.combine(self.as_of.date() + timedelta(days=1), time())

    @property
    def replays(self) -> bool:
        """Whether it acts as of an earlier day."""
        return self.as_of.date() < to_local(self.started_utc, self.zone).date()
