"""Time zones as Java spells them, and as .NET does on Windows."""

import re
from functools import cache
from importlib.resources import files

from health.phrases import phrase
from triggers.schedules import ScheduleError, zone
from triggers.schedules.zone_suggestions import windows_zone
from triggers.schedules.zones import named_zone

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
_OFFSET = re.compile(r"GMT[+-][0-9]{1,2}(?::?[0-9]{2})?")


def iana_name(typed: str, *, windows_too: bool = False) -> str:
    """Raises ValueError for a name that Java does not know, since Quartz then ran the trigger in GMT."""
    if _OFFSET.fullmatch(typed):
        return "UTC" if (key := zone(typed).key).startswith("GMT") else key
    if windows_too:
        name = named_zone(windows_zone(typed) or typed).key
        return _current_names().get(name, name)
    name = _SHORT_IDS.get(typed, typed)
    try:
        meant = zone(name).key
    except ScheduleError:
        meant = None
    if meant != name:
        raise ValueError(
            phrase(
                "Java does not know the time zone {typed!r}, so Quartz used GMT without a word. Write GMT "
                "to keep those times, or the zone you meant, such as {meant}.",
                typed=typed[:60],
                meant=meant or "America/Sao_Paulo",
            )
        )
    return _current_names().get(name, name)


@cache
def _current_names() -> dict[str, str]:
    """By old names such as Brazil/East. A city that only shares another's rules keeps its own name."""
    folder = files("tzdata").joinpath("zoneinfo")
    cities = set(folder.joinpath("zone.tab").read_text(encoding="utf-8").split())
    links = re.findall(r"(?m)^L (\S+) (\S+)$", folder.joinpath("tzdata.zi").read_text(encoding="utf-8"))
    return {old: current for current, old in links if current in cities and old not in cities}
