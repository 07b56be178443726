"""Durations, dates and times."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, PlainSerializer, WithJsonSchema

from executors.errors import phrase
from triggers.schedules import format_duration, parse_duration
from triggers.schedules.clock import in_utc, to_datetime, wall_day
from triggers.specs.text import text

FIRST_YEAR = 1970

_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
# Python alone reads more, and wrongly: 09.30 as 09:00:00.3, and 2027-03-01-03:00 as 3 in the morning.
_DATE_AND_TIME = re.compile(
    rf"{_DATE.pattern}(?:[^-+0-9][0-9]{{2}}(?::?[0-9]{{2}}(?::?[0-9]{{2}}(?:[.,][0-9]+)?)?)?"
    r"(?: ?(?:Z|[-+](?:0[0-9]|1[0-5])(?::?[0-5][0-9]){0,2}))?)?"
)
TIME_PATTERN = r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?"
_TIME = re.compile(TIME_PATTERN)


def instant(value: object, *, whole_day: time | None = None, suggest_offset: bool = False) -> datetime:
    """Naive if it was typed without an offset. A date alone stands for that day at `whole_day`, if given.

    `suggest_offset` is for a caller that refuses a naive time: every example in an error then has an offset.
    """
    typed = value.isoformat() if isinstance(value, date) else text(value).strip()
    moment = _read(typed.upper())
    if moment is None and suggest_offset:
        raise ValueError(
            phrase("{typed!r} is not a date and time. Write it as 2027-03-01T09:00-03:00.", typed=typed[:60])
        )
    if moment is None:
        raise ValueError(
            phrase(
                "{typed!r} is not a date and time. Write it as 2027-03-01T09:00 or 2027-03-01T09:00-03:00.",
                typed=typed[:60],
            )
        )
    if moment.year < FIRST_YEAR:
        raise ValueError(phrase("The year must be {first_year} or later.", first_year=FIRST_YEAR))
    if not _DATE.fullmatch(typed):
        return moment
    if whole_day is None:
        example = f"{typed}T09:00{'-03:00' if suggest_offset else ''}"
        raise ValueError(
            phrase("{typed} has no time of day. Add one, as in {example}.", typed=typed, example=example)
        )
    return datetime.combine(moment, whole_day)


def _read(typed: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(typed)
    except ValueError:
        return None
    # The second form is how stored calendars have their blackouts, whatever the offset.
    return moment if _DATE_AND_TIME.fullmatch(typed) or typed == moment.isoformat() else None


def placed(moment: datetime, zone: ZoneInfo) -> datetime:
    """In UTC. A naive time is in `zone`, by the clock-change rule: after the gap, or on the first pass."""
    if moment.tzinfo:
        return in_utc(moment, "at")
    first, second = (in_utc(moment.replace(tzinfo=zone, fold=fold), "at") for fold in (0, 1))
    return first if first <= second else to_datetime(wall_day(moment.toordinal(), zone).change)


def _start(value: object) -> datetime:
    return instant(value, whole_day=time.min)


def _end(value: object) -> datetime:
    return instant(value, whole_day=time(23, 59, 59))


def _day(value: object) -> date:
    typed = value.isoformat() if isinstance(value, date) else text(value).strip()
    # Python would take a whole week, 2027-W04, for its Monday.
    if not re.fullmatch("[0-9]{4}-?W[0-9]{2}", typed):
        with suppress(ValueError):
            return date.fromisoformat(typed)
    raise ValueError(
        phrase("{typed!r} is not a date. Write year, month and day: 2027-01-25.", typed=typed[:60])
    )


def _time(value: object) -> time:
    typed = value.isoformat() if isinstance(value, time) else text(value).strip()
    if found := _TIME.fullmatch(typed):
        return time(int(found[1]), int(found[2]), int(found[3] or 0))
    raise ValueError(
        phrase(
            "{typed!r} is not a time of day. Write it on the 24-hour clock: 06:00 or 18:30:15.",
            typed=typed[:60],
        )
    )


def _time_text(value: time) -> str:
    return value.isoformat("seconds" if value.second else "minutes")


def _duration(value: object) -> timedelta:
    return parse_duration(format_duration(value) if isinstance(value, timedelta) else text(value))


def _positive(value: timedelta) -> timedelta:
    if not value:
        raise ValueError(phrase("It must be longer than zero. For no limit, leave the key out."))
    return value


def _time_or_duration(value: object) -> time | timedelta:
    if isinstance(value, time) or (isinstance(value, str) and ":" in value):
        return _time(value)
    try:
        duration = _duration(value)
    except ValueError:
        raise ValueError(
            phrase("Expected a time of day, such as 08:00, or a duration after the slot, such as 90m.")
        ) from None
    return _positive(duration)


def time_or_duration_text(value: time | timedelta) -> str:
    return _time_text(value) if isinstance(value, time) else format_duration(value)


_ISO = PlainSerializer(datetime.isoformat, str, when_used="json")

Instant = Annotated[datetime, BeforeValidator(lambda value: instant(value)), _ISO]
Start = Annotated[datetime, BeforeValidator(_start), _ISO]
End = Annotated[datetime, BeforeValidator(_end), _ISO]
Day = Annotated[date, BeforeValidator(_day)]
TimeOfDay = Annotated[time, BeforeValidator(_time), PlainSerializer(_time_text, when_used="json")]
Duration = Annotated[
    timedelta,
    BeforeValidator(_duration),
    PlainSerializer(format_duration, when_used="json"),
    WithJsonSchema({"type": ["string", "number"], "examples": ["30s", "1h30m"]}),
]
TimeLimit = Annotated[Duration, AfterValidator(_positive)]
TimeOrDuration = Annotated[
    time | timedelta,
    BeforeValidator(_time_or_duration),
    PlainSerializer(time_or_duration_text, when_used="json"),
    WithJsonSchema({"type": ["string", "number"], "examples": ["08:00", "1h30m"]}),
]
