"""A schedule as one sentence."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from triggers.schedules.calendars import BusinessCalendar
from triggers.schedules.cron import Cron
from triggers.schedules.day_phrases import day_phrases, month_name
from triggers.schedules.rules import At, BusinessDay, Every, Rule
from triggers.schedules.time_phrases import at_times, every, time_phrases
from triggers.schedules.wording import Voice


def describe(
    rule: Rule, zone: ZoneInfo, calendar: BusinessCalendar | None, on_closed_day: str, language: str
) -> str:
    say = Voice(language)
    match rule:
        case Cron():
            text = _cron(rule, say, only_open_days=calendar is not None and on_closed_day == "skip")
        case Every():
            text = _interval(rule.interval, say)
        case At():
            local = rule.instant.astimezone(zone)
            month, number = month_name(local.month, say), "1º" if local.day == 1 else local.day
            day = say(f"on {local.day} {month} {local.year}", f"em {number} de {month} de {local.year}")
            time = at_times([(local.hour, local.minute, local.second)], say)
            text = f"{say('once', 'uma vez')}, {day}, {time}"
        case BusinessDay():
            time = at_times([(rule.time.hour, rule.time.minute, rule.time.second)], say)
            text = f"{time}, {_business_day(rule.n, say)}"
    if calendar and not isinstance(rule, BusinessDay):
        text += _closed_days(on_closed_day, say)
    if calendar and calendar.blackouts:
        text += say("; never during a blackout", "; nunca durante um bloqueio")
    return text[0].upper() + text[1:]


def _cron(rule: Cron, say: Voice, *, only_open_days: bool) -> str:
    times, listed = time_phrases(rule.pattern.times, say)
    return ", ".join(times + day_phrases(rule.pattern, say, say_every_day=listed and not only_open_days))


def _interval(interval: timedelta, say: Voice) -> str:
    hours, rest = divmod(interval.seconds, 3600)
    seconds = rest % 60 + interval.microseconds / 1_000_000
    return every({"day": interval.days, "hour": hours, "minute": rest // 60, "second": seconds}, say)


def _business_day(n: int, say: Voice) -> str:
    if n > 0:
        which = say.ordinal(n)
    elif n >= -3:
        which = (
            say("last", "último"),
            say("second-to-last", "penúltimo"),
            say("third-to-last", "antepenúltimo"),
        )[-n - 1]
    else:
        nth = say.ordinal(-n)
        return say(
            f"on the {nth} business day from the end of the month",
            f"no {nth} dia útil a contar do fim do mês",
        )
    return say(f"on the {which} business day of the month", f"no {which} dia útil do mês")


def _closed_days(policy: str, say: Voice) -> str:
    if policy == "skip":
        return say(", on business days only", ", somente em dias úteis")
    if policy == "next":
        return say(
            "; on a closed day, moved to the next business day",
            "; se não for dia útil, passa para o dia útil seguinte",
        )
    return say(
        "; on a closed day, moved to the previous business day",
        "; se não for dia útil, passa para o dia útil anterior",
    )
