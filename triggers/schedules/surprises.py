"""Durations, zones and cron expressions that are valid, but may not mean what their author thinks."""

import re
from collections.abc import Iterator
from functools import lru_cache

from executors.errors import phrase
from triggers.schedules import cron_fields as fields
from triggers.schedules.cron_parser import parse, with_weekday_names
from triggers.schedules.durations import format_duration, parse_duration
from triggers.schedules.zones import etc_offset, is_offset, zone

# IANA names that keep winter time all year, with the zone that people usually mean by them.
_WITHOUT_SUMMER_TIME = {"EST": "America/New_York", "MST": "America/Denver"}
_OPEN_STEP = re.compile(r"(?:\*|[0-9]*)/([0-9]+)")


def duration_surprises(typed: str) -> Iterator[str]:
    """`typed` is a valid duration."""
    typed = typed.strip()
    units = re.findall("ms|[dhms]", typed.lower())
    if re.search(r"M(?![sS])", typed) and not {"h", "s"} & set(units):
        why = phrase("M is minutes, not months. Write m, or days as in 30d; a monthly run takes cron.")
    elif re.search(r"(?<![0-9.])[1-9][0-9]{0,2}\.[0-9]{3}(?![0-9])(?!\s*ms)", typed):
        why = phrase("The point marks a fraction, not thousands.")
    elif re.search(r"\.(?!00|25|50)[0-5][0-9]\s*(?:h|m(?!s))", typed.lower()):
        why = phrase("The point marks a fraction. For hours and minutes, write 1h30m.")
    elif re.fullmatch("0[0-9]+", typed):
        why = phrase("A number with no unit is seconds.")
    elif len(set(units)) < len(units):
        why = phrase("A unit is given twice, and the amounts are added.")
    else:
        return
    read = format_duration(parse_duration(typed))
    yield phrase("{typed!r} is read as {read}. {why}", typed=typed, read=read, why=why)


def zone_surprises(typed: str) -> Iterator[str]:
    """`typed` is a valid zone."""
    typed, key = typed.strip(), zone(typed).key
    if is_offset(typed):
        if key != "UTC":
            yield phrase(
                "{typed!r} is saved as {key}, the zone that stays at that offset all year. To follow a "
                "place's clock changes, write its name, such as America/Sao_Paulo.",
                typed=typed,
                key=key,
            )
    elif offset := etc_offset(key):
        yield phrase("{key} is {offset}: names under Etc/ have the opposite sign.", key=key, offset=offset)
    elif place := _WITHOUT_SUMMER_TIME.get(key):
        yield phrase("{key} has no summer time. To follow it, write {place}.", key=key, place=place)


@lru_cache(maxsize=4096)
def cron_surprises(typed: str) -> tuple[str, ...]:
    """`typed` is a valid expression. Each surprise offers a spelling that means the same, and is clear."""
    expression = parse(typed).expression
    if expression.startswith("@"):
        return ()
    parts = expression.split()
    found = [*(_of_quartz(parts) if parts[5:] else _of_unix(parts))]
    second, minute, hour, day = parts[:4] if parts[5:] else ["0", *parts[:3]]
    if second == "*" and (minute, hour) != ("*", "*"):
        found.append(phrase("It fires every second of those minutes. For once, write 0; for all, 0-59."))
    elif minute == "*" and hour != "*":
        found.append(phrase("It fires every minute of those hours. For once, write 0; for all, 0-59."))
    steps = ((fields.SECONDS, second), (fields.MINUTES, minute), (fields.HOURS, hour), (fields.DAYS, day))
    for field, text in steps:
        if (step := _OPEN_STEP.fullmatch(text)) and field.cycle % int(step[1]):
            found.append(
                phrase(
                    "{step} means {values} and then starts again, so the gaps are uneven. "
                    "For even ones use `every`; otherwise list the values.",
                    step=text,
                    values=",".join(map(str, field.values(text))),
                )
            )
    return tuple(phrase("{expression!r}: {why}", expression=expression, why=why) for why in found)


def _of_unix(parts: list[str]) -> Iterator[str]:
    minute, hour, day, month, weekday = parts
    if "?" in parts:
        yield phrase(
            "Five fields have no seconds, so this is minute {minute}, hour {hour}, day {day} and month "
            "{month}. If it is Quartz's, a field is missing. If not, write * for the ?.",
            minute=minute,
            hour=hour,
            day=day,
            month=month,
        )
    elif not day.startswith("*") and not weekday.startswith("*"):
        yield phrase(
            "It fires on day {day} and also on every weekday {weekday}, not only when both match. "
            "For the first Monday write MON#1; to keep both, give each a trigger.",
            day=day,
            weekday=weekday,
        )


def _of_quartz(parts: list[str]) -> Iterator[str]:
    if (named := with_weekday_names(parts[5], sunday=1)) != parts[5]:
        yield phrase(
            "With seconds first, Sunday is 1, so {numbers} is {named}. Write the names that you mean.",
            numbers=parts[5],
            named=named,
        )
