"""From one of Quartz's triggers to one of ours."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from health.phrases import phrase, phrase_in
from triggers.importers.entries import Destination, first_fires
from triggers.importers.java_zones import iana_name
from triggers.importers.quartz_cron import as_quartz_read
from triggers.importers.quartz_xml import Node
from triggers.schedules import zone
from triggers.specs import TriggerSpec

_KNOWN = (
    *("name", "group", "description", "job-name", "job-group", "calendar-name", "job-data-map", "volatility"),
    *("start-time", "start-time-seconds-in-future", "end-time", "misfire-instruction"),
    *("cron-expression", "time-zone", "repeat-count", "repeat-interval", "repeat-interval-unit"),
)
_MISFIRES = {
    "SMART_POLICY": "run_once",
    "FIRE_ONCE_NOW": "run_once",
    "FIRE_NOW": "run_once",
    "RESCHEDULE_NOW_WITH_EXISTING_REPEAT_COUNT": "run_once",
    "RESCHEDULE_NOW_WITH_REMAINING_REPEAT_COUNT": "run_once",
    "DO_NOTHING": "skip",
    "RESCHEDULE_NEXT_WITH_EXISTING_COUNT": "skip",
    "RESCHEDULE_NEXT_WITH_REMAINING_COUNT": "skip",
    "IGNORE_MISFIRE_POLICY": "run_all",
}
_MILLISECONDS = {"SECOND": 1000, "MINUTE": 60_000, "HOUR": 3_600_000}
_CALENDAR_UNITS = {
    "DAY": phrase_in("unit", "days"),
    "WEEK": phrase_in("unit", "weeks"),
    "MONTH": phrase_in("unit", "months"),
    "YEAR": phrase_in("unit", "years"),
}
_FOREVER = -1
# People write the year 9999, or a huge count, for "never ends".
_END_OF_TIME = datetime(2999, 1, 1, tzinfo=UTC)


class Translation(NamedTuple):
    trigger: TriggerSpec
    upcoming: tuple[datetime, ...]
    remarks: list[str]


def translated(node: Node, destination: Destination) -> Translation:
    """Raises ValueError."""
    if not node.key().name:
        raise ValueError(phrase("The trigger has no <name>."))
    start, end = (_instant(node, tag, destination) for tag in ("start-time", "end-time"))
    keys: dict[str, Any] = {"name": node.key().short, "timezone": destination.timezone, "start": start}
    keys["end"] = end if end and end < _END_OF_TIME else None
    remarks = node.left_out(_KNOWN)
    if node.tag == "cron":
        keys["cron"], slips = as_quartz_read(node.get("cron-expression") or "")
        remarks += slips
        if typed_zone := node.get("time-zone"):
            keys["timezone"] = iana_name(typed_zone, windows_too=node.is_dotnet)
    elif node.tag in ("simple", "calendar-interval", "date-interval"):
        keys |= _repeating(node, start, keys["end"])
    else:
        raise ValueError(
            phrase("<{tag}> is not a kind of trigger. Use <cron> or <simple>.", tag=node.tag[:60])
        )
    keys["misfire"] = _misfire(node)
    if "every" in keys and not start:
        remarks.append(
            phrase("Quartz counted the interval from each of its starts; Agenda counts from the import.")
        )
    elif node.get("start-time-seconds-in-future"):
        remarks.append(phrase("The delay after Quartz starts is left out."))
    if "every" in keys and node.tag == "simple" and keys["misfire"] == "run_once":
        remarks.append(phrase("After a misfire Quartz moved the later fires; Agenda keeps their times."))
    name = node.get("calendar-name")
    if calendar := destination.calendars.get(name or ""):
        keys["calendar"] = name
        remarks.append(
            phrase(
                "It uses Agenda's calendar {name}: check that it closes the same days as Quartz's.", name=name
            )
        )
    elif name:
        keys["paused"] = True
        remarks.append(
            phrase(
                "The days of the calendar {name!r} are not in the file. Define it, and import again.",
                name=name,
            )
        )
    trigger = TriggerSpec.parse(keys)
    return Translation(trigger, first_fires(trigger, destination.now, calendar), remarks)


def _repeating(node: Node, start: datetime | None, end: datetime | None) -> dict[str, Any]:
    interval = _whole(node, "repeat-interval")
    repeats = _whole(node, "repeat-count") if node.tag == "simple" else _FOREVER
    if node.tag != "simple":
        if (unit := (node.get("repeat-interval-unit") or "").upper()) not in _MILLISECONDS:
            units = _CALENDAR_UNITS.get(unit) or (unit[:20].lower() or "unit") + "s"
            raise ValueError(
                phrase(
                    "An interval counted by the calendar's {units} has no equivalent. Write it as a cron "
                    "expression.",
                    units=units,
                )
            )
        interval *= _MILLISECONDS[unit]
    if repeats == _FOREVER:
        return {"every": f"{interval}ms"}
    if start is None:
        raise ValueError(
            phrase(
                "It fires when Quartz loads the file, at boot, not at a time. Give it a <start-time>, or "
                "start the job with `agenda run`."
            )
        )
    if repeats == 0:
        return {"at": start, "start": None}
    span = timedelta(milliseconds=min(interval * repeats, (_END_OF_TIME - start).total_seconds() * 1000))
    return {"every": f"{interval}ms", "end": min(start + span, end or _END_OF_TIME)}


def _misfire(node: Node) -> str:
    # Quartz.NET writes FIRE_ONCE_NOW as FireOnceNow.
    typed = re.sub("(?<=[a-z])(?=[A-Z])", "_", node.get("misfire-instruction") or "SMART_POLICY")
    name = typed.upper().removeprefix("MISFIRE_INSTRUCTION_").replace("INSTRUCTION_NOT_SET", "SMART_POLICY")
    if name not in _MISFIRES:
        raise ValueError(
            phrase(
                "Quartz has no misfire instruction {name!r}. It has {misfires}.",
                name=name[:80],
                misfires=", ".join(_MISFIRES),
            )
        )
    if name == "SMART_POLICY" and node.tag == "simple" and _whole(node, "repeat-count") == _FOREVER:
        return "skip"
    return _MISFIRES[name]


def _whole(node: Node, tag: str) -> int:
    typed = node.get(tag) or "0"
    if tag == "repeat-count" and typed.replace("_", "").upper() == "REPEATINDEFINITELY":
        return _FOREVER
    if not re.fullmatch(r"\+?[0-9]{1,18}" + ("|-1" if tag == "repeat-count" else ""), typed):
        raise ValueError(
            phrase("<{tag}> has {typed!r}. Write a whole number, in digits.", tag=tag, typed=typed[:60])
        )
    return int(typed)


def _instant(node: Node, tag: str, destination: Destination) -> datetime | None:
    if not (typed := node.get(tag)):
        return None
    try:
        moment = datetime.fromisoformat(typed)
    except ValueError:
        raise ValueError(
            phrase("<{tag}> has {typed!r}. Write it as 2027-03-01T09:00:00-03:00.", tag=tag, typed=typed[:60])
        ) from None
    # Without an offset it is the server's time, even if the trigger has a zone of its own.
    return moment if moment.tzinfo else moment.replace(tzinfo=zone(destination.timezone))
