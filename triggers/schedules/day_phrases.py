"""The days, months and years of a cron expression, in words."""

from collections.abc import Sequence
from itertools import groupby

from triggers.schedules.cron_days import LAST, CronDays, SpecialDay
from triggers.schedules.cron_fields import DAY_NAMES, MONTH_NAMES, YEARS
from triggers.schedules.cron_parser import Pattern
from triggers.schedules.number_phrases import listed, spans, step_of
from triggers.schedules.wording import Voice

_DAYS = ("segunda", "terça", "quarta", "quinta", "sexta", "sábado", "domingo")
_MONTHS = (
    *("janeiro", "fevereiro", "março", "abril", "maio", "junho"),
    *("julho", "agosto", "setembro", "outubro", "novembro", "dezembro"),
)
_TURNS = {
    1: ("first", "primeir"),
    2: ("second", "segund"),
    3: ("third", "terceir"),
    4: ("fourth", "quart"),
    5: ("fifth", "quint"),
    LAST: ("last", "últim"),
}
_SATURDAY = 5


def month_name(month: int, say: Voice) -> str:
    return say(MONTH_NAMES[month - 1], _MONTHS[month - 1])


def day_phrases(pattern: Pattern, say: Voice, *, say_every_day: bool) -> list[str]:
    days, months = pattern.days, pattern.months
    by_date, by_weekday = len(days.numbers) < 31, len(days.weekdays) < 7
    if days.either and not (by_date and by_weekday):
        by_date = by_weekday = False
    # "On the 1st of March" takes the months in; a span of months, or a plain weekday, has them after it.
    named = len(months) < 12 and all(len(span) <= 2 for span in spans(months, 12))
    folded = named and (by_date != by_weekday) and (by_date or days.nth != 0)
    of_month = say("of the month", "do mês")
    if folded:
        of_month = f"{say('of', 'de')} {say.join(month_name(month, say) for month in months)}"

    phrases = []
    if by_date and by_weekday:
        dates, weekdays = _dates(days, of_month, say), _weekdays(days, of_month, say)
        link = say(" and also ", " e também ") if days.either else say(", but only ", ", mas somente ")
        phrases.append(dates + link + weekdays)
    elif by_date:
        phrases.append(_dates(days, of_month, say))
    elif by_weekday:
        phrases.append(_weekdays(days, of_month, say))
    elif say_every_day:
        phrases.append(say("every day", "todos os dias"))
    if len(months) < 12 and not folded:
        phrases.append(_months(months, say))
    if pattern.years:
        phrases.append(_years(pattern.years, say))
    return phrases


def _dates(days: CronDays, of_month: str, say: Voice) -> str:
    parts = [_numbered_days(days.numbers, say)] if days.numbers else []
    parts += [_special_day(special, say) for special in days.specials]
    return f"{say.join(parts)} {of_month}"


def _numbered_days(numbers: Sequence[int], say: Voice) -> str:
    step = step_of(numbers)
    if step == 2 and len(numbers) == 15 + numbers[0] % 2:
        return (
            say("on odd days", "nos dias ímpares")
            if numbers[0] == 1
            else say("on even days", "nos dias pares")
        )
    first, last = numbers[0], numbers[-1]
    english = say.ordinal(first), say.ordinal(last)
    opens = "1º" if first == 1 else first
    if step == 1 and len(numbers) > 2:
        return say(f"from the {english[0]} to the {english[1]}", f"do dia {opens} ao dia {last}")
    if step and len(numbers) > 7:
        return say(
            f"every {step} days from the {english[0]} to the {english[1]}",
            f"a cada {step} dias, do dia {opens} ao dia {last}",
        )
    s = "s" * (len(numbers) > 1)
    portuguese = "no dia 1º" if list(numbers) == [1] else f"no{s} dia{s} {listed(numbers, say)}"
    return say(f"on the {listed(numbers, say, say.ordinal)}", portuguese)


def _special_day(special: SpecialDay, say: Voice) -> str:
    day = special.day
    if special.nearest_weekday:
        # Not "dia útil": W knows weekends only, and no holidays.
        if day == 0:
            return say("on the last weekday", "no último dia de semana (seg. a sex.)")
        if day == 1:
            return say("on the first weekday", "no primeiro dia de semana (seg. a sex.)")
        nearest = say("on the weekday nearest", "no dia de semana (seg. a sex.) mais próximo")
        if day > 0:
            return f"{nearest} {say(f'the {say.ordinal(day)}', f'do dia {day}')}"
        return f"{nearest} {say('to', 'de')} {_before_the_last(-day, say)}"
    if day == 0:
        return say("on the last day", "no último dia")
    if day == -1:
        return say("on the second-to-last day", "no penúltimo dia")
    return _before_the_last(-day, say)


def _before_the_last(days: int, say: Voice) -> str:
    s = "s" * (days > 1)
    return say(f"{days} day{s} before the last day", f"{days} dia{s} antes do último dia")


def _weekdays(days: CronDays, of_month: str, say: Voice) -> str:
    def name(weekday: int) -> str:
        return say(DAY_NAMES[(weekday + 1) % 7], _DAYS[weekday])

    if days.nth:
        (weekday,), (english, stem) = days.weekdays, _TURNS[days.nth]
        portuguese = (
            f"na {stem}a {name(weekday)}-feira" if weekday < _SATURDAY else f"no {stem}o {name(weekday)}"
        )
        return f"{say(f'on the {english} {name(weekday)}', portuguese)} {of_month}"
    runs = spans(days.weekdays, 7)
    long = [run for run in runs if len(run) > 2]
    parts = [say(f"{name(r[0])} to {name(r[-1])}", f"de {name(r[0])} a {name(r[-1])}") for r in long]
    if single := sorted(weekday for run in runs if len(run) <= 2 for weekday in run):
        portuguese = " e ".join(
            f"{'aos' if weekend else 'às'} {say.join(f'{name(day)}s' for day in group)}"
            for weekend, group in groupby(single, key=lambda day: day >= _SATURDAY)
        )
        parts.append(say(f"on {say.join(f'{name(day)}s' for day in single)}", portuguese))
    return say.join(parts)


def _months(months: Sequence[int], say: Voice) -> str:
    (first, *others) = spans(months, 12)
    if not others and len(first) > 2:
        opens, closes = month_name(first[0], say), month_name(first[-1], say)
        return say(f"from {opens} to {closes}", f"de {opens} a {closes}")
    return f"{say('in', 'em')} {say.join(month_name(month, say) for month in months)}"


def _years(years: Sequence[int], say: Voice) -> str:
    step, first, last = step_of(years), years[0], years[-1]
    if not step or len(years) <= (2 if step == 1 else 4):
        return f"{say('in', 'em')} {listed(years, say)}"
    pace = say(f"every {step} years ", f"a cada {step} anos ") if step > 1 else ""
    if last + step > YEARS.high:
        return pace + say(f"from {first} on", f"a partir de {first}")
    return pace + say(f"from {first} to {last}", f"de {first} a {last}")
