"""From a Celery crontab to a cron expression with the same fire times."""

from collections.abc import Set
from itertools import groupby
from typing import Protocol

from triggers.specs import CalendarSpec

_DAY_NAMES = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_WEEKS_OF_A_MONTH = [set(range(first, min(first + 7, 32))) for first in range(1, 32, 7)]


class Crontab(Protocol):
    """What `celery.schedules.crontab` holds once it has parsed its fields. Sunday is 0."""

    minute: set[int]
    hour: set[int]
    day_of_month: set[int]
    month_of_year: set[int]
    day_of_week: set[int]


def expression_of(schedule: Crontab) -> tuple[str, CalendarSpec | None]:
    """Celery wants both day fields to match and cron takes either, so a calendar may hold the weekdays.

    It is built from the values that Celery parsed, since the two read some ranges and steps differently.
    """
    days, weekdays = _field(schedule.day_of_month, 1, 31), _field(schedule.day_of_week, 0, 6)
    calendar = None
    if "*" not in (days, weekdays):
        names = [_DAY_NAMES[day] for day in sorted(schedule.day_of_week)]
        if len(names) == 1 and schedule.day_of_month in _WEEKS_OF_A_MONTH:
            days, weekdays = "*", f"{names[0]}#{_WEEKS_OF_A_MONTH.index(schedule.day_of_month) + 1}"
        else:
            weekdays, calendar = "*", CalendarSpec.parse({"workweek": names})
    times = f"{_field(schedule.minute, 0, 59)} {_field(schedule.hour, 0, 23)}"
    return f"{times} {days} {_field(schedule.month_of_year, 1, 12)} {weekdays}", calendar


def _field(values: Set[int], low: int, high: int) -> str:
    ordered = sorted(values)
    if len(ordered) > 2 and ordered == list(range(low, high + 1, step := ordered[1] - ordered[0])):
        return "*" if step == 1 else f"*/{step}"
    runs = ([value for _, value in run] for _, run in groupby(enumerate(ordered), lambda p: p[1] - p[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
