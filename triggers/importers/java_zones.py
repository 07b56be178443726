"""Time zones as Java spells them."""

import re
from functools import cache
from importlib.resources import files

from triggers.schedules import ScheduleError, zone

_SHORT_IDS = {
    "ACT": "Australia/Darwin", "AET": "Australia/Sydney", "AGT": "America/Argentina/Buenos_Aires",
    "ART": "Africa/Cairo", "AST": "America/Anchorage", "BET": "America/Sao_Paulo", "BST": "Asia/Dhaka",
    "CAT": "Africa/Harare", "CNT": "America/St_Johns", "CST": "America/Chicago", "CTT": "Asia/Shanghai",
    "EAT": "Africa/Addis_Ababa", "ECT": "Europe/Paris", "EST": "Etc/GMT+5", "HST": "Etc/GMT+10",
    "IET": "America/Indiana/Indianapolis", "IST": "Asia/Kolkata", "JST": "Asia/Tokyo", "MIT": "Pacific/Apia",
    "MST": "Etc/GMT+7", "NET": "Asia/Yerevan", "NST": "Pacific/Auckland", "PLT": "Asia/Karachi",
    "PNT": "America/Phoenix", "PRT": "America/Puerto_Rico", "PST": "America/Los_Angeles",
    "SST": "Pacific/Guadalcanal", "VST": "Asia/Ho_Chi_Minh",
}  # fmt: skip
# Etc/ has whole hours only. These places keep one offset all year.
_PART_HOURS = {
    "-9:30": "Pacific/Marquesas", "+3:30": "Asia/Tehran", "+4:30": "Asia/Kabul", "+5:30": "Asia/Kolkata",
    "+5:45": "Asia/Kathmandu", "+6:30": "Asia/Yangon", "+8:45": "Australia/Eucla",
    "+9:30": "Australia/Darwin",
}  # fmt: skip
_OFFSET = re.compile(r"GMT([+-])([0-9]{1,2})(?::?([0-9]{2}))?")


def iana_name(typed: str) -> str:
    """Raises ValueError for a name that Java does not know, since Quartz then ran the trigger in GMT."""
    if found := _OFFSET.fullmatch(typed):
        return _at_offset(typed, *found.groups("00"))
    name = _SHORT_IDS.get(typed, typed)
    try:
        meant = zone(name).key
    except ScheduleError:
        meant = None
    if meant != name:
        raise ValueError(
            f"Java does not know the time zone {typed[:60]!r}, so Quartz used GMT without a word. "
            f"Write GMT to keep those times, or the zone you meant, such as {meant or 'America/Sao_Paulo'}."
        )
    return _current_names().get(name, name)


def _at_offset(typed: str, sign: str, hours: str, minutes: str) -> str:
    if int(minutes) == 0 and int(hours) <= (14 if sign == "+" else 12):
        # The signs under Etc/ are POSIX's, the opposite of Java's.
        return f"Etc/GMT{-int(sign + hours):+d}" if int(hours) else "UTC"
    if name := _PART_HOURS.get(f"{sign}{int(hours)}:{minutes}"):
        return name
    raise ValueError(f"No time zone stays at {typed} all year. Write the name of the place's zone.")


@cache
def _current_names() -> dict[str, str]:
    """By old names such as Brazil/East. A city that only shares another's rules keeps its own name."""
    folder = files("tzdata").joinpath("zoneinfo")
    cities = set(folder.joinpath("zone.tab").read_text(encoding="utf-8").split())
    links = re.findall(r"(?m)^L (\S+) (\S+)$", folder.joinpath("tzdata.zi").read_text(encoding="utf-8"))
    return {old: current for current, old in links if current in cities and old not in cities}
