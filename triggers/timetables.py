"""From a stored trigger to the timetable that says when it is due."""

import json
from dataclasses import replace
from datetime import datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple

from executors.errors import phrase
from triggers.models import Trigger
from triggers.schedules import (
    At,
    BusinessCalendar,
    BusinessDay,
    Cron,
    Every,
    Rule,
    ScheduleError,
    Timetable,
    zone,
)
from triggers.specs import CalendarSpec


class Schedule(NamedTuple):
    """The columns of a trigger that decide its slots. `calendar` is the calendar's definition, in JSON."""

    cron: str
    every: float | None
    at: datetime | None
    business_day: int | None
    time: time | None
    anchor: datetime | None
    timezone: str
    start_at: datetime | None
    end_at: datetime | None
    on_closed_day: str
    shift: int
    calendar: str | None


def schedule_of(trigger: Trigger) -> Schedule:
    calendar = json.dumps(trigger.calendar.definition, sort_keys=True) if trigger.calendar else None
    return Schedule._make([*(getattr(trigger, name) for name in Schedule._fields[:-1]), calendar])


def timetable_of(trigger: Trigger) -> Timetable:
    """Raises ValueError for a row that holds no valid schedule. Select the calendar with the trigger."""
    return timetable_for(schedule_of(trigger))


def past_timetable_of(trigger: Trigger, start: datetime, end: datetime) -> Timetable:
    """Its slots from `start` to `end`, also from before it was made. A naive time is in its own zone."""
    timetable = timetable_of(trigger)
    start, end = (
        moment if moment.tzinfo else moment.replace(tzinfo=timetable.zone) for moment in (start, end)
    )
    if start > end:
        raise ValueError(phrase("the range ends before it begins."))
    if start.year < 1971:
        raise ValueError(phrase("the range must begin in 1971 or later."))
    rule = timetable.rule
    if isinstance(rule, Every) and rule.anchor > start:
        rule = Every(rule.interval, rule.anchor - (rule.anchor - start) // rule.interval * rule.interval)
    return replace(
        timetable, rule=rule, start=max(start, timetable.start or start), end=min(end, timetable.end or end)
    )


@lru_cache(maxsize=4096)
def timetable_for(schedule: Schedule) -> Timetable:
    return Timetable(
        _rule(schedule),
        zone(schedule.timezone),
        schedule.start_at,
        schedule.end_at,
        _calendar(schedule.calendar) if schedule.calendar else None,
        schedule.on_closed_day,
        timedelta(seconds=schedule.shift),
    )


def _rule(schedule: Schedule) -> Rule:
    if schedule.cron:
        return Cron(schedule.cron)
    if schedule.every is not None and schedule.anchor:
        return Every(timedelta(seconds=schedule.every), schedule.anchor)
    if schedule.at:
        return At(schedule.at)
    if schedule.business_day is not None and schedule.time is not None:
        return BusinessDay(schedule.business_day, schedule.time)
    raise ScheduleError("cron", phrase("It has no schedule. Give it cron, every, at or business_day."))


@lru_cache(maxsize=256)
def _calendar(definition: str) -> BusinessCalendar:
    return CalendarSpec.model_validate_json(definition).business_calendar()
