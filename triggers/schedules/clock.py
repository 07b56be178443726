"""Instants and wall-clock days as integers.

An instant is microseconds since 1970 in UTC, a day is a date's ordinal, and a wall time is microseconds since
that day's midnight. Integers are quick, and unlike datetimes they compare rightly in a repeated hour.
"""

from bisect import bisect_left
from datetime import UTC, date, datetime, timedelta, timezone
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from health.phrases import phrase
from triggers.schedules.errors import ScheduleError

SECOND = 1_000_000
DAY = 86_400 * SECOND
MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_DAY = _EPOCH.toordinal()

# Schedules keep well inside what `datetime` can hold, so that no move or offset overflows.
FIRST_DAY = date(1900, 1, 1).toordinal()
LAST_DAY = date(9000, 12, 31).toordinal()
FIRST_INSTANT = (FIRST_DAY - _EPOCH_DAY) * DAY
LAST_INSTANT = (LAST_DAY - _EPOCH_DAY) * DAY


def to_instant(moment: datetime, field: str = "after") -> int:
    if moment.utcoffset() is None:
        raise ScheduleError(
            field,
            phrase(
                "{field}: {moment} has no time zone. Add an offset, such as -03:00 or Z.",
                field=field,
                moment=moment.isoformat(),
            ),
        )
    return (moment - _EPOCH) // MICROSECOND


def to_datetime(instant: int) -> datetime:
    return _EPOCH + MICROSECOND * instant


def in_utc(moment: datetime, field: str) -> datetime:
    """The same instant in UTC, or the nearest one that schedules reach: people write 9999 for "never"."""
    return to_datetime(_within_reach(to_instant(moment, field)))


def with_offset(moment: datetime, zone: ZoneInfo) -> datetime:
    """The zone's wall time with a fixed offset. Two datetimes that share a ZoneInfo compare by wall time."""
    local = moment.astimezone(zone)
    return local.replace(tzinfo=timezone(local.utcoffset() or timedelta(0), local.tzname() or ""), fold=0)


def day_of(instant: int, zone: ZoneInfo) -> int:
    return to_datetime(_within_reach(instant)).astimezone(zone).toordinal()


def _within_reach(instant: int) -> int:
    return min(max(instant, FIRST_INSTANT), LAST_INSTANT)


class WallDay(NamedTuple):
    """How a day's wall times map to instants.

    The clock runs up to `stops` and goes on from `resumes`: a later time after a gap, an earlier one when an
    hour repeats. A wall time is the instant `before + wall` on one side, and `after + wall` on the other.
    """

    before: int
    after: int
    stops: int = DAY
    resumes: int = DAY

    @property
    def change(self) -> int:
        return self.before + self.stops


@lru_cache(maxsize=4096)
def wall_day(day: int, zone: ZoneInfo) -> WallDay:
    midnight = (day - _EPOCH_DAY) * DAY
    opening = datetime.fromordinal(day).replace(tzinfo=zone)
    old, new = _offset(opening), _offset(opening.replace(hour=23, minute=59, second=59, fold=1))
    if old == new:
        return WallDay(midnight - old, midnight - old)
    around = range(midnight - max(old, new), midnight + DAY - min(old, new) + SECOND, SECOND)
    change = around[bisect_left(around, True, key=lambda t: _offset(to_datetime(t).astimezone(zone)) == new)]
    stops, resumes = change + old - midnight, change + new - midnight
    if resumes < stops and (resumes < 0 or stops > DAY):
        # A repeat across midnight (Newfoundland until 2010) would interleave two days: it is passed over.
        resumes = stops
    return WallDay(midnight - old, midnight - new, stops, resumes)


def _offset(moment: datetime) -> int:
    return (moment.utcoffset() or timedelta(0)) // MICROSECOND
