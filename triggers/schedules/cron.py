"""The cron rule."""

from bisect import bisect_left
from calendar import monthrange
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from typing import ClassVar
from zoneinfo import ZoneInfo

from triggers.schedules.calendars import BusinessCalendar
from triggers.schedules.clock import DAY, LAST_DAY, wall_day
from triggers.schedules.cron_days import days_in_month
from triggers.schedules.cron_parser import Pattern, parse
from triggers.schedules.stretches import Stretch, in_real_time, once_each

_LAST_YEAR = date.fromordinal(LAST_DAY).year


@dataclass(frozen=True, slots=True)
class Cron:
    """A Unix or Quartz expression. One that is wrong, or names a day that never comes, is refused."""

    key: ClassVar[str] = "cron"
    expression: str
    pattern: Pattern = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        pattern = parse(self.expression)
        object.__setattr__(self, "pattern", pattern)
        object.__setattr__(self, "expression", pattern.expression)

    def days(self, first: int, zone: ZoneInfo, calendar: BusinessCalendar | None) -> Iterator[int]:
        start = date.fromordinal(first)
        pattern = self.pattern
        for year in pattern.years or range(start.year, _LAST_YEAR + 1):
            if year < start.year:
                continue
            passed = bisect_left(pattern.months, start.month) if year == start.year else 0
            for month in pattern.months[passed:]:
                eve, first_weekday, length = _month(year, month)
                days = days_in_month(pattern.days, first_weekday, length)
                for day in days[bisect_left(days, first - eve) :]:
                    yield eve + day

    def stretches(self, day: int, zone: ZoneInfo) -> list[Stretch]:
        times = self.pattern.times
        if self.pattern.follows_real_time:
            return in_real_time(times, wall_day(day, zone))

        def fires_at(wall: int) -> bool:
            its_day, wall = divmod(day * DAY + wall, DAY)
            index = bisect_left(times, wall)
            on_time = index < len(times) and times[index] == wall
            return on_time and next(self.days(its_day, zone, None), None) == its_day

        return once_each(times, wall_day(day, zone), fires_at)


@lru_cache(maxsize=1024)
def _month(year: int, month: int) -> tuple[int, int, int]:
    """The day before the month, its first weekday and its length."""
    return date(year, month, 1).toordinal() - 1, *monthrange(year, month)
