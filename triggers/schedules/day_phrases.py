"""The days, months and years of a cron expression, in words."""

from collections.abc import Sequence
from typing import NamedTuple

from health.phrases import phrase, phrase_in, series
from triggers.schedules.cron_days import LAST, CronDays, SpecialDay
from triggers.schedules.cron_fields import YEARS
from triggers.schedules.cron_parser import Pattern
from triggers.schedules.number_phrases import day_number, listed, spans, step_of


class _Weekday(NamedTuple):
    in_a_range: str
    in_full: str
    plural: str


_WEEKDAYS = (
    _Weekday(phrase_in("short", "Monday"), phrase_in("in full", "Monday"), phrase("Mondays")),
    _Weekday(phrase_in("short", "Tuesday"), phrase_in("in full", "Tuesday"), phrase("Tuesdays")),
    _Weekday(phrase_in("short", "Wednesday"), phrase_in("in full", "Wednesday"), phrase("Wednesdays")),
    _Weekday(phrase_in("short", "Thursday"), phrase_in("in full", "Thursday"), phrase("Thursdays")),
    _Weekday(phrase_in("short", "Friday"), phrase_in("in full", "Friday"), phrase("Fridays")),
    _Weekday(phrase_in("short", "Saturday"), phrase_in("in full", "Saturday"), phrase("Saturdays")),
    _Weekday(phrase_in("short", "Sunday"), phrase_in("in full", "Sunday"), phrase("Sundays")),
)
_MONTHS = (
    phrase_in("in a sentence", "January"),
    phrase_in("in a sentence", "February"),
    phrase_in("in a sentence", "March"),
    phrase_in("in a sentence", "April"),
    phrase_in("in a sentence", "May"),
    phrase_in("in a sentence", "June"),
    phrase_in("in a sentence", "July"),
    phrase_in("in a sentence", "August"),
    phrase_in("in a sentence", "September"),
    phrase_in("in a sentence", "October"),
    phrase_in("in a sentence", "November"),
    phrase_in("in a sentence", "December"),
)
# In Portuguese, Monday to Friday are feminine and the other two masculine. So there are two of each phrase.
_TURNS = {
    1: (phrase_in("Monday to Friday", "on the first"), phrase_in("weekend", "on the first")),
    2: (phrase_in("Monday to Friday", "on the second"), phrase_in("weekend", "on the second")),
    3: (phrase_in("Monday to Friday", "on the third"), phrase_in("weekend", "on the third")),
    4: (phrase_in("Monday to Friday", "on the fourth"), phrase_in("weekend", "on the fourth")),
    5: (phrase_in("Monday to Friday", "on the fifth"), phrase_in("weekend", "on the fifth")),
    LAST: (phrase_in("Monday to Friday", "on the last"), phrase_in("weekend", "on the last")),
}
_SATURDAY = 5


def month_name(month: int) -> str:
    return _MONTHS[month - 1]


def day_phrases(pattern: Pattern, *, say_every_day: bool) -> list[str]:
    days, months = pattern.days, pattern.months
    by_date, by_weekday = len(days.numbers) < 31, len(days.weekdays) < 7
    if days.either and not (by_date and by_weekday):
        by_date = by_weekday = False
    # "On the 1st of March" takes the months in; a span of months, or a plain weekday, has them after it.
    named = len(months) < 12 and all(len(span) <= 2 for span in spans(months, 12))
    folded = named and (by_date != by_weekday) and (by_date or days.nth != 0)
    of_month = (
        phrase("of {months}", months=series(map(month_name, months))) if folded else phrase("of the month")
    )

    phrases = []
    if by_date and by_weekday:
        link = phrase(" and also ") if days.either else phrase(", but only ")
        phrases.append(_dates(days, of_month) + link + _weekdays(days, of_month))
    elif by_date:
        phrases.append(_dates(days, of_month))
    elif by_weekday:
        phrases.append(_weekdays(days, of_month))
    elif say_every_day:
        phrases.append(phrase("every day"))
    if len(months) < 12 and not folded:
        phrases.append(_months(months))
    if pattern.years:
        phrases.append(_years(pattern.years))
    return phrases


