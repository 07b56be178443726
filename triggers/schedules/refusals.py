"""Why a well-formed schedule will never run, in words."""

from datetime import datetime
from zoneinfo import ZoneInfo

from health.phrases import phrase
from triggers.schedules.cron import Cron
from triggers.schedules.errors import ScheduleError
from triggers.schedules.rules import At, BusinessDay, Rule
from triggers.schedules.time_phrases import date_and_time


def ends_too_soon(end: datetime, next_run: datetime, zone: ZoneInfo) -> ScheduleError:
    ends, runs = date_and_time(end.astimezone(zone)), date_and_time(next_run.astimezone(zone))
    return ScheduleError(
        "end",
        phrase(
            "It ends at {ends}, which leaves out even its next run, at {runs}. Set a later end, or remove "
            "it.",
            ends=ends,
            runs=runs,
        ),
    )


def all_closed() -> ScheduleError:
    return ScheduleError(
        "calendar",
        phrase(
            "The calendar closes every time that this schedule is due. Change the schedule or the calendar, "
            "or move closed days with `on_closed_day`."
        ),
    )


def already_over(rule: Rule, zone: ZoneInfo, start: datetime | None = None) -> ScheduleError:
    if start:
        when = date_and_time(start.astimezone(zone))
        return ScheduleError(
            "start",
            phrase(
                "It starts at {when}, after the last time that it is due. Set an earlier start.", when=when
            ),
        )
    if isinstance(rule, At):
        when = date_and_time(rule.instant.astimezone(zone))
        return ScheduleError(
            "at",
            phrase("The run set for {when} would be in the past. Choose a later time.", when=when),
        )
    if isinstance(rule, BusinessDay):
        return ScheduleError(
            "business_day",
            phrase(
                "No month has {days} business days on this calendar. Use -1 for the month's last.",
                days=abs(rule.n),
            ),
        )
    if isinstance(rule, Cron) and rule.pattern.years:
        years = rule.expression.split()[-1]
        return ScheduleError(
            "cron",
            phrase(
                "The year field has {years!r}: its last run is in the past. Use a later year, or *.",
                years=years,
            ),
        )
    return ScheduleError(
        rule.key,
        phrase("This schedule never comes due in {zone}. Change it, or its time zone.", zone=zone.key),
    )
