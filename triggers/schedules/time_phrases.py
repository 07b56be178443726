"""The times of day of a schedule, in words."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import product

from health.phrases import phrase, phrase_in, series
from triggers.schedules.cron_parser import TimesOfDay
from triggers.schedules.number_phrases import listed, period_of, spans, step_of

Time = tuple[int, int, int]
_UNITS = {
    "day": (phrase_in("unit", "day"), phrase_in("unit", "days")),
    "hour": (phrase_in("unit", "hour"), phrase_in("unit", "hours")),
    "minute": (phrase_in("unit", "minute"), phrase_in("unit", "minutes")),
    "second": (phrase_in("unit", "second"), phrase_in("unit", "seconds")),
}
_OF_EVERY_HOUR = " " + phrase("of every hour")
_FEW_TIMES = 4
_FEW_WINDOWS = 3


def time_phrases(times: TimesOfDay) -> tuple[list[str], bool]:
    """The phrases, and whether they are a plain list of times rather than something that recurs."""
    hours, minutes, seconds = times.hours, times.minutes, times.seconds
    if len(times) > _FEW_TIMES:
        if len(seconds) > 1:
            return _by_the_second(times), False
        if len(minutes) > 1:
            return _by_the_minute(times), False
        if phrases := _by_the_hour(times):
            return phrases, False
    return [at_times(list(product(hours, minutes, seconds)))], True


def at_times(times: Sequence[Time]) -> str:
    with_seconds = any(second for _, _, second in times)
    clocks = series(_clock(time, with_seconds) for time in times)
    # In Portuguese, one o'clock takes a singular article.
    if times[0][0] == 1:
        return phrase_in("one o'clock", "at {time}", time=clocks)
    return phrase("at {time}", time=clocks)


def every(amounts: Mapping[str, float]) -> str:
    """As in "every minute" or "every 1 hour and 30 minutes"."""
    parts = [(amount, _UNITS[unit][amount != 1]) for unit, amount in amounts.items() if amount]
    words = [phrase("{amount:.8g} {unit}", amount=amount, unit=unit) for amount, unit in parts]
    if len(parts) == 1 and parts[0][0] == 1:
        words = [parts[0][1]]
    return phrase("every {interval}", interval=series(words))


def date_and_time(moment: datetime) -> str:
    """To the second, with its offset. In English it is ISO 8601."""
    day, _, time = moment.isoformat(timespec="seconds").partition("T")
    parts = dict(zip(("year", "month", "day"), day.split("-"), strict=True))
    return phrase("{year}-{month}-{day}T{time}{offset}", **parts, time=time[:8], offset=time[8:])


def _by_the_hour(times: TimesOfDay) -> list[str]:
    hours, (minute,), (second,) = times.hours, times.minutes, times.seconds
    period = period_of(hours, 24)
    if period and hours[0] == minute == second == 0:
        return [every({"hour": period})]
    if period == 1:
        mark = _at_marks("minute", [minute])
        if second:
            mark += " " + phrase("and second {second}", second=second)
        return [every({"hour": 1}), mark]
    if (step := step_of(hours)) > 1:
        return [every({"hour": step}), _window(hours, times)]
    runs = spans(hours, 24)
    if len(runs) <= _FEW_WINDOWS and all(len(run) > 1 for run in runs):
        return [every({"hour": 1}), *_hours(times)]
    return []


def _by_the_minute(times: TimesOfDay) -> list[str]:
    minutes, (second,) = times.minutes, times.seconds
    hours, windowed = _hours(times), _has_windows(times.hours)
    period = period_of(minutes, 60)
    if period:
        phrases = [every({"minute": period})]
        if minutes[0] and not windowed:
            phrases.append(phrase("starting at minute {minute}", minute=minutes[0]))
    elif len(times.hours) == 1 and (step := step_of(minutes)):
        phrases = [every({"minute": step})]
    else:
        phrases = [_at_marks("minute", minutes) + ("" if hours else _OF_EVERY_HOUR)]
    if second and not windowed:
        phrases.append(_at_marks("second", [second]))
    return phrases + hours


def _by_the_second(times: TimesOfDay) -> list[str]:
    minutes, seconds = times.minutes, times.seconds
    hours, all_minutes = _hours(times), len(minutes) == 60
    if period := period_of(seconds, 60):
        phrases = [every({"second": period})]
        if seconds[0] and not _has_windows(times.hours):
            phrases.append(phrase("starting at second {second}", second=seconds[0]))
    else:
        phrases = [_at_marks("second", seconds) + (" " + phrase("of every minute") if all_minutes else "")]
    if not all_minutes and not (len(times.hours) == 1 and len(spans(minutes)) == 1):
        phrases.append(_during_minutes(minutes) + ("" if hours else _OF_EVERY_HOUR))
    return phrases + hours


def _hours(times: TimesOfDay) -> list[str]:
    hours = times.hours
    if len(hours) == 24:
        return []
    if _has_windows(hours):
        return [series(_window(run, times) for run in spans(hours, 24))]
    if period_of(hours, 24) == 2:
        return [phrase("in odd hours") if hours[0] else phrase("in even hours")]
    return [phrase("during hours {numbers}", numbers=listed(hours))]


def _has_windows(hours: Sequence[int]) -> bool:
    return len(hours) < 24 and len(spans(hours, 24)) <= _FEW_WINDOWS


def _window(hours: Sequence[int], times: TimesOfDay) -> str:
    first = _clock((hours[0], times.minutes[0], times.seconds[0]), times.seconds != (0,))
    last = _clock((hours[-1], times.minutes[-1], times.seconds[-1]), times.seconds != (0,))
    opens = (
        phrase_in("one o'clock", "from {time}", time=first)
        if hours[0] == 1
        else phrase("from {time}", time=first)
    )
    closes = (
        phrase_in("one o'clock", "to {time}", time=last) if hours[-1] == 1 else phrase("to {time}", time=last)
    )
    return opens + " " + closes


def _at_marks(unit: str, values: Sequence[int]) -> str:
    one, several = _UNITS[unit]
    if len(values) == 1:
        return phrase("at {unit} {number}", unit=one, number=values[0])
    return phrase("at {units} {numbers}", units=several, numbers=_marks(values))


def _during_minutes(values: Sequence[int]) -> str:
    if len(values) == 1:
        return phrase("during minute {number}", number=values[0])
    return phrase("during minutes {numbers}", numbers=_marks(values))


def _marks(values: Sequence[int]) -> str:
    if len(values) > 6 and step_of(values) > 1:
        return f"{values[0]}, {values[1]}, {values[2]}, …, {values[-1]}"
    return listed(values)


def _clock(time: Time, with_seconds: bool) -> str:
    return ":".join(f"{part:02}" for part in (time if with_seconds else time[:2]))