def _dates(days: CronDays, of_month: str) -> str:
    parts = [_numbered_days(days.numbers)] if days.numbers else []
    return series([*parts, *map(_special_day, days.specials)]) + " " + of_month


def _numbered_days(numbers: Sequence[int]) -> str:
    step = step_of(numbers)
    if step == 2 and len(numbers) == 15 + numbers[0] % 2:
        return phrase("on odd days") if numbers[0] == 1 else phrase("on even days")
    first, last = day_number(numbers[0]), day_number(numbers[-1])
    if step == 1 and len(numbers) > 2:
        return phrase("from the {first} to the {last}", first=first, last=last)
    if step and len(numbers) > 7:
        return phrase("every {step} days from the {first} to the {last}", step=step, first=first, last=last)
    if len(numbers) == 1:
        return phrase("on the {day}", day=first)
    return phrase("on the {days}", days=listed(numbers, day_number))


def _special_day(special: SpecialDay) -> str:
    day = special.day
    if special.nearest_weekday:
        # A weekday is no business day: W knows weekends only, and no holidays.
        if day == 0:
            return phrase("on the last weekday")
        if day == 1:
            return phrase("on the first weekday")
        if day > 0:
            return phrase("on the weekday nearest the {day}", day=day_number(day))
        return phrase("on the weekday nearest to {day}", day=_before_the_last(-day))
    if day == 0:
        return phrase("on the last day")
    if day == -1:
        return phrase("on the second-to-last day")
    return _before_the_last(-day)


def _before_the_last(days: int) -> str:
    if days == 1:
        return phrase("1 day before the last day")
    return phrase("{days} days before the last day", days=days)


def _weekdays(days: CronDays, of_month: str) -> str:
    if days.nth:
        (weekday,) = days.weekdays
        return _TURNS[days.nth][weekday >= _SATURDAY] + " " + _WEEKDAYS[weekday].in_full + " " + of_month
    runs = spans(days.weekdays, 7)
    parts = [
        phrase_in(
            "weekdays",
            "{first} to {last}",
            first=_WEEKDAYS[run[0]].in_a_range,
            last=_WEEKDAYS[run[-1]].in_a_range,
        )
        for run in runs
        if len(run) > 2
    ]
    if single := sorted(weekday for run in runs if len(run) <= 2 for weekday in run):
        parts.append(_on_weekdays(single))
    return series(parts)


def _on_weekdays(weekdays: Sequence[int]) -> str:
    names = [_WEEKDAYS[day].plural for day in weekdays]
    before_weekend = sum(day < _SATURDAY for day in weekdays)
    if not before_weekend:
        return phrase_in("weekend", "on {days}", days=series(names))
    if before_weekend < len(names):
        names[before_weekend] = phrase_in("the weekend, after other days", "{day}", day=names[before_weekend])
    return phrase_in("Monday to Friday", "on {days}", days=series(names))


def _months(months: Sequence[int]) -> str:
    (first, *others) = spans(months, 12)
    if not others and len(first) > 2:
        return phrase("from {first} to {last}", first=month_name(first[0]), last=month_name(first[-1]))
    return phrase("in {months}", months=series(map(month_name, months)))


def _years(years: Sequence[int]) -> str:
    step, first, last = step_of(years), years[0], years[-1]
    if not step or len(years) <= (2 if step == 1 else 4):
        return phrase("in {years}", years=listed(years))
    pace = phrase("every {step} years", step=step) + " " if step > 1 else ""
    if last + step > YEARS.high:
        return pace + phrase("from {first} on", first=first)
    return pace + phrase("from {first} to {last}", first=first, last=last)
