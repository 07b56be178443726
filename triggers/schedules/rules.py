"""The rules besides cron.

Every rule answers two questions: `days` lists, from a given one on, the days that may have slots, and
`stretches` gives the slots of one such day, in order, with wall times as their `times`.
"""

import datetime as dt
from calendar import monthrange
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar
from zoneinfo import ZoneInfo

from health.phrases import phrase
from triggers.schedules.calendars import BusinessCalendar
from triggers.schedules.clock import DAY, LAST_DAY, MICROSECOND, SECOND, day_of, in_utc, to_instant, wall_day
from triggers.schedules.cron import Cron
from triggers.schedules.durations import format_duration
from triggers.schedules.errors import ScheduleError
from triggers.schedules.stretches import Stretch, once_each

# Dates and weekdays line up again after 28 years: what has not come by then is taken never to come.
SEARCH_DAYS = 29 * 366


@dataclass(frozen=True, slots=True)
class Every:
    """Slots at `anchor + n * interval` for n >= 0, in real time whatever the clock shows."""

    key: ClassVar[str] = "every"
    interval: dt.timedelta
    anchor: dt.datetime

    def __post_init__(self) -> None:
        object.__setattr__(self, "anchor", in_utc(self.anchor, "start"))
        if self.interval < dt.timedelta(seconds=1):
            raise ScheduleError(
                "every",
                phrase(
                    "An interval of {interval} is too short. Use 1s or more.",
                    interval=format_duration(self.interval),
                ),
            )

    def instants(self, low: int, high: int) -> range:
        """The slots with low <= instant < high."""
        anchor, step = to_instant(self.anchor), self.interval // MICROSECOND
        return range(max(anchor, low + (anchor - low) % step), high, step)

    def days(self, first: int, zone: ZoneInfo, calendar: BusinessCalendar | None) -> Iterator[int]:
        while first < LAST_DAY:
            clock = wall_day(first, zone)
            coming = self.instants(min(clock.before, clock.after), 0).start
            first = max(first, day_of(coming, zone))
            yield first
            first += 1

    def stretches(self, day: int, zone: ZoneInfo) -> list[Stretch]:
        clock = wall_day(day, zone)
        sides = ((clock.before, 0, min(clock.stops, DAY)), (clock.after, max(clock.resumes, 0), DAY))
        stretches = []
        for base, low, high in sides:
            if instants := self.instants(base + low, base + high):
                times = range(instants.start - base, instants.stop - base, instants.step)
                stretches.append(Stretch(times, range(len(times)), base))
        return stretches


@dataclass(frozen=True, slots=True)
class At:
    """A single slot."""

    key: ClassVar[str] = "at"
    instant: dt.datetime

    def __post_init__(self) -> None:
        object.__setattr__(self, "instant", in_utc(self.instant, "at"))

    def days(self, first: int, zone: ZoneInfo, calendar: BusinessCalendar | None) -> Iterator[int]:
        day = self.instant.astimezone(zone).toordinal()
        if day >= first:
            yield day

    def stretches(self, day: int, zone: ZoneInfo) -> list[Stretch]:
        wall = _wall_time(self.instant.astimezone(zone).time())
        return [Stretch((wall,), range(1), to_instant(self.instant) - wall)]


@dataclass(frozen=True, slots=True)
class BusinessDay:
    """The nth business day of each month that has one; a negative `n` counts from the month's end."""

    key: ClassVar[str] = "business_day"
    n: int
    time: dt.time

    def __post_init__(self) -> None:
        if not 1 <= abs(self.n) <= 31:
            raise ScheduleError(
                "business_day",
                phrase(
                    "There is no business day {number}. Use 1 to 31, or -1 for the month's last.",
                    number=self.n,
                ),
            )
        if self.time.tzinfo is not None:
            raise ScheduleError(
                "time",
                phrase("Write the time without an offset, as in 06:00, and put the zone in `timezone`."),
            )

    def days(self, first: int, zone: ZoneInfo, calendar: BusinessCalendar | None) -> Iterator[int]:
        assert calendar is not None, "Timetable refuses this rule without a calendar"
        month, latest = dt.date.fromordinal(first).replace(day=1), first
        while month.toordinal() <= min(LAST_DAY, latest + SEARCH_DAYS):
            length = monthrange(month.year, month.month)[1]
            dates = range(month.toordinal(), month.toordinal() + length)
            wanted = abs(self.n)
            for day in dates if self.n > 0 else reversed(dates):
                wanted -= calendar.closure(dt.date.fromordinal(day)) is None
                if not wanted:
                    if day >= first:
                        yield (latest := day)
                    break
            month += dt.timedelta(days=length)

    def stretches(self, day: int, zone: ZoneInfo) -> list[Stretch]:
        return once_each((_wall_time(self.time),), wall_day(day, zone), fires_at=lambda wall: False)


def _wall_time(time: dt.time) -> int:
    return (time.hour * 3600 + time.minute * 60 + time.second) * SECOND + time.microsecond


Rule = Cron | Every | At | BusinessDay
