"""The two day fields of a cron expression, and the days of a month that they pick."""

import re
from functools import lru_cache
from typing import NamedTuple

from health.phrases import phrase
from triggers.schedules.cron_fields import DAYS, QUARTZ_WEEKDAYS, Field

LAST = -1
_SPECIAL_DAY = re.compile(r"(?:L(?:-(?P<back>[0-9]+))?|(?P<day>[0-9]+)(?=W))(?P<weekday>W)?")


class SpecialDay(NamedTuple):
    """`L`, `L-n`, `nW`, `LW` or `L-nW`. A `day` of 0 or less counts back from the month's last."""

    day: int
    nearest_weekday: bool

    def in_month(self, first_weekday: int, length: int) -> int | None:
        day = self.day if self.day > 0 else length + self.day
        if not 1 <= day <= length:
            return None
        weekday = (first_weekday + day - 1) % 7
        if not self.nearest_weekday or weekday < 5:
            return day
        if weekday == 5:
            return day - 1 if day > 1 else day + 2
        return day + 1 if day < length else day - 2


class CronDays(NamedTuple):
    """Weekdays count from Monday as 0. `nth` picks one of the weekday's turns in the month, or is 0."""

    numbers: tuple[int, ...]
    specials: tuple[SpecialDay, ...]
    weekdays: tuple[int, ...]
    nth: int
    either: bool

    @classmethod
    def parse(cls, of_month: str, of_week: str, dialect: Field) -> "CronDays":
        of_month, of_week = ("*" if text == "?" else text for text in (of_month, of_week))
        # Debian's rule looks only at the first character, so `*/2` counts as a field that is not set.
        either = not of_month.startswith("*") and not of_week.startswith("*")
        return cls(*_days_of_month(of_month, dialect), *_days_of_week(of_week, dialect), either)


@lru_cache(maxsize=8192)
def days_in_month(days: CronDays, first_weekday: int, length: int) -> tuple[int, ...]:
    month = range(1, length + 1)
    by_number = {*days.numbers, *(special.in_month(first_weekday, length) for special in days.specials)}
    by_weekday = [day for day in month if (first_weekday + day - 1) % 7 in days.weekdays]
    if days.nth:
        by_weekday = by_weekday[-1:] if days.nth == LAST else by_weekday[days.nth - 1 : days.nth]
    picked = by_number.union(by_weekday) if days.either else by_number.intersection(by_weekday)
    return tuple(day for day in month if day in picked)


def _days_of_month(text: str, dialect: Field) -> tuple[tuple[int, ...], tuple[SpecialDay, ...]]:
    numbers: set[int] = set()
    specials: set[SpecialDay] = set()
    # `*/100,1-7` is a known crontab idiom: it starts with a star, so both day fields have to match.
    idiom = dialect is not QUARTZ_WEEKDAYS and text.startswith("*") and "," in text
    for term in text.split(","):
        if match := _SPECIAL_DAY.fullmatch(term):
            back = int(match["back"] or 0)
            if back > 30:
                raise DAYS.error(term, phrase("L counts back 30 days at most."))
            day = DAYS.value(match["day"]) if match["day"] else -back
            specials.add(SpecialDay(day, bool(match["weekday"])))
        else:
            numbers.update(DAYS.term(term, text, any_step=idiom))
    return tuple(sorted(numbers)), tuple(sorted(specials, key=lambda special: (special.day <= 0, special)))


def _days_of_week(text: str, dialect: Field) -> tuple[tuple[int, ...], int]:
    nth = 0
    if text == "L" and dialect is QUARTZ_WEEKDAYS:
        text = "SAT"
    if "#" in text or re.search(r"\wL\b", text):
        match = re.fullmatch(r"(\w+)(?:#([1-5])|L)", text)
        if not match:
            raise dialect.error(
                text,
                phrase(
                    "# and L take a single day, as in MON#2 (from #1 to #5) or FRIL. For several, add a "
                    "trigger for each."
                ),
            )
        text, nth = match[1], int(match[2] or LAST)
    return tuple(sorted((value - dialect.low - 1) % 7 for value in dialect.values(text))), nth
