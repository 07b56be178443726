"""Reading a cron expression of either dialect: Debian's five fields, or Quartz's six or seven."""

import re
from calendar import monthrange
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from health.phrases import alternatives, phrase
from triggers.schedules import cron_fields as fields
from triggers.schedules.clock import SECOND
from triggers.schedules.cron_days import CronDays, days_in_month
from triggers.schedules.errors import ScheduleError

LONGEST_EXPRESSION = 1000
_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_EVERY_KIND_OF_YEAR = range(2000, 2028)
_WEEKDAY_NUMBER = re.compile(r"(?<![0-9#/])[0-9]+")


class TimesOfDay(Sequence[int]):
    """Each combination of the hours, minutes and seconds as a wall time, in order, without storing them."""

    __slots__ = ("hours", "minutes", "seconds")

    def __init__(self, hours: tuple[int, ...], minutes: tuple[int, ...], seconds: tuple[int, ...]) -> None:
        self.hours, self.minutes, self.seconds = hours, minutes, seconds

    def __len__(self) -> int:
        return len(self.hours) * len(self.minutes) * len(self.seconds)

    def __getitem__(self, index: Any) -> Any:
        rest, second = divmod(index, len(self.seconds))
        hour, minute = divmod(rest, len(self.minutes))
        return (self.hours[hour] * 3600 + self.minutes[minute] * 60 + self.seconds[second]) * SECOND


class Pattern(NamedTuple):
    expression: str
    times: TimesOfDay
    days: CronDays
    months: tuple[int, ...]
    years: tuple[int, ...] | None
    follows_real_time: bool


@lru_cache(maxsize=16_384)
def parse(typed: str) -> Pattern:
    expression = _cleaned(typed)
    parts = _SHORTHANDS.get(expression, expression).split()
    if not 5 <= len(parts) <= 7:
        raise ScheduleError(
            "cron",
            phrase(
                "{typed!r} is not a cron expression. Write 5 fields (minute, hour, day, month, day of "
                "week), Quartz's 6 or 7 (seconds first, year last), or one of {shorthands}.",
                typed=typed.strip(),
                shorthands=", ".join(_SHORTHANDS),
            ),
        )
    quartz = len(parts) > 5
    second, minute, hour, day, month, weekday, year = [*parts, "*"][:7] if quartz else ["0", *parts, "*"]
    seconds, minutes = fields.SECONDS.values(second), fields.MINUTES.values(minute)
    times = TimesOfDay(fields.HOURS.values(hour), minutes, seconds)
    if quartz:
        _refuse_ambiguous_numbers(parts)
    pattern = Pattern(
        expression,
        times,
        CronDays.parse(day, weekday, fields.QUARTZ_WEEKDAYS if quartz else fields.UNIX_WEEKDAYS),
        fields.MONTHS.values(month),
        None if year == "*" else fields.YEARS.values(year),
        any(text.startswith(("*", "0/", "/")) for text in (minute, hour)),
    )
    if quartz:
        _require_one_day_field(day, weekday)
    if not _has_a_day(pattern):
        field, text = (fields.QUARTZ_WEEKDAYS, weekday) if day in ("*", "?") else (fields.DAYS, day)
        where = repr(month) if year == "*" else f"{month!r} ({year})"
        raise field.error(
            text,
            phrase(
                "no such day comes in month {where}, so it would never fire. Change the day or the month; L "
                "is a month's last day.",
                where=where,
            ),
        )
    return pattern


def with_weekday_names(field: str, sunday: int) -> str:
    """A day-of-week field with names for its numbers, where Sunday has the number `sunday`."""
    return _WEEKDAY_NUMBER.sub(lambda n: fields.DAY_NAMES[(int(n[0]) - sunday) % 7][:3].upper(), field)


def _cleaned(typed: str) -> str:
    if len(typed) > LONGEST_EXPRESSION:
        raise ScheduleError(
            "cron",
            phrase(
                "A cron expression has at most {most} characters. Use ranges and steps.",
                most=LONGEST_EXPRESSION,
            ),
        )
    # Text copied from a page or a document brings invisible marks and typographic dashes.
    text = re.sub("[\u2010-\u2013\u2212]", "-", re.sub("[\ufeff\u200b]", "", typed))
    text = " ".join(text.split())
    return text.lower() if text.startswith("@") else text.upper()


def _require_one_day_field(day: str, weekday: str) -> None:
    if day == weekday == "?":
        raise fields.DAYS.error(
            day,
            phrase("only one of the two day fields may be ?. Write * for every day."),
        )
    if day not in ("*", "?") and weekday not in ("*", "?"):
        raise fields.QUARTZ_WEEKDAYS.error(
            weekday,
            phrase(
                "the day of month is set too ({day!r}), and Quartz takes only one. Put ? in the other.",
                day=day,
            ),
        )


def _refuse_ambiguous_numbers(parts: list[str]) -> None:
    """Without a `?` it may come from a tool that has seconds but, unlike Quartz, numbers Sunday as 0."""
    weekday = parts[5]
    numbers = [int(number) for number in _WEEKDAY_NUMBER.findall(weekday)]
    if parts[3] != "*" or not numbers or max(numbers) > 7:
        return

    def spelled(sunday: int) -> str:
        return repr(" ".join([*parts[:3], "?", parts[4], with_weekday_names(weekday, sunday), *parts[6:]]))

    readings = [spelled(0)] if 0 in numbers else [spelled(1), spelled(0)]
    raise fields.QUARTZ_WEEKDAYS.error(
        weekday,
        phrase(
            "that is ambiguous, as Sunday is 1 in Quartz and 0 in Unix cron. Write {readings}.",
            readings=alternatives(readings),
        ),
    )


def _has_a_day(pattern: Pattern) -> bool:
    return any(
        days_in_month(pattern.days, *monthrange(year, month))
        for year in pattern.years or _EVERY_KIND_OF_YEAR
        for month in pattern.months
    )
