"""A schedule as one sentence."""

from datetime import date, timedelta
from zoneinfo import ZoneInfo

from health.phrases import edited, joined, phrase
from triggers.schedules.calendars import BusinessCalendar
from triggers.schedules.cron import Cron
from triggers.schedules.day_phrases import day_phrases, month_name
from triggers.schedules.number_phrases import ordinal
from triggers.schedules.rules import At, BusinessDay, Every, Rule
from triggers.schedules.time_phrases import at_times, every, time_phrases

_FROM_THE_END = {
    -1: phrase("on the last business day of the month"),
    -2: phrase("on the second-to-last business day of the month"),
    -3: phrase("on the third-to-last business day of the month"),
}
_CLOSED_DAYS = {
    "skip": phrase(", on business days only"),
    "next": phrase("; on a closed day, moved to the next business day"),
    "previous": phrase("; on a closed day, moved to the previous business day"),
}


def describe(rule: Rule, zone: ZoneInfo, calendar: BusinessCalendar | None, on_closed_day: str) -> str:
    match rule:
        case Cron():
            text = _cron(rule, only_open_days=calendar is not None and on_closed_day == "skip")
        case Every():
            text = _interval(rule.interval)
        case At():
            local = rule.instant.astimezone(zone)
            time = at_times([(local.hour, local.minute, local.second)])
            text = phrase("once, {day}, {time}", day=_on(local), time=time)
        case BusinessDay():
            time = at_times([(rule.time.hour, rule.time.minute, rule.time.second)])
            text = time + ", " + _business_day(rule.n)
    if calendar and not isinstance(rule, BusinessDay):
        text += _CLOSED_DAYS[on_closed_day]
    if calendar and calendar.blackouts:
        text += phrase("; never during a blackout")
    return edited(text, lambda sentence: sentence[0].upper() + sentence[1:])


def _cron(rule: Cron, *, only_open_days: bool) -> str:
    times, listed = time_phrases(rule.pattern.times)
    return joined(", ", times + day_phrases(rule.pattern, say_every_day=listed and not only_open_days))


def _interval(interval: timedelta) -> str:
    hours, rest = divmod(interval.seconds, 3600)
    seconds = rest % 60 + interval.microseconds / 1_000_000
    return every({"day": interval.days, "hour": hours, "minute": rest // 60, "second": seconds})


def _on(day: date) -> str:
    if day.day == 1:  # Portuguese writes only this one as an ordinal.
        return phrase("on 1 {month} {year}", month=month_name(day.month), year=day.year)
    return phrase("on {day} {month} {year}", day=day.day, month=month_name(day.month), year=day.year)


def _business_day(n: int) -> str:
    if n > 0:
        return phrase("on the {nth} business day of the month", nth=ordinal(n))
    return _FROM_THE_END.get(n) or phrase(
        "on the {nth} business day from the end of the month", nth=ordinal(-n)
    )
