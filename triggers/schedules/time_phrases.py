"""The times of day of a schedule, in words."""

from collections.abc import Mapping, Sequence
from itertools import product

from triggers.schedules.cron_parser import TimesOfDay
from triggers.schedules.number_phrases import listed, period_of, spans, step_of
from triggers.schedules.wording import Voice

Time = tuple[int, int, int]
_UNITS = {"day": "dia", "hour": "hora", "minute": "minuto", "second": "segundo"}
_FEW_TIMES = 4
_FEW_WINDOWS = 3


def time_phrases(times: TimesOfDay, say: Voice) -> tuple[list[str], bool]:
    """The phrases, and whether they are a plain list of times rather than something that recurs."""
    hours, minutes, seconds = times.hours, times.minutes, times.seconds
    if len(times) > _FEW_TIMES:
        if len(seconds) > 1:
            return _by_the_second(times, say), False
        if len(minutes) > 1:
            return _by_the_minute(times, say), False
        if phrases := _by_the_hour(times, say):
            return phrases, False
    return [at_times(list(product(hours, minutes, seconds)), say)], True


def at_times(times: Sequence[Time], say: Voice) -> str:
    with_seconds = any(second for _, _, second in times)
    clocks = say.join(_clock(time, with_seconds) for time in times)
    return f"{say('at', 'à' + _plural(times[0]))} {clocks}"


def every(amounts: Mapping[str, float], say: Voice) -> str:
    """As in "every minute" or "every 1 hour and 30 minutes"."""
    parts = [(amount, say(unit, _UNITS[unit])) for unit, amount in amounts.items() if amount]
    words = [
        f"{amount:.8g} {unit}".replace(".", say(".", ",")) + ("" if amount == 1 else "s")
        for amount, unit in parts
    ]
    if len(parts) == 1 and parts[0][0] == 1:
        words = [parts[0][1]]
    return f"{say('every', 'a cada')} {say.join(words)}"


def _by_the_hour(times: TimesOfDay, say: Voice) -> list[str]:
    hours, (minute,), (second,) = times.hours, times.minutes, times.seconds
    period = period_of(hours, 24)
    if period and hours[0] == minute == second == 0:
        return [every({"hour": period}, say)]
    if period == 1:
        phrase = _marks("minute", [minute], say)
        if second:
            phrase += say(f" and second {second}", f" e segundo {second}")
        return [every({"hour": 1}, say), phrase]
    if (step := step_of(hours)) > 1:
        return [every({"hour": step}, say), _window(hours, times, say)]
    runs = spans(hours, 24)
    if len(runs) <= _FEW_WINDOWS and all(len(run) > 1 for run in runs):
        return [every({"hour": 1}, say), *_hours(times, say)]
    return []


def _by_the_minute(times: TimesOfDay, say: Voice) -> list[str]:
    minutes, (second,) = times.minutes, times.seconds
    hours, windowed = _hours(times, say), _has_windows(times.hours)
    period = period_of(minutes, 60)
    if period:
        phrases = [every({"minute": period}, say)]
        if minutes[0] and not windowed:
            phrases.append(say(f"starting at minute {minutes[0]}", f"a partir do minuto {minutes[0]}"))
    elif len(times.hours) == 1 and (step := step_of(minutes)):
        phrases = [every({"minute": step}, say)]
    else:
        phrases = [_marks("minute", minutes, say) + ("" if hours else say(" of every hour", " de cada hora"))]
    if second and not windowed:
        phrases.append(_marks("second", [second], say))
    return phrases + hours


def _by_the_second(times: TimesOfDay, say: Voice) -> list[str]:
    minutes, seconds = times.minutes, times.seconds
    hours, all_minutes = _hours(times, say), len(minutes) == 60
    if period := period_of(seconds, 60):
        phrases = [every({"second": period}, say)]
        if seconds[0] and not _has_windows(times.hours):
            phrases.append(say(f"starting at second {seconds[0]}", f"a partir do segundo {seconds[0]}"))
    else:
        phrases = [
            _marks("second", seconds, say) + (say(" of every minute", " de cada minuto") * all_minutes)
        ]
    if not all_minutes and not (len(times.hours) == 1 and len(spans(minutes)) == 1):
        during = _marks("minute", minutes, say, preposition="during")
        phrases.append(during + ("" if hours else say(" of every hour", " de cada hora")))
    return phrases + hours


def _hours(times: TimesOfDay, say: Voice) -> list[str]:
    hours = times.hours
    if len(hours) == 24:
        return []
    if _has_windows(hours):
        return [say.join(_window(run, times, say) for run in spans(hours, 24))]
    if period_of(hours, 24) == 2:
        return [
            say("in odd hours", "nas horas ímpares") if hours[0] else say("in even hours", "nas horas pares")
        ]
    return [f"{say('during hours', 'nas horas')} {listed(hours, say)}"]


def _has_windows(hours: Sequence[int]) -> bool:
    return len(hours) < 24 and len(spans(hours, 24)) <= _FEW_WINDOWS


def _window(hours: Sequence[int], times: TimesOfDay, say: Voice) -> str:
    first = (hours[0], times.minutes[0], times.seconds[0])
    last = (hours[-1], times.minutes[-1], times.seconds[-1])
    opens, closes = (_clock(time, times.seconds != (0,)) for time in (first, last))
    return say(f"from {opens} to {closes}", f"da{_plural(first)} {opens} à{_plural(last)} {closes}")


def _marks(unit: str, values: Sequence[int], say: Voice, preposition: str = "at") -> str:
    s = "s" * (len(values) > 1)
    numbers = listed(values, say)
    if len(values) > 6 and step_of(values) > 1:
        numbers = f"{values[0]}, {values[1]}, {values[2]}, …, {values[-1]}"
    return say(f"{preposition} {unit}{s} {numbers}", f"no{s} {_UNITS[unit]}{s} {numbers}")


def _clock(time: Time, with_seconds: bool) -> str:
    return ":".join(f"{part:02}" for part in (time if with_seconds else time[:2]))


def _plural(time: Time) -> str:
    """In Portuguese, one o'clock takes a singular article."""
    return "" if time[0] == 1 else "s"
